"""Couplings: how a variable's values in several worlds go together, given only its table.

A monotone variable turns one uniform number into a state through each context's cumulative
distribution. An independent one has a uniform number of its own for each context. Either way the
joint table of its copies has a closed form, so no response function is ever listed.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from causal_pp.identification.counterfactual_graph import WorldNode
from causal_pp.inference import limits as engine_limits
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError

COUPLINGS = ("monotone", "independent")


def coupled_factor(coupling: str, nodes: Sequence[WorldNode], table: Array, fixed: Mapping[Any, int]) -> dense.Factor:
    """The joint probability of a variable's copies, given their parents."""
    scopes = [(*node.parents, node.value) for node in nodes]
    sizes = {s: size for scope in scopes for s, size in zip(scope, table.shape[1:], strict=True) if s not in fixed}
    if (cells := volume(sizes, sizes) * len(table)) > engine_limits.ELIMINATION_CELLS:
        raise TooLargeError(
            f"Coupling {nodes[0].variable} across {len(nodes)} worlds needs a table of {cells:,} cells, and the limit "
            f"is {engine_limits.ELIMINATION_CELLS:,}. Ask about fewer worlds, or sample the twin network."
        )

    def per_copy(values: Array) -> list[Array]:
        return [dense.aligned(dense.restricted(scope, values, fixed), list(sizes)) for scope in scopes]

    if coupling == "monotone":
        upper = np.cumsum(table, axis=-1)
        lower = np.concatenate([np.zeros_like(upper[..., :1]), upper[..., :-1]], axis=-1)
        overlap = functools.reduce(np.minimum, per_copy(upper)) - functools.reduce(np.maximum, per_copy(lower))
        return dense.Factor(tuple(sizes), np.where(overlap > 1e-15, overlap, 0))
    contexts, states = map(per_copy, np.divmod(np.arange(table[0].size).reshape(table[:1].shape), table.shape[-1]))
    joint = np.ones(1)
    for place, probability in enumerate(per_copy(table)):
        for earlier in range(place):  # A context that an earlier world has met gives the same state again.
            probability = np.where(contexts[earlier] == contexts[place], states[earlier] == states[place], probability)
        joint = joint * probability
    return dense.Factor(tuple(sizes), joint)
