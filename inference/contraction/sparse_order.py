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
from typing import Any

from causal_pp.inference import tuning

Shape = tuple[frozenset[int], float]  # Axes, and the expected number of entries.


@dataclass(frozen=True)
class JoinOrder:
    """Pairs to join, where results are numbered after the inputs, with their expected entries."""

    pairs: list[tuple[int, int]]
    total: float
    largest: float


class _Elimination:
    def __init__(self, shapes: Sequence[Shape], logs: Sequence[float], keep: Collection[int]) -> None:
        self.logs, self.keep, self.live = logs, keep, dict(enumerate(shapes))
        self.inputs, self.entries = len(shapes), [0.0]
        self.pairs: list[tuple[int, int]] = []
        self.holders: list[set[int]] = [set() for _ in logs]
        for number, (axes, _) in self.live.items():
            for axis in axes:
                self.holders[axis].add(number)

    def cells(self, axes: Iterable[int]) -> float:
        return math.exp(min(sum(map(self.logs.__getitem__, axes)), 200))

    def joined(self, a: Shape, b: Shape) -> Shape:
        """Each value of the shared axes meets its share of either side's entries."""
        return a[0] | b[0], a[1] * b[1] / min(self.cells(a[0] & b[0]), max(a[1], b[1], 1))

    def widest_first(self, numbers: Iterable[int]) -> list[int]:
        return sorted(numbers, key=lambda number: (-len(self.live[number][0]), number))

    def join(self, left: int, right: int) -> int:
        number = self.inputs + len(self.pairs)
        axes, entries = self.joined(self.live.pop(left), self.live.pop(right))
        self.pairs.append((left, right))
        self.entries.append(entries)
        for axis in axes:
            self.holders[axis] -= {left, right}
        kept = frozenset(axis for axis in axes if axis in self.keep or self.holders[axis])
        for axis in kept:
            self.holders[axis].add(number)
        self.live[number] = kept, min(entries, self.cells(kept))
        return number

    def absorb(self, number: int) -> int:
        """Join the factors that lie within this one, which adds no entry."""
        axes = self.live[number][0]
        for other in sorted(set().union(*(self.holders[axis] for axis in axes)) - {number}):
            if self.live[other][0] <= axes:
                number = self.join(number, other)
        return number

    def bucket_entries(self, axis: int) -> float:
        first, *rest = (self.live[number] for number in self.widest_first(self.holders[axis]))
        for shape in rest:
            first = self.joined(first, shape)
        return first[1]

    def run(self, luck: Sequence[float]) -> JoinOrder:
        for number in self.widest_first(self.live):
            if number in self.live:
                self.absorb(number)
        scores: dict[int, float] = {}
        changed: Iterable[int] = range(len(self.logs))
        while True:
            for axis in changed:
                scores.pop(axis, None)
                if axis not in self.keep and len(self.holders[axis]) > 1:
                    scores[axis] = self.bucket_entries(axis) * luck[axis]
            if not scores:
                break
            first, *rest = self.widest_first(self.holders[min(scores, key=scores.__getitem__)])
            changed = sorted(frozenset().union(*(self.live[number][0] for number in (first, *rest))))
            for number in rest:
                first = self.join(first, number)
            self.absorb(first)
        first, *rest = self.widest_first(self.live)
        for number in rest:
            first = self.join(first, number)
        return JoinOrder(self.pairs, sum(self.entries), max(self.entries))


def find_join_order(factors: Sequence[tuple[Mapping[Any, int], int]], keep: Collection[Any]) -> JoinOrder:
    """A cheap order for factors given as (sizes of their axes, entries).

    A dear order is planned again with random preferences, for a small part of what it would cost.
    """
    sizes = {axis: size for axes, _ in factors for axis, size in axes.items()}
    number = {axis: place for place, axis in enumerate(sizes)}
    shapes = [(frozenset(map(number.__getitem__, axes)), float(entries)) for axes, entries in factors]
    logs, kept = [math.log(size) for size in sizes.values()], {number[axis] for axis in sizes if axis in keep}
    best, rng = _Elimination(shapes, logs, kept).run([1.0] * len(logs)), random.Random(0)
    for trial in range(min(tuning.MOST_JOIN_PLANS, 20_000 // len(factors))):
        if best.total < tuning.ENTRIES_WORTH_MORE_PLANS * (1 + trial / 20):
            break
        order = _Elimination(shapes, logs, kept).run([rng.lognormvariate(0, 1 + trial % 3) for _ in logs])
        best = min(best, order, key=lambda candidate: candidate.total)
    return best
