"""What the user states counts as information, in the contexts that it covers and in no others."""

import pandas as pd
import pytest
from scipy import stats

import causal_pp as cp
from tests.generators.designs import RISK

UNTREATED = pd.DataFrame({"X": 0, "Y": [0] * 8 + [1] * 2})
BOTH_ARMS = pd.DataFrame({"X": [0] * 10 + [1] * 4, "Y": [0] * 8 + [1] * 6})


@pytest.fixture(params=["complete", "one blank"])
def fit(request):
    """Fits X -> Y by counting, or by EM because of a row that says nothing of Y."""

    def fitted(rows, **options):
        if request.param == "one blank":
            rows = pd.concat([rows, pd.DataFrame({"X": [0]})], ignore_index=True)
        return cp.fit("X -> Y", rows, states={"X": [0, 1]}, **options)

    return fitted


def test_a_prior_on_one_context_leaves_the_others_at_their_default(fit):
    model = fit(BOTH_ARMS, prior={"Y": {0: {0: 2, 1: 8}}})
    assert float(model.query("P(Y=1 | do(X=0))")) == pytest.approx((2 + 8) / 20, abs=0.005)
    answer, default = model.query(RISK), fit(BOTH_ARMS).query(RISK)
    assert answer.value == pytest.approx(default.value, abs=0.06)
    assert 0.25 < answer.lower < 0.75  # Four events in four rows happen a third of the time at that risk.


def test_a_known_table_needs_no_rows(fit):
    assert fit(UNTREATED).query(RISK).unsupported
    answer = fit(UNTREATED, known={"Y": [[0.8, 0.2], [0.3, 0.7]]}).query(RISK)
    assert (float(answer), answer.lower, answer.upper) == pytest.approx((0.7, 0.7, 0.7))


@pytest.mark.parametrize("prior", [{1: {0: 6, 1: 14}}, [[1, 1], [6, 14]], [6, 14]])
def test_a_context_without_rows_gets_its_prior_as_its_posterior(prior, fit):
    answer = fit(UNTREATED, prior={"Y": prior}).query(RISK)
    assert float(answer) == pytest.approx(0.7)
    assert (answer.lower, answer.upper) == pytest.approx(stats.beta(14, 6).interval(0.95), abs=0.05)


@pytest.mark.parametrize("prior", [0, {"Y": {0: {0: 6, 1: 14}}}, {"Y": [[6, 14], [0, 0]]}, {"X": 5}])
def test_a_prior_that_says_nothing_of_a_context_does_not_support_it(prior, fit):
    assert fit(UNTREATED, prior=prior).query(RISK).unsupported


def test_a_saved_model_remembers_what_was_stated(fit, tmp_path):
    for context, unsupported in [(0, True), (1, False)]:
        fit(UNTREATED, prior={"Y": {context: {0: 6, 1: 14}}}).save(tmp_path / "m")
        loaded = cp.load(tmp_path / "m")
        assert loaded.query(RISK).unsupported == unsupported
        assert loaded.mechanisms["Y"] == "table under your prior"


def test_bounds_say_that_they_do_not_use_what_was_stated():
    rows, diagram = BOTH_ARMS.assign(W=[0, 1] * 7), "U [latent]; U -> {X Y W}; X -> Y"
    stated = cp.estimate(diagram, rows, RISK, known={"W": [[0.9, 0.1], [0.2, 0.8]]}, interval=None)
    assert "do not use what known=, prior= or mechanisms= says of W" in " ".join(stated.answer.notes)
    assert "known=" not in str(cp.estimate(diagram, rows, RISK, interval=None))
