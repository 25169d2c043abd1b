"""Dense factors, and their exact contraction by variable elimination."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from causal_pp.inference import limits, tuning
from causal_pp.inference.contraction.order import Axes, Order, find_order, volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError

_EINSUM_LABELS = 50  # NumPy's einsum has only the 52 letters, even when its labels are numbers.


class Factor(NamedTuple):
    """Values with the axes (batch, *axes). A batch of length 1 stands for any length."""

    axes: Axes
    values: Array


def restricted(axes: Sequence[Any], values: Array, fixed: Mapping[Any, int]) -> Factor:
    """A factor with some axes held at a state, and with repeated axes reduced to their diagonal."""
    if len(set(axes)) == len(axes) and fixed.keys().isdisjoint(axes):
        return Factor(tuple(axes), values)
    index = [fixed.get(axis, slice(None)) for axis in axes]
    values = values[:, *index]
    free = [axis for axis in axes if axis not in fixed]
    distinct = tuple(dict.fromkeys(free))
    if len(distinct) < len(free):
        labels = [1 + distinct.index(axis) for axis in free]
        values = np.einsum(values, [0, *labels], list(range(1 + len(distinct))))
    return Factor(distinct, values)


def aligned(factor: Factor, axes: Sequence[Any]) -> Array:
    """A factor's values, arranged to broadcast over (batch, *axes)."""
    order = [0]
    index: list[slice | None] = [slice(None)]
    for axis in axes:
        if axis in factor.axes:
            order.append(1 + factor.axes.index(axis))
            index.append(slice(None))
        else:
            index.append(np.newaxis)
    return factor.values.transpose(order)[tuple(index)]


def _summed_to(factor: Factor, wanted: Sequence[Any]) -> Factor:
    spare = tuple(place for place, axis in enumerate(factor.axes, start=1) if axis not in wanted)
    if not spare:
        return factor
    kept = tuple(axis for axis in factor.axes if axis in wanted)
    return Factor(kept, factor.values.sum(spare))


def _contract_pair(a: Factor, b: Factor, keep: Axes, sizes: Mapping[Any, int]) -> Factor:
    """One contraction: a plain loop if it is tiny, and else a batched matrix product."""
    axes = a.axes + b.axes
    labels = {axis: place for place, axis in enumerate(axes, start=1)}  # The batch is 0.
    cells = volume(labels, sizes) * max(len(a.values), len(b.values))
    if cells > tuning.CELLS_FOR_A_PLAIN_LOOP or len(axes) >= _EINSUM_LABELS:
        return _matrix_product(a, b, keep, sizes)
    label = labels.__getitem__
    a_labels = (0, *map(label, a.axes))
    b_labels = (0, *map(label, b.axes))
    kept_labels = (0, *map(label, keep))
    return Factor(keep, np.einsum(a.values, a_labels, b.values, b_labels, kept_labels))


def _matrix_product(a: Factor, b: Factor, keep: Axes, sizes: Mapping[Any, int]) -> Factor:
    """(batch, stacked, rows, inner) @ (batch, stacked, inner, columns), with the larger factor on the right."""
    right = _summed_to(a, b.axes + keep)
    left = _summed_to(b, a.axes + keep)
    if right.values.size < left.values.size:
        left, right = right, left
    shared = [axis for axis in right.axes if axis in left.axes]
    stacked = [axis for axis in shared if axis in keep]
    inner = [axis for axis in shared if axis not in keep]
    rows = [axis for axis in left.axes if axis not in shared]
    columns = [axis for axis in right.axes if axis not in shared]

    def as_matrices(factor: Factor, down: list[Any], across: list[Any]) -> Array:
        values = aligned(factor, stacked + down + across)
        return values.reshape(len(values), volume(stacked, sizes), volume(down, sizes), volume(across, sizes))

    multiply = np.matmul if inner else np.multiply  # Broadcasting gives an outer product faster.
    product = multiply(as_matrices(left, rows, inner), as_matrices(right, inner, columns))
    axes = (*stacked, *rows, *columns)
    shape = [sizes[axis] for axis in axes]
    return Factor(axes, product.reshape(len(product), *shape))


def _sizes(factors: Sequence[Factor]) -> dict[Any, int]:
    sizes: dict[Any, int] = {}
    for factor in factors:
        sizes.update(zip(factor.axes, factor.values.shape[1:], strict=True))
    return sizes


def _batch_length(factors: Sequence[Factor]) -> int:
    return max(len(factor.values) for factor in factors)


def _at_least_two(factors: Sequence[Factor]) -> list[Factor]:
    """Pad with the number 1, since every step of an order takes two operands."""
    padded = list(factors)
    while len(padded) < 2:
        padded.append(Factor((), np.ones(1)))
    return padded


def plan(factors: Sequence[Factor], keep: Sequence[Any]) -> Order:
    """The order and the cost of a contraction, for one member of the batch."""
    return _plan(_at_least_two(factors), keep, _sizes(factors))


def _plan(factors: Sequence[Factor], keep: Sequence[Any], sizes: Mapping[Any, int]) -> Order:
    scopes = [factor.axes for factor in factors]
    return find_order(scopes, set(keep), sizes, repeats=_batch_length(factors) - 1)


def _run(factors: list[Factor], order: Order, keep: Sequence[Any], sizes: Mapping[Any, int]) -> tuple[Array, Array]:
    """Follow an order. Returns what `contract_scaled` does."""
    operands = dict(enumerate(factors))
    depths = [1] * len(factors)  # The factors multiplied into each operand since it was last rescaled.
    log_scale = np.zeros(1)
    for step in order.steps:
        result = _contract_pair(operands.pop(step.left), operands.pop(step.right), step.axes, sizes)
        values = result.values
        depth = depths[step.left] + depths[step.right]
        safe_depth = tuning.STEPS_BETWEEN_RESCALES * (values.itemsize // 4) ** 2
        if depth >= safe_depth and values.size < tuning.CELLS_AT_ONCE:
            peak = values.max(tuple(range(1, values.ndim)), keepdims=True)
            peak = np.where(peak > 0, peak, 1)
            result = Factor(result.axes, values / peak)
            log_scale = log_scale + np.log(peak.ravel())
            depth = 1
        operands[len(depths)] = result
        depths.append(depth)
    (root,) = operands.values()
    values = aligned(root, keep)
    return values, log_scale + np.zeros(len(values))


def _part_of_batch(factor: Factor, members: slice) -> Factor:
    if len(factor.values) == 1:
        return factor
    return Factor(factor.axes, factor.values[members])


def contract_scaled(factors: Sequence[Factor], keep: Sequence[Any]) -> tuple[Array, Array]:
    """Sum the product of factors down to `keep`, safe from underflow.

    Returns (batch, *keep) values, and for each member of the batch the log of the factor that
    they must be multiplied by. An axis that no factor has gets length 1.
    """
    sizes = _sizes(factors)
    factors = _at_least_two(factors)
    order = _plan(factors, keep, sizes)
    batch = _batch_length(factors)
    if order.largest > limits.ELIMINATION_CELLS or order.work * batch > limits.ELIMINATION_WORK:
        raise TooLargeError(
            f"Exact elimination needs a table of {order.largest:,} cells and {order.work * batch:.1e} operations. "
            f"The limits are {limits.ELIMINATION_CELLS:,} and {limits.ELIMINATION_WORK:.0e}. "
            "Ask about fewer variables, or give them values."
        )
    at_once = max(tuning.CELLS_AT_ONCE // order.largest, 1)
    if at_once >= batch:
        return _run(factors, order, keep, sizes)
    results = []
    for start in range(0, batch, at_once):
        part = [_part_of_batch(factor, slice(start, start + at_once)) for factor in factors]
        results.append(_run(part, order, keep, sizes))
    values, log_scales = zip(*results, strict=True)
    return np.concatenate(values), np.concatenate(log_scales)


def contract(factors: Sequence[Factor], keep: Sequence[Any]) -> Array:
    """Sum the product of factors down to (batch, *keep)."""
    values, log_scale = contract_scaled(factors, keep)
    return values * np.exp(log_scale).reshape(-1, *[1] * len(keep))
