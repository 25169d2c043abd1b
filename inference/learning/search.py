"""Choose the latents' cardinalities by BIC.

`em4ci` is the published search. `search_block`, the default, refines it: each block searches alone,
and its latents climb a ladder of cardinalities together, each rung starting from a split of the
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

_EM4CI_STEP = 2  # The states that each round of EM4CI adds.
_INHERITING_LANES = LANES // 2  # So many of the best restarts pass their tables on to the next rung.
_LEAST_INHERITED = 1e-4  # Added to each inherited probability, because EM never leaves a zero.
_SAME_PROBABILITY = 1e-9  # Restarts that differ by no more have found the same tables.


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
    use = candidate.expected_counts[:, 0].clip(max=1)
    use_before = np.concatenate([[0], np.cumsum(use, dtype=np.float64)])
    use_by_distribution = use_before[starts + lengths] - use_before[starts]
    return float(use_by_distribution @ (1 - 1 / lengths))  # Of k entries that add up to 1, k - 1 are free.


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


def _source_states(old: Layout, new: Layout, counts: Array) -> dict[str, Array]:
    """For each latent that changes its size, the old state behind each new one, as (new state, lane).

    The old states are dealt out heaviest first, and then again. So a smaller latent drops its
    lightest states, and a larger one splits its heaviest. `counts` has the axes (parameter, lane).
    """
    sources = {}
    for name, size in new.hidden_sizes.items():
        if size != old.sizes[name]:
            mass = old.table(counts, name).reshape(-1, old.sizes[name], LANES).sum(0)
            heaviest_first = np.argsort(-mass, axis=0)
            sources[name] = heaviest_first.take(np.arange(size), axis=0, mode="wrap")
    return sources


def _resized(candidate: Candidate, layout: Layout, rng: np.random.Generator) -> Array:
    """A (parameter, lane) start at other cardinalities, from the tables of a candidate's best restarts."""
    old = candidate.layout
    restarts = np.arange(LANES) % min(candidate.parameters.shape[1], _INHERITING_LANES)
    parameters = candidate.parameters[:, restarts]
    sources = _source_states(old, layout, candidate.expected_counts[:, restarts])
    pieces = []
    for child in layout.spans:
        table = old.table(parameters, child)  # (context, unknown parents..., child, lane)
        for axis, name in enumerate(layout.block.free_axes(child), start=1):
            if name in sources:
                shape = [1] * (table.ndim - 1)
                shape[axis] = -1
                table = np.take_along_axis(table, sources[name].reshape(*shape, LANES), axis)
        if child in sources:  # The copies of a state share its probability.
            copies = (sources[child][:, None] == sources[child]).sum(1)
            table = table / copies
        pieces.append(table.reshape(-1, LANES))
    start = np.concatenate(pieces) + _LEAST_INHERITED
    jitter = defaults.LEAST_JITTER + rng.standard_exponential(start.shape, dtype=np.float32)
    return layout.normalised(start * jitter)


def _next_rung(size: int) -> int:
    """The next cardinality of the ladder 2, 4, 6, 8, 12, 16, 24, 32, ..."""
    if size < defaults.FIRST_GEOMETRIC_RUNG:
        return size + _EM4CI_STEP
    is_power_of_two = size.bit_count() == 1
    if is_power_of_two:
        return size * 3 // 2
    return size * 4 // 3


def searched_latents(block: Block, settings: Settings) -> dict[str, int | None]:
    """Each latent's cardinality where that is settled, and None where BIC must choose."""
    children: dict[str, list[str]] = {name: [] for name in block.hidden}
    for child, parents in block.parents.items():
        for parent in children.keys() & parents:
            children[parent].append(child)
    sizes: dict[str, int | None] = {}
    for name in block.hidden:
        ties = len(children[name])
        if block.parents[name]:
            ties += 1
        if name in settings.fixed_sizes:
            sizes[name] = settings.fixed_sizes[name]
        elif ties < 2:  # It is just one variable's own noise, and adds nothing to that variable's table.
            sizes[name] = 1
        else:
            sizes[name] = None
    return sizes


def _layout_at(block: Block, settings: Settings, size: int) -> Layout:
    """The layout in which every searched latent has this many states."""
    sizes = {name: settled or size for name, settled in searched_latents(block, settings).items()}
    return Layout(block, sizes)


class _Ladder:
    """The default search on one block. `best` is the candidate with the lowest score so far."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.block = learner.block
        self.settings = learner.settings
        self.searched = [name for name, size in searched_latents(self.block, self.settings).items() if size is None]
        self.best = learner.fit(_layout_at(self.block, self.settings, self.settings.min_states))
        self.best_rung = score(self.best, self.settings)
        self.trace = [self.best_rung]

    def is_cheap(self, layout: Layout) -> bool:
        return self.learner.plan.work(layout.sizes) <= defaults.CHEAP_RUNG * defaults.CHEAP_WORK

    def could_win(self, layout: Layout) -> bool:
        """Whether even a perfect fit would pay for the larger cardinalities."""
        extra_penalty = _size_penalty(layout, self.settings) - _size_penalty(self.best.layout, self.settings)
        return 2 * (self.learner.ceiling - self.best_rung.log_likelihood) >= extra_penalty

    def probe(self, layout: Layout, start: Array) -> Candidate:
        """Fit a dear rung briefly, and go on only if it is on course to pay a share of its extra penalty."""
        candidate = self.learner.fit(layout, start, defaults.PROBE_ITERATIONS)
        rung = score(candidate, self.settings)
        price = defaults.PROBE_SHARE * (rung.penalty - self.best_rung.penalty) / 2
        shortfall = self.best_rung.log_likelihood + price - rung.log_likelihood
        # On large counts the split's own noise costs more than a short probe can win back.
        forgiven = candidate.headroom if self.learner.has_large_counts else 0.0
        if not rung.converged and shortfall < forgiven:
            needed = candidate.objective[0] + shortfall
            return self.learner.fit(layout, in_all_lanes(candidate.parameters), needed=needed)
        return candidate

    def attempt(self, layout: Layout) -> bool:
        """Fit other cardinalities from the best fit so far. Returns whether BIC fell, and so they are kept."""
        require_affordable(layout, self.learner.plan, limits.USUAL_PASSES)
        start = _resized(self.best, layout, self.learner.rng)
        if self.is_cheap(layout):
            start[:, _INHERITING_LANES:] = self.learner.random_start(layout)[:, _INHERITING_LANES:]
            candidate = self.learner.fit(layout, start)
        else:
            candidate = self.probe(layout, start)
        rung = score(candidate, self.settings)
        self.trace.append(rung)
        is_better = rung.score < self.best_rung.score
        if is_better:
            self.best = candidate
            self.best_rung = rung
        return is_better

    def lower_each_latent(self, size: int) -> None:
        """Let each latent in turn try a smaller cardinality, where that costs little."""
        if 1 < len(self.searched) <= defaults.MOST_LATENTS_TRIED_ALONE and self.is_cheap(self.best.layout):
            for name in self.searched:
                self.attempt(Layout(self.block, self.best.layout.hidden_sizes | {name: size}))

    def climb(self) -> bool:
        """Search. Returns whether BIC ended it, and not a limit."""
        below = size = self.settings.min_states
        while self.searched:
            above = min(_next_rung(size), self.settings.max_states)
            layout = _layout_at(self.block, self.settings, above)
            if not self.could_win(layout):
                break
            if size >= self.settings.max_states:
                return size == self.settings.min_states  # A range of one cardinality cuts nothing short.
            try:
                if not self.attempt(layout):
                    break
            except TooLargeError:
                return False
            below, size = size, above
        if below < size:
            self.lower_each_latent(below)
        return True


def _member_restarts(best: Candidate, settings: Settings) -> Array:
    """The numbers of the restarts to average: those that fit about as well as the first, unless all are alike."""
    if not settings.average:
        return np.array([0])
    near_best = np.flatnonzero(best.objective[0] - best.objective <= defaults.MEMBER_GAP)
    if np.ptp(best.parameters[:, near_best], axis=1).max() <= _SAME_PROBABILITY:
        return near_best[:1]
    return near_best


def _modes(best: Candidate) -> Array:
    """The (parameter, restart) values of the restarts that resampled data could prefer."""
    noise = math.sqrt(2 * _used_parameters(best, list(best.layout.spans)))
    gaps = best.objective[0] - best.objective
    return best.parameters[:, gaps <= 2 * defaults.MEMBER_GAP + noise]


def _block_fit(learner: Learner, best: Candidate, trace: Sequence[Rung], complete: bool = True) -> BlockFit:
    """The block's fit from its best candidate, whose near-best restarts become the members."""
    settings = learner.settings
    layout = best.layout
    chosen = _member_restarts(best, settings)
    reference = reference_vector(layout, settings, for_draws=False)[:, None]
    members = tilted(layout, best.parameters[:, chosen], best.expected_counts[:, chosen], reference, settings)
    rung = replace(score(best, settings), log_likelihood=learner.exact_log_likelihood(layout, members[:, 0]))
    return BlockFit(members, _modes(best), rung, tuple(trace), complete)


def search_block(
    block: Block, settings: Settings, seed: Any, ceiling: float, tick: Callable[[], Any] | None = None
) -> BlockFit:
    """Fit one block, with its own cardinalities. No fit's log-likelihood can pass `ceiling`."""
    learner = Learner(block, settings, np.random.default_rng(seed), tick, ceiling)
    ladder = _Ladder(learner)
    complete = ladder.climb()
    return _block_fit(learner, ladder.best, ladder.trace, complete)


def em4ci(
    blocks: Sequence[Block], settings: Settings, seeds: Sequence[Any], tick: Callable[[], Any] | None = None
) -> list[BlockFit]:
    """EM4CI (Raichev, Tian, Ihler and Dechter): one cardinality for all latents, raised until BIC stops falling.

    The steps are those of Algorithm 3 in Dechter and Ihler's ESSAI 2024 lecture. This function has
    the search. Step 2, the test of identifiability, is `judge`. Steps 10 and 11, which truncate the
    network and evaluate the query, are `answer_query`, so one fit serves many queries.

    We differ in two ways. The likelihood is a product over blocks, so each block keeps its own best
    restart. And a tie in BIC keeps the smaller cardinality.
    """
    learners = []
    for block, seed in zip(blocks, seeds, strict=True):
        learners.append(Learner(block, settings, np.random.default_rng(seed), tick))
    has_a_choice = any(None in searched_latents(block, settings).values() for block in blocks)
    traces: list[list[Rung]] = [[] for _ in blocks]

    # Step 1.
    best: list[Candidate] = []
    best_bic = math.inf
    # Step 3: for each cardinality k, up to the bound.
    for size in range(settings.min_states, settings.max_states + 1, _EM4CI_STEP):
        # Step 4: EM from several random starts, the best of which comes first in its candidate.
        candidates = [learner.fit(_layout_at(learner.block, settings, size)) for learner in learners]
        # Step 5: the BIC of the whole network.
        for trace, candidate in zip(traces, candidates, strict=True):
            trace.append(score(candidate, settings))
        bic = sum(trace[-1].score for trace in traces)
        # Steps 6 to 8: keep the new network if its BIC is lower, and else stop.
        if bic >= best_bic:
            break
        best = candidates
        best_bic = bic
        if not has_a_choice:
            break
    return [_block_fit(*parts) for parts in zip(learners, best, traces, strict=True)]
