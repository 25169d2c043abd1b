"""The mechanisms that `cp.fit(..., mechanisms={...})` can give a variable in place of the default."""

from causal_pp.inference.mechanisms.noisy_or import NoisyOr
from causal_pp.inference.mechanisms.regression import Regression
from causal_pp.inference.mechanisms.table import Table

__all__ = ["NoisyOr", "Regression", "Table"]
