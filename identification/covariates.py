"""Covariates: the variables between which a missing edge is no claim.

People write ``{age sex smokes} -> {X Y}`` and mean nothing by the missing edges among the three.
"""

from __future__ import annotations

import itertools

from causal_pp.identification.graph import Graph


def covariates(graph: Graph) -> set[str]:
    """The causes without a hidden cause that are roots, or that stand beside their own parents as confounders."""
    found: set[str] = set()
    for name, parents in graph.parents.items():
        children = graph.children[name]
        if graph.siblings[name] or not children or not found.issuperset(parents):
            continue
        beside_its_parents = all(set(parents).issubset(graph.parents[child]) for child in children)
        if not parents or (len(children) > 1 and beside_its_parents):
            found.add(name)
    return found


def covariate_pairs(graph: Graph) -> list[tuple[str, str]]:
    """The pairs of covariates that share a child and have no edge, each in topological order."""
    among = covariates(graph)
    pairs: dict[tuple[str, str], None] = {}
    for parents in graph.parents.values():
        for earlier, later in itertools.combinations(graph.ordered(among.intersection(parents)), 2):
            if earlier not in graph.parents[later]:
                pairs[earlier, later] = None
    return list(pairs)
