"""Known tables and a user's prior."""

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp


@pytest.mark.parametrize("method", ["em", "svi"])
def test_a_known_table_stays_and_the_rest_is_learnt(method):
    rows = pd.DataFrame({"test": ["negative", "positive"], "n": [6400, 3600]})
    accuracy = {0: {"negative": 0.8, "positive": 0.2}, 1: {"negative": 0.1, "positive": 0.9}}
    model = cp.fit("ill [latent]; ill -> test", rows, weights="n", known={"test": accuracy}, method=method)
    np.testing.assert_array_equal(model.core.network.cpds["test"].dense()[0], [[0.8, 0.2], [0.1, 0.9]])
    assert model.core.network.cpds["ill"].dense()[0, 1] == pytest.approx((0.36 - 0.2) / 0.7, abs=0.005)
    assert model.query("P(test=positive)").lower == pytest.approx(0.36 - 1.96 * 0.0048, abs=0.003)


def test_a_users_prior_is_a_dirichlet():
    rows = pd.DataFrame({"X": [0, 0, 1]})
    assert float(cp.fit("X", rows, prior={"X": [1, 4]}).query("P(X=1)")) == pytest.approx(5 / 8)
    with pytest.raises(cp.CausalError, match="probability zero"):
        cp.fit("X", rows, known={"X": [1, 0]})
