"""Bound every cell of a query's table."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causal_pp import defaults, limits
from causal_pp.answers.answer import Answer, exposed
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import quantile_factor
from causal_pp.data.labels import with_own_labels
from causal_pp.estimators.bounds.cell import CellBounder
from causal_pp.estimators.bounds.evidence import StudyRanges
from causal_pp.estimators.bounds.polytope import NeedsDraws
from causal_pp.estimators.bounds.result import Bounds
from causal_pp.estimators.plug_in import plug_in_answer
from causal_pp.fitting.options import FitOptions
from causal_pp.identification.counterfactual_graph import parallel_worlds
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Query
from causal_pp.identification.verdict import Standing, judge
from causal_pp.inference.bootstrap import affordable_draws
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, TooLargeError
from causal_pp.model.coupling import COUPLINGS
from causal_pp.problem.assumptions import read_mechanisms
from causal_pp.problem.problem import Problem


def _identified(problem: Problem, query: Query, level: float | None, seed: int) -> Answer | None:
    if problem.observational.missing_cells or judge(problem.diagram, query).standing is Standing.BOUNDED:
        return None
    try:
        return plug_in_answer(problem, query, level, seed)
    except TooLargeError:
        return None


def _with_uncertainty(lanes: Array, level: float | None, sign: int) -> float:
    """One end of a range, moved outwards by its sampling error."""
    if not level or len(lanes) == 1 or not np.isfinite(lanes).all():
        return float(lanes[0]) if not level or len(lanes) == 1 else sign * np.inf
    end = lanes[1:].mean() + sign * quantile_factor(level, len(lanes) - 1) * lanes[1:].std(ddof=1)
    return float(sign * max(sign * end, sign * lanes[0]))


def _fitted_values(problem: Problem, query: Query, seed: int) -> Array | None:
    """The query's value in each of some maximum-likelihood models, which the data cannot tell apart."""
    from causal_pp.fitting.fit import fit_model
    from causal_pp.model.evaluation import Evaluator

    try:
        chosen, cardinalities = read_mechanisms(problem.diagram, problem.domains, 4, prior=0, known=None)
        unsmoothed = replace(problem, mechanisms=chosen, latent_states=cardinalities)
        network = fit_model(unsmoothed, FitOptions(seed=seed, max_iterations=300)).untruncated
        values, graph = [], Graph.directed(network.parents)
        for coupling in COUPLINGS:
            terms = []
            for term in query.terms:
                grid, worlds = Grid(query, term, problem.domains), parallel_worlds(graph, term)
                terms.append(grid.to_answer(Evaluator(worlds, grid, coupling).fraction(network.cpds).each()))
            values.append(query.combine(terms))
    except CausalError:
        return None
    return np.concatenate(values)


class _Cell(NamedTuple):
    sample_lower: float
    sample_upper: float
    lower: float
    upper: float
    unsupported: bool = False
    sharp: bool = True


class _BoundedTable:
    """The bounds of every cell of one query."""

    def __init__(self, problem: Problem, query: Query, level: float | None, seed: int) -> None:
        self.problem, self.query, self.level, self.seed = problem, query, level, seed
        self.axes = {name: problem.domains[variable] for name, variable in query.axes.items()}
        self.whole = _identified(problem, query, level, seed)
        graph, rng = problem.diagram.graph, np.random.default_rng(seed)
        named = [*query.variables, *(name for trial in problem.experiments for name in trial.counts.columns)]
        rows = problem.observational.counts.distinct(graph.ordered(graph.ancestors(named)))
        draws = 0
        if level:
            ends = defaults.FEWEST_BOUNDS_DRAWS, defaults.MOST_BOUNDS_DRAWS
            draws = affordable_draws(defaults.WEIGHTS_IN_BOUNDS_DRAWS, len(rows), *ends)
        studies = [replace(problem.observational, counts=rows), *problem.experiments]
        ranges = [StudyRanges(graph, study, draws, rng) for study in studies]
        self.bounder = CellBounder(problem.diagram, problem.domains, ranges, problem.monotone)

    def _range(self, cell: Query) -> _Cell:
        (lower, upper), sharp = self.bounder.bound(cell)
        low, high = (end[0] for end in self.bounder.limits(cell))
        sample = np.sort(np.clip([lower[0], upper[0]], low, high))
        moved = [_with_uncertainty(lower, self.level, -1), _with_uncertainty(upper, self.level, 1)]
        wide = np.sort(np.clip(moved, low, high))
        return _Cell(
            sample[0], sample[1], wide[0], wide[1], sample[0] <= low + 1e-9 and sample[1] >= high - 1e-9, sharp
        )

    def _cell(self, place: tuple[int, ...]) -> _Cell:
        """A point if the cell is identifiable and its contexts have rows, and else a range."""
        labels = {
            name: str(domain.labels[state]) for (name, domain), state in zip(self.axes.items(), place, strict=True)
        }
        cell, answer = self.query.map(lambda term: term.at(labels)), self.whole
        if answer is None and self.axes:
            answer, place = _identified(self.problem, cell, self.level, self.seed), ()
        if answer is None or np.asarray(answer.unseen)[place] > 0:
            return self._range(cell)
        value, lower, upper = (np.asarray(part)[place] for part in (answer.value, answer.lower, answer.upper))
        return _Cell(value, value, np.fmin(lower, value), np.fmax(upper, value))

    def _notes(self) -> Iterator[str]:
        for breach in dict.fromkeys(polytope.breach for _, polytope, _ in self.bounder.polytopes.values()):
            if breach:
                yield (
                    f"The sample breaks {breach}. Noise explains that, so these are the bounds at the nearest "
                    "compatible distribution, with sampling uncertainty."
                )
        yield from (
            f"This assumes that raising {cause} never lowers {effect}." for cause, effect in self.problem.monotone
        )
        if self.problem.observational.missing_cells:
            yield "Missing cells are taken at their worst."
        yield from self.problem.observational.notes

    def _inner_values(self) -> Array | None:
        # Fitted models know nothing of trials or monotonicity, so their range need not lie within the bounds.
        if self.problem.experiments or self.problem.monotone:
            return None
        return _fitted_values(self.problem, self.query, self.seed)

    def result(self) -> Bounds:
        shape = [len(domain) for domain in self.axes.values()]
        if math.prod(shape) > limits.BOUNDED_CELLS and (self.whole is None or np.any(self.whole.unseen)):
            raise TooLargeError(
                f"{self.query} has over {limits.BOUNDED_CELLS:,} cells to bound. Give some variables a value."
            )
        cells = [self._cell(place) for place in np.ndindex(*shape)]
        columns = {name: exposed(np.reshape([getattr(c, name) for c in cells], shape)) for name in _Cell._fields[:-1]}
        kind = "sharp" if all(cell.sharp for cell in cells) else "outer"
        return Bounds(
            query=self.query,
            axes=self.axes,
            level=self.level,
            notes=tuple(self._notes()),
            kind=kind,
            _fit_inner=self._inner_values,
            **columns,
        )


def bound(problem: Problem, query: Query, level: float | None, seed: int) -> Bounds:
    """The bounds of every cell of a query. A breach of a constraint always gets sampling uncertainty."""
    query = with_own_labels(query, problem.domains)
    try:
        return _BoundedTable(problem, query, level, seed).result()
    except NeedsDraws:
        return _BoundedTable(problem, query, 0.95, seed).result()
