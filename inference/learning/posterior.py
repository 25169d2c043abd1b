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
from causal_pp.inference.counts import Array
from causal_pp.inference.learning.learner import Learner, Settings, impossible_rows, prior_vector
from causal_pp.inference.likelihood.block import Block, Layout
from causal_pp.inference.likelihood.simd.lanes import LANES


def dirichlet(concentration: Array, draws: int, rng: np.random.Generator) -> Array:
    """(draw, parents..., child) tables, in single precision to save memory."""
    shape = np.maximum(concentration, 0.02).astype(np.float32)
    tables = rng.standard_gamma(shape, (draws, *concentration.shape), dtype=np.float32) + np.float32(1e-30)
    return tables / tables.sum(-1, keepdims=True)


def prior_mean(pseudo_counts: Array, states: int) -> Array:
    """What a table holds where no row informs it."""
    counts = pseudo_counts + np.full(states, 1e-300)
    return counts / counts.sum(-1, keepdims=True)


def _one_pseudo_row(counts: Array) -> Array:
    """The default prior of a fully observed family: between uniform and the child's own frequencies.

    With few contexts it is uniform, and so Jeffreys' for a binary variable. With many thin ones,
    that would pull their average towards the middle, by more than the interval's width.
    """
    states = counts.shape[-1]
    overall, uniform = counts.reshape(-1, states).sum(0), np.clip(defaults.FEW_CONTEXTS * states / counts.size, 0.1, 1)
    return uniform / states + (1 - uniform) * overall / overall.sum()


def closed_form(block: Block, settings: Settings) -> tuple[Array, float]:
    """The table of a lone, fully observed family, and its log-likelihood.

    The default prior fades as a context gains rows, so that well-filled tables give the figures
    that a calculation by hand gives.
    """
    ((child, parents),) = block.parents.items()
    counts = block.rows.dense([*parents, child])
    prior = settings.pseudo_counts(child, hidden=False)
    if settings.prior is None and child not in settings.priors:
        prior = _one_pseudo_row(counts) / (
            1 + (counts.sum(-1, keepdims=True) / defaults.ROWS_THAT_HALVE_THE_PRIOR) ** 2
        )
    table = settings.known[child] if child in settings.known else prior_mean(counts + prior, counts.shape[-1])
    seen = counts > 0
    if not table[seen].all():
        raise impossible_rows([child])
    return table[None], float(counts[seen] @ np.log(table[seen]))


def _draw_prior(settings: Settings, child: str, hidden: bool, default: Any = defaults.JEFFREYS) -> Array:
    """The user's prior, or else the default: without a prior, an empty cell would pass for a certainty."""
    chosen = settings.prior or child in settings.priors
    return settings.pseudo_counts(child, hidden) if chosen else np.array(default)


def draw_closed_form(block: Block, settings: Settings, seed: Any, draws: int) -> dict[str, Array]:
    """Draws of a lone, fully observed family."""
    ((child, parents),) = block.parents.items()
    if child in settings.known:
        return {child: settings.known[child][None]}
    counts = block.rows.dense([*parents, child])
    concentration = counts + _draw_prior(settings, child, False, _one_pseudo_row(counts))
    return {child: dirichlet(concentration, draws, np.random.default_rng(seed))}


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
    prior = prior_vector(layout, settings).clip(min=defaults.PRIOR_PER_CELL if settings.prior == 0 else 0)
    batches = []
    for rng in map(np.random.default_rng, seeds):
        weights = rng.standard_gamma(block.rows.weights[:, None] / defaults.OVERDISPERSION, (len(block.rows), LANES))
        # Each row keeps its count on average over the lanes, which takes the noise out of the draws' mean.
        executor.weigh(weights * (block.rows.weights / weights.mean(1))[:, None])
        pseudo_counts = rng.standard_gamma(prior[:, None].astype(np.float32), (layout.size, LANES), dtype=np.float32)
        start = modes.take(rng.integers(modes.shape[1]) + np.arange(LANES), axis=1, mode="wrap")
        drawn = learner.run(executor, start, pseudo_counts, lambda _, gain: gain.mean() < tolerance).parameters
        tables = {}
        for child in block.parents:
            shape = layout.full_shape(child)
            unseen = np.zeros(1, dtype=np.float32)
            if layout.spans[child].stop - layout.spans[child].start < np.prod(shape):
                unseen = dirichlet(np.broadcast_to(_draw_prior(settings, child, child in sizes), shape), LANES, rng)
            tables[child] = (
                settings.known[child][None] if child in settings.known else layout.expand(child, drawn, unseen)
            )
        batches.append(tables)
    return batches
