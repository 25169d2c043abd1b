"""`bounds`: every value of a query that the data allow."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from causal_pp.answers.answer import Answer, exposed
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import check_level, quantile_factor
from causal_pp.bounding.cell import CellBounder
from causal_pp.bounding.evidence import Study
from causal_pp.bounding.program import NeedsDraws
from causal_pp.bounding.result import Bounds
from causal_pp.counterfactuals.coupling import COUPLINGS
from causal_pp.data.dataset import DataOptions, Dataset, read_data, read_rows
from causal_pp.data.labels import with_own_labels
from causal_pp.estimators.plug_in import plug_in_on
from causal_pp.fitting.options import as_seed
from causal_pp.identification.diagram import Diagram, as_names
from causal_pp.identification.estimand import NotIdentifiableError, prepare
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Query
from causal_pp.identification.worlds import parallel_worlds
from causal_pp.inference.counts import Array, Counts
from causal_pp.inference.errors import CausalError, TooLargeError, listing, suggestion
from causal_pp.inference.order import volume

MAX_BOUNDED_CELLS = 1024
_MOST_DRAWS, _FEWEST_DRAWS, _WEIGHTS_IN_ALL_DRAWS = 200, 20, 20_000_000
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
        values = []
        for coupling in COUPLINGS:
            terms = []
            for term in query.terms:
                grid, worlds = (
                    Grid(query, term, dataset.domains),
                    parallel_worlds(Graph.directed(network.parents), term),
                )
                terms.append(grid.to_answer(Evaluator(worlds, grid, coupling).masses(network.tables).each()))
            values.append(query.combine(terms))
    except CausalError:
        return None
    return np.concatenate(values)


def _bound_table(
    diagram: Diagram,
    dataset: Dataset,
    query: Query,
    trials: Sequence[Trial],
    monotone: list[tuple[str, str]],
    level: float | None,
    seed: int,
) -> Bounds:
    axes = {name: dataset.domains[variable] for name, variable in query.axes.items()}
    shape = [len(domain) for domain in axes.values()]
    whole = _identified(diagram, dataset, query, level, seed)
    if volume(range(len(shape)), dict(enumerate(shape))) > MAX_BOUNDED_CELLS and (
        whole is None or np.any(whole.unseen)
    ):
        raise TooLargeError(f"{query} has over {MAX_BOUNDED_CELLS:,} cells to bound. Give some variables a value.")
    rng, rows = (
        np.random.default_rng(seed),
        dataset.counts.distinct(
            diagram.graph.ordered(
                diagram.graph.ancestors([*query.variables, *(v for _, r in trials for v in r.columns)])
            )
        ),
    )
    draws = int(np.clip(_WEIGHTS_IN_ALL_DRAWS // len(rows), _FEWEST_DRAWS, _MOST_DRAWS)) if level else 0
    studies = [Study(diagram.graph, own, randomised, draws, rng) for randomised, own in [((), rows), *trials]]
    bounder, table, sharp = CellBounder(diagram, dataset.domains, studies, monotone), [], True
    for place, labels in zip(np.ndindex(*shape), itertools.product(*(d.labels for d in axes.values())), strict=True):
        cell = query.map(partial(lambda term, at: term.at(at), at=dict(zip(axes, map(str, labels), strict=True))))
        answer, at = (whole, place) if whole or not axes else (_identified(diagram, dataset, cell, level, seed), ())
        if answer and np.asarray(answer.unseen)[at] == 0:
            value, lower, upper = (np.asarray(part)[at] for part in (answer.value, answer.lower, answer.upper))
            table.append([value, value, np.fmin(lower, value), np.fmax(upper, value), False])
            continue
        (lower, upper), is_sharp = bounder.bound(cell)
        low, high = (end[0] for end in bounder.limits(cell))
        ends = np.clip(
            [lower[0], upper[0], _with_uncertainty(lower, level, -1), _with_uncertainty(upper, level, 1)], low, high
        )
        table.append([*np.sort(ends[:2]), *np.sort(ends[2:]), ends[0] <= low + 1e-9 and ends[1] >= high - 1e-9])
        sharp = sharp and is_sharp
    columns = np.moveaxis(np.array(table, dtype=np.float64).reshape(*shape, 5), -1, 0) + 0.0
    breaches = dict.fromkeys(polytope.breach for _, polytope, _ in bounder.polytopes.values() if polytope.breach)
    notes = [
        f"The sample breaks {b}. Noise explains that, so these are the bounds at the nearest compatible "
        "distribution, with sampling uncertainty."
        for b in breaches
    ]
    notes += [f"This assumes that raising {cause} never lowers {effect}." for cause, effect in monotone]
    notes += ["Missing cells are taken at their worst."] * bool(dataset.missing_cells) + dataset.notes
    sample_lower, sample_upper, lower, upper = (exposed(np.asarray(column)) for column in columns[:4])
    return Bounds(
        **{"query": query, "axes": axes, "lower": lower, "upper": upper, "level": level, "notes": tuple(notes)},
        unsupported=exposed(np.asarray(columns[4] > 0)),
        kind="sharp" if sharp else "outer",
        sample_lower=sample_lower,
        sample_upper=sample_upper,
        # Fitted models know nothing of trials or monotonicity, so their range need not lie within the bounds.
        _fit_inner=(lambda: None) if trials or monotone else partial(_fitted_values, diagram, dataset, query, seed),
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
    run = partial(_bound_table, diagram, dataset, with_own_labels(question, dataset.domains), trials, pairs)
    try:
        return run(interval, as_seed(seed))
    except NeedsDraws:
        return run(0.95, as_seed(seed))
