"""The accuracy benchmark's own yardsticks: true values, efficient widths and the logistic baseline."""

import numpy as np
import pytest

from benchmarks import accuracy
from benchmarks.logistic import standardise
from tests.generators import families
from tests.generators.designs import DIFFERENCE, RATIO, RISK, Population, every_combination
from tests.generators.efficiency import delta_method, variance_with_blanks
from tests.generators.strong_models import strong_model
from tests.oracle import Truth

SHARES, PROPENSITY = np.array([0.6, 0.4]), np.array([0.2, 0.7])
RISKS = np.array([[0.1, 0.3], [0.5, 0.8]])  # (Z0, X)
POPULATION = Population(every_combination([2]), PROPENSITY, *RISKS.T, SHARES)


def test_the_delta_method_gives_the_back_door_bound():
    tables = {"Z0": SHARES, "X": np.stack([1 - PROPENSITY, PROPENSITY], -1), "Y": np.stack([1 - RISKS, RISKS], -1)}
    truth = Truth({"Z0": (), "X": ("Z0",), "Y": ("Z0", "X")}, tables, (), "")
    noise, effects = RISKS * (1 - RISKS), RISKS[:, 1] - RISKS[:, 0]
    bound = SHARES @ (noise[:, 1] / PROPENSITY + noise[:, 0] / (1 - PROPENSITY) + (effects - 0.24) ** 2)
    assert delta_method(truth, "X", "Y", np.array([[0, -1], [0, 1]])) == pytest.approx((0.24, bound))
    design = POPULATION.design(DIFFERENCE, 100)
    assert (design.truth, design.variance) == pytest.approx((0.24, bound / 100))


@pytest.mark.parametrize("seed", range(6))
def test_the_estimand_that_is_differentiated_gives_the_true_effect(seed):
    rng = np.random.default_rng([1, seed])
    truth, treatment, outcome = strong_model(rng)
    effect = truth.effect([outcome], [treatment])
    weights = rng.normal(size=effect.shape)
    assert delta_method(truth, treatment, outcome, weights)[0] == pytest.approx((effect * weights).sum())


def test_the_bound_with_blanks_is_that_of_two_phase_sampling():
    joint, influence = POPULATION.joint, POPULATION.influence(DIFFERENCE)
    seen = (joint * influence).sum(0) / joint.sum(0)
    expected = (joint * seen**2).sum() + (joint * (influence - seen) ** 2).sum() / 0.1
    assert variance_with_blanks(joint, influence, [((), 0.1), ((0,), 0.9)]) == pytest.approx(expected)


@pytest.mark.parametrize("query", [RISK, DIFFERENCE, RATIO])
def test_a_right_logistic_model_is_near_the_truth_and_the_efficient_width(query, rng):
    population = Population(every_combination([2]), np.array([0.4, 0.6]), np.array([0.2, 0.5]), np.array([0.5, 0.8]))
    design = population.design(query, 40_000)
    value, lower, upper = standardise(design, design.simulate(rng))
    assert value == pytest.approx(design.truth, abs=design.efficient_width)
    assert upper - lower == pytest.approx(design.efficient_width, rel=0.08)


def test_a_tenth_of_the_confounders_cells_are_blank(rng):
    (design,) = families.missing_at_random()
    assert design.simulate(rng)[list(design.adjust_for)].isna().mean(axis=None) == pytest.approx(0.1, abs=0.01)


def test_the_report_marks_what_misses_a_target(capsys):
    accuracy.main(["--only", "parity|many-sites", "--half", "tuning", "--repeats", "5", "--estimators", "logistic"])
    printed = capsys.readouterr().out
    (line,) = [line for line in printed.splitlines() if line.startswith("parity")]
    assert line.endswith("bias coverage")
    assert "many-sites" not in printed
