"""The CPU kernel: an interpreter of contractions, with one set of parameters in each lane.

Everything lies in one pool of vectors. An instruction names up to three operands, and finds each
row's part of an operand at `base + index[start + row]` vectors into the pool. `program.py` writes
the instructions.
"""

from __future__ import annotations

import math
from typing import Any

from numba import njit

from causal_pp.inference.lanes import LANES
from causal_pp.inference.vectors import (
    exponent,
    if_greater,
    inverse_power,
    like,
    load,
    logarithm,
    maximum,
    multiply_add,
    store,
)

ROWS_AT_ONCE = 4  # Four independent sums hide the latency of a multiply-add.
WRITE, ADD, RESCALE, UNSCALE, FINISH = range(5)
# An instruction is (operation, cells, terms, table, then a base and a start for each operand).
OPERATION, CELLS, TERMS, TABLE, FIRST, SECOND, THIRD = 0, 1, 2, 3, 4, 6, 8
_LN2 = math.log(2)

_inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", _nrt=False)


@_inner
def _rows(code: Any, operand: int, index: Any, row: int, width: int) -> tuple[int, int, int, int]:
    base, at = code[operand], max(code[operand + 1] + row, 0)
    return (
        (base + index[at]) * width,
        (base + index[at + 1]) * width,
        (base + index[at + 2]) * width,
        (base + index[at + 3]) * width,
    )


@_inner
def _contract(pool: Any, code: Any, index: Any, tables: Any, begin: int, end: int, tiny: float) -> None:
    """first[cell] = (or +=) the sum over terms of second[cell, term] * third[cell, term].

    Sums start from `tiny`, which keeps slow denormal numbers out at no cost.
    """
    width, floor = LANES * pool.itemsize, like(pool, tiny)
    cells, terms, add = code[CELLS], code[TERMS], code[OPERATION] == ADD
    cell_table = max(code[TABLE], 0)
    term_table = cell_table + 3 * max(cells, 0)
    for row in range(begin, end, ROWS_AT_ONCE):
        o0, o1, o2, o3 = _rows(code, FIRST, index, row, width)
        a0, a1, a2, a3 = _rows(code, SECOND, index, row, width)
        b0, b1, b2, b3 = _rows(code, THIRD, index, row, width)
        for cell in range(cells):
            at = cell_table + 3 * cell
            o, a, b = tables[at], tables[at + 1], tables[at + 2]
            s0 = multiply_add(load(pool, a0, a), load(pool, b0, b), floor)
            s1 = multiply_add(load(pool, a1, a), load(pool, b1, b), floor)
            s2 = multiply_add(load(pool, a2, a), load(pool, b2, b), floor)
            s3 = multiply_add(load(pool, a3, a), load(pool, b3, b), floor)
            for term in range(1, terms):
                i, j = a + tables[term_table + 2 * term], b + tables[term_table + 2 * term + 1]
                s0 = multiply_add(load(pool, a0, i), load(pool, b0, j), s0)
                s1 = multiply_add(load(pool, a1, i), load(pool, b1, j), s1)
                s2 = multiply_add(load(pool, a2, i), load(pool, b2, j), s2)
                s3 = multiply_add(load(pool, a3, i), load(pool, b3, j), s3)
            if add:  # In turn, because two rows may add to the same cell.
                store(pool, o0, o, load(pool, o0, o) + s0)
                store(pool, o1, o, load(pool, o1, o) + s1)
                store(pool, o2, o, load(pool, o2, o) + s2)
                store(pool, o3, o, load(pool, o3, o) + s3)
            else:
                store(pool, o0, o, s0)
                store(pool, o1, o, s1)
                store(pool, o2, o, s2)
                store(pool, o3, o, s3)


@_inner
def _scale(pool: Any, code: Any, count: int) -> None:
    """Scale each row's `first` by a power of two, which is kept in `second`.

    RESCALE chooses the power and adds its exponent to `third`. UNSCALE applies it to a gradient.
    """
    width, cells = LANES * pool.itemsize, code[CELLS]
    for row in range(count):
        values, power = (code[FIRST] + row * cells) * width, (code[SECOND] + row) * width
        if code[OPERATION] == RESCALE:
            peak = load(pool, values, 0)
            for cell in range(1, cells):
                peak = maximum(load(pool, values, cell * width), peak)
            store(pool, power, 0, inverse_power(peak))
            exponents = (code[THIRD] + row) * width
            store(pool, exponents, 0, load(pool, exponents, 0) + exponent(peak))
        factor = load(pool, power, 0)
        for cell in range(cells):
            store(pool, values, cell * width, load(pool, values, cell * width) * factor)


@_inner
def _finish(pool: Any, code: Any, count: int, at: int, weights: Any, logs: Any, total: Any, tiny: float) -> None:
    """Turn each row's root (`first`) and exponent (`third`) into its log, and seed its gradient."""
    width = LANES * pool.itemsize
    for row in range(count):
        root = maximum(load(pool, (code[FIRST] + row) * width, 0), tiny * 1e4)
        exponents = (code[THIRD] + row) * width
        weight = load(weights, (at + row) * width, 0)
        log = like(total, load(pool, exponents, 0)) * _LN2 + logarithm(root, pool.itemsize)
        store(total, 0, 0, multiply_add(log, weight, load(total, 0, 0)))
        store(logs, (at + row) * width, 0, if_greater(root, 0.0, log, -math.inf))
        store(pool, (code[SECOND] + row) * width, 0, weight / root)
        store(pool, exponents, 0, 0.0)


@njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
def run(
    parameters: Any, pool: Any, stages: Any, codes: Any, index: Any, tables: Any,
    weights: Any, logs: Any, total: Any, cleared: int, tiny: float,
) -> None:  # fmt: skip
    """Run a shard's stages. Each is (first instruction, last, rows, rows in a tile, first weight).

    The pool starts with the parameters, and their gradient follows. `cleared` vectors of
    gradients start from zero. Row logs go to `logs`, and their weighted sum to `total`.
    """
    width, size = LANES * pool.itemsize, len(parameters)
    for at in range(size):
        store(pool, at * width, 0, load(parameters, at * width, 0))
    for at in range(size, size + cleared):
        store(pool, at * width, 0, 0.0)
    store(total, 0, 0, 0.0)
    for stage in range(len(stages)):
        rows, tile = stages[stage, 2], stages[stage, 3]
        for begin in range(0, rows, tile):
            end = min(begin + tile, rows)
            for number in range(stages[stage, 0], stages[stage, 1]):
                code = codes[number]
                if code[OPERATION] <= ADD:
                    _contract(pool, code, index, tables, begin, end, tiny)
                elif code[OPERATION] == FINISH:
                    _finish(pool, code, end - begin, stages[stage, 4] + begin, weights, logs, total, tiny)
                else:
                    _scale(pool, code, end - begin)
