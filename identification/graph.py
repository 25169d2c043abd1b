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
        left, found = set(within), []
        for node in self.ordered(left):
            if node in left:
                found.append(self.ordered(self.district([node], left)))
                left.difference_update(found[-1])
        return found

    def with_parents(self, nodes: Collection[str]) -> tuple[str, ...]:
        """The nodes and their parents, in order."""
        return self.ordered({*nodes, *(parent for node in nodes for parent in self.parents[node])})

    def effective_parents(self, nodes: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """For each node, the earlier variables that screen it off from all other earlier ones.

        They are its district among `nodes` up to itself, and that district's parents (Tian and
        Pearl 2002). `nodes` must be whole districts of an ancestral set.
        """
        blankets: dict[str, set[str]] = {}
        leaders: dict[str, str] = {}
        found = {}
        for node in self.ordered(nodes):
            blanket = set(self.parents[node])
            for sibling in self.siblings[node] & leaders.keys():
                leader = sibling
                while leaders[leader] != leader:
                    leader = leaders[leader]
                if leader != node:
                    blanket |= blankets.pop(leader)
                leaders[leader] = leaders[sibling] = leaders[node] = node
            found[node] = self.ordered(blanket)
            blankets[node], leaders[node] = blanket | {node}, node
        return found

    def ancestral(self, nodes: Iterable[str]) -> Graph:
        """The subgraph on the nodes and their ancestors."""
        kept = self.ancestors(nodes)
        return Graph({v: p for v, p in self.parents.items() if v in kept}, {v: self.siblings[v] & kept for v in kept})

    def without_causes_of(self, nodes: Collection[str]) -> Graph:
        """The graph after an intervention on these nodes."""
        return Graph(
            {node: () if node in nodes else parents for node, parents in self.parents.items()},
            {node: frozenset() if node in nodes else near.difference(nodes) for node, near in self.siblings.items()},
        )

    def projected(self, hidden: Collection[str]) -> Graph:
        """The latent projection of a directed graph (Verma and Pearl 1990)."""
        shown: dict[str, dict[str, None]] = {}
        sources: dict[str, set[str]] = {}
        for node, parents in self.parents.items():
            shown[node] = {q: None for p in parents for q in (shown[p] if p in hidden else [p])}
            sources[node] = {q for p in parents if p in hidden for q in (p, *sources[p])}
        observed = [node for node in self.parents if node not in hidden]
        reached: dict[str, set[str]] = {latent: set() for latent in hidden}
        for node in observed:
            for latent in sources[node]:
                reached[latent].add(node)
        return Graph(
            {node: tuple(shown[node]) for node in observed},
            {node: frozenset().union(*(reached[u] for u in sources[node])) - {node} for node in observed},
        )
