"""What a diagram's latents and marks mean."""

import pytest

import causal_pp as cp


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
