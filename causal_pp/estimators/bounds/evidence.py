"""What one study says of each probability: a least and a greatest value, with no prior.

The two agree wherever a context has rows. An empty context allows the whole simplex, and a missing
cell any state. Lane 0 is the sample itself. The other lanes are Bayesian bootstrap draws, in which
every context gets one more row of unknown state, so that an empty cell is not taken for a certainty.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from causal_pp import limits
from causal_pp.identification.empirical import averaged
from causal_pp.identification.expression import Atom, Multiplicand, Product, Term
from causal_pp.identification.graph import Graph
from causal_pp.identification.identify import CFactor
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.contraction.sparse import adder
from causal_pp.inference.counts import Array, Counts, flat_index
from causal_pp.inference.errors import TooLargeError

LOW = 0
HIGH = 1


class StudyRanges:
    """Rows from a diagram in which the variables in `randomised` were set."""

    def __init__(
        self, graph: Graph, rows: Counts, randomised: Sequence[str], draws: int, rng: np.random.Generator
    ) -> None:
        self.graph, self.randomised, self.rng = graph.without_causes_of(randomised), tuple(randomised), rng
        self.rows = rows.distinct(list(rows.columns))
        counts = self.rows.weights[:, None]
        self.weights = np.hstack([counts, rng.standard_gamma(counts, (len(counts), draws))])
        self._terms: dict[Term, tuple[Array, Array]] = {}
        self._factors: dict[tuple[Multiplicand, int], dense.Factor] = {}

    def shows(self, variables: Sequence[str]) -> bool:
        """Whether the study has a column for these variables and all their causes."""
        return self.graph.ancestors(variables) <= self.rows.columns.keys()

    def _require_room(self, names: Sequence[str]) -> None:
        if (cells := volume(names, self.rows.sizes)) * self.weights.shape[1] > limits.BOUNDS_TABLE_VALUES:
            raise TooLargeError(f"Bounding needs a table of {cells:,} cells.")

    def term(self, term: Term) -> tuple[Array, Array]:
        """The least and the greatest (lane, given..., heads...) values of a conditional."""
        if term not in self._terms:
            names, rows = term.variables, self.rows
            self._require_room(names)
            slots = {name: rows.sizes[name] + (name in rows.incomplete) for name in names}  # Missing comes last.
            cells = flat_index(
                [(rows.columns[name].astype(np.int64) % slots[name], slots[name]) for name in names], len(rows)
            )
            counts = adder(cells, volume(names, slots))(self.weights).T.reshape(-1, *slots.values())
            heads = tuple(range(-len(term.heads), 0))
            possible = counts.sum(heads, keepdims=True)
            for axis, name in enumerate(names[: len(term.given)], start=1):
                if name in rows.incomplete:
                    possible = np.delete(possible, -1, axis) + possible.take([-1], axis)
            possible[1:] += self.rng.standard_exponential(possible[1:].shape)
            certain = counts[(slice(None), *(slice(rows.sizes[name]) for name in names))]
            low = certain / np.maximum(possible, 1e-300)
            self._terms[term] = low, low + (1 - low.sum(heads, keepdims=True)).clip(0)
        return self._terms[term]

    def _factor(self, factor: Multiplicand, side: int) -> dense.Factor:
        if (factor, side) not in self._factors:
            if isinstance(factor, Term):
                found = dense.Factor(factor.given + factor.heads, self.term(factor)[side])
            else:
                found = self._product(factor.body, self.graph.ordered(map(str, factor.atoms)), side)
            self._factors[factor, side] = found
        return self._factors[factor, side]

    def _product(self, product: Product, keep: tuple[str, ...], side: int) -> dense.Factor:
        self._require_room(keep)
        factors = [self._factor(factor, side) for factor in product.above]
        if product.below:
            # A ratio of probabilities is at most 1, which also covers a denominator that may be 0.
            axes = self.graph.ordered(map(str, product.atoms))
            above, below = (
                self._product(Product(part), axes, s).values
                for part, s in ((product.above, side), (product.below, 1 - side))
            )
            factors = [
                dense.Factor(axes, np.where(below > 1e-300, above / np.maximum(below, 1e-300), side).clip(max=1))
            ]
        values = dense.contract(factors, keep)
        return dense.Factor(keep, np.broadcast_to(values, (len(values), *(self.rows.sizes[name] for name in keep))))

    def c_factor(self, factor: CFactor, side: int) -> dense.Factor:
        """One side of an identifiable c-factor, over its members and their parents."""
        scope = self.graph.with_parents(factor.members)
        self._require_room(scope)
        return self._product(averaged(factor.expression, factor.free), scope, side)


def at_values(factor: dense.Factor, binding: Mapping[Atom, Atom], fixed: Mapping[Atom, int]) -> dense.Factor:
    """A factor over variables, at a network's values."""
    return dense.restricted([binding[name] for name in factor.axes], factor.values, fixed)
