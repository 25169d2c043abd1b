"""Take the prior's pull out of what the rows show directly.

EM's light uniform prior steadies how a table depends on its latents. But it also pulls the variable's
distribution in each observed context to the middle, which inflates rare outcomes and shrinks effects.
So each context's entries are tilted by one factor for each state, the same for all states of the
latents, until they give the counts that a family without latents would be given.
"""

from __future__ import annotations

import math

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array
from causal_pp.inference.learning.learner import prior_vector
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.likelihood.block import Layout
from causal_pp.inference.mechanisms.table import normalised


def _tilted_table(table: Array, counts: Array, target: Array, latents: tuple[int, ...]) -> Array:
    """Iterative proportional fitting, on (context, unknown parents..., variable, lane) arrays."""
    rows = counts.sum(-2, keepdims=True) + 1e-12
    wanted = normalised(target.sum(latents, keepdims=True), axis=-2) * rows.sum(latents, keepdims=True)
    for _ in range(defaults.TILT_ITERATIONS):
        given = (rows * table).sum(latents, keepdims=True) + 1e-300
        if ((given - wanted) ** 2 / (given + 1e-3)).sum() < defaults.TILT_TOLERANCE * table.shape[-1]:
            break
        table = normalised(table * (wanted / given).clip(1e-6, 1e6), axis=-2)
    return table


def tilted(layout: Layout, parameters: Array, counts: Array, reference: Array, settings: Settings) -> Array:
    """(parameter, lane) values, tilted to their expected `counts` plus some `reference` pseudo-counts."""
    result, target = np.array(parameters, dtype=np.float64), counts + reference
    for child, span in layout.spans.items():
        if settings.priors[child].reference is None:
            continue
        axes = enumerate(layout.block.free_axes(child), start=1)
        latents = tuple(axis for axis, name in axes if name in layout.hidden_sizes)
        table, own_counts, own_target = (layout.table(values, child) for values in (result, counts, target))
        result[span] = _tilted_table(table, own_counts, own_target, latents).reshape(-1, result.shape[1])
    return result


def reference_vector(layout: Layout, settings: Settings, for_draws: bool) -> Array:
    """Each parameter's share of the reference pseudo-counts. The states of the latent parents share a cell's."""

    def of_table(child: str) -> Array:
        prior = settings.priors[child]
        if prior.reference is None:
            return np.zeros(())
        counts = prior.reference + prior.caution if for_draws else prior.reference
        return counts * counts.size / math.prod(layout.full_shape(child))

    return prior_vector(layout, of_table)
