"""`cp.identify`."""

from __future__ import annotations

from causal_pp.identification.estimand import Estimand
from causal_pp.identification.query import Query
from causal_pp.identification.verdict import estimand_of
from causal_pp.problem.question import read_question
from causal_pp.text.diagram import Diagram


def identify(diagram: Diagram | str, query: str | Query | None = None) -> Estimand:
    """Decide whether the observed distribution determines a query, and return its formula.

    Parameters
    ----------
    diagram
        A `Diagram`, its text, or the path of its file.
    query
        Text such as ``"P(Y | do(X))"``. By default, the effect of the diagram's exposure on its outcome.

    Raises
    ------
    NotIdentifiableError
        If it does not, for any cell of the answer.
    """
    return estimand_of(*read_question(diagram, query))
