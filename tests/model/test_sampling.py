"""A model's samples and the probabilities of rows."""

import numpy as np
import pandas as pd
import pyro
import pytest
import torch

from tests.generators.truths import all_rows, given_model


def test_query_sample_log_prob_and_pyro_describe_one_distribution(front_door):
    _, _, fitted = front_door
    assert len(fitted.core.network.weights) > 1
    for model, names in ((fitted, "XMY"), (fitted.do({"X": 1}), "MY")):
        cells = all_rows({name: model.states[name] for name in names})
        joint = model.query(f"P({', '.join(names)})").value.ravel()
        np.testing.assert_allclose(np.exp(model.log_prob(cells)), joint, atol=1e-12)
        np.testing.assert_allclose(model.sample(200_000).groupby(list(names)).size() / 200_000, joint, atol=0.004)
        for (_, row), probability in list(zip(cells.iterrows(), joint, strict=True))[::4]:
            observed = pyro.condition(model.pyro_model, {name: torch.tensor(state) for name, state in row.items()})
            loss = pyro.infer.TraceEnum_ELBO(max_plate_nesting=0).loss(
                pyro.infer.config_enumerate(observed), lambda: None
            )
            assert np.exp(-loss) == pytest.approx(probability)
    np.testing.assert_allclose(fitted.do({"X": 1}).query("P(Y | M)").value, fitted.query("P(Y | do(X=1), M)").value)
    assert float(fitted.do({"X": 1}).query("P(X=1)")) == 1


def test_log_prob_sums_out_what_is_not_shown(front_door):
    truth, _, _ = front_door
    model, rows = given_model(truth), pd.DataFrame({"X": [0, None], "Y": [2, 1]})
    np.testing.assert_allclose(np.exp(model.log_prob(rows)), [truth.joint("XY")[0, 2], truth.joint("Y")[1]])
    assert model.do({"X": 1}).log_prob(rows)[0] == -np.inf
