"""Complete a diagram into a model: EM or SVI, the search over cardinalities, and posterior draws."""
