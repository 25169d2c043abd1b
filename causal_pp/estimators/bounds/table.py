"""`bounds`: every value of a query that the data allow."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from causal_pp import defaults, limits
from causal_pp.answers.answer import Answer, exposed
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import check_level, quantile_factor
from causal_pp.data.dataset import DataOptions, Dataset, read_data, read_rows
from causal_pp.data.labels import with_own_labels
from causal_pp.estimators.bounds.cell import CellBounder
from causal_pp.estimators.bounds.evidence import StudyRanges
from causal_pp.estimators.bounds.polytope import NeedsDraws
from causal_pp.estimators.bounds.result import Bounds
from causal_pp.estimators.plug_in import plug_in_on
from causal_pp.fitting.options import as_seed
from causal_pp.identification.counterfactual_graph import parallel_worlds
from causal_pp.identification.diagram import Diagram, as_names
from causal_pp.identification.estimand import NotIdentifiableError, prepare
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Query
from causal_pp.inference.counts import Array, Counts
from causal_pp.inference.errors import CausalError, TooLargeError, listing, suggestion
from causal_pp.model.coupling import COUPLINGS

Trial = tuple[tuple[str, ...], Counts]


def _pairs(option: str, given: Any, example: str) -> list[tuple[Any, Any]]:
    pairs = list(given) if isinstance(given, Iterable) else [given] * (given is not None)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise CausalError(f"{option}= must be a list of pairs, such as {example}.")
    return [tuple(pair) for pair in pairs]


def _read_trials(experiments: Any, dataset: Dataset, options: DataOptions) -> list[Trial]:
    trials = []
    for names, data in _pairs("experiments", experiments, "[(['drug'], trial_data)]"):
        randomised = as_names(names)
        for name in (name for name in randomised if name not in dataset.domains):
            raise CausalError(
                f"experiments= names {name!r}, which is not observed. {suggestion(name, dataset.domains)}"
            )
        rows = read_rows(data, dataset.domains, randomised, **options)
        if len(rows.columns) == len(randomised):
            raise CausalError(
                f"The trial of {listing(randomised)} has no column for any other variable of the diagram."
            )
        rows = rows.take(rows.weights > 0)
        trials.append((randomised, rows.complete(rows.columns) if options.get("missing") == "drop" else rows))
    return trials


def _read_monotone(monotone: Any, graph: Graph, dataset: Dataset) -> list[tuple[str, str]]:
    pairs = _pairs("monotone", monotone, "[('Z', 'X')]")
    for cause, effect in pairs:
        if cause not in graph.parents.get(effect, ()):
            raise CausalError(f"monotone= names {cause} -> {effect}, which is not an edge between observed variables.")
        for name in (cause, effect):
            dataset.domains[name].require_order("Monotonicity")
    return pairs


def _identified(diagram: Diagram, dataset: Dataset, query: Query, level: float | None, seed: int) -> Answer | None:
    try:
        return None if dataset.missing_cells else plug_in_on(diagram, dataset, query, level, seed)
    except (NotIdentifiableError, TooLargeError):
        return None


def _with_uncertainty(lanes: Array, level: float | None, sign: int) -> float:
    """One end of a range, moved outwards by its sampling error."""
    if not level or len(lanes) == 1 or not np.isfinite(lanes).all():
        return float(lanes[0]) if not level or len(lanes) == 1 else sign * np.inf
    end = lanes[1:].mean() + sign * quantile_factor(level, len(lanes) - 1) * lanes[1:].std(ddof=1)
    return float(sign * max(sign * end, sign * lanes[0]))


def _fitted_values(diagram: Diagram, dataset: Dataset, query: Query, seed: int) -> Array | None:
    """The query's value in each of some maximum-likelihood models, which the data cannot tell apart."""
    from causal_pp.fitting.fit import fit
    from causal_pp.model.evaluation import Evaluator

    try:
        network = fit(diagram, dataset, seed=seed, prior=0, latent_states=4, max_iterations=300).untruncated
        values, graph = [], Graph.directed(network.parents)
        for coupling in COUPLINGS:
            terms = []
            for term in query.terms:
                grid, worlds = Grid(query, term, dataset.domains), parallel_worlds(graph, term)
                terms.append(grid.to_answer(Evaluator(worlds, grid, coupling).masses(network.tables).each()))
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

    def __init__(
        self,
        diagram: Diagram,
        dataset: Dataset,
        query: Query,
        trials: Sequence[Trial],
        monotone: list[tuple[str, str]],
        level: float | None,
        seed: int,
    ) -> None:
        self.diagram, self.dataset, self.query, self.level, self.seed = diagram, dataset, query, level, seed
        self.trials, self.monotone = trials, monotone
        self.axes = {name: dataset.domains[variable] for name, variable in query.axes.items()}
        self.whole = _identified(diagram, dataset, query, level, seed)
        graph, rng = diagram.graph, np.random.default_rng(seed)
        named = [*query.variables, *(name for _, trial in trials for name in trial.columns)]
        rows = dataset.counts.distinct(graph.ordered(graph.ancestors(named)))
        draws = (
            int(
                np.clip(
                    defaults.WEIGHTS_IN_BOUNDS_DRAWS // len(rows),
                    defaults.FEWEST_BOUNDS_DRAWS,
                    defaults.MOST_BOUNDS_DRAWS,
                )
            )
            if level
            else 0
        )
        studies = [StudyRanges(graph, own, randomised, draws, rng) for randomised, own in [((), rows), *trials]]
        self.bounder = CellBounder(diagram, dataset.domains, studies, monotone)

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
            answer, place = _identified(self.diagram, self.dataset, cell, self.level, self.seed), ()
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
        yield from (f"This assumes that raising {cause} never lowers {effect}." for cause, effect in self.monotone)
        if self.dataset.missing_cells:
            yield "Missing cells are taken at their worst."
        yield from self.dataset.notes

    def _inner_values(self) -> Array | None:
        # Fitted models know nothing of trials or monotonicity, so their range need not lie within the bounds.
        return (
            None if self.trials or self.monotone else _fitted_values(self.diagram, self.dataset, self.query, self.seed)
        )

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


def bounds(
    diagram: Diagram | str,
    data: Any,
    query: str | Query | None = None,
    *,
    experiments: Iterable[tuple[Any, Any]] | None = None,
    monotone: Iterable[tuple[str, str]] | None = None,
    interval: float | None = None,
    seed: int | None = 0,
    **options: Unpack[DataOptions],
) -> Bounds:
    """Bound any effect, counterfactual, difference or ratio. An identifiable query gives a point.

    Parameters
    ----------
    experiments
        Pairs of the randomised variables and the trial's data, from the same population.
    monotone
        Edges (cause, effect) along which raising the cause never lowers the effect in any unit.
    interval
        A level, such as 0.95, at which to add sampling uncertainty.

    Raises
    ------
    CausalError
        If the data break a constraint of the diagram by more than noise explains.
    """
    check_level(interval)
    diagram, question = prepare(diagram, query)
    dataset = read_data(data, diagram.observed, **options)
    trials, pairs = _read_trials(experiments, dataset, options), _read_monotone(monotone, diagram.graph, dataset)
    run = partial(_BoundedTable, diagram, dataset, with_own_labels(question, dataset.domains), trials, pairs)
    try:
        return run(interval, as_seed(seed)).result()
    except NeedsDraws:
        return run(0.95, as_seed(seed)).result()
