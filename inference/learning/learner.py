"""Fit one block at given cardinalities: restarts, subsamples, and when to stop."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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
    single = (
        plan.work(layout.sizes) > defaults.CHEAP_WORK
        and layout.block.rows.total <= defaults.MOST_ROWS_IN_SINGLE_PRECISION
    )
    return np.float32 if single else np.float64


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
        self.block, self.settings, self.rng, self.tick = block, settings, rng, tick
        self.ceiling = ceiling  # No log-likelihood can pass it.
        self.has_large_counts = block.rows.total > defaults.LARGE_COUNT * len(block.rows)
        self.usual = Layout(
            block, {name: settings.fixed_sizes.get(name, defaults.USUAL_STATES) for name in block.hidden}
        )
        self.plan = plan_block(block, self.usual.sizes)
        self._subsamples: list[tuple[Plan, Array]] | None = None

    def subsamples(self) -> list[tuple[Plan, Array]]:
        """Plans and weights for ever larger random parts of the data, on which EM can begin."""
        if self._subsamples is None:
            self._subsamples = []
            weights, work = self.block.rows.weights, self.plan.work(self.usual.sizes)
            luck, size = self.rng.random(len(weights)), len(weights) / defaults.SUBSAMPLE_STEP
            while size >= defaults.FEWEST_SUBSAMPLED_ROWS and work > defaults.DEAR_WORK:
                expected = weights * size / weights.sum()
                rows = np.flatnonzero(luck < expected)
                self._subsamples.insert(0, (plan_block(self.block, self.usual.sizes, rows), np.maximum(expected, 1)))
                size, work = size / defaults.SUBSAMPLE_STEP, work // defaults.SUBSAMPLE_STEP
        return self._subsamples

    def executor(self, layout: Layout, plan: Plan) -> Executor:
        """An executor for the block's plan, or for that of a subsample."""
        return make_executor(layout, plan, precision(layout, self.plan), self.settings.device)

    def tolerance(self, layout: Layout) -> float:
        """The gain over one window that counts as none: far below the statistical noise."""
        total = self.block.rows.total
        per_parameter = defaults.TOLERANCE_PER_PARAMETER * min(1.0, 1e5 / total)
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
        """EM over the tables that are not known, for at `most` so many iterations."""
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
        return run_em(
            executor,
            start,
            prior,
            free,
            look,
            min(most or math.inf, self.settings.max_iterations),
            self.block.rows.total,
        )

    def random_start(self, layout: Layout) -> Array:
        """Tables drawn uniformly, one set for each lane."""
        return layout.normalised(self.rng.standard_exponential((layout.size, LANES), dtype=np.float32) + 1e-3)

    def _converge(
        self,
        executor: Executor,
        start: Array,
        prior: Array,
        lanes: int,
        most: int | None = None,
        needed: float = -math.inf,
    ) -> EMResult:
        tolerance = self.tolerance(executor.layout)
        # Where counts are large, distance from the ceiling is misfit, and polishing a misfit is wasted.
        is_dense = self.has_large_counts and math.isfinite(self.ceiling)

        def settled(objective: Array, gain: Array) -> bool:
            best = objective[:lanes].max()
            least = max(tolerance, defaults.TOLERANCE_PER_MISFIT * (self.ceiling - best)) if is_dense else tolerance
            return (objective + defaults.PATIENCE * gain)[:lanes].max() < max(best + defaults.PATIENCE * least, needed)

        return self.run(executor, start, prior, settled, most)

    def fit(
        self, layout: Layout, start: Array | None = None, most: int | None = None, needed: float = -math.inf
    ) -> Candidate:
        """Run all restarts, from random tables or from a start for each lane.

        A run ends after at `most` so many iterations, or when it is not on course for a `needed` objective.
        """
        require_affordable(layout, self.plan, limits.USUAL_PASSES)
        executor = self.executor(layout, self.plan)
        prior = prior_vector(layout, lambda child: self.settings.priors[child].pseudo_counts)
        restarts, runs = self.settings.restarts if start is None else min(self.settings.restarts, LANES), []
        for done in range(0, restarts, LANES):
            point, lanes = self.random_start(layout) if start is None else start, min(LANES, restarts - done)
            for plan, weights in self.subsamples() if start is None else ():
                rough = self.executor(layout, plan)
                rough.weigh(weights)
                point = self._converge(rough, point, prior, lanes).parameters
            runs.append((self._converge(executor, point, prior, lanes, most, needed), lanes))
        objective = np.concatenate([run.objective[:lanes] for run, lanes in runs])
        best = np.argsort(-objective, kind="stable")[:LANES]
        parameters = layout.normalised(
            np.concatenate([run.parameters[:, :lanes] for run, lanes in runs], axis=1)[:, best]
        )
        point = aligned_copy(in_all_lanes(parameters), executor.dtype)
        likelihood, gradient = executor(point)
        return Candidate(
            layout,
            parameters,
            (point * gradient)[:, : len(best)],
            objective[best],
            float(likelihood[0]),
            headroom=float(
                max((run.objective + defaults.PATIENCE * run.gain)[:lanes].max() for run, lanes in runs)
                - objective.max()
            ),
            iterations=sum(run.iterations for run, _ in runs),
            converged=all(run.converged for run, _ in runs),
        )

    def exact_log_likelihood(self, layout: Layout, parameters: Array) -> float:
        """The log-likelihood at one (parameter,) point, in double precision and with zeros kept."""
        scorer = KernelExecutor(layout, self.plan, np.float64, gradient=False)
        logs = scorer.row_logs(aligned_copy(parameters, np.float64))[:, 0]
        if np.isinf(logs).any():
            raise impossible_rows(self.settings.known(self.block.parents))
        return float(logs @ self.block.rows.weights)


def impossible_rows(known: Any) -> CausalError:
    """The error for data that a known table rules out."""
    return CausalError(
        f"Some rows have probability zero under the known table of {listing(sorted(known))}. Check its zeros."
    )
