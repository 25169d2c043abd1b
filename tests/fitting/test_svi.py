"""Pyro's SVI, from EM's best fit."""

import numpy as np
import pandas as pd
import pyro
import pytest
import torch

import causal_pp as cp
from tests.generators.questions import EFFECT
from tests.generators.studies import table


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 9},
        {"guide": pyro.infer.autoguide.AutoNormal, "optimizer": pyro.optim.Adam({"lr": 0.01})},
        {"prior": {"Y": [1, 2, 1]}},
    ],
)
def test_svi_agrees_with_em_and_leaves_pyro_alone(options, front_door):
    truth, rows, model = front_door
    pyro.clear_param_store()
    pyro.param("mine", torch.ones(1))
    state = torch.get_rng_state()
    fitted = cp.fit(truth.text, rows, method="svi", **options)
    assert list(pyro.get_param_store()) == ["mine"] and torch.equal(state, torch.get_rng_state())
    assert fitted.converged
    np.testing.assert_allclose(fitted.query(EFFECT).value, model.query(EFFECT).value, atol=0.02)


def test_the_models_tables_are_the_guides_means():
    def fixed_guide(model):
        def guide():
            concentration = torch.tensor([[3000.0, 7000.0]], dtype=torch.float64)
            pyro.sample("table(ill)", pyro.distributions.Dirichlet(concentration).to_event(1))

        return guide

    rows = table(["test"], [64, 36])
    known = {"test": [[0.8, 0.2], [0.1, 0.9]]}
    model = cp.fit("ill [latent]; ill -> test", rows, weights="count", known=known, method="svi", guide=fixed_guide)
    assert model.query("P(test=1)", interval=None).value == pytest.approx(0.3 * 0.2 + 0.7 * 0.9, abs=0.002)


def test_the_reported_likelihood_is_that_of_the_refined_tables(front_door):
    truth, rows, _ = front_door
    model = cp.fit(truth.text, rows[:300], method="svi")
    assert model.log_likelihood == pytest.approx(model.log_prob(rows[:300]).sum(), abs=1e-4)


def test_a_regression_keeps_its_fit_and_says_so(rng):
    rows = pd.DataFrame(rng.integers(2, size=(200, 3)), columns=["Z", "X", "Y"])
    diagram, options = "{Z X} -> Y", {"mechanisms": {"Y": cp.mechanisms.Regression()}}
    answer = cp.fit(diagram, rows, method="svi", **options).query("P(Y=1 | do(X=1))")
    assert answer.value == cp.fit(diagram, rows, **options).query("P(Y=1 | do(X=1))").value
    assert any("districts of Y keep EM's fit" in note for note in answer.notes)
    with pytest.raises(cp.CausalError, match="no table of this model needs any"):
        cp.fit(diagram, rows, method="svi", batch_size=50, **options)
