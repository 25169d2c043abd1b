"""The cross-check's verdicts."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats

import causal_pp as cp
from causal_pp.checks.cross_check import check_answer
from causal_pp.inference.errors import TooLargeError
from causal_pp.inference.mechanisms.cpd import SparseCpd
from causal_pp.problem.reading import read_problem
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
    # Each arm's standard error is 0.01.
    limit = 0.01 * stats.norm.isf(0.02 / 2 / arms)
    rows = fair_coins(arms, 2500)
    near = model_with_one_arm_off(arms, direction * 0.8 * limit)
    assert "plug-in" not in cp.cross_check(near, rows, "P(Y=1 | do(X))", weights="count").reason

    far = model_with_one_arm_off(arms, direction * 1.25 * limit)
    check = cp.cross_check(far, rows, "P(Y=1 | do(X))", weights="count")
    assert check.agrees is False
    assert f"differs from the plug-in by up to {1.25 * limit:.4f} at (X=1)" in check.reason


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


RISK = "P(Y=1 | do(X=1))"
DIFFERENCE = f"{RISK} - P(Y=1 | do(X=0))"
RATIO = f"{RISK} / P(Y=1 | do(X=0))"
BACK_DOOR = "Z -> X -> Y; Z -> Y"


def trial(untreated, treated):
    """The model of a trial with these risks."""
    return cp.CausalModel.from_tables("X -> Y", {"X": [0.5, 0.5], "Y": [[1 - p, p] for p in (untreated, treated)]})


@pytest.mark.parametrize("query", [RISK, DIFFERENCE, RATIO, "E[Y | do(X=1)]", "P(Y=1) - P(Y=0)"])
def test_the_samplers_errors_are_their_spread_and_are_shown(query):
    scale = 10 if query.startswith("E") else 1
    rows = table("XY", [9000, 1000, 7000, 3000], [[0, 1], [0, scale]])
    model = cp.fit("X -> Y", rows, weights="count")
    check = cp.cross_check(model, rows, query, weights="count")
    # Each term has 20,000 samples.
    expected = {
        DIFFERENCE: np.sqrt((0.3 * 0.7 + 0.1 * 0.9) / 20_000),
        RATIO: 3 * np.sqrt((0.7 / 0.3 + 0.9 / 0.1) / 20_000),
        "P(Y=1) - P(Y=0)": np.sqrt(2 * 0.2 * 0.8 / 20_000),
    }.get(query, scale * np.sqrt(0.3 * 0.7 / 20_000))
    assert check.agrees is True
    assert set(check.errors) == {"Pyro samples", "FiniteID sampler"}
    for name, error in check.errors.items():
        assert error == pytest.approx(expected, rel=0.06)
        assert check.to_dict()["errors"][name] == [error]
        assert f" ± {error:.4f}" in str(check)


def test_a_sampler_is_judged_on_a_ratio(monkeypatch):
    monkeypatch.setattr(SparseCpd, "sample", lambda _self, _parents, lanes, rng: rng.binomial(1, 0.2, len(lanes)))
    check = cp.cross_check(trial(0.2, 0.25), table("XY", [8000, 2000, 7500, 2500]), RATIO, weights="count")
    assert check.agrees is False
    assert check.reason == "the FiniteID sampler differs from the FiniteID evaluator"


def test_a_sampler_with_a_handful_of_samples_is_left_out():
    rows = table("XY", [10**8, 10**8, 12_000, 8000])  # One sample in 10,000 has X=1.
    check = cp.cross_check(
        cp.fit("X -> Y", rows, weights="count"), rows, "P(X=1 | Y=1) / P(X=1 | Y=0)", weights="count"
    )
    assert check.agrees is True
    assert np.ptp(check.to_pandas().to_numpy()) < 0.6
    assert "of its samples bear on the query" in str(check.skipped)


def even_strata(strata, rows_in_each, risk):
    """Every context of Y has the same rows, and X has no effect."""
    events = round(risk * rows_in_each)
    return table("ZXY", [rows_in_each - events, events] * (2 * strata), [range(strata), [0, 1], [0, 1]])


@pytest.mark.parametrize(
    ("rows_in_each", "risk", "share"), [(10, 0.1, "20.6%"), (200, 0.005, "1.2%")], ids=["thin", "rare"]
)
def test_finite_id_is_left_out_where_its_pseudo_rows_pull_it_away(rows_in_each, risk, share):
    rows = even_strata(100, rows_in_each, risk)
    check = cp.cross_check(cp.fit(BACK_DOOR, rows, weights="count", prior=0), rows, RISK, weights="count")
    assert check.agrees is True
    assert set(check.values) == {"model", "Pyro samples", "plug-in"}
    assert check.total_variation is None
    add_one = (risk * rows_in_each + 1) / (rows_in_each + 2)
    assert (
        f"{share} of the weight on added pseudo-rows, and it gives {add_one:.4f}" in check.skipped["FiniteID evaluator"]
    )


def test_finite_id_stays_in_the_cells_where_it_is_not_thin():
    rows = table("XY", [4000, 1000, 16, 4])
    check = cp.cross_check(cp.fit("X -> Y", rows, weights="count"), rows, "P(Y=1 | do(X))", weights="count")
    for name in ("FiniteID evaluator", "FiniteID sampler"):
        np.testing.assert_allclose(check.values[name], [0.2, np.nan], atol=0.02)
        assert "at (X=1)" in check.skipped[name]


def test_a_wrong_evaluator_is_flagged(monkeypatch):
    right = SparseCpd.dense
    monkeypatch.setattr(SparseCpd, "dense", lambda self: right(self)[..., ::-1])
    check = cp.cross_check(trial(0.2, 0.2), table("XY", [8000, 2000] * 2), RISK, weights="count")
    assert check.agrees is False
    assert "the FiniteID evaluator differs from the plug-in by up to 0.5999" in check.reason


def test_dependent_covariates_are_not_held_against_the_model():
    # A and B mostly agree, and Y follows whether they do. The model knows of the edge between them.
    rows = table("ABXY", 20 * np.array([[90, 810], [90, 10], [90, 10], [90, 810]]).repeat(2, axis=0).ravel())
    model = cp.fit("{A B X} -> Y; A -> B", rows, weights="count")
    core = replace(model.core, diagram=cp.Diagram("{A B X} -> Y"))
    check = check_answer(core, read_problem(core.diagram, rows, weights="count"), model.query(RISK), seed=0)
    assert check.agrees is True
    assert "covariates to be independent" in check.skipped["FiniteID evaluator"]


def test_an_unsupported_model_cannot_be_said_to_agree(rng):
    rows = pd.DataFrame(rng.integers(2, size=(1000, 2)), columns=["X", "Y"])
    model = cp.fit("X -> Y", rows[rows["X"] == 0], states={"X": [0, 1]})
    check = cp.cross_check(model, rows, RISK)
    assert check.agrees is None
    assert "the model's own answer" in check.reason


@pytest.mark.parametrize(
    ("counts", "risk", "query", "reason"),
    [
        ([2, 2, 2, 2], 0.5, RISK, "too uncertain"),
        ([999, 1, 999, 1], 0.001, RATIO, "too uncertain"),
        ([20, 20, 20, 20], 0.63, RISK, "which sampling noise could explain"),
    ],
)
def test_a_few_rows_cannot_tell(counts, risk, query, reason):
    check = cp.cross_check(trial(risk, risk), table("XY", counts), query, weights="count")
    assert check.agrees is None
    assert reason in check.reason


def confounded(rng, count=8, length=2000):
    """A diagram, rows and the true model, with binary confounders that leave about 4 rows in a context."""
    names = [f"Z{number}" for number in range(count)]
    diagram = cp.Diagram(f"{{{' '.join(names)}}} -> {{X -> Y}}")
    treated = 0.2 + 0.6 * np.indices([2] * count).mean(0)
    parents = dict(zip(diagram.graph.parents["Y"], np.indices([2] * (count + 1)), strict=True))
    risk = special.expit(-2 + 2.2 * parents.pop("X") + 1.5 * np.mean(list(parents.values()), axis=0))
    tables = {"X": np.stack([1 - treated, treated], -1), "Y": np.stack([1 - risk, risk], -1)}
    truth = cp.CausalModel.from_tables(diagram, tables | dict.fromkeys(names, (0.5, 0.5)))
    return diagram, truth.sample(length, seed=int(rng.integers(1000))), truth


def test_a_prior_that_shrinks_the_effect_is_flagged_despite_some_unseen_weight(rng):
    for _ in range(4):
        diagram, rows, truth = confounded(rng)
        check = cp.cross_check(cp.fit(diagram, rows, prior=0.35), rows, DIFFERENCE)
        assert check.plug_in.unseen > 0.01
        assert "the model differs from the plug-in" in check.reason
        assert "the model differs" not in cp.cross_check(truth, rows, DIFFERENCE).reason


def test_a_doubled_small_risk_is_flagged_despite_some_unseen_weight():
    rows = table("ZXY", [49_900, 100, 49_900, 100, 998, 2, 0, 0])  # 1% are never treated.
    for risk, is_flagged in [(0.002, False), (0.004, True)]:
        tables = {"Z": [0.99, 0.01], "X": [[0.5, 0.5], [1, 0]], "Y": np.tile([1 - risk, risk], (2, 2, 1))}
        check = cp.cross_check(cp.CausalModel.from_tables(BACK_DOOR, tables), rows, RISK, weights="count")
        assert ("the model differs from the plug-in" in check.reason) == is_flagged


def test_noise_that_the_model_shares_does_not_excuse_it():
    # The prior moves the risk by 2 standard errors. A single blank does not make these other rows.
    rows = pd.DataFrame({"X": [0.0, 1.0] * 1000, "Y": np.arange(2000) < 400})
    blanked = rows.assign(X=rows["X"].mask(rows.index == 0))
    model = cp.fit("X -> Y", blanked, prior={"Y": np.full((2, 2), 47)})
    assert "the model differs from the plug-in" in cp.cross_check(model, rows, "P(Y=True | do(X=1))").reason
    others = pd.concat([rows, rows.head(10)])
    assert "the model differs" not in cp.cross_check(model, others, "P(Y=True | do(X=1))").reason


def test_a_model_too_wide_for_pyro_is_still_checked(monkeypatch):
    def refuse(_):
        raise TooLargeError("Too wide.")

    rows = fair_coins(2, 2500)
    model = cp.fit("X -> Y", rows, weights="count")
    answer = model.query(RISK)
    monkeypatch.setattr("causal_pp.model.pyro_program.make_program", refuse)
    check = check_answer(model.core, read_problem(model.diagram, rows, weights="count"), answer, seed=0)
    assert check.agrees is True
    assert check.skipped["Pyro samples"] == "its tables would be too large"
