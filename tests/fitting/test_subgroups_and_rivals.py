"""Subgroups, stated tables and rival diagrams, where the confounders are many."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causal_pp as cp
from tests.generators import families

COVARIATES = [f"Z{number}" for number in range(8)]
DIAGRAM = f"{{G {' '.join(COVARIATES)}}} -> {{X Y}}; X -> Y"
EFFECT = "P(Y=1 | do(X=1){0}) - P(Y=1 | do(X=0){0})"


def study(seed, length=3000):
    """Dependent confounders, and a treatment that does nothing in the group G=1."""
    rng = np.random.default_rng(seed)
    covariates = (rng.normal(size=(length, len(COVARIATES))) + 0.6 * rng.normal(size=(length, 1)) > 0).astype(int)
    score = 0.25 * (covariates - 0.5).sum(axis=1)
    group, treated = rng.random(length) < 0.15, rng.random(length) < expit(score)
    outcome = rng.random(length) < expit(score - 1 + 0.4 * group - 0.6 * treated * ~group)
    return pd.DataFrame(covariates, columns=COVARIATES).assign(G=group, X=treated, Y=outcome).astype(int)


def test_a_subgroup_keeps_its_own_effect():
    """The subgroup's rows alone are the yardstick. The rest of the study has an effect near -0.1."""
    gaps = []
    for seed in range(12):
        rows = study(seed)
        together = cp.fit(DIAGRAM, rows).query(EFFECT.format(", G=1"), None)
        alone = cp.fit(DIAGRAM.replace("G ", ""), rows[rows["G"] == 1]).query(EFFECT.format(""), None)
        gaps.append(together.value - alone.value)
    assert abs(np.mean(gaps)) < 0.01


def test_a_known_covariate_reweights_the_average_effect(monkeypatch):
    monkeypatch.setattr(cp.defaults, "CELLS_WORTH_WRITING_OUT", 16)
    monkeypatch.setattr(cp.inference.defaults, "ALWAYS_DENSE_CONTEXTS", 16)
    model = cp.fit(DIAGRAM, study(0, 1000), known={"G": {0: 0.1, 1: 0.9}})
    risks = [model.query(f"P(Y=1 | do(X=1), G={group})", None).value for group in (0, 1)]
    assert model.query("P(Y=1 | do(X=1))", None).value == pytest.approx(np.dot(risks, [0.1, 0.9]), abs=0.003)


def test_a_prior_on_one_context_keeps_the_regression_elsewhere():
    rows, query = study(0), EFFECT.format("")
    prior = {"Y": {(0,) * 10: {0: 1, 1: 1}}}
    plain, stated = (cp.fit(DIAGRAM, rows, prior=own).query(query) for own in (None, prior))
    assert not stated.unsupported
    np.testing.assert_allclose([stated.value, stated.lower], [plain.value, plain.lower], atol=0.01)


def test_bic_is_the_same_however_the_covariates_are_listed():
    rows = study(0)
    reordered = f"{{{' '.join(reversed(COVARIATES))} G}} -> {{X Y}}; X -> Y"
    assert cp.fit(reordered, rows).bic == pytest.approx(cp.fit(DIAGRAM, rows).bic, abs=1)


def test_bic_sees_an_effect_among_many_confounders():
    rows = study(0)
    assert cp.fit(DIAGRAM, rows).bic < cp.fit(DIAGRAM.removesuffix("; X -> Y"), rows).bic - 10


def test_covariates_with_missing_cells_are_not_said_to_imply_nothing():
    rows = study(0, 300)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.05)
    assert "except among its covariates" in str(cp.check_diagram(DIAGRAM, rows, query=EFFECT.format("")))


def test_confounding_by_a_threshold_is_removed():
    """A propensity that overfits its pairs hides the step. The yardstick adjusts for the step itself."""
    (design,) = families.threshold()
    gaps = []
    for seed in range(25):
        rows = design.simulate(np.random.default_rng(seed))
        above = rows[list(design.adjust_for)].sum(axis=1) > 6
        risks = rows.groupby([above, "X"])["Y"].mean().unstack()
        yardstick = np.mean(above.map(risks[1] - risks[0]))
        gaps.append(cp.fit(design.diagram, rows).query(design.query, None).value - yardstick)
    assert abs(np.mean(gaps)) < 0.012
