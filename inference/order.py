"""The order in which to contract factors, and its cost, known before anything is allocated."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import opt_einsum

Axes = tuple[Any, ...]
_CELLS_WORTH_A_PLAN = 1000  # For each factor.
_WORTH_A_SECOND_LOOK = 400_000


@dataclass(frozen=True)
class Step:
    """Contract two operands into one with these axes. Results are numbered after the inputs."""

    left: int
    right: int
    axes: Axes


@dataclass(frozen=True)
class Order:
    """Steps, with their multiply-adds and their largest result, in cells and in axes."""

    steps: tuple[Step, ...]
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
        steps.append(Step(left, right, axes))
        work += volume(joined, sizes)
        if work > most:
            break
        largest, width = max(largest, volume(axes, sizes)), max(width, len(joined) - 1)
    return Order(tuple(steps), work, largest, width)


def _greedy_pairs(inputs: Sequence[Axes], keep: Collection[Any], sizes: Mapping[Any, int]) -> list[Any]:
    scopes = [frozenset(axes) for axes in inputs]
    path = opt_einsum.paths.ssa_greedy_optimize(scopes, frozenset(keep), dict(sizes))
    return [pair for pair in path if len(pair) == 2]


def _elimination_pairs(
    inputs: Sequence[Axes], keep: Collection[Any], sizes: Mapping[Any, int], by_fill: bool
) -> list[tuple[int, int]]:
    """Bucket elimination, next taking the variable with the least fill or the smallest bucket."""
    scopes = {number: set(axes) for number, axes in enumerate(inputs)}
    holders: dict[Any, set[int]] = {axis: set() for axis in sizes}
    near: dict[Any, set[Any]] = {axis: set() for axis in sizes}
    for number, scope in scopes.items():
        for axis in scope:
            holders[axis].add(number)
            near[axis] |= scope
    logs = {axis: math.log(size) for axis, size in sizes.items()}
    pairs: list[tuple[int, int]] = []

    def score(axis: Any) -> tuple[float, float, Any]:
        around = near[axis]
        fill = sum(len(around - near[other]) for other in around) if by_fill and len(around) < 64 else 0
        return (fill if len(around) < 64 else math.inf), round(sum(logs[a] for a in around), 9), axis

    def join(numbers: Iterable[int]) -> int:
        first, *rest = sorted(numbers, key=lambda number: (volume(scopes[number], sizes), number))
        for number in rest:
            merged = len(inputs) + len(pairs)
            pairs.append((first, number))
            scopes[merged] = scopes.pop(first) | scopes.pop(number)
            for axis in scopes[merged]:
                holders[axis] -= {first, number}
                holders[axis].add(merged)
            first = merged
        return first

    scores = {axis: score(axis) for axis in sizes if axis not in keep}
    queue = sorted(scores.values())
    while queue:
        entry = heapq.heappop(queue)
        axis = entry[2]
        if scores.get(axis) != entry:
            continue
        del scores[axis]
        scopes[join(holders[axis])].discard(axis)
        around = near.pop(axis) - {axis}
        for other in around:
            near[other] = (near[other] | around) - {axis}
        for other in around & scores.keys():
            scores[other] = score(other)
            heapq.heappush(queue, scores[other])
    join(list(scopes))
    return pairs


@lru_cache(maxsize=512)
def _best_order(inputs: tuple[Axes, ...], keep: Axes, dimensions: tuple[int, ...], repeats: int) -> Order:
    sizes, kept = dict(enumerate(dimensions)), frozenset(keep)
    best = _priced(_elimination_pairs(inputs, kept, sizes, by_fill=False), inputs, kept, sizes)
    if best.work * (1 + repeats) < _WORTH_A_SECOND_LOOK:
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
        count, most = len(inputs), _CELLS_WORTH_A_PLAN * len(inputs)
        sweep = _priced(
            zip(range(count - 1, 2 * count), range(count - 2, -1, -1), strict=False), inputs, keep, sizes, most
        )
        if sweep.work <= most:
            return sweep
    names = list(dict.fromkeys(axis for axes in inputs for axis in axes))
    number = {axis: position for position, axis in enumerate(names)}
    order = _best_order(
        tuple(tuple(number[axis] for axis in axes) for axes in inputs),
        tuple(number[axis] for axis in names if axis in keep),
        tuple(sizes[axis] for axis in names),
        repeats,
    )
    steps = tuple(Step(s.left, s.right, tuple(names[axis] for axis in s.axes)) for s in order.steps)
    return Order(steps, order.work, order.largest, order.width)
