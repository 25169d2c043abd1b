"""The causal diagram, as the user declared it."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import networkx as nx

from causal_pp.identification import criteria, limits
from causal_pp.identification.graph import Graph
from causal_pp.inference.errors import CausalError, TooLargeError, listing, require_choice, suggestion

Names = str | Iterable[str]
Edge = tuple[str, str]
ROLES = ("latent", "exposure", "outcome", "adjusted", "selected")


def as_names(names: Names) -> tuple[str, ...]:
    """One name, or several, without repeats."""
    if isinstance(names, str):
        return (names,)
    return tuple(dict.fromkeys(map(str, names)))


@dataclass
class Declarations:
    """What a text or a call says of a diagram, before any check."""

    nodes: dict[str, None] = field(default_factory=dict)
    directed: list[Edge] = field(default_factory=list)
    bidirected: list[Edge] = field(default_factory=list)
    roles: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def roles_of(self, node: str) -> list[str]:
        """The roles that a node is marked with."""
        return [role for role in ROLES if node in self.roles[role]]


class CausalDiagram:
    """A checked diagram: its nodes, edges and roles, and the graphs that the algorithms work on."""

    def __init__(self, declared: Declarations) -> None:
        # X <-> Y and Y <-> X are one edge, which keeps its first spelling.
        bidirected: dict[frozenset[str], Edge] = {}
        for edge in declared.bidirected:
            bidirected.setdefault(frozenset(edge), edge)
        self.directed = tuple(dict.fromkeys(declared.directed))
        self.bidirected = tuple(bidirected.values())
        self.nodes = as_names(itertools.chain(declared.nodes, *self.directed, *self.bidirected))
        self._known = frozenset(self.nodes)

        self.roles = {role: self._require(declared.roles[role]) for role in ROLES}
        self.latent = self.roles["latent"]
        self.exposure = self.roles["exposure"]
        self.outcome = self.roles["outcome"]
        self.adjusted = self.roles["adjusted"]
        self.selected = self.roles["selected"]
        self.observed = tuple(node for node in self.nodes if node not in self.latent)
        self._check()

    def _check(self) -> None:
        if not self.nodes or "" in self._known:
            raise CausalError("The diagram is empty, or has a node without a name. Write edges as in 'X -> Y'.")
        for a, b in self.bidirected:
            if a == b:
                raise CausalError(f"The edge {a} <-> {b} joins a node to itself. Remove it.")
        graph = nx.DiGraph(self.directed)
        if not nx.is_directed_acyclic_graph(graph):
            cycle = [cause for cause, _ in nx.find_cycle(graph)]
            cycle.append(cycle[0])
            raise CausalError(
                f"The diagram has the cycle {' -> '.join(cycle)}. "
                "Remove one of these edges, or give each time point its own variable."
            )

    def _require(self, names: Names) -> tuple[str, ...]:
        listed = as_names(names)
        for name in listed:
            if name not in self._known:
                raise CausalError(f"{name!r} is not in the diagram. {suggestion(name, self.nodes)}")
        return listed

    def _disjoint(self, *groups: Names) -> list[set[str]]:
        sets = [set(self._require(names)) for names in groups]
        for a, b in itertools.combinations(sets, 2):
            if a & b:
                raise CausalError(f"{listing(sorted(a & b))} is given in two roles. The sets must not overlap.")
        return sets

    def require_population(self) -> None:
        """Refuse a diagram whose rows were selected."""
        if self.selected:
            raise CausalError(
                f"The diagram marks {listing(self.selected)} as selected, so its rows are not a sample of the "
                "population, and selection bias is not corrected here. Remove the mark only if no row was left out."
            )

    @cached_property
    def confounders(self) -> dict[str, tuple[str, ...]]:
        """A latent for each maximal clique of bidirected edges, with its children."""
        place = {node: number for number, node in enumerate(self.nodes)}
        numbered = nx.Graph((place[a], place[b]) for a, b in self.bidirected)
        cliques = list(itertools.islice(nx.find_cliques(numbered), limits.CLIQUES + 1))
        if len(cliques) > limits.CLIQUES:
            raise TooLargeError(f"The <-> edges form over {limits.CLIQUES:,} cliques. Declare the latents by name.")
        confounders: dict[str, tuple[str, ...]] = {}
        for clique in sorted(map(sorted, cliques)):
            children = tuple(self.nodes[number] for number in clique)
            name = "U_" + "_".join(children[: limits.CHILDREN_IN_A_NAME])
            while name in confounders or name in self._known:
                name += "_"
            confounders[name] = children
        return confounders

    @cached_property
    def hidden(self) -> frozenset[str]:
        """The declared latents, and those that the bidirected edges stand for."""
        return frozenset((*self.latent, *self.confounders))

    @cached_property
    def full_graph(self) -> Graph:
        """The directed graph with every latent as a node. Parents stand in the order of their edges."""
        edges = list(self.directed)
        for latent, children in self.confounders.items():
            edges += [(latent, child) for child in children]
        parents: dict[str, list[str]] = {node: [] for node in (*self.confounders, *self.nodes)}
        for parent, child in edges:
            parents[child].append(parent)

        # Where the edges leave the order open, it is that of the declarations.
        graph = nx.DiGraph(edges)
        graph.add_nodes_from(parents)
        place = {node: number for number, node in enumerate(parents)}
        order = nx.lexicographical_topological_sort(graph, key=place.__getitem__)
        return Graph.directed({node: tuple(parents[node]) for node in order})

    @cached_property
    def graph(self) -> Graph:
        """The mixed graph over the observed variables, with the latents projected out."""
        return self.full_graph.projected(self.hidden)

    def _in_order(self, nodes: Iterable[str]) -> tuple[str, ...]:
        return self.full_graph.ordered(self._known.intersection(nodes))

    def parents(self, node: str) -> tuple[str, ...]:
        """A node's declared parents, in the order of their edges.

        Parameters
        ----------
        node
            The node's name.
        """
        name = self._require(node)[0]
        return tuple(parent for parent in self.full_graph.parents[name] if parent in self._known)

    def ancestors(self, nodes: Names) -> tuple[str, ...]:
        """The nodes and all their causes, in topological order.

        Parameters
        ----------
        nodes
            One name, or several.
        """
        return self._in_order(self.full_graph.ancestors(self._require(nodes)))

    def descendants(self, nodes: Names) -> tuple[str, ...]:
        """The nodes and all their effects, in topological order.

        Parameters
        ----------
        nodes
            One name, or several.
        """
        return self._in_order(self.full_graph.descendants(self._require(nodes)))

    def districts(self) -> list[tuple[str, ...]]:
        """The groups of observed variables that hidden causes join (c-components)."""
        return self.graph.districts(self.observed)

    def m_separated(self, x: Names, y: Names, given: Names = ()) -> bool:
        """Whether the diagram implies that x and y are independent, given these variables.

        Parameters
        ----------
        x, y
            Each is one name, or several.
        given
            The variables that are conditioned on. The three sets must not overlap.
        """
        first, second, conditions = self._disjoint(x, y, given)
        return criteria.separated(self.full_graph, first, second, conditions)

    def is_back_door_set(self, treatment: Names, outcome: Names, adjustment: Names) -> bool:
        """Whether these variables are observed and meet the back-door criterion.

        Parameters
        ----------
        treatment
            The variable that is set, or several.
        outcome
            The variable that responds, or several.
        adjustment
            The variables to adjust for, which may be none.
        """
        x, y, z = self._disjoint(treatment, outcome, adjustment)
        return z.isdisjoint(self.hidden) and criteria.is_back_door(self.full_graph, x, y, z)

    def back_door_set(self, treatment: Names, outcome: Names) -> tuple[str, ...] | None:
        """A minimal back-door set, which may be empty, or None if there is none.

        Parameters
        ----------
        treatment
            The variable that is set, or several.
        outcome
            The variable that responds, or several.
        """
        x, y = self._disjoint(treatment, outcome)
        found = criteria.find_back_door(self.full_graph, x, y, self.observed)
        return None if found is None else self._in_order(found)

    def is_front_door_set(self, treatment: Names, outcome: Names, mediators: Names) -> bool:
        """Whether these variables are observed and meet the front-door criterion.

        Parameters
        ----------
        treatment
            The variable that is set, or several.
        outcome
            The variable that responds, or several.
        mediators
            The variables that should carry all of the effect.
        """
        x, y, z = self._disjoint(treatment, outcome, mediators)
        return z.isdisjoint(self.hidden) and criteria.is_front_door(self.full_graph, x, y, z)

    def front_door_set(self, treatment: Names, outcome: Names) -> tuple[str, ...] | None:
        """A front-door set with no removable member, or None if there is none.

        Parameters
        ----------
        treatment
            The variable that is set, or several.
        outcome
            The variable that responds, or several.
        """
        x, y = self._disjoint(treatment, outcome)
        found = criteria.find_front_door(self.full_graph, x, y, self.observed)
        return None if found is None else self._in_order(found)

    def rule_applies(self, rule: int, outcome: Names, changed: Names, *, do: Names = (), given: Names = ()) -> bool:
        """Whether a rule of the do-calculus applies to `changed` in P(outcome | do(do), changed, given).

        Parameters
        ----------
        rule
            1 drops an observation, 2 exchanges an action for an observation, and 3 drops an action.
        outcome
            The variables whose distribution must stay the same.
        changed
            The variables that the rule drops or exchanges.
        do
            The variables that are set on both sides of the rule.
        given
            The variables that are observed on both sides of the rule.
        """
        require_choice("rule", rule, (1, 2, 3))
        y, z, x, w = self._disjoint(outcome, changed, do, given)
        return criteria.rule_applies(self.full_graph, rule, y, z, x, w)

    @cached_property
    def _identity(self) -> tuple[frozenset[Any], ...]:
        """What equal diagrams share, in whatever order they were declared."""
        directed = frozenset(self.directed)
        bidirected = frozenset(map(frozenset, self.bidirected))
        roles = [frozenset(names) for names in self.roles.values()]
        return (self._known, directed, bidirected, *roles)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CausalDiagram) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        edges = [f"{a} -> {b}" for a, b in self.directed]
        edges += [f"{a} <-> {b}" for a, b in self.bidirected]
        return f"<Diagram of {len(self.observed)} observed and {len(self.latent)} latent: {listing(edges)}>"
