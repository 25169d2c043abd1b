"""Sparse factors, whose cost follows their entries and not their state space.

Planning and arithmetic are apart. Joins work out which entries meet, and write that on a tape.
The tape then runs for any weights on the data's rows: once for an estimate, and in many lanes for
its bootstrap.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from causal_pp.inference import limits
from causal_pp.inference.contraction.sparse_order import find_join_order
from causal_pp.inference.counts import Array, Coded, flat_index, group, match
from causal_pp.inference.errors import TooLargeError

_TINY = 1e-300  # A smaller value is taken for 0, since its inverse could overflow.
_BYTES_PER_ENTRY = 32  # Of a join, apart from one for each code: its value, its operands' and their positions.


@dataclass(frozen=True, eq=False)
class Sparse:
    """The entries that may be nonzero. `slot` is where the tape puts their (entry, lane) values.

    `origins` holds the scopes of the input factors behind it, for the hypertree width.
    """

    columns: Mapping[Any, Coded]
    length: int
    slot: int
    origins: tuple[frozenset[Any], ...] = ()

    @property
    def sizes(self) -> dict[Any, int]:
        """Each axis's number of states."""
        return {axis: size for axis, (_, size) in self.columns.items()}

    def coded(self, axes: Iterable[Any]) -> list[Coded]:
        """These columns."""
        return [self.columns[axis] for axis in axes]

    def at(self, rows: Array, axes: Iterable[Any]) -> dict[Any, Coded]:
        """These columns, at some entries."""
        columns = {}
        for axis in axes:
            codes, size = self.columns[axis]
            columns[axis] = (codes[rows], size)
        return columns

    def renamed(self, names: Mapping[Any, Any]) -> Sparse:
        """The same factor, with other names for some axes."""

        def rename(axis: Any) -> Any:
            return names.get(axis, axis)

        columns = {rename(axis): column for axis, column in self.columns.items()}
        origins = tuple(frozenset(map(rename, scope)) for scope in self.origins)
        return Sparse(columns, self.length, self.slot, origins)


def pairings(left: Array, right: Array, bound: int) -> tuple[Array, Array]:
    """The positions in `left` and in `right` of all pairs that bear the same number, which is below `bound`."""
    # Once `right` is sorted, each entry of `left` meets one run of it.
    right_order = np.argsort(right, kind="stable")
    run_lengths = np.bincount(right, minlength=bound)
    run_starts = np.cumsum(run_lengths) - run_lengths
    partners = run_lengths[left]
    first_pair = np.cumsum(partners) - partners
    left_positions = np.repeat(np.arange(len(left)), partners)
    in_sorted_right = np.repeat(run_starts[left] - first_pair, partners) + np.arange(len(left_positions))
    return left_positions, right_order[in_sorted_right]


def adder(numbers: Array, count: int) -> Callable[[Array], Array]:
    """A function from (entry, lane) to (count, lane), which adds up the entries that bear the same number."""

    def add(values: Array) -> Array:
        entries, lanes = values.shape
        if lanes == 1:
            return np.bincount(numbers, values[:, 0], minlength=count).astype(np.float64)[:, None]
        one_hot = sparse.csc_array((np.ones(entries), numbers, np.arange(entries + 1)), (count, entries))
        return one_hot @ values

    return add


class _Operation(NamedTuple):
    """A function of the (entry, lane) values in some slots."""

    function: Callable[..., Array]
    inputs: tuple[int, ...]


class _Bag(NamedTuple):
    """A node of the decomposition: the axes of one table, and the scopes of the input factors behind it."""

    axes: frozenset[Any]
    origins: tuple[frozenset[Any], ...]

    def cover_size(self) -> int:
        """How many of the origins a greedy cover of the axes takes."""
        scopes = set(self.origins)
        uncovered = set(self.axes)
        count = 0
        while uncovered:
            uncovered -= max(scopes, key=lambda scope: len(scope & uncovered))
            count += 1
        return count


@dataclass
class Tape:
    """Operations on the values of sparse factors, in order. An operation's place is the slot of its result."""

    operations: list[_Operation] = field(default_factory=list)
    bags: list[_Bag] = field(default_factory=list)
    largest: int = 1  # Entries in one result.
    entries: int = 0  # In all results together.
    most_entries: int = limits.JOIN_ENTRIES

    def record(self, operation: Callable[..., Array], inputs: Sequence[int], length: int) -> int:
        """Add an operation on the values in some slots. Returns the slot of its result."""
        self.operations.append(_Operation(operation, tuple(inputs)))
        self.largest = max(self.largest, length)
        self.entries += length
        return len(self.operations) - 1

    def _count_uses(self, targets: Sequence[int]) -> Counter[int]:
        """How often each slot is read on the way to the targets."""
        uses = Counter(targets)
        waiting = list(uses)
        while waiting:
            for slot in self.operations[waiting.pop()].inputs:
                uses[slot] += 1
                if uses[slot] == 1:
                    waiting.append(slot)
        return uses

    def run(self, targets: Sequence[int]) -> list[Array]:
        """The values in some slots. Others are computed when first needed, and freed after their last use."""
        uses = self._count_uses(targets)
        values: dict[int, Array] = {}
        waiting = list(targets)
        while waiting:
            wanted = waiting[-1]
            if wanted in values or not uses[wanted]:
                waiting.pop()
                continue
            function, inputs = self.operations[wanted]
            if absent := [slot for slot in inputs if slot not in values]:
                waiting.append(max(absent))
                continue
            values[wanted] = function(*(values[slot] for slot in inputs))
            waiting.pop()
            for slot in inputs:
                uses[slot] -= 1
                if not uses[slot]:
                    del values[slot]
        return [values[slot] for slot in targets]

    @property
    def widths(self) -> tuple[int, int]:
        """The treewidth and the hypertree width of the decomposition that the joins followed."""
        most_axes = max((len(bag.axes) for bag in self.bags), default=0)
        hypertree_width = max((bag.cover_size() for bag in self.bags), default=1)
        return max(most_axes - 1, 0), hypertree_width

    def constant(self, columns: Mapping[Any, Coded], values: Array) -> Sparse:
        """A factor whose (entry,) values do not depend on the data."""
        slot = self.record(lambda: values[:, None], (), len(values))
        return Sparse(columns, len(values), slot, (frozenset(columns),))

    def restrict(self, factor: Sparse, fixed: Mapping[Any, int]) -> Sparse:
        """Hold some axes at a state, and drop them."""
        if not fixed:
            return factor
        agrees = np.ones(factor.length, dtype=bool)
        for axis, state in fixed.items():
            codes, _ = factor.columns[axis]
            agrees &= codes == state
        rows = np.flatnonzero(agrees)
        free = [axis for axis in factor.columns if axis not in fixed]
        slot = self.record(lambda values: values[rows], [factor.slot], len(rows))
        origins = tuple(scope.difference(fixed) for scope in factor.origins)
        return Sparse(factor.at(rows, free), len(rows), slot, origins)

    def inverse(self, factor: Sparse) -> Sparse:
        """One over each value, and 0 for 0: a ratio without a denominator has no mass."""

        def invert(values: Array) -> Array:
            return np.divide(1.0, values, out=np.zeros_like(values), where=values > _TINY)

        slot = self.record(invert, [factor.slot], factor.length)
        return Sparse(factor.columns, factor.length, slot, factor.origins)

    def marginal(self, factor: Sparse, keep: Collection[Any]) -> Sparse:
        """Sum out all other axes."""
        kept = [axis for axis in factor.columns if axis in keep]
        if len(kept) == len(factor.columns):
            return factor
        numbers, examples = group(factor.coded(kept), factor.length)
        slot = self.record(adder(numbers, len(examples)), [factor.slot], len(examples))
        origins = dict.fromkeys(scope.intersection(kept) for scope in factor.origins)
        return Sparse(factor.at(examples, kept), len(examples), slot, tuple(origins))

    def _require_room(self, entries: float, axes: int) -> None:
        most = min(self.most_entries, limits.JOIN_CODES // max(axes, 1))
        if entries > most:
            gigabytes = entries * (_BYTES_PER_ENTRY + axes) / 1e9
            raise TooLargeError(
                f"The estimand needs a table of about {entries:.2g} entries, or {gigabytes:.2g} GB. "
                f"The limit is {most:,} entries. cp.fit does not need this table."
            )

    def join(self, a: Sparse, b: Sparse) -> Sparse:
        """The product of two factors. Its size is counted first, and refused past the limit."""
        shared = [axis for axis in a.columns if axis in b.columns]
        only_in_b = [axis for axis in b.columns if axis not in a.columns]
        a_numbers, b_numbers, bound = match(a.coded(shared), a.length, b.coded(shared), b.length)
        length = int(np.bincount(b_numbers, minlength=bound)[a_numbers].sum())
        self._require_room(length, len(a.columns) + len(only_in_b))

        a_rows, b_rows = (rows.astype(np.int32) for rows in pairings(a_numbers, b_numbers, bound))
        columns = a.at(a_rows, a.columns) | b.at(b_rows, only_in_b)

        def multiply(a_values: Array, b_values: Array) -> Array:
            return a_values.take(a_rows, axis=0) * b_values.take(b_rows, axis=0)

        origins = a.origins + b.origins
        self.bags.append(_Bag(frozenset(columns), origins))
        return Sparse(columns, length, self.record(multiply, [a.slot, b.slot], length), origins)

    def contract(self, factors: Sequence[Sparse], keep: Collection[Any]) -> Sparse:
        """Sum the product of factors down to `keep`. An order far past the limit is refused unrun."""
        if not factors:
            factors = [self.constant({}, np.ones(1))]
        holders: Counter[Any] = Counter()  # How many operands have each axis.
        for factor in factors:
            self.bags.append(_Bag(frozenset(factor.columns), factor.origins))
            holders.update(factor.columns.keys())

        def reduced(factor: Sparse) -> Sparse:
            needed = {axis for axis in factor.columns if axis in keep or holders[axis] > 1}
            return self.marginal(factor, needed)

        live = dict(enumerate(map(reduced, factors)))
        order = find_join_order([(factor.sizes, factor.length) for factor in live.values()], keep)
        if order.largest > limits.JOIN_OVERESTIMATE * self.most_entries:
            self._require_room(order.largest, max(len(factor.columns) for factor in factors))
        for result, (left, right) in enumerate(order.pairs, start=len(factors)):
            holders.subtract(live[left].columns.keys() & live[right].columns.keys())
            live[result] = reduced(self.join(live.pop(left), live.pop(right)))
        (product,) = live.values()
        return product


def densify(factor: Sparse, values: Array, axes: Sequence[Any]) -> Array:
    """A factor's (entry, lane) values as (lane, *axes). An axis that it lacks gets length 1."""
    sizes = factor.sizes
    lanes = values.shape[1]
    table = np.zeros((lanes, *(sizes.get(axis, 1) for axis in axes)))
    present = [axis for axis in axes if axis in sizes]
    cells = flat_index(factor.coded(present), factor.length)
    table.reshape(lanes, -1)[:, cells] = values.T
    return table
