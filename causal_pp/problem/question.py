"""Check a query against its diagram. This needs no data, and so loads no numerical library."""

from __future__ import annotations

from causal_pp.identification.actions import LeaveFree
from causal_pp.identification.query import Event, Probability, Query
from causal_pp.inference.errors import CausalError
from causal_pp.text.diagram import Diagram, as_diagram


def question_for(diagram: Diagram, query: str | Query | None) -> Query:
    """The query, or else the effect of the diagram's exposure on its outcome."""
    if query is not None:
        return Query(query)
    if not diagram.exposure or not diagram.outcome:
        raise CausalError(
            "Give a query, such as 'P(Y | do(X))', or mark an [exposure] and an [outcome] in the diagram."
        )
    outcomes = tuple(map(Event, diagram.outcome))
    return Query(Probability(outcomes, do=tuple(map(LeaveFree, diagram.exposure))))


def read_question(diagram: Diagram | str, query: str | Query | None) -> tuple[Diagram, Query]:
    """A checked diagram, and a query that names only its observed variables."""
    diagram = as_diagram(diagram)
    diagram.require_population()
    question = question_for(diagram, query)
    question.require_variables(diagram.graph.parents, diagram.hidden)
    return diagram, question
