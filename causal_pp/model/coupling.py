"""Couplings: how a variable's values in several worlds go together, given only its table.

A monotone variable turns one uniform number into a state through each context's cumulative
distribution. An independent one has a uniform number of its own for each context. Either way the
joint table of its copies has a closed form, so no response function is ever listed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from causal_pp.identification.counterfactual_graph import WorldNode
from causal_pp.inference import limits as engine_limits
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError

COUPLINGS = ("monotone", "independent")
_ROUNDING = 1e-15  # A shorter overlap of two intervals is the rounding of their cumulative sums.


# From a (lane, parents..., variable) table to its values at each copy, which broadcast over all copies' axes.
_PerCopy = Callable[[Array], list[Array]]


def coupled_factor(coupling: str, nodes: Sequence[WorldNode], table: Array, fixed: Mapping[Any, int]) -> dense.Factor:
    """The joint probability of a variable's copies, given their parents, from its (lane, parents..., state) table."""
    scopes = [(*node.parents, node.value) for node in nodes]
    sizes = {}
    for scope in scopes:
        for symbol, size in zip(scope, table.shape[1:], strict=True):
            if symbol not in fixed:
                sizes[symbol] = size
    axes = tuple(sizes)
    cells = volume(axes, sizes) * len(table)
    if cells > engine_limits.ELIMINATION_CELLS:
        raise TooLargeError(
            f"Coupling {nodes[0].variable} across {len(nodes)} worlds needs a table of {cells:,} cells, and the limit "
            f"is {engine_limits.ELIMINATION_CELLS:,}. Ask about fewer worlds, or sample the twin network."
        )

    def per_copy(values: Array) -> list[Array]:
        return [dense.aligned(dense.restricted(scope, values, fixed), axes) for scope in scopes]

    if coupling == "monotone":
        return dense.Factor(axes, _monotone_joint(table, per_copy))
    return dense.Factor(axes, _independent_joint(table, per_copy))


def _monotone_joint(table: Array, per_copy: _PerCopy) -> Array:
    """Each copy's state takes an interval of the uniform number, and the joint is the length of their overlap.

    With F for the cumulative distribution, that is min F(y | context) - max F(y - 1 | context), or 0.
    """
    ends = np.cumsum(table, axis=-1)
    starts = np.concatenate([np.zeros_like(ends[..., :1]), ends[..., :-1]], axis=-1)
    first_end = functools.reduce(np.minimum, per_copy(ends))
    last_start = functools.reduce(np.maximum, per_copy(starts))
    overlap = first_end - last_start
    return np.where(overlap > _ROUNDING, overlap, 0)


def _independent_joint(table: Array, per_copy: _PerCopy) -> Array:
    """The product of the copies' probabilities, where a context that an earlier copy met gives its state again."""
    one_lane = table[:1]
    cell_numbers = np.arange(one_lane.size).reshape(one_lane.shape)
    contexts = per_copy(cell_numbers // table.shape[-1])
    states = per_copy(cell_numbers % table.shape[-1])
    joint = np.ones(1)
    for copy, probability in enumerate(per_copy(table)):
        for earlier in range(copy):
            same_context = contexts[earlier] == contexts[copy]
            same_state = states[earlier] == states[copy]
            probability = np.where(same_context, same_state, probability)
        joint = joint * probability
    return joint
