"""The estimand on the data's own frequencies."""

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from tests.generators.questions import EFFECT
from tests.generators.studies import KIDNEY_DIAGRAM, KIDNEY_STONES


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
