"""Counterfactuals under a stated coupling."""

import itertools

import numpy as np
import pyro
import pytest

import causal_pp as cp
from tests.generators.graphs import BOW
from tests.generators.truths import given_model, make_truth


@pytest.fixture
def tables():
    y = [[0.5, 0.3, 0.2], [0.1, 0.3, 0.6]]
    return cp.CausalModel.from_tables(
        "X -> Y -> Z", {"X": [0.4, 0.6], "Y": y, "Z": [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]}
    )


def test_given_tables_answer_only_what_they_determine(rng):
    truth = make_truth(rng, *BOW, states=(2,))
    model, weights = given_model(truth), truth.effect(truth.hidden, [], "X")[1]
    assert float(model.query("P(Y[X=0]=1 | X=1)")) == pytest.approx(weights @ truth.tables["Y"][0, :, 1])
    with pytest.raises(cp.NotIdentifiableError, match="to_scm"):
        model.query(cp.queries.pns("X", "Y"))


def test_couplings_have_their_closed_forms(tables):
    monotone, independent = (tables.to_scm(coupling=c).query("P(Y[X=0], Y[X=1])") for c in ("monotone", "independent"))
    np.testing.assert_allclose(monotone.value, [[0.1, 0.3, 0.1], [0, 0, 0.3], [0, 0, 0.2]], atol=1e-12)
    np.testing.assert_allclose(independent.value, np.outer([0.5, 0.3, 0.2], [0.1, 0.3, 0.6]))
    assert "assumes the monotone coupling" in str(monotone)


@pytest.mark.parametrize("coupling", ["monotone", "independent"])
def test_a_coupled_model_obeys_consistency_and_matches_its_twin_program(coupling, tables):
    scm = tables.to_scm(coupling=coupling)
    np.testing.assert_allclose(scm.query("P(Z[Y=2] | Y=2, Z)").value, np.eye(2), atol=1e-15)
    np.testing.assert_allclose(
        scm.query("P(Z[X=0], Z[X=1], Z)").value.sum((0, 2)), tables.query("P(Z | do(X=1))").value
    )
    twin = scm.twin("P(Z[X=0], Z[X=1] | Z=1)")
    drawn = twin.sample(60_000)
    assert (drawn["Z"] == 1).all()
    np.testing.assert_allclose(
        np.bincount(2 * drawn["Z[X=0]"] + drawn["Z[X=1]"], minlength=4).reshape(2, 2) / len(drawn),
        scm.query(twin.query).value,
        atol=0.01,
    )
    assert {"noise(Y)", "Y[X=0]", "Y"} < set(pyro.poutine.trace(twin.pyro_model).get_trace().nodes)


def test_to_scm_demands_its_assumptions(front_door):
    truth, rows, model = front_door
    with pytest.raises(cp.CausalError, match="as_fitted"):
        model.to_scm(coupling="monotone")
    answer = model.to_scm(coupling="monotone", latents="as_fitted").query(cp.queries.pns("X", "Y"))
    assert answer.lower <= answer.value <= answer.upper and "latents are as fitted" in answer.notes[0]
    worded = rows.assign(Y=rows["Y"].map({0: "low", 1: "mid", 2: "high"}))
    with pytest.raises(cp.CausalError, match="order on the states of 'Y'"):
        cp.fit(truth.text, worded).to_scm(coupling="monotone", latents="as_fitted")


def test_a_coupling_does_not_make_up_for_a_world_without_rows(front_door):
    scm = cp.fit("X -> Y", front_door[1], states={"X": [0, 1, 2, 3]}).to_scm(coupling="monotone")
    assert scm.query("P(Y[X=0]=0, Y[X]=1)").unsupported.tolist() == [False, False, False, True]


def test_the_independent_coupling_equals_a_list_of_all_response_functions():
    y_table = np.array([[0.5, 0.5], [0.1, 0.9], [0.7, 0.3]])
    z_table = np.array([[0.9, 0.1], [0.4, 0.6]])
    expected = np.zeros((2, 2, 2))
    for y_of_x in itertools.product(range(2), repeat=3):
        for z_of_y in itertools.product(range(2), repeat=2):
            probability = y_table[range(3), y_of_x].prod() * z_table[range(2), z_of_y].prod()
            expected[tuple(z_of_y[y] for y in y_of_x)] += probability
    model = cp.CausalModel.from_tables("X -> Y -> Z", {"X": [0.2, 0.3, 0.5], "Y": y_table, "Z": z_table})
    answer = model.to_scm(coupling="independent").query("P(Z[X=0], Z[X=1], Z[X=2])")
    np.testing.assert_allclose(answer.value, expected)
