"""`cp.finite_id`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

from causal_pp.data.reading import DataOptions
from causal_pp.estimators.finite_id import FiniteID, build_finite_id
from causal_pp.identification.actions import Hold
from causal_pp.identification.diagram import Names, as_names
from causal_pp.identification.query import Event, Probability, Query
from causal_pp.identification.verdict import estimand_of
from causal_pp.inference.errors import CausalError
from causal_pp.problem.question import read_question
from causal_pp.problem.reading import read_problem
from causal_pp.text.diagram import Diagram, as_diagram


def finite_id(
    diagram: Diagram | str,
    data: Any,
    do: Mapping[str, Any],
    *,
    outcome: Names | None = None,
    **options: Unpack[DataOptions],
) -> FiniteID:
    """Build FiniteID's tables for the joint distribution under an intervention.

    Parameters
    ----------
    diagram
        A `Diagram`, its text, or the path of its file.
    data
        A pandas, Polars or Arrow frame, or the path of a CSV, TSV or Parquet file.
    do
        The label at which each treatment is held.
    outcome
        The tables then cover only its ancestors in the diagram without the treatments, so that every
        identifiable effect has tables. By default they cover every variable that is not set.
    """
    diagram = as_diagram(diagram)
    if not isinstance(do, Mapping):
        raise CausalError(f"do= takes a dict such as {{'X': 1}}, not {do!r}.")
    if outcome is None:
        outcome = [name for name in diagram.observed if name not in do]
    events = tuple(map(Event, as_names(outcome)))
    if not events:
        raise CausalError("No variable is left to build a table for.")
    holds = tuple(Hold(name, str(label)) for name, label in do.items())
    estimand = estimand_of(*read_question(diagram, Query(Probability(events, do=holds))))
    return build_finite_id(read_problem(diagram, data, **options), estimand)
