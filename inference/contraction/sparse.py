"""Sparse factors, whose cost follows their entries and not their state space.

Planning and arithmetic are apart. Joins work out which entries meet, and write that on a tape.
The tape then runs for any weights on the data's rows: once for an estimate, and in many lanes for
its bootstrap.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from causal_pp.inference import limits
from causal_pp.inference.contraction.sparse_order import find_join_order
from causal_pp.inference.counts import Array, Coded, flat_index, group, match
from causal_pp.inference.errors import TooLargeError


@dataclass(frozen=True, eq=False)
class Sparse:
    """The entries that may be nonzero. `slot` is where the tape puts their (entry, lane) values.

    `origins` holds the scopes of the input factors behind it, for the hypertree width.
    """

    columns: Mapping[Any, Coded]
    length: int
    slot: int
    origins: tuple[frozenset[Any], ...] = ()

    def coded(self, axes: Iterable[Any]) -> list[Coded]:
        """These columns."""
        return [self.columns[axis] for axis in axes]

    def at(self, rows: Array, axes: Iterable[Any]) -> dict[Any, Coded]:
        """These columns, at some entries."""
        return {axis: (self.columns[axis][0][rows], self.columns[axis][1]) for axis in axes}

    def renamed(self, names: Mapping[Any, Any]) -> Sparse:
        """The same factor, with other names for some axes."""
        origins = tuple(frozenset(names.get(axis, axis) for axis in scope) for scope in self.origins)
        return Sparse({names.get(a, a): c for a, c in self.columns.items()}, self.length, self.slot, origins)


def pairings(left: Array, right: Array, bound: int) -> tuple[Array, Array]:
    """The positions of all pairs that bear the same number."""
    counts = np.bincount(right, minlength=bound)
    repeats, order = counts[left], np.argsort(right, kind="stable")
    firsts = np.repeat(np.arange(len(left)), repeats)
    starts = (np.cumsum(counts) - counts)[left] - (np.cumsum(repeats) - repeats)
    return firsts, order[np.repeat(starts, repeats) + np.arange(len(firsts))]


def adder(numbers: Array, count: int) -> Callable[[Array], Array]:
    """A function that adds up the rows of an (entry, lane) array that bear the same number."""

    def add(values: Array) -> Array:
        if values.shape[1] == 1:
            return np.bincount(numbers, values[:, 0], minlength=count).astype(np.float64)[:, None]
        ones = np.ones(len(numbers))
        return sparse.csc_array((ones, numbers, np.arange(len(numbers) + 1)), (count, len(numbers))) @ values

    return add


def _cover_size(bag: frozenset[Any], scopes: Collection[frozenset[Any]]) -> int:
    count = 0
    while bag:
        bag, count = bag - max(scopes, key=lambda scope, bag=bag: len(scope & bag)), count + 1  # type: ignore[misc]
    return count


@dataclass
class Tape:
    """Operations on the values of sparse factors, in order."""

    operations: list[tuple[Callable[..., Array], tuple[int, ...]]] = field(default_factory=list)
    bags: list[tuple[frozenset[Any], tuple[frozenset[Any], ...]]] = field(default_factory=list)
    largest: int = 1
    entries: int = 0
    most_entries: int = limits.JOIN_ENTRIES

    def record(self, operation: Callable[..., Array], inputs: Sequence[int], length: int) -> int:
        """Add an operation on the values in some slots. Returns the slot of its result."""
        self.operations.append((operation, tuple(inputs)))
        self.largest, self.entries = max(self.largest, length), self.entries + length
        return len(self.operations) - 1

    def run(self, targets: Sequence[int]) -> list[Array]:
        """The values in some slots. Others are computed when first needed, and freed after their last use."""
        uses, waiting = Counter(targets), list(set(targets))
        while waiting:
            for slot in self.operations[waiting.pop()][1]:
                uses[slot] += 1
                waiting += [slot] if uses[slot] == 1 else []
        values: dict[int, Array] = {}
        waiting = list(targets)
        while waiting:
            operation, inputs = self.operations[waiting[-1]]
            if waiting[-1] in values or not uses[waiting[-1]]:
                waiting.pop()
            elif absent := [slot for slot in inputs if slot not in values]:
                waiting.append(max(absent))
            else:
                values[waiting.pop()] = operation(*(values[slot] for slot in inputs))
                for slot in inputs:
                    uses[slot] -= 1
                    if not uses[slot]:
                        del values[slot]
        return [values[slot] for slot in targets]

    @property
    def widths(self) -> tuple[int, int]:
        """The treewidth and the hypertree width of the decomposition that the joins followed."""
        treewidth = max((len(bag) for bag, _ in self.bags), default=1) - 1
        return max(treewidth, 0), max((_cover_size(bag, set(scopes)) for bag, scopes in self.bags), default=1)

    def constant(self, columns: Mapping[Any, Coded], values: Array) -> Sparse:
        """A factor that does not depend on the data."""
        slot = self.record(lambda: values[:, None], (), len(values))
        return Sparse(columns, len(values), slot, (frozenset(columns),))

    def restrict(self, factor: Sparse, fixed: Mapping[Any, int]) -> Sparse:
        """Hold some axes at a state, and drop them."""
        if not fixed:
            return factor
        rows = np.flatnonzero(np.all([factor.columns[axis][0] == fixed[axis] for axis in fixed], axis=0))
        slot = self.record(lambda values: values[rows], [factor.slot], len(rows))
        origins = tuple(scope.difference(fixed) for scope in factor.origins)
        return Sparse(factor.at(rows, [a for a in factor.columns if a not in fixed]), len(rows), slot, origins)

    def inverse(self, factor: Sparse) -> Sparse:
        """One over each value, and 0 for 0: a ratio without a denominator has no mass."""

        def invert(values: Array) -> Array:
            return np.divide(1.0, values, out=np.zeros_like(values), where=values > 1e-300)

        return Sparse(factor.columns, factor.length, self.record(invert, [factor.slot], factor.length), factor.origins)

    def marginal(self, factor: Sparse, keep: Collection[Any]) -> Sparse:
        """Sum out all other axes."""
        kept = [axis for axis in factor.columns if axis in keep]
        if len(kept) == len(factor.columns):
            return factor
        numbers, examples = group(factor.coded(kept), factor.length)
        slot = self.record(adder(numbers, len(examples)), [factor.slot], len(examples))
        origins = tuple({scope.intersection(kept): None for scope in factor.origins})
        return Sparse(factor.at(examples, kept), len(examples), slot, origins)

    def _require_room(self, entries: float, axes: int) -> None:
        most = min(self.most_entries, limits.JOIN_CODES // max(axes, 1))
        if entries > most:
            raise TooLargeError(
                f"The estimand needs a table of about {entries:.2g} entries, or {entries * (32 + axes) / 1e9:.2g} GB. "
                f"The limit is {most:,} entries. cp.fit does not need this table."
            )

    def join(self, a: Sparse, b: Sparse) -> Sparse:
        """The product of two factors. Its size is counted first, and refused past the limit."""
        shared = [axis for axis in a.columns if axis in b.columns]
        own, other, bound = match(a.coded(shared), a.length, b.coded(shared), b.length)
        size, axes = int(np.bincount(other, minlength=bound)[own].sum()), a.columns.keys() | b.columns.keys()
        self._require_room(size, len(axes))
        left, right = (rows.astype(np.int32) for rows in pairings(own, other, bound))
        columns = a.at(left, a.columns) | b.at(right, [axis for axis in b.columns if axis not in a.columns])

        def multiply(x: Array, y: Array) -> Array:
            return x.take(left, axis=0) * y.take(right, axis=0)

        self.bags.append((frozenset(axes), a.origins + b.origins))
        return Sparse(columns, size, self.record(multiply, [a.slot, b.slot], size), a.origins + b.origins)

    def contract(self, factors: Sequence[Sparse], keep: Collection[Any]) -> Sparse:
        """Sum the product of factors down to `keep`. An order far past the limit is refused unrun."""
        factors = factors or [self.constant({}, np.ones(1))]
        self.bags += [(frozenset(factor.columns), factor.origins) for factor in factors]
        uses = Counter(axis for factor in factors for axis in factor.columns)

        def reduced(factor: Sparse) -> Sparse:
            return self.marginal(factor, {axis for axis in factor.columns if axis in keep or uses[axis] > 1})

        live = dict(enumerate(map(reduced, factors)))
        order = find_join_order([({a: n for a, (_, n) in f.columns.items()}, f.length) for f in live.values()], keep)
        if order.largest > limits.JOIN_OVERESTIMATE * self.most_entries:
            self._require_room(order.largest, max(len(factor.columns) for factor in factors))
        for number, (left, right) in enumerate(order.pairs, start=len(factors)):
            uses.subtract(live[left].columns.keys() & live[right].columns.keys())
            live[number] = reduced(self.join(live.pop(left), live.pop(right)))
        return live.popitem()[1]


def densify(factor: Sparse, values: Array, axes: Sequence[Any]) -> Array:
    """A factor's (entry, lane) values as (lane, *axes). An axis that it lacks gets length 1."""
    present = [axis for axis in axes if axis in factor.columns]
    table = np.zeros((values.shape[1], *(factor.columns[axis][1] for axis in present)))
    table.reshape(len(table), -1)[:, flat_index(factor.coded(present), factor.length)] = values.T
    return table.reshape(len(table), *(factor.columns[a][1] if a in present else 1 for a in axes))
