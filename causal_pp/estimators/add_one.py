"""What a term on FiniteID's tables would cost, and how much of it rests on their pseudo-rows.

Both are found from the stored contexts alone, before any table is written out whole.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from causal_pp.answers.cells import Grid, fixed_states
from causal_pp.answers.intervals import Support
from causal_pp.answers.support import own_outcomes, support_from_rows
from causal_pp.identification.counterfactual_graph import WorldNode
from causal_pp.identification.empirical import Empirical
from causal_pp.identification.estimand import Derivation
from causal_pp.identification.expression import variable_of
from causal_pp.identification.finite_id import AddOneTable
from causal_pp.inference import limits as engine_limits
from causal_pp.inference.contraction.beam import BeamStep, unseen_weight
from causal_pp.inference.contraction.order import find_order, volume
from causal_pp.inference.counts import Array, Coded, Counts
from causal_pp.inference.mechanisms.cpd import Cpd

_REAL, _PSEUDO = 0, 1  # The kinds of row from which a table draws a state.


def can_eliminate(
    nodes: Sequence[WorldNode], cpds: Mapping[str, Cpd], held: Collection[Any], keep: Sequence[Any], most_work: float
) -> bool:
    """Whether writing out these nodes' tables and summing them down to `keep` stays within the limits.

    `held` are the symbols that have one state, and `most_work` counts multiply-adds over all lanes.
    """
    sizes: dict[Any, int] = {}
    scopes: list[tuple[Any, ...]] = [(), ()]  # An order needs at least two inputs.
    lanes = 1
    for node in nodes:
        table = cpds[node.variable]
        family = (*node.parents, node.value)
        sizes.update(zip(family, table.shape, strict=True))
        if table.lanes * volume(family, sizes) > engine_limits.DENSE_CELLS:
            return False
        scopes.append(tuple(symbol for symbol in family if symbol not in held))
        lanes = max(lanes, table.lanes)
    order = find_order(scopes, set(keep), sizes, lanes - 1)
    return order.largest <= engine_limits.ELIMINATION_CELLS and order.work * lanes <= most_work


def _steps(node: WorldNode, table: Cpd) -> list[BeamStep]:
    """Draw whether a node takes its state from a real row, and then that state. Pseudo-rows lead nowhere."""
    assert isinstance(table, AddOneTable)
    kind = ("kind of row", node.value)
    rows = table.counts.sum(1)
    size = table.shape[-1]

    def parents_at(contexts: Array) -> dict[Any, Coded]:
        columns = zip(node.parents, table.contexts, strict=True)
        return {parent: (codes[contexts], states) for parent, (codes, states) in columns}

    kinds, contexts = np.indices((2, len(rows))).reshape(2, -1)
    shares = np.where(kinds == _PSEUDO, size, rows[contexts]) / (rows[contexts] + size)
    choice = BeamStep((kind,), node.parents, parents_at(contexts) | {kind: (kinds, 2)}, shares)

    contexts, states = np.nonzero(table.counts)
    columns = parents_at(contexts) | {kind: (np.full(len(states), _REAL), 2), node.value: (states, size)}
    frequencies = table.counts[contexts, states] / rows[contexts]
    return [choice, BeamStep((node.value,), (*node.parents, kind), columns, frequencies)]


def pseudo_row_share(derivation: Derivation, grid: Grid, nodes: Sequence[WorldNode], cpds: Mapping[str, Cpd]) -> Array:
    """For each cell of the answer, the chance that a sample of these nodes uses a pseudo-row in some table.

    If Y has two states and its contexts have 3 rows each, that is at least 2 / (3 + 2). The pseudo-rows say
    nothing about the population, so they can move the term by this share of the outcome's range.
    """
    outcomes = own_outcomes(derivation)
    axes = [symbol for symbol in grid.symbols if symbol not in outcomes]
    shape = [grid.sizes[symbol] for symbol in axes]
    cells = volume(axes, grid.sizes)
    starts: dict[Any, Coded] = {}
    for symbol, states in zip(axes, np.indices(shape).reshape(-1, cells), strict=True):
        starts[symbol] = (states, grid.sizes[symbol])
    for atom, state in fixed_states(derivation.worlds, grid.domains).items():
        if atom not in outcomes:
            starts[atom] = (np.full(cells, state), len(grid.domains[variable_of(atom)]))
    steps = []
    for node in nodes:
        steps += _steps(node, cpds[node.variable])
    share, _ = unseen_weight(steps, starts, cells)
    return grid.spread(share.reshape(1, *shape), axes)[0]


def add_one_support(derivation: Derivation, grid: Grid, rows: Counts, share: Array) -> Support:
    """The weight without information: the pseudo-rows' `share`, or more where ID's recursion meets unseen contexts."""
    from_rows = support_from_rows(derivation, grid, Empirical(lambda _: rows))
    return Support(np.maximum(share, from_rows.unseen), (*from_rows.contexts, "the pseudo-rows of the add-1 tables"))
