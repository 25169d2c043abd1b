"""Diagrams, queries, the ID algorithm and its relatives, estimands and FiniteID tables."""
