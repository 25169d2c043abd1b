"""Dense factors, and their exact contraction by variable elimination."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from causal_pp.inference import limits, tuning
from causal_pp.inference.contraction.order import Axes, Order, find_order, volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError


class Factor(NamedTuple):
    """Values with the axes (batch, *axes). A batch of length 1 stands for any length."""

    axes: Axes
    values: Array


def restricted(axes: Sequence[Any], values: Array, fixed: Mapping[Any, int]) -> Factor:
    """A factor with some axes held at a state, and with repeated axes reduced to their diagonal."""
    if len(set(axes)) == len(axes) and fixed.keys().isdisjoint(axes):
        return Factor(tuple(axes), values)
    values = values[(slice(None), *(fixed.get(axis, slice(None)) for axis in axes))]
    left = [axis for axis in axes if axis not in fixed]
    kept = tuple(dict.fromkeys(left))
    if len(kept) < len(left):
        values = np.einsum(values, [0, *(1 + kept.index(a) for a in left)], list(range(len(kept) + 1)))
    return Factor(kept, values)


def aligned(factor: Factor, axes: Sequence[Any]) -> Array:
    """A factor's values, arranged to broadcast over (batch, *axes)."""
    values = factor.values.transpose(0, *(1 + factor.axes.index(a) for a in axes if a in factor.axes))
    return values[(slice(None), *(slice(None) if axis in factor.axes else None for axis in axes))]


def _summed_to(factor: Factor, wanted: Sequence[Any]) -> Factor:
    spare = tuple(1 + place for place, axis in enumerate(factor.axes) if axis not in wanted)
    if not spare:
        return factor
    return Factor(tuple(axis for axis in factor.axes if axis in wanted), factor.values.sum(spare))


def _pair(a: Factor, b: Factor, keep: Axes, sizes: Mapping[Any, int]) -> Factor:
    """One contraction: a plain loop if it is tiny, and else a batched matrix product."""
    number = {axis: place for place, axis in enumerate(a.axes + b.axes, start=1)}
    if (
        volume(number, sizes) * max(len(a.values), len(b.values)) <= tuning.CELLS_FOR_A_PLAIN_LOOP
        and len(a.axes + b.axes) < 50
    ):
        label = number.__getitem__
        own, other, kept = (0, *map(label, a.axes)), (0, *map(label, b.axes)), (0, *map(label, keep))
        return Factor(keep, np.einsum(a.values, own, b.values, other, kept))
    a, b = _summed_to(a, b.axes + keep), _summed_to(b, a.axes + keep)
    if a.values.size < b.values.size:
        a, b = b, a
    both = [axis for axis in a.axes if axis in b.axes]
    shared, inner = [x for x in both if x in keep], [x for x in both if x not in keep]
    rows, columns = [x for x in a.axes if x not in both], [x for x in b.axes if x not in both]

    def matrices(factor: Factor, *groups: list[Any]) -> Array:
        values = aligned(factor, [axis for group in groups for axis in group])
        return values.reshape(len(values), *(volume(group, sizes) for group in groups))

    left, right = matrices(b, shared, columns, inner), matrices(a, shared, inner, rows)
    product = left @ right if inner else left * right
    axes = (*shared, *columns, *rows)
    return Factor(axes, product.reshape(len(product), *(sizes[axis] for axis in axes)))


def _sizes(factors: Sequence[Factor]) -> dict[Any, int]:
    return {axis: size for f in factors for axis, size in zip(f.axes, f.values.shape[1:], strict=True)}


def _padded(factors: Sequence[Factor]) -> list[Factor]:
    return [*factors, *[Factor((), np.ones(1))] * (2 - len(factors))]


def plan(factors: Sequence[Factor], keep: Sequence[Any]) -> Order:
    """The order and the cost of a contraction, for one member of the batch."""
    return _plan(_padded(factors), keep, _sizes(factors))


def _plan(factors: Sequence[Factor], keep: Sequence[Any], sizes: Mapping[Any, int]) -> Order:
    return find_order([f.axes for f in factors], set(keep), sizes, max(len(f.values) for f in factors) - 1)


def _run(factors: list[Factor], order: Order, keep: Sequence[Any], sizes: Mapping[Any, int]) -> tuple[Array, Array]:
    operands = dict(enumerate(factors))
    depths = [1] * len(factors)
    log_scale = np.zeros(1)
    for step in order.steps:
        result = _pair(operands.pop(step.left), operands.pop(step.right), step.axes, sizes)
        depth = depths[step.left] + depths[step.right]
        if (
            depth >= tuning.STEPS_BETWEEN_RESCALES * (result.values.itemsize // 4) ** 2
            and result.values.size < tuning.CELLS_AT_ONCE
        ):
            peak = result.values.max(tuple(range(1, result.values.ndim)), keepdims=True)
            peak = np.where(peak > 0, peak, 1)
            result, depth, log_scale = Factor(result.axes, result.values / peak), 1, log_scale + np.log(peak.ravel())
        operands[len(depths)] = result
        depths.append(depth)
    values = aligned(operands.popitem()[1], keep)
    return values, log_scale + np.zeros(len(values))


def contract_scaled(factors: Sequence[Factor], keep: Sequence[Any]) -> tuple[Array, Array]:
    """Sum the product of factors down to `keep`, safe from underflow.

    Returns (batch, *keep) values, and for each member of the batch the log of the factor that
    they must be multiplied by. An axis that no factor has gets length 1.
    """
    sizes, factors = _sizes(factors), _padded(factors)
    order, batch = _plan(factors, keep, sizes), max(len(factor.values) for factor in factors)
    if order.largest > limits.ELIMINATION_CELLS or order.work * batch > limits.ELIMINATION_WORK:
        raise TooLargeError(
            f"Exact elimination needs a table of {order.largest:,} cells and {order.work * batch:.1e} operations. "
            f"The limits are {limits.ELIMINATION_CELLS:,} and {limits.ELIMINATION_WORK:.0e}. "
            "Ask about fewer variables, or give them values."
        )
    stride = max(tuning.CELLS_AT_ONCE // order.largest, 1)
    if stride >= batch:
        return _run(factors, order, keep, sizes)
    parts = [
        _run(
            [f if len(f.values) == 1 else Factor(f.axes, f.values[at : at + stride]) for f in factors],
            order,
            keep,
            sizes,
        )
        for at in range(0, batch, stride)
    ]
    return np.concatenate([values for values, _ in parts]), np.concatenate([scale for _, scale in parts])


def contract(factors: Sequence[Factor], keep: Sequence[Any]) -> Array:
    """Sum the product of factors down to (batch, *keep)."""
    values, log_scale = contract_scaled(factors, keep)
    return values * np.exp(log_scale).reshape(-1, *[1] * len(keep))
