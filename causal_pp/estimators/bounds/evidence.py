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
from causal_pp.estimators.bounds.ranges import HIGH, LOW, TINY, Range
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

LazyRange = Callable[[int], dense.Factor]  # Part of a formula, whose LOW or HIGH side is worked out on request.


class StudyRanges:
    """The ranges that one study gives, on the diagram without the causes of what it randomised."""

    def __init__(self, graph: Graph, study: Study, draws: int, rng: np.random.Generator) -> None:
        self.graph = graph.without_causes_of(study.do)
        self.randomised = study.do
        self.rng = rng
        self.rows = study.counts.distinct(list(study.counts.columns))
        redrawn = redrawn_counts(self.rows.weights, draws, rng)
        self.weights = np.hstack([self.rows.weights[:, None], redrawn])  # (row, lane)
        self._terms: dict[Term, Range] = {}
        self._multiplicands: dict[Multiplicand, LazyRange] = {}

    def shows(self, variables: Sequence[str]) -> bool:
        """Whether the study has a column for these variables and all their causes."""
        return self.graph.ancestors(variables) <= self.rows.columns.keys()

    def term(self, term: Term) -> Range:
        """The range of a conditional, with the axes (lane, given..., heads...)."""
        if term not in self._terms:
            self._terms[term] = self._conditional(term)
        return self._terms[term]

    def c_factor(self, factor: CFactor, side: int) -> dense.Factor:
        """One side of an identifiable c-factor, over its members and their parents."""
        scope = self.graph.with_parents(factor.members)
        self._require_room(scope)
        product = averaged(factor.expression, factor.free)
        parts = fold(product, self._lazy_term, self._lazy_sum, self._multiplicands)
        return self._product(product, parts, scope, side)

    def _require_room(self, names: Sequence[str]) -> None:
        cells = volume(names, self.rows.sizes)
        lanes = self.weights.shape[1]
        if cells * lanes > limits.BOUNDS_TABLE_VALUES:
            raise TooLargeError(f"Bounding needs a table of {cells:,} cells.")

    def _counts(self, names: Sequence[str]) -> Array:
        """The (lane, names...) counts. An incomplete variable has one more state, the last, for a missing cell."""
        sizes = {}
        columns = []
        for name in names:
            size = self.rows.sizes[name]
            if name in self.rows.incomplete:
                size += 1
            sizes[name] = size
            columns.append((self.rows.columns[name].astype(np.int64) % size, size))
        add_by_cell = adder(flat_index(columns, len(self.rows)), volume(names, sizes))
        return add_by_cell(self.weights).T.reshape(-1, *sizes.values())

    def _conditional(self, term: Term) -> Range:
        """At least the rows that are certainly in a cell, over those that are possibly in its context."""
        names = term.variables
        self._require_room(names)
        counts = self._counts(names)
        head_axes = tuple(range(-len(term.heads), 0))

        possible = counts.sum(head_axes, keepdims=True)
        for axis, name in enumerate(names[: len(term.given)], start=1):
            if name in self.rows.incomplete:
                possible = np.delete(possible, -1, axis) + possible.take([-1], axis)
        # The weight of each context's row of unknown state.
        possible[1:] += self.rng.standard_exponential(possible[1:].shape)

        real_states = [slice(self.rows.sizes[name]) for name in names]
        low = counts[:, *real_states] / np.maximum(possible, TINY)
        unassigned = (1 - low.sum(head_axes, keepdims=True)).clip(0)
        return Range(low, low + unassigned)

    def _lazy_term(self, term: Term) -> LazyRange:
        return lambda side: dense.Factor(term.given + term.heads, self.term(term)[side])

    def _lazy_sum(self, total: Sum, body: Sides[LazyRange]) -> LazyRange:
        keep = self.graph.ordered(map(str, total.atoms))
        return cache(lambda side: self._product(total.body, body, keep, side))

    def _contracted(self, factors: Sequence[dense.Factor], keep: tuple[str, ...]) -> Array:
        return at_full_size(dense.contract(factors, keep), keep, self.rows.sizes)

    def _product(self, product: Product, parts: Sides[LazyRange], keep: tuple[str, ...], side: int) -> dense.Factor:
        """One side of a product, summed down to `keep`."""
        self._require_room(keep)
        factors = [part(side) for part in parts.above]
        if parts.below:
            axes = self.graph.ordered(map(str, product.atoms))
            self._require_room(axes)
            opposite = HIGH if side == LOW else LOW
            numerator = self._contracted(factors, axes)
            denominator = self._contracted([part(opposite) for part in parts.below], axes)
            # A ratio of probabilities lies within [0, 1], which also covers a denominator that may be 0.
            extreme = 0.0 if side == LOW else 1.0
            ratio = np.where(denominator > TINY, numerator / np.maximum(denominator, TINY), extreme)
            factors = [dense.Factor(axes, ratio.clip(max=1))]
        return dense.Factor(keep, self._contracted(factors, keep))


def at_full_size(values: Array, axes: Sequence[str], sizes: Mapping[str, int]) -> Array:
    """(lane, axes...) values, repeated along the axes that they do not depend on."""
    shape = [sizes[name] for name in axes]
    return np.broadcast_to(values, (len(values), *shape))


def at_values(factor: dense.Factor, binding: Mapping[Atom, Atom], fixed: Mapping[Atom, int]) -> dense.Factor:
    """A factor over variables, at a network's values."""
    return dense.restricted([binding[name] for name in factor.axes], factor.values, fixed)


def uniform(axis: object, size: int) -> dense.Factor:
    """The factor that averages over an axis."""
    return dense.Factor((axis,), np.full((1, size), 1 / size))
