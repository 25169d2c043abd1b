"""The kernel's instructions: their encoding, and the layout of the pool of vectors that they work on.

The pool holds, in this order: the parameters, their gradients, the gradients of shared results, the
shared results, the rows' exponents, the constants, and scratch space that each piece uses anew.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from causal_pp.inference import tuning
from causal_pp.inference.counts import Array
from causal_pp.inference.likelihood.block import Layout
from causal_pp.inference.likelihood.simd.kernel import RUNS
from causal_pp.inference.likelihood.tree import Piece

_Strides = tuple[int, ...]
_Loops = tuple[tuple[int, ...], tuple[_Strides, ...]]  # The lengths of nested loops, and each operand's strides.


@dataclass(frozen=True)
class Instructions:
    """A shard's instructions, and what the executor must put in the pool for them. `kernel.py` names the fields."""

    stages: Array  # (stage, field)
    codes: Array  # (instruction, field)
    index: Array  # Each row's offset within an operand, in vectors.
    tables: Array  # Each cell's and each term's offset within a row, in bytes.
    pool_size: int
    cleared: int  # The vectors of gradients that every pass starts anew.
    constants: list[tuple[int, Array]]  # Places in the pool, with their values.
    rows: Array  # The block's row behind each slot.


class Operand(NamedTuple):
    """A tensor for each row, which begins `base + index[start + row]` vectors into the pool."""

    base: int
    start: int
    strides: Mapping[str, int]


class _Stage(NamedTuple):
    """Instructions that run on one tile of rows after another."""

    first_code: int
    end_code: int
    rows: int
    tile: int
    first_slot: int


@lru_cache(maxsize=tuning.OFFSET_TABLES_KEPT)
def _offsets(shape: tuple[int, ...], strides: tuple[_Strides, ...]) -> Array:
    """For every cell of `shape`, its offset under each set of strides: (cell, operand), flattened."""
    cells = np.indices(shape).reshape(len(shape), math.prod(shape))
    return (np.array(strides, dtype=np.int64) @ cells).T.ravel()


class Assembler:
    """Collects one shard's instructions and hands out its pool. A vector takes `width` bytes."""

    def __init__(self, layout: Layout, pieces: Sequence[Piece], width: int) -> None:
        self.layout = layout
        self.sizes = layout.sizes
        self._width = width
        self._stages: list[_Stage] = []
        self._codes: list[tuple[int, ...]] = []
        self._index: list[Array] = []
        self._index_size = 0
        self._tables: list[Array] = [np.zeros(0, dtype=np.int64)]
        self._tables_size = 0
        self._table_starts: dict[tuple[_Loops, _Loops], int] = {}
        self._constants: list[tuple[int, Array]] = []
        self._rows: list[Array] = []
        self._slots = 0

        # A shared result lies `shared_size` vectors after its gradient.
        self.shared_size = sum(piece.shared_cells(self.sizes) for piece in pieces)
        self._next_shared = 2 * layout.size
        self._top = 2 * layout.size + 2 * self.shared_size
        self._exponents = self.allocate(tuning.MOST_TILE_ROWS)
        self.evidence_at = {states: self._add_evidence(states) for states in self._evidence_sizes(pieces)}
        self._scratch = self._top
        self._pool_size = self._top

    def _evidence_sizes(self, pieces: Sequence[Piece]) -> list[int]:
        sizes = {1}  # The number 1 is read as the evidence of a variable with one state.
        for piece in pieces:
            sizes.update(self.sizes[node.evidence] for node in piece.nodes if node.evidence)
        return sorted(sizes)

    def _add_evidence(self, states: int) -> int:
        """Add a row of ones for a missing cell, and then an indicator for each state."""
        values = np.concatenate([np.ones(states), np.eye(states).ravel()])
        base = self.allocate(len(values))
        self._constants.append((base, values))
        return base

    def allocate(self, vectors: int) -> int:
        """The base of some more vectors at the top of the pool."""
        base = self._top
        self._top += vectors
        return base

    def allocate_shared(self, vectors: int) -> int:
        """The base of a shared result's gradient."""
        base = self._next_shared
        self._next_shared += vectors
        return base

    def add_index(self, offsets: Array) -> int:
        """Append (row,) offsets to the index. Returns their start."""
        start = self._index_size
        self._index.append(offsets.astype(np.int32))
        self._index_size += len(offsets)
        return start

    def _longest_run(self, result: Operand, steady: Operand, varying: Operand) -> tuple[int, str | None]:
        """The most cells along one axis of the result that can share a value of `steady`, and that axis."""
        longest = 1
        along = None
        for axis in reversed(list(result.strides)):
            if axis in varying.strides and axis not in steady.strides:
                run = next(length for length in RUNS if self.sizes[axis] % length == 0)
                if along is None or run > longest:
                    longest = run
                    along = axis
        return longest, along

    def _loops(self, axes: Iterable[str], operands: Sequence[Operand], run: int, along: str | None) -> _Loops:
        """Loops over these axes, of which the one `along` moves by a whole run at each turn."""
        steps = [(axis, run if axis == along else 1) for axis in axes]
        lengths = [self.sizes[axis] // step for axis, step in steps]
        strides = []
        for operand in operands:
            strides.append(tuple([operand.strides.get(axis, 0) * step for axis, step in steps]))
        return tuple(lengths), tuple(strides)

    def _table(self, over_cells: _Loops, over_terms: _Loops) -> int:
        """The start of a contraction's offsets. Contractions of one shape share them."""
        key = (over_cells, over_terms)
        if key not in self._table_starts:
            self._table_starts[key] = self._tables_size
            for lengths, strides in key:
                offsets = _offsets(lengths, strides) * self._width
                self._tables.append(offsets)
                self._tables_size += len(offsets)
        return self._table_starts[key]

    def contract(self, operation: int, result: Operand, a: Operand, b: Operand) -> None:
        """WRITE or ADD the product of `a` and `b`, summed over the axes that the result lacks."""
        run, along = self._longest_run(result, a, b)
        swapped_run, swapped_along = self._longest_run(result, b, a)
        if swapped_run > run:
            a, b = b, a
            run, along = swapped_run, swapped_along

        summed = [axis for axis in {**a.strides, **b.strides} if axis not in result.strides]
        over_cells = self._loops(result.strides, (result, a, b), run, along)
        over_terms = self._loops(summed, (a, b), run, along)
        table = self._table(over_cells, over_terms)
        cells, terms = (math.prod(lengths) for lengths, _ in (over_cells, over_terms))

        result_step = b_step = 0
        if along:
            result_step = result.strides[along] * self._width
            b_step = b.strides[along] * self._width
        places = (result.base, result.start, a.base, a.start, b.base, b.start)
        self._codes.append((operation, cells, terms, table, *places, run, result_step, b_step))

    def per_row(self, operation: int, cells: int, first: int, second: int) -> None:
        """RESCALE, UNSCALE or FINISH, on operands with these bases. They lie in the tile, and need no index."""
        places = (first, 0, second, 0, self._exponents, 0)
        self._codes.append((operation, cells, 0, 0, *places, 1, 0, 0))

    def end_stage(self, rows: int, tile: int) -> None:
        """Make a stage of the instructions since the last one."""
        first_code = self._stages[-1].end_code if self._stages else 0
        self._stages.append(_Stage(first_code, len(self._codes), rows, tile, self._slots))

    def end_piece(self, rows: Array) -> None:
        """Give a piece's rows their slots for weights and logs, and free its scratch space."""
        self._rows.append(rows)
        self._slots += len(rows)
        self._pool_size = max(self._pool_size, self._top)
        self._top = self._scratch

    def instructions(self, gradient: bool) -> Instructions:
        """All that was collected, as arrays."""
        return Instructions(
            stages=np.array(self._stages, dtype=np.int64),
            codes=np.array(self._codes, dtype=np.int64),
            index=np.concatenate(self._index),
            tables=np.concatenate(self._tables),
            pool_size=self._pool_size,
            cleared=self.layout.size + self.shared_size if gradient else 0,
            constants=self._constants,
            rows=np.concatenate(self._rows),
        )
