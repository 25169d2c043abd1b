"""`Diagram`: a causal diagram with its texts, files and picture."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import networkx as nx

from causal_pp.identification.diagram import CausalDiagram, Declarations, Edge, Names, as_names
from causal_pp.identification.identify import Hedge
from causal_pp.inference.errors import CausalError
from causal_pp.text import diagram_formats as formats
from causal_pp.text.dagitty import read_dagitty, write_dagitty
from causal_pp.text.files import read_text_file, write_file
from causal_pp.text.pictures import Picture, can_draw, draw_graph


def _as_edges(edges: Any) -> list[Edge]:
    if not isinstance(edges, Iterable):
        raise CausalError(f"A diagram is dagitty text or a list of edges, not {edges!r}. Diagram.read opens a file.")
    return [_as_edge(edge) for edge in edges]


def _as_edge(edge: Any) -> Edge:
    if isinstance(edge, Iterable) and not isinstance(edge, str):
        match tuple(edge):
            case (tail, head):
                return str(tail), str(head)
    raise CausalError(f"{edge!r} is not an edge. Give pairs of names, such as [('X', 'Y')].")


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
        if isinstance(directed, str):
            declared = read_dagitty(directed)
        else:
            edges = _as_edges(directed)
            declared = Declarations(directed=edges)
        declared.bidirected += _as_edges(bidirected)
        declared.nodes = dict.fromkeys(as_names(nodes)) | declared.nodes
        declared.roles["latent"] += as_names(latent)
        declared.roles["exposure"] += as_names(exposure)
        declared.roles["outcome"] += as_names(outcome)
        declared.roles["adjusted"] += as_names(adjusted)
        declared.roles["selected"] += as_names(selected)
        super().__init__(declared)

    def to_dagitty(self) -> str:
        """The diagram as dagitty text."""
        return write_dagitty(self._declared)

    @staticmethod
    def read(path: str | os.PathLike[str]) -> Diagram:
        """Open a dagitty, DOT or GML file.

        Parameters
        ----------
        path
            The file. Its suffix, or else its first word, tells the format.
        """
        return Diagram._of(formats.read_text(read_text_file(path), os.fspath(path)))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save as DOT if the name ends in `.dot` or `.gv`, as GML for `.gml`, and else as dagitty text.

        Parameters
        ----------
        path
            The file to write. One that exists is replaced.
        """
        writers = {".dot": self.to_dot, ".gv": self.to_dot, ".gml": self.to_gml}
        to_text = writers.get(Path(path).suffix.lower(), self.to_dagitty)
        write_file(path, to_text().encode())

    @staticmethod
    def _of(declared: Declarations) -> Diagram:
        return Diagram(declared.directed, declared.bidirected, nodes=declared.nodes, **declared.roles)

    @staticmethod
    def from_dot(text: str) -> Diagram:
        """Read DOT text. `dir=both` is a bidirected edge, and `latent=true` a latent.

        Parameters
        ----------
        text
            A `digraph`. A node is named by its id, not by its label.
        """
        return Diagram._of(formats.read_dot(text))

    def to_dot(self) -> str:
        """The diagram as DOT text."""
        return formats.write_dot(self._declared)

    @staticmethod
    def from_gml(text: str) -> Diagram:
        """Read GML text. As in DoWhy, `observed "no"` is a latent.

        Parameters
        ----------
        text
            A graph with `directed 1`. A node is named by its label, or else by its id.
        """
        return Diagram._of(formats.read_gml(text))

    def to_gml(self) -> str:
        """The diagram as GML text."""
        return formats.write_gml(self._declared)

    @staticmethod
    def from_networkx(graph: nx.Graph, latent: Names = ()) -> Diagram:
        """Read a directed graph. Nodes may be marked `latent`, and edges `bidirected`.

        Parameters
        ----------
        graph
            A directed networkx graph. Its nodes become names through `str`.
        latent
            Hidden nodes, besides those that the graph marks.
        """
        declared = formats.read_networkx(graph)
        declared.roles["latent"] += as_names(latent)
        return Diagram._of(declared)

    def to_networkx(self) -> nx.DiGraph:
        """The diagram as a directed graph, with a node marked `bidirected` for each bidirected edge."""
        return formats.write_networkx(self._declared)

    def draw(self, hedge: Hedge | None = None) -> Picture:
        """A picture of the diagram, with a hedge highlighted if one is given.

        Parameters
        ----------
        hedge
            The `hedge` of a `NotIdentifiableError`. It is drawn in red, with its subforest filled.
        """
        return draw_graph(self._declared, hedge)

    def _repr_svg_(self) -> str | None:
        return self.draw().svg if can_draw(self._declared) else None

    @property
    def _declared(self) -> Declarations:
        roles = {role: list(names) for role, names in self.roles.items()}
        return Declarations(dict.fromkeys(self.nodes), list(self.directed), list(self.bidirected), roles)

    def __str__(self) -> str:
        return self.to_dagitty()


def _is_path(text: str) -> bool:
    """Whether a string names a file, and is not a diagram's own text."""
    if any(sign in text for sign in ("->", "<-", " -- ", "{", "[", ";", "\n")):
        return False
    return os.path.exists(text) or any(sign in text for sign in (".", "/", os.sep))


def as_diagram(diagram: Any) -> Diagram:
    """A diagram from whatever a user passes for one: itself, its text, its path or a networkx graph."""
    if isinstance(diagram, Diagram):
        return diagram
    if isinstance(diagram, nx.Graph):
        return Diagram.from_networkx(diagram)
    if isinstance(diagram, str) and not _is_path(diagram):
        return Diagram._of(formats.read_text(diagram))
    if isinstance(diagram, os.PathLike | str):
        return Diagram.read(diagram)
    return Diagram(diagram)
