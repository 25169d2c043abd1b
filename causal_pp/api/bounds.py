"""`cp.bounds`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Unpack

from causal_pp.data.reading import DataOptions
from causal_pp.estimators.bounds.result import Bounds
from causal_pp.estimators.bounds.table import bound
from causal_pp.identification.query import Query
from causal_pp.problem.arguments import as_seed, check_level
from causal_pp.problem.question import read_question
from causal_pp.problem.reading import read_problem
from causal_pp.text.diagram import Diagram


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
    diagram
        A `Diagram`, its text, or the path of its file.
    data
        A pandas, Polars or Arrow frame, or the path of a CSV, TSV or Parquet file.
    query
        Text such as ``"P(Y | do(X))"``. By default, the effect of the diagram's exposure on its outcome.
    experiments
        Pairs of the randomised variables and the trial's data, from the same population.
    monotone
        Edges (cause, effect) along which raising the cause never lowers the effect in any unit.
    interval
        A level, such as 0.95, at which to add sampling uncertainty.
    seed
        The same seed gives the same result. None takes a fresh one.

    Raises
    ------
    CausalError
        If the data break a constraint of the diagram by more than noise explains.
    """
    check_level(interval)
    diagram, question = read_question(diagram, query)
    problem = read_problem(diagram, data, experiments=experiments, monotone=monotone, **options)
    return bound(problem, question, interval, as_seed(seed))
