import itertools
import json

import networkx as nx
import numpy as np
import pytest

import causal_pp as cp
from tests.oracle import random_truth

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


def test_latents_are_projected_out_and_cliques_become_one_latent():
    diagram = cp.Diagram("L [latent]; K [latent]; X -> L -> {A K}; K -> B; P <-> Q <-> R <-> P; R <-> S")
    assert diagram.graph.parents["B"] == ("X",)
    assert set(map(frozenset, diagram.districts())) == {frozenset("X"), frozenset("AB"), frozenset("PQRS")}
    assert sorted(diagram.confounders.values()) == [("P", "Q", "R"), ("R", "S")]
    assert set(diagram.ancestors("B")) == set("XLKB")


def test_every_estimator_refuses_a_selected_node(front_door):
    _, rows, _ = front_door
    diagram = cp.Diagram("X -> M -> Y; M [selected]")
    query = "P(Y | do(X))"
    calls = [
        lambda: cp.identify(diagram, query),
        lambda: cp.fit(diagram, rows),
        lambda: cp.check_diagram(diagram, rows),
    ]
    calls += [lambda: cp.finite_id(diagram, rows, do={"X": 0})]
    calls += [lambda call=call: call(diagram, rows, query) for call in (cp.estimate, cp.plug_in, cp.bounds)]
    for call in calls:
        with pytest.raises(cp.CausalError, match="selected"):
            call()


@pytest.mark.parametrize("seed", range(15))
def test_criteria_hold_in_the_numbers(seed):
    truth = random_truth(np.random.default_rng(seed), 5, states=(2,))
    diagram = cp.Diagram(truth.text)
    for x, y, z in itertools.permutations(truth.observed, 3):
        conditional = truth.effect([y], [], [z, x])
        assert diagram.m_separated(x, y, z) == np.allclose(conditional[:, :1], conditional, rtol=0, atol=1e-11)
        acted, seen = truth.effect([y], [x, z]), truth.effect([y], [x], [z])
        for rule, left, right in (
            (1, seen, truth.effect([y], [x])[:, None]),
            (2, acted, seen),
            (3, acted, truth.effect([y], [x])[:, None]),
        ):
            assert diagram.rule_applies(rule, y, z, do=x) == np.allclose(left, right, rtol=0, atol=1e-11)


@pytest.mark.parametrize("seed", range(25))
def test_adjustment_sets_are_found_whenever_one_exists(seed):
    truth = random_truth(np.random.default_rng(seed), 6)
    diagram = cp.Diagram(truth.text)
    for x, y in itertools.combinations(truth.observed, 2):
        others = [name for name in truth.observed if name not in (x, y)]
        subsets = [subset for size in range(5) for subset in itertools.combinations(others, size)]
        for find, holds in (
            (diagram.back_door_set, diagram.is_back_door_set),
            (diagram.front_door_set, diagram.is_front_door_set),
        ):
            found = find(x, y)
            assert holds(x, y, found) if found is not None else not any(holds(x, y, subset) for subset in subsets)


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
