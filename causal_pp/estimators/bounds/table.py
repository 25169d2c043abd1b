"""Bound every cell of a query's table."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from causal_pp import defaults, limits
from causal_pp.answers.answer import Answer, exposed
from causal_pp.answers.intervals import quantile_factor
from causal_pp.data.labels import with_own_labels
from causal_pp.estimators.bounds.cell import CellBounder
from causal_pp.estimators.bounds.evidence import StudyRanges
from causal_pp.estimators.bounds.inner import fitted_values
from causal_pp.estimators.bounds.polytope import NeedsDraws
from causal_pp.estimators.bounds.ranges import HIGH, LOW, ROUNDING, Range
from causal_pp.estimators.bounds.result import Bounds
from causal_pp.estimators.plug_in import plug_in_answer
from causal_pp.identification.query import Query
from causal_pp.identification.verdict import Standing, judge
from causal_pp.inference.bootstrap import affordable_draws
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError
from causal_pp.problem.problem import Problem


def bound(problem: Problem, query: Query, level: float | None, seed: int) -> Bounds:
    """The bounds of every cell of a query. A breach of a constraint always gets sampling uncertainty."""
    query = with_own_labels(query, problem.domains)
    try:
        return _BoundedTable(problem, query, level, seed).result()
    except NeedsDraws:
        return _BoundedTable(problem, query, defaults.LEVEL_AFTER_A_BREACH, seed).result()


def _identified_answer(problem: Problem, query: Query, level: float | None, seed: int) -> Answer | None:
    """The plug-in answer, if the data determine one and it is affordable."""
    if problem.observational.missing_cells or judge(problem.diagram, query).standing is Standing.BOUNDED:
        return None
    try:
        return plug_in_answer(problem, query, level, seed)
    except TooLargeError:
        return None


def _study_ranges(problem: Problem, query: Query, level: float | None, seed: int) -> list[StudyRanges]:
    """The observational study on the columns that matter, and then the trials."""
    graph = problem.diagram.graph
    named = list(query.variables)
    for trial in problem.experiments:
        named.extend(trial.counts.columns)
    rows = problem.observational.counts.distinct(graph.ordered(graph.ancestors(named)))
    draws = 0
    if level:
        draws = affordable_draws(
            defaults.WEIGHTS_IN_BOUNDS_DRAWS, len(rows), defaults.FEWEST_BOUNDS_DRAWS, defaults.MOST_BOUNDS_DRAWS
        )
    rng = np.random.default_rng(seed)
    studies = [replace(problem.observational, counts=rows), *problem.experiments]
    return [StudyRanges(graph, study, draws, rng) for study in studies]


def _with_uncertainty(ends: Range, side: int, level: float | None) -> float:
    """One side of a (lane,) range, moved outwards by its sampling error."""
    lanes = ends[side]
    sample = lanes[0]
    draws = lanes[1:]
    if not level or not len(draws):
        return float(sample)
    if not np.isfinite(lanes).all():
        return -np.inf if side == LOW else np.inf
    reach = quantile_factor(level, len(draws)) * draws.std(ddof=1)
    if side == LOW:
        return float(min(draws.mean() - reach, sample))
    return float(max(draws.mean() + reach, sample))


class _Cell(NamedTuple):
    """One cell of the fields of `Bounds`."""

    sample_lower: float
    sample_upper: float
    lower: float
    upper: float
    unsupported: bool = False
    sharp: bool = True


class _BoundedTable:
    """The bounds of every cell of one query."""

    def __init__(self, problem: Problem, query: Query, level: float | None, seed: int) -> None:
        self.problem = problem
        self.query = query
        self.level = level
        self.seed = seed
        self.axes = {name: problem.domains[variable] for name, variable in query.axes.items()}
        self.identified = _identified_answer(problem, query, level, seed)
        studies = _study_ranges(problem, query, level, seed)
        self.bounder = CellBounder(problem.diagram, problem.domains, studies, problem.monotone)

    def result(self) -> Bounds:
        shape = [len(domain) for domain in self.axes.values()]
        needs_ranges = self.identified is None or np.any(self.identified.unseen)
        if needs_ranges and math.prod(shape) > limits.BOUNDED_CELLS:
            raise TooLargeError(
                f"{self.query} has over {limits.BOUNDED_CELLS:,} cells to bound. Give some variables a value."
            )
        cells = [self._cell(place) for place in np.ndindex(*shape)]

        def table_of(field: str) -> Any:
            return exposed(np.reshape([getattr(cell, field) for cell in cells], shape))

        is_sharp = all(cell.sharp for cell in cells)
        return Bounds(
            query=self.query,
            axes=self.axes,
            level=self.level,
            notes=self._notes(),
            kind="sharp" if is_sharp else "outer",
            sample_lower=table_of("sample_lower"),
            sample_upper=table_of("sample_upper"),
            lower=table_of("lower"),
            upper=table_of("upper"),
            unsupported=table_of("unsupported"),
            _fit_inner=partial(fitted_values, self.problem, self.query, self.seed),
        )

    def _cell(self, place: tuple[int, ...]) -> _Cell:
        """A point if the cell is identifiable and its contexts have rows, and else a range."""
        labels = {}
        for (name, domain), state in zip(self.axes.items(), place, strict=True):
            labels[name] = str(domain.labels[state])
        cell = self.query.map(lambda term: term.at(labels))

        answer = self.identified
        if answer is None and self.axes:  # One cell may be identifiable where the table is not.
            answer = _identified_answer(self.problem, cell, self.level, self.seed)
            place = ()
        if answer is None or np.asarray(answer.unseen)[place] > 0:
            return self._range(cell)
        value = np.asarray(answer.value)[place]
        lower = np.fmin(np.asarray(answer.lower)[place], value)
        upper = np.fmax(np.asarray(answer.upper)[place], value)
        return _Cell(value, value, lower, upper)

    def _range(self, cell: Query) -> _Cell:
        ends, sharp = self.bounder.bound(cell)
        (floor,), (ceiling,) = self.bounder.widest(cell)

        def within_widest(low: float, high: float) -> Array:
            return np.sort(np.clip([low, high], floor, ceiling))

        sample_lower, sample_upper = within_widest(ends.low[0], ends.high[0])
        lowered = _with_uncertainty(ends, LOW, self.level)
        raised = _with_uncertainty(ends, HIGH, self.level)
        lower, upper = within_widest(lowered, raised)
        excludes_nothing = sample_lower <= floor + ROUNDING and sample_upper >= ceiling - ROUNDING
        return _Cell(sample_lower, sample_upper, lower, upper, unsupported=excludes_nothing, sharp=sharp)

    def _notes(self) -> tuple[str, ...]:
        notes = []
        for breach in self.bounder.programs.breaches:
            notes.append(
                f"The sample breaks {breach}. Noise explains that, so these are the bounds at the nearest "
                "compatible distribution, with sampling uncertainty."
            )
        for cause, effect in self.problem.monotone:
            notes.append(f"This assumes that raising {cause} never lowers {effect}.")
        if self.problem.observational.missing_cells:
            notes.append("Missing cells are taken at their worst.")
        return (*notes, *self.problem.observational.notes)
