"""`cp.plug_in`."""

from __future__ import annotations

from typing import Any, Unpack

from causal_pp.data.reading import DataOptions
from causal_pp.estimators.plug_in import PlugInAnswer, plug_in_answer
from causal_pp.identification.query import Query
from causal_pp.problem.arguments import as_seed, check_level
from causal_pp.problem.question import read_question
from causal_pp.problem.reading import read_problem
from causal_pp.text.diagram import Diagram


def plug_in(
    diagram: Diagram | str,
    data: Any,
    query: str | Query | None = None,
    *,
    interval: float | None = 0.95,
    seed: int | None = 0,
    **options: Unpack[DataOptions],
) -> PlugInAnswer:
    """Evaluate a query's estimand on sparse empirical factors.

    The cost follows the rows, and not the state space. The value is renormalised over the contexts
    that some row shows, and `unseen` reports the rest. The interval is a Bayesian bootstrap's.

    Parameters
    ----------
    diagram
        A `Diagram`, its text, or the path of its file.
    data
        A pandas, Polars or Arrow frame, or the path of a CSV, TSV or Parquet file.
    query
        Text such as ``"P(Y | do(X))"``. By default, the effect of the diagram's exposure on its outcome.
    interval
        The interval's level, or None for no interval.
    seed
        The same seed gives the same result. None takes a fresh one.
    """
    check_level(interval)
    diagram, question = read_question(diagram, query)
    return plug_in_answer(read_problem(diagram, data, **options), question, interval, as_seed(seed))
