import json

import numpy as np
import pyro
import pytest

import causal_pp as cp
from tests.oracle import BOW, Structural, make_truth, named_function, question_text, random_graph
from tests.test_model import given_model


def as_model(scm):
    def mechanism(name):
        return named_function(lambda *parents: int(scm.functions[name][parents]), scm.parents[name])

    return cp.CausalModel.from_functions(
        {u: dict(enumerate(p)) for u, p in scm.noise.items()}, {v: mechanism(v) for v in scm.nodes}
    )


def random_scm(rng, size=4, confounders=2):
    return Structural(
        rng, *random_graph(rng, size, 0.6, int(rng.integers(confounders + 1)), in_degree=2), states=(2, 2, 3)
    )


def test_twin_networks_equal_abduction_action_and_prediction():
    rng = np.random.default_rng(0)
    for _ in range(300):
        scm = random_scm(rng)
        model, question = as_model(scm), scm.random_question(rng)
        if (expected := scm.probability(*question)) is None:
            with pytest.raises(cp.CausalError, match="probability zero"):
                model.query(question_text(*question))
        else:
            assert float(model.query(question_text(*question))) == pytest.approx(expected, abs=1e-12)


def test_what_we_call_identifiable_equals_the_truth():
    rng, identified = np.random.default_rng(1), 0
    for _ in range(700):
        scm = random_scm(rng)
        question = scm.random_question(rng)
        if (expected := scm.probability(*question)) is None:
            continue
        try:
            answer = cp.plug_in(scm.text, scm.exact_counts(), question_text(*question), weights="count", interval=None)
        except cp.NotIdentifiableError:
            continue
        identified += 1
        assert float(answer) == pytest.approx(expected, abs=1e-7), (scm.text, question)
        if identified % 6 == 0:
            model = cp.fit(scm.text, scm.exact_counts(total=10**8), weights="count")
            assert float(model.query(question_text(*question))) == pytest.approx(expected, abs=0.005)
    assert identified > 200


def test_the_named_questions(rng):
    scm = Structural(rng, [("X", "M"), ("M", "Y"), ("X", "Y")], [], "XMY", noise=7)
    model, p = as_model(scm), scm.probability
    untreated, treated = ([("Y", {"X": x}, 1)] for x in (0, 1))
    expected = {
        cp.queries.ate("X", "Y"): p(treated) - p(untreated),
        cp.queries.ett("X", "Y"): p(treated, [("X", {}, 1)]) - p(untreated, [("X", {}, 1)]),
        cp.queries.pn("X", "Y"): p([("Y", {"X": 0}, 0)], [("X", {}, 1), ("Y", {}, 1)]),
        cp.queries.ps("X", "Y"): p(treated, [("X", {}, 0), ("Y", {}, 0)]),
        cp.queries.pns("X", "Y"): p([*treated, ("Y", {"X": 0}, 0)]),
        cp.queries.nde("X", "Y", "M"): p([("Y", {"X": 1, "M": {"X": 0}}, 1)]) - p(untreated),
        cp.queries.nie("X", "Y", "M", event=1): p([("Y", {"X": 0, "M": {"X": 1}}, 1)]) - p(untreated),
    }
    for query, value in expected.items():
        assert float(model.query(query)) == pytest.approx(value, abs=1e-12)
    fitted = cp.fit(scm.text, scm.exact_counts(total=10**6), weights="count")
    direct = fitted.query(cp.queries.nde("X", "Y", "M"))
    assert direct.lower < expected[cp.queries.nde("X", "Y", "M")] < direct.upper < direct.lower + 0.01


def test_a_conflict_between_worlds_is_named(front_door):
    _, _, model = front_door
    with pytest.raises(cp.NotIdentifiableError, match=r"worlds conflict.*bounds.*to_scm") as caught:
        model.query("P(M[X=0]=0 | X=1, M=1)")
    assert caught.value.hedge is None
    assert float(model.query("P(M[X=1]=1 | X=1, M=1)")) == 1
    with pytest.raises(cp.NotIdentifiableError):
        model.query("P(M[X]=1 | X=1, M=1)")


def test_given_tables_answer_only_what_they_determine(rng):
    truth = make_truth(rng, *BOW, states=(2,))
    model, weights = given_model(truth), truth.effect(truth.hidden, [], "X")[1]
    assert float(model.query("P(Y[X=0]=1 | X=1)")) == pytest.approx(weights @ truth.tables["Y"][0, :, 1])
    with pytest.raises(cp.NotIdentifiableError, match="to_scm"):
        model.query(cp.queries.pns("X", "Y"))


@pytest.fixture
def tables():
    y = [[0.5, 0.3, 0.2], [0.1, 0.3, 0.6]]
    return cp.CausalModel.from_tables(
        "X -> Y -> Z", {"X": [0.4, 0.6], "Y": y, "Z": [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]}
    )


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


def test_the_twin_network_has_only_the_nodes_that_differ():
    model = cp.CausalModel.from_functions(
        exogenous={"U": {0: 0.3, 1: 0.7}}, mechanisms={"W": lambda U: U, "X": lambda W: W, "Y": lambda X, U: X ^ U}
    )
    assert list(model.twin("P(Y[X=0]=1 | Y=0)").nodes) == ["U", "W", "X", "Y", "Y[X=0]"]
    with pytest.raises(cp.CausalError, match="probability zero"):
        model.twin("P(Y[X=0]=1 | Y=1)").sample(5)
    with pytest.raises(cp.CausalError, match="takes 'V', which is no variable"):
        cp.CausalModel.from_functions({"U": {0: 1.0}}, {"X": lambda V: V})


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


def test_reference_counterfactuals(reference):
    for case in json.loads((reference / "identification/counterfactuals.json").read_text()):
        text = question_text(*([(e["var"], e["do"], e["value"]) for e in case[part]] for part in ("event", "given")))
        diagram, from_observations = (
            cp.Diagram(case["directed"], case["bidirected"]),
            case.get("identifiable_from_observations"),
        )
        if not case["identifiable"] or from_observations is False:
            with pytest.raises(cp.CausalError if case.get("undefined") else cp.NotIdentifiableError):
                cp.identify(diagram, text)
        elif from_observations or "value" in case:
            assert cp.identify(diagram, text).formula.startswith(str(case.get("value", "")))
