"""`Diagram`: a causal diagram with its texts, files and picture."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import networkx as nx

from causal_pp.identification.diagram import ROLES, CausalDiagram, Declarations, Edge, Names, as_names
from causal_pp.identification.identify import Hedge
from causal_pp.inference.errors import CausalError
from causal_pp.text import diagram_formats as formats
from causal_pp.text.dagitty import read_dagitty, write_dagitty
from causal_pp.text.files import read_text_file, write_file
from causal_pp.text.pictures import Picture, can_draw, draw_graph


def _as_edges(edges: Any) -> list[Edge]:
    if not isinstance(edges, Iterable):
        raise CausalError(f"A diagram is dagitty text or a list of edges, not {edges!r}. Diagram.read opens a file.")
    pairs = []
    for edge in edges:
        if isinstance(edge, str) or not isinstance(edge, Iterable) or len(pair := tuple(edge)) != 2:
            raise CausalError(f"{edge!r} is not an edge. Give pairs of names, such as [('X', 'Y')].")
        pairs.append((str(pair[0]), str(pair[1])))
    return pairs


class Diagram(CausalDiagram):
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
        found.bidirected += _as_edges(bidirected)
        found.nodes = dict.fromkeys(as_names(nodes)) | found.nodes
        for role, names in zip(ROLES, (latent, exposure, outcome, adjusted, selected), strict=True):
            found.roles[role] += as_names(names)
        super().__init__(found)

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

    def __str__(self) -> str:
        return self.to_dagitty()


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
