"""The order in which to join sparse factors, and its predicted cost.

This is bucket elimination in which a table's size is its expected number of entries. A factor from
the data has no more entries than the data have rows, however many variables it spans, so the order
follows a hypertree decomposition: joins of few factors are cheap even when they are wide.
"""

from __future__ import annotations

import math
import random
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from causal_pp.inference import tuning

_LARGEST_LOG = 200  # Numbers of cells are capped here, so that their products stay finite.


class _Shape(NamedTuple):
    """A factor's numbered axes, and its expected number of entries."""

    axes: frozenset[int]
    entries: float


@dataclass(frozen=True)
class JoinOrder:
    """Pairs to join, where results are numbered after the inputs, with their expected entries."""

    pairs: list[tuple[int, int]]
    total: float
    largest: float


class _Elimination:
    """One run of bucket elimination on shapes alone. `live` holds the operands that are not yet joined."""

    def __init__(self, shapes: Sequence[_Shape], log_sizes: Sequence[float], keep: Collection[int]) -> None:
        self.log_sizes = log_sizes
        self.keep = keep
        self.input_count = len(shapes)
        self.live = dict(enumerate(shapes))
        self.pairs: list[tuple[int, int]] = []
        self.join_entries = [0.0]
        self.holders: list[set[int]] = [set() for _ in log_sizes]  # The live operands that have each axis.
        for operand, shape in self.live.items():
            for axis in shape.axes:
                self.holders[axis].add(operand)

    def cells(self, axes: Iterable[int]) -> float:
        log_cells = sum(map(self.log_sizes.__getitem__, axes))
        return math.exp(min(log_cells, _LARGEST_LOG))

    def product_entries(self, axes: frozenset[int], entries: float, other: _Shape) -> float:
        """|A| |B| / (values of the shared axes): each such value meets its share of either side's entries."""
        shared_values = min(self.cells(axes & other.axes), max(entries, other.entries, 1))
        return entries * other.entries / shared_values

    def widest_first(self, operands: Iterable[int]) -> list[int]:
        return sorted(operands, key=lambda operand: (-len(self.live[operand].axes), operand))

    def join(self, left: int, right: int) -> int:
        """Join two operands, and sum out the axes that nothing else has. Returns the result's number."""
        result = self.input_count + len(self.pairs)
        a = self.live.pop(left)
        b = self.live.pop(right)
        entries = self.product_entries(a.axes, a.entries, b)
        self.pairs.append((left, right))
        self.join_entries.append(entries)
        kept = []
        for axis in a.axes | b.axes:
            self.holders[axis] -= {left, right}
            if axis in self.keep or self.holders[axis]:
                self.holders[axis].add(result)
                kept.append(axis)
        axes = frozenset(kept)
        self.live[result] = _Shape(axes, min(entries, self.cells(axes)))
        return result

    def join_all(self, operands: Sequence[int]) -> int:
        product, *others = operands
        for other in others:
            product = self.join(product, other)
        return product

    def absorb(self, operand: int) -> None:
        """Join the factors that lie within this one, which adds no entry."""
        axes = self.live[operand].axes
        overlapping: set[int] = set()
        for axis in axes:
            overlapping |= self.holders[axis]
        for other in sorted(overlapping - {operand}):
            if self.live[other].axes <= axes:
                operand = self.join(operand, other)

    def bucket_entries(self, axis: int) -> float:
        """The expected entries in the product of all that have this axis."""
        widest, *others = self.widest_first(self.holders[axis])
        axes, entries = self.live[widest]
        for operand in others:
            other = self.live[operand]
            entries = self.product_entries(axes, entries, other)
            axes |= other.axes
        return entries

    def run(self, handicaps: Sequence[float]) -> JoinOrder:
        """Next eliminate the axis whose bucket, times its handicap, has the fewest entries."""
        for operand in self.widest_first(self.live):
            if operand in self.live:
                self.absorb(operand)
        scores: dict[int, float] = {}
        changed = set(range(len(self.log_sizes)))
        while True:
            for axis in sorted(changed):
                scores.pop(axis, None)
                if axis not in self.keep and len(self.holders[axis]) > 1:
                    scores[axis] = self.bucket_entries(axis) * handicaps[axis]
            if not scores:
                break
            cheapest = min(scores, key=scores.__getitem__)
            bucket = self.widest_first(self.holders[cheapest])
            changed = set()
            for operand in bucket:
                changed |= self.live[operand].axes
            self.absorb(self.join_all(bucket))
        self.join_all(self.widest_first(self.live))
        return JoinOrder(self.pairs, sum(self.join_entries), max(self.join_entries))


def find_join_order(factors: Sequence[tuple[Mapping[Any, int], int]], keep: Collection[Any]) -> JoinOrder:
    """A cheap order for factors given as (sizes of their axes, entries).

    A dear order is planned again with random preferences, for a small part of what it would cost.
    """
    sizes: dict[Any, int] = {}
    for axes, _ in factors:
        sizes.update(axes)
    numbers = {axis: place for place, axis in enumerate(sizes)}
    shapes = [_Shape(frozenset(map(numbers.__getitem__, axes)), float(entries)) for axes, entries in factors]
    log_sizes = [math.log(size) for size in sizes.values()]
    kept = {numbers[axis] for axis in sizes if axis in keep}

    best = _Elimination(shapes, log_sizes, kept).run([1.0] * len(sizes))
    rng = random.Random(0)
    trials = min(tuning.MOST_JOIN_PLANS, tuning.FACTORS_IN_ALL_JOIN_PLANS // len(factors))
    for trial in range(trials):
        if best.total < tuning.ENTRIES_WORTH_MORE_PLANS * (1 + trial / tuning.PLANS_THAT_DOUBLE_THE_BAR):
            break
        spread = 1 + trial % 3  # Trials take turns at straying a little and a lot from the plain scores.
        handicaps = [rng.lognormvariate(0, spread) for _ in sizes]
        order = _Elimination(shapes, log_sizes, kept).run(handicaps)
        if order.total < best.total:
            best = order
    return best
