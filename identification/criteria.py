"""Graphical criteria: m-separation, back-door and front-door sets, and the do-calculus.

They work on the diagram's directed graph with its latents, where m-separation is d-separation.
"""

from __future__ import annotations

from collections.abc import Collection

import networkx as nx

from causal_pp.identification.graph import Graph


def _cut(graph: Graph, into: Collection[str] = (), out_of: Collection[str] = ()) -> nx.DiGraph:
    """The graph without the edges into some nodes, and without those out of others."""
    cut = nx.DiGraph()
    cut.add_nodes_from(graph.parents)
    for child, parents in graph.parents.items():
        if child not in into:
            cut.add_edges_from((parent, child) for parent in parents if parent not in out_of)
    return cut


def separated(graph: Graph, x: set[str], y: set[str], given: set[str]) -> bool:
    """Whether `given` blocks every path between x and y."""
    return nx.is_d_separator(_cut(graph), x, y, given)


def is_back_door(graph: Graph, x: set[str], y: set[str], z: set[str]) -> bool:
    """Whether z has no descendant of x, and blocks every path into x from y."""
    if z & graph.descendants(x):
        return False
    return nx.is_d_separator(_cut(graph, out_of=x), x, y, z)


def find_back_door(graph: Graph, x: set[str], y: set[str], observed: Collection[str]) -> set[str] | None:
    """A minimal back-door set among the observed variables, if there is one."""
    allowed = set(observed) - graph.descendants(x) - y
    return nx.find_minimal_d_separator(_cut(graph, out_of=x), x, y, restricted=allowed)


def _intercepts(graph: Graph, x: set[str], y: set[str], z: set[str]) -> bool:
    """Whether every directed path from x to y passes through z."""
    return y.isdisjoint(graph.descendants(x, within=graph.parents.keys() - z))


def is_front_door(graph: Graph, x: set[str], y: set[str], z: set[str]) -> bool:
    """Whether z carries all of x's effect on y, unconfounded with x, and with y given x."""
    return (
        _intercepts(graph, x, y, z)
        and nx.is_d_separator(_cut(graph, out_of=x), x, z, set())
        and nx.is_d_separator(_cut(graph, out_of=z), z, y, x)
    )


def find_front_door(graph: Graph, x: set[str], y: set[str], observed: Collection[str]) -> set[str] | None:
    """A front-door set with no removable member, if there is one.

    Dropping a candidate only opens paths, so dropping the offenders until none is left gives the
    largest set that meets the two back-door conditions.
    """
    confounded = graph.descendants(graph.ancestors(x) - x, within=graph.parents.keys() - x)
    z = graph.ancestors(y).intersection(observed) - confounded - x - y
    while _intercepts(graph, x, y, z):
        cut = _cut(graph, out_of=z)
        offenders = {node for node in z if not nx.is_d_separator(cut, {node}, y, x)}
        if not offenders:
            return _without_removable_members(graph, x, y, z)
        z -= offenders
    return None


def _without_removable_members(graph: Graph, x: set[str], y: set[str], z: set[str]) -> set[str]:
    for node in reversed(graph.ordered(z)):
        smaller = z - {node}
        if is_front_door(graph, x, y, smaller):
            z = smaller
    return z


def rule_applies(graph: Graph, rule: int, y: set[str], z: set[str], x: set[str], w: set[str]) -> bool:
    """Whether a rule of the do-calculus may change z in P(y | do(x), z, w)."""
    if rule == 1:
        cut = _cut(graph, into=x)
    elif rule == 2:
        cut = _cut(graph, into=x, out_of=z)
    else:
        causes_of_w = graph.without_causes_of(x).ancestors(w)
        cut = _cut(graph, into=x | (z - causes_of_w))
    return nx.is_d_separator(cut, y, z, x | w)
