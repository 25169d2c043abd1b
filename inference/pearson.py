"""Pearson's test within strata, which sees a dependence whatever its sign in each of them.

Large counts get the usual chi-square. Smaller ones get the exact moments of the permutation distribution.

In a stratum of N observations, Pearson's statistic is N Σ A[k, l] B[k, l] over all observations k and l, up to a
constant. A[k, l] is a state's weight if k and l share that state of a, and else 0. B is the same for b. The weight
is one over the state's count. Three changes suit this to thin tables:

1. The terms with k = l are left out, and A and B are centred so that each row adds up to 0. The statistic then has
   mean 0 when one variable is shuffled within the stratum, however thin that is.
2. Rare states weigh less, so that their noise does not drown the rest.
3. The reference is a shifted and scaled chi-square with the statistic's exact variance and third moment.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array
from causal_pp.inference.strata import Margin, Strata

_FEWEST_OBSERVATIONS = 4  # In a smaller stratum, a centred matrix is zero.
_ROUNDING = 1e-15  # Of the statistic, for each observation.
_NO_VARIANCE = 1e-10  # A smaller one is rounding.

# The ways in which three pairs of observations can overlap. Over each way, the product of the three entries of a
# centred matrix A adds up to `cubes` Σ A[k, l]³ + `triangles` trace(A³).
_OBSERVATIONS, _ARRANGEMENTS, _CUBES, _TRIANGLES = np.transpose(
    [
        (2, 4, 1, 0),  # One pair three times.
        (3, 24, -1, 0),  # One pair twice, and a pair that touches it.
        (3, 8, 0, 1),  # A triangle.
        (4, 6, 2, 0),  # One pair twice, and a pair apart.
        (4, 8, 2, 0),  # A star.
        (4, 24, 1, -1),  # A path.
        (5, 12, -4, 2),  # Two pairs that touch, and a pair apart.
        (6, 1, 16, -8),  # Three pairs apart.
    ]
)


class _Centred(NamedTuple):
    """One variable's matrix in every stratum: A[k, l] - offset[k] - offset[l], and 0 on the diagonal."""

    weight: Array  # (entry,)
    row_sum: Array  # (entry,), before centring
    offset: Array  # (entry,)
    squares: Array  # (stratum,), the sum of the squared elements
    triples: Array  # (way, stratum), the sum over each way in which three pairs overlap


class Moments(NamedTuple):
    """The statistic, whose mean under independence is 0, and what its reference needs."""

    statistic: float
    variance: float
    third: float  # The third central moment.
    step: float  # The most that one more pair of observations in a cell adds to the statistic.
    noise: float  # What the statistic would gain if the variance of every count doubled.
    cell_weights: Array  # (cell,), the factor on each squared residual


def _cube(values: Array) -> Array:
    return values * values * values  # Many times faster than a power.


def _weights(margin: Margin, other: Margin, totals: Array) -> Array:
    """One over each state's count, cut so that no cell weighs more than a well-filled one."""
    least_product = defaults.WELL_FILLED_CELL * totals
    least_count = np.minimum(np.sqrt(least_product), least_product / other.rarest)
    return 1 / np.maximum(margin.count, least_count[margin.stratum])


def _centre(margin: Margin, weight: Array, totals: Array) -> _Centred:
    """The sums over a centred matrix, found from the margin alone."""
    count = margin.count
    row_sum = weight * (count - 1)
    shared = margin.add_up(count * row_sum) / (2 * (totals - 1))
    offset = (row_sum - shared[margin.stratum]) / (totals - 2)[margin.stratum]
    pairs = count * (count - 1)
    squares = margin.add_up(pairs * weight**2 - 2 * count * offset * row_sum)

    # Σ A³: as if no two observations shared a state, and then the correction for those that do.
    offsets = margin.add_up(count * offset)
    offsets_squared = margin.add_up(count * offset**2)
    offsets_cubed = margin.add_up(count * _cube(offset))
    cubes = (8 - 2 * totals) * offsets_cubed - 6 * offsets * offsets_squared
    cubes += margin.add_up(pairs * (_cube(weight - 2 * offset) + 8 * _cube(offset)))

    # trace(A³): A is H M H, where H subtracts the mean and M has one block for each state. A block's
    # eigenvalues are `leading`, on the vector of ones, and `rest`, count - 1 times.
    leading = row_sum + 2 * offset
    rest = 2 * offset - weight
    share = count / totals[margin.stratum]
    mean = margin.add_up(share * leading)
    mean_square = margin.add_up(share * leading**2)
    triangles = margin.add_up((1 - 3 * share) * _cube(leading) + (count - 1) * _cube(rest))
    triangles += 3 * mean * mean_square - _cube(mean)

    triples = _CUBES[:, None] * cubes + _TRIANGLES[:, None] * triangles
    return _Centred(weight, row_sum, offset, squares, triples)


def _third_moments(a: _Centred, b: _Centred, totals: Array) -> Array:
    """E[(Σ A B)³] in each stratum. A shuffle sends m observations to any m others with the same chance."""
    # Row m - 1 is N (N - 1) ... (N - m + 1). Where m exceeds N, the sums that it divides are zero.
    placements = np.maximum(totals - np.arange(6)[:, None], 1).cumprod(axis=0)  # (m, stratum)
    return _ARRANGEMENTS @ (a.triples * b.triples / placements[_OBSERVATIONS - 1])


def moments(strata: Strata) -> Moments:
    """The statistic and its exact moments, when b is shuffled within each stratum."""
    # A stratum that is too small gets the factor 0, and a stand-in total that is safe to divide by.
    factor = np.sqrt(strata.totals * np.maximum(strata.totals - 3, 0))  # (stratum,), close to N
    totals = np.maximum(strata.totals, _FEWEST_OBSERVATIONS)
    a = _centre(strata.a, _weights(strata.a, strata.b, totals), totals)
    b = _centre(strata.b, _weights(strata.b, strata.a, totals), totals)

    in_a = strata.a.entry_of_cell
    in_b = strata.b.entry_of_cell
    cell_weights = a.weight[in_a] * b.weight[in_b]
    products = strata.count * ((strata.count - 1) * cell_weights - 2 * a.offset[in_a] * b.row_sum[in_b])
    variances = np.where(factor > 0, 2 * a.squares * b.squares, 0)

    steps = 2 * factor
    noises = factor / (totals - 1)
    for margin, centred in (strata.a, a), (strata.b, b):
        steps *= np.maximum.reduceat(centred.weight, margin.starts)
        noises *= margin.add_up(centred.weight * margin.count * (1 - margin.count / totals[margin.stratum]))
    return Moments(
        statistic=float(factor @ np.bincount(strata.stratum, products)),
        variance=float(variances.sum()),
        third=float(_cube(factor) @ _third_moments(a, b, totals)),
        step=float(steps.max()),
        noise=float(noises.sum()),
        cell_weights=cell_weights * factor[strata.stratum],
    )


def _overstatement(strata: Strata, cell_weights: Array) -> float:
    """By how much the outlying cells' terms exceed their Poisson deviances, 2 (n log(n / e) - n + e).

    A small count has a longer tail than three moments show. Without this, one chance cluster could reject.
    """
    terms = cell_weights * ((strata.count - strata.expected) ** 2 - strata.count)
    usual = 2 * math.log(strata.freedom / defaults.OUTLYING_CELL_CHANCE)
    outlying = terms > usual
    count = strata.count[outlying]
    expected = strata.expected[outlying]
    deviances = 2 * (count * np.log1p((count - expected) / expected) - (count - expected))
    return float(np.maximum(terms[outlying] - np.maximum(deviances, usual), 0).sum())


def pearson_test(strata: Strata, dispersion: float = 1.0) -> float | None:
    """The p-value, or None if no shuffle would change the statistic.

    `dispersion` is the variance of the counts, as a multiple of what sampling alone gives them.
    """
    if strata.is_large:
        # Far out in the tail, Pearson's statistic alone would still overstate the excess of a rare pair of states.
        likelihood_ratio = 2 * strata.count @ np.log(strata.count / strata.expected)
        return float(special.chdtrc(strata.freedom, max(min(strata.pearson, likelihood_ratio), 0) / dispersion))
    found = moments(strata)
    if found.variance < _NO_VARIANCE:
        return None
    # The reference is scale (χ² - freedom), with variance 2 scale² freedom and third moment 8 scale³ freedom.
    # It is at least as skewed as a count of pairs. Below one degree of freedom it would be all spike and no body.
    scale = max(found.third / (4 * found.variance), found.step / 4)
    freedom = max(found.variance / (2 * scale**2), 1.0)
    statistic = found.statistic - scale * _overstatement(strata, found.cell_weights / scale)
    statistic = (statistic + found.noise) / dispersion - found.noise
    statistic -= found.step / 2 + _ROUNDING * strata.totals.sum()  # The correction for continuity.
    return float(special.chdtrc(freedom, max(freedom + statistic / scale, 0.0)))
