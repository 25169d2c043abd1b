"""Evaluate expressions on the data's own frequencies, as sparse factors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causal_pp.identification import tuning
from causal_pp.identification.expression import Atom, Multiplicand, Product, Sides, Sum, Term, fold
from causal_pp.identification.frequencies import Frequencies
from causal_pp.identification.graph import Graph
from causal_pp.identification.identify import Component, identify_c_factor
from causal_pp.inference.bootstrap import redrawn_counts
from causal_pp.inference.contraction.sparse import Sparse, Tape
from causal_pp.inference.counts import Array, Counts


@dataclass(frozen=True)
class MemberConditional:
    """A true conditional of one member of a c-factor, up to its normalisation over that member.

    `plain` says that it is an ordinary conditional of the observed distribution.
    """

    variable: str
    context: tuple[str, ...]
    expression: Product
    plain: bool


def conditionals(graph: Graph, members: Sequence[str]) -> Iterator[MemberConditional]:
    """Split an identifiable Q[members] into one conditional for each member, given earlier variables.

    An estimate of a c-factor may depend on variables that the c-factor does not. They are averaged
    out before normalising, so each of their values counts by its support for the context.
    """
    if len(members) == len(graph.district_of[members[0]]):
        contexts = graph.effective_parents(members)  # A whole district is Tian and Pearl's product.
        for name in members:
            yield MemberConditional(name, contexts[name], Product((Term((name,), contexts[name]),)), plain=True)
        return
    for place, name in enumerate(members):
        district_so_far = graph.district([name], set(members[: place + 1]))
        factor = identify_c_factor(graph, graph.ordered(district_so_far))
        # Parts without this member cancel when it is normalised.
        above = tuple(part for part in factor.expression.above if name in part.atoms)
        below = tuple(part for part in factor.expression.below if name in part.atoms)
        own = Product(above, below)
        own = averaged(own, tuple(variable for variable in factor.free if variable in own.atoms))
        plain = not own.below and len(own.above) == 1 and isinstance(own.above[0], Term)
        yield MemberConditional(name, graph.ordered(map(str, own.atoms - {name})), own, plain)


def averaged(product: Product, free: tuple[str, ...]) -> Product:
    """The mean of a product over the observed distribution of some variables."""
    return Product((Sum(free, Product((Term(free), *product.above), product.below)),)) if free else product


def flat_expression(component: Component) -> Product:
    """A component's expression, with its free variables averaged out."""
    return averaged(component.expression, tuple(v for v in component.factor.free if v not in component.binding))


class PlannedTable(NamedTuple):
    """The counts of some variables, and the conditional that they give, on the same entries."""

    counts: Sparse
    conditional: Sparse


class Empirical:
    """Plans expressions on a tape, and runs it on the data or on their bootstrap.

    Parameters
    ----------
    rows_for
        Gives a count table that shows some variables.
    smoothed
        The variables in whose tables the bootstrap also draws pseudo-rows, so that a count of zero
        is not taken for a certainty.
    asked
        The query's variables. Each of their values is an arm, with pseudo-rows of its own.
    """

    def __init__(
        self, rows_for: Callable[[Sequence[str]], Counts], smoothed: Collection[str] = (), asked: Collection[str] = ()
    ) -> None:
        self.tape = Tape()
        self.rows_for = rows_for
        self.smoothed = smoothed
        self.asked = asked
        self.fixed: Mapping[Atom, int] = {}
        self._sources: dict[Counts, int] = {}
        self._tables: dict[tuple[tuple[str, ...], int], PlannedTable] = {}
        self._factors: dict[Multiplicand, Sparse] = {}
        self._rng: np.random.Generator | None = None  # It is set only while the bootstrap runs.
        self._lanes = 1

    def hold(self, fixed: Mapping[Atom, int]) -> None:
        """Hold these atoms at a state, in the expressions that are planned from now on."""
        self.fixed = fixed
        self._factors = {}

    def _source(self, rows: Counts) -> int:
        """The slot of the rows' (row, lane) weights. Tables share it, so their draws vary together as they should."""

        def weights() -> Array:
            if self._rng is None:
                return rows.weights[:, None]
            return redrawn_counts(rows.weights, self._lanes, self._rng)

        if rows not in self._sources:
            self._sources[rows] = self.tape.record(weights, (), len(rows))
        return self._sources[rows]

    def table(self, variables: tuple[str, ...], heads: int) -> PlannedTable:
        """The counts of these variables, and the last `heads` of them given the others."""
        if (variables, heads) in self._tables:
            return self._tables[variables, heads]
        rows = self.rows_for(variables)
        is_smoothed = any(name in self.smoothed for name in variables[-heads:])
        table = Frequencies(rows, variables[:-heads], variables[-heads:], self.asked if is_smoothed else None)
        counted = self.tape.record(lambda weights: table.counts(weights, self._rng), [self._source(rows)], table.length)
        divided = self.tape.record(lambda counts: table.conditional(counts, self._rng), [counted], table.length)
        origins = (frozenset(variables),)
        self._tables[variables, heads] = PlannedTable(
            Sparse(table.columns, table.length, counted, origins),
            Sparse(table.columns, table.length, divided, origins),
        )
        return self._tables[variables, heads]

    def bound(self, factor: Sparse, atoms: Mapping[Atom, Atom]) -> Sparse:
        """A factor over variables, at these atoms."""
        renamed = factor.renamed(atoms)
        return self.tape.restrict(renamed, {a: self.fixed[a] for a in renamed.columns if a in self.fixed})

    def _term(self, term: Term) -> Sparse:
        table = self.table(term.variables, len(term.heads)).conditional
        atoms: dict[Atom, Atom] = dict(zip(term.variables, term.given + term.heads, strict=True))
        return self.bound(table, atoms)

    def _sum(self, total: Sum, body: Sides[Sparse]) -> Sparse:
        return self.tape.contract(self._without_division(body), total.atoms)

    def _without_division(self, sides: Sides[Sparse]) -> list[Sparse]:
        return [*sides.above, *map(self.tape.inverse, sides.below)]

    def factors(self, product: Product) -> list[Sparse]:
        """Sparse factors whose product is the expression. It is 0 on contexts that no row shows."""
        return self._without_division(fold(product, self._term, self._sum, self._factors))

    def weight(self, conditional: MemberConditional) -> Sparse:
        """A conditional before its normalisation."""
        return self.tape.contract(self.factors(conditional.expression), conditional.expression.atoms)

    def normalised(self, conditional: MemberConditional) -> Sparse:
        """A conditional over its variables' names."""
        weight = self.weight(conditional)
        return self.tape.join(weight, self.tape.inverse(self.tape.marginal(weight, conditional.context)))

    def component(self, component: Component) -> list[Sparse]:
        """Sparse factors whose product is an identified component."""
        factor = component.factor
        if not factor.expression.has_ratio:
            return self.factors(flat_expression(component))
        return [self.bound(self.normalised(c), component.binding) for c in conditionals(factor.graph, factor.members)]

    def values(self, targets: Collection[Sparse]) -> list[Array]:
        """The (entry, 1) values of planned factors."""
        return self.tape.run([target.slot for target in targets])

    def bootstrap(self, targets: Collection[Sparse], draws: int, rng: np.random.Generator) -> list[Array]:
        """The (entry, draw) values of planned factors, under the Bayesian bootstrap."""
        stride = max(tuning.VALUES_AT_ONCE // self.tape.largest, 1)
        drawn = [np.empty((target.length, draws)) for target in targets]
        self._rng = rng
        for first in range(0, draws, stride):
            self._lanes = min(stride, draws - first)
            for whole, part in zip(drawn, self.values(targets), strict=True):
                whole[:, first : first + self._lanes] = part
        self._rng = None
        return drawn
