"""Saved models whose mechanisms store no whole table."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causal_pp as cp
from causal_pp.mechanisms import NoisyOr, Regression, Table
from tests.generators.designs import DIFFERENCE

NAMES = [f"Z{number}" for number in range(9)]
DIAGRAM = f"{{{' '.join(NAMES)}}} -> {{X Y}}; X -> Y"
MECHANISMS = {"default": None, "table": Table(), "regression": Regression(), "noisy-or": NoisyOr()}


def fitted(kind):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(0, 3, (400, 9)), columns=NAMES)
    score = 0.3 * (rows.sum(axis=1) - 9)
    rows["X"] = (rng.random(400) < expit(score)).astype(int)
    rows["Y"] = (rng.random(400) < expit(score + rows["X"])).astype(int)
    mechanism = MECHANISMS[kind]
    return rows, cp.fit(DIAGRAM, rows, mechanisms={"Y": mechanism} if mechanism else None)


@pytest.mark.parametrize("kind", MECHANISMS)
def test_every_form_comes_back_with_its_draws(kind, tmp_path):
    rows, model = fitted(kind)
    model.save(tmp_path / "m")
    loaded = cp.load(tmp_path / "m")
    pd.testing.assert_frame_equal(loaded.query(DIFFERENCE).to_pandas(), model.query(DIFFERENCE).to_pandas(), atol=1e-6)
    unseen = rows.assign(Z0=rows["Z1"])
    np.testing.assert_allclose(loaded.log_prob(unseen), model.log_prob(unseen))
    assert (loaded.mechanisms, loaded.bic, loaded.search_score) == (model.mechanisms, model.bic, model.search_score)


@pytest.mark.parametrize("kind", ["table", "regression", "noisy-or"])
def test_an_array_of_the_wrong_length_is_refused_on_opening(kind, tmp_path):
    _, model = fitted(kind)
    model.save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    outcome = f"tables/{list(model.core.network.parents).index('Y')}"
    name = f"{outcome}/contexts.npy" if kind == "table" else f"{outcome}.npy"
    shortened = io.BytesIO()
    np.save(shortened, np.load(io.BytesIO(entries[name]))[:-1])
    with zipfile.ZipFile(tmp_path / "m", "w") as archive:
        for entry, content in (entries | {name: shortened.getvalue()}).items():
            archive.writestr(entry, content)
    with pytest.raises(cp.CausalError, match="damaged"):
        cp.load(tmp_path / "m")
