"""Posterior draws of a block that the kernel fitted.

Each lane refits the block under its own Bayesian bootstrap: random weights on the rows,
and on the prior's pseudo-counts too, so that what the rows do not determine varies as the prior does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.bootstrap import redrawn_counts
from causal_pp.inference.counts import Array
from causal_pp.inference.learning.learner import Learner, prior_vector
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.learning.tilt import reference_vector, tilted
from causal_pp.inference.likelihood.block import Block, Layout
from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_copy
from causal_pp.inference.mechanisms.table import normalised


def _from_prior(pseudo_counts: Array, rng: np.random.Generator) -> Array:
    """(lane, parents..., child) draws of a table that no row informs."""
    weights = redrawn_counts(pseudo_counts.ravel().clip(min=1e-3), LANES, rng, np.float32)
    return normalised(weights.T.reshape(LANES, *pseudo_counts.shape))


def _whole_tables(layout: Layout, drawn: Array, settings: Settings, rng: np.random.Generator) -> dict[str, Array]:
    """(parameter, lane) draws as whole tables. A context without rows is drawn from the prior."""
    tables = {}
    for child, span in layout.spans.items():
        prior, shape = settings.priors[child], layout.full_shape(child)
        if prior.known is not None:
            tables[child] = prior.known[None]
            continue
        unseen = np.zeros(1, dtype=np.float32)
        if span.stop - span.start < math.prod(shape):
            unseen = _from_prior(np.broadcast_to(prior.unseen, shape), rng)
        tables[child] = layout.expand(child, drawn, unseen)
    return tables


def draw_batches(
    block: Block,
    settings: Settings,
    sizes: Mapping[str, int],
    modes: Array,
    seeds: list[Any],
    tick: Callable[[], Any] | None = None,
) -> list[dict[str, Array]]:
    """For each seed, `LANES` draws of every table of a block, starting from (parameter, mode) fits."""
    learner = Learner(block, settings, np.random.default_rng(0), tick)
    layout = Layout(block, sizes)
    executor, tolerance = learner.executor(layout, learner.plan), defaults.LOOSER_FOR_DRAWS * learner.tolerance(layout)
    prior = prior_vector(layout, lambda child: settings.priors[child].for_draws)
    reference = reference_vector(layout, settings, for_draws=True)
    batches = []
    for rng in map(np.random.default_rng, seeds):
        weights = redrawn_counts(block.rows.weights / defaults.OVERDISPERSION, LANES, rng)
        # Each row keeps its count on average over the lanes, which takes the noise out of the draws' mean.
        executor.weigh(weights * (block.rows.weights / weights.mean(1))[:, None])
        pseudo_counts = redrawn_counts(prior, LANES, rng, np.float32)
        start = modes.take(rng.integers(modes.shape[1]) + np.arange(LANES), axis=1, mode="wrap")
        drawn = learner.run(executor, start, pseudo_counts, lambda _, gain: gain.mean() < tolerance).parameters
        point = aligned_copy(drawn, executor.dtype)
        _, gradient = executor(point)
        drawn = tilted(layout, drawn, point * gradient, redrawn_counts(reference, LANES, rng), settings)
        batches.append(_whole_tables(layout, drawn, settings, rng))
    return batches
