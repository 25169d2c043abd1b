"""EM on one block."""

import numpy as np

from causal_pp.inference.learning.em import run_em
from causal_pp.inference.likelihood.executor import KernelExecutor
from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_copy
from tests.generators.truths import long_chain
from tests.inference.blocks import coded, layouts, true_parameters


def test_em_never_loses_ground_and_passes_the_truth(rng):
    truth = long_chain(rng, 7)
    layout, plan = max(layouts(truth, coded(truth, 2000, rng)), key=lambda pair: pair[0].size)
    executor, history = KernelExecutor(layout, plan, np.float64), []
    start = layout.normalised(rng.random((layout.size, LANES)))
    free = layout.distributions(layout.spans)
    result = run_em(executor, start, np.zeros(layout.size), free, lambda o, _: history.append(o), 240, 4000)
    assert np.diff(history, axis=0).min() > -1e-7
    assert np.all(executor(aligned_copy(result.parameters, np.float64))[0] >= result.objective - 1e-7)
    assert result.objective.max() > executor(true_parameters(truth, layout, np.float64))[0][0]
    assert not result.converged
