"""What one study says of each probability: a least and a greatest value, with no prior.

The two agree wherever a context has rows. An empty context allows the whole simplex, and a missing
cell any state. Lane 0 is the sample itself. The other lanes are Bayesian bootstrap draws, in which
every context gets one more row of unknown state, so that an empty cell is not taken for a certainty.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from causal_pp import limits
from causal_pp.data.study import Study
from causal_pp.identification.empirical import averaged
from causal_pp.identification.expression import Atom, Multiplicand, Product, Sides, Sum, Term, fold
from causal_pp.identification.graph import Graph
from causal_pp.identification.identify import CFactor
from causal_pp.inference.bootstrap import redrawn_counts
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.contraction.sparse import adder
from causal_pp.inference.counts import Array, flat_index
from causal_pp.inference.errors import TooLargeError

LOW = 0
HIGH = 1
Ends = Callable[[int], dense.Factor]  # The least or the greatest values of part of a formula, worked out on request.


class StudyRanges:
    """The ranges that one study gives, on the diagram without the causes of what it randomised."""

    def __init__(self, graph: Graph, study: Study, draws: int, rng: np.random.Generator) -> None:
        self.graph, self.randomised, self.rng = graph.without_causes_of(study.do), study.do, rng
        self.rows = study.counts.distinct(list(study.counts.columns))
        self.weights = np.hstack([self.rows.weights[:, None], redrawn_counts(self.rows.weights, draws, rng)])
        self._terms: dict[Term, tuple[Array, Array]] = {}
        self._factors: dict[Multiplicand, Ends] = {}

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

    def _of_term(self, term: Term) -> Ends:
        return lambda side: dense.Factor(term.given + term.heads, self.term(term)[side])

    def _of_sum(self, total: Sum, body: Sides[Ends]) -> Ends:
        keep = self.graph.ordered(map(str, total.atoms))
        return cache(lambda side: self._product(total.body, body, keep, side))

    def _contracted(self, factors: Sequence[dense.Factor], keep: tuple[str, ...]) -> Array:
        values = dense.contract(factors, keep)
        return np.broadcast_to(values, (len(values), *(self.rows.sizes[name] for name in keep)))

    def _product(self, product: Product, sides: Sides[Ends], keep: tuple[str, ...], side: int) -> dense.Factor:
        """One end of a product, summed down to `keep`."""
        self._require_room(keep)
        factors = [ends(side) for ends in sides.above]
        if sides.below:
            axes = self.graph.ordered(map(str, product.atoms))
            self._require_room(axes)
            above = self._contracted(factors, axes)
            below = self._contracted([ends(1 - side) for ends in sides.below], axes)
            # A ratio of probabilities is at most 1, which also covers a denominator that may be 0.
            ratio = np.where(below > 1e-300, above / np.maximum(below, 1e-300), side)
            factors = [dense.Factor(axes, ratio.clip(max=1))]
        return dense.Factor(keep, self._contracted(factors, keep))

    def c_factor(self, factor: CFactor, side: int) -> dense.Factor:
        """One side of an identifiable c-factor, over its members and their parents."""
        scope = self.graph.with_parents(factor.members)
        self._require_room(scope)
        product = averaged(factor.expression, factor.free)
        return self._product(product, fold(product, self._of_term, self._of_sum, self._factors), scope, side)


def at_values(factor: dense.Factor, binding: Mapping[Atom, Atom], fixed: Mapping[Atom, int]) -> dense.Factor:
    """A factor over variables, at a network's values."""
    return dense.restricted([binding[name] for name in factor.axes], factor.values, fixed)
