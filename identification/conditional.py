"""IDC (Shpitser and Pearl 2006): rid a conditional query of the conditions that act as constants."""

from __future__ import annotations

import networkx as nx

from causal_pp.identification.counterfactual_graph import SUMMED, Symbol, Worlds, make_cg
from causal_pp.identification.graph import Graph


def idc(graph: Graph, worlds: Worlds) -> Worlds:
    """Drop the conditions whose probability cancels, and keep their values as constants.

    What stays is joined to an outcome by an unstated value, a shared mechanism or a hidden cause.
    These are the ancestral components of Correa, Lee and Bareinboim (2021). For an effect, this is
    IDC's exchange of observations for actions.
    """
    if not worlds.conditions:
        return worlds
    nodes, _, alias = make_cg(worlds.nodes, worlds.conditions)
    present = {node.variable for node in nodes}
    ties = nx.utils.UnionFind(present)
    for node in nodes:
        unstated = [parent.variable for parent in node.parents if parent.kind == SUMMED]
        ties.union(node.variable, *unstated, *(graph.siblings[node.variable] & present))
    outcomes = tuple((alias.get(value, value), target) for value, target in worlds.outcomes)
    relevant = {ties[value.variable] for value, _ in outcomes if value.kind == SUMMED}
    kept = {name for name in present if ties[name] in relevant}

    def settled(value: Symbol) -> Symbol:
        return value if value.variable in kept else alias.get(value, value)

    return Worlds(
        tuple(n._replace(parents=tuple(map(settled, n.parents))) for n in worlds.nodes if n.variable in kept),
        tuple((settled(value), target) for value, target in worlds.outcomes),
        tuple(pair for pair in worlds.conditions if pair[0].variable in kept),
        worlds.stated,
    )
