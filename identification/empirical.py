"""Evaluate expressions on the data's own frequencies, as sparse factors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from causal_pp.identification import defaults, tuning
from causal_pp.identification.expression import Atom, Multiplicand, Product, Sides, Sum, Term, fold
from causal_pp.identification.graph import Graph
from causal_pp.identification.identify import Component, identify_c_factor
from causal_pp.inference.bootstrap import redrawn_counts
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.contraction.sparse import Sparse, Tape, adder
from causal_pp.inference.counts import Array, Counts, flat_index, group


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
    whole = len(members) == len(graph.district_of[members[0]])
    contexts = graph.effective_parents(members) if whole else {}
    for place, name in enumerate(members):
        if whole:
            yield MemberConditional(name, contexts[name], Product((Term((name,), contexts[name]),)), plain=True)
            continue
        factor = identify_c_factor(graph, graph.ordered(graph.district([name], set(members[: place + 1]))))
        sides = (factor.expression.above, factor.expression.below)
        own = Product(*(tuple(f for f in side if name in f.atoms) for side in sides))
        free = tuple(variable for variable in factor.free if variable in own.atoms)
        own = averaged(own, free)
        plain = not own.below and len(own.above) == 1 and isinstance(own.above[0], Term)
        yield MemberConditional(name, graph.ordered(map(str, own.atoms - {name})), own, plain)


def averaged(product: Product, free: tuple[str, ...]) -> Product:
    """The mean of a product over the observed distribution of some variables."""
    return Product((Sum(free, Product((Term(free), *product.above), product.below)),)) if free else product


def flat_expression(component: Component) -> Product:
    """A component's expression, with its free variables averaged out."""
    return averaged(component.expression, tuple(v for v in component.factor.free if v not in component.binding))


class Empirical:
    """Plans expressions on a tape.

    `rows_for(variables)` gives a count table that shows those variables. In the small tables of
    the `smoothed` variables, the bootstrap also draws one pseudo-row for each seen context, so that
    a count of zero is not taken for a certainty.
    """

    def __init__(self, rows_for: Callable[[Sequence[str]], Counts], smoothed: Collection[str] = ()) -> None:
        self.tape, self.rows_for, self.smoothed = Tape(), rows_for, smoothed
        self.fixed: Mapping[Atom, int] = {}
        self._sources: dict[Counts, int] = {}
        self._tables: dict[tuple[tuple[str, ...], int], tuple[Sparse, Sparse]] = {}
        self._factors: dict[Multiplicand, Sparse] = {}
        self._rng: np.random.Generator | None = None
        self._lanes = 1

    def hold(self, fixed: Mapping[Atom, int]) -> None:
        """Hold these atoms at a state, in the expressions that are planned from now on."""
        self.fixed, self._factors = fixed, {}

    def _gamma(self, shape: Array) -> Array:
        assert self._rng is not None
        return redrawn_counts(shape, self._lanes, self._rng)

    def _source(self, rows: Counts) -> int:
        if rows not in self._sources:
            self._sources[rows] = self.tape.record(
                lambda: self._gamma(rows.weights) if self._rng else rows.weights[:, None], (), len(rows)
            )
        return self._sources[rows]

    def table(self, variables: tuple[str, ...], heads: int) -> tuple[Sparse, Sparse]:
        """The counts of these variables, and the last `heads` of them given the others."""
        if (variables, heads) in self._tables:
            return self._tables[variables, heads]
        rows, given, last = self.rows_for(variables), variables[:-heads], variables[-heads:]
        contexts, examples = group(rows.coded(given), len(rows))
        seen, states = len(examples), volume(last, rows.sizes)
        with_prior = last[-1] in self.smoothed and seen * states <= defaults.MOST_CELLS_WITH_A_PRIOR
        if with_prior:
            cells, length = contexts * states + flat_index(rows.coded(last), len(rows)), seen * states
            contexts, head_cells = np.divmod(np.arange(length), states)
            codes = [rows.columns[v][examples][contexts] for v in given]
            places = np.unravel_index(head_cells, [rows.sizes[v] for v in last])
            codes += [place.astype(rows.columns[v].dtype) for v, place in zip(last, places, strict=True)]
        else:
            cells, examples = group([(contexts, seen), *rows.coded(last)], len(rows))
            contexts, length, codes = contexts[examples], len(examples), [rows.columns[v][examples] for v in variables]
        add_rows, add_cells = adder(cells, length), adder(contexts, seen)

        def count(weights: Array) -> Array:
            pseudo = self._gamma(np.full(length, 1 / states)) if with_prior and self._rng else 0.0
            return add_rows(weights) + pseudo

        columns = {v: (column, rows.sizes[v]) for v, column in zip(variables, codes, strict=True)}
        counted = self.tape.record(count, [self._source(rows)], length)
        divided = self.tape.record(lambda counts: counts / add_cells(counts)[contexts], [counted], length)
        origins = (frozenset(variables),)
        self._tables[variables, heads] = (
            Sparse(columns, length, counted, origins),
            Sparse(columns, length, divided, origins),
        )
        return self._tables[variables, heads]

    def bound(self, factor: Sparse, atoms: Mapping[Atom, Atom]) -> Sparse:
        """A factor over variables, at these atoms."""
        renamed = factor.renamed(atoms)
        return self.tape.restrict(renamed, {a: self.fixed[a] for a in renamed.columns if a in self.fixed})

    def _term(self, term: Term) -> Sparse:
        _, table = self.table(term.variables, len(term.heads))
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
        stride, parts = max(tuning.VALUES_AT_ONCE // self.tape.largest, 1), []
        self._rng = rng
        for first in range(0, draws, stride):
            self._lanes = min(stride, draws - first)
            parts.append([np.broadcast_to(part, (len(part), self._lanes)) for part in self.values(targets)])
        self._rng = None
        return [np.concatenate(lanes, axis=1) for lanes in zip(*parts, strict=True)]
