"""The cross-check's verdicts."""

import itertools

import numpy as np
import pytest
import torch
from scipy import stats

import causal_pp as cp
from tests.generators.questions import EFFECT
from tests.generators.strong_models import strong_model
from tests.generators.studies import table
from tests.generators.truths import all_rows, given_model, long_chain, make_truth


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


def fair_coins(arms, rows_in_each):
    """A trial in which exactly half of each arm has Y=1."""
    return table("XY", [rows_in_each // 2] * (2 * arms), [range(arms), [0, 1]])


def model_with_one_arm_off(arms, gap):
    outcome = np.full((arms, 2), 0.5)
    outcome[1] = [0.5 - gap, 0.5 + gap]
    return cp.CausalModel.from_tables("X -> Y", {"X": np.full(arms, 1 / arms), "Y": outcome})


@pytest.mark.parametrize("arms", [2, 20])
@pytest.mark.parametrize("direction", [-1, 1])
def test_a_gap_to_the_plug_in_is_flagged_past_two_percent_false_alarms(arms, direction):
    # Each arm's standard error is 0.01, and a gap of 0.005 never counts.
    limit = 0.01 * stats.norm.isf(0.02 / 2 / arms) + 0.005
    rows = fair_coins(arms, 2500)
    near = model_with_one_arm_off(arms, direction * 0.8 * limit)
    assert "plug-in" not in cp.cross_check(near, rows, "P(Y=1 | do(X))", weights="count").reason

    far = model_with_one_arm_off(arms, direction * 1.25 * limit)
    check = cp.cross_check(far, rows, "P(Y=1 | do(X))", weights="count")
    assert check.agrees is False
    assert f"differs from the plug-in by up to {1.25 * limit:.3f} at (X=1)" in check.reason


def test_on_other_rows_the_models_own_error_counts():
    model = cp.fit("X -> Y", table("XY", [50, 50, 43, 57]), weights="count")  # 1.4 of its standard errors off.
    assert cp.cross_check(model, fair_coins(2, 2500), "P(Y=1 | do(X))", weights="count").agrees is True


def test_a_biased_sampler_is_flagged(monkeypatch):
    fair_sample = torch.distributions.Categorical.sample

    def biased_sample(self, sample_shape=()):
        drawn = fair_sample(self, sample_shape)
        return drawn * (torch.rand(drawn.shape) > 0.15)

    monkeypatch.setattr(torch.distributions.Categorical, "sample", biased_sample)
    check = cp.cross_check(model_with_one_arm_off(2, 0.0), fair_coins(2, 2500), "P(Y=1 | do(X=1))", weights="count")
    assert check.values["Pyro samples"] == pytest.approx(0.5 * 0.85, abs=0.015)
    assert check.agrees is False
    assert check.reason == "the Pyro samples differ from the model"


def test_many_districts_do_not_add_up_to_a_false_alarm(rng):
    names = [f"V{number:02}" for number in range(60)]
    truth = make_truth(rng, list(itertools.pairwise(names)), states=(2,), alpha=5)
    model = given_model(truth)
    # Tested one by one at 1%, some district of the 60 would fail in almost half of the samples.
    checks = [cp.cross_check(model, truth.sample(500, rng), "P(V59=1)") for _ in range(10)]
    assert sum("does not reproduce" in check.reason for check in checks) <= 1
