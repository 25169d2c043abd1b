"""Fits that sum out missing cells."""

import numpy as np
import pytest

import causal_pp as cp
from tests.generators.graphs import FRONT_DOOR
from tests.generators.questions import EFFECT
from tests.generators.truths import long_chain, make_truth


@pytest.mark.parametrize("method", ["em", "svi"])
def test_cells_missing_at_random_leave_no_bias(method, rng):
    truth = make_truth(np.random.default_rng(3), *FRONT_DOOR, states=(2,))
    rows = truth.sample(200_000, rng).astype(float)
    rows.loc[rng.random(len(rows)) < np.where(rows["Y"] == 1, 0.6, 0.02), "M"] = np.nan
    answer = cp.fit(truth.text, rows, method=method).query(EFFECT)
    np.testing.assert_allclose(answer.value, truth.effect("Y", "X"), atol=0.01)
    assert f"{rows['M'].isna().sum():,} missing cells" in str(answer) and "at random" in " ".join(answer.notes)
    assert np.abs(cp.fit(truth.text, rows, missing="drop").query(EFFECT).value - truth.effect("Y", "X")).max() > 0.1


def test_missing_cells_in_every_column(rng):
    truth = long_chain(rng, 9)
    rows = truth.sample(3000, rng)
    answer = cp.fit(truth.text, rows.mask(rng.random(rows.shape) < 0.1)).query("P(V002 | do(V001))", interval=None)
    np.testing.assert_allclose(answer.value, truth.effect(["V002"], ["V001"]), atol=0.08)
