"""Mixed graphs, as the algorithms see them: parents, siblings and one topological order."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property


def reach(
    start: Iterable[str], neighbours: Mapping[str, Iterable[str]], within: Collection[str] | None = None
) -> set[str]:
    """The start, and all that can be reached from it without leaving `within`."""
    found = set(start)
    frontier = list(found)
    while frontier:
        for other in neighbours[frontier.pop()]:
            if other not in found and (within is None or other in within):
                found.add(other)
                frontier.append(other)
    return found


@dataclass(frozen=True, eq=False)
class Graph:
    """An acyclic graph. `parents` is in topological order, and siblings share a bidirected edge."""

    parents: Mapping[str, tuple[str, ...]]
    siblings: Mapping[str, frozenset[str]]

    @classmethod
    def directed(cls, parents: Mapping[str, tuple[str, ...]]) -> Graph:
        """A graph without bidirected edges."""
        return cls(parents, dict.fromkeys(parents, frozenset()))

    @cached_property
    def position(self) -> dict[str, int]:
        """Each node's place in the order."""
        return {node: place for place, node in enumerate(self.parents)}

    @cached_property
    def children(self) -> dict[str, list[str]]:
        """Each node's children, in order."""
        children: dict[str, list[str]] = {node: [] for node in self.parents}
        for node, parents in self.parents.items():
            for parent in parents:
                children[parent].append(node)
        return children

    @cached_property
    def district_of(self) -> dict[str, tuple[str, ...]]:
        """Each node's district in the whole graph."""
        return {node: district for district in self.districts(self.parents) for node in district}

    def ordered(self, nodes: Iterable[str]) -> tuple[str, ...]:
        """Nodes in topological order."""
        return tuple(sorted(nodes, key=self.position.__getitem__))

    def ancestors(self, nodes: Iterable[str], within: Collection[str] | None = None) -> set[str]:
        """The nodes and their ancestors, in the subgraph on `within`."""
        return reach(nodes, self.parents, within)

    def descendants(self, nodes: Iterable[str], within: Collection[str] | None = None) -> set[str]:
        """The nodes and their descendants, in the subgraph on `within`."""
        return reach(nodes, self.children, within)

    def district(self, nodes: Iterable[str], within: Collection[str]) -> set[str]:
        """All that bidirected paths within a subgraph join to the nodes."""
        return reach(nodes, self.siblings, within)

    def districts(self, within: Iterable[str]) -> list[tuple[str, ...]]:
        """The districts (c-components) of a subgraph."""
        remaining = set(within)
        found = []
        for node in self.ordered(remaining):
            if node in remaining:
                district = self.district([node], remaining)
                found.append(self.ordered(district))
                remaining -= district
        return found

    def with_parents(self, nodes: Collection[str]) -> tuple[str, ...]:
        """The nodes and their parents, in order."""
        found = set(nodes)
        for node in nodes:
            found.update(self.parents[node])
        return self.ordered(found)

    def effective_parents(self, nodes: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """For each node, the earlier variables that screen it off from all other earlier ones.

        They are its district among `nodes` up to itself, and that district's parents (Tian and
        Pearl 2002). `nodes` must be whole districts of an ancestral set.
        """
        # Districts grow as nodes arrive. Each is led by its newest node, which holds its members and parents.
        leaders: dict[str, str] = {}
        blankets: dict[str, set[str]] = {}
        found = {}
        for node in self.ordered(nodes):
            blanket = set(self.parents[node])
            earlier_siblings = self.siblings[node] & leaders.keys()
            leaders[node] = node
            for sibling in earlier_siblings:
                leader = sibling
                while leaders[leader] != leader:
                    leader = leaders[leader]
                if leader != node:
                    blanket |= blankets.pop(leader)
                leaders[leader] = node
                leaders[sibling] = node  # Shortens the next search.
            found[node] = self.ordered(blanket)
            blankets[node] = blanket | {node}
        return found

    def ancestral(self, nodes: Iterable[str]) -> Graph:
        """The subgraph on the nodes and their ancestors."""
        kept = self.ancestors(nodes)
        parents = {node: own for node, own in self.parents.items() if node in kept}
        siblings = {node: self.siblings[node] & kept for node in kept}
        return Graph(parents, siblings)

    def without_causes_of(self, nodes: Collection[str]) -> Graph:
        """The graph after an intervention on these nodes."""
        parents = dict(self.parents)
        siblings: dict[str, frozenset[str]] = {}
        for node, own in self.siblings.items():
            if node in nodes:
                parents[node] = ()
                siblings[node] = frozenset()
            else:
                siblings[node] = own.difference(nodes)
        return Graph(parents, siblings)

    def projected(self, hidden: Collection[str]) -> Graph:
        """The latent projection of a directed graph (Verma and Pearl 1990).

        Only paths whose inner nodes are all hidden count. One from an observed node becomes a
        directed edge, and two from the same hidden node become a bidirected edge.
        """
        observed_causes: dict[str, tuple[str, ...]] = {}
        hidden_causes: dict[str, set[str]] = {}
        for node, parents in self.parents.items():
            causes: list[str] = []
            hidden_causes[node] = set()
            for parent in parents:
                if parent in hidden:
                    causes += observed_causes[parent]
                    hidden_causes[node].add(parent)
                    hidden_causes[node] |= hidden_causes[parent]
                else:
                    causes.append(parent)
            observed_causes[node] = tuple(dict.fromkeys(causes))

        observed = [node for node in self.parents if node not in hidden]
        effects: dict[str, set[str]] = {latent: set() for latent in hidden}
        for node in observed:
            for latent in hidden_causes[node]:
                effects[latent].add(node)

        siblings = {}
        for node in observed:
            confounded: set[str] = set()
            for latent in hidden_causes[node]:
                confounded |= effects[latent]
            siblings[node] = frozenset(confounded - {node})
        return Graph({node: observed_causes[node] for node in observed}, siblings)
