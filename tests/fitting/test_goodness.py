"""Whether a model reproduces its data."""

import causal_pp as cp


def test_a_model_tells_whether_it_reproduces_the_data(front_door):
    truth, rows, model = front_door
    assert model.check_fit()["reproduced"].tolist() == [True, True]
    forced = cp.fit(truth.text, rows, latent_states=1)
    assert forced.check_fit()["reproduced"].tolist() == [False, True] and "does NOT reproduce" in str(forced)
