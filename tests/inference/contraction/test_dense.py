"""Contraction of dense factors."""

import numpy as np
import pytest

from causal_pp.inference.contraction import dense


def test_contraction_does_not_underflow():
    factors = [dense.Factor((n, n + 1), np.full((1, 2, 2), 0.01)) for n in range(600)]
    values, scale = dense.contract_scaled(factors, [])
    assert np.log(values[0]) + scale[0] == pytest.approx(600 * np.log(0.02) + np.log(2))
