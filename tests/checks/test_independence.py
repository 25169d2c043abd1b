"""The statistic behind the checks, and Holm's correction."""

import numpy as np
import pytest
from scipy import stats

from causal_pp.inference.counts import Counts
from causal_pp.inference.independence import holm, independence


def test_independence_test_matches_scipy_on_a_full_table():
    table = np.array([[3000, 2100, 900], [2900, 2250, 1000]])
    rows = Counts(
        dict(zip("ab", np.indices((2, 3)).reshape(2, -1), strict=True)), {"a": 2, "b": 3}, table.ravel() * 1.0
    )
    expected = stats.chi2_contingency(table, lambda_="log-likelihood")
    assert independence(rows, "a", "b", ()) == pytest.approx((expected.statistic, 2), rel=1e-3)
    np.testing.assert_allclose(holm([0.04, 0.01, 0.03]), [0.06, 0.03, 0.06])


def test_holms_correction_gives_probabilities():
    np.testing.assert_allclose(holm([0.6, 0.001, 0.9]), [1, 0.003, 1])
