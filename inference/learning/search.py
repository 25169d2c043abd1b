"""Choose the latents' cardinalities by BIC.

A block's latents climb a ladder of cardinalities together, each rung starting from a split of the
last. Where fits are cheap, each latent then tries the rung below on its own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causal_pp.inference import defaults, limits
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError
from causal_pp.inference.learning.learner import Candidate, Learner
from causal_pp.inference.learning.rung import Rung
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.learning.tilt import reference_vector, tilted
from causal_pp.inference.likelihood.block import Block, Layout
from causal_pp.inference.likelihood.plan import require_affordable
from causal_pp.inference.likelihood.simd.lanes import LANES, in_all_lanes

PENALTIES = ("balanced", "latents", "tables")


@dataclass(frozen=True, eq=False)
class BlockFit:
    """A block's best fit. Arrays have the axes (parameter, restart).

    `members` are averaged into the model. `modes` are those that resampled data could prefer.
    `complete` is false if a limit ended the search while BIC was still falling.
    """

    members: Array
    modes: Array
    best: Rung
    trace: tuple[Rung, ...]
    complete: bool = True


def _used_parameters(candidate: Candidate, free: Sequence[str]) -> float:
    """The free table entries in use. One that expects less than a whole observation counts in part."""
    starts, lengths = candidate.layout.distributions(free).T
    used = np.concatenate([[0], np.cumsum(candidate.expected_counts[:, 0].clip(max=1), dtype=np.float64)])
    return float((used[starts + lengths] - used[starts]) @ (1 - 1 / lengths))


def table_dimension(layout: Layout, settings: Settings) -> int:
    """The free entries of a block's tables."""
    shapes = [layout.full_shape(child) for child in settings.learnt(layout.spans)]
    return sum(math.prod(shape[:-1]) * (shape[-1] - 1) for shape in shapes)


def _size_penalty(layout: Layout, settings: Settings) -> float:
    if settings.penalty == "tables":
        count = table_dimension(layout, settings)
    else:
        count = sum(size - 1 for size in layout.hidden_sizes.values())
    return count * math.log(layout.block.rows.total)


def score(candidate: Candidate, settings: Settings) -> Rung:
    """BIC, with log n for each latent state, or for each table entry.

    Counting the latents alone lets overfitting pay for ever more states, and counting every entry
    stops at too few. The balanced penalty adds to the first what overfitting earns: 2 for each
    entry in use.
    """
    penalty = _size_penalty(candidate.layout, settings)
    if settings.penalty == "balanced":
        penalty += 2 * _used_parameters(candidate, settings.learnt(candidate.layout.spans))
    return Rung(
        candidate.layout.hidden_sizes, candidate.log_likelihood, penalty, candidate.iterations, candidate.converged
    )


def _resized(candidate: Candidate, layout: Layout, rng: np.random.Generator) -> Array:
    """A start at other cardinalities: drop each latent's lightest states, or split its heaviest."""
    old = candidate.layout
    parents = np.arange(LANES) % min(candidate.parameters.shape[1], LANES // 2)
    parameters, counts = candidate.parameters[:, parents], candidate.expected_counts[:, parents]
    sources = {}
    for name, size in layout.hidden_sizes.items():
        if size != old.sizes[name]:
            mass = old.table(counts, name).reshape(-1, old.sizes[name], LANES).sum(0)
            sources[name] = np.argsort(-mass, axis=0).take(np.arange(size), axis=0, mode="wrap")
    pieces = []
    for child in layout.spans:
        table = old.table(parameters, child)
        for axis, name in enumerate(layout.block.free_axes(child), start=1):
            if name in sources:
                shape = [-1 if place == axis else 1 for place in range(table.ndim - 1)]
                table = np.take_along_axis(table, sources[name].reshape(*shape, LANES), axis)
        if child in sources:
            table = table / (sources[child][:, None] == sources[child]).sum(1)
        pieces.append(table.reshape(-1, LANES))
    start = np.concatenate(pieces)
    return layout.normalised((start + 1e-4) * (0.3 + rng.standard_exponential(start.shape, dtype=np.float32)))


def _next_rung(size: int) -> int:
    return size + 2 if size < 8 else size * 3 // 2 if size & (size - 1) == 0 else size * 4 // 3


def searched_latents(block: Block, settings: Settings) -> dict[str, int | None]:
    """Each latent's cardinality where that is settled, and None where BIC must choose."""
    children: dict[str, list[str]] = {name: [] for name in block.hidden}
    for child, parents in block.parents.items():
        for parent in children.keys() & parents:
            children[parent].append(child)
    # A latent that is just one variable's own noise adds nothing to that variable's table.
    idle = {name for name, below in children.items() if len(below) + bool(block.parents[name]) < 2}
    return {name: settings.fixed_sizes.get(name, 1 if name in idle else None) for name in block.hidden}


class _Search:
    def __init__(self, learner: Learner) -> None:
        self.learner, self.settings = learner, learner.settings
        self.settled = searched_latents(learner.block, self.settings)
        self.open = [name for name, size in self.settled.items() if size is None]
        self.trace: list[Rung] = []
        self.best = learner.fit(self.layout(self.settings.min_states))
        self.best_trial = self.note(self.best)

    def layout(self, size: int) -> Layout:
        return Layout(self.learner.block, {name: fixed or size for name, fixed in self.settled.items()})

    def note(self, candidate: Candidate) -> Rung:
        self.trace.append(score(candidate, self.settings))
        return self.trace[-1]

    def is_cheap(self, layout: Layout) -> bool:
        return self.learner.plan.work(layout.sizes) <= 10 * defaults.CHEAP_WORK

    def attempt(self, layout: Layout) -> bool:
        """Fit other cardinalities from the best fit so far, and keep them if BIC falls."""
        require_affordable(layout, self.learner.plan, limits.USUAL_PASSES)
        start = _resized(self.best, layout, self.learner.rng)
        if self.is_cheap(layout):
            start[:, LANES // 2 :] = self.learner.random_start(layout)[:, LANES // 2 :]
            candidate = self.learner.fit(layout, start)
        else:
            candidate = self.learner.fit(layout, start, defaults.PROBE_ITERATIONS)
            trial = score(candidate, self.settings)
            price = defaults.PROBE_SHARE * (trial.penalty - self.best_trial.penalty) / 2
            shortfall = self.best_trial.log_likelihood + price - trial.log_likelihood
            # On large counts the split's own noise costs more than a short trial can win back.
            if not trial.converged and shortfall < candidate.headroom * self.learner.has_large_counts:
                needed = candidate.objective[0] + shortfall
                candidate = self.learner.fit(layout, in_all_lanes(candidate.parameters), needed=needed)
        trial = self.note(candidate)
        if is_better := trial.score < self.best_trial.score:
            self.best, self.best_trial = candidate, trial
        return is_better

    def run(self) -> bool:
        """Search. Returns whether BIC ended it, and not a limit."""
        below = size = self.settings.min_states
        while self.open:
            layout = self.layout(min(_next_rung(size), self.settings.max_states))
            extra = _size_penalty(layout, self.settings) - _size_penalty(self.best.layout, self.settings)
            if 2 * (self.learner.ceiling - self.best_trial.log_likelihood) < extra:
                break
            if size >= self.settings.max_states:
                return size == self.settings.min_states
            try:
                if not self.attempt(layout):
                    break
            except TooLargeError:
                return False
            below, size = size, layout.hidden_sizes[self.open[0]]
        if below < size and 1 < len(self.open) <= 8 and self.is_cheap(self.best.layout):
            for name in self.open:
                self.attempt(Layout(self.learner.block, self.best.layout.hidden_sizes | {name: below}))
        return True


def _result(learner: Learner, best: Candidate, trace: Sequence[Rung], complete: bool = True) -> BlockFit:
    """The block's fit from its best candidate, whose near-best restarts become the members."""
    settings, layout = learner.settings, best.layout
    gaps = best.objective[0] - best.objective
    reach = 2 * defaults.MEMBER_GAP + math.sqrt(2 * _used_parameters(best, list(layout.spans)))
    chosen = np.flatnonzero(gaps <= defaults.MEMBER_GAP) if settings.average else np.zeros(1, dtype=np.int64)
    if np.ptp(best.parameters[:, chosen], axis=1).max() <= 1e-9:
        chosen = chosen[:1]
    reference = reference_vector(layout, settings, for_draws=False)[:, None]
    members = tilted(layout, best.parameters[:, chosen], best.expected_counts[:, chosen], reference, settings)
    rung = replace(score(best, settings), log_likelihood=learner.exact_log_likelihood(layout, members[:, 0]))
    return BlockFit(members, best.parameters[:, gaps <= reach], rung, tuple(trace), complete)


def search_block(
    block: Block, settings: Settings, seed: Any, ceiling: float, tick: Callable[[], Any] | None = None
) -> BlockFit:
    """Fit one block, with its own cardinalities. No fit's log-likelihood can pass `ceiling`."""
    search = _Search(Learner(block, settings, np.random.default_rng(seed), tick, ceiling))
    complete = search.run()
    return _result(search.learner, search.best, search.trace, complete)


def em4ci(
    blocks: Sequence[Block], settings: Settings, seeds: Sequence[Any], tick: Callable[[], Any] | None = None
) -> list[BlockFit]:
    """EM4CI's search: one cardinality for all latents, two more each time, until the total BIC rises."""
    learners = [Learner(b, settings, np.random.default_rng(seed), tick) for b, seed in zip(blocks, seeds, strict=True)]
    traces: list[list[Rung]] = [[] for _ in blocks]
    best: list[Candidate] = []
    lowest = math.inf
    for size in range(settings.min_states, settings.max_states + 1, 2):
        layouts = [Layout(b, {v: fixed or size for v, fixed in searched_latents(b, settings).items()}) for b in blocks]
        candidates = [learner.fit(layout) for learner, layout in zip(learners, layouts, strict=True)]
        for trace, candidate in zip(traces, candidates, strict=True):
            trace.append(score(candidate, settings))
        total = sum(trace[-1].score for trace in traces)
        if total >= lowest:
            break
        best, lowest = candidates, total
        if not any(None in searched_latents(block, settings).values() for block in blocks):
            break
    return [_result(*parts) for parts in zip(learners, best, traces, strict=True)]
