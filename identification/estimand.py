"""The estimand: a query's formula in terms of the observed distribution, or what stands in its way."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from causal_pp.identification import limits, tuning
from causal_pp.identification.conditional import idc_star
from causal_pp.identification.counterfactual_graph import FIXED, SUMMED, CounterfactualGraph, Symbol, Worlds, symbol_of
from causal_pp.identification.diagram import CausalDiagram
from causal_pp.identification.expression import Product, Term, multiply, sum_out, variable_of
from causal_pp.identification.graph import Graph
from causal_pp.identification.identify import Component, Hedge, id_star
from causal_pp.identification.printing import LATEX, TEXT, Printer, Style
from causal_pp.identification.query import Probability, Query
from causal_pp.identification.textbook import Criterion, find_criterion
from causal_pp.inference.errors import CausalError, listing


class NotIdentifiableError(CausalError):
    """Models that explain the data equally well disagree on the query.

    `hedge` is the witness, or None where the obstacle is a conflict between worlds. `obstacle` is
    the message without its advice.
    """

    def __init__(self, obstacle: str, hedge: Hedge | None = None, advice: str = "") -> None:
        super().__init__(f"{obstacle} {advice}".strip())
        self.obstacle = obstacle
        self.hedge = hedge


@dataclass(frozen=True, eq=False)
class Factorisation:
    """A counterfactual graph, with the components into which ID* splits it."""

    graph: CounterfactualGraph
    components: list[Component]

    @classmethod
    def of(cls, diagram_graph: Graph, graph: CounterfactualGraph) -> Factorisation:
        """Run ID*. By its line 5, an impossible event has probability 0, whatever its parts are."""
        if graph.impossible:
            return cls(graph, [])
        return cls(graph, id_star(diagram_graph, graph))

    @property
    def summed(self) -> list[Symbol]:
        """The values that the query leaves unstated."""
        return [node.value for node in self.graph.nodes if node.value.kind == SUMMED]

    @cached_property
    def expression(self) -> Product:
        """The sum of products in ID*'s line 6: the event's probability, less its equalities."""
        if self.graph.impossible:
            return Product()
        product = multiply(component.expression for component in self.components)
        return sum_out(self.summed, product)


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
        """A district that the observed distribution does not determine. A conflict goes before a hedge."""
        components = self.numerator.components + self.denominator.components
        failed = [component for component in components if not component.identified]
        for component in failed:
            if component.conflict is not None:
                return component
        return failed[0] if failed else None

    @cached_property
    def criterion(self) -> Criterion | None:
        """The back-door or front-door criterion, if the term is a plain effect that meets one."""
        return find_criterion(self.diagram, self.term)

    @cached_property
    def known_formula(self) -> Product | None:
        """A criterion's formula, or a plain conditional if nothing is set."""
        term = self.term
        if term.actions:
            return self.criterion.expression if self.criterion else None
        outcomes = tuple(symbol_of(event, term) for event in term.outcomes)
        conditions = tuple(symbol_of(event, term) for event in term.conditions)
        return Product((Term(outcomes, conditions),))

    @cached_property
    def textbook(self) -> Product | None:
        """The known formula, where that is no longer than ID's."""
        known = self.known_formula
        if known is None:
            return None
        derived_size = self.numerator.expression.size + self.denominator.expression.size
        return known if known.size <= derived_size else None

    @cached_property
    def expression(self) -> Product:
        """The term's formula."""
        return self.textbook or self.numerator.expression / self.denominator.expression

    def written(self, style: Style) -> str:
        """The formula in one notation."""
        if self.numerator.graph.impossible:
            return "0"
        if self.expression.size > limits.PRINTED_ATOMS:
            return f"a formula that mentions variables over {limits.PRINTED_ATOMS:,} times"

        # Free values are named before fixed ones, so that they go without a prime.
        stated = sorted(self.worlds.stated, key=lambda symbol: symbol.kind == FIXED)
        unstated = self.expression.atoms.difference(stated)
        arbitrary = self.diagram.graph.ordered(map(variable_of, unstated))
        printer = Printer(style, [*stated, *arbitrary])

        factors = [printer.indicator(pair) for pair in self.numerator.graph.equalities]
        factors.append(printer.product(self.expression))
        text = style.times.join(factors)
        if self.term.mean:
            (event,) = self.term.outcomes
            outcome = printer.atoms([symbol_of(event, self.term)])
            text = style.total.format(outcome, outcome + style.times + text)
        if arbitrary:
            text = style.remark.format(text, printer.atoms(arbitrary))
        return text


@lru_cache(maxsize=tuning.DERIVATIONS_KEPT)
def _derive(diagram: CausalDiagram, _order: tuple[Any, ...], term: Probability) -> Derivation:
    graph = diagram.graph
    quotient = idc_star(graph, term)
    numerator = Factorisation.of(graph, quotient.numerator)
    denominator = Factorisation.of(graph, quotient.denominator)
    return Derivation(diagram, term, quotient.worlds, numerator, denominator)


def derive(diagram: CausalDiagram, term: Probability) -> Derivation:
    """Run IDC* and ID* on one term, whether or not it turns out to be identifiable."""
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
    members = listing(component.factor.members)
    advice = "cp.bounds gives the range that the data allow"
    if term.counterfactual:
        advice += ", and model.to_scm gives a value under assumptions that you state"

    if variable := component.conflict:
        first, second, *_ = component.values[variable]
        return NotIdentifiableError(
            f"{term} is not identifiable, because two worlds conflict: it needs {members} with {variable} "
            f"at {_describe(first)} and at {_describe(second)} in the same unit, which no data can show.",
            advice=f"{advice}.",
        )

    hedge = component.factor.hedge
    assert hedge is not None
    causes = listing(name for name in hedge.forest if name in component.values and name not in hedge.subforest)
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
        names = []
        for derivation in self.derivations:
            if derivation.criterion is None:
                return None
            names.append(derivation.criterion.name)
        return names[0]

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

    def brief(self, most: int = limits.BRIEF_CHARACTERS) -> str:
        """The formula as text, cut short if it is long.

        Parameters
        ----------
        most
            How many of its characters to keep.
        """
        text = self.formula
        if len(text) <= most:
            return text
        return f"{text[:most]} … ({len(text):,} characters in all)"

    def __repr__(self) -> str:
        return f"{self.query} = {self.brief()}  ({self.reason})"

    def _repr_latex_(self) -> str | None:
        text = self.latex()
        if len(text) >= limits.TYPESET_CHARACTERS:
            return None
        # Notebooks hand this to MathJax, which does not know LaTeX's escapes inside text.
        if r"\textbackslash" in text:
            return None
        return f"$\\displaystyle {text}$"
