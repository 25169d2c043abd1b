"""The order in which to contract factors, and its cost, known before anything is allocated."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import opt_einsum

from causal_pp.inference import tuning

Axes = tuple[Any, ...]


class Contraction(NamedTuple):
    """Contract two operands into one with these axes. Results are numbered after the inputs."""

    left: int
    right: int
    axes: Axes


@dataclass(frozen=True)
class Order:
    """Steps, with their multiply-adds and their largest result, in cells and in axes."""

    steps: tuple[Contraction, ...]
    work: int
    largest: int
    width: int


def volume(axes: Iterable[Hashable], sizes: Mapping[Any, int]) -> int:
    """The number of cells in a table over these axes."""
    return math.prod(map(sizes.__getitem__, axes))


def _priced(
    pairs: Iterable[Sequence[int]],
    inputs: Sequence[Axes],
    keep: Collection[Any],
    sizes: Mapping[Any, int],
    most: float = math.inf,
) -> Order:
    operands, steps = list(inputs), []
    uses = Counter(itertools.chain(*inputs, keep))
    work = largest = width = 0
    for left, right in pairs:
        joined = dict.fromkeys(operands[left], True)
        for axis in operands[right]:
            uses[axis] -= axis in joined
            joined[axis] = True
        axes = tuple([axis for axis in joined if uses[axis] > 1])
        operands.append(axes)
        steps.append(Contraction(left, right, axes))
        work += (cells := volume(joined, sizes))
        if work > most:
            break
        if cells > largest:
            largest = max(largest, volume(axes, sizes))
        width = max(width, len(joined) - 1)
    return Order(tuple(steps), work, largest, width)


def _greedy_pairs(inputs: Sequence[Axes], keep: Collection[Any], sizes: Mapping[Any, int]) -> list[Any]:
    scopes = [frozenset(axes) for axes in inputs]
    path = opt_einsum.paths.ssa_greedy_optimize(scopes, frozenset(keep), dict(sizes))
    return [pair for pair in path if len(pair) == 2]


def _elimination_order(
    inputs: Sequence[Axes], keep: Collection[Any], sizes: Mapping[Any, int], by_fill: bool
) -> list[Any]:
    """Next take the variable with the least fill, or with the smallest bucket."""
    near: dict[Any, set[Any]] = {axis: set() for axis in sizes}
    for axes in inputs:
        for axis in axes:
            near[axis].update(axes)

    def score(axis: Any) -> tuple[float, int, Any]:
        around = near[axis]
        if len(around) >= tuning.MOST_NEIGHBOURS_SCORED:
            return math.inf, len(around), axis
        fill = sum([len(around - near[other]) for other in around]) if by_fill else 0
        return fill, volume(around, sizes), axis

    scores = {axis: score(axis) for axis in sizes if axis not in keep}
    queue, order = sorted(scores.values()), []
    while scores:
        entry = heapq.heappop(queue)
        axis = entry[2]
        if scores.get(axis) is entry:
            order.append(axis)
            del scores[axis]
            around = near[axis] - {axis}
            for other in around:
                near[other] |= around
                near[other].remove(axis)
            for other in around & scores.keys():
                scores[other] = entry = score(other)
                heapq.heappush(queue, entry)
    return order


def _elimination_pairs(
    inputs: Sequence[Axes], keep: Collection[Any], sizes: Mapping[Any, int], by_fill: bool
) -> list[tuple[int, int]]:
    """Bucket elimination: a factor waits in the bucket of its first variable to go, and small ones join first."""
    order = _elimination_order(inputs, keep, sizes, by_fill)
    last = len(order)
    turn = dict.fromkeys(keep, last) | {axis: place for place, axis in enumerate(order)}
    buckets: list[list[tuple[int, int, Collection[Any]]]] = [[] for _ in range(last + 1)]
    pairs: list[tuple[int, int]] = []

    def put(number: int, axes: Collection[Any]) -> None:
        buckets[min(map(turn.__getitem__, axes)) if axes else last].append((volume(axes, sizes), number, axes))

    for number, axes in enumerate(inputs):
        put(number, axes)
    for place, bucket in enumerate(buckets):
        (_, joined, first), *rest = sorted(bucket)
        scope = set(first)
        for _, number, others in rest:
            pairs.append((joined, number))
            joined = len(inputs) + len(pairs) - 1
            scope.update(others)
        if place < last:
            scope.remove(order[place])
            put(joined, scope)
    return pairs


@lru_cache(maxsize=512)
def _best_order(inputs: tuple[Axes, ...], keep: Axes, dimensions: tuple[int, ...], repeats: int) -> Order:
    sizes, kept = dict(enumerate(dimensions)), frozenset(keep)
    best = _priced(_elimination_pairs(inputs, kept, sizes, by_fill=False), inputs, kept, sizes)
    if best.work * (1 + repeats) < tuning.WORK_WORTH_MORE_PLANS:
        return best
    rivals = [_elimination_pairs(inputs, kept, sizes, by_fill=True)]
    if all(inputs) and len(inputs) < 500:
        rivals.append(_greedy_pairs(inputs, kept, sizes))
    return min([best, *(_priced(pairs, inputs, kept, sizes) for pairs in rivals)], key=lambda o: o.work)


def find_order(inputs: Sequence[Axes], keep: Collection[Any], sizes: Mapping[Any, int], repeats: int = 1) -> Order:
    """A cheap order that sums out all axes but `keep`, from two or more inputs.

    `repeats` says how often it will run again, and so how much planning it deserves. Axes are numbered
    by first appearance, so that the order never depends on how their names hash.
    """
    if not repeats:  # For a small network, sweeping from its last factor to its first beats any planning.
        count, most = len(inputs), tuning.CELLS_WORTH_A_PLAN * len(inputs)
        sweep = _priced(
            zip(range(count - 1, 2 * count), range(count - 2, -1, -1), strict=False), inputs, keep, sizes, most
        )
        if sweep.work <= most:
            return sweep
    names = list(dict.fromkeys(itertools.chain(*inputs)))
    number = {axis: position for position, axis in enumerate(names)}
    order = _best_order(
        tuple([tuple(map(number.__getitem__, axes)) for axes in inputs]),
        tuple(number[axis] for axis in names if axis in keep),
        tuple(sizes[axis] for axis in names),
        repeats,
    )
    steps = tuple([Contraction(left, right, tuple(map(names.__getitem__, axes))) for left, right, axes in order.steps])
    return Order(steps, order.work, order.largest, order.width)
