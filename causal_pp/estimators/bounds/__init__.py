"""Bounds on queries that the data do not determine."""
