"""Saved models, pgmpy and network files."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination

import causal_pp as cp
from tests.oracle import random_truth
from tests.test_model import given_model

FIXTURE = Path(__file__).parent / "fixtures" / "format-1.model"


def test_a_reloaded_model_is_whole(front_door, tmp_path):
    truth, rows, _ = front_door
    rows = rows.assign(X=rows["X"] > 0, M=rows["M"].map({0: "é", 1: "1"}), Y=rows["Y"] / 2)
    model = cp.fit(truth.text, rows, states={"M": ["é", "1", "never"]})
    for original in (model, model.do({"X": True}), model.to_scm(coupling="independent", latents="as_fitted")):
        original.save(tmp_path / "m")
        loaded = cp.load(tmp_path / "m")
        assert (str(loaded), repr(loaded.states), loaded.diagram) == (
            str(original),
            repr(original.states),
            original.diagram,
        )
        for query in ("E[Y | do(M)]", "P(Y)"):
            pd.testing.assert_frame_equal(
                loaded.query(query).to_pandas(), original.query(query).to_pandas(), check_exact=True
            )
        pd.testing.assert_frame_equal(loaded.sample(20), original.sample(20))
        pd.testing.assert_frame_equal(loaded.trace, original.trace)
    assert loaded.query("E[Y | do(M)]").unsupported.tolist() == [False, False, True]


def test_the_first_format_still_opens():
    model = cp.load(FIXTURE)
    expected = json.loads(FIXTURE.with_suffix(".json").read_text())
    answer = model.query(expected["query"])
    for part in ("value", "lower", "upper", "unsupported"):
        np.testing.assert_allclose(getattr(answer, part), expected[part], atol=1e-6)
    assert (model.states, model.log_likelihood) == (expected["states"], expected["log_likelihood"])


def rewritten(path, name, change):
    with zipfile.ZipFile(FIXTURE) as old, zipfile.ZipFile(path, "w") as new:
        for entry in old.namelist():
            new.writestr(entry, change(old.read(entry)) if entry == name else old.read(entry))
    return path


def test_damaged_and_newer_files_are_refused(tmp_path):
    path, content = tmp_path / "m", FIXTURE.read_bytes()
    with pytest.raises(cp.CausalError, match="newer"):
        cp.load(rewritten(path, "model.json", lambda text: text.replace(b'"version": 1', b'"version": 2')))
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(cp.CausalError, match="damaged"):
        cp.load(rewritten(path, "tables/0.npy", lambda _: (tmp_path / "objects.npy").read_bytes()))
    for damaged in (b"", content[:-40], content[:200] + b"xxxx" + content[204:]):
        path.write_bytes(damaged)
        with pytest.raises(cp.CausalError, match="damaged"):
            cp.load(path)


def test_a_failed_save_leaves_the_old_file(front_door, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "full")

    (tmp_path / "m").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(cp.CausalError, match="No space left"):
        front_door[2].save(tmp_path / "m")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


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
