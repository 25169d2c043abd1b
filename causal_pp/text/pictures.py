"""Pictures of graphs, laid out by the Graphviz inside pygraphviz's wheel."""

from __future__ import annotations

import html
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from causal_pp import limits
from causal_pp.identification.diagram import Declarations
from causal_pp.identification.identify import Hedge
from causal_pp.inference.errors import TooLargeError, require_choice
from causal_pp.text.diagram_formats import dot_text
from causal_pp.text.files import FilePath, write_file

_RED = "#c0392b"
_GREY = "#66707a"
_PINK = "#f9dcd8"
_FILLS = {"exposure": "#d9f0d3", "outcome": "#d6e6f7", "selected": "#e5e5e5"}


@dataclass(frozen=True)
class Picture:
    """A picture that shows itself in a notebook, and saves as SVG, PNG or PDF."""

    render: Callable[[str], bytes]

    @property
    def svg(self) -> str:
        """The picture as an `<svg>` element."""
        document = self.render("svg").decode()
        return document[document.index("<svg") :]

    def save(self, path: FilePath) -> None:
        """Save in the format that the name ends in.

        Parameters
        ----------
        path
            The file to write, ending in `.svg`, `.png` or `.pdf`. One that exists is replaced.
        """
        suffix = Path(path).suffix.lower()
        require_choice("The picture's file type", suffix, (".svg", ".png", ".pdf"))
        write_file(path, self.render(suffix.removeprefix(".")))

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return "<Picture>"


def can_draw(declared: Declarations) -> bool:
    """Whether the graph is small enough to lay out at once."""
    return len(declared.nodes) + len(declared.directed) + len(declared.bidirected) <= limits.DRAWN_PARTS


def _fills(declared: Declarations, hedge: Hedge | None) -> dict[str, str]:
    fills = dict.fromkeys(declared.nodes, "white")
    for role, fill in _FILLS.items():
        fills.update(dict.fromkeys(declared.roles[role], fill))
    if hedge:
        fills.update(dict.fromkeys(hedge.subforest, _PINK))
    return fills


def _dot_source(declared: Declarations, hedge: Hedge | None) -> str:
    forest = set(hedge.forest) if hedge else set()
    fills = _fills(declared, hedge)
    ids = {node: f"n{place}" for place, node in enumerate(declared.nodes)}

    def pen(*nodes: str) -> str:
        if forest.issuperset(nodes):
            return f'color="{_RED}", penwidth=2'
        return f'color="{_GREY}"'

    lines = [
        'graph [rankdir=LR, bgcolor=white, nodesep=0.35, ranksep=0.5, pad=0.1, size="10,10"]',
        'node [shape=box, fontname="Helvetica", fontsize=12, height=0.35, width=0.45, margin="0.14,0.05"]',
        "edge [arrowsize=0.7]",
    ]
    for node in declared.nodes:
        style = "rounded,filled,dashed" if node in declared.roles["latent"] else "rounded,filled"
        label = dot_text(html.escape(node, quote=False))  # Graphviz decodes entities in labels.
        lines.append(f'{ids[node]} [label={label}, style="{style}", fillcolor="{fills[node]}", {pen(node)}]')
    for a, b in declared.directed:
        lines.append(f"{ids[a]} -> {ids[b]} [{pen(a, b)}]")
    for a, b in declared.bidirected:
        lines.append(f"{ids[a]} -> {ids[b]} [dir=both, style=dashed, constraint=false, {pen(a, b)}]")
    return "digraph diagram {\n" + "\n".join(lines) + "\n}"


def draw_graph(declared: Declarations, hedge: Hedge | None = None) -> Picture:
    """Draw nodes and edges from left to right. A hedge is red, and its inner part is filled."""
    if not can_draw(declared):
        raise TooLargeError(
            f"The diagram has over {limits.DRAWN_PARTS:,} nodes and edges, too many to draw. Use to_dot()."
        )
    source = _dot_source(declared, hedge)

    def render(file_type: str) -> bytes:
        import pygraphviz

        return pygraphviz.AGraph(string=source).draw(format=file_type, prog="dot")

    return Picture(render)
