"""Bounds, against published figures and the truth."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import linprog

import causal_pp as cp
from tests.generators.graphs import INSTRUMENT
from tests.generators.questions import question_text, random_question
from tests.generators.structural import make_scm, random_scm
from tests.generators.studies import ACE, DRUG_SURVEY, DRUG_TRIAL, INSTRUMENT_DIAGRAM, LIPID, VITAMIN_A, table
from tests.generators.truths import make_truth, random_truth

BOW_DIAGRAM = "X -> Y; X <-> Y"


def ends(result):
    return [result.lower, result.upper]


def contains(result, value, slack=1e-6):
    return np.all(result.lower - slack <= value) and np.all(value <= result.upper + slack)


@pytest.mark.parametrize(("counts", "expected"), [(LIPID, [0.3913, 0.7792]), (VITAMIN_A, [-0.1946, 0.0054])])
def test_balke_and_pearls_figures(counts, expected):
    result = cp.bounds(INSTRUMENT_DIAGRAM, counts, ACE, weights="count")
    assert ends(result) == pytest.approx(expected, abs=5e-5) and result.kind == "sharp"
    wider = cp.bounds(INSTRUMENT_DIAGRAM, counts, ACE, weights="count", interval=0.95)
    assert result.lower - 0.15 < wider.lower < result.lower and result.upper < wider.upper < result.upper + 0.15


@pytest.mark.parametrize(("name", "expected"), [("pn", [1, 1]), ("ps", [0.002058, 0.030864]), ("pns", [0.002, 0.016])])
def test_tian_and_pearls_figures(name, expected):
    query = getattr(cp.queries, name)("drug", "death")
    result = cp.bounds(
        "drug -> death; drug <-> death", DRUG_SURVEY, query, weights="count", experiments=[(["drug"], DRUG_TRIAL)]
    )
    assert ends(result) == pytest.approx(expected, abs=1e-6) and result.kind == "sharp"


def test_three_state_instrument_matches_a_program_written_by_hand(rng):
    truth = make_truth(rng, *INSTRUMENT, states=(3,), latent_states=(4,))
    types = list(itertools.product(itertools.product(range(3), repeat=3), repeat=2))
    produces = [[fx[z] == x and fy[x] == y for fx, fy in types] for z, x, y in np.ndindex(3, 3, 3)]
    gain = np.array([fy[2] - fy[0] for _, fy in types])
    expected = [
        sign * linprog(sign * gain, A_eq=produces, b_eq=truth.effect("XY", [], "Z").ravel()).fun for sign in (1, -1)
    ]
    result = cp.bounds(truth.text, truth.exact_counts(10**12), "E[Y | do(X=2)] - E[Y | do(X=0)]", weights="count")
    assert ends(result) == pytest.approx(expected, abs=1e-6) and result.kind == "sharp"


@pytest.mark.parametrize("most", [2000, 0], ids=["programs", "closed form"])
def test_the_truth_is_never_outside(most, set_threshold):
    set_threshold("most unknowns in a program", most)
    rng, informative = np.random.default_rng(2), 0
    for _ in range(200):
        scm = random_scm(rng, confounders=4)
        question = random_question(rng, scm)
        trial = [(["V1"], scm.exact_counts({"V1": 0}).drop(columns="V0" if rng.random() < 0.5 else []))] * (
            rng.random() < 0.3
        )
        if (expected := scm.probability(*question)) is not None:
            result = cp.bounds(
                scm.text, scm.exact_counts(), question_text(*question), weights="count", experiments=trial
            )
            assert contains(result, expected) and result.level is None, (scm.text, question)
            informative += 0 < result.upper - result.lower < 0.9
        truth = random_truth(rng, 5, confounders=5, density=0.6)
        effect = truth.effect(["V4"], ["V2"]) @ np.arange(truth.size("V4"))
        assert contains(
            cp.bounds(truth.text, truth.exact_counts(10**13), "E[V4 | do(V2=1)] - E[V4 | do(V2=0)]", weights="count"),
            effect[1] - effect[0],
        )
    assert informative > 20


def test_the_bow_has_manskis_bounds_in_every_form(rng):
    truth = make_truth(rng, [("Z", "X"), ("Z", "Y"), ("X", "Y")], [("X", "Y")], "ZXY", states=(3,))
    rows, least = truth.exact_counts(), truth.joint("XY")
    most = least + 1 - least.sum(1, keepdims=True)
    result = cp.bounds(truth.text, rows, "P(Y | do(X))", weights="count")
    np.testing.assert_allclose(ends(result), [least, most], atol=1e-6)
    assert (
        result.kind == "sharp"
        and result.inner is None
        and list(result.to_pandas()) == ["lower", "upper", "unsupported"]
    )
    ratio = cp.bounds(truth.text, rows, "P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))", weights="count")
    assert ends(ratio) == pytest.approx([least[1, 1] / most[0, 1], most[1, 1] / least[0, 1]], rel=1e-5)


def test_identifiable_cells_are_points(front_door):
    truth, rows, _ = front_door
    result = cp.bounds(truth.text, rows, "P(Y | do(X))")
    np.testing.assert_array_equal(ends(result), [cp.plug_in(truth.text, rows, "P(Y | do(X))").value] * 2)
    mixed = cp.bounds(BOW_DIAGRAM, rows, "P(Y[X=0]=1 | X)")
    assert mixed.lower[0] == mixed.upper[0] == pytest.approx((rows[rows["X"] == 0]["Y"] == 1).mean())
    assert (mixed.lower[1], mixed.upper[1], mixed.unsupported.tolist()) == (0, pytest.approx(1), [False, True, True])


def test_an_empty_context_and_a_missing_cell_allow_anything():
    rows = pd.DataFrame({"Z": [0, 0, 0, 1], "X": [0, 1, 1, 0], "Y": [0, 0, 1, 1], "n": [40, 10, 30, 20]})
    assert ends(cp.bounds("Z -> X -> Y; Z -> Y", rows, "P(Y=1 | do(X=1))", weights="n")) == pytest.approx([0.6, 0.8])
    gappy = pd.DataFrame({"X": [1, 1, 1, 0], "Y": [1, 0, None, 0], "n": [30, 20, 10, 40]})
    for diagram, expected in (("X -> Y", [0.5, 4 / 6]), (BOW_DIAGRAM, [0.3, 0.8])):
        assert ends(cp.bounds(diagram, gappy, "P(Y=1 | do(X=1))", weights="n")) == pytest.approx(expected)


def test_monotonicity_narrows_the_bounds():
    rows = table("XY", [70, 30, 40, 60])
    assert ends(cp.bounds("X -> Y", rows, cp.queries.pns("X", "Y"), weights="count")) == pytest.approx([0.3, 0.6])
    assert ends(
        cp.bounds("X -> Y", rows, cp.queries.pns("X", "Y"), weights="count", monotone=[("X", "Y")])
    ) == pytest.approx([0.3, 0.3])
    compliers = "E[Y[X=1] | X[Z=0]=0, X[Z=1]=1] - E[Y[X=0] | X[Z=0]=0, X[Z=1]=1]"
    wald = (90 / 165 - 14 / 172) / (101 / 165)
    assert ends(
        cp.bounds(INSTRUMENT_DIAGRAM, LIPID, compliers, weights="count", monotone=[("Z", "X")])
    ) == pytest.approx([wald, wald])
    with pytest.raises(cp.CausalError, match="order on the states of 'X'"):
        cp.bounds("X -> Y", rows.assign(X=list("aabb")), "P(Y | do(X))", weights="count", monotone=[("X", "Y")])


def test_a_breach_is_noise_or_a_refutation():
    counts = table("ZXY", [26, 4, 10, 10, 4, 26, 10, 10])
    result = cp.bounds(INSTRUMENT_DIAGRAM, counts, ACE, weights="count")
    assert result.level == 0.95 and "nearest compatible" in result.notes[0] and result.lower < result.sample_lower
    with pytest.raises(cp.CausalError, match=r"refute.*instrumental inequality.*P\(X=0, Y=0 \| do\(Z=0\)\)"):
        cp.bounds(INSTRUMENT_DIAGRAM, counts.assign(count=counts["count"] * 1000), ACE, weights="count")


def test_uncertainty_covers_the_true_bounds():
    rng, hits = np.random.default_rng(0), []
    for _ in range(40):
        truth = make_truth(rng, *INSTRUMENT, states=(2,), alpha=0.5)
        exact = cp.bounds(truth.text, truth.exact_counts(), ACE, weights="count")
        result = cp.bounds(truth.text, truth.sample(400, rng), ACE, interval=0.95, states=truth.states)
        hits += [result.lower <= exact.lower, exact.upper <= result.upper]
    assert np.mean(hits) > 0.92


def test_outer_bounds_show_what_fitted_models_reach(rng):
    scm = make_scm(rng, [("X", "M"), ("M", "Y")], [("X", "M"), ("M", "Y")], "XMY")
    result = cp.bounds(scm.text, scm.exact_counts(total=10**5), "P(Y=1 | do(X=1))", weights="count")
    assert result.kind == "outer" and result.lower <= result.inner[0] < result.inner[1] <= result.upper
    assert "fitted models reach" in str(result)


def test_each_end_moves_out_by_its_own_sampling_error():
    result = cp.bounds(
        BOW_DIAGRAM, table("XY", [2000, 2000, 2000, 4000]), "P(Y=1 | do(X=1))", weights="count", interval=0.95
    )
    least, most = 0.4, 0.8  # Each is the frequency of one event among the 10,000 rows.
    assert least - result.lower == pytest.approx(1.96 * stats.bernoulli.std(least) / 100, rel=0.2)
    assert result.upper - most == pytest.approx(1.96 * stats.bernoulli.std(most) / 100, rel=0.2)
