"""What the data contradict in a diagram or a fit, and which answers rely on it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from causal_pp import limits
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Query


def treatments_of(query: Query) -> set[str]:
    """The variables that a query sets, in any of its worlds."""
    treatments: set[str] = set()
    for term in query.terms:
        treatments.update(action.variable for action in term.actions)
    return treatments


def _used_by(graph: Graph, query: Query) -> set[str]:
    """The variables whose mechanisms the answer uses, and those that share a district with them."""
    causes: set[str] = set()
    for term in query.terms:
        # A counterfactual may also need the natural value of what it sets.
        held = set() if term.counterfactual else {action.variable for action in term.do}
        causes |= graph.ancestors([event.variable for event in term.events], graph.parents.keys() - held)
    return graph.district(causes, graph.parents)


@dataclass(frozen=True)
class Refutation:
    """One claim that the data contradict. Its fields are plain values, so that a saved model can keep it.

    Parameters
    ----------
    variables
        The two variables of a rejected independence, or the members of a district that a fit does not reproduce.
    text
        One sentence that says what the data show.
    among_covariates
        Whether the variables are two covariates, whose joint distribution a fit takes from the data.
    """

    variables: tuple[str, ...]
    text: str
    among_covariates: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", tuple(self.variables))  # JSON gives a list back.

    def bears_on(self, graph: Graph, query: Query) -> bool:
        """Whether the answer to a query relies on what was refuted.

        It does if it uses the mechanism of one of the variables, unless the others lie downstream
        of that one and play no part in the query. A variable that is merely unconnected may be a
        cause that the diagram left out. Two covariates matter only if the query sets one of them.

        Parameters
        ----------
        graph
            The diagram's graph over its observed variables.
        query
            A query that names only variables of that graph.
        """
        if self.among_covariates and treatments_of(query).isdisjoint(self.variables):
            return False
        used = _used_by(graph, query).intersection(self.variables)
        if not used:
            return False
        others = set(self.variables) - used
        if not others:
            return True
        bystanders = graph.descendants(used) - graph.ancestors(query.variables)
        return not others <= bystanders


def notes_for(refutations: Iterable[Refutation], graph: Graph, query: Query) -> list[str]:
    """The sentences for an answer's notes: the first two refutations that bear on it, and what they mean.

    Parameters
    ----------
    refutations
        What the data contradict, the clearest first.
    graph
        The diagram's graph over its observed variables.
    query
        The query that was answered.
    """
    relevant = [refutation for refutation in refutations if refutation.bears_on(graph, query)]
    if not relevant:
        return []
    notes = [refutation.text for refutation in relevant[: limits.REFUTATIONS_NOTED]]
    if len(relevant) > len(notes):
        notes.append(f"This answer relies on {len(relevant)} claims that the data contradict, so it may be biased.")
    else:
        notes.append("This answer relies on what the data contradict, so it may be biased.")
    return notes
