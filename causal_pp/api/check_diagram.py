"""`cp.check_diagram`."""

from __future__ import annotations

from typing import Any, Unpack

from causal_pp.checks.diagram_check import DiagramCheck, check_independences
from causal_pp.data.reading import DataOptions
from causal_pp.identification.query import Query
from causal_pp.inference.errors import CausalError
from causal_pp.problem.question import read_question
from causal_pp.problem.reading import read_problem
from causal_pp.text.diagram import Diagram


def check_diagram(
    diagram: Diagram | str,
    data: Any,
    *,
    query: str | Query | None = None,
    level: float = 0.05,
    **options: Unpack[DataOptions],
) -> DiagramCheck:
    """Test one independence for each pair of variables that the diagram separates.

    Two covariates that are dependent are listed apart, and are no rejection, unless one is a treatment.

    Parameters
    ----------
    diagram
        A `Diagram`, its text, or the path of its file.
    data
        A pandas, Polars or Arrow frame, or the path of a CSV, TSV or Parquet file.
    query
        Text such as ``"P(Y | do(X))"``, which says what the treatments are. By default they are the
        diagram's exposure. With neither, only covariates that share two children or more are listed apart.
    level
        If the diagram is right, the chance that any independence is rejected is at most this.
    """
    if not 0 < level < 1:
        raise CausalError(f"level={level!r} must lie between 0 and 1, as 0.05 does.")
    question = None
    if query is not None:
        diagram, question = read_question(diagram, query)
    return check_independences(read_problem(diagram, data, **options), level, query=question)
