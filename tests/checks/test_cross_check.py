"""The cross-check's verdicts."""

import numpy as np
import pytest

import causal_pp as cp
from tests.generators.questions import EFFECT
from tests.generators.strong_models import strong_model
from tests.generators.truths import all_rows, long_chain


@pytest.mark.parametrize(
    "query",
    [
        EFFECT,
        "P(Y=1 | do(X), M)",
        "E[Y | do(X=1)] - E[Y | do(X=0)]",
        "P(Y[X=0]=1 | X=1)",
        "P(Y[X=0]=1, X=0)",
        "P(M | Y=1)",
    ],
)
def test_all_five_estimators_agree_on_a_good_fit(query, front_door):
    _, rows, model = front_door
    check = cp.cross_check(model, rows, query)
    assert check.agrees is True and (check.total_variation or 0) < 0.03
    table = check.to_pandas()
    assert table.shape[1] == 5 and np.ptp(table.to_numpy(), axis=1).max() < 0.07


def test_the_total_variation_estimate_is_right(front_door):
    truth, rows, _ = front_door
    poor, tables = cp.fit(truth.text, rows, latent_states=1), cp.finite_id(truth.text, rows, do={"X": 0})
    joint = np.exp(tables.log_prob(all_rows({"M": truth.states["M"], "Y": truth.states["Y"]})))
    exact = np.abs(poor.query("P(M, Y | do(X=0))").value.ravel() - joint).sum() / 2
    check = cp.cross_check(poor, rows, "P(Y | do(X=0))")
    assert check.total_variation == pytest.approx(exact, abs=4 * check.total_variation_error) and exact > 0.02


@pytest.mark.parametrize("seed", range(4))
def test_a_fit_that_ignores_confounding_is_flagged(seed):
    rng = np.random.default_rng(seed)
    truth, x, y = strong_model(rng, alphas=(0.7,), sizes=(5, 7))
    rows, query = truth.sample(5000, rng), f"P({y} | do({x}))"
    assert cp.cross_check(cp.fit(truth.text, rows, latent_states=1), rows, query).agrees is False
    assert cp.cross_check(cp.fit(truth.text, rows), truth.sample(5000, rng), query).agrees is not False


def test_a_check_out_of_reach_cannot_tell(rng):
    truth = long_chain(rng, 61)
    check = cp.estimate(truth.text, truth.sample(300, rng), "P(V060 | do(V000), V001=0)").cross_check
    assert check.agrees is None and "too little support" in check.reason and "FiniteID sampler" in check.skipped
