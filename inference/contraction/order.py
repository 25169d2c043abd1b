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
Pair = tuple[int, int]  # Two operands to contract. Results are numbered after the inputs.


class Contraction(NamedTuple):
    """Contract a pair of operands into one with these axes."""

    left: int
    right: int
    axes: Axes


@dataclass(frozen=True)
class Order:
    """The steps of a contraction, and their cost."""

    steps: tuple[Contraction, ...]
    work: int  # Multiply-adds.
    largest: int  # Cells in the largest result.
    width: int  # The most axes in one step, less 1, as in a treewidth.


def volume(axes: Iterable[Hashable], sizes: Mapping[Any, int]) -> int:
    """The number of cells in a table over these axes."""
    return math.prod(map(sizes.__getitem__, axes))


def _priced(
    pairs: Iterable[Pair],
    inputs: Sequence[Axes],
    keep: Collection[Any],
    sizes: Mapping[Any, int],
    most_work: float = math.inf,
) -> Order:
    """The order that contracts these pairs, each axis summed out at its last use. It breaks off past `most_work`."""
    operands = list(inputs)
    uses = Counter(itertools.chain(*inputs, keep))
    steps = []
    work = largest = width = 0
    for left, right in pairs:
        joined = dict.fromkeys(operands[left])
        for axis in operands[right]:
            if axis in joined:
                uses[axis] -= 1
            else:
                joined[axis] = None
        axes = tuple([axis for axis in joined if uses[axis] > 1])
        operands.append(axes)
        steps.append(Contraction(left, right, axes))
        cells = volume(joined, sizes)
        work += cells
        if work > most_work:
            break
        if cells > largest:  # Otherwise the result, which has no more cells, cannot be the largest.
            largest = max(largest, volume(axes, sizes))
        width = max(width, len(joined) - 1)
    return Order(tuple(steps), work, largest, width)


def _sweep_pairs(count: int) -> Iterable[Pair]:
    """Multiply the inputs into the last one, from the last but one to the first."""
    products = itertools.count(count - 1)
    return zip(products, reversed(range(count - 1)), strict=False)


def _greedy_pairs(inputs: Sequence[Axes], keep: Collection[Any], sizes: Mapping[Any, int]) -> list[Any]:
    scopes = [frozenset(axes) for axes in inputs]
    path = opt_einsum.paths.ssa_greedy_optimize(scopes, frozenset(keep), dict(sizes))
    return [step for step in path if len(step) == 2]


def _elimination_order(
    inputs: Sequence[Axes], keep: Collection[Any], sizes: Mapping[Any, int], by_fill: bool
) -> list[Any]:
    """The min-fill heuristic, or else min-weight: next eliminate the variable with the smallest bucket."""
    neighbours: dict[Any, set[Any]] = {axis: set() for axis in sizes}  # Each axis is among its own.
    for axes in inputs:
        for axis in axes:
            neighbours[axis].update(axes)

    def score(axis: Any) -> tuple[float, int, Any]:
        bucket = neighbours[axis]
        if len(bucket) >= tuning.MOST_NEIGHBOURS_SCORED:
            return math.inf, len(bucket), axis
        fill = 0
        if by_fill:
            for other in bucket:
                fill += len(bucket - neighbours[other])
        return fill, volume(bucket, sizes), axis

    scores = {axis: score(axis) for axis in sizes if axis not in keep}
    queue = sorted(scores.values())
    order = []
    while scores:
        entry = heapq.heappop(queue)
        _, _, axis = entry
        if scores.get(axis) is not entry:  # The axis was scored again after this entry was queued.
            continue
        order.append(axis)
        del scores[axis]
        clique = neighbours[axis] - {axis}
        for other in clique:
            neighbours[other] |= clique
            neighbours[other].remove(axis)
        for other in clique & scores.keys():
            scores[other] = score(other)
            heapq.heappush(queue, scores[other])
    return order


def _elimination_pairs(
    inputs: Sequence[Axes], keep: Collection[Any], sizes: Mapping[Any, int], by_fill: bool
) -> list[Pair]:
    """Bucket elimination: a factor waits in the bucket of its first variable to go, and small ones join first."""
    order = _elimination_order(inputs, keep, sizes, by_fill)
    last = len(order)  # The bucket of the factors that have nothing left to sum out.
    bucket_of = dict.fromkeys(keep, last) | {axis: place for place, axis in enumerate(order)}
    buckets: list[list[tuple[int, int, Collection[Any]]]] = [[] for _ in range(last + 1)]

    def put(operand: int, axes: Collection[Any]) -> None:
        place = min(map(bucket_of.__getitem__, axes)) if axes else last
        buckets[place].append((volume(axes, sizes), operand, axes))

    for operand, axes in enumerate(inputs):
        put(operand, axes)
    pairs: list[Pair] = []
    for place, bucket in enumerate(buckets):
        smallest, *others = sorted(bucket)
        _, product, first_axes = smallest
        scope = set(first_axes)
        for _, operand, other_axes in others:
            pairs.append((product, operand))
            product = len(inputs) + len(pairs) - 1
            scope.update(other_axes)
        if place < last:
            scope.remove(order[place])
            put(product, scope)
    return pairs


@lru_cache(maxsize=tuning.ORDERS_KEPT)
def _best_order(inputs: tuple[Axes, ...], keep: Axes, dimensions: tuple[int, ...], repeats: int) -> Order:
    """The cheapest order of those that the work deserves. Axes are indices into `dimensions`."""
    sizes = dict(enumerate(dimensions))
    kept = frozenset(keep)
    best = _priced(_elimination_pairs(inputs, kept, sizes, by_fill=False), inputs, kept, sizes)
    if best.work * (1 + repeats) < tuning.WORK_WORTH_MORE_PLANS:
        return best
    rivals = [_elimination_pairs(inputs, kept, sizes, by_fill=True)]
    if all(inputs) and len(inputs) < tuning.FACTORS_TOO_MANY_FOR_GREEDY:
        rivals.append(_greedy_pairs(inputs, kept, sizes))
    for pairs in rivals:
        rival = _priced(pairs, inputs, kept, sizes)
        if rival.work < best.work:
            best = rival
    return best


def find_order(inputs: Sequence[Axes], keep: Collection[Any], sizes: Mapping[Any, int], repeats: int = 1) -> Order:
    """A cheap order that sums out all axes but `keep`, from two or more inputs.

    `repeats` says how often it will run again, and so how much planning it deserves. Axes are numbered
    by first appearance, so that the order never depends on how their names hash.
    """
    if not repeats:  # For a small network, sweeping from its last factor to its first beats any planning.
        most_work = tuning.CELLS_WORTH_A_PLAN * len(inputs)
        sweep = _priced(_sweep_pairs(len(inputs)), inputs, keep, sizes, most_work)
        if sweep.work <= most_work:
            return sweep

    names = list(dict.fromkeys(itertools.chain(*inputs)))
    numbers = {axis: position for position, axis in enumerate(names)}
    numbered_inputs = [tuple(map(numbers.__getitem__, axes)) for axes in inputs]
    numbered_keep = [numbers[axis] for axis in names if axis in keep]
    dimensions = [sizes[axis] for axis in names]
    order = _best_order(tuple(numbered_inputs), tuple(numbered_keep), tuple(dimensions), repeats)

    steps = []
    for left, right, axes in order.steps:
        steps.append(Contraction(left, right, tuple(map(names.__getitem__, axes))))
    return Order(tuple(steps), order.work, order.largest, order.width)
