"""Contraction of sparse factors, beside that of dense ones."""

import numpy as np
import pytest

from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.sparse import Tape, densify
from causal_pp.inference.counts import group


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


def test_group_numbers_wide_rows_as_numpy_does(rng):
    rows = rng.integers(-1, 5, (60, 70))[rng.integers(60, size=500)]
    numbers, examples = group([(column, 5) for column in rows.T], len(rows))
    distinct, expected = np.unique(rows, axis=0, return_inverse=True)
    np.testing.assert_array_equal(numbers, expected.ravel())
    np.testing.assert_array_equal(rows[examples], distinct)
