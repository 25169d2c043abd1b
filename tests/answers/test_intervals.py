"""Intervals, against closed forms and by their coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causal_pp as cp
from tests.answers.estimators import each_estimator
from tests.generators.graphs import FRONT_DOOR
from tests.generators.questions import EFFECT
from tests.generators.studies import table
from tests.generators.truths import make_truth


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


def test_many_thin_contexts_do_not_pull_the_answer_to_the_middle(rng):
    rows = pd.DataFrame(rng.integers(2, size=(2000, 9)), columns=list("ABCDEFGHX")).assign(Y=rng.random(2000) < 0.1)
    answer = cp.fit("{A B C D E F G H X} -> Y", rows).query("P(Y=True | do(X=1))")
    assert answer.lower < 0.1 < answer.upper and abs(answer.value - 0.1) < 0.02


def assert_close_ends(answer, expected, share=0.12):
    """Each end is right, to within a share of the expected width."""
    np.testing.assert_allclose([answer.lower, answer.upper], expected, atol=share * (expected[1] - expected[0]))


@each_estimator
def test_a_risk_ratio_gets_katzs_interval(estimator):
    answer = estimator(
        "X -> Y", table("XY", [800, 200, 600, 400]), "P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))", weights="count"
    )
    error = np.sqrt(1 / 400 - 1 / 1000 + 1 / 200 - 1 / 1000)
    assert_close_ends(answer, np.exp(stats.norm.interval(0.95, np.log(2), error)))


@each_estimator
def test_a_ratio_that_may_be_negative_gets_the_delta_methods_interval(estimator):
    rows = table("XY", [100, 900, 500, 500], [[0, 1], [-1, 1]])
    answer = estimator("X -> Y", rows, "E[Y | do(X=1)] / E[Y | do(X=0)]", weights="count")
    assert_close_ends(answer, stats.norm.interval(0.95, 0, np.sqrt(1 / 1000) / 0.8))


@each_estimator
def test_the_terms_of_a_difference_share_their_draws(estimator):
    answer = estimator("Y", table("Y", [400, 600]), "P(Y=1) - P(Y=0)", weights="count")
    assert_close_ends(answer, 2 * np.array(stats.beta.interval(0.95, 600, 400)) - 1, share=0.07)


def test_the_plug_in_resamples_rows_that_are_all_distinct():
    rows = pd.DataFrame({"Y": np.arange(80)})
    assert_close_ends(cp.plug_in("Y", rows, "E[Y]"), stats.norm.interval(0.95, 39.5, stats.sem(rows["Y"])))
