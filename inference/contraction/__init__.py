"""Sums of products of factors, dense and sparse, planned before they are run."""
