"""The report of a whole analysis."""
