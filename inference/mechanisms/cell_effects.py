"""Cell effects: how far each context's own rows move it from the regression.

A context's distribution is Dirichlet around the regression's m, with a concentration κ that
empirical Bayes chooses. With n rows of frequencies f, its estimate is B m + (1 - B) f, where the
shrinkage B is κ / (κ + n). B also falls to 0 as the context becomes well filled.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array
from causal_pp.inference.mechanisms.family import Family
from causal_pp.inference.mechanisms.table import faded_pseudo_row

ChooseConcentration = Callable[[Array, Array], float]  # From (context, state) counts and probabilities to κ.


def _evidence(counts: Array, regression: Array) -> tuple[Array, Array]:
    """A grid of κ, and each one's Dirichlet-multinomial log-likelihood less the best, from (context, state) values."""
    rows = counts.sum(1)
    # A rare outcome needs more rows before its cells say anything, so the grid reaches further.
    rarity = max(np.average(1 - regression.max(1), weights=rows), 1e-6)
    grid = np.geomspace(defaults.LEAST_CONCENTRATION, defaults.MOST_PSEUDO_EVENTS / rarity, defaults.CONCENTRATIONS)
    repeated = rows > 1  # A single row says nothing of κ.
    filled = (counts > 0) & repeated[:, None]
    pseudo = regression[filled][:, None] * grid
    cells = special.gammaln(counts[filled][:, None] + pseudo) - special.gammaln(pseudo)
    totals = special.gammaln(rows[repeated][:, None] + grid) - special.gammaln(grid)
    evidence = cells.sum(0) - totals.sum(0)
    return grid, evidence - evidence.max()


def mean_concentration(counts: Array, regression: Array) -> float:
    """The κ at the posterior mean of log κ."""
    grid, evidence = _evidence(counts, regression)
    return float(np.exp(np.average(np.log(grid), weights=np.exp(evidence))))


def largest_concentration(counts: Array, regression: Array) -> float:
    """The largest κ that the data do not speak against. Cell effects then need evidence."""
    grid, evidence = _evidence(counts, regression)
    return float(grid[evidence > -defaults.EVIDENCE_FOR_CELLS].max())


def smallest_concentration(counts: Array, regression: Array) -> float:
    """The smallest κ that the data do not speak against. Cell effects are then as large as they may be."""
    grid, evidence = _evidence(counts, regression)
    return float(grid[evidence > -defaults.EVIDENCE_FOR_CELLS].min())


def no_cell_effects(counts: Array, regression: Array) -> float:
    """An infinite κ, whatever the data."""
    return np.inf


def usual_concentration(family: Family) -> ChooseConcentration:
    """How a family chooses κ. In a wide one most rows are alone in their context, and say nothing of κ."""
    return mean_concentration if family.is_whole else largest_concentration


def context_weights(rows: Array, concentration: float) -> Array:
    """What each row counts for in the regression. Rows that share a cell effect say less than their number."""
    return 1 / (1 + np.maximum(rows - 1, 0) / (concentration + 1))


def faded_strengths(family: Family, regression: Array, concentration: float) -> Array:
    """For each context, the number of pseudo-rows that the regression adds to it.

    The regression's errors cancel only if all contexts are shrunk by one rule. So the well-filled ones
    go free only where the thin ones borrow fewer than √n rows, which cannot bias an answer.
    """
    rows = family.rows
    rarest = rows * regression[:, family.counts.any(0)].min(1)
    fade = (1 - (rarest / defaults.WELL_FILLED) ** 2).clip(min=0)
    borrowed = (rows * fade * concentration / (concentration + rows)).sum()
    fade = fade.clip(min=min(borrowed**2 / rows.sum(), 1))
    # These are the pseudo-rows that give a shrinkage of fade * κ / (κ + n).
    faded = concentration * fade * (rows + 1e-300) / (rows + concentration * (1 - fade) + 1e-300)
    return np.maximum(faded, min(concentration, 1) * faded_pseudo_row(rows))
