"""Checks of an answer and of its diagram."""
