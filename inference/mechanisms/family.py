"""A family is a variable with its parents. This holds its counts, which are all that a mechanism sees."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array, Coded, Counts, flat_index, group
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd, SparseCpd, all_contexts


@dataclass(frozen=True, eq=False)
class Hints:
    """What the diagram and the labels say of a family's parents. Parents are named by their position.

    `scored` maps each parent that other parents may cause to those others. `scales` gives the
    number of each state, for the parents whose states have an order. `whole` asks for every
    context, as a user's prior does.
    """

    scored: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    scales: Mapping[int, Array] = field(default_factory=dict)
    whole: bool = False

    def among(self, positions: Sequence[int]) -> Hints:
        """The scales of some of the parents, for a family of those alone."""
        return Hints(scales={new: self.scales[old] for new, old in enumerate(positions) if old in self.scales})


@dataclass(frozen=True, eq=False)
class Family:
    """Distinct contexts, as one column for each parent, and the (context, state) counts of the variable.

    Counts may be expected ones. A table that is small, or mostly filled, lists every context in order.
    """

    contexts: Sequence[Coded]
    counts: Array
    hints: Hints = field(default_factory=Hints)

    @classmethod
    def count(cls, parents: Sequence[Coded], child: Coded, weights: Array, hints: Hints) -> tuple[Family, Array]:
        """The family of some complete rows, and each row's cell in its flattened counts."""
        sizes = [size for _, size in parents]
        possible = math.prod(sizes)
        is_whole = hints.whole or possible <= defaults.ALWAYS_DENSE_CONTEXTS
        if not is_whole:
            numbers, examples = group(parents, len(weights))
            is_whole = possible <= 2 * len(examples)
        if is_whole:
            numbers = flat_index(parents, len(weights))
            columns, length = all_contexts(sizes), possible
        else:
            columns, length = [codes[examples] for codes, _ in parents], len(examples)
        codes, states = child
        cells = numbers * states + codes
        counts = np.bincount(cells, weights, minlength=length * states).reshape(length, states)
        return cls(list(zip(columns, sizes, strict=True)), counts, hints), cells

    @classmethod
    def shown_in(cls, rows: Counts, parents: Sequence[str], child: str, hints: Hints) -> Family:
        """The family of the rows that show all of it."""
        shown = rows.complete([*parents, child])
        (states,) = shown.coded([child])
        return cls.count(shown.coded(parents), states, shown.weights, hints)[0]

    @property
    def columns(self) -> list[Array]:
        """Each parent's state in each context."""
        return [codes for codes, _ in self.contexts]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape (parents..., variable) of the whole table."""
        return (*(size for _, size in self.contexts), self.counts.shape[1])

    @property
    def possible_contexts(self) -> int:
        """How many contexts the whole table has."""
        return math.prod(self.shape[:-1])

    @property
    def is_whole(self) -> bool:
        """Whether every context is listed."""
        return len(self.counts) == self.possible_contexts

    @cached_property
    def rows(self) -> Array:
        """The observations in each context."""
        return self.counts.sum(1)

    @cached_property
    def frequencies(self) -> Array:
        """The variable's overall distribution, with one uniform pseudo-row, so that no state is impossible."""
        totals = self.counts.sum(0) + 1 / self.counts.shape[1]
        return totals / totals.sum()

    @cached_property
    def thin_contexts(self) -> Array:
        """Whether each context has too few rows of some state that occurs elsewhere."""
        return self.counts[:, self.counts.any(0)].min(1, initial=np.inf) < defaults.WELL_FILLED

    @property
    def thin_share(self) -> float:
        """The share of the observations that lie in thin contexts."""
        total = self.rows.sum()
        return float(self.rows[self.thin_contexts].sum() / total) if total else 1.0

    @cached_property
    def pseudo_rows(self) -> Array:
        """Each context's share of the uniform pseudo-rows that keep an empty cell from passing for a certainty.

        Any parent may be the treatment, so each of its arms gets one, as under Jeffreys' prior. The
        arm's contexts share it by their rows. One for each context would swamp a rare outcome.
        """
        shares = np.full(len(self.counts), 0.0 if self.contexts else 1.0)
        for codes, size in self.contexts:
            arms = np.bincount(codes, self.rows, minlength=size)
            for_each_arm = min(1.0, defaults.MOST_PSEUDO_ROWS / size)
            shares = np.maximum(shares, for_each_arm * self.rows / np.maximum(arms, 1e-300)[codes])
        return shares

    def of_parent(self, position: int) -> Family:
        """The family of a scored parent, given the parents that may cause it."""
        causes = self.hints.scored[position]
        seen = np.flatnonzero(self.rows)
        parents = [(self.contexts[cause][0][seen], self.contexts[cause][1]) for cause in causes]
        codes, size = self.contexts[position]
        return Family.count(parents, (codes[seen], size), self.rows[seen], self.hints.among(causes))[0]

    def as_cpd(self, probabilities: Array) -> Cpd:
        """The CPD with these (context, state, lane) values, and the overall distribution in unlisted contexts."""
        lanes = np.moveaxis(probabilities, -1, 0)
        if self.is_whole:
            return DenseCpd(np.ascontiguousarray(lanes).reshape(-1, *self.shape))
        others = np.broadcast_to(self.frequencies.astype(lanes.dtype), (len(lanes), 1, self.shape[-1]))
        return SparseCpd(self.contexts, np.concatenate([lanes, others], axis=1))
