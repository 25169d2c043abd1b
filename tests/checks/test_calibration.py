import itertools
import json

import joblib
import numpy as np
import pytest

import causal_pp as cp
from causal_pp.checks.simulated_studies import run_studies

RISK = "P(Y=1 | do(X=1))"
TRUE_RISK = 0.6 * 0.3 + 0.4 * 0.8
TABLES = {
    "Z": [0.6, 0.4],
    "X": [[0.8, 0.2], [0.3, 0.7]],
    "Y": [[[0.9, 0.1], [0.7, 0.3]], [[0.5, 0.5], [0.2, 0.8]]],  # (Z, X, Y)
}
MODEL = cp.CausalModel.from_tables("Z -> X; Z -> Y; X -> Y", TABLES)
HIDDEN = cp.CausalModel.from_tables("Z [latent]; Z -> X; Z -> Y; X -> Y", TABLES)


def scripted(*answers):
    """An estimator that gives these answers in turn. None is a refusal."""
    turns = itertools.cycle(answers)

    def estimator(rows):
        answer = next(turns)
        if answer is None:
            raise cp.CausalError("Too cloudy.")
        return answer

    return [{"mine": estimator}]


def adjusted(rows):
    """The back-door formula by hand, with the axes (X, Y)."""
    risks = rows.groupby(["X", "Z"])["Y"].mean().unstack() @ rows["Z"].value_counts(normalize=True).sort_index()
    return np.column_stack([1 - risks, risks]), None, None


def test_measures_match_a_calculation_by_hand():
    script = scripted((0.4, 0.3, 0.45), (0.6, 0.4, 0.7), (0.8, 0.45, 1.2), None)
    result = cp.calibrate(MODEL, RISK, rows=5, repeats=4, estimators=script)
    error = np.sqrt((0.01 + 0.01 + 0.09) / 3)
    assert result.to_pandas().loc["mine"].to_dict() == pytest.approx(
        {
            "bias": 0.1,
            "bias_mc_error": 0.2 / np.sqrt(3),
            "standard_error": 0.2,
            "error": error,
            "error_mc_error": np.std([0.01, 0.01, 0.09], ddof=1) / np.sqrt(3) / (2 * error),
            "coverage": 2 / 3,
            "coverage_mc_error": 1 / 3,
            "width": 0.4,
            "median_width": 0.3,
            "unsupported": 0,
            "not_finite": 0,
            "refused": 0.25,
        }
    )
    assert "mine refused 1 of 4 studies, most often: Too cloudy." in str(result)


def test_infinite_and_undefined_answers_are_counted_and_named():
    script = scripted((0.7, 0.1, 0.9), (np.inf, 0.2, np.inf), (np.nan, np.nan, np.nan), (1e200, 0.6, 0.7))
    result = cp.calibrate(MODEL, RISK, rows=5, repeats=4, estimators=script)
    measures = result.to_pandas().loc["mine", ["bias", "not_finite", "coverage", "width", "median_width"]]
    assert list(measures) == pytest.approx([0.2, 0.75, 0.5, np.inf, 0.8])
    assert "infinite or undefined value in 75.0%" in str(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["estimators"]["mine"]["width"] is None
    assert "75% not finite" in result.plot().svg


def test_the_biases_of_cells_do_not_cancel():
    truth = np.array([[0.74, 0.26], [1 - TRUE_RISK, TRUE_RISK]])
    value = truth + np.array([[0.1, -0.1], [0.3, -0.3]])
    result = cp.calibrate(MODEL, "P(Y | do(X))", 5, 2, estimators=scripted((value, value - 0.2, value + 0.2)))
    assert list(result.to_pandas().loc["mine", ["bias", "error", "coverage"]]) == pytest.approx([0.2, 0.05**0.5, 0.5])
    cell = result.to_pandas(by_cell=True).loc["mine", 1, 0]
    assert list(cell[["truth", "bias", "coverage"]]) == pytest.approx([1 - TRUE_RISK, 0.3, 0])


def test_the_usual_estimators_agree_with_the_formula_in_every_study_and_cell():
    result = cp.calibrate(MODEL, "P(Y | do(X))", 4000, 3, estimators={"by hand": adjusted})
    assert list(result.to_pandas().index) == ["model", "plug-in", "FiniteID", "by hand"]
    assert np.ptp(result.runs["by hand"].value, axis=0).min() > 0
    for runs in result.runs.values():
        assert runs.value == pytest.approx(result.runs["by hand"].value, abs=0.003)


def test_spread_and_width_match_the_binomial():
    measures = cp.calibrate(MODEL, "P(Z=1)", 600, 60, interval=0.8, estimators=["model"]).to_pandas().loc["model"]
    spread = np.sqrt(0.4 * 0.6 / 600)
    assert measures["standard_error"] == pytest.approx(spread, rel=0.25)
    assert measures["width"] == pytest.approx(2 * 1.2816 * spread, rel=0.05)
    assert measures["coverage"] == pytest.approx(0.8, abs=0.13)


def test_a_wrong_diagram_shows_its_confounding():
    measures = cp.calibrate(HIDDEN, RISK, 5000, 4, diagram="X -> Y").to_pandas()
    naive = (0.6 * 0.2 * 0.3 + 0.4 * 0.7 * 0.8) / (0.6 * 0.2 + 0.4 * 0.7)
    assert list(measures["bias"]) == pytest.approx([naive - TRUE_RISK] * 3, abs=0.015)
    assert not measures["coverage"].any()


def test_a_query_that_is_not_identifiable_calibrates_the_bounds():
    measures = cp.calibrate(HIDDEN, RISK, 5000, 3, interval=None).to_pandas()
    assert list(measures.index) == ["bounds"]
    assert list(measures.loc["bounds", ["coverage", "width"]]) == pytest.approx([1, 0.6], abs=0.015)  # P(X=0)
    assert np.isnan(measures.loc["bounds", "bias"])
    with pytest.raises(cp.NotIdentifiableError):
        cp.calibrate(HIDDEN, RISK, estimators=["model"])


def test_a_fitted_model_is_a_truth_with_its_latents_hidden(front_door):
    truth, _, model = front_door
    seen = []

    def look(rows):
        seen.append(rows.shape)
        return 0, 0, 1

    result = cp.calibrate(model, RISK, 50, 1, estimators=[{"look": look}])
    assert seen == [(50, 3)]
    assert result.truth == pytest.approx([truth.effect("Y", "X")[1, 1]], abs=0.05)


def test_options_reach_the_estimators_that_take_them():
    variants = ["model", "plug-in", {"own prior": {"prior": 0}}]
    result = cp.calibrate(MODEL, "P(Z=1)", 400, 2, estimators=variants, prior=1e7)
    assert result.runs["model"].value == pytest.approx(0.5, abs=1e-3)
    assert result.runs["own prior"].value == pytest.approx(result.runs["plug-in"].value, abs=1e-3)


def test_altered_tables_are_what_the_estimators_see():
    def blank(rows, rng):
        return rows.assign(Z=rows["Z"].mask(rng.random(len(rows)) < 0.2))

    assert list(cp.calibrate(MODEL, RISK, 200, 2, alter=blank).to_pandas()["refused"]) == [0, 1, 1]
    untreated = cp.calibrate(MODEL, RISK, 200, 2, alter=lambda rows: rows[rows["X"] == 0], estimators="plug-in")
    assert untreated.to_pandas().loc["plug-in", "unsupported"] == 1


def test_the_seed_alone_decides_the_result():
    def run(seed):
        return cp.calibrate(MODEL, RISK, 200, 3, seed=seed).to_dict()

    with joblib.parallel_config(backend="threading", n_jobs=2):
        spread = run(1)
    assert run(1) == spread != run(2)


def test_a_plain_simulator_will_do():
    result = run_studies(lambda rng: rng.normal(3, 2, 100), 3, {"mean": lambda x, seed: (x.mean(), None, None)}, 400)
    assert result.to_pandas().loc["mean", "error"] == pytest.approx(0.2, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"true_model": "X -> Y"}, "must be a CausalModel"),
        ({"true_model": HIDDEN, "diagram": "Z -> X -> Y; Z -> Y"}, "observes Z"),
        ({"rows": 0}, "rows=0"),
        ({"repeats": 1.5}, "repeats=1.5"),
        ({"restart": 2}, "Did you mean 'restarts'"),
        ({"restarts": 0}, "refused every study. restarts=0"),
        ({"restarts": 2, "estimators": ["plug-in"]}, "would change nothing"),
        ({"states": {"Y": [1, 0]}}, "cannot change them"),
        ({"estimators": []}, "is empty"),
        ({"estimators": ["plugin"]}, "Did you mean 'plug-in'"),
        ({"estimators": {"model": {}}}, "of its own"),
        ({"estimators": {"mine": {"prio": 1}}}, "Did you mean 'prior'"),
        ({"estimators": scripted(0.5)}, "must return"),
        ({"estimators": scripted(([1, 2], 0, 1))}, "2 numbers"),
        ({"estimators": scripted((0.5, 1, 0))}, "lower end above"),
        ({"estimators": ["FiniteID"], "query": f"{RISK} - P(Y=1 | do(X=0))"}, "compares two"),
        ({"alter": lambda rows: None}, "must return a pandas frame"),
    ],
)
def test_mistakes_are_refused(arguments, message):
    with pytest.raises(cp.CausalError, match=message):
        cp.calibrate(**{"true_model": MODEL, "query": RISK, "rows": 50, "repeats": 1, **arguments})
