"""Plan a block's likelihood: group its rows, give each group a tree of contractions, and deal them to threads.

Some contractions are shared between rows, and the others run row by row. A plan does not depend on
the latents' cardinalities, so one plan serves the whole search.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from causal_pp.inference import limits, tuning
from causal_pp.inference.contraction.order import Order, find_order
from causal_pp.inference.counts import Array, group
from causal_pp.inference.errors import TooLargeError, listing
from causal_pp.inference.likelihood.block import Block, Layout
from causal_pp.inference.likelihood.sharing import share
from causal_pp.inference.likelihood.simd.lanes import LANES
from causal_pp.inference.likelihood.tree import Piece, PlanNode

_VECTOR_BYTES = 4 * LANES  # In single precision, which large blocks run in.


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
        return max(piece.intermediate_cells(sizes) for piece in self.pieces)


def plan_block(block: Block, sizes: Mapping[str, int], subset: Array | None = None) -> Plan:
    """Plan the likelihood of a block's rows, or of some, for hidden variables of about these sizes."""
    if subset is None:
        subset = np.arange(len(block.rows))
    groups = _groups_by_gaps(block, subset, sizes)
    shard_count = _shard_count(len(subset), _total_work(block, groups, sizes))

    shards: list[list[Piece]] = [[] for _ in range(shard_count)]
    loads = [0] * shard_count
    for rows in groups:
        parts = [rows]
        if len(rows) >= tuning.FEWEST_ROWS_PER_PIECE * shard_count:
            parts = np.array_split(rows, shard_count)
        for part in parts:
            piece = _plan_piece(block, part, sizes)
            lightest = loads.index(min(loads))
            shards[lightest].append(piece)
            loads[lightest] += piece.work(sizes)
    return Plan(tuple(tuple(shard) for shard in shards if shard))


def _shard_count(rows: int, work: int) -> int:
    """A power of two, so that the usual numbers of cores get equal shares."""
    by_work = work // tuning.WORK_PER_SHARD
    by_rows = max(2, rows // tuning.ROWS_PER_SHARD)
    wanted = max(min(by_work, by_rows, tuning.MOST_SHARDS), 1)
    return 2 ** (wanted.bit_length() - 1)


def _columns_with_gaps(block: Block, rows: Array) -> list[str]:
    """The columns that have a missing cell in these rows."""
    return [name for name, codes in block.rows.columns.items() if name in block.unknown and codes[rows].min() < 0]


def _scopes(block: Block, with_gaps: Sequence[str]) -> list[tuple[str, ...]]:
    """The axes of each family's table that are summed over: the hidden ones, and those with gaps."""
    summed = {*block.hidden, *with_gaps}
    scopes = []
    for child in block.parents:
        scopes.append(tuple(name for name in block.free_axes(child) if name in summed))
    return scopes


def _row_order(block: Block, with_gaps: Sequence[str], sizes: Mapping[str, int], repeats: int = 1) -> Order:
    """The order of one row, with nothing shared. A scalar is added, since an order needs two inputs."""
    return find_order([*_scopes(block, with_gaps), ()], (), sizes, repeats)


def _row_work(block: Block, rows: Array, sizes: Mapping[str, int]) -> int:
    """The work of each row in a group."""
    return _row_order(block, _columns_with_gaps(block, rows), sizes).work


def _total_work(block: Block, groups: Sequence[Array], sizes: Mapping[str, int]) -> int:
    return sum(len(rows) * _row_work(block, rows, sizes) for rows in groups)


def _leaves(block: Block, rows: Array) -> list[PlanNode]:
    """A leaf for each table and for each column with gaps, and at least two."""
    with_gaps = _columns_with_gaps(block, rows)
    counts = block.rows.take(rows)

    def distinct_values(names: Sequence[str]) -> tuple[Array, Array]:
        return group(counts.coded(names), len(rows))

    leaves = []
    for child, axes in zip(block.parents, _scopes(block, with_gaps), strict=True):
        shown = [name for name in (*block.parents[child], child) if name not in axes]
        leaves.append(PlanNode(axes, *distinct_values(shown), family=child))
    for name in with_gaps:
        leaves.append(PlanNode((name,), *distinct_values([name]), depth=0, evidence=name))
    if len(leaves) == 1:
        leaves.append(PlanNode((), *distinct_values([]), depth=0))
    return leaves


def _plan_piece(block: Block, rows: Array, sizes: Mapping[str, int]) -> Piece:
    # `operands` gives the node behind each operand of the order, first its inputs and then its results.
    nodes, operands = share(_leaves(block, rows), len(rows), sizes)
    scopes = [nodes[number].axes for number in operands]
    order = find_order(scopes, (), sizes, repeats=len(rows) * tuning.PASSES_PLANNED_FOR)
    for step in order.steps:
        pair = (operands[step.left], operands[step.right])
        operands.append(len(nodes))
        nodes.append(PlanNode(step.axes, numbers=None, examples=None, operands=pair))
    return Piece(rows, tuple(nodes))


def _halves(rows: Array, patterns: Array) -> list[Array]:
    """Split rows of two or more patterns of gaps at their median pattern, so that neither part is empty."""
    own = patterns[rows]
    last_but_one = own[own < own.max()].max()
    is_lower = own <= min(np.median(own), last_but_one)
    return [rows[is_lower], rows[~is_lower]]


def _groups_by_gaps(block: Block, subset: Array, sizes: Mapping[str, int]) -> list[Array]:
    """Group rows so that each group sums over few columns besides its own rows' missing ones.

    The complete rows are one group. The others are halved for as long as that saves work.
    """
    gaps = [codes < 0 for name, codes in block.rows.columns.items() if name in block.unknown]
    if not gaps:
        return [subset]
    patterns, _ = group([(is_missing, 2) for is_missing in gaps], len(block.rows))
    group_overhead = tuning.WORK_PER_FAMILY_PLANNED * len(block.parents)
    complete_row_work = _row_order(block, (), sizes).work

    is_incomplete = np.any(gaps, axis=0)[subset]
    groups = [subset[~is_incomplete]]
    waiting = [subset[is_incomplete]] if is_incomplete.any() else []
    while waiting:
        rows = waiting.pop()
        row_work = _row_work(block, rows, sizes)
        if np.ptp(patterns[rows]) > 0 and row_work * len(rows) > group_overhead:
            halves = _halves(rows, patterns)
            split_work = _total_work(block, halves, sizes) + group_overhead
            pays = split_work < tuning.WORTH_A_SPLIT * row_work * len(rows)
            has_room = len(groups) < tuning.GROUPS_WORTH_SPLITTING
            is_forced = row_work > tuning.WORK_THAT_FORCES_A_SPLIT * complete_row_work
            if is_forced or (pays and has_room):
                waiting += halves
                continue
        groups.append(rows)
        if len(groups) > limits.GROUPS_OF_BLANKS:
            raise TooLargeError(
                f"The missing cells of {listing(sorted(block.rows.incomplete))} tie too many variables "
                "together to be summed out. Leave sparse variables out of the diagram, or pass missing='drop'."
            )
    return [rows for rows in groups if len(rows)]


def _gigabytes(vectors: int) -> str:
    return f"{vectors * _VECTOR_BYTES / 1e9:.2g} GB"


def _require_within_limits(block: Block, vectors: int, work: int, passes: int) -> None:
    if vectors <= limits.BLOCK_VECTORS and work * passes <= limits.FIT_WORK:
        return
    observed = [name for name in block.parents if name not in block.hidden]
    raise TooLargeError(
        f"The district of {listing(observed)} is too large: "
        f"summing over {listing(sorted(block.unknown))} takes {_gigabytes(vectors)}, and {work:.1e} operations "
        f"in each pass over its {len(block.rows):,} distinct rows. "
        f"The limits are {_gigabytes(limits.BLOCK_VECTORS)} and {limits.FIT_WORK / passes:.0e}. "
        "It shrinks with fewer <-> edges or one declared latent in their place, "
        "fewer latent_states, coarser variables, fewer parents or fewer missing cells."
    )


def require_affordable(layout: Layout, plan: Plan, passes: int) -> None:
    """Refuse so many passes over a plan if they are past the limits, before anything is allocated."""
    per_shard = layout.size + limits.VECTORS_PER_INTERMEDIATE * plan.largest(layout.sizes)
    _require_within_limits(layout.block, per_shard * len(plan.shards), plan.work(layout.sizes), passes)


def require_feasible(block: Block, hidden_sizes: Mapping[str, int], passes: int) -> None:
    """Refuse a block whose latents alone are past the limits, before any block is planned or fitted."""
    rows = len(block.rows)
    order = _row_order(block, (), hidden_sizes, repeats=rows)
    work = order.work * rows // 2  # Sharing may yet save part of it.
    _require_within_limits(block, limits.VECTORS_PER_INTERMEDIATE * order.largest, work, passes)
