"""Compile a plan, for given cardinalities, into the kernel's instructions.

The gradient of a contraction is two more contractions, so one routine serves both passes. Rows go
through the whole tree in small tiles, which keeps their intermediate results in the cache.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from causal_pp.inference import tuning
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.likelihood.assembler import Assembler, Instructions, Operand
from causal_pp.inference.likelihood.block import Layout
from causal_pp.inference.likelihood.simd.kernel import ADD, FINISH, RESCALE, UNSCALE, WRITE
from causal_pp.inference.likelihood.tree import Piece


def compile_shard(layout: Layout, pieces: Sequence[Piece], width: int, gradient: bool) -> Instructions:
    """Compile pieces for vectors of `width` bytes, with or without the backward pass."""
    assembler = Assembler(layout, pieces, width)
    for piece in pieces:
        _PieceCompiler(assembler, piece).compile(gradient)
    return assembler.instructions(gradient)


def _strides(axes: Sequence[str], sizes: Mapping[str, int]) -> dict[str, int]:
    """The strides of a tensor whose last axis varies fastest."""
    return {axis: volume(axes[position + 1 :], sizes) for position, axis in enumerate(axes)}


class _SharedStage(NamedTuple):
    """A shared contraction, which runs on one example of each of its distinct values."""

    number: int
    gradient: Operand
    examples: int


class _PieceCompiler:
    """Writes one piece: shared results, the rows' forward and backward passes, shared gradients.

    A node is known by its `number`, which is its place in the piece.
    """

    def __init__(self, assembler: Assembler, piece: Piece) -> None:
        self.assembler = assembler
        self.layout = assembler.layout
        self.sizes = assembler.sizes
        self.nodes = piece.nodes
        self.rows_in_block = piece.rows
        self.all_rows = np.arange(len(piece.rows))
        self.cells = [volume(node.axes, self.sizes) for node in self.nodes]
        self.row_by_row = [number for number, node in enumerate(self.nodes) if node.examples is None]

        vectors_per_row = sum(self.cells[number] + 1 for number in self.row_by_row)
        fitting_rows = tuning.TILE_CELLS // vectors_per_row
        self.tile = min(max(fitting_rows, tuning.FEWEST_TILE_ROWS), tuning.MOST_TILE_ROWS)

        # By node:
        self.values: dict[int, Operand] = {}
        self.gradients: dict[int, Operand] = {}
        self.shared_gradient_at: dict[int, int] = {}
        self.powers_at: dict[int, int] = {}  # The powers of two that it was rescaled by.
        # By the number of cells in a row:
        self.tile_starts: dict[int, int] = {}
        self.freed_bases: dict[int, list[int]] = defaultdict(list)

    def compile(self, gradient: bool) -> None:
        shared_stages = []
        for number, node in enumerate(self.nodes):
            if node.operands and node.examples is not None:
                shared_stages.append(self.forward_shared(number, node.examples))

        self.forward_rows()
        if gradient:
            self.backward_rows()
        self.assembler.end_stage(len(self.all_rows), self.tile)

        if gradient:
            for stage in reversed(shared_stages):
                self.backward(stage.number, stage.gradient)
                self.assembler.end_stage(stage.examples, tile=stage.examples)
        self.assembler.end_piece(self.rows_in_block)

    def locate(self, number: int, rows: Array) -> None:
        """Find a leaf or a shared result, and its gradient if it has one, for these rows of the piece."""
        node = self.nodes[number]
        if node.family is not None:
            self.locate_table(number, node.family, rows)
        elif node.operands:
            self.locate_shared(number, rows)
        else:
            self.locate_evidence(number, rows)

    def locate_table(self, number: int, family: str, rows: Array) -> None:
        block = self.layout.block
        axes = self.nodes[number].axes
        in_block = self.rows_in_block[rows]
        stored_axes = block.free_axes(family)
        stored_strides = _strides(stored_axes, self.sizes)

        _, context_of_row = block.seen_contexts[family]
        offsets = context_of_row[in_block] * volume(stored_axes, self.sizes)
        for name in stored_axes:
            if name not in axes:  # These rows all show it.
                offsets += block.rows.columns[name][in_block].astype(np.int64) * stored_strides[name]

        base = self.layout.spans[family].start
        start = self.assembler.add_index(offsets)
        strides = {axis: stored_strides[axis] for axis in axes}
        self.values[number] = Operand(base, start, strides)
        self.gradients[number] = Operand(base + self.layout.size, start, strides)

    def locate_shared(self, number: int, rows: Array) -> None:
        value_of_row = self.nodes[number].numbers
        assert value_of_row is not None
        self.values[number], self.gradients[number] = self.shared(number, value_of_row[rows])

    def locate_evidence(self, number: int, rows: Array) -> None:
        node = self.nodes[number]
        states = self.cells[number]
        if node.evidence:
            codes = self.layout.block.rows.columns[node.evidence][self.rows_in_block[rows]].astype(np.int64)
        else:
            codes = np.zeros_like(rows)
        start = self.assembler.add_index((codes + 1) * states)  # The first row is for a missing cell.
        self.values[number] = Operand(self.assembler.evidence_at[states], start, _strides(node.axes, self.sizes))

    def shared(self, number: int, distinct_values: Array) -> tuple[Operand, Operand]:
        """A shared result and its gradient, for rows that have these of its distinct values."""
        start = self.assembler.add_index(distinct_values * self.cells[number])
        strides = _strides(self.nodes[number].axes, self.sizes)
        base = self.shared_gradient_at[number]
        return Operand(base + self.assembler.shared_size, start, strides), Operand(base, start, strides)

    def allocate_in_tile(self, number: int) -> Operand:
        """Room for a node's value or gradient in each row of the tile."""
        cells = self.cells[number]
        if cells not in self.tile_starts:
            self.tile_starts[cells] = self.assembler.add_index(self.all_rows % self.tile * cells)
        freed = self.freed_bases[cells]
        base = freed.pop() if freed else self.assembler.allocate(self.tile * cells)
        return Operand(base, self.tile_starts[cells], _strides(self.nodes[number].axes, self.sizes))

    def forward_shared(self, number: int, examples: Array) -> _SharedStage:
        left, right = self.nodes[number].operands
        self.locate(left, examples)
        self.locate(right, examples)
        count = len(examples)
        self.shared_gradient_at[number] = self.assembler.allocate_shared(count * self.cells[number])
        result, gradient = self.shared(number, np.arange(count))
        self.assembler.contract(WRITE, result, self.values[left], self.values[right])
        self.assembler.end_stage(count, tile=count)
        return _SharedStage(number, gradient, count)

    def forward_rows(self) -> None:
        depths = [node.depth for node in self.nodes]  # The probabilities multiplied since the last rescaling.
        for number in self.row_by_row:
            left, right = self.nodes[number].operands
            deeper_first = (left, right) if depths[left] >= depths[right] else (right, left)
            for operand in deeper_first:
                if self.nodes[operand].examples is not None:
                    self.locate(operand, self.all_rows)
                elif depths[left] + depths[right] > tuning.DEPTH_BETWEEN_RESCALES:
                    self.rescale(operand)
                    depths[operand] = 0
            depths[number] = depths[left] + depths[right]
            self.values[number] = self.allocate_in_tile(number)
            self.assembler.contract(WRITE, self.values[number], self.values[left], self.values[right])
        root = self.row_by_row[-1]
        self.gradients[root] = self.allocate_in_tile(root)
        self.assembler.per_row(FINISH, 1, self.values[root].base, self.gradients[root].base)

    def rescale(self, number: int) -> None:
        self.powers_at[number] = self.assembler.allocate(self.tile)
        self.assembler.per_row(RESCALE, self.cells[number], self.values[number].base, self.powers_at[number])

    def backward_rows(self) -> None:
        for number in reversed(self.row_by_row):
            gradient = self.gradients[number]
            self.backward(number, gradient)
            self.freed_bases[self.cells[number]].append(gradient.base)

    def backward(self, number: int, gradient: Operand) -> None:
        """Pass a result's gradient on: each operand's is its contraction with the other operand."""
        if number in self.powers_at:
            self.assembler.per_row(UNSCALE, self.cells[number], gradient.base, self.powers_at[number])
        left, right = self.nodes[number].operands
        for operand, other in ((left, right), (right, left)):
            if self.nodes[operand].examples is None:
                self.gradients[operand] = self.allocate_in_tile(operand)
                self.assembler.contract(WRITE, self.gradients[operand], gradient, self.values[other])
            elif operand in self.gradients:  # Many rows add to a table or a shared result. Evidence has none.
                self.assembler.contract(ADD, self.gradients[operand], gradient, self.values[other])
