"""A conditional probability distribution (CPD): one variable given its parents, in some lanes.

A lane is one set of parameters: a member of a mixture, or a posterior draw. A context is one value
of all the parents together.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causal_pp.inference import limits, tuning
from causal_pp.inference.counts import Array, Coded, flat_index, match
from causal_pp.inference.errors import TooLargeError


def draw_states(probabilities: Array, contexts: Array, uniforms: Array) -> Array:
    """A state from each of these rows of a (context, state) table, by inverse transform."""
    states = probabilities.shape[1]
    cumulative = np.cumsum(probabilities, axis=1, dtype=np.float64)
    cumulative /= cumulative[:, -1:]
    dtype = np.min_scalar_type(-states - 1)
    if states > tuning.STATES_WORTH_A_SEARCH:
        # Lifting each context above the one before lets a single bisection serve all rows.
        steps = (cumulative + 2 * np.arange(len(cumulative))[:, None]).ravel()
        found = np.searchsorted(steps, 2 * contexts + uniforms, side="right") - contexts * states
        return found.clip(max=states - 1).astype(dtype)
    drawn = np.zeros(len(contexts), dtype=dtype)
    for threshold in cumulative.T[:-1]:
        drawn += threshold.take(contexts) <= uniforms
    return drawn


def all_contexts(sizes: Sequence[int]) -> list[Array]:
    """Every context of parents of these sizes, in a table's order, as one column for each parent."""
    return list(np.indices(sizes, dtype=np.int16).reshape(len(sizes), math.prod(sizes)))


def positions_in(stored: Sequence[Coded], count: int, parents: Sequence[Array], length: int) -> Array:
    """Where each row's context stands among `count` stored ones, or `count` if it is not stored."""
    asked = [(codes, size) for codes, (_, size) in zip(parents, stored, strict=True)]
    asked_numbers, stored_numbers, bound = match(asked, length, stored, count)
    positions = np.full(bound, count)
    positions[stored_numbers] = np.arange(count)
    return positions.take(asked_numbers)


class Cpd(ABC):
    """The base of all CPDs. A subclass says how to look contexts up, and gets the rest."""

    @property
    @abstractmethod
    def lanes(self) -> int:
        """How many sets of parameters it holds. One stands for any number of equal ones."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The numbers of states of the parents, and then of the variable."""

    @abstractmethod
    def look_up(self, parents: Sequence[Array], length: int) -> tuple[Array, Array]:
        """(lane, context, state) probabilities that cover these rows, and each row's context among them."""

    @abstractmethod
    def in_lanes(self, lanes: slice) -> Cpd:
        """Some of its lanes."""

    @property
    def is_function(self) -> bool:
        """Whether the parents decide the variable, so that the CPD fixes its counterfactuals."""
        return False

    def dense(self) -> Array:
        """The whole table, as (lane, parents..., state)."""
        cells = self.lanes * math.prod(self.shape)
        if cells > limits.DENSE_CELLS:
            raise TooLargeError(
                f"This needs one variable's whole table, of {cells:.3g} cells, and the limit is "
                f"{limits.DENSE_CELLS:,}. Use the model's own query or sample, which need no such table."
            )
        probabilities, positions = self.look_up(all_contexts(self.shape[:-1]), math.prod(self.shape[:-1]))
        return probabilities[:, positions].reshape(-1, *self.shape)

    def sample(self, parents: Sequence[Array], lanes: Array, rng: np.random.Generator) -> Array:
        """A state for each row, drawn in that row's lane."""
        probabilities, contexts = self.look_up(parents, len(lanes))
        if self.lanes > 1:
            contexts = contexts + lanes.astype(np.int64) * probabilities.shape[1]
        return draw_states(probabilities.reshape(-1, self.shape[-1]), contexts, rng.random(len(lanes)))

    def log_prob(self, parents: Sequence[Array], states: Array) -> Array:
        """The log-probability of each row's state, as (row, lane)."""
        probabilities, contexts = self.look_up(parents, len(states))
        with np.errstate(divide="ignore"):
            logs = np.log(probabilities.reshape(self.lanes, -1).T)
        return logs.take(contexts * self.shape[-1] + states, axis=0)


@dataclass(frozen=True, eq=False)
class DenseCpd(Cpd):
    """A whole table, with the axes (lane, parents..., state)."""

    table: Array

    @property
    def lanes(self) -> int:
        return len(self.table)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape[1:]

    @cached_property
    def is_function(self) -> bool:
        return bool(np.all((self.table == 0) | (self.table == 1)))

    def look_up(self, parents: Sequence[Array], length: int) -> tuple[Array, Array]:
        contexts = flat_index(list(zip(parents, self.shape[:-1], strict=True)), length)
        return self.table.reshape(self.lanes, -1, self.shape[-1]), contexts

    def in_lanes(self, lanes: slice) -> DenseCpd:
        return DenseCpd(self.table[lanes])

    def dense(self) -> Array:
        return self.table


def point_mass(state: int, states: int) -> DenseCpd:
    """The CPD of a variable that is held at a state."""
    table = np.zeros((1, states))
    table[0, state] = 1
    return DenseCpd(table)


@dataclass(frozen=True, eq=False)
class SparseCpd(Cpd):
    """A table that stores only some contexts, given as one column for each parent.

    `probabilities` has the axes (lane, context, state). Its last context stands for all the others.
    """

    contexts: Sequence[Coded]
    probabilities: Array

    @property
    def lanes(self) -> int:
        return len(self.probabilities)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*(size for _, size in self.contexts), self.probabilities.shape[-1])

    def look_up(self, parents: Sequence[Array], length: int) -> tuple[Array, Array]:
        return self.probabilities, positions_in(self.contexts, self.probabilities.shape[1] - 1, parents, length)

    def in_lanes(self, lanes: slice) -> SparseCpd:
        return SparseCpd(self.contexts, self.probabilities[lanes])
