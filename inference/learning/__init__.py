"""EM, the search over cardinalities, and posterior draws."""
