"""The estimators that need no latent model: the plug-in, FiniteID and bounds."""
