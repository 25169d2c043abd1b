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
    """P(heads | given), in the distribution of one study. Study 0 is the observational one."""

    heads: tuple[Atom, ...]
    given: tuple[Atom, ...] = ()
    study: int = 0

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

    def leads_to(self, other: Term) -> bool:
        """Whether this is P(A | C) and the other is P(B | A, C) of the same study, as in the chain rule."""
        return self.study == other.study and self.atoms == set(other.given)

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
        if self.below:
            return True
        return any(isinstance(factor, Sum) and factor.body.has_ratio for factor in self.above)

    def terms(self) -> Iterator[Term]:
        """Its distinct terms, at any depth."""
        waiting = list(reversed(self.above + self.below))
        seen = set()
        while waiting:
            factor = waiting.pop()
            if factor in seen:
                continue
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
    above = tuple(powers.elements())  # Only those with a positive power.
    below = tuple((-powers).elements())
    return Product(above, below)


def _chain_rule(atom: Atom, one: Multiplicand, other: Multiplicand) -> Term | None:
    """The sum over a of P(a | C) P(B | a, C) is P(B | C). None if the two factors have another form."""
    if not isinstance(one, Term) or not isinstance(other, Term):
        return None
    for first, second in ((one, other), (other, one)):
        if first.heads == (atom,) and first.leads_to(second):
            return replace(second, given=first.given)
    return None


class _Summation:
    """A sum of a product, while it is simplified. Factors go by their numbers, because equal ones may recur."""

    def __init__(self, over: Iterable[Atom], product: Product) -> None:
        self.factors = dict(enumerate(product.above + product.below))
        self.first_below = len(product.above)
        # Each atom that is still to be summed, with the factors that mention it.
        self.holders: dict[Atom, set[int]] = {atom: set() for atom in over}
        for number, factor in self.factors.items():
            for atom in factor.atoms:
                if atom in self.holders:
                    self.holders[atom].add(number)

    def try_chain_rule(self, atom: Atom) -> None:
        """Sum an atom away, if just two factors hold it and the chain rule merges them."""
        if len(self.holders[atom]) != 2:
            return
        earlier, later = sorted(self.holders[atom])
        if later >= self.first_below:
            return
        merged = _chain_rule(atom, self.factors[earlier], self.factors[later])
        if merged is None:
            return
        del self.holders[atom]
        self.factors[later] = merged
        for other in self.factors.pop(earlier).atoms:
            if other in self.holders:
                self.holders[other].discard(earlier)
                self.holders[other].add(later)

    def independent_parts(self) -> Iterator[Product]:
        """A sum for each group of factors that summed atoms tie together, and each other factor alone."""
        groups = nx.utils.UnionFind(self.factors)
        for numbers in self.holders.values():
            groups.union(*numbers)
        atoms_of: dict[int, list[Atom]] = defaultdict(list)
        for atom, numbers in self.holders.items():
            atoms_of[groups[min(numbers)]].append(atom)
        members_of: dict[int, list[int]] = defaultdict(list)
        for number in self.factors:
            members_of[groups[number]].append(number)

        for group, members in members_of.items():
            part = self._product_of(members)
            if group in atoms_of:
                part = Product((Sum(tuple(atoms_of[group]), part),))
            yield part

    def _product_of(self, numbers: list[int]) -> Product:
        above = []
        below = []
        for number in numbers:
            if number < self.first_below:
                above.append(self.factors[number])
            else:
                below.append(self.factors[number])
        return Product(tuple(above), tuple(below))


def sum_out(over: Iterable[Atom], product: Product) -> Product:
    """Sum over atoms, given in topological order. Each sum takes only the factors that it must."""
    summation = _Summation(over, product)
    # Effects go before their causes, so that a whole chain collapses in one pass.
    for atom in reversed(list(summation.holders)):
        summation.try_chain_rule(atom)
    return multiply(summation.independent_parts())


def substitute(product: Product, names: Mapping[Atom, Atom]) -> Product:
    """Rename the atoms that no sum binds."""
    # Nested ratios share their factors, so each is renamed only once.
    done: dict[tuple[int, frozenset[Atom]], Multiplicand] = {}

    def in_factor(factor: Multiplicand, bound: frozenset[Atom]) -> Multiplicand:
        key = (id(factor), bound & factor.atoms)
        if key in done:
            return done[key]
        if isinstance(factor, Term):
            unbound = {atom: names[atom] for atom in factor.atoms - bound if atom in names}
            done[key] = factor.renamed(unbound)
        else:
            body = in_product(factor.body, bound.union(factor.over))
            done[key] = Sum(factor.over, body)
        return done[key]

    def in_product(part: Product, bound: frozenset[Atom]) -> Product:
        above = tuple(in_factor(factor, bound) for factor in part.above)
        below = tuple(in_factor(factor, bound) for factor in part.below)
        return Product(above, below)

    return in_product(product, frozenset())
