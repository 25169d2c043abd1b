"""The Bayesian bootstrap (Rubin 1981), behind the intervals of every estimator.

A draw gives each observation an exponential weight. The weights of equal observations add up to a
gamma variable, so a table of counts is redrawn at the cost of its cells, and not of its observations.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from causal_pp.inference.counts import Array


def redrawn_counts(counts: Array, draws: int, rng: np.random.Generator, dtype: Any = np.float64) -> Array:
    """Random weights in place of (cell,) counts or pseudo-counts, as (cell, draw)."""
    shape = (len(counts), draws)
    if np.all(counts == 1):  # The same numbers, sooner.
        return rng.standard_exponential(shape, dtype=dtype)
    return rng.standard_gamma(counts[:, None].astype(dtype, copy=False), shape, dtype=dtype)


def affordable_draws(budget: float, cost: float, fewest: int, most: int) -> int:
    """How many draws of this cost fit in a budget, within these ends."""
    return int(np.clip(budget // max(cost, 1), fewest, most))
