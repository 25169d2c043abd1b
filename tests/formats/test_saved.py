"""Saved models."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp

FIXTURE = Path(__file__).parent.parent / "fixtures" / "format-1.model"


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


def test_the_second_format_opens_with_every_form_of_table():
    path = FIXTURE.parent / "format-2" / "every-form.model"
    model, expected = cp.load(path), json.loads(path.with_suffix(".json").read_text())
    for query, parts in expected["answers"].items():
        for part, numbers in parts.items():
            np.testing.assert_allclose(np.ravel(getattr(model.query(query), part)), numbers, atol=1e-6)
    np.testing.assert_allclose(model.log_prob(pd.DataFrame(expected["rows"])), expected["log_prob"], atol=1e-6)
    assert model.mechanisms == expected["mechanisms"]


def rewritten(path, name, change):
    with zipfile.ZipFile(FIXTURE) as old, zipfile.ZipFile(path, "w") as new:
        for entry in old.namelist():
            new.writestr(entry, change(old.read(entry)) if entry == name else old.read(entry))
    return path


def test_damaged_and_newer_files_are_refused(tmp_path):
    path, content = tmp_path / "m", FIXTURE.read_bytes()
    with pytest.raises(cp.CausalError, match="is newer than"):
        cp.load(rewritten(path, "model.json", lambda text: text.replace(b'"version": 1', b'"version": 999')))
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(cp.CausalError, match="is damaged"):
        cp.load(rewritten(path, "tables/0.npy", lambda _: (tmp_path / "objects.npy").read_bytes()))
    for damaged in (b"", content[:-40], content[:200] + b"xxxx" + content[204:]):
        path.write_bytes(damaged)
        with pytest.raises(cp.CausalError, match="is damaged"):
            cp.load(path)
