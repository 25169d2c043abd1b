"""Expressions in the observed distribution, and the rules that keep them short.

An atom is a value of a variable: a `Symbol` of the query, or the variable's plain name. A sum binds
its atoms, and hides any outer atom of the same name.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import networkx as nx

from causal_pp.identification.counterfactual_graph import Symbol

Atom = str | Symbol
Value = TypeVar("Value")


def variable_of(atom: Atom) -> str:
    """The variable whose value an atom is."""
    return atom if isinstance(atom, str) else atom.variable


@dataclass(frozen=True)
class Term:
    """P(heads | given)."""

    heads: tuple[Atom, ...]
    given: tuple[Atom, ...] = ()

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        """The atoms that it depends on."""
        return frozenset(self.heads + self.given)

    @property
    def size(self) -> int:
        """How many atoms it takes to write."""
        return len(self.heads) + len(self.given)

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables of its context, and then of its heads."""
        return tuple(map(variable_of, self.given + self.heads))

    def renamed(self, names: Mapping[Atom, Atom]) -> Term:
        """The same term, with other names for some atoms."""
        heads = tuple(names.get(atom, atom) for atom in self.heads)
        given = tuple(names.get(atom, atom) for atom in self.given)
        return replace(self, heads=heads, given=given)

    def __hash__(self) -> int:
        return hash(self.atoms)


@dataclass(frozen=True)
class Sum:
    """The sum of a product over some atoms."""

    over: tuple[Atom, ...]
    body: Product

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        """The atoms that it depends on."""
        return self.body.atoms.difference(self.over)

    @property
    def size(self) -> int:
        """How many atoms it takes to write."""
        return len(self.over) + self.body.size

    def __hash__(self) -> int:
        return hash((self.over, self.atoms))


Multiplicand = Term | Sum


@dataclass(frozen=True)
class Product:
    """The product of the factors `above`, divided by that of those `below`. The empty product is 1."""

    above: tuple[Multiplicand, ...] = ()
    below: tuple[Multiplicand, ...] = ()

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        """The atoms that it depends on."""
        return frozenset().union(*(factor.atoms for factor in self.above + self.below))

    @cached_property
    def size(self) -> int:
        """How many atoms it takes to write."""
        return sum(factor.size for factor in self.above + self.below)

    @cached_property
    def has_ratio(self) -> bool:
        """Whether it divides anywhere."""
        return bool(self.below) or any(isinstance(f, Sum) and f.body.has_ratio for f in self.above)

    def terms(self) -> Iterator[Term]:
        """Its distinct terms, at any depth."""
        waiting, seen = list(reversed(self.above + self.below)), set()
        while waiting:
            factor = waiting.pop()
            if factor not in seen:
                seen.add(factor)
                if isinstance(factor, Term):
                    yield factor
                else:
                    waiting += reversed(factor.body.above + factor.body.below)

    def __truediv__(self, other: Product) -> Product:
        return multiply([self, Product(other.below, other.above)])


class Sides(NamedTuple, Generic[Value]):
    """The values of the factors above and below a product's line."""

    above: list[Value]
    below: list[Value]


def fold(
    product: Product,
    of_term: Callable[[Term], Value],
    of_sum: Callable[[Sum, Sides[Value]], Value],
    memo: dict[Multiplicand, Value] | None = None,
) -> Sides[Value]:
    """Give a value to each factor of a product, from the inside out. Every evaluation of a formula is such a fold.

    `of_sum` gets a sum with the values of its body. A factor that is in `memo` is not visited again.
    """

    def value_of(factor: Multiplicand) -> Value:
        if memo is not None and factor in memo:
            return memo[factor]
        value = of_term(factor) if isinstance(factor, Term) else of_sum(factor, sides_of(factor.body))
        if memo is not None:
            memo[factor] = value
        return value

    def sides_of(part: Product) -> Sides[Value]:
        return Sides(list(map(value_of, part.above)), list(map(value_of, part.below)))

    return sides_of(product)


def multiply(products: Iterable[Product]) -> Product:
    """The product of products, with equal factors above and below cancelled."""
    powers: Counter[Multiplicand] = Counter()
    for product in products:
        powers.update(product.above)
        powers.subtract(product.below)
    return Product(tuple(powers.elements()), tuple((-powers).elements()))


def _chain_rule(atom: Atom, holders: list[Multiplicand]) -> Term | None:
    """The sum over a of P(a | C) P(B | a, C) is P(B | C)."""
    if len(holders) == 2 and isinstance(holders[0], Term) and isinstance(holders[1], Term):
        for first, second in (holders, holders[::-1]):
            assert isinstance(first, Term) and isinstance(second, Term)
            if first.heads == (atom,) and first.atoms == set(second.given):
                return Term(second.heads, first.given)
    return None


def sum_out(over: Iterable[Atom], product: Product) -> Product:
    """Sum over atoms, given in topological order. Each sum takes only the factors that it must."""
    factors = dict(enumerate(product.above + product.below))
    summed = dict.fromkeys(over)
    holders: dict[Atom, set[int]] = defaultdict(set)
    for number, factor in factors.items():
        for atom in factor.atoms.intersection(summed):
            holders[atom].add(number)
    for atom in reversed(list(summed)):
        numbers = sorted(holders[atom])
        if numbers[-1] < len(product.above) and (merged := _chain_rule(atom, [factors[n] for n in numbers])):
            for other in factors.pop(numbers[0]).atoms.intersection(summed):
                holders[other].discard(numbers[0])
                holders[other].add(numbers[1])
            for other in merged.atoms.intersection(summed):
                holders[other].add(numbers[1])
            factors[numbers[1]] = merged
            del summed[atom]
    ties = nx.utils.UnionFind(factors)
    for atom in summed:
        ties.union(*holders[atom])
    bound: dict[int, list[Atom]] = defaultdict(list)
    for atom in summed:
        bound[ties[min(holders[atom])]].append(atom)
    groups: dict[int, tuple[list[Multiplicand], list[Multiplicand]]] = defaultdict(lambda: ([], []))
    for number, factor in factors.items():
        groups[ties[number]][number >= len(product.above)].append(factor)
    parts = {leader: Product(tuple(above), tuple(below)) for leader, (above, below) in groups.items()}
    return multiply(Product((Sum(tuple(bound[n]), part),)) if n in bound else part for n, part in parts.items())


def substitute(product: Product, names: Mapping[Atom, Atom]) -> Product:
    """Rename the atoms that no sum binds."""
    done: dict[tuple[int, frozenset[Atom]], Multiplicand] = {}

    def in_factor(factor: Multiplicand, hidden: frozenset[Atom]) -> Multiplicand:
        key = (id(factor), hidden & factor.atoms)
        if key not in done:
            if isinstance(factor, Term):
                visible = {atom: names[atom] for atom in factor.atoms - hidden if atom in names}
                done[key] = factor.renamed(visible)
            else:
                done[key] = Sum(factor.over, in_product(factor.body, hidden.union(factor.over)))
        return done[key]

    def in_product(part: Product, hidden: frozenset[Atom]) -> Product:
        return Product(*(tuple(in_factor(f, hidden) for f in side) for side in (part.above, part.below)))

    return in_product(product, frozenset())
