"""Draws of a block's tables from their posterior.

With nothing to sum out, the posterior is Dirichlet. Otherwise each lane refits the block under its
own Bayesian bootstrap: random weights on the rows, and on the prior's pseudo-counts too, so that
what the rows do not determine varies as the prior does.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.bootstrap import redrawn_counts
from causal_pp.inference.counts import Array
from causal_pp.inference.learning.learner import Learner, impossible_rows, prior_vector
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.likelihood.block import Block, Layout
from causal_pp.inference.likelihood.simd.lanes import LANES
from causal_pp.inference.mechanisms.table import dirichlet


def closed_form(block: Block, settings: Settings) -> tuple[Array, float]:
    """The (1, parents..., child) table of a lone, fully observed family, and its log-likelihood."""
    ((child, parents),) = block.parents.items()
    counts = block.rows.dense([*parents, child])
    table = settings.mechanisms[child].estimate(counts)
    seen = counts > 0
    if not table[seen].all():
        raise impossible_rows([child])
    return table[None], float(counts[seen] @ np.log(table[seen]))


def draw_closed_form(block: Block, settings: Settings, seed: Any, draws: int) -> dict[str, Array]:
    """Draws of a lone, fully observed family."""
    ((child, parents),) = block.parents.items()
    counts = block.rows.dense([*parents, child])
    return {child: settings.mechanisms[child].draw(counts, draws, np.random.default_rng(seed))}


def _whole_tables(layout: Layout, drawn: Array, settings: Settings, rng: np.random.Generator) -> dict[str, Array]:
    """(parameter, lane) draws as whole tables. A context without rows is drawn from the prior."""
    tables = {}
    for child, span in layout.spans.items():
        mechanism, shape = settings.mechanisms[child], layout.full_shape(child)
        unseen = np.zeros(1, dtype=np.float32)
        if span.stop - span.start < np.prod(shape):
            unseen = dirichlet(np.broadcast_to(mechanism.concentration(), shape), LANES, rng)
        if mechanism.fixed_table is None:
            tables[child] = layout.expand(child, drawn, unseen)
        else:
            tables[child] = mechanism.fixed_table[None]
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
    prior = prior_vector(layout, lambda child: settings.mechanisms[child].drawn_pseudo_counts())
    batches = []
    for rng in map(np.random.default_rng, seeds):
        weights = redrawn_counts(block.rows.weights / defaults.OVERDISPERSION, LANES, rng)
        # Each row keeps its count on average over the lanes, which takes the noise out of the draws' mean.
        executor.weigh(weights * (block.rows.weights / weights.mean(1))[:, None])
        pseudo_counts = redrawn_counts(prior, LANES, rng, np.float32)
        start = modes.take(rng.integers(modes.shape[1]) + np.arange(LANES), axis=1, mode="wrap")
        drawn = learner.run(executor, start, pseudo_counts, lambda _, gain: gain.mean() < tolerance).parameters
        batches.append(_whole_tables(layout, drawn, settings, rng))
    return batches
