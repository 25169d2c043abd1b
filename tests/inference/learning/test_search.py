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
    assert (trace["bic"] == trace.groupby("district")["bic"].transform("min")).tolist() == trace["chosen"].tolist()
    assert cp.fit(truth.text, truth.sample(50, rng), latent_states={"U_P_Q": 3}).latent_states["U_P_Q"] == 3


def test_the_published_procedure_stops_when_bic_rises(front_door):
    truth, rows, _ = front_door
    model = cp.fit(truth.text, rows, **cp.EM4CI)
    sizes, bic = [trial["U_X_Y"] for trial in model.trace["latent_states"]], model.trace["bic"].to_numpy()
    assert sizes == list(range(2, 2 * len(sizes) + 1, 2)) and np.all(np.diff(bic)[:-1] < 0) and bic[-1] > bic[-2]
    assert model.bic == pytest.approx(-2 * model.log_likelihood + (sizes[-2] - 1) * np.log(len(rows)))
