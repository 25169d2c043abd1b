"""Diagrams from and to networkx, GML and DOT."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import networkx as nx

from causal_pp.identification.diagram import ROLES, Declarations
from causal_pp.inference.errors import CausalError
from causal_pp.text.dagitty import read_dagitty


def _is_set(marks: Mapping[str, Any], key: str) -> bool:
    return str(marks.get(key, "")).lower() in ("1", "true", "yes")


def _roles(marks: Mapping[str, Any]) -> set[str]:
    unobserved = str(marks.get("observed", "")).lower() in ("0", "false", "no")
    # DoWhy's examples mark their latent by this label alone.
    if unobserved or marks.get("label") == "Unobserved Confounders":
        marks = {**marks, "latent": True}
    return {role for role in ROLES if _is_set(marks, role)}


def read_networkx(graph: nx.Graph) -> Declarations:
    """The declarations in a directed graph's nodes, edges and their attributes."""
    if not graph.is_directed():
        raise CausalError("The graph's edges are undirected. Give a directed graph.")
    found = Declarations()
    stand_ins = {node for node, marks in graph.nodes(data=True) if _is_set(marks, "bidirected")}
    for node, marks in graph.nodes(data=True):
        if node in stand_ins:
            ends = [str(end) for end in graph.neighbors(node)]
            found.bidirected += [(a, b) for place, a in enumerate(ends) for b in ends[place + 1 :]]
            continue
        found.nodes[str(node)] = None
        for role in _roles(marks) | ({"latent"} if node in getattr(graph, "latents", ()) else set()):
            found.roles[role].append(str(node))
    for a, b, marks in graph.edges(data=True):
        if marks.get("dir") == "none":
            raise CausalError(
                f"The edge {a} -- {b} is undirected. Give it a direction, or dir=both for a hidden cause."
            )
        if _is_set(marks, "bidirected") or marks.get("dir") == "both":
            found.bidirected.append((str(a), str(b)))
        elif a not in stand_ins:
            found.directed.append((str(b), str(a)) if marks.get("dir") == "back" else (str(a), str(b)))
    return found


def write_networkx(found: Declarations) -> nx.DiGraph:
    """A graph that other tools read rightly: each bidirected edge becomes a marked latent."""
    graph = nx.DiGraph()
    graph.add_nodes_from(found.nodes, observed="yes")
    for role, names in found.roles.items():
        graph.add_nodes_from(names, **{role: 1}, **({"observed": "no"} if role == "latent" else {}))
    graph.add_edges_from(found.directed)
    for a, b in found.bidirected:
        name = f"U_{a}_{b}"
        while name in graph:
            name += "_"
        graph.add_node(name, observed="no", latent=1, bidirected=1)
        graph.add_edges_from([(name, a), (name, b)])
    return graph


def read_gml(text: str) -> Declarations:
    """Parse GML. A node is named by its label, or else by its id."""
    try:
        graph = nx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)
    except (nx.NetworkXError, ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise CausalError(f"The GML diagram cannot be read: {error}.") from None
    if not graph.is_directed():
        raise CausalError("The GML diagram is undirected. Add the line 'directed 1' after 'graph ['.")
    names = {node: str(label) for node, label in graph.nodes(data="label") if label is not None}
    named = nx.relabel_nodes(graph, names)
    if len(named) < len(graph):
        raise CausalError("Two nodes of the GML diagram have the same label. Give each its own.")
    return read_networkx(named)


def write_gml(found: Declarations) -> str:
    """GML text, in the form that DoWhy reads."""
    return "\n".join(nx.generate_gml(write_networkx(found))) + "\n"


def read_dot(text: str) -> Declarations:
    """Parse DOT with Graphviz's own reader. A node is named by its id, not by its label."""
    import pygraphviz

    try:
        dot = pygraphviz.AGraph(string=text)
    except ValueError:
        raise CausalError("The DOT diagram has a syntax error. Write it as in 'digraph { X -> Y }'.") from None

    def name(node: str) -> str:
        return str(node).replace("\\\\", "\\")

    graph = nx.MultiDiGraph() if dot.is_directed() else nx.MultiGraph()
    graph.add_nodes_from((name(node), {**dot.node_attr, **node.attr}) for node in dot.nodes())
    graph.add_edges_from((name(edge[0]), name(edge[1]), {**dot.edge_attr, **edge.attr}) for edge in dot.edges())
    return read_networkx(graph)


def dot_text(text: str) -> str:
    """Text as a DOT string, where it stays text."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def write_dot(found: Declarations) -> str:
    """DOT text, with dashed latents and dashed two-headed edges."""
    lines = []
    for node in found.nodes:
        marks = [f"{role}=true" for role in ROLES if node in found.roles[role]]
        marks += ['observed="no"', "style=dashed"] if node in found.roles["latent"] else []
        lines.append(dot_text(node) + (f" [{', '.join(marks)}]" if marks else ""))
    lines += [f"{dot_text(a)} -> {dot_text(b)}" for a, b in found.directed]
    lines += [f"{dot_text(a)} -> {dot_text(b)} [dir=both, style=dashed]" for a, b in found.bidirected]
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def read_text(text: str, file_name: str = "") -> Declarations:
    """Parse a diagram in the format that its file's name, or else its first word, announces."""
    suffix = Path(file_name).suffix.lower()
    if suffix == ".gml" or re.match(r"\s*graph\s*\[\s*(directed|node|multigraph)\b", text):
        return read_gml(text)
    is_dot = suffix in (".dot", ".gv") or re.match(r"\s*(strict\s+)?digraph\b[^;>{]*{", text, re.IGNORECASE)
    return read_dot(text) if is_dot else read_dagitty(text)
