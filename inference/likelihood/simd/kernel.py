"""The CPU kernel: an interpreter of contractions, with one set of parameters in each lane.

Everything lies in one pool of vectors. An instruction names up to three operands, and finds each
row's part of an operand at `base + index[start + row]` vectors into the pool. `assembler.py` writes
the instructions.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import njit

from causal_pp.inference.likelihood.simd.lanes import LANES
from causal_pp.inference.likelihood.simd.vectors import (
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

RUNS = (4, 3, 2, 1)  # The numbers of cells that the kernel can sum at once.

# The operations.
WRITE = 0  # A contraction that replaces its result.
ADD = 1  # A contraction that adds to its result.
RESCALE = 2
UNSCALE = 3
FINISH = 4

# The fields of an instruction.
OPERATION = 0
CELLS = 1  # In each row of the first operand. A contraction counts them in runs.
TERMS = 2  # In the sum of each cell.
TABLE = 3  # The start in `tables` of three offsets for each run, which are followed by two for each term.
FIRST = 4  # An operand's base. Its start is the next field.
SECOND = 6
THIRD = 8
RUN = 10  # The cells in a run.
FIRST_STEP = 11  # The bytes between two cells of a run.
THIRD_STEP = 12

_LN2 = math.log(2)

_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy", "_nrt": False}
_inner = njit(**_INNER)


@njit(forceinline=True, **_INNER)
def _at(array: Any, place: int) -> int:
    """An unsigned index spares Numba's test for a negative one."""
    return array[np.uint64(place)]


@njit(forceinline=True, **_INNER)
def _contract_runs(job: Any, run: int, terms: int) -> None:
    """first[cell] = (or +=) the sum over terms of second[cell, term] * third[cell, term].

    A run of cells that share their `second` is summed at once, in registers. Each caller gives `run`
    as a constant, so the tests on it compile away. Sums start from `tiny`, which keeps slow denormal
    numbers out at no cost.
    """
    pool, code, index, tables, begin, end, tiny = job
    width, floor = LANES * pool.itemsize, like(pool, tiny)
    add, o_step, b_step = code[OPERATION] == ADD, code[FIRST_STEP], code[THIRD_STEP]
    run_table, term_table = code[TABLE], code[TABLE] + 3 * code[CELLS]
    o_base, a_base, b_base = code[FIRST], code[SECOND], code[THIRD]
    o_start, a_start, b_start = code[FIRST + 1], code[SECOND + 1], code[THIRD + 1]
    for row in range(begin, end):
        o_row = (o_base + _at(index, o_start + row)) * width
        a_row = (a_base + _at(index, a_start + row)) * width
        b_row = (b_base + _at(index, b_start + row)) * width
        at = run_table
        while at < term_table:
            o, a, b = o_row + _at(tables, at), a_row + _at(tables, at + 1), b_row + _at(tables, at + 2)
            at += 3
            s0 = s1 = s2 = s3 = floor
            if add:
                s0 = load(pool, o, 0)
                s1 = load(pool, o, o_step) if run > 1 else floor
                s2 = load(pool, o, 2 * o_step) if run > 2 else floor
                s3 = load(pool, o, 3 * o_step) if run > 3 else floor
            for term in range(terms):
                i = a + _at(tables, term_table + 2 * term) if term else a
                j = b + _at(tables, term_table + 2 * term + 1) if term else b
                shared = load(pool, i, 0)
                s0 = multiply_add(shared, load(pool, j, 0), s0)
                if run > 1:
                    s1 = multiply_add(shared, load(pool, j, b_step), s1)
                if run > 2:
                    s2 = multiply_add(shared, load(pool, j, 2 * b_step), s2)
                if run > 3:
                    s3 = multiply_add(shared, load(pool, j, 3 * b_step), s3)
            store(pool, o, 0, s0)
            if run > 1:
                store(pool, o, o_step, s1)
            if run > 2:
                store(pool, o, 2 * o_step, s2)
            if run > 3:
                store(pool, o, 3 * o_step, s3)


@_inner
def _contract(pool: Any, code: Any, index: Any, tables: Any, begin: int, end: int, tiny: float) -> None:
    """Pick the copy of the loop that is compiled for this shape. The commonest have fixed terms too."""
    job, run, terms = (pool, code, index, tables, begin, end, tiny), code[RUN], code[TERMS]
    one, two, three, four = np.int64(1), np.int64(2), np.int64(3), np.int64(4)  # One signature, not one for each.
    if run == 4 and terms == 4:
        _contract_runs(job, four, four)
    elif run == 4 and terms == 1:
        _contract_runs(job, four, one)
    elif run == 4:
        _contract_runs(job, four, terms)
    elif run == 3 and terms == 1:
        _contract_runs(job, three, one)
    elif run == 3:
        _contract_runs(job, three, terms)
    elif run == 2:
        _contract_runs(job, two, terms)
    else:
        _contract_runs(job, one, terms)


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
    gradients start from `tiny`. Row logs go to `logs`, and their weighted sum to `total`.
    """
    width, size = LANES * pool.itemsize, len(parameters)
    for at in range(size):
        store(pool, at * width, 0, load(parameters, at * width, 0))
    for at in range(size, size + cleared):
        store(pool, at * width, 0, tiny)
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
