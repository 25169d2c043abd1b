"""A test of conditional independence that stays calibrated on sparse tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array, Counts, group


class GTest(NamedTuple):
    """A G statistic with its degrees of freedom. With none, the rows were too few to test."""

    statistic: float
    freedom: int

    @property
    def p_value(self) -> float:
        """The chance of so large a statistic under independence."""
        return float(special.chdtrc(self.freedom, self.statistic)) if self.freedom else 1.0


def independence(rows: Counts, a: str, b: str, given: Sequence[str]) -> GTest:
    """The G test of a and b in each stratum of `given`, with Williams' correction, added up.

    States that are rare in a stratum are left out of it, and so are strata that are too thin for
    the correction. Both choices depend on margins alone, so they do not bias the test.
    """
    rows = rows.distinct([*given, a, b])
    strata, examples = group(rows.coded(given), len(rows))
    count, weights = len(examples), rows.weights
    sides = [strata * rows.sizes[name] + rows.columns[name] for name in (a, b)]
    for side in sides:
        weights = weights * (np.bincount(side, weights)[side] >= defaults.FEWEST_IN_A_MARGIN)
    kept = weights > 0
    strata, weights, sides = strata[kept], weights[kept], [side[kept] for side in sides]

    def per_stratum(values: Array) -> Array:
        return np.bincount(strata, values, minlength=count)

    totals, margins = per_stratum(weights), [np.bincount(side, weights)[side] for side in sides]
    statistics = 2 * per_stratum(weights * np.log(weights * totals[strata] / (margins[0] * margins[1])))
    freedom = np.prod([(np.rint(per_stratum(weights / margin)) - 1).clip(0) for margin in margins], axis=0)
    spreads = np.prod([totals * per_stratum(weights / margin**2) - 1 for margin in margins], axis=0)
    correction = 1 + spreads / np.maximum(6 * totals * freedom, 1)
    usable = (freedom > 0) & (correction <= defaults.LARGEST_CORRECTION)
    return GTest(max(float((statistics / correction)[usable].sum()), 0.0), int(freedom[usable].sum()))


def holm(p_values: Sequence[float]) -> Array:
    """p-values adjusted so that the chance of any false rejection stays at the level."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
