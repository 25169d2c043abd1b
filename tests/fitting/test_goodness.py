"""Whether a model reproduces its data."""

import itertools

import pandas as pd
import pytest

import causal_pp as cp
from tests.generators.studies import table


def test_a_model_tells_whether_it_reproduces_the_data(front_door):
    truth, rows, model = front_door
    assert model.check_fit()["reproduced"].tolist() == [True, True]
    forced = cp.fit(truth.text, rows, latent_states=1)
    assert forced.check_fit()["reproduced"].tolist() == [False, True] and "does NOT reproduce" in str(forced)


@pytest.mark.parametrize(("excess", "reproduced"), [(10, True), (38, False)])
def test_a_misfit_is_flagged_once_noise_cannot_explain_it(excess, reproduced):
    # One latent state makes X and Y independent. The data are 1.3 or 4.8 standard errors from that.
    rows = table("XY", [250 + excess, 250 - excess, 250 - excess, 250 + excess])
    model = cp.fit("X <-> Y", rows, weights="count", latent_states=1)
    assert model.check_fit()["reproduced"].tolist() == [reproduced]


def test_a_misfit_is_found_at_the_far_end_of_a_long_district(rng):
    names = list("ABCDEFGHIJ")
    rows = pd.DataFrame(rng.integers(3, size=(500, len(names))), columns=names)
    rows["J"] = rows["J"].mask(rng.random(500) < 0.5, rows["I"])
    model = cp.fit(cp.Diagram([], list(itertools.pairwise(names))), rows, latent_states=1)
    assert model.check_fit()[["reproduced", "worst"]].to_numpy().tolist() == [[False, "J"]]
