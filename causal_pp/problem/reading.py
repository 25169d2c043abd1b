"""Read a call's arguments into a problem."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

from causal_pp import tuning
from causal_pp.data.labels import Domains
from causal_pp.data.reading import DataOptions, read_data, read_rows
from causal_pp.data.study import Study
from causal_pp.identification.diagram import Edge, as_names
from causal_pp.inference.errors import CausalError, listing, suggestion
from causal_pp.problem.assumptions import read_mechanisms
from causal_pp.problem.problem import Problem
from causal_pp.text.diagram import Diagram, as_diagram


def _pairs(option: str, given: Any, example: str) -> list[tuple[Any, Any]]:
    if given is None:
        return []
    pairs = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise CausalError(f"{option}= must be a list of pairs, such as {example}.")
    return [tuple(pair) for pair in pairs]


def _read_experiment(names: Any, data: Any, domains: Domains, options: DataOptions) -> Study:
    randomised = as_names(names)
    for name in randomised:
        if name not in domains:
            raise CausalError(f"experiments= names {name!r}, which is not observed. {suggestion(name, domains)}")
    rows = read_rows(data, domains, randomised, **options)
    if len(rows.columns) == len(randomised):
        raise CausalError(f"The trial of {listing(randomised)} has no column for any other variable of the diagram.")
    rows = rows.take(rows.weights > 0)
    if options.get("missing") == "drop":
        rows = rows.complete(rows.columns)
    return Study(rows, domains, do=randomised)


def _read_monotone(monotone: Any, diagram: Diagram, domains: Domains) -> tuple[Edge, ...]:
    edges = _pairs("monotone", monotone, "[('Z', 'X')]")
    for cause, effect in edges:
        if cause not in diagram.graph.parents.get(effect, ()):
            raise CausalError(f"monotone= names {cause} -> {effect}, which is not an edge between observed variables.")
        domains[cause].require_order("Monotonicity")
        domains[effect].require_order("Monotonicity")
    return tuple(edges)


def read_problem(
    diagram: Diagram | str,
    data: Any,
    *,
    experiments: Any = None,
    monotone: Any = None,
    latent_states: Any = None,
    prior: Any = None,
    known: Any = None,
    mechanisms: Any = None,
    **options: Unpack[DataOptions],
) -> Problem:
    """Read the data once, and check every assumption against the diagram and the states found."""
    diagram = as_diagram(diagram)
    diagram.require_population()
    observational = read_data(data, diagram.observed, **options)
    if len(observational.counts) > tuning.ROWS_WORTH_COUNTING:
        observational = replace(observational, counts=observational.counts.distinct(diagram.observed))
    studies, domains = [observational], observational.domains
    for names, rows in _pairs("experiments", experiments, "[(['drug'], trial_data)]"):
        studies.append(_read_experiment(names, rows, domains, options))
    chosen, cardinalities = read_mechanisms(diagram, domains, latent_states, prior, known, mechanisms)
    return Problem(diagram, tuple(studies), chosen, cardinalities, _read_monotone(monotone, diagram, domains))
