"""Plan a block's likelihood as a tree of pairwise contractions over its unknown variables.

A contraction that depends on few columns has few distinct values, so it runs once for each of
those, and the rows share the result. The others run row by row. A plan does not depend on the
latents' cardinalities, so one plan serves the whole search.
"""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from causal_pp.inference import limits, tuning
from causal_pp.inference.contraction.order import find_order, volume
from causal_pp.inference.counts import Array, group
from causal_pp.inference.errors import TooLargeError, listing
from causal_pp.inference.likelihood.block import Block, Layout


@dataclass(frozen=True, eq=False)
class PlanNode:
    """A tensor over unknown variables, for each distinct value of the columns below it.

    A leaf is a table (`family`), the evidence in an incomplete column (`evidence`), or the number
    1. `numbers` gives each row's distinct value and `examples` a row for each. They are None where
    the node is computed row by row.
    """

    axes: tuple[str, ...]
    numbers: Array | None
    examples: Array | None
    depth: int = 1
    operands: tuple[int, ...] = ()
    family: str | None = None
    evidence: str | None = None


@dataclass(frozen=True, eq=False)
class Piece:
    """Some of a block's rows, and their tree. Operands precede results, and the root is last."""

    rows: Array
    nodes: tuple[PlanNode, ...]

    def work(self, sizes: Mapping[str, int]) -> int:
        """The vector multiply-adds of one forward pass."""
        return sum(
            volume({axis for operand in node.operands for axis in self.nodes[operand].axes}, sizes)
            * len(self.rows if node.examples is None else node.examples)
            for node in self.nodes
            if node.operands
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """Pieces, dealt into shards that threads can run at once. The data alone decide the split."""

    shards: tuple[tuple[Piece, ...], ...]

    @property
    def pieces(self) -> list[Piece]:
        """All pieces, shard by shard."""
        return [piece for shard in self.shards for piece in shard]

    def work(self, sizes: Mapping[str, int]) -> int:
        """The vector multiply-adds of one forward pass. The gradient costs twice as many again."""
        return sum(piece.work(sizes) for piece in self.pieces)

    def largest(self, sizes: Mapping[str, int]) -> int:
        """The most cells that one row's intermediate results take."""
        return max(sum(volume(node.axes, sizes) for node in piece.nodes if node.operands) for piece in self.pieces)


def _open_variables(block: Block, rows: Array) -> list[str]:
    columns = block.rows.columns
    gaps = [name for name in columns if name in block.unknown and columns[name][rows].min() < 0]
    return [*block.hidden, *gaps]


def _scopes(block: Block, opened: Sequence[str]) -> list[tuple[str, ...]]:
    unknown = set(opened)
    return [tuple(v for v in block.free_axes(child) if v in unknown) for child in block.parents]


def _row_work(block: Block, rows: Array, sizes: Mapping[str, int]) -> int:
    return find_order([*_scopes(block, _open_variables(block, rows)), ()], (), sizes).work


def _total_work(block: Block, groups: Sequence[Array], sizes: Mapping[str, int]) -> int:
    return sum(len(rows) * _row_work(block, rows, sizes) for rows in groups)


def _leaves(block: Block, rows: Array) -> list[PlanNode]:
    opened, here = _open_variables(block, rows), block.rows.take(rows)
    leaves = []
    for child, axes in zip(block.parents, _scopes(block, opened), strict=True):
        shown = [name for name in (*block.parents[child], child) if name not in axes]
        leaves.append(PlanNode(axes, *group(here.coded(shown), len(rows)), family=child))
    for name in opened[len(block.hidden) :]:
        leaves.append(PlanNode((name,), *group(here.coded([name]), len(rows)), depth=0, evidence=name))
    if len(leaves) == 1:
        leaves.append(PlanNode((), *group([], len(rows)), depth=0))
    return leaves


def _share(nodes: list[PlanNode], rows: int, sizes: Mapping[str, int], step_work: float) -> list[int]:
    """Append the contractions that are cheaper once per distinct value. Returns what is left."""
    live = set(range(len(nodes)))
    uses = Counter(axis for node in nodes for axis in node.axes)
    holders = {axis: [n for n in sorted(live) if axis in nodes[n].axes] for axis in uses}
    queue: list[tuple[int, int, int, int, PlanNode]] = []
    tickets, most_cells = itertools.count(), min(tuning.MOST_SHARED_CELLS, tuning.SHARED_CELLS_IN_ALL / len(nodes))

    def kept_axes(a: PlanNode, b: PlanNode) -> tuple[str, ...]:
        both = a.axes + b.axes
        return tuple(axis for axis in dict.fromkeys(both) if uses[axis] > both.count(axis))

    def consider(left: int, right: int) -> None:
        a, b = nodes[left], nodes[right]
        assert a.numbers is not None and a.examples is not None
        assert b.numbers is not None and b.examples is not None
        axes = kept_axes(a, b)
        cells, joined = volume(axes, sizes), volume({*a.axes, *b.axes}, sizes)
        affordable = 0.5 * rows * min(joined, step_work) / joined
        if min(len(a.examples), len(b.examples)) > 1:
            affordable = min(affordable, most_cells / cells)
        grows = cells > max(volume(a.axes, sizes), volume(b.axes, sizes))
        if grows or a.depth + b.depth > tuning.MOST_SHARED_DEPTH or max(len(a.examples), len(b.examples)) > affordable:
            return
        numbers, examples = group([(a.numbers, len(a.examples)), (b.numbers, len(b.examples))], rows)
        if len(examples) <= affordable:
            merged = PlanNode(axes, numbers, examples, a.depth + b.depth, (left, right))
            heapq.heappush(queue, (len(examples) * joined, next(tickets), left, right, merged))

    def consider_neighbours(number: int) -> None:
        # Only a few holders of each axis, or a latent with many children would cost their square.
        nearby = ([n for n in holders[axis] if n in live and n < number][-3:] for axis in nodes[number].axes)
        for other in sorted(set().union(*nearby)):
            consider(other, number)

    for number in sorted(live):
        consider_neighbours(number)
    while queue:
        *_, left, right, merged = heapq.heappop(queue)
        if left in live and right in live and len(live) > 2:
            uses.subtract(nodes[left].axes + nodes[right].axes)
            uses.update(merged.axes)
            live ^= {left, right, len(nodes)}
            for axis in merged.axes:
                holders[axis].append(len(nodes))
            nodes.append(merged)
            consider_neighbours(len(nodes) - 1)
    return sorted(live)


def _plan_piece(block: Block, rows: Array, sizes: Mapping[str, int]) -> Piece:
    nodes = _leaves(block, rows)
    live = list(range(len(nodes)))
    if len(rows) >= tuning.FEWEST_ROWS_TO_SHARE:
        unshared = find_order([node.axes for node in nodes], (), sizes)
        live = _share(nodes, len(rows), sizes, unshared.work / len(unshared.steps))
    for step in find_order([nodes[number].axes for number in live], (), sizes, len(rows) * 100).steps:
        live.append(len(nodes))
        nodes.append(PlanNode(step.axes, None, None, operands=(live[step.left], live[step.right])))
    return Piece(rows, tuple(nodes))


def _groups_by_gaps(block: Block, everything: Array, sizes: Mapping[str, int]) -> list[Array]:
    """Group rows so that each group sums over few columns besides its own rows' missing ones."""
    gaps = [(codes < 0, 2) for name, codes in block.rows.columns.items() if name in block.unknown]
    if not gaps:
        return [everything]
    patterns, _ = group(gaps, len(block.rows))
    overhead = tuning.WORK_PER_FAMILY_PLANNED * len(block.parents)
    least = find_order([*_scopes(block, block.hidden), ()], (), sizes).work
    complete = ~np.any([gap for gap, _ in gaps], axis=0)[everything]
    groups, waiting = [everything[complete]], [everything[~complete]] * (not complete.all())
    while waiting:
        rows = waiting.pop()
        kinds, work = np.unique(patterns[rows]), _row_work(block, rows, sizes)
        if len(kinds) > 1 and work * len(rows) > overhead:
            lower = patterns[rows] <= min(np.median(patterns[rows]), kinds[-2])
            halves = [rows[lower], rows[~lower]]
            pays = _total_work(block, halves, sizes) + overhead < tuning.WORTH_A_SPLIT * work * len(rows)
            # A split that saves little still opens the way to others, where the work is far above the least.
            if work > 40 * least or (pays and len(groups) < limits.GROUPS_OF_BLANKS // 8):
                waiting += halves
                continue
        groups.append(rows)
        if len(groups) > limits.GROUPS_OF_BLANKS:
            raise TooLargeError(
                f"The missing cells of {listing(sorted(block.rows.incomplete))} tie too many variables "
                "together to be summed out. Leave sparse variables out of the diagram, or pass missing='drop'."
            )
    return [rows for rows in groups if len(rows)]


def plan_block(block: Block, sizes: Mapping[str, int], subset: Array | None = None) -> Plan:
    """Plan the likelihood of a block's rows, or of some, for hidden variables of about these sizes."""
    groups = _groups_by_gaps(block, np.arange(len(block.rows)) if subset is None else subset, sizes)
    work = _total_work(block, groups, sizes)
    wanted = min(
        work // tuning.WORK_PER_SHARD, max(2, sum(map(len, groups)) // tuning.ROWS_PER_SHARD), tuning.MOST_SHARDS
    )
    count = 2 ** (max(wanted, 1).bit_length() - 1)
    shards: list[list[Piece]] = [[] for _ in range(count)]
    loads = [0] * count
    for rows in groups:
        for part in np.array_split(rows, count if len(rows) >= 32 * count else 1):
            piece, lightest = _plan_piece(block, part, sizes), loads.index(min(loads))
            shards[lightest].append(piece)
            loads[lightest] += piece.work(sizes)
    return Plan(tuple(tuple(shard) for shard in shards if shard))


def _require_within_limits(block: Block, cells: int, work: int, passes: int) -> None:
    if cells > limits.BLOCK_VECTORS or work * passes > limits.FIT_WORK:
        raise TooLargeError(
            f"The district of {listing(name for name in block.parents if name not in block.hidden)} is too large: "
            f"summing over {listing(sorted(block.unknown))} takes {cells * 64 / 1e9:.2g} GB, and {work:.1e} operations "
            f"in each pass over its {len(block.rows):,} distinct rows. The limits are "
            f"{limits.BLOCK_VECTORS * 64 / 1e9:.2g} GB and "
            f"{limits.FIT_WORK / passes:.0e}. It shrinks with fewer <-> edges or one declared latent in their place, "
            "fewer latent_states, coarser variables, fewer parents or fewer missing cells."
        )


def require_affordable(layout: Layout, plan: Plan, passes: int) -> None:
    """Refuse so many passes over a plan if they are past the limits, before anything is allocated."""
    cells = (layout.size + 8 * plan.largest(layout.sizes)) * len(plan.shards)
    _require_within_limits(layout.block, cells, plan.work(layout.sizes), passes)


def require_feasible(block: Block, hidden_sizes: Mapping[str, int], passes: int) -> None:
    """Refuse a block whose latents alone are past the limits, before any block is planned or fitted."""
    order = find_order([*_scopes(block, block.hidden), ()], (), hidden_sizes, len(block.rows))
    _require_within_limits(block, 8 * order.largest, order.work * len(block.rows) // 2, passes)
