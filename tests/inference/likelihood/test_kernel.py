"""The likelihood and its gradient, against brute force and autograd."""

import numpy as np
import pandas as pd
import pytest

from causal_pp.inference.likelihood.executor import KernelExecutor, make_executor
from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_copy
from tests.devices import DEVICES
from tests.generators.truths import long_chain, random_truth
from tests.inference.blocks import coded, layouts, true_parameters


@pytest.mark.parametrize("missing", [0.0, 0.2])
@pytest.mark.parametrize("seed", range(6))
def test_log_likelihood_equals_brute_force(seed, missing):
    rng = np.random.default_rng(seed)
    truth = random_truth(rng, 6, confounders=4)
    counts, joint = coded(truth, 400, rng, missing), truth.joint(truth.observed)
    rows = np.array(list(counts.columns.values())).T
    expected = counts.weights @ [np.log(joint[tuple(slice(None) if c < 0 else c for c in row)].sum()) for row in rows]
    for dtype, tolerance in ((np.float64, 1e-12), (np.float32, 1e-6)):
        parts = [
            KernelExecutor(a, plan, dtype)(true_parameters(truth, a, dtype))[0] for a, plan in layouts(truth, counts)
        ]
        assert sum(parts) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("length", "rows", "missing"), [(5, 50, 0.0), (7, 900, 0.1), (81, 1500, 0.0), (21, 300, 0.03)])
def test_kernel_and_autograd_agree(device, length, rows, missing, rng):
    truth = long_chain(rng, length)
    layout, plan = max(layouts(truth, coded(truth, rows, rng, missing)), key=lambda pair: pair[0].size)
    point = layout.normalised(rng.random((layout.size, LANES)) + 0.01)
    weights = rng.random((len(layout.block.rows), LANES))
    results = []
    for dtype, where in ((np.float64, device), (np.float64, None), (np.float32, None), (np.float32, device)):
        executor = make_executor(layout, plan, dtype, where)
        executor.weigh(weights)
        results.append([part.copy() for part in executor(aligned_copy(point, dtype))])
    for (total, gradient), tolerance in zip(results[1:], (1e-10, 1e-3, 1e-3), strict=True):
        np.testing.assert_allclose(total, results[0][0], rtol=tolerance / 100)
        np.testing.assert_allclose(gradient, results[0][1], rtol=tolerance, atol=1e-9)


@pytest.mark.parametrize(("length", "dtype", "tolerance"), [(201, np.float32, 1e-6), (1501, np.float64, 1e-12)])
def test_rows_too_improbable_for_a_float_keep_their_likelihood(length, dtype, tolerance, rng):
    truth = long_chain(rng, length)
    counts = coded(truth, 20, rng)
    expected = counts.weights @ truth.log_prob(pd.DataFrame(counts.columns))
    total = 0.0
    for layout, plan in layouts(truth, counts):
        likelihood, _ = KernelExecutor(layout, plan, dtype)(true_parameters(truth, layout, dtype))
        total += likelihood[0]
    assert total == pytest.approx(expected, rel=tolerance)


def test_the_forward_algorithm_of_the_oracle_equals_its_brute_force(rng):
    truth = random_truth(rng, 6, confounders=4)
    rows = truth.sample(50, rng)
    expected = truth.joint(truth.observed)[tuple(rows.to_numpy().T)]
    np.testing.assert_allclose(np.exp(truth.log_prob(rows)), expected)
