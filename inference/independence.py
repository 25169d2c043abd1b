"""A test of conditional independence that stays calibrated on sparse tables, and Holm's correction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array, Counts
from causal_pp.inference.mantel_haenszel import mantel_haenszel_test
from causal_pp.inference.pearson import pearson_test
from causal_pp.inference.strata import stratify


class Evidence(NamedTuple):
    """The result of a test. With no degrees of freedom, the rows were too few to test.

    `statistic` and `freedom` are Pearson's, added up over the strata. They describe the table, and
    `p_value` is not their chi-square tail.
    """

    statistic: float
    freedom: int
    p_value: float


UNTESTABLE = Evidence(0.0, 0, 1.0)


def _simes(within: float, across: float, share_within: float) -> float:
    """One p-value from two, by Simes' rule with weights: reject if either is below its share, or both below all."""
    return min(within / share_within, across / (1 - share_within), max(within, across))


def independence(rows: Counts, a: str, b: str, given: Sequence[str], dispersion: float = 1.0) -> Evidence:
    """Test whether a and b are independent in every stratum of `given`.

    Two tests share the level. Pearson's looks within each stratum, and the Cochran-Mantel-Haenszel
    test adds up across them. Every choice rests on the strata's margins alone, which both tests hold fixed.

    Parameters
    ----------
    rows
        Whole counts, with no missing cell in the columns named.
    a, b
        The two variables.
    given
        The variables whose combinations of states are the strata.
    dispersion
        The variance of the counts, as a multiple of what sampling alone gives them.
    """
    strata = stratify(rows, a, b, given)
    if strata is None or strata.totals.sum() < defaults.FEWEST_ROWS_TO_TEST:
        return UNTESTABLE
    within = pearson_test(strata, dispersion)
    one_test_is_enough = strata.is_large and len(strata.totals) <= defaults.FEW_STRATA
    across = None if one_test_is_enough else mantel_haenszel_test(strata, dispersion)
    if within is not None and across is not None:
        cells = np.bincount(strata.a.stratum) @ np.bincount(strata.b.stratum)
        is_thin = len(strata.totals) > 1 and strata.totals.sum() < defaults.WELL_FILLED_CELL * cells
        p_value = _simes(within, across, defaults.SHARE_WITHIN_THIN_STRATA if is_thin else 0.5)
    elif within is not None:
        p_value = within
    elif across is not None:
        p_value = across
    else:
        return UNTESTABLE
    return Evidence(strata.pearson, strata.freedom, p_value)


def holm(p_values: Sequence[float]) -> Array:
    """p-values adjusted so that the chance of any false rejection stays at the level."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
