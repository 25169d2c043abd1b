"""Structural models, couplings, twin networks, and the usual counterfactual questions."""
