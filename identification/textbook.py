"""The back-door and front-door formulas, which readers know better than the output of ID."""

from __future__ import annotations

from dataclasses import dataclass

from causal_pp.identification import limits
from causal_pp.identification.actions import TakeFrom
from causal_pp.identification.counterfactual_graph import Symbol, symbol_of
from causal_pp.identification.diagram import CausalDiagram
from causal_pp.identification.expression import Product, Sum, Term
from causal_pp.identification.query import Probability
from causal_pp.inference.errors import listing

Symbols = tuple[Symbol, ...]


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


def _back_door_formula(x: Symbols, y: Symbols, z: tuple[str, ...]) -> Product:
    """Σ_z P(z) P(y | x, z)."""
    if not z:
        return Product((Term(y, x),))
    summand = Product((Term(z), Term(y, x + z)))
    return Product((Sum(z, summand),))


def _front_door_formula(x: Symbols, y: Symbols, m: tuple[str, ...]) -> Product:
    """Σ_m P(m | x) Σ_x' P(x') P(y | x', m)."""
    x_prime = tuple(symbol.variable for symbol in x)
    effect_of_m = Sum(x_prime, Product((Term(x_prime), Term(y, x_prime + m))))
    summand = Product((Term(m, x), effect_of_m))
    return Product((Sum(m, summand),))


def find_criterion(diagram: CausalDiagram, term: Probability) -> Criterion | None:
    """The back-door or front-door criterion, if the term is a plain P(y | do(x)) that meets one."""
    if term.counterfactual or term.conditions or not term.do:
        return None
    held = []
    for action in term.do:
        if isinstance(action, TakeFrom):
            return None
        held.append(symbol_of(action, term))
    x = tuple(held)
    y = tuple(symbol_of(event, term) for event in term.outcomes)
    treatments = [symbol.variable for symbol in x]
    outcomes = [symbol.variable for symbol in y]

    adjustment = diagram.back_door_set(treatments, outcomes)
    if adjustment is not None:
        return Criterion("back-door", adjustment, _back_door_formula(x, y, adjustment))
    if len(diagram.graph.ancestors(outcomes)) > limits.FRONT_DOOR_ANCESTORS:
        return None
    mediators = diagram.front_door_set(treatments, outcomes)
    if mediators:
        return Criterion("front-door", mediators, _front_door_formula(x, y, mediators))
    return None
