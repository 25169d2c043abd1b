"""The default fit neither invents nor shrinks an effect where most contexts have few rows.

Tolerances are multiples of the efficient estimator's standard error, which each design knows exactly.
"""

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from tests.generators import families
from tests.generators.designs import DIFFERENCE, RATIO, RISK, Population, every_combination


def studies(design, repeats):
    """The default's answers in some simulated studies: a row of value, lower, upper and unsupported for each."""
    answers = []
    for seed in range(repeats):
        rows = design.simulate(np.random.default_rng(seed))
        answers.append(cp.fit(design.diagram, rows, **design.options).query(design.query).to_pandas())
    return pd.concat(answers, ignore_index=True)


def covered(answers, truth):
    return ((answers["lower"] <= truth) & (truth <= answers["upper"])).sum()


@pytest.mark.parametrize(
    "family",
    [
        families.no_effect,
        families.large_effect,
        families.dependent_covariates,
        families.trial,
        families.validation_subsample,
    ],
)
def test_the_effect_is_right_and_its_interval_is_as_wide_as_it_must_be(family):
    (design,), repeats = family(), 6
    answers = studies(design, repeats)
    assert not answers["unsupported"].any()
    assert answers["value"].mean() == pytest.approx(design.truth, abs=3.5 * np.sqrt(design.variance / repeats))
    assert covered(answers, design.truth) >= 4  # Honest intervals fail this twice in a thousand.
    assert 0.75 < (answers["upper"] - answers["lower"]).mean() / design.efficient_width < 1.3


@pytest.mark.parametrize("family", [families.one_blank_cell, families.needless_latent])
def test_what_carries_no_information_leaves_a_rare_risk_alone(family):
    (design,), (plain,) = family(), families.one_blank_cell()
    rows = design.simulate(np.random.default_rng(0))
    answer = cp.fit(design.diagram, rows, **design.options).query(RISK)
    without = cp.fit(plain.diagram, rows.dropna(), **design.options).query(RISK)
    error = np.sqrt(design.variance)
    assert float(answer) == pytest.approx(float(without), abs=error / 2)
    assert float(answer) == pytest.approx(design.truth, abs=3 * error)
    assert answer.upper - answer.lower == pytest.approx(without.upper - without.lower, rel=0.35)


@pytest.mark.parametrize("shown", ["X", "Y"])
@pytest.mark.parametrize(("events", "treated"), [(4, 4), (0, 10), (1, 10)])
def test_one_blank_cell_leaves_a_small_arm_alone(events, treated, shown):
    rows = pd.DataFrame({"X": [0] * 100 + [1] * treated, "Y": [0, 1] * 50 + [1] * events + [0] * (treated - events)})
    blanked = pd.concat([rows, pd.DataFrame({shown: [0]})], ignore_index=True)
    assert float(cp.fit("X -> Y", blanked).query(RISK)) == pytest.approx(
        cp.fit("X -> Y", rows).query(RISK).value, abs=0.015
    )


def test_a_rare_outcome_does_not_inflate_the_smaller_arm():
    (design,) = families.rare_ratio()
    answers = studies(design, 25)
    assert (answers["lower"] > 1).sum() <= 3
    assert covered(answers, 1) >= 21
    # One study's ratio has a standard error of about 0.7.
    assert answers["value"].mean() == pytest.approx(1, abs=3.5 * np.sqrt(design.variance / 25))


@pytest.mark.parametrize("risk", [0.001, 0.01])
def test_people_who_are_never_treated_give_no_confident_ratio(risk, rng):
    population = Population(every_combination([2]), np.array([0.5, 0.0]), risk, risk, np.array([96, 4]))
    design = population.design(RATIO, 200_000)
    answer = cp.fit(design.diagram, design.simulate(rng)).query(RATIO)
    assert answer.unsupported
    assert answer.lower < 1 < answer.upper
    assert answer.value == pytest.approx(1, abs=3.5 * np.sqrt(4 / (200_000 * risk)))
    assert "Z0=1" in answer.contexts[0]


def test_dependent_covariates_are_averaged_over_their_joint_distribution():
    # The treatment helps only where the covariates agree: in 90% of people, and in 50% if they were independent.
    covariates = every_combination([2, 2])
    agree = covariates[:, 0] == covariates[:, 1]
    population = Population(covariates, 0.5, 0.2, 0.2 + 0.5 * agree, np.where(agree, 9, 1))
    counts = pd.DataFrame(every_combination([2] * 4), columns=["Z0", "Z1", "X", "Y"])
    counts["count"] = np.rint(population.joint.ravel() * 10**6)
    model = cp.fit("{Z0 Z1} -> {X Y}; X -> Y", counts, weights="count")
    assert float(model.query(DIFFERENCE)) == pytest.approx(0.45, abs=1e-3)
    assert "Z0, Z1 are dependent" in " ".join(str(model).split())
    # The diagram still says that neither causes the other.
    assert float(model.query("P(Z1=1 | Z0=1)")) == pytest.approx(0.9, abs=1e-3)
    assert float(model.query("P(Z1=1 | do(Z0=1))")) == pytest.approx(0.5, abs=1e-3)
    assert model.do({"Z0": 1}).sample(4000)["Z1"].mean() == pytest.approx(0.5, abs=0.03)
    np.testing.assert_allclose(model.table("Z1"), 0.5, atol=1e-3)
    assert model.latent_states == {}


def test_a_trial_gives_each_arms_own_risk(rng):
    (design,) = families.trial()
    rows = design.simulate(rng)
    arm = rows.loc[rows["X"] == 1, "Y"]
    assert float(cp.estimate(design.diagram, rows, RISK).answer) == pytest.approx(arm.mean(), abs=1.5 * arm.sem())


def test_a_validation_subsample_gets_its_closed_form(rng):
    """P(X, Y) comes from all the rows, and P(Z0 | X, Y) from the few that show Z0."""
    (design,) = families.validation_subsample()
    rows = design.simulate(rng)
    shown = rows.dropna()["count"].to_numpy().reshape(2, 2, 2)
    margin = rows.groupby(["X", "Y"])["count"].sum().to_numpy().reshape(2, 2)

    def effect(counts):
        joint = counts / counts.sum(-3, keepdims=True) * margin / margin.sum()
        risks = joint[..., 1] / joint.sum(-1)
        return (joint.sum((-1, -2)) * (risks[..., 1] - risks[..., 0])).sum(-1)

    posterior = effect(rng.gamma(shown + 0.25, size=(4000, 2, 2, 2)))
    model = cp.fit(design.diagram, rows, **design.options)
    answer = model.query(DIFFERENCE)
    assert model.converged
    assert float(answer) == pytest.approx(effect(shown), abs=posterior.std() / 3)
    ends = np.quantile(posterior, [0.025, 0.975])
    np.testing.assert_allclose([answer.lower, answer.upper], ends, atol=posterior.std())


def test_no_events_in_eight_rows_are_no_proof_of_no_effect():
    rows = pd.DataFrame({"X": [0, 1] * 4, "Y": 0})
    declared = cp.fit("X -> Y", rows, states={"Y": [0, 1]}).query(DIFFERENCE)
    # Four rows without an event are seen a quarter of the time at a risk of 0.3.
    assert declared.lower < -0.3 < 0.3 < declared.upper
    assert declared.value == pytest.approx(0, abs=0.01)
    assert cp.fit("X -> Y", rows).query("E[Y | do(X=1)] - E[Y | do(X=0)]").unsupported
