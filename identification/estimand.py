"""The estimand: a query's formula in terms of the observed distribution, or what stands in its way."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from causal_pp.identification import limits
from causal_pp.identification.actions import TakeFrom
from causal_pp.identification.conditional import idc
from causal_pp.identification.counterfactual_graph import (
    FIXED,
    SUMMED,
    CounterfactualGraph,
    Symbol,
    Worlds,
    parallel_worlds,
    symbol_of,
)
from causal_pp.identification.diagram import CausalDiagram
from causal_pp.identification.expression import Product, Sum, Term, multiply, sum_out, variable_of
from causal_pp.identification.graph import Graph
from causal_pp.identification.identify import Component, Hedge, id_star
from causal_pp.identification.printing import LATEX, TEXT, Printer, Style
from causal_pp.identification.query import Probability, Query
from causal_pp.inference.errors import CausalError, listing


class NotIdentifiableError(CausalError):
    """Models that explain the data equally well disagree on the query.

    `hedge` is the witness, or None where the obstacle is a conflict between worlds. `obstacle` is
    the message without its advice.
    """

    def __init__(self, obstacle: str, hedge: Hedge | None = None, advice: str = "") -> None:
        super().__init__(f"{obstacle} {advice}".strip())
        self.obstacle, self.hedge = obstacle, hedge


@dataclass(frozen=True, eq=False)
class Factorisation:
    """A network, split by district."""

    network: CounterfactualGraph
    components: list[Component]

    @classmethod
    def of(cls, graph: Graph, network: CounterfactualGraph) -> Factorisation:
        """Factorise a network. An impossible one is 0, whatever its parts are."""
        return cls(network, [] if network.impossible else id_star(graph, network))

    @property
    def summed(self) -> list[Symbol]:
        """The values that the query leaves unstated."""
        return [node.value for node in self.network.nodes if node.value.kind == SUMMED]

    @cached_property
    def expression(self) -> Product:
        """The network's probability, less its equalities."""
        if self.network.impossible:
            return Product()
        return sum_out(self.summed, multiply(component.expression for component in self.components))


@dataclass(frozen=True)
class Criterion:
    """A named criterion that holds for an effect, with its formula."""

    name: str
    variables: tuple[str, ...]
    expression: Product

    def __str__(self) -> str:
        if self.name == "front-door":
            return f"front-door criterion, through {listing(self.variables)}"
        return f"back-door criterion, adjusting for {listing(self.variables) or 'nothing'}"


@dataclass(frozen=True, eq=False)
class Derivation:
    """One term of a query, reduced as far as the diagram allows."""

    diagram: CausalDiagram
    term: Probability
    worlds: Worlds
    numerator: Factorisation
    denominator: Factorisation

    @property
    def obstacle(self) -> Component | None:
        """A district that the observed distribution does not determine."""
        failed = [c for c in self.numerator.components + self.denominator.components if not c.identified]
        return min(failed, key=lambda component: component.conflict is None, default=None)

    @cached_property
    def criterion(self) -> Criterion | None:
        """The back-door or front-door criterion, if the term is a plain effect that meets one."""
        term, graph = self.term, self.diagram.graph
        x = tuple(symbol_of(action, term) for action in term.do if not isinstance(action, TakeFrom))
        if term.counterfactual or term.conditions or not x or len(x) < len(term.do):
            return None
        y = tuple(symbol_of(event, term) for event in term.outcomes)
        treatments, outcomes = [s.variable for s in x], [s.variable for s in y]
        if (z := self.diagram.back_door_set(treatments, outcomes)) is not None:
            adjusted = Sum(z, Product((Term(z), Term(y, x + z)))) if z else Term(y, x)
            return Criterion("back-door", z, Product((adjusted,)))
        if len(graph.ancestors(outcomes)) > limits.FRONT_DOOR_ANCESTORS:
            return None
        if m := self.diagram.front_door_set(treatments, outcomes):
            inner = Sum(tuple(treatments), Product((Term(tuple(treatments)), Term(y, (*treatments, *m)))))
            return Criterion("front-door", m, Product((Sum(m, Product((Term(m, x), inner))),)))
        return None

    @cached_property
    def known_formula(self) -> Product | None:
        """A criterion's formula, or a plain conditional if nothing is set."""
        term = self.term
        if term.actions:
            return self.criterion.expression if self.criterion else None
        y, z = (tuple(symbol_of(e, term) for e in events) for events in (term.outcomes, term.conditions))
        return Product((Term(y, z),))

    @cached_property
    def textbook(self) -> Product | None:
        """The known formula, where that is no longer than ID's."""
        known = self.known_formula
        is_shorter = known and known.size <= self.numerator.expression.size + self.denominator.expression.size
        return known if is_shorter else None

    @cached_property
    def expression(self) -> Product:
        """The term's formula."""
        return self.textbook or self.numerator.expression / self.denominator.expression

    def written(self, style: Style) -> str:
        """The formula in one notation."""
        network, term = self.numerator.network, self.term
        if network.impossible:
            return "0"
        if self.expression.size > limits.PRINTED_ATOMS:
            return f"a formula that mentions variables over {limits.PRINTED_ATOMS:,} times"
        stated = sorted(self.worlds.stated, key=lambda s: s.kind == FIXED)
        free = self.diagram.graph.ordered(map(variable_of, self.expression.atoms.difference(stated)))
        printer = Printer(style, [*stated, *free])
        text = style.times.join([*map(printer.indicator, network.equalities), printer.product(self.expression)])
        if term.mean:
            outcome = printer.atoms([symbol_of(term.outcomes[0], term)])
            text = style.total.format(outcome, outcome + style.times + text)
        return style.remark.format(text, printer.atoms(free)) if free else text


@lru_cache(maxsize=128)
def _derive(diagram: CausalDiagram, _nodes: tuple[Any, ...], term: Probability) -> Derivation:
    graph = diagram.graph
    worlds = idc(graph, parallel_worlds(graph, term))
    numerator = worlds.numerator()
    denominator = CounterfactualGraph(()) if numerator.impossible else worlds.denominator()
    return Derivation(diagram, term, worlds, Factorisation.of(graph, numerator), Factorisation.of(graph, denominator))


def derive(diagram: CausalDiagram, term: Probability) -> Derivation:
    """Reduce one term, whether or not it turns out to be identifiable."""
    # Equal diagrams may list their nodes and edges in other orders, and formulas follow the order.
    return _derive(diagram, (diagram.nodes, diagram.directed), term)


def _describe(symbol: Symbol) -> str:
    if symbol.kind == FIXED:
        return symbol.tag
    if symbol.kind == SUMMED:
        return f"its value under {symbol.tag}" if symbol.tag else "its natural value"
    return f"any value of {symbol.tag}"


def explain(term: Probability, component: Component) -> NotIdentifiableError:
    """Say, in the user's names, why a district is not determined."""
    members, hedge = listing(component.factor.members), component.factor.hedge
    advice = "cp.bounds gives the range that the data allow"
    if term.counterfactual:
        advice += ", and model.to_scm gives a value under assumptions that you state"
    if variable := component.conflict:
        first, second = map(_describe, component.values[variable][:2])
        return NotIdentifiableError(
            f"{term} is not identifiable, because two worlds conflict: it needs {members} with {variable} "
            f"at {first} and at {second} in the same unit, which no data can show.",
            advice=f"{advice}.",
        )
    assert hedge is not None
    causes = listing(v for v in hedge.forest if v in component.values and v not in hedge.subforest)
    return NotIdentifiableError(
        f"{term} is not identifiable, because of the hedge {hedge}: hidden causes join {causes} to {members}, "
        f"and no observed variable separates that confounding from the effect of {causes} on {members}.",
        hedge,
        f"{advice}.",
    )


@dataclass(frozen=True, eq=False)
class Estimand:
    """A query's formula in terms of the observed distribution."""

    query: Query
    derivations: tuple[Derivation, ...]

    @property
    def criterion(self) -> str | None:
        """The name of the criterion that applies: "back-door", "front-door" or None."""
        found = self.derivations[0].criterion
        return found.name if found and all(d.criterion for d in self.derivations) else None

    def _written(self, style: Style) -> str:
        texts = [derivation.written(style) for derivation in self.derivations]
        if len(texts) == 1:
            return texts[0]
        return f" {self.query.operator} ".join(map(style.brackets.format, texts))

    @property
    def formula(self) -> str:
        """The formula as text."""
        return self._written(TEXT)

    def latex(self) -> str:
        """The formula as LaTeX, for math mode."""
        return self._written(LATEX)

    @property
    def reason(self) -> str:
        """What identifies the query, in words."""
        return str(self.derivations[0].criterion) if self.criterion else "ID algorithm"

    def __str__(self) -> str:
        return f"{self.formula}  ({self.reason})" if self.criterion else self.formula

    def brief(self, most: int = 600) -> str:
        """The formula as text, cut short if it is long."""
        text = self.formula
        return text if len(text) <= most else f"{text[:most]} … ({len(text):,} characters in all)"

    def __repr__(self) -> str:
        return f"{self.query} = {self.brief()}  ({self.reason})"

    def _repr_latex_(self) -> str | None:
        text = self.latex()
        # Notebooks hand this to MathJax, which does not know LaTeX's escapes inside text.
        return f"$\\displaystyle {text}$" if len(text) < 2000 and "\\text" + "backslash" not in text else None
