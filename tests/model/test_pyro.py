"""A model as a Pyro program."""

import itertools

import numpy as np
import pyro
import pytest
import torch

from tests.generators.truths import given_model, make_truth


def test_the_pyro_program_composes(front_door):
    truth, _, _ = front_door
    model = given_model(truth)
    pyro.set_rng_seed(0)
    assert model.pyro_model()["Y"].shape == ()
    with pyro.plate("rows", 40_000):
        acted = pyro.do(model.pyro_model, {"X": torch.tensor(2)})()["Y"]
    predicted = pyro.infer.Predictive(model.do({"X": 2}).pyro_model, num_samples=40_000, parallel=True)()["Y"]
    for drawn in (acted, predicted):
        np.testing.assert_allclose(np.bincount(drawn.ravel()) / 40_000, truth.effect("Y", "X")[2], atol=0.01)


def test_enumeration_reaches_the_end_of_a_long_program(rng):
    names = [f"V{n:02}" for n in range(80)]
    model = given_model(make_truth(rng, list(itertools.pairwise(names))))
    observed = pyro.infer.config_enumerate(pyro.condition(model.pyro_model, {"V79": torch.tensor(1)}))
    loss = pyro.infer.TraceEnum_ELBO(max_plate_nesting=0).loss(observed, lambda: None)
    assert np.exp(-loss) == pytest.approx(float(model.query("P(V79=1)")))
