"""Draws of the tables, as the intervals show them."""

import numpy as np
import pytest
from scipy import stats

import causal_pp as cp
from tests.generators.graphs import BOW
from tests.generators.studies import table
from tests.generators.truths import make_truth


def test_a_users_prior_gives_its_beta_posterior():
    model = cp.fit("Y", table("Y", [15, 5]), weights="count", prior={"Y": [20, 60]})
    answer = model.query("P(Y=1)")
    np.testing.assert_allclose([answer.lower, answer.upper], stats.beta.interval(0.95, 65, 35), atol=0.015)


def test_refits_vary_a_little_more_than_the_frequencies_that_they_reproduce(rng):
    truth = make_truth(rng, *BOW, states=(4,), alpha=5)
    model = cp.fit(truth.text, truth.exact_counts(20_000), weights="count")
    answer, joint = model.query("P(X, Y)"), truth.joint("XY")
    binomial_width = 2 * 1.96 * np.sqrt(joint * (1 - joint) / 20_000)
    assert 1 < np.mean((answer.upper - answer.lower) / binomial_width) < 1.25


@pytest.mark.parametrize("outcome", [0, 1])
def test_a_light_context_without_rows_widens_a_latent_models_interval(outcome):
    # Z=1 is never treated, but at 4% it is too light to make the answer unsupported.
    rows = table("ZXYW", [120_000] * 8 + [10_000] * 4 + [0] * 4)
    model = cp.fit("Z -> X -> Y; Z -> Y; Y <-> W", rows, weights="count")
    answer = model.query(f"P(Y={outcome} | do(X=1))")
    assert not answer.unsupported
    assert 0.43 < answer.lower < 0.48
    assert 0.52 < answer.upper < 0.57
