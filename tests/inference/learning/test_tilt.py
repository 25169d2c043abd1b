"""The prior that steadies a latent's tables does not pull on what the rows show directly."""

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from tests.generators.designs import every_combination


@pytest.fixture(scope="module")
def counts():
    """A front door with 100 rows in each of 16 contexts of Y, whose risk is 1% or 2%."""
    cells = pd.DataFrame(every_combination([2, 8, 2]), columns=["X", "M", "Y"])
    events = 1 + cells["X"]
    return cells.assign(count=np.where(cells["Y"], events, 100 - events))


def test_a_rare_outcome_keeps_its_frequency_beside_a_latent(counts):
    model = cp.fit("X -> M -> Y; X <-> Y", counts, weights="count", latent_states=12)
    error = np.sqrt(0.015 / 1600)
    assert float(model.query("P(Y=1 | do(X=1))", interval=None)) == pytest.approx(0.015, abs=0.6 * error)
    np.testing.assert_allclose(model.query("P(Y=1 | M)", interval=None).value, 0.015, atol=0.6 * error)


def test_the_draws_are_tilted_too(counts):
    answer = cp.fit("X -> M -> Y; X <-> Y", counts, weights="count", latent_states=12).query("P(Y=1 | do(X=1))")
    # Jeffreys' interval for 24 events in 1,600 rows.
    assert answer.lower == pytest.approx(0.0099, abs=0.003)
    assert answer.upper == pytest.approx(0.0219, abs=0.006)


def test_a_users_prior_keeps_its_pull(counts):
    model = cp.fit("X -> M -> Y; X <-> Y", counts, weights="count", latent_states=1, prior={"Y": 1})
    # One pseudo-count for each of 8 states of M and 2 of Y.
    assert float(model.query("P(Y=1)", interval=None)) == pytest.approx((24 + 8) / (1600 + 16), abs=1e-4)
