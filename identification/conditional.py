"""IDC (Shpitser and Pearl 2006) and IDC* (Shpitser and Pearl 2008), for queries with conditions.

Both turn into actions the conditions that they can, and then divide the joint probability by that
of the other conditions. An effect is a counterfactual with one world, so one code serves both here.
"""

from __future__ import annotations

from typing import NamedTuple

import networkx as nx

from causal_pp.identification.counterfactual_graph import (
    SUMMED,
    CounterfactualGraph,
    MergedWorlds,
    Symbol,
    Worlds,
    make_cg,
    parallel_worlds,
)
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Probability


class Quotient(NamedTuple):
    """A conditional probability, as the ratio of two unconditional ones over the same worlds."""

    worlds: Worlds
    numerator: CounterfactualGraph
    denominator: CounterfactualGraph


def idc_star(graph: Graph, term: Probability) -> Quotient:
    """IDC*: reduce a probability to two counterfactual graphs. The caller runs ID* on each.

    The paper gets its denominator by summing the numerator's formula. Ours has a graph of its own,
    which leaves out all that only the outcomes need.
    """
    # Line 1: contradictory conditions are refused as the worlds are made.
    worlds = parallel_worlds(graph, term)
    # Line 4, which we take first, since it only makes the graph of line 2 smaller.
    worlds = idc(graph, worlds)
    # Line 2: make-cg, on the outcomes and the conditions together.
    numerator = worlds.numerator()
    # Line 3: an inconsistent event has probability 0, whatever it is divided by.
    if numerator.impossible:
        return Quotient(worlds, numerator, CounterfactualGraph(()))
    # Line 5.
    return Quotient(worlds, numerator, worlds.denominator())


def idc(graph: Graph, worlds: Worlds) -> Worlds:
    """IDC's line 1, and IDC*'s line 4: exchange observations for actions.

    The papers test one condition at a time for a back-door path to the outcomes. We find them all
    in one pass, as Correa, Lee and Bareinboim (2021) do: a condition outside the outcomes'
    ancestral components has a probability that cancels, and only its value stays, as a constant.
    """
    if not worlds.conditions:
        return worlds
    conditioned = make_cg(worlds.nodes, worlds.conditions)
    kept = _tied_to_outcomes(graph, worlds, conditioned)

    def after_exchange(value: Symbol) -> Symbol:
        if value.variable in kept:
            return value
        return conditioned.alias.get(value, value)

    nodes = []
    for node in worlds.nodes:
        if node.variable in kept:
            parents = tuple(map(after_exchange, node.parents))
            nodes.append(node._replace(parents=parents))
    outcomes = tuple((after_exchange(value), target) for value, target in worlds.outcomes)
    conditions = tuple((value, target) for value, target in worlds.conditions if value.variable in kept)
    return Worlds(tuple(nodes), outcomes, conditions, worlds.stated)


def _tied_to_outcomes(graph: Graph, worlds: Worlds, conditioned: MergedWorlds) -> set[str]:
    """The variables of the outcomes' ancestral components.

    An unstated parent ties two variables, and so does a hidden cause. The copies of one variable
    share its mechanism, so they count as one.
    """
    present = {node.variable for node in conditioned.nodes}
    components = nx.utils.UnionFind(present)
    for node in conditioned.nodes:
        unstated_parents = [parent.variable for parent in node.parents if parent.kind == SUMMED]
        siblings = graph.siblings[node.variable] & present
        components.union(node.variable, *unstated_parents, *siblings)

    with_an_outcome = set()
    for value, _ in worlds.outcomes:
        outcome = conditioned.alias.get(value, value)
        if outcome.kind == SUMMED:  # Otherwise an action or a condition has decided it.
            with_an_outcome.add(components[outcome.variable])
    return {name for name in present if components[name] in with_an_outcome}
