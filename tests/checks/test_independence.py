"""The test of conditional independence, and Holm's correction."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import stats

from causal_pp.inference import limits
from causal_pp.inference.counts import Counts
from causal_pp.inference.independence import holm, independence
from causal_pp.inference.mantel_haenszel import mantel_haenszel_test, residuals
from causal_pp.inference.pearson import moments, pearson_test
from causal_pp.inference.strata import stratify


def counts_of(table):
    """The rows of a table with the axes (z, a, b)."""
    table = np.asarray(table, dtype=float)
    cells = np.nonzero(table)
    return Counts(dict(zip("zab", cells, strict=True)), dict(zip("zab", table.shape, strict=True)), table[cells])


def strata_of(table):
    return stratify(counts_of(table), "a", "b", ["z"])


def evidence_of(table, **options):
    return independence(counts_of(table), "a", "b", ["z"], **options)


def share_rejected(rng, chances, rows, runs, level=0.05):
    tables = rng.multinomial(rows, chances.ravel() / chances.sum(), runs).reshape(runs, *chances.shape)
    return np.mean([evidence_of(table).p_value < level for table in tables])


def shuffles(a, b):
    """The table of a with each distinct order of b. All are equally likely."""
    for order in sorted(set(itertools.permutations(b))):
        table = np.zeros((3, 3))
        np.add.at(table, (a, order), 1)
        yield table


def test_a_full_table_gets_the_textbook_test():
    table = np.array([[3000, 2100, 900], [2900, 2250, 1000]])
    expected = stats.chi2_contingency(table)
    assert evidence_of([table]) == pytest.approx((expected.statistic, 2, expected.pvalue), rel=0.01)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([0, 0, 1, 1], [0, 0, 1, 1]),
        ([0, 0, 1, 1, 2], [0, 0, 0, 1, 1]),
        ([0, 0, 0, 1, 1, 2, 2], [0, 0, 1, 1, 1, 1, 2]),
    ],
)
def test_the_moments_are_those_of_every_shuffle(a, b):
    # The second stratum, of two observations, has two shuffles of its own.
    strata = [strata_of(pair) for pair in itertools.product(shuffles(a, b), shuffles([0, 1], [0, 1]))]
    claimed = moments(strata[0])
    within = np.array([moments(each).statistic for each in strata])
    assert [np.mean(within**power) for power in (1, 2, 3)] == pytest.approx([0, claimed.variance, claimed.third])

    claimed = residuals(strata[0])
    across = np.array([residuals(each).values.ravel() for each in strata])  # (shuffle, cell)
    np.testing.assert_allclose(across.mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(across.T @ across / len(across), claimed.covariance, atol=1e-12)
    np.testing.assert_allclose(np.mean(across**3, axis=0), claimed.third.ravel(), atol=1e-12)


def test_matched_pairs_get_mcnemars_test():
    agreeing, disagreeing = 800, 700
    assert agreeing + disagreeing > limits.STRATA_AT_ONCE
    table = [np.eye(2)] * agreeing + [1 - np.eye(2)] * disagreeing
    expected = stats.chi2.sf((agreeing - disagreeing) ** 2 / (agreeing + disagreeing), 1)
    assert evidence_of(table).p_value == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("test", [pearson_test, mantel_haenszel_test])
@pytest.mark.parametrize("together", [5, 8, 12])
def test_a_cluster_of_rare_states_is_not_overstated(test, together):
    # Each variable is rare in 100 of 10,000 rows, so one row is expected to have both.
    table = [[9800 + together, 100 - together], [100 - together, together]]
    exact = stats.hypergeom.sf(together - 1, 10_000, 100, 100)
    assert exact / 3 < test(strata_of([table])) < 50 * exact


@pytest.mark.parametrize(
    ("shape", "rows"),
    [((1, 30, 30), 2000), ((16, 10, 10), 5000), ((128, 2, 2), 400), ((4, 3, 3), 50), ((4, 3, 3), 10**9)],
)
def test_false_alarms_keep_to_the_level(rng, shape, rows):
    assert 0.06 < share_rejected(rng, np.ones(shape), rows, runs=300, level=0.2) < 0.26


@pytest.mark.parametrize(
    ("signs", "states", "rows"),
    [([1] * 512, 2, 600), ([1] * 512, 30, 1500), ([1, -1] * 4, 2, 300), ([1, -1] * 64, 2, 1500)],
)
def test_a_dependence_is_found_in_thin_strata_and_where_its_sign_changes(rng, signs, states, rows):
    strength = 0.5 if states == 2 else 8
    chances = 1 + strength * np.multiply.outer(signs, np.eye(states) - 1 / states)
    assert share_rejected(rng, chances, rows, runs=30) > 0.75


@pytest.mark.parametrize("table", [[[[30, 10], [10, 30]]] * 3, [[[40, 10], [10, 40]], [[10, 40], [40, 10]]]])
def test_doubling_both_the_counts_and_their_dispersion_changes_little(table):
    log_p = np.log(evidence_of(table).p_value)
    assert np.log(evidence_of(2 * np.array(table), dispersion=2).p_value) == pytest.approx(log_p, rel=0.1)


@pytest.mark.parametrize("table", [[[[3, 1], [1, 3]]], [[[50, 50], [0, 0]], [[0, 50], [0, 50]]], np.zeros((1, 2, 2))])
def test_too_few_informative_rows_are_not_tested(table):
    assert evidence_of(table) == (0, 0, 1)


def test_many_states_and_a_long_context_need_little_memory(rng):
    given = [f"z{number}" for number in range(30)]
    contexts = rng.integers(2, size=(30, 2000))[:, rng.integers(2000, size=20_000)]
    a = rng.integers(10_000, size=20_000)
    columns = dict(zip(given, contexts, strict=True)) | {"a": a, "b": a}
    rows = Counts(columns, dict.fromkeys(given, 2) | {"a": 10_000, "b": 10_000}, np.ones(20_000))
    tracemalloc.start()
    evidence = independence(rows, "a", "b", given)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert evidence.p_value < 1e-9
    assert peak < 20e6


def test_holms_correction_gives_probabilities():
    np.testing.assert_allclose(holm([0.04, 0.01, 0.03]), [0.06, 0.03, 0.06])
    np.testing.assert_allclose(holm([0.6, 0.001, 0.9]), [1, 0.003, 1])
