"""The search over the latents' cardinalities."""

import numpy as np
import pytest

import causal_pp as cp
from tests.generators.truths import make_truth


def test_the_search_grows_only_where_the_data_ask(rng):
    groups = [tuple("ABCD"), ("P", "Q")]
    truth = make_truth(rng, [], groups, states=(4,), latent_states=(7,), alpha=0.4)
    model = cp.fit(truth.text, truth.exact_counts(10**7), weights="count")
    assert model.latent_states == {"U_A_B_C_D": 8, "U_P_Q": 4}
    trace = model.trace
    assert (trace["score"] == trace.groupby("district")["score"].transform("min")).tolist() == trace["chosen"].tolist()
    assert cp.fit(truth.text, truth.sample(50, rng), latent_states={"U_P_Q": 3}).latent_states["U_P_Q"] == 3


def test_the_published_procedure_stops_when_bic_rises(front_door):
    truth, rows, _ = front_door
    model = cp.fit(truth.text, rows, **cp.EM4CI)
    sizes, bic = [trial["U_X_Y"] for trial in model.trace["latent_states"]], model.trace["score"].to_numpy()
    assert sizes == list(range(2, 2 * len(sizes) + 1, 2)) and np.all(np.diff(bic)[:-1] < 0) and bic[-1] > bic[-2]
    assert model.search_score == pytest.approx(-2 * model.log_likelihood + (sizes[-2] - 1) * np.log(len(rows)))


def seven_classes(rng):
    """Four variables whose hidden cause has seven states."""
    return make_truth(rng, [], ["ABCD"], states=(4,), latent_states=(7,), alpha=0.4)


@pytest.mark.parametrize(("penalty", "per_entry"), [("balanced", 2), ("latents", 0)])
def test_the_penalty_is_log_n_for_each_state_and_two_for_each_entry(penalty, per_entry, rng):
    truth = make_truth(rng, [], ["ABC"], states=(3,), latent_states=(2,), alpha=2)
    model = cp.fit(truth.text, truth.exact_counts(10**5), weights="count", latent_states=2, penalty=penalty)
    free_entries = 1 + 3 * 2 * 2  # The latent's own, and two in each of two rows of three tables.
    expected = np.log(10**5) + per_entry * free_entries
    assert model.search_score + 2 * model.log_likelihood == pytest.approx(expected, abs=0.01)


def test_the_default_penalty_does_not_buy_states_with_noise(rng):
    truth = make_truth(rng, [], ["ABCDEFGH"], states=(4,), latent_states=(3,), alpha=0.5)
    model = cp.fit(truth.text, truth.sample(500, rng))
    assert list(model.latent_states.values()) == [4]


def test_a_modest_gain_is_still_found(rng):
    truth = seven_classes(rng)
    model = cp.fit(truth.text, truth.exact_counts(2500), weights="count")
    assert model.latent_states["U_A_B_C_D"] > 4


def test_a_search_that_a_limit_ends_has_not_converged(rng):
    truth = seven_classes(rng)
    counts = truth.exact_counts(10**6)
    assert not cp.fit(truth.text, counts, weights="count", max_states=6).converged
    assert cp.fit(truth.text, counts, weights="count", max_states=12).converged


def test_one_latent_of_a_district_may_stay_below_the_other(rng):
    truth = make_truth(rng, [], ["ABCD", "DE"], states=(3,), latent_states=(6,), alpha=0.4)
    model = cp.fit(truth.text, truth.exact_counts(10**6), weights="count")
    # A latent with as many states as E can stand for E itself, so more gain nothing.
    assert model.latent_states == {"U_A_B_C_D": 6, "U_D_E": 4}


def test_the_best_restart_is_the_one_kept(rng):
    truth = make_truth(rng, [], ["ABCDEF"], states=(4,), latent_states=(7,), alpha=0.1)
    counts = truth.exact_counts(10**5)
    options = {"weights": "count", "latent_states": 3, "average": False}  # Too few states, so there are many modes.
    singles = [cp.fit(truth.text, counts, restarts=1, seed=seed, **options).log_likelihood for seed in range(8)]
    assert np.ptp(singles) > 100
    assert cp.fit(truth.text, counts, restarts=32, **options).log_likelihood > max(singles) - 1
