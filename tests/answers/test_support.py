"""The weight that an answer puts on contexts without rows."""

import itertools

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from tests.answers.estimators import each_estimator
from tests.generators.graphs import FRONT_DOOR, NAPKIN
from tests.generators.questions import EFFECT
from tests.generators.studies import table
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


# A fifth of the population, Z=1, is never treated. In the rest, treatment raises P(Y=10) from 0.25 to 0.75.
NEVER_TREATED = table("ZXY", [30_000, 10_000, 10_000, 30_000, 15_000, 5000, 0, 0], [[0, 1], [0, 1], [0, 10]])
LEAST, MOST, UNTREATED = 0.8 * 0.75, 0.8 * 0.75 + 0.2, 0.25


@each_estimator
@pytest.mark.parametrize(
    ("query", "least", "most"),
    [
        ("E[Y | do(X=1)]", 10 * LEAST, 10 * MOST),
        ("P(Y=10 | do(X=1)) - P(Y=10 | do(X=0))", LEAST - UNTREATED, MOST - UNTREATED),
        ("P(Y=10 | do(X=0)) - P(Y=10 | do(X=1))", UNTREATED - MOST, UNTREATED - LEAST),
        ("P(Y=10 | do(X=1)) / P(Y=10 | do(X=0))", LEAST / UNTREATED, MOST / UNTREATED),
    ],
    ids=["mean", "difference", "reversed difference", "ratio"],
)
def test_an_interval_spans_whatever_the_unseen_weight_could_do(estimator, query, least, most):
    answer = estimator("Z -> X -> Y; Z -> Y", NEVER_TREATED, query, weights="count")
    assert answer.unsupported
    assert answer.lower <= least
    assert most <= answer.upper
    assert answer.upper - answer.lower < 2.5 * (most - least)


@each_estimator
def test_gaps_at_two_stages_add_up_and_the_heavier_is_named_first(estimator):
    rows = table("ZALBY", [100] * 32)
    rows.loc[rows["Z"] == 0, "count"] = 800  # Four fifths of the rows that remain.
    rows.loc[rows["Z"] == 1, "count"] = 400
    rows = rows.query("not (Z == 1 and A == 1) and not (L == 1 and B == 1)")
    answer = estimator("Z -> A -> L -> B -> Y; Z -> L -> Y", rows, "P(Y=1 | do(A=1, B=1))", weights="count")
    # Z=1 has no rows with A=1. Of the other four fifths, a third reach L=1, which has none with B=1.
    assert answer.unseen == pytest.approx(1 / 5 + 4 / 5 * 1 / 3)
    assert [set(context.split(", ")) for context in answer.contexts] == [{"L=1", "B=1"}, {"Z=1", "A=1"}]


@each_estimator
def test_a_condition_reweighs_the_unseen_contexts(estimator):
    rows = table("ZWXY", [90] * 4 + [10] * 4 + [10, 10, 0, 0] + [40, 40, 0, 0])
    answer = estimator("Z -> {W X Y}; X -> Y", rows, "P(Y=1 | do(X=1), W)", weights="count")
    np.testing.assert_allclose(answer.unseen, [20 / 380, 80 / 120])  # P(Z=1 | W), which is never treated.


def test_the_unseen_weight_is_still_right_where_it_must_be_sampled(rng):
    rows = pd.DataFrame(rng.integers(40, size=(60_000, 2)), columns=["A", "B"])
    rows["X"] = rng.binomial(49, (rows["A"] + 1) / 41)
    rows["Y"] = rng.integers(2, size=len(rows))
    counts = pd.crosstab([rows["A"], rows["B"]], rows["X"]).to_numpy()
    expected = counts.sum(axis=1) @ (counts == 0) / len(rows)
    answer = cp.plug_in("{A B} -> {X -> Y}; A -> B", rows, "P(Y=1 | do(X))", interval=None)
    np.testing.assert_allclose(answer.unseen, expected, atol=0.05)


@pytest.mark.parametrize(("fidelity", "flagged"), [(1.0, True), (0.5, False)])
def test_contexts_too_long_to_count_do_not_hide_a_mediator_that_copies_the_treatment(fidelity, flagged, rng):
    # Five causes of X share the hidden cause, so the context of Y has more combinations than there are rows.
    rows = pd.DataFrame(rng.integers(4, size=(1000, 5)), columns=list("ABCDE"))
    rows["X"] = (rng.random(1000) < 0.02).astype(int)
    rows["M"] = np.where(rng.random(1000) < fidelity, rows["X"], rng.integers(2, size=1000))
    rows["Y"] = rng.integers(2, size=1000)
    confounded = list(itertools.combinations("ABCDEXY", 2))
    model = cp.fit(
        cp.Diagram([*zip("ABCDEXM", "XXXXXMY", strict=True)], confounded, nodes=list("ABCDEXMY")), rows, min_states=3
    )
    answer = model.query("P(Y=1 | do(X=1))")
    assert answer.unseen == pytest.approx((rows["X"] == 0).mean() if flagged else 0, abs=0.03)
    assert (answer.upper - answer.lower > 0.5) == flagged
    assert answer.unsupported == flagged


def test_where_contexts_are_too_long_to_count_a_wide_interval_is_unsupported(rng):
    rows = pd.DataFrame(rng.integers(4, size=(1000, 5)), columns=list("ABCDE"))
    # Every pair of X and M occurs, but the mediator's second state does so in four rows alone.
    rows["X"], rows["M"], rows["Y"] = np.arange(1000) % 2, (np.arange(1000) < 4) * 1, np.arange(1000) // 2 % 2
    edges = [*zip("ABCDEXM", "XXXXXMY", strict=True)]
    diagram = cp.Diagram(edges, list(itertools.combinations("ABCDEXY", 2)), nodes=list("ABCDEXMY"))
    answer = cp.fit(diagram, rows, min_states=3).query("P(Y=1 | do(M))")
    assert not answer.unseen.any()
    assert answer.unsupported.tolist() == [False, True]


def test_bystanders_in_a_district_do_not_hide_a_gap(rng):
    rows = pd.DataFrame(rng.integers(4, size=(1000, 5)), columns=list("ABCDE"))
    rows["X"] = rows["M"] = rng.integers(2, size=1000)
    rows["Y"] = (rng.random(1000) < 0.2 + 0.7 * rows["X"]).astype(int)
    confounded = list(itertools.combinations("ABCDEXY", 2))
    model = cp.fit(cp.Diagram([("X", "M"), ("M", "Y")], confounded, nodes=list("ABCDEXMY")), rows)
    answer = model.query("P(Y=1 | do(X=1))")
    assert answer.unsupported
    assert answer.unseen == pytest.approx((rows["X"] == 0).mean())
    assert answer.contexts == ("X=0, M=1",)


def test_an_unsupported_mean_gets_its_range_even_without_an_interval():
    model = cp.fit("Z -> X -> Y; Z -> Y", NEVER_TREATED, weights="count")
    answer = model.query("E[Y | do(X=1)]", interval=None)
    assert answer.lower <= 10 * LEAST
    assert answer.upper >= 10 * MOST
