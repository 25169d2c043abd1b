"""Benchmarks of accuracy and speed. docs/benchmarks.md gives their commands and their results."""
