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


RATIO = "P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))"
DIFFERENCE = "P(Y=1 | do(X=1)) - P(Y=1 | do(X=0))"
BACK_DOOR = "Z -> X -> Y; Z -> Y"


@each_estimator
@pytest.mark.parametrize(("treated", "untreated"), [(0, 5), (1, 5), (5, 0), (5, 1), (2, 3), (0, 0), (3, 400)])
def test_a_ratio_of_few_events_lies_between_jeffreys_and_the_exact_interval(estimator, treated, untreated):
    rows = table("XY", [10_000 - untreated, untreated, 10_000 - treated, treated])
    answer = estimator("X -> Y", rows, RATIO, weights="count")
    assert not answer.value < answer.lower
    assert not answer.value > answer.upper

    # Given all the events, the treated arm's share of them is a binomial proportion.
    lower, upper = 1 - 1 / (1 + np.array([answer.lower, answer.upper]))
    jeffreys = stats.beta(treated + 0.5, untreated + 0.5)
    assert jeffreys.cdf(lower) < 0.04
    assert jeffreys.sf(upper) < 0.04
    if treated and untreated:
        assert stats.beta(treated, untreated + 1).cdf(lower) > 0.01
        assert stats.beta(treated + 1, untreated).sf(upper) > 0.01


def never_treated(share, risk, rows=1_000_000):
    """X has no effect, and those with Z=1 are never treated."""
    arms = np.array([(1 - share) / 2, (1 - share) / 2, share, 0])
    return table("ZXY", np.outer(rows * arms, [1 - risk, risk]).round().astype(int).ravel())


@each_estimator
@pytest.mark.parametrize("share", [0.002, 0.04])
def test_a_small_unseen_share_widens_the_interval_by_what_it_could_do(estimator, share):
    rows = never_treated(share, risk=0.3)
    for query, untreated in [("P(Y=1 | do(X=1))", 0), (DIFFERENCE, 0.3)]:
        answer = estimator(BACK_DOOR, rows, query, weights="count")
        assert not answer.unsupported
        # Either bound is itself uncertain, by a standard error of 0.0006.
        assert answer.lower < (1 - share) * 0.3 - untreated - 0.001
        assert answer.upper > (1 - share) * 0.3 + share - untreated + 0.001
        assert answer.upper - answer.lower < 2.5 * share + 0.004


@each_estimator
@pytest.mark.parametrize("query", [DIFFERENCE, RATIO])
def test_a_trace_of_unseen_weight_hardly_widens_a_contrast(estimator, query):
    whole, gappy = (estimator(BACK_DOOR, never_treated(u, 0.3, 20_000), query, weights="count") for u in (0, 0.0002))
    assert gappy.unseen > 0
    assert gappy.upper - gappy.lower == pytest.approx(whole.upper - whole.lower, rel=0.2)


@each_estimator
@pytest.mark.parametrize(("risk", "swamped"), [(0.001, True), (0.3, False)])
def test_a_ratio_is_unsupported_where_the_unseen_weight_swamps_a_term(estimator, risk, swamped):
    answer = estimator(BACK_DOOR, never_treated(0.04, risk), RATIO, weights="count")
    assert answer.unsupported == swamped
    assert answer.lower < 0.96
    assert answer.upper > 0.96 + 0.04 / risk


ALWAYS_ZERO = pd.DataFrame({"X": [0, 1] * 4, "Y": 0})
MEAN_EFFECT = "E[Y | do(X=1)] - E[Y | do(X=0)]"


@each_estimator
@pytest.mark.parametrize(
    ("query", "ends"),
    [
        (MEAN_EFFECT, (-np.inf, np.inf)),
        ("E[Y | do(X=1)] / E[Y | do(X=0)]", (-np.inf, np.inf)),
        ("P(Y=0 | do(X=1))", (0, 1)),
        ("P(Y=0 | do(X=1)) - P(Y=0 | do(X=0))", (-1, 1)),
    ],
)
def test_an_outcome_with_one_state_in_the_rows_is_unsupported(estimator, query, ends):
    answer = estimator("X -> Y", ALWAYS_ZERO, query)
    assert answer.unsupported
    assert (answer.lower, answer.upper) == pytest.approx(ends)
    assert str(answer).count("states={'Y'") == 1


@each_estimator
def test_declared_states_are_believed(estimator):
    two = estimator("X -> Y", ALWAYS_ZERO, MEAN_EFFECT, states={"Y": [0, 1]})
    assert not two.unsupported
    assert two.lower < -0.25 < 0.25 < two.upper
    one = estimator("X -> Y", ALWAYS_ZERO, MEAN_EFFECT, states={"Y": [0]})
    assert not one.unsupported
    assert (one.lower, one.upper) == pytest.approx((0, 0))


def test_a_given_model_may_have_an_outcome_with_one_state():
    model = cp.CausalModel.from_tables("X -> Y", {"X": [0.5, 0.5], "Y": [[1.0], [1.0]]})
    assert float(model.query(MEAN_EFFECT)) == 0
