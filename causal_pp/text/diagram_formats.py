"""Diagrams from and to networkx, GML and DOT."""

from __future__ import annotations

import itertools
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
    roles = {role for role in ROLES if _is_set(marks, role)}
    unobserved = str(marks.get("observed", "")).lower() in ("0", "false", "no")
    # DoWhy's examples mark their latent by this label alone.
    if unobserved or marks.get("label") == "Unobserved Confounders":
        roles.add("latent")
    return roles


def read_networkx(graph: nx.Graph) -> Declarations:
    """The declarations in a directed graph's nodes, edges and their attributes."""
    if not graph.is_directed():
        raise CausalError("The graph's edges are undirected. Give a directed graph.")
    declared = Declarations()
    stand_ins = set()  # Nodes that stand for bidirected edges, as `write_networkx` makes them.
    for node, marks in graph.nodes(data=True):
        if _is_set(marks, "bidirected"):
            stand_ins.add(node)
            ends = map(str, graph.neighbors(node))
            declared.bidirected += itertools.combinations(ends, 2)
            continue
        declared.nodes[str(node)] = None
        roles = _roles(marks)
        if node in getattr(graph, "latents", ()):  # As pgmpy's graphs list them.
            roles.add("latent")
        for role in roles:
            declared.roles[role].append(str(node))

    for a, b, marks in graph.edges(data=True):
        direction = marks.get("dir")
        if direction == "none":
            raise CausalError(
                f"The edge {a} -- {b} is undirected. Give it a direction, or dir=both for a hidden cause."
            )
        if _is_set(marks, "bidirected") or direction == "both":
            declared.bidirected.append((str(a), str(b)))
        elif a in stand_ins:
            continue
        elif direction == "back":
            declared.directed.append((str(b), str(a)))
        else:
            declared.directed.append((str(a), str(b)))
    return declared


def write_networkx(declared: Declarations) -> nx.DiGraph:
    """A graph that other tools read rightly: each bidirected edge becomes a marked latent."""
    graph = nx.DiGraph()
    graph.add_nodes_from(declared.nodes, observed="yes")
    for role, names in declared.roles.items():
        for name in names:
            graph.nodes[name][role] = 1
            if role == "latent":
                graph.nodes[name]["observed"] = "no"
    graph.add_edges_from(declared.directed)
    for a, b in declared.bidirected:
        stand_in = f"U_{a}_{b}"
        while stand_in in graph:
            stand_in += "_"
        graph.add_node(stand_in, observed="no", latent=1, bidirected=1)
        graph.add_edges_from([(stand_in, a), (stand_in, b)])
    return graph


def read_gml(text: str) -> Declarations:
    """Parse GML. A node is named by its label, or else by its id."""
    ascii_text = text.encode("ascii", "xmlcharrefreplace").decode()  # GML is ASCII, with entities for the rest.
    try:
        graph = nx.parse_gml(ascii_text, label=None)
    except (nx.NetworkXError, ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise CausalError(f"The GML diagram cannot be read: {error}.") from None
    if not graph.is_directed():
        raise CausalError("The GML diagram is undirected. Add the line 'directed 1' after 'graph ['.")
    names = {node: str(label) for node, label in graph.nodes(data="label") if label is not None}
    named = nx.relabel_nodes(graph, names)
    if len(named) < len(graph):
        raise CausalError("Two nodes of the GML diagram have the same label. Give each its own.")
    return read_networkx(named)


def write_gml(declared: Declarations) -> str:
    """GML text, in the form that DoWhy reads."""
    return "\n".join(nx.generate_gml(write_networkx(declared))) + "\n"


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
    for node in dot.nodes():
        marks = {**dot.node_attr, **node.attr}
        graph.add_nodes_from([(name(node), marks)])
    for edge in dot.edges():
        tail, head = edge
        marks = {**dot.edge_attr, **edge.attr}
        graph.add_edges_from([(name(tail), name(head), marks)])
    return read_networkx(graph)


def dot_text(text: str) -> str:
    """Text as a DOT string, where it stays text."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def write_dot(declared: Declarations) -> str:
    """DOT text, with dashed latents and dashed two-headed edges."""
    lines = []
    for node in declared.nodes:
        roles = declared.roles_of(node)
        marks = [f"{role}=true" for role in roles]
        if "latent" in roles:
            marks += ['observed="no"', "style=dashed"]
        line = dot_text(node)
        if marks:
            line += f" [{', '.join(marks)}]"
        lines.append(line)
    lines += [f"{dot_text(a)} -> {dot_text(b)}" for a, b in declared.directed]
    lines += [f"{dot_text(a)} -> {dot_text(b)} [dir=both, style=dashed]" for a, b in declared.bidirected]
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def read_text(text: str, file_name: str = "") -> Declarations:
    """Parse a diagram in the format that its file's name, or else its first word, announces."""
    suffix = Path(file_name).suffix.lower()
    if suffix == ".gml" or re.match(r"\s*graph\s*\[\s*(directed|node|multigraph)\b", text):
        return read_gml(text)
    if suffix in (".dot", ".gv") or re.match(r"\s*(strict\s+)?digraph\b[^;>{]*{", text, re.IGNORECASE):
        return read_dot(text)
    return read_dagitty(text)
