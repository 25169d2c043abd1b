"""pgmpy and network files."""

import json

import numpy as np
import pytest
from pgmpy.inference import VariableElimination

import causal_pp as cp
from tests.generators.truths import given_model, random_truth


def test_pgmpy_agrees_on_an_exported_mixture(front_door):
    _, _, model = front_door
    network = model.do({"X": 1}).to_pgmpy()
    assert network.check_model() and network.latents == {"member", "U_X_Y"}
    expected = VariableElimination(network).query(["Y"], {"M": 2}, show_progress=False).values
    np.testing.assert_allclose(model.query("P(Y | do(X=1), M=2)").value, expected)
    assert set(cp.CausalModel.from_pgmpy(network).diagram.latent) == network.latents


@pytest.mark.parametrize("suffix", [".bif", ".xmlbif", ".xdsl", ".net", ".bif.gz"])
def test_network_files_round_trip(suffix, rng, tmp_path):
    truth = random_truth(rng, 5, density=0.7)
    given_model(truth).write(tmp_path / f"n{suffix}")
    model = cp.CausalModel.read(tmp_path / f"n{suffix}", latent=truth.hidden)
    np.testing.assert_allclose(model.query("P(V4, V3 | do(V1))").value, truth.effect(["V4", "V3"], ["V1"]), atol=2e-4)
    assert sorted(model.sample(2)) == truth.observed


def test_labels_that_a_format_would_corrupt_are_refused(tmp_path):
    with pytest.raises(cp.CausalError, match="cannot hold"):
        cp.CausalModel.from_tables("X", {"X": {"a, b": 0.5, "c}": 0.5}}).write(tmp_path / "n.bif")


def test_reference_networks(reference):
    for path in [*reference.glob("networks/*.bif*"), *reference.glob("em4ci/models/*")]:
        model = cp.CausalModel.read(path)
        first = next(iter(model.states))
        held = model.do({first: model.states[first][0]})
        assert np.isfinite(held.log_prob(held.sample(50))).all(), path.name
    for case in json.loads((reference / "em4ci/cases.json").read_text())[::5]:
        model = cp.CausalModel.read(reference / "em4ci" / case["model"])
        np.testing.assert_allclose(model.query(case["query"]).value, case["truth"], atol=1e-6)
