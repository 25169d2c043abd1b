"""The estimand on the data's own frequencies."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causal_pp as cp
from tests.generators.questions import EFFECT
from tests.generators.studies import KIDNEY_DIAGRAM, KIDNEY_STONES, table


def test_the_plug_in_is_the_textbook_calculation():
    answer = cp.plug_in(KIDNEY_DIAGRAM, KIDNEY_STONES, "P(success=1 | do(treatment))", weights="count")
    np.testing.assert_allclose(answer.value, [0.832546, 0.778875], atol=1e-6)


def test_the_plug_in_holds_every_value_that_its_formula_names():
    rows = pd.DataFrame({"A": [0, 0, 1, 1], "B": [0, 1, 0, 1], "C": [0, 1, 1, 1], "Y": [0, 1, 1, 1]})
    assert cp.identify("A -> B -> Y; C", "P(Y=1 | C=0)").formula == "P(Y=1 | C=0)"
    assert cp.plug_in("A -> B -> Y; C", rows, "P(Y=1 | C=0)").value == 0


def test_the_plug_in_renormalises_over_seen_contexts():
    rows = pd.DataFrame({"Z": [0, 0, 0, 1], "X": [0, 1, 1, 0], "Y": [0, 0, 1, 1], "n": [40, 10, 30, 20]})
    answer = cp.plug_in("Z -> X -> Y; Z -> Y", rows, "P(Y=1 | do(X))", weights="n", states={"X": [0, 1, 2]})
    np.testing.assert_allclose([answer.value, answer.unseen], [[0.2, 0.75, 0.5], [0, 0.2, 1]])


def test_estimators_that_need_complete_rows_say_so(front_door):
    truth, rows, _ = front_door
    rows = rows.assign(M=rows["M"].mask(rows.index < 9))
    for call in (
        lambda **o: cp.plug_in(truth.text, rows, EFFECT, **o),
        lambda **o: cp.finite_id(truth.text, rows, do={"X": 0}, **o),
    ):
        with pytest.raises(cp.CausalError, match="missing='drop'"):
            call()
        assert "9 incomplete rows were dropped" in str(call(missing="drop"))
    check = cp.estimate(truth.text, rows, EFFECT).cross_check
    assert check.agrees is None and "missing" in check.reason


BACK_DOOR = "Z -> X -> Y; Z -> Y"
RISK = "P(Y=1 | do(X=1))"
UNTREATED_RISK = "P(Y=1 | do(X=0))"


@pytest.mark.parametrize("strata", [16, 600])
def test_the_contexts_of_an_arm_share_half_a_pseudo_event(strata):
    # 600 strata are too many for every context to get a share.
    rows = table("ZXY", [4800 // strata, 0] * (2 * strata), [range(strata), [0, 1], [0, 1]])
    answer = cp.plug_in(BACK_DOOR, rows, RISK, weights="count", states={"Y": [0, 1], "Z": range(strata)})
    assert answer.value == 0
    assert answer.upper == pytest.approx(stats.beta.ppf(0.975, 0.5, 4800.5), rel=0.35)


def test_the_pseudo_event_goes_where_an_event_would_matter_most():
    # A tenth of the population has only 20 treated rows.
    rows = table("ZXY", [45_000, 0, 45_000, 0, 9980, 0, 20, 0])
    answer = cp.plug_in(BACK_DOOR, rows, RISK, weights="count", states={"Y": [0, 1]})
    assert answer.upper == pytest.approx(stats.beta.ppf(0.975, 0.5, 20.5) / 10, rel=0.2)


def test_a_rare_outcome_does_not_inflate_a_risk_ratio(rng):
    above = []
    for _ in range(40):
        rows = pd.DataFrame({"Z": rng.integers(16, size=2000)})
        rows["X"] = rng.binomial(1, 0.1, 2000)
        rows["Y"] = rng.binomial(1, 0.01, 2000)
        above.append(cp.plug_in(BACK_DOOR, rows, f"{RISK} / {UNTREATED_RISK}").lower > 1)
    assert sum(above) <= 3


@pytest.mark.parametrize("treated", [1, 2, 3, 8])
def test_thin_contexts_get_their_whole_variance(treated, rng):
    # The many untreated rows fix P(Z), so all the noise is that of a few coins in each stratum.
    strata = 300
    events = rng.binomial(treated, 0.3, strata)
    counts = np.column_stack([np.full((strata, 2), 1000), treated - events, events])
    rows = table("ZXY", counts.ravel(), [range(strata), [0, 1], [0, 1]])
    answer = cp.plug_in(BACK_DOOR, rows, RISK, weights="count", states={"Z": range(strata)})
    expected = 2 * 1.96 * np.sqrt(0.3 * 0.7 / (treated * strata))
    assert answer.upper - answer.lower == pytest.approx(expected, rel=0.12)


def test_a_mediators_state_that_never_occurred_is_not_ruled_out():
    rows = table("XMY", [100, 100, 0, 0, 3, 2, 0, 0])  # M=1 may well be common under X=1, and do anything to Y.
    answer = cp.plug_in(
        "X -> M -> Y; X <-> Y", rows, f"{RISK} - {UNTREATED_RISK}", weights="count", states={"M": [0, 1]}
    )
    assert answer.value == pytest.approx(0)
    assert answer.lower < -0.1 < 0.1 < answer.upper


def test_thirty_confounders_are_unsupported(rng):
    names = [f"Z{number}" for number in range(30)]
    rows = pd.DataFrame(rng.integers(3, size=(2000, 32)), columns=[*names, "X", "Y"])
    answer = cp.plug_in(f"{{{' '.join(names)}}} -> {{X -> Y}}", rows, RISK)
    assert answer.unsupported
    assert answer.unseen == pytest.approx((rows["X"] != 1).mean())


def test_a_joint_event_that_cannot_be_renormalised_may_gain_all_the_unseen_weight():
    # W=0 is both set and observed. It and Y=1 hold for 60%, and the 20% with Z=1 are never treated.
    rows = table("WZXY", 1000 * np.array([20, 20, 10, 30, 10, 10, 0, 0]), [[0], [0, 1], [0, 1], [0, 1]])
    query = "P(Y[W=0, X=1]=1, W=0)"
    answer = cp.plug_in(f"{BACK_DOOR}; W -> Y", rows, query, weights="count", states={"W": [0, 1]})
    assert answer.value == pytest.approx(0.6)
    assert answer.upper > 0.8
