"""Diagrams as dagitty, DOT and GML."""

import json

import networkx as nx
import pytest

import causal_pp as cp

AWKWARD = '<b>&"$x$\\'


def test_groups_nesting_and_attributes():
    diagram = cp.Diagram(
        'dag G { bb="0,0,1,1" # a note\n a [exposure, pos="1,2"] {u [latent]} -> {b->c} <- a '
        '<-> "d é" [beta=-.5]; कारण->c }'
    )
    assert set(diagram.directed) == {("u", "b"), ("u", "c"), ("b", "c"), ("a", "b"), ("a", "c"), ("कारण", "c")}
    assert (diagram.bidirected, diagram.latent, diagram.exposure) == ((("a", "d é"),), ("u",), ("a",))
    assert set(diagram.observed) == {"a", "b", "c", "d é", "कारण"}
    assert cp.Diagram([("X", "Y")], [("Y", "X")]) == cp.Diagram("X -> Y X <-> Y")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A -> B -> C -> A", "cycle A -> B -> C -> A"),
        ("A -> B\nB -- C", "Line 2 has the undirected edge B -- C"),
        ("A -> B\nB => C", "line 2"),
        ("dag { A -> B", "ends too early"),
        ("U [latnet]; U -> A", "Did you mean 'latent'"),
        ("mag { A -> B }", "Give a dag"),
        ("A <-> A", "itself"),
        ("", "empty"),
    ],
)
def test_bad_diagrams_are_refused(text, message):
    with pytest.raises(cp.CausalError, match=message):
        cp.Diagram(text)


@pytest.mark.parametrize("suffix", [".dagitty", ".dot", ".gml"])
def test_files_keep_latents_bidirected_edges_and_odd_names(suffix, tmp_path):
    diagram = cp.Diagram(
        [("U", "é"), ("U", AWKWARD), ("é", "node")], [("é", "node")], nodes=["alone"], latent="U", exposure="é"
    )
    diagram.write(tmp_path / f"d{suffix}")
    assert cp.Diagram.read(tmp_path / f"d{suffix}") == diagram == cp.Diagram.from_networkx(diagram.to_networkx())


def test_dowhy_style_graphs():
    gml = 'graph[directed 1 node[id "U" label "U" observed "no"] node[id "X" label "X"] edge[source "U" target "X"]]'
    assert cp.Diagram.from_gml(gml).latent == ("U",)
    assert cp.Diagram.from_dot('digraph { U [label="Unobserved Confounders"]; U -> {X Y} }').latent == ("U",)
    assert cp.identify(nx.DiGraph([("X", "Y")]), "P(Y | do(X))").formula == "P(Y | X)"
    for bad in (lambda: cp.Diagram.from_dot("graph { a -- b }"), lambda: cp.Diagram.from_dot("digraph { a -> }")):
        with pytest.raises(cp.CausalError):
            bad()


def test_reference_diagrams(reference):
    for name, expected in json.loads((reference / "diagrams/expected.json").read_text()).items():
        if expected["n_undirected"]:
            with pytest.raises(cp.CausalError, match="undirected"):
                cp.Diagram.read(reference / "diagrams" / name)
            continue
        diagram = cp.Diagram.read(reference / "diagrams" / name)
        roles = {role: expected.get(role, ()) for role in diagram.roles}
        assert diagram == cp.Diagram(expected["directed"], expected["bidirected"], nodes=expected["nodes"], **roles)
