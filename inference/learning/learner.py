"""Fit one block at given cardinalities: restarts, subsamples, and when to stop."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from causal_pp.inference import defaults, limits
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, listing
from causal_pp.inference.learning.em import EMResult, run_em
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.likelihood.block import Block, Layout
from causal_pp.inference.likelihood.executor import Executor, KernelExecutor, make_executor
from causal_pp.inference.likelihood.plan import Plan, plan_block, require_affordable
from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_copy, in_all_lanes

_LEAST_RANDOM_WEIGHT = 1e-3  # Added to each weight of a random start, because EM is slow to leave a near zero.


@dataclass(frozen=True, eq=False)
class Candidate:
    """The restarts at one set of cardinalities, best first. Arrays have the axes (parameter, restart)."""

    layout: Layout
    parameters: Array
    expected_counts: Array
    objective: Array
    log_likelihood: float
    headroom: float  # What the present pace may still add to the best objective.
    iterations: int
    converged: bool


class _Subsample(NamedTuple):
    """The plan of a random part of a block's rows, and the (row,) weights that stand in for their counts."""

    plan: Plan
    weights: Array


class _Batch(NamedTuple):
    """One run of EM, whose first lanes are restarts. The other lanes only fill the vector."""

    result: EMResult
    restarts: int


def prior_vector(layout: Layout, pseudo_counts_of: Callable[[str], Array]) -> Array:
    """Each parameter's pseudo-count, from each table's."""
    prior = np.zeros(layout.size)
    for child, span in layout.spans.items():
        counts = pseudo_counts_of(child)
        if counts.ndim:
            counts = layout.compress(child, np.broadcast_to(counts, layout.full_shape(child))[None])[:, 0]
        prior[span] = counts
    return prior


def precision(layout: Layout, plan: Plan) -> Any:
    """Single precision where that is both worthwhile and exact enough, and else double."""
    is_worthwhile = plan.work(layout.sizes) > defaults.CHEAP_WORK
    is_exact_enough = layout.block.rows.total <= defaults.MOST_ROWS_IN_SINGLE_PRECISION
    return np.float32 if is_worthwhile and is_exact_enough else np.float64


def _on_course_for(objective: Array, gain: Array, lanes: int) -> float:
    """The best objective that any of the first `lanes` would soon reach, at its present pace."""
    return float((objective + defaults.PATIENCE * gain)[:lanes].max())


def _candidate(executor: Executor, batches: Sequence[_Batch]) -> Candidate:
    """The best restarts of all batches, as many as there are lanes."""
    layout = executor.layout
    objective = np.concatenate([result.objective[:restarts] for result, restarts in batches])
    parameters = np.concatenate([result.parameters[:, :restarts] for result, restarts in batches], axis=1)
    in_reach = max(_on_course_for(result.objective, result.gain, restarts) for result, restarts in batches)

    best = np.argsort(-objective, kind="stable")[:LANES]
    parameters = layout.normalised(parameters[:, best])
    point = aligned_copy(in_all_lanes(parameters), executor.dtype)
    likelihood, gradient = executor(point)
    return Candidate(
        layout=layout,
        parameters=parameters,
        expected_counts=(point * gradient)[:, : len(best)],
        objective=objective[best],
        log_likelihood=float(likelihood[0]),
        headroom=float(in_reach - objective.max()),
        iterations=sum(batch.result.iterations for batch in batches),
        converged=all(batch.result.converged for batch in batches),
    )


class Learner:
    """Runs EM on one block, and keeps the block's plans from one cardinality to the next."""

    def __init__(
        self,
        block: Block,
        settings: Settings,
        rng: np.random.Generator,
        tick: Callable[[], Any] | None = None,
        ceiling: float = math.inf,
    ) -> None:
        self.block = block
        self.settings = settings
        self.rng = rng
        self.tick = tick  # Called at each look at convergence, for a progress bar.
        self.ceiling = ceiling  # No log-likelihood can pass it.
        self.has_large_counts = block.rows.total > defaults.LARGE_COUNT * len(block.rows)
        usual_sizes = {name: settings.fixed_sizes.get(name, defaults.USUAL_STATES) for name in block.hidden}
        self.usual = Layout(block, usual_sizes)
        self.plan = plan_block(block, self.usual.sizes)

    @cached_property
    def subsamples(self) -> list[_Subsample]:
        """Ever larger random parts of the data, on which EM can begin. A cheap block has none."""
        counts = self.block.rows.weights
        uniforms = self.rng.random(len(counts))  # One for each row, so that each part holds the smaller ones.
        size = len(counts) / defaults.SUBSAMPLE_STEP
        work = self.plan.work(self.usual.sizes)
        subsamples = []
        while size >= defaults.FEWEST_SUBSAMPLED_ROWS and work > defaults.DEAR_WORK:
            expected = counts * size / counts.sum()
            plan = plan_block(self.block, self.usual.sizes, np.flatnonzero(uniforms < expected))
            subsamples.append(_Subsample(plan, np.maximum(expected, 1)))
            size /= defaults.SUBSAMPLE_STEP
            work //= defaults.SUBSAMPLE_STEP
        return subsamples[::-1]

    def executor(self, layout: Layout, plan: Plan) -> Executor:
        """An executor for the block's plan, or for that of a subsample."""
        return make_executor(layout, plan, precision(layout, self.plan), self.settings.device)

    def tolerance(self, layout: Layout) -> float:
        """The gain over one window that counts as none: far below the statistical noise."""
        total = self.block.rows.total
        per_parameter = defaults.TOLERANCE_PER_PARAMETER * min(1.0, defaults.ROWS_THAT_TIGHTEN_THE_TOLERANCE / total)
        if self.plan.work(layout.sizes) > defaults.DEAR_WORK:
            per_parameter *= defaults.LOOSER_WHERE_DEAR
        usual = max(defaults.TOLERANCE, per_parameter * layout.size, defaults.TOLERANCE_PER_ROW * total)
        # Where few rows show a variable, each step closes only that share of the gap, and so gains little.
        return usual * self.block.least_shown

    def run(
        self,
        executor: Executor,
        start: Array,
        prior: Array,
        settled: Callable[[Array, Array], Any],
        most: int | None = None,
    ) -> EMResult:
        """EM over the tables that are not known, for at `most` so many iterations. See `run_em`."""
        layout = executor.layout
        start = start.copy()
        for child, span in layout.spans.items():
            if (table := self.settings.priors[child].known) is not None:
                start[span] = layout.compress(child, table[None])

        def look(objective: Array, gain: Array) -> bool:
            if self.tick:
                self.tick()
            return bool(settled(objective, gain))

        free = layout.distributions(self.settings.learnt(layout.spans))
        iterations = min(most or math.inf, self.settings.max_iterations)
        return run_em(executor, start, prior, free, look, iterations, self.block.rows.total)

    def random_start(self, layout: Layout) -> Array:
        """Tables drawn uniformly, as (parameter, lane)."""
        weights = self.rng.standard_exponential((layout.size, LANES), dtype=np.float32)
        return layout.normalised(weights + _LEAST_RANDOM_WEIGHT)

    def _converge(
        self,
        executor: Executor,
        start: Array,
        prior: Array,
        lanes: int,
        most: int | None = None,
        needed: float = -math.inf,
    ) -> EMResult:
        """EM until none of the first `lanes` is on course to beat the best of them, or to reach `needed`."""
        tolerance = self.tolerance(executor.layout)
        # Where counts are large, distance from the ceiling is misfit, and polishing a misfit is wasted.
        knows_its_misfit = self.has_large_counts and math.isfinite(self.ceiling)

        def settled(objective: Array, gain: Array) -> bool:
            best = objective[:lanes].max()
            least_gain = tolerance
            if knows_its_misfit:
                least_gain = max(tolerance, defaults.TOLERANCE_PER_MISFIT * (self.ceiling - best))
            worth_reaching = max(best + defaults.PATIENCE * least_gain, needed)
            return _on_course_for(objective, gain, lanes) < worth_reaching

        return self.run(executor, start, prior, settled, most)

    def _warm_start(self, layout: Layout, prior: Array, lanes: int) -> Array:
        """Random (parameter, lane) tables, improved by EM on each subsample in turn."""
        point = self.random_start(layout)
        for subsample in self.subsamples:
            executor = self.executor(layout, subsample.plan)
            executor.weigh(subsample.weights)
            point = self._converge(executor, point, prior, lanes).parameters
        return point

    def fit(
        self, layout: Layout, start: Array | None = None, most: int | None = None, needed: float = -math.inf
    ) -> Candidate:
        """Run all restarts, from random tables or from a (parameter, lane) start.

        A run ends after at `most` so many iterations, or when it is not on course for a `needed` objective.
        """
        require_affordable(layout, self.plan, limits.USUAL_PASSES)
        executor = self.executor(layout, self.plan)
        prior = prior_vector(layout, lambda child: self.settings.priors[child].pseudo_counts)
        restarts = self.settings.restarts
        if start is not None:
            restarts = min(restarts, LANES)
        batches = []
        for done in range(0, restarts, LANES):
            lanes = min(LANES, restarts - done)
            point = self._warm_start(layout, prior, lanes) if start is None else start
            batches.append(_Batch(self._converge(executor, point, prior, lanes, most, needed), lanes))
        return _candidate(executor, batches)

    def exact_log_likelihood(self, layout: Layout, parameters: Array) -> float:
        """The log-likelihood at one (parameter,) point, in double precision and with zeros kept."""
        scorer = KernelExecutor(layout, self.plan, np.float64, gradient=False)
        logs = scorer.row_logs(aligned_copy(parameters, np.float64))[:, 0]
        if np.isinf(logs).any():
            raise impossible_rows(self.settings.known(self.block.parents))
        return float(logs @ self.block.rows.weights)


def impossible_rows(known: Iterable[str]) -> CausalError:
    """The error for data that a known table rules out."""
    return CausalError(
        f"Some rows have probability zero under the known table of {listing(sorted(known))}. Check its zeros."
    )
