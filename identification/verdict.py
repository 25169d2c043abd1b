"""The right to answer a query. Every estimator, and every route out of a model, asks `judge`."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from causal_pp.identification.conditional import idc
from causal_pp.identification.counterfactual_graph import Worlds, parallel_worlds
from causal_pp.identification.diagram import CausalDiagram
from causal_pp.identification.estimand import Estimand, NotIdentifiableError, derive, explain
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Probability, Query


class Standing(enum.Enum):
    """What kind of statement can be made of a query."""

    IDENTIFIED = "identified"  # What is known determines a number.
    BOUNDED = "bounded"  # It determines only a range.
    ASSUMED = "assumed"  # A number follows from a coupling that no data can confirm.


@dataclass(frozen=True)
class Premises:
    """What a model adds to its diagram.

    `graph` is its own, latents included. `is_function(name)` says whether the parents decide a
    variable. Fitted tables are not `true_tables`, because other tables explain the same data.
    """

    graph: Graph
    is_function: Callable[[str], bool]
    true_tables: bool
    coupling: str | None

    @cached_property
    def fix_all_counterfactuals(self) -> bool:
        """Whether the model is structural."""
        if self.coupling:
            return True
        effects = (name for name, parents in self.graph.parents.items() if parents)
        return self.true_tables and all(map(self.is_function, effects))

    def uncoupled(self, worlds: Worlds) -> str | None:
        """A variable whose table does not say how its values in two worlds go together."""
        for counterfactual in (worlds.numerator(), worlds.denominator()):
            if counterfactual.impossible:
                continue
            for name, copies in counterfactual.copies():
                if len(copies) > 1 and not self.is_function(name):
                    return name
        return None

    def worlds(self, term: Probability) -> Worlds:
        """A term's worlds on the model's graph. Conditions are dropped only where that spares a coupling."""
        worlds = parallel_worlds(self.graph, term)
        if term.counterfactual and not self.fix_all_counterfactuals and self.uncoupled(worlds):
            return idc(self.graph, worlds)
        return worlds


@dataclass(frozen=True)
class Verdict:
    """A query's standing, with its `estimand` if data identify it, and its `obstacle` if it is only bounded."""

    query: Query
    standing: Standing
    estimand: Estimand | None = None
    obstacle: NotIdentifiableError | None = None

    def require_number(self) -> None:
        """Refuse a query that has only bounds."""
        if self.obstacle:
            raise self.obstacle

    def to_dict(self) -> dict[str, Any]:
        """The verdict as plain values, for JSON."""
        result: dict[str, Any] = {"query": str(self.query), "identifiable": self.standing is Standing.IDENTIFIED}
        if self.estimand:
            result["estimand"] = self.estimand.formula
            result["latex"] = self.estimand.latex()
            result["criterion"] = self.estimand.criterion
        if self.obstacle:
            hedge = self.obstacle.hedge
            result["obstacle"] = self.obstacle.obstacle
            result["hedge"] = vars(hedge) if hedge else None
        return result


def _from_data(diagram: CausalDiagram, query: Query) -> Verdict:
    derivations = tuple(derive(diagram, term) for term in query.terms)
    for derivation in derivations:
        if component := derivation.obstacle:
            return Verdict(query, Standing.BOUNDED, obstacle=explain(derivation.term, component))
    return Verdict(query, Standing.IDENTIFIED, Estimand(query, derivations))


def _from_tables(premises: Premises, query: Query) -> Verdict:
    for term in query.terms:
        if not term.counterfactual or premises.fix_all_counterfactuals:
            continue
        worlds = premises.worlds(term)
        if worlds.numerator().impossible:
            continue
        if name := premises.uncoupled(worlds):
            obstacle = NotIdentifiableError(
                f"{term} is not determined by the tables, because two worlds conflict: it needs {name} under "
                "different values of its parents in the same unit.",
                advice="model.to_scm gives a value under a coupling that you state, and cp.bounds a range from data.",
            )
            return Verdict(query, Standing.BOUNDED, obstacle=obstacle)
    return Verdict(query, Standing.IDENTIFIED)


def judge(diagram: CausalDiagram, query: Query, premises: Premises | None = None) -> Verdict:
    """The verdict on a query, from the observed distribution alone or with a model's premises."""
    if premises is None:
        return _from_data(diagram, query)
    if premises.coupling:
        return Verdict(query, Standing.ASSUMED)
    if premises.true_tables:
        return _from_tables(premises, query)
    # Fitted tables answer only what the data identify, and what they can evaluate without a coupling.
    from_data = _from_data(diagram, query)
    if from_data.obstacle:
        return from_data
    from_tables = _from_tables(premises, query)
    if from_tables.obstacle:
        return from_tables
    return from_data


def estimand_of(diagram: CausalDiagram, query: Query) -> Estimand:
    """The formula of a query that the observed distribution must determine."""
    verdict = judge(diagram, query)
    verdict.require_number()
    assert verdict.estimand is not None
    return verdict.estimand
