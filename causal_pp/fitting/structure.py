"""The families that are fitted. They are the diagram's, but for two cases in which a chain replaces a hidden cause.

A hidden cause of some variables can be a copy of all but the last of them. Each then depends on the
natural values of the earlier ones, which are the values that they would have if nobody set them. So
every family is observed, and no latent is left to search for. This serves dependent covariates,
and districts whose tables are so large that a latent's prior would weigh on them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import networkx as nx
import numpy as np
from scipy import special

from causal_pp import defaults, limits
from causal_pp.identification.covariates import covariate_pairs
from causal_pp.identification.diagram import Edge
from causal_pp.identification.graph import Graph
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Counts
from causal_pp.inference.independence import independence
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd
from causal_pp.inference.mechanisms.mechanism import Mechanism
from causal_pp.inference.mechanisms.noisy_or import NoisyOr
from causal_pp.inference.mechanisms.regression import Regression
from causal_pp.inference.network import Network
from causal_pp.problem.problem import Problem


@dataclass
class Structure:
    """Each variable's parents for the fit, in topological order.

    `natural` holds the (parent, child) edges along which the child sees the parent's natural value.
    `joined` holds the covariates that were given further parents.
    """

    parents: dict[str, tuple[str, ...]]
    natural: set[Edge] = field(default_factory=set)
    joined: set[str] = field(default_factory=set)

    @cached_property
    def copies(self) -> dict[str, str]:
        """The name of the hidden natural value, for each variable that needs one."""
        names = {}
        for variable, _ in sorted(self.natural):
            name = f"natural({variable})"
            while name in self.parents:
                name += "_"
            names[variable] = name
        return names

    def network(self, cpds: Mapping[str, Cpd]) -> Network:
        """The model of these fitted CPDs. A variable with a natural value repeats that, and hands it its CPD."""
        parents: dict[str, tuple[str, ...]] = {}
        own = {}
        for name, family in self.parents.items():
            holder = self.copies.get(name, name)
            parents[holder] = tuple(self.copies[p] if (p, name) in self.natural else p for p in family)
            own[holder] = cpds[name]
            if holder != name:
                parents[name] = (holder,)
                own[name] = DenseCpd(np.eye(cpds[name].shape[-1])[None])
        members = max(cpd.lanes for cpd in cpds.values())
        hidden = {copy: name for name, copy in self.copies.items()}
        return Network(parents, own, np.full(members, 1 / members), hidden)


def _takes_more_parents(mechanism: Mechanism | None) -> bool:
    """Whether the user's choice for a variable still means the same with further parents."""
    if mechanism is None:
        return True
    stated = mechanism.stated_table()
    return not isinstance(mechanism, NoisyOr) and (stated is None or stated.ndim == 0)


def _are_dependent(pairs: Sequence[Edge], graph: Graph, rows: Counts) -> bool:
    """Whether one pair is clearly dependent, or all of them are a little."""
    p_values = []
    for first, second in pairs:
        given = graph.ordered({*graph.parents[first], *graph.parents[second]})
        test = independence(rows.complete([*given, first, second]), first, second, given)
        if test.p_value * len(pairs) < defaults.DEPENDENCE_LEVEL:
            return True
        if test.freedom:
            p_values.append(test.p_value)
    by_fishers_method = special.chdtrc(2 * len(p_values), -2 * np.log(p_values).sum()) if p_values else 1.0
    return bool(by_fishers_method < defaults.DEPENDENCE_LEVEL)


def _join(structure: Structure, pairs: Sequence[Edge]) -> None:
    members = sorted({name for pair in pairs for name in pair})
    if not any(structure.parents[name] for name in members):
        # In the order of their names, so that rival diagrams get the same fit however each was written.
        pairs = sorted((min(pair), max(pair)) for pair in pairs)
        structure.parents = dict.fromkeys(members, ()) | structure.parents
    for earlier, later in pairs:
        structure.parents[later] += (earlier,)
        structure.natural.add((earlier, later))
        structure.joined.add(later)


def _join_covariates(structure: Structure, problem: Problem, rows: Counts) -> None:
    graph = problem.diagram.graph

    def is_joinable(name: str) -> bool:
        has_latents = structure.parents[name] != graph.parents[name]
        is_sized = 1 < rows.sizes[name] <= limits.JOINED_STATES
        return is_sized and not has_latents and _takes_more_parents(problem.mechanisms.get(name))

    pairs = [pair for pair in covariate_pairs(graph) if all(map(is_joinable, pair))]
    groups = nx.utils.UnionFind()
    for pair in pairs:
        groups.union(*pair)
    by_group = defaultdict(list)
    for pair in pairs:
        by_group[groups[pair[0]]].append(pair)
    for own in by_group.values():
        if _are_dependent(own, graph, rows):
            _join(structure, own)


def _needs_a_chain(district: Sequence[str], latents: Collection[str], problem: Problem, rows: Counts) -> bool:
    """Whether a district's tables are large, and a chain can stand for its latents.

    If every two members share a hidden cause, their joint given their parents is all that the data
    say of the district. A chain has just that joint, so it answers every identifiable query alike.
    """
    graph, chosen = problem.diagram.graph, problem.mechanisms
    if any(len(graph.siblings[name]) < len(district) - 1 for name in district):
        return False
    if any(name in chosen or name in problem.latent_states for name in latents):
        return False
    if not all(isinstance(chosen.get(name), Regression | None) for name in district):
        return False
    if any(name in chosen for name in district):
        return True
    # The last member's chain sees the parents of all the others.
    added = set(graph.with_parents(district)).difference(district, graph.parents[district[-1]])
    if volume(added, rows.sizes) > defaults.MOST_ADDED_CONTEXTS:
        return False
    return any(volume(graph.parents[name], rows.sizes) > defaults.MOST_CONTEXTS_WITH_A_LATENT for name in district)


def _chain_districts(structure: Structure, problem: Problem, rows: Counts) -> None:
    diagram, graph = problem.diagram, problem.diagram.graph
    for district in graph.districts(graph.parents):
        latents = diagram.full_graph.ancestors(district, diagram.hidden).difference(district)
        if not latents or not _needs_a_chain(district, latents, problem, rows):
            continue
        for latent in latents:
            del structure.parents[latent]
        for place, name in enumerate(district):
            seen = [*graph.parents[name], *graph.with_parents(district[:place])]
            structure.parents[name] = tuple(dict.fromkeys(seen))
            later = district[place + 1 :]
            if not all(name in graph.parents[other] for other in later):
                structure.natural.update((name, other) for other in later)


def choose_structure(problem: Problem, rows: Counts, join_covariates: bool, chain_districts: bool) -> Structure:
    """The families to fit, without the latents that no observed variable depends on."""
    graph = problem.diagram.full_graph
    needed = graph.ancestors(problem.diagram.observed)
    structure = Structure({name: family for name, family in graph.parents.items() if name in needed})
    if join_covariates:
        _join_covariates(structure, problem, rows)
    if chain_districts:
        _chain_districts(structure, problem, rows)
    return structure
