"""Pyro's SVI, from EM's best fit."""

import numpy as np
import pyro
import pytest
import torch

import causal_pp as cp
from tests.generators.questions import EFFECT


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
