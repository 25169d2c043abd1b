"""The likelihood kernel, EM and the contraction routines, against brute force."""

import itertools

import numpy as np
import pytest
import torch

from causal_pp.inference import dense
from causal_pp.inference.block import Block, Layout, tied_families
from causal_pp.inference.counts import Counts, group
from causal_pp.inference.em import climb
from causal_pp.inference.executor import KernelExecutor, make_executor
from causal_pp.inference.independence import holm, independence
from causal_pp.inference.lanes import LANES, aligned_copy
from causal_pp.inference.network import draw_states
from causal_pp.inference.plan import plan_block
from causal_pp.inference.sparse import Tape, densify
from tests.oracle import make_truth, random_truth

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def coded(truth, rows, rng, missing=0.0):
    frame = truth.sample(rows, rng)
    columns = {v: np.where(rng.random(rows) < missing, -1, frame[v]).astype(np.int16) for v in frame}
    return Counts(columns, {v: truth.size(v) for v in frame}, rng.integers(1, 4, rows).astype(float))


def layouts(truth, counts):
    sizes = {name: truth.size(name) for name in truth.hidden}
    for families in tied_families(truth.parents, counts.incomplete.union(truth.hidden)):
        layout = Layout(Block.gather(families, counts), sizes)
        yield layout, plan_block(layout.block, layout.sizes)


def true_parameters(truth, layout, dtype):
    return aligned_copy(np.concatenate([layout.compress(v, truth.tables[v][None]) for v in layout.spans]), dtype)


def long_chain(rng, length):
    nodes = [f"V{n:03}" for n in range(length)]
    edges = list(itertools.pairwise(nodes))
    return make_truth(rng, edges, list(zip(nodes[::2], nodes[2::2], strict=False)), states=(4,), latent_states=(4,))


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


def test_em_never_loses_ground_and_passes_the_truth(rng):
    truth = long_chain(rng, 7)
    layout, plan = max(layouts(truth, coded(truth, 2000, rng)), key=lambda pair: pair[0].size)
    executor, history = KernelExecutor(layout, plan, np.float64), []
    start = layout.normalised(rng.random((layout.size, LANES)))
    free = layout.distributions(layout.spans)
    result = climb(executor, start, np.zeros(layout.size), free, lambda o, _: history.append(o), 240, 4000)
    assert np.diff(history, axis=0).min() > -1e-7
    assert np.all(executor(aligned_copy(result.parameters, np.float64))[0] >= result.objective - 1e-7)
    assert result.objective.max() > executor(true_parameters(truth, layout, np.float64))[0][0]
    assert not result.converged


def test_tables_survive_compression(rng):
    truth = random_truth(rng, 6, confounders=4, density=0.7)
    for layout, _ in layouts(truth, coded(truth, 12, rng, 0.03)):
        point = true_parameters(truth, layout, np.float64)[:, :1]
        for name in layout.spans:
            np.testing.assert_array_equal(layout.expand(name, point, truth.tables[name])[0], truth.tables[name])


def test_group_numbers_wide_rows_as_numpy_does(rng):
    rows = rng.integers(-1, 5, (60, 70))[rng.integers(60, size=500)]
    numbers, examples = group([(column, 5) for column in rows.T], len(rows))
    distinct, expected = np.unique(rows, axis=0, return_inverse=True)
    np.testing.assert_array_equal(numbers, expected.ravel())
    np.testing.assert_array_equal(rows[examples], distinct)


@pytest.mark.parametrize("seed", range(20))
def test_dense_and_sparse_contraction_equal_einsum(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, 7)
    scopes = [tuple(rng.choice(7, rng.integers(1, 4), replace=False).tolist()) for _ in range(6)]
    arrays = [rng.random(sizes[list(scope)]) * (rng.random(sizes[list(scope)]) < 0.7) for scope in scopes]
    keep = list(dict.fromkeys(scopes[0] + scopes[1]))[::-2]
    expected = np.einsum(*(part for pair in zip(arrays, scopes, strict=True) for part in pair), keep)
    factors = [dense.Factor(scope, array[None]) for scope, array in zip(scopes, arrays, strict=True)]
    np.testing.assert_allclose(dense.contract(factors, keep)[0], expected)
    tape = Tape()
    sparse = [
        tape.constant({axis: (codes, sizes[axis]) for axis, codes in zip(scope, a.nonzero(), strict=True)}, a[a > 0])
        for scope, a in zip(scopes, arrays, strict=True)
    ]
    result = tape.contract(sparse, keep)
    np.testing.assert_allclose(densify(result, tape.run([result.slot])[0], keep)[0], expected)


def test_contraction_does_not_underflow():
    factors = [dense.Factor((n, n + 1), np.full((1, 2, 2), 0.01)) for n in range(600)]
    values, scale = dense.contract_scaled(factors, [])
    assert np.log(values[0]) + scale[0] == pytest.approx(600 * np.log(0.02) + np.log(2))


@pytest.mark.parametrize("states", [3, 40])
def test_drawn_states_follow_their_table(states, rng):
    table = rng.dirichlet(np.ones(states), 2) * (np.arange(states) != 1)
    drawn = draw_states(table, np.ones(100_000, dtype=np.int64), rng.random(100_000))
    np.testing.assert_allclose(np.bincount(drawn, minlength=states) / 100_000, table[1] / table[1].sum(), atol=0.006)
    assert 1 not in drawn


def test_independence_test_matches_scipy_on_a_full_table():
    from scipy.stats import chi2_contingency

    table = np.array([[3000, 2100, 900], [2900, 2250, 1000]])
    rows = Counts(
        dict(zip("ab", np.indices((2, 3)).reshape(2, -1), strict=True)), {"a": 2, "b": 3}, table.ravel() * 1.0
    )
    expected = chi2_contingency(table, lambda_="log-likelihood")
    assert independence(rows, "a", "b", ()) == pytest.approx((expected.statistic, 2), rel=1e-3)
    np.testing.assert_allclose(holm([0.04, 0.01, 0.03]), [0.06, 0.03, 0.06])
