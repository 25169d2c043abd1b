"""Intervals, support, and the test of the diagram."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causal_pp as cp
from tests.oracle import FRONT_DOOR, NAPKIN, make_truth, random_truth
from tests.test_engine import long_chain

EFFECT = "P(Y | do(X))"
ESTIMATORS = {"model": lambda d, rows, q, **more: cp.fit(d, rows, **more).query(q), "plug-in": cp.plug_in}
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)


@each_estimator
@pytest.mark.parametrize("successes", [0, 3, 20])
def test_a_proportion_gets_jeffreys_interval(estimator, successes):
    rows = pd.DataFrame({"Y": [0, 1], "n": [40 - successes, successes]})
    answer = estimator("Y", rows, "P(Y=1)", weights="n")
    expected = stats.beta.ppf([0.025, 0.975], successes + 0.5, 40.5 - successes)
    np.testing.assert_allclose([answer.lower, answer.upper], expected, atol=0.02)


@each_estimator
def test_intervals_cover_every_kind_of_query(estimator):
    rng, hits = np.random.default_rng(0), []
    for _ in range(30):
        truth = make_truth(rng, *FRONT_DOOR, states=(2,), alpha=3)
        effect, rows = truth.effect("Y", "X"), truth.sample(1500, rng)
        expected = {
            "P(Y=1 | do(X=1))": effect[1, 1],
            "E[Y | do(X=1)] - E[Y | do(X=0)]": effect[1, 1] - effect[0, 1],
            "P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))": effect[1, 1] / effect[0, 1],
            "P(Y=1 | do(X=1), M=0)": truth.effect("Y", "X", "M")[1, 0, 1],
        }
        for query, value in expected.items():
            answer = estimator(truth.text, rows, query)
            assert answer.lower < answer.value < answer.upper < answer.lower + 0.6
            hits.append(answer.lower <= value <= answer.upper)
    assert np.mean(hits) >= 0.88


def test_the_interval_can_be_skipped_or_changed(front_door):
    _, _, model = front_door
    wide, narrow, bare = (model.query("P(Y=0 | do(X=0))", interval=level) for level in (0.99, 0.5, None))
    assert wide.lower < narrow.lower < narrow.upper < wide.upper and np.isnan(bare.lower) and bare.value == wide.value
    with pytest.raises(cp.CausalError, match="interval=95"):
        model.query(EFFECT, interval=95)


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


def test_many_thin_contexts_do_not_pull_the_answer_to_the_middle(rng):
    rows = pd.DataFrame(rng.integers(2, size=(2000, 9)), columns=list("ABCDEFGHX")).assign(Y=rng.random(2000) < 0.1)
    answer = cp.fit("{A B C D E F G H X} -> Y", rows).query("P(Y=True | do(X=1))")
    assert answer.lower < 0.1 < answer.upper and abs(answer.value - 0.1) < 0.02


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


def test_true_diagrams_are_seldom_rejected():
    rng = np.random.default_rng(0)
    truths = [random_truth(rng, 7, states=(2, 3, 4), alpha=0.5) for _ in range(120)]
    assert (
        np.mean([cp.check_diagram(t.text, t.sample(rng.choice([200, 5000]), rng)).passed is False for t in truths])
        < 0.1
    )


def test_a_missing_edge_is_named(front_door):
    _, rows, _ = front_door
    assert list(map(str, cp.check_diagram("X -> M -> Y", rows).rejected)) == ["X ⊥ Y | M"]
    assert list(map(str, cp.check_diagram("X <-> Y <-> M", rows).rejected)) == ["X ⊥ M"]
    assert cp.check_diagram("X -> M -> Y; X <-> Y", rows).passed is None
    assert "data contradict the diagram" in str(cp.estimate("X -> M -> Y", rows, EFFECT))
