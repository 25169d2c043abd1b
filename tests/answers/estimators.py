"""Runs a test once for each estimator that gives an interval and a support."""

import pytest

import causal_pp as cp

ESTIMATORS = {"model": lambda d, rows, q, **more: cp.fit(d, rows, **more).query(q), "plug-in": cp.plug_in}
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
