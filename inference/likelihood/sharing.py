"""Find the contractions that rows can share.

A contraction that depends on few columns has few distinct values, so it can run once for each of
those. Such contractions are merged greedily, the cheapest first.
"""

from __future__ import annotations

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from causal_pp.inference import tuning
from causal_pp.inference.contraction.order import find_order, volume
from causal_pp.inference.counts import group
from causal_pp.inference.likelihood.tree import PlanNode


def share(leaves: Sequence[PlanNode], rows: int, sizes: Mapping[str, int]) -> tuple[list[PlanNode], list[int]]:
    """The leaves followed by the shared contractions, and the numbers of the nodes that are left to contract."""
    if rows < tuning.FEWEST_ROWS_TO_SHARE:
        return list(leaves), list(range(len(leaves)))
    merger = _Merger(leaves, rows, sizes)
    merger.run()
    return merger.nodes, sorted(merger.live)


class _Merger:
    """The state of the greedy search. `live` holds the nodes that are no other's operand yet."""

    def __init__(self, leaves: Sequence[PlanNode], rows: int, sizes: Mapping[str, int]) -> None:
        self.nodes = list(leaves)
        self.rows = rows
        self.sizes = sizes
        self.live = set(range(len(leaves)))

        self.holders: dict[str, list[int]] = defaultdict(list)  # The nodes that have each axis, in order.
        for number, leaf in enumerate(leaves):
            for axis in leaf.axes:
                self.holders[axis].append(number)
        self.uses = Counter({axis: len(holders) for axis, holders in self.holders.items()})  # The live ones.

        unshared = find_order([leaf.axes for leaf in leaves], (), sizes)
        self.mean_step_work = unshared.work / len(unshared.steps)
        self.most_cells = min(tuning.MOST_SHARED_CELLS, tuning.SHARED_CELLS_IN_ALL / len(leaves))

        self.candidates: list[tuple[int, int, PlanNode]] = []  # A heap by work, and then by arrival.
        self.arrivals = itertools.count()

    def run(self) -> None:
        for number in range(len(self.nodes)):
            self.propose_neighbours(number)
        # The root is computed row by row, so two nodes must be left.
        while self.candidates and len(self.live) > 2:
            _, _, merged = heapq.heappop(self.candidates)
            if self.live.issuperset(merged.operands):
                self.accept(merged)

    def accept(self, merged: PlanNode) -> None:
        for operand in merged.operands:
            self.live.remove(operand)
            self.uses.subtract(self.nodes[operand].axes)
        number = len(self.nodes)
        self.nodes.append(merged)
        self.live.add(number)
        self.uses.update(merged.axes)
        for axis in merged.axes:
            self.holders[axis].append(number)
        self.propose_neighbours(number)

    def propose_neighbours(self, number: int) -> None:
        """Pair a node with the last few live nodes before it, on each of its axes."""
        neighbours = set()
        live = self.live
        for axis in self.nodes[number].axes:
            earlier = [other for other in self.holders[axis] if other in live and other < number]
            neighbours.update(earlier[-tuning.NEIGHBOURS_TRIED_FOR_SHARING :])
        for other in sorted(neighbours):
            self.propose(other, number)

    def propose(self, left: int, right: int) -> None:
        """Queue the contraction of two nodes, if it is small, shallow, and has few distinct values."""
        a = self.nodes[left]
        b = self.nodes[right]
        assert a.numbers is not None and a.examples is not None
        assert b.numbers is not None and b.examples is not None
        depth = a.depth + b.depth
        if depth > tuning.MOST_SHARED_DEPTH:
            return
        both = a.axes + b.axes
        joined = dict.fromkeys(both)
        axes = tuple(axis for axis in joined if self.uses[axis] > both.count(axis))
        cells = volume(axes, self.sizes)
        if cells > max(volume(a.axes, self.sizes), volume(b.axes, self.sizes)):
            return

        # Sharing replaces one step in every row. An order of the rows' own might have found a cheaper step.
        work_per_value = volume(joined, self.sizes)
        work_per_row = min(work_per_value, self.mean_step_work)
        most_values = tuning.MOST_SHARED_WORK * self.rows * work_per_row / work_per_value
        a_values = len(a.examples)
        b_values = len(b.examples)
        if a_values > 1 and b_values > 1:  # Otherwise the result takes no more room than an operand.
            most_values = min(most_values, self.most_cells / cells)
        if max(a_values, b_values) > most_values:
            return
        numbers, examples = group([(a.numbers, a_values), (b.numbers, b_values)], self.rows)
        if len(examples) <= most_values:
            merged = PlanNode(axes, numbers, examples, depth, operands=(left, right))
            heapq.heappush(self.candidates, (len(examples) * work_per_value, next(self.arrivals), merged))
