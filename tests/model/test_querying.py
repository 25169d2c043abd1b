"""Queries on a model, exact and sampled."""

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from tests.generators.graphs import BOW, NAPKIN
from tests.generators.questions import random_effect
from tests.generators.truths import given_model, long_chain, make_truth, random_truth


@pytest.mark.parametrize("seed", range(40))
def test_a_given_model_answers_any_effect(seed):
    rng = np.random.default_rng(seed)
    truth = random_truth(rng, 6, confounders=3)
    do, outcomes, given, text = random_effect(rng, truth)
    np.testing.assert_allclose(given_model(truth).query(text).value, truth.effect(outcomes, do, given), atol=1e-12)


def test_means_contrasts_and_frames(front_door):
    truth, _, _ = front_door
    model, effect = given_model(truth), truth.effect("Y", "X")
    np.testing.assert_allclose(model.query("E[Y | do(X)]").value, effect @ [0, 1, 2])
    np.testing.assert_allclose(model.query("P(Y | do(X=2)) - P(Y | do(X))").value, effect[2] - effect)
    assert float(model.query("P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))")) == pytest.approx(effect[1, 1] / effect[0, 1])
    frame = model.query("P(Y | do(X))").to_pandas()
    assert list(frame.columns) == ["value", "lower", "upper", "unsupported"] and frame.index.names == ["X", "Y"]
    assert frame.loc[(2, 1), "value"] == pytest.approx(effect[2, 1])
    with pytest.raises(cp.CausalError, match="table over X, Y"):
        float(model.query("P(Y | do(X))"))


def test_every_route_out_of_a_fitted_model_checks_identifiability(rng, tmp_path):
    truth = make_truth(rng, *BOW)
    cp.fit(truth.text, truth.sample(500, rng)).save(tmp_path / "bow")
    model = cp.load(tmp_path / "bow")
    held, rows = model.do({"X": 0}), pd.DataFrame({"Y": [0]})
    routes = [lambda: model.query("P(Y | do(X))"), lambda: held.query("P(Y)"), lambda: held.sample(1)]
    for route in [*routes, lambda: held.log_prob(rows), lambda: held.pyro_model, held.to_pgmpy]:
        with pytest.raises(cp.NotIdentifiableError):
            route()
    latent = next(iter(model.latent_states))
    for route in (
        lambda: model.query(f"P({latent})"),
        lambda: model.do({latent: 0}),
        lambda: model.sample(1, variables=[latent]),
        lambda: model.table("Y"),
    ):
        with pytest.raises(cp.CausalError, match="latent"):
            route()


def test_the_napkin_gives_its_effect_but_not_its_joint(rng):
    truth = make_truth(rng, *NAPKIN)
    held = cp.fit(truth.text, truth.sample(500, rng)).do({"X": 0})
    assert list(held.sample(5, variables=["Y"])) == ["Y"]
    assert np.exp(held.log_prob(pd.DataFrame({"Y": [0]})))[0] == pytest.approx(held.query("P(Y=0)").value)
    with pytest.raises(cp.NotIdentifiableError):
        held.sample(5)


def test_a_query_too_wide_is_sampled_and_says_so(front_door, set_threshold):
    truth, rows, _ = front_door
    set_threshold("most cells in a contraction", 2)
    answer = given_model(truth).query("P(Y | do(X), M=1)")
    assert "sampled" in str(answer) and 0 < answer.standard_error.max() < 0.01
    assert np.all(np.abs(answer.value - truth.effect("Y", "X", "M")[:, 1]) < 6 * answer.standard_error)
    fitted = cp.fit(truth.text, rows).query("P(Y | do(X))")
    np.testing.assert_allclose(fitted.value, front_door[2].query("P(Y | do(X))", 0.9).value, atol=0.01)


def test_much_evidence_does_not_underflow(rng):
    model = given_model(long_chain(rng, 701))
    evidence = ", ".join(f"V{n:03}=1" for n in range(700))
    assert model.query(f"P(V700 | {evidence})").value.sum() == pytest.approx(1)


def test_a_sampled_answers_standard_error_is_the_size_of_its_error(front_door, set_threshold):
    truth, _, _ = front_door
    set_threshold("most cells in a contraction", 2)
    answer = given_model(truth).query("P(M, Y | do(X))")
    errors = (answer.value - truth.effect("MY", "X")) / answer.standard_error
    assert 0.6 < np.sqrt(np.mean(errors**2)) < 1.6
