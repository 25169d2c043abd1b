"""The weight that an answer puts on contexts without rows."""

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from tests.answers.estimators import each_estimator
from tests.generators.graphs import FRONT_DOOR, NAPKIN
from tests.generators.questions import EFFECT
from tests.generators.truths import long_chain, make_truth


@each_estimator
def test_a_mediator_that_copies_the_treatment_is_unsupported(estimator, rng):
    truth = make_truth(rng, *FRONT_DOOR, states=(2,), alpha=2)
    truth.tables["M"] = np.eye(2)
    rows = truth.sample(5000, rng)
    answer = estimator(truth.text, rows, "P(Y=1 | do(X=1))")
    assert answer.unsupported and answer.unseen == pytest.approx((rows["X"] == 0).mean())
    assert answer.lower <= truth.effect("Y", "X")[1, 1] <= answer.upper and answer.upper - answer.lower > answer.unseen
    assert answer.contexts == ("X=0, M=1",) and f"{answer.value:.4f}" not in str(answer)
    assert answer.to_rows()[0]["value"] is None
    with pytest.raises(cp.CausalError, match="X=0, M=1"):
        float(answer)


@each_estimator
@pytest.mark.parametrize(("rare", "flagged"), [(4, False), (6, True)])
def test_the_line_is_five_percent_of_the_weight(estimator, rare, flagged):
    rows = pd.DataFrame({"Z": [0, 0, 1], "X": [0, 1, 0], "Y": [0, 1, 1], "n": [50, 50 - rare, rare]})
    answer = estimator("Z -> X -> Y; Z -> Y", rows, "P(Y=1 | do(X))", weights="n")
    assert answer.unsupported.tolist() == [False, flagged] and answer.unseen[1] == pytest.approx(rare / 100)


@each_estimator
def test_unseen_treatments_and_conditions_are_unsupported(estimator, front_door):
    truth, rows, _ = front_door
    states = {"X": [0, 1, 2, 3], "Y": [0, 1, 2, 3]}
    for query in ("P(Y=0 | do(X))", "P(X=0 | Y)", "E[Y | do(X)] - E[Y | do(X=0)]"):
        assert estimator(truth.text, rows, query, states=states).unsupported.tolist() == [False, False, False, True]


@each_estimator
def test_a_ratio_does_not_hide_unseen_contexts(estimator, rng):
    truth = make_truth(rng, *NAPKIN, states=(2,), alpha=3)
    assert not estimator(truth.text, truth.sample(3000, rng), EFFECT).unsupported.any()
    truth.tables["R"] = np.eye(2)
    assert estimator(truth.text, truth.sample(3000, rng), EFFECT).unsupported.all()


def test_a_long_chain_still_gets_numbers(rng):
    truth = long_chain(rng, 25)
    answer = cp.fit(truth.text, truth.sample(1000, rng)).query("P(V024 | do(V000))")
    assert not answer.unsupported.any()
    np.testing.assert_allclose(answer.value, truth.effect(["V024"], ["V000"]), atol=0.05)


def test_one_supported_formula_is_enough(rng):
    truth = long_chain(rng, 7)
    rows, query = truth.sample(4100, rng), "P(V006 | do(V000))"
    assert not cp.plug_in(truth.text, rows, query).unsupported.any()
    assert not cp.fit(truth.text, rows).query(query).unsupported.any()


def test_support_counts_only_rows_that_show_the_whole_context():
    rows = pd.DataFrame({"Z": [0, 0, 1, 1], "X": [0, 1, 0, None], "Y": [0, 1, 1, 0], "n": [30] * 4})
    assert cp.fit("Z -> X -> Y; Z -> Y", rows, weights="n").query("P(Y=1 | do(X))").unsupported.tolist() == [
        False,
        True,
    ]
