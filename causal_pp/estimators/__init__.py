"""The estimators that need no latent model, and the checks that are built on them."""
