"""The causal diagram, as the user declared it."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx

from causal_pp.identification import criteria, limits
from causal_pp.text import diagram_formats as formats
from causal_pp.identification.graph import Graph
from causal_pp.inference.errors import CausalError, TooLargeError, listing, require_choice, suggestion
from causal_pp.text.dagitty import ROLES, Declarations, Edge, read_dagitty, write_dagitty
from causal_pp.text.files import read_text_file, write_file
from causal_pp.text.pictures import Picture, can_draw, draw_graph

if TYPE_CHECKING:
    from causal_pp.identification.identify import Hedge

Names = str | Iterable[str]


def as_names(names: Names) -> tuple[str, ...]:
    """One name, or several, without repeats."""
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(map(str, names)))


def _as_edges(edges: Any) -> list[Edge]:
    if not isinstance(edges, Iterable):
        raise CausalError(f"A diagram is dagitty text or a list of edges, not {edges!r}. Diagram.read opens a file.")
    pairs = []
    for edge in edges:
        if isinstance(edge, str) or not isinstance(edge, Iterable) or len(pair := tuple(edge)) != 2:
            raise CausalError(f"{edge!r} is not an edge. Give pairs of names, such as [('X', 'Y')].")
        pairs.append((str(pair[0]), str(pair[1])))
    return pairs


class Diagram:
    """A causal diagram with hidden confounders.

    Parameters
    ----------
    directed
        Dagitty text, such as ``"X -> M -> Y; X <-> Y"``, or a list of (cause, effect) pairs.
    bidirected
        Pairs that share a hidden cause. Each maximal clique of them is one latent.
    nodes
        Nodes that have no edge.
    latent, exposure, outcome, adjusted, selected
        Nodes that bear dagitty's mark of that name.
    """

    def __init__(
        self,
        directed: str | Iterable[Edge] = (),
        bidirected: Iterable[Edge] = (),
        *,
        nodes: Names = (),
        latent: Names = (),
        exposure: Names = (),
        outcome: Names = (),
        adjusted: Names = (),
        selected: Names = (),
    ) -> None:
        found = read_dagitty(directed) if isinstance(directed, str) else Declarations(directed=_as_edges(directed))
        hidden_causes: dict[frozenset[str], Edge] = {}
        for edge in found.bidirected + _as_edges(bidirected):
            hidden_causes.setdefault(frozenset(edge), edge)
        self.directed = tuple(dict.fromkeys(found.directed))
        self.bidirected = tuple(hidden_causes.values())
        self.nodes = as_names(itertools.chain(as_names(nodes), found.nodes, *self.directed, *self.bidirected))
        self._known = frozenset(self.nodes)
        marks = zip(ROLES, (latent, exposure, outcome, adjusted, selected), strict=True)
        self.roles = {role: self._require([*found.roles[role], *as_names(names)]) for role, names in marks}
        self.latent, self.exposure, self.outcome, self.adjusted, self.selected = self.roles.values()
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
            cycle = [a for a, _ in nx.find_cycle(graph)]
            raise CausalError(
                f"The diagram has the cycle {' -> '.join([*cycle, cycle[0]])}. "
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
        cliques = sorted(map(sorted, itertools.islice(nx.find_cliques(numbered), limits.CLIQUES + 1)))
        if len(cliques) > limits.CLIQUES:
            raise TooLargeError(f"The <-> edges form over {limits.CLIQUES:,} cliques. Declare the latents by name.")
        found: dict[str, tuple[str, ...]] = {}
        for clique in cliques:
            children = tuple(self.nodes[number] for number in clique)
            name = "_".join(["U", *children[:4]])
            while name in found or name in self._known:
                name += "_"
            found[name] = children
        return found

    @cached_property
    def hidden(self) -> frozenset[str]:
        """The declared latents, and those that the bidirected edges stand for."""
        return frozenset((*self.latent, *self.confounders))

    @cached_property
    def full_graph(self) -> Graph:
        """The directed graph with every latent as a node. Parents stand in the order of their edges."""
        parents: dict[str, list[str]] = {node: [] for node in (*self.confounders, *self.nodes)}
        edges = [*self.directed, *((u, child) for u, children in self.confounders.items() for child in children)]
        for parent, child in edges:
            parents[child].append(parent)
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
        """A node's declared parents, in the order of their edges."""
        return tuple(p for p in self.full_graph.parents[self._require(node)[0]] if p in self._known)

    def ancestors(self, nodes: Names) -> tuple[str, ...]:
        """The nodes and all their causes, in topological order."""
        return self._in_order(self.full_graph.ancestors(self._require(nodes)))

    def descendants(self, nodes: Names) -> tuple[str, ...]:
        """The nodes and all their effects, in topological order."""
        return self._in_order(self.full_graph.descendants(self._require(nodes)))

    def districts(self) -> list[tuple[str, ...]]:
        """The groups of observed variables that hidden causes join (c-components)."""
        return self.graph.districts(self.observed)

    def m_separated(self, x: Names, y: Names, given: Names = ()) -> bool:
        """Whether the diagram implies that x and y are independent, given these variables."""
        return criteria.separated(self.full_graph, *self._disjoint(x, y, given))

    def is_back_door_set(self, treatment: Names, outcome: Names, adjustment: Names) -> bool:
        """Whether these variables are observed and meet the back-door criterion."""
        x, y, z = self._disjoint(treatment, outcome, adjustment)
        return not z & self.hidden and criteria.is_back_door(self.full_graph, x, y, z)

    def back_door_set(self, treatment: Names, outcome: Names) -> tuple[str, ...] | None:
        """A minimal back-door set, which may be empty, or None if there is none."""
        x, y = self._disjoint(treatment, outcome)
        found = criteria.find_back_door(self.full_graph, x, y, self.observed)
        return None if found is None else self._in_order(found)

    def is_front_door_set(self, treatment: Names, outcome: Names, mediators: Names) -> bool:
        """Whether these variables are observed and meet the front-door criterion."""
        x, y, z = self._disjoint(treatment, outcome, mediators)
        return not z & self.hidden and criteria.is_front_door(self.full_graph, x, y, z)

    def front_door_set(self, treatment: Names, outcome: Names) -> tuple[str, ...] | None:
        """A front-door set with no removable member, or None if there is none."""
        x, y = self._disjoint(treatment, outcome)
        found = criteria.find_front_door(self.full_graph, x, y, self.observed)
        return None if found is None else self._in_order(found)

    def rule_applies(self, rule: int, outcome: Names, changed: Names, *, do: Names = (), given: Names = ()) -> bool:
        """Whether a rule of the do-calculus applies to `changed` in P(outcome | do(do), changed, given).

        Rule 1 drops it as an observation, rule 2 exchanges its action for its observation, and
        rule 3 drops it as an action.
        """
        require_choice("rule", rule, (1, 2, 3))
        return criteria.rule_applies(self.full_graph, rule, *self._disjoint(outcome, changed, do, given))

    def to_dagitty(self) -> str:
        """The diagram as dagitty text."""
        return write_dagitty(self._declared)

    @staticmethod
    def read(path: str | os.PathLike[str]) -> Diagram:
        """Open a dagitty, DOT or GML file."""
        return Diagram._of(formats.read_text(read_text_file(path), os.fspath(path)))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save as DOT if the name ends in `.dot` or `.gv`, as GML for `.gml`, and else as dagitty text."""
        writers = {".dot": self.to_dot, ".gv": self.to_dot, ".gml": self.to_gml}
        write_file(path, writers.get(Path(path).suffix.lower(), self.to_dagitty)().encode())

    @staticmethod
    def _of(found: Declarations) -> Diagram:
        return Diagram(found.directed, found.bidirected, nodes=found.nodes, **found.roles)

    @staticmethod
    def from_dot(text: str) -> Diagram:
        """Read DOT text. `dir=both` is a bidirected edge, and `latent=true` a latent."""
        return Diagram._of(formats.read_dot(text))

    def to_dot(self) -> str:
        """The diagram as DOT text."""
        return formats.write_dot(self._declared)

    @staticmethod
    def from_gml(text: str) -> Diagram:
        """Read GML text. As in DoWhy, `observed "no"` is a latent."""
        return Diagram._of(formats.read_gml(text))

    def to_gml(self) -> str:
        """The diagram as GML text."""
        return formats.write_gml(self._declared)

    @staticmethod
    def from_networkx(graph: nx.Graph, latent: Names = ()) -> Diagram:
        """Read a directed graph. Nodes may be marked `latent`, and edges `bidirected`."""
        found = formats.read_networkx(graph)
        found.roles["latent"] += as_names(latent)
        return Diagram._of(found)

    def to_networkx(self) -> nx.DiGraph:
        """The diagram as a directed graph, with a node marked `bidirected` for each bidirected edge."""
        return formats.write_networkx(self._declared)

    def draw(self, hedge: Hedge | None = None) -> Picture:
        """A picture of the diagram, with a hedge highlighted if one is given."""
        return draw_graph(self._declared, hedge)

    def _repr_svg_(self) -> str | None:
        return self.draw().svg if can_draw(self._declared) else None

    @property
    def _declared(self) -> Declarations:
        roles = {role: list(names) for role, names in self.roles.items()}
        return Declarations(dict.fromkeys(self.nodes), list(self.directed), list(self.bidirected), roles)

    @cached_property
    def _identity(self) -> tuple[frozenset[Any], ...]:
        edges = frozenset(self.directed), frozenset(map(frozenset, self.bidirected))
        return (self._known, *edges, *map(frozenset, self.roles.values()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Diagram) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __str__(self) -> str:
        return self.to_dagitty()

    def __repr__(self) -> str:
        edges = [f"{a} -> {b}" for a, b in self.directed] + [f"{a} <-> {b}" for a, b in self.bidirected]
        return f"<Diagram of {len(self.observed)} observed and {len(self.latent)} latent: {listing(edges)}>"


def as_diagram(diagram: Any) -> Diagram:
    """A diagram from whatever a user passes for one: itself, its text, its path or a networkx graph."""
    if isinstance(diagram, Diagram):
        return diagram
    if isinstance(diagram, nx.Graph):
        return Diagram.from_networkx(diagram)
    is_text = isinstance(diagram, str) and (
        any(sign in diagram for sign in ("->", "<-", " -- ", "{", "[", ";", "\n"))
        or not (os.path.exists(diagram) or {".", "/", os.sep}.intersection(diagram))
    )
    if isinstance(diagram, os.PathLike | str) and not is_text:
        return Diagram.read(diagram)
    return Diagram._of(formats.read_text(diagram)) if is_text else Diagram(diagram)
