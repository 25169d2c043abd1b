"""The generalised Cochran-Mantel-Haenszel test of general association.

It adds up each cell's residual over the strata, and so sees a dependence that keeps its sign, even in strata of two
observations. The statistic is D' V⁺ D, where D holds the summed residuals and V⁺ is the pseudo-inverse of their
exact hypergeometric covariance.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from causal_pp.inference import defaults, limits
from causal_pp.inference.counts import Array
from causal_pp.inference.strata import Margin, Strata

_NO_EIGENVALUE = 1e-9  # Of a correlation matrix. A smaller one is rounding.
_NEAR_THE_MEAN = 1e-4  # With a smaller residual for each unit of variance, the deviance equals the squared score.
_MOST_LOPSIDED = 1 - 1e-6  # It keeps both Poisson rates above zero.


class Residuals(NamedTuple):
    """Observed minus expected counts, summed over the strata, and their moments under independence."""

    values: Array  # (a, b)
    covariance: Array  # (a × b, a × b)
    third: Array  # (a, b), the third central moments


def _classes(margin: Margin, observations: float) -> Array:
    """Each entry's row or column in the summed table. Where the states are many, neighbours share one."""
    ranks = (np.bincount(margin.state) > 0).cumsum() - 1
    states = int(ranks[-1]) + 1
    if states > limits.MANTEL_HAENSZEL_STATES:
        fillable = int(math.sqrt(observations / defaults.WELL_FILLED_CELL))
        ranks = ranks * min(max(fillable, 2), limits.MANTEL_HAENSZEL_STATES) // states
    return ranks[margin.state]


def _dense(margin: Margin, classes: Array, width: int, batch: range) -> Array:
    """The (class, stratum) totals of a batch of strata."""
    entries = slice(*np.searchsorted(margin.stratum, [batch.start, batch.stop]))
    places = classes[entries] * len(batch) + margin.stratum[entries] - batch.start
    return np.bincount(places, margin.count[entries], minlength=width * len(batch)).reshape(width, len(batch))


def _spread(counts: Array, totals: Array) -> Array:
    """r[i] (N δ[i, k] - r[k]) / N, for a stratum's totals r and their sum N, as (class × class, stratum)."""
    width = len(counts)
    shares = counts / totals
    spread = (-shares[:, None] * counts).reshape(width * width, -1)
    spread[:: width + 1] = shares * (totals - counts)
    return spread


def residuals(strata: Strata) -> Residuals:
    """The summed residuals, and their exact moments when b is shuffled within each stratum."""
    observations = strata.totals.sum()
    classes_a = _classes(strata.a, observations)
    classes_b = _classes(strata.b, observations)
    height = int(classes_a.max()) + 1
    width = int(classes_b.max()) + 1
    places = classes_a[strata.a.entry_of_cell] * width + classes_b[strata.b.entry_of_cell]
    values = np.bincount(places, strata.count, minlength=height * width).reshape(height, width)
    covariance = np.zeros((height * height, width * width))
    third = np.zeros((height, width))

    every_stratum = range(len(strata.totals))
    for start in every_stratum[:: limits.STRATA_AT_ONCE]:
        batch = every_stratum[start : start + limits.STRATA_AT_ONCE]
        totals = strata.totals[batch.start : batch.stop]
        rows = _dense(strata.a, classes_a, height, batch)
        columns = _dense(strata.b, classes_b, width, batch)
        values -= (rows / totals) @ columns.T
        spread_a = _spread(rows, totals) / (totals - 1)
        spread_b = _spread(columns, totals)
        covariance += spread_a @ spread_b.T
        # A cell with the margins r and c has the third moment: variance × (N - 2r) (N - 2c) / (N (N - 2)).
        skew_a = spread_a[:: height + 1] * (totals - 2 * rows) / totals
        skew_b = spread_b[:: width + 1] * (totals - 2 * columns) / np.maximum(totals - 2, 1)
        third += skew_a @ skew_b.T

    by_cell = covariance.reshape(height, height, width, width).transpose(0, 2, 1, 3)  # (a, b, a, b)
    return Residuals(values, by_cell.reshape(height * width, height * width), third)


def _deviances(values: Array, variances: Array, third: Array) -> Array:
    """Twice the log-likelihood ratio of each residual, as a difference of two Poisson counts with its moments."""
    distance = np.abs(values)
    lopsided = _MOST_LOPSIDED * np.clip(np.sign(values) * third, -variances, variances)
    # The rates of the count that drives the residual from zero, and of the one that drives it back.
    outward = (variances + lopsided) / 2
    inward = (variances - lopsided) / 2
    # The likeliest rates, outward × exp(tilt) and inward × exp(-tilt), differ by what was observed.
    observed = distance + lopsided
    tilt = np.arcsinh(observed / (2 * np.sqrt(outward * inward))) + np.log(inward / outward) / 2
    deviances = 2 * (tilt * observed - outward * np.expm1(tilt) - inward * np.expm1(-tilt))
    return np.where(distance < _NEAR_THE_MEAN * variances, distance**2 / variances, deviances)


def _tail_factor(found: Residuals) -> float:
    """The cells' deviances over their squared scores, or 1 if that is less.

    It is close to 1 on large counts. On small ones, whose tails are longer than a normal's, it brings the
    statistic down to the likelihood ratio's.
    """
    variances = found.covariance.diagonal().reshape(found.values.shape)
    # The residuals of a row or a column add up to zero, so each cell counts as less than a degree of freedom.
    shares = variances / variances.sum()
    freedoms = np.outer(1 - shares.sum(axis=1), 1 - shares.sum(axis=0))
    varies = variances > 0
    values = found.values[varies]
    scores = freedoms[varies] @ (values**2 / variances[varies])
    deviances = freedoms[varies] @ _deviances(values, variances[varies], found.third[varies])
    return float(deviances / scores) if 0 <= deviances < scores else 1.0


def mantel_haenszel_test(strata: Strata, dispersion: float = 1.0) -> float | None:
    """The p-value, or None if no shuffle would change the summed table.

    `dispersion` is the variance of the counts, as a multiple of what sampling alone gives them.
    """
    found = residuals(strata)
    deviations = np.sqrt(found.covariance.diagonal())
    varies = deviations > 0
    if not varies.any():
        return None
    deviations = deviations[varies]
    correlation = found.covariance[varies][:, varies] / np.outer(deviations, deviations)
    eigenvalues, directions = np.linalg.eigh(correlation)
    free = eigenvalues > _NO_EIGENVALUE
    scores = (found.values.ravel()[varies] / deviations) @ directions[:, free]
    statistic = (scores**2 / eigenvalues[free]).sum()
    return float(special.chdtrc(free.sum(), statistic * _tail_factor(found) / dispersion))
