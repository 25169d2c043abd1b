"""The work of a fit decides its precision, its subsamples and its stopping rule. Every side must be right."""

import numpy as np
import pytest

import causal_pp as cp
from tests.generators.graphs import NAPKIN
from tests.generators.questions import EFFECT
from tests.generators.truths import long_chain, make_truth
from tests.oracle import saturated_log_likelihood

NEVER = 10**15
SIDES = {
    "cheap": {"cheap work": NEVER, "work that is subsampled": NEVER},
    "dear": {"cheap work": 0, "work that is subsampled": NEVER},
    "subsampled": {"cheap work": 0, "work that is subsampled": 0, "fewest rows in a subsample": 20},
}


@pytest.fixture(params=SIDES, autouse=True)
def side(request, set_threshold):
    for name, value in SIDES[request.param].items():
        set_threshold(name, value)


@pytest.mark.parametrize("total", [900_000, 10**9], ids=["single precision allowed", "double precision"])
def test_exact_counts_give_the_true_effect(total, rng):
    truth = make_truth(rng, *NAPKIN, states=(3,), latent_states=(5,))
    model = cp.fit(truth.text, truth.exact_counts(total), weights="count")
    assert model.converged
    np.testing.assert_allclose(model.query(EFFECT, interval=None).value, truth.effect("Y", "X"), atol=0.003)


@pytest.mark.parametrize("total", [900_000, 10**9], ids=["single precision allowed", "double precision"])
def test_the_search_climbs_until_the_distribution_is_reproduced(total, rng):
    truth = make_truth(rng, [], ["ABCD"], states=(4,), latent_states=(7,), alpha=0.4)
    counts = truth.exact_counts(total)
    model = cp.fit(truth.text, counts, weights="count")
    assert model.latent_states == {"U_A_B_C_D": 8}
    assert model.log_likelihood == pytest.approx(saturated_log_likelihood(counts["count"]), abs=30)


@pytest.mark.parametrize("seed", range(3))
def test_em_stops_only_near_the_maximum(seed, rng):
    truth = make_truth(rng, [], ["ABCD"], states=(4,), latent_states=(4,), alpha=2)
    counts = truth.exact_counts(50_000)
    model = cp.fit(truth.text, counts, weights="count", prior=0, latent_states=4, seed=seed)
    assert model.log_likelihood > counts["count"] @ truth.log_prob(counts) - 0.2


def test_a_sample_is_fitted_better_than_by_its_own_truth(rng):
    truth = long_chain(rng, 7)
    rows = truth.sample(4000, rng)
    model = cp.fit(truth.text, rows, average=False)
    assert model.log_likelihood == pytest.approx(model.log_prob(rows).sum(), abs=1e-3)
    assert model.log_likelihood > truth.log_prob(rows).sum()
    answer = model.query("P(V006 | do(V005))", interval=None)
    np.testing.assert_allclose(answer.value, truth.effect(["V006"], ["V005"]), atol=0.05)


def test_the_search_finds_the_states_in_a_sample_with_few_repeated_rows(rng):
    truth = make_truth(rng, [], ["ABCDEF"], states=(4,), latent_states=(7,), alpha=0.4)
    rows = truth.sample(5000, rng)
    model = cp.fit(truth.text, rows)
    assert list(model.latent_states.values()) == [8]
    assert model.log_likelihood > truth.log_prob(rows).sum()
