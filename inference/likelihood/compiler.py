"""Compile a plan, for given cardinalities, into the kernel's instructions.

The gradient of a contraction is two more contractions, so one routine serves both passes. Rows go
through the whole tree in small tiles, which keeps their intermediate results in the cache.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from causal_pp.inference import tuning
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.likelihood.block import Layout
from causal_pp.inference.likelihood.plan import Piece, PlanNode
from causal_pp.inference.likelihood.simd.kernel import ADD, FINISH, RESCALE, RUNS, UNSCALE, WRITE


@dataclass(frozen=True)
class Instructions:
    """A shard's instructions, and what the executor must put in the pool for them."""

    stages: Array
    codes: Array
    index: Array
    tables: Array
    pool_size: int
    cleared: int
    constants: list[tuple[int, Array]]
    rows: Array  # The block's row behind each slot.


@dataclass(frozen=True)
class _Operand:
    base: int
    start: int
    strides: Mapping[str, int]


def _strides(axes: Sequence[str], sizes: Mapping[str, int]) -> dict[str, int]:
    return {axis: volume(axes[position + 1 :], sizes) for position, axis in enumerate(axes)}


@lru_cache(maxsize=1024)
def _offsets(shape: tuple[int, ...], strides: tuple[tuple[int, ...], ...]) -> Array:
    """For every cell of `shape`, its offset under each set of strides."""
    cells = np.indices(shape).reshape(len(shape), int(np.prod(shape)))
    return (np.array(strides, dtype=np.int64) @ cells).T.ravel()


class _Assembler:
    """Collects one shard's instructions and hands out its pool."""

    def __init__(self, layout: Layout, pieces: Sequence[Piece], width: int, gradient: bool) -> None:
        self.layout, self.sizes, self.width, self.gradient = layout, layout.sizes, width, gradient
        self.stages: list[tuple[int, ...]] = []
        self.codes: list[tuple[int, ...]] = []
        self.index: list[Array] = []
        self.tables: list[Array] = [np.zeros(0, dtype=np.int64)]
        self.index_size = self.table_size = self.slots = 0
        self.known_tables: dict[object, int] = {}
        self.constants: list[tuple[int, Array]] = []
        shared = sum(self.shared_cells(node) for piece in pieces for node in piece.nodes)
        # Parameters, their gradients, shared gradients, shared values, and then everything else.
        self.next_shared, self.shared_size = 2 * layout.size, shared
        self.top = 2 * layout.size + 2 * shared
        self.exponents = self.allocate(tuning.MOST_TILE_ROWS)
        self.evidence_at = {size: self.evidence(size) for size in sorted({1, *self._evidence_sizes(pieces)})}
        self.scratch = self.pool_size = self.top

    def _evidence_sizes(self, pieces: Sequence[Piece]) -> list[int]:
        return [self.sizes[node.evidence] for piece in pieces for node in piece.nodes if node.evidence]

    def shared_cells(self, node: PlanNode) -> int:
        if not node.operands or node.examples is None:
            return 0
        return len(node.examples) * volume(node.axes, self.sizes)

    def allocate(self, cells: int) -> int:
        self.top += cells
        return self.top - cells

    def evidence(self, size: int) -> int:
        """A row of ones for a missing cell, then an indicator for each state."""
        values = np.concatenate([np.ones(size), np.eye(size).ravel()])
        self.constants.append((self.top, values))
        return self.allocate(len(values))

    def add_index(self, offsets: Array) -> int:
        self.index.append(offsets.astype(np.int32))
        self.index_size += len(offsets)
        return self.index_size - len(offsets)

    def longest_run(self, out: _Operand, a: _Operand, b: _Operand) -> tuple[int, str | None]:
        """The most cells along one axis that can share a value of `a`, and that axis."""
        own = (axis for axis in reversed(list(out.strides)) if axis in b.strides and axis not in a.strides)
        options = [(next(run for run in RUNS if self.sizes[axis] % run == 0), axis) for axis in own]
        return max(options, key=lambda option: option[0], default=(1, None))

    def contract(self, operation: int, out: _Operand, a: _Operand, b: _Operand) -> None:
        if self.longest_run(out, b, a)[0] > self.longest_run(out, a, b)[0]:
            a, b = b, a
        run, along = self.longest_run(out, a, b)
        step = {axis: run if axis == along else 1 for axis in {**out.strides, **a.strides, **b.strides}}
        key = tuple(
            (
                tuple(self.sizes[x] // step[x] for x in axes),
                tuple(tuple(o.strides.get(x, 0) * step[x] for x in axes) for o in among),
            )
            for axes, among in ((out.strides, (out, a, b)), ([x for x in step if x not in out.strides], (a, b)))
        )
        if key not in self.known_tables:
            self.known_tables[key] = self.table_size
            self.tables += [_offsets(*part) * self.width for part in key]
            self.table_size += len(self.tables[-1]) + len(self.tables[-2])
        shape = (*(math.prod(lengths) for lengths, _ in key), self.known_tables[key])
        steps = (o.strides[along] * self.width if along else 0 for o in (out, b))
        self.codes.append((operation, *shape, out.base, out.start, a.base, a.start, b.base, b.start, run, *steps))

    def per_row(self, operation: int, cells: int, first: int, second: int) -> None:
        self.codes.append((operation, cells, 0, 0, first, 0, second, 0, self.exponents, 0, 1, 0, 0))

    def end_stage(self, rows: int, tile: int) -> None:
        first = self.stages[-1][1] if self.stages else 0
        self.stages.append((first, len(self.codes), rows, tile, self.slots))


class _PieceCompiler:
    """Writes one piece: shared results, the rows' forward and backward passes, shared gradients."""

    def __init__(self, assembler: _Assembler, piece: Piece) -> None:
        self.out, self.piece, self.sizes = assembler, piece, assembler.sizes
        self.rows = np.arange(len(piece.rows))
        self.by_row = [n for n, node in enumerate(piece.nodes) if node.examples is None]
        per_row = sum(self.cells(number) + 1 for number in self.by_row)
        self.tile = min(max(tuning.TILE_CELLS // per_row, tuning.FEWEST_TILE_ROWS), tuning.MOST_TILE_ROWS)
        self.values: dict[int, _Operand] = {}
        self.gradients: dict[int, _Operand] = {}
        self.shared_at: dict[int, int] = {}
        self.powers: dict[int, int] = {}
        self.tile_starts: dict[int, int] = {}
        self.spare: dict[int, list[int]] = defaultdict(list)

    def cells(self, number: int) -> int:
        return volume(self.piece.nodes[number].axes, self.sizes)

    def read(self, number: int, rows: Array) -> None:
        """Locate a leaf or a shared result, and its gradient, for these rows of the piece."""
        node, layout = self.piece.nodes[number], self.out.layout
        columns, in_block = layout.block.rows.columns, self.piece.rows[rows]
        strides, cells, gradient = _strides(node.axes, self.sizes), self.cells(number), None
        if node.family is not None:
            free = layout.block.free_axes(node.family)
            stored = _strides(free, self.sizes)
            offsets = layout.block.seen_contexts[node.family][1][in_block] * volume(free, self.sizes)
            for name in stored.keys() - node.axes:
                offsets += columns[name][in_block].astype(np.int64) * stored[name]
            base, strides = layout.spans[node.family].start, {axis: stored[axis] for axis in node.axes}
            gradient = base + layout.size
        elif node.operands:
            assert node.numbers is not None
            gradient, offsets = self.shared_at[number], node.numbers[rows] * cells
            base = gradient + self.out.shared_size
        else:
            codes = columns[node.evidence][in_block].astype(np.int64) if node.evidence else 0 * rows
            base, offsets = self.out.evidence_at[cells], (codes + 1) * cells
        self.values[number] = _Operand(base, self.out.add_index(offsets), strides)
        if gradient is not None:
            self.gradients[number] = replace(self.values[number], base=gradient)

    def in_tile(self, number: int) -> _Operand:
        cells = self.cells(number)
        if cells not in self.tile_starts:
            self.tile_starts[cells] = self.out.add_index(np.arange(len(self.rows)) % self.tile * cells)
        base = self.spare[cells].pop() if self.spare[cells] else self.out.allocate(self.tile * cells)
        return _Operand(base, self.tile_starts[cells], _strides(self.piece.nodes[number].axes, self.sizes))

    def forward_shared(self, number: int, rows: Array) -> _Operand:
        node = self.piece.nodes[number]
        for operand in node.operands:
            self.read(operand, rows)
        self.shared_at[number] = self.out.next_shared
        self.out.next_shared += self.out.shared_cells(node)
        start = self.out.add_index(np.arange(len(rows)) * self.cells(number))
        gradient = _Operand(self.shared_at[number], start, _strides(node.axes, self.sizes))
        result = replace(gradient, base=gradient.base + self.out.shared_size)
        self.out.contract(WRITE, result, *(self.values[operand] for operand in node.operands))
        self.out.end_stage(len(rows), len(rows))
        return gradient

    def forward_rows(self) -> None:
        depths = [node.depth for node in self.piece.nodes]
        for number in self.by_row:
            operands = self.piece.nodes[number].operands
            for operand in sorted(operands, key=lambda operand: -depths[operand]):
                if self.piece.nodes[operand].examples is not None:
                    self.read(operand, self.rows)
                elif sum(depths[other] for other in operands) > tuning.DEPTH_BETWEEN_RESCALES:
                    self.powers[operand], depths[operand] = self.out.allocate(self.tile), 0
                    self.out.per_row(RESCALE, self.cells(operand), self.values[operand].base, self.powers[operand])
            depths[number] = sum(depths[operand] for operand in operands)
            self.values[number] = self.in_tile(number)
            self.out.contract(WRITE, self.values[number], *(self.values[operand] for operand in operands))
        root = self.by_row[-1]
        self.gradients[root] = self.in_tile(root)
        self.out.per_row(FINISH, 1, self.values[root].base, self.gradients[root].base)

    def backward(self, number: int, gradient: _Operand) -> None:
        if number in self.powers:
            self.out.per_row(UNSCALE, self.cells(number), gradient.base, self.powers[number])
        left, right = self.piece.nodes[number].operands
        for operand, other in ((left, right), (right, left)):
            if self.piece.nodes[operand].examples is None:
                self.gradients[operand] = self.in_tile(operand)
                self.out.contract(WRITE, self.gradients[operand], gradient, self.values[other])
            elif operand in self.gradients:
                self.out.contract(ADD, self.gradients[operand], gradient, self.values[other])

    def compile(self) -> None:
        self.out.top = self.out.scratch
        shared = [
            (number, self.forward_shared(number, node.examples), len(node.examples))
            for number, node in enumerate(self.piece.nodes)
            if node.operands and node.examples is not None
        ]
        self.forward_rows()
        for number in reversed(self.by_row if self.out.gradient else []):
            self.backward(number, self.gradients[number])
            self.spare[self.cells(number)].append(self.gradients[number].base)
        self.out.end_stage(len(self.rows), self.tile)
        for number, gradient, rows in reversed(shared if self.out.gradient else []):
            self.backward(number, gradient)
            self.out.end_stage(rows, rows)
        self.out.slots += len(self.rows)
        self.out.pool_size = max(self.out.pool_size, self.out.top)


def compile_shard(layout: Layout, pieces: Sequence[Piece], width: int, gradient: bool) -> Instructions:
    """Compile pieces for vectors of `width` bytes, with or without the backward pass."""
    out = _Assembler(layout, pieces, width, gradient)
    for piece in pieces:
        _PieceCompiler(out, piece).compile()
    return Instructions(
        np.array(out.stages, dtype=np.int64),
        np.array(out.codes, dtype=np.int64),
        np.concatenate(out.index),
        np.concatenate(out.tables),
        out.pool_size,
        layout.size + out.shared_size if gradient else 0,
        out.constants,
        np.concatenate([piece.rows for piece in pieces]),
    )
