import json

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from causal_pp.checks.comparison import are_equivalent, split_counts

JOINT = np.array([[0.4, 0.1], [0.2, 0.3]])  # (X, Y)
RISK = "P(Y=1 | do(X=1))"


def table(counts):
    return pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": np.ravel(counts)})


def test_leaving_one_out_matches_a_calculation_by_hand():
    counts = np.array([[7, 2], [2, 6]])
    total = counts.sum()
    linked = np.log((counts - 1) / (total - 1))
    apart = np.log(np.outer(counts.sum(1) - 1, counts.sum(0) - 1) / (total - 1) ** 2)
    linked, apart = (logs.ravel().repeat(counts.ravel()) for logs in (linked, apart))
    result = cp.compare({"apart": "X; Y", "linked": "X -> Y"}, table(counts), weights="n", folds=17, prior=0)
    frame = result.to_pandas()
    assert list(frame["held_out_log_likelihood"]) == pytest.approx([apart.mean(), linked.mean()])
    assert frame.loc["linked", "standard_error"] == pytest.approx(linked.std(ddof=1) / np.sqrt(total))
    assert result.best == "linked"
    assert frame.loc["apart", "difference"] == pytest.approx((apart - linked).mean())
    assert frame.loc["apart", "difference_error"] == pytest.approx((apart - linked).std(ddof=1) / np.sqrt(total))
    assert "cannot tell these diagrams apart: apart, linked" in str(result)
    assert frame.loc["linked", "bic"] == pytest.approx(cp.fit("X -> Y", table(counts), weights="n", prior=0).bic)


@pytest.mark.parametrize("count", [1000, 10**12])
def test_folds_are_a_random_partition_of_the_observations(count):
    folds = np.array(list(split_counts(np.full(500, count), 5, seed=0)))
    assert (folds.sum(axis=0) == count).all()
    assert folds.mean(axis=1) == pytest.approx(count / 5, rel=1e-3)
    assert folds.std(axis=1) == pytest.approx(np.sqrt(count * 0.2 * 0.8), rel=0.15)


def test_huge_counts_give_the_entropy_and_the_mutual_information(rng):
    counts = table(rng.multinomial(2 * 10**9, JOINT.ravel()))
    result = cp.compare(["X; Y", "X -> Y", "Y -> X", "X -> Y; X <-> Y"], counts, RISK, weights="n", interval=None)
    frame = result.to_pandas()
    information = (JOINT * np.log(JOINT / np.outer(JOINT.sum(1), JOINT.sum(0)))).sum()
    assert frame.loc["diagram 2", "held_out_log_likelihood"] == pytest.approx((JOINT * np.log(JOINT)).sum(), abs=1e-4)
    assert list(frame["difference"]) == pytest.approx([-information, 0, 0, 0], abs=1e-4)
    assert result.plausible == ["diagram 2", "diagram 3", "diagram 4"]
    assert list(frame["value"]) == pytest.approx([0.4, 0.6, 0.4, np.nan], abs=1e-4, nan_ok=True)
    assert list(frame["identifiable"]) == [True, True, True, False]
    assert list(frame.loc["diagram 4", ["lower", "upper"]]) == pytest.approx([0.3, 0.8], abs=1e-4)
    assert "only bounds" in str(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["diagrams"]["diagram 1"]["worse"] is True


def test_missing_cells_are_summed_out(rng):
    blanks = pd.DataFrame({"X": [0, 1], "Y": np.nan, "n": [500_000, 500_000]})
    rows = pd.concat([table(np.rint(JOINT * 10**6)), blanks])
    frame = cp.compare(["X -> Y", "X; Y"], rows, weights="n").to_pandas()
    expected = ((JOINT * np.log(JOINT)).sum() + np.log(0.5)) / 2
    assert frame.loc["diagram 1", "held_out_log_likelihood"] == pytest.approx(expected, abs=1e-4)
    assert list(frame["worse"]) == [False, True]


def test_a_label_seen_once_can_be_held_out_and_the_seed_decides_the_folds():
    rows = pd.DataFrame({"X": ["a", "b"] * 10 + ["c"], "Y": [0, 1, 1] * 7})

    def run(seed, **options):
        return cp.compare(["X -> Y", "X; Y"], rows, "P(Y | do(X))", seed=seed, **options)

    result = run(1)
    assert np.isfinite(result.to_pandas()["held_out_log_likelihood"]).all()
    assert result.to_pandas(by_cell=True).loc[("diagram 2", "a", 1), "value"] == pytest.approx(2 / 3, abs=0.01)
    assert result.to_dict() == run(1).to_dict()
    assert not result.to_pandas().equals(run(2).to_pandas())
    assert "no chance at all" in str(run(1, prior=0))


def test_equivalent_diagrams_are_never_told_apart():
    chain = cp.Diagram("A -> B -> C")
    assert are_equivalent(chain, cp.Diagram("A <- B -> C"))
    assert not are_equivalent(chain, cp.Diagram("A -> B <- C"))
    assert not are_equivalent(chain, cp.Diagram("A -> B -> C; A <-> C"))
    # The same prior in each cell is far heavier on one factorisation than on the other.
    rows = pd.DataFrame({"X": np.arange(50).repeat(2), "Y": [0, 1] * 50, "n": [40, 1] * 50})
    result = cp.compare(["X -> Y", "Y -> X"], rows, weights="n", prior=10)
    assert result.to_pandas()["difference"].min() < -0.05
    assert result.plausible == ["diagram 1", "diagram 2"]
    known = cp.compare(["X -> Y", "Y -> X"], table([40, 10, 20, 30]), weights="n", prior={"X": 1})
    assert not known.equivalent


def test_a_diagram_that_the_data_refute_has_no_bounds():
    rows = pd.DataFrame({"Z": [0, 1, 1], "X": [0, 0, 1], "Y": [0, 1, 1], "n": [500, 450, 50]})
    result = cp.compare(
        {"instrument": "Z -> X -> Y; X <-> Y", "direct": "Z -> X -> Y; Z -> Y"}, rows, RISK, weights="n"
    )
    assert list(result.answers) == result.plausible == ["direct"]
    assert "has no bounds" in str(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"diagrams": "X -> Y"}, "two diagrams or more"),
        ({"diagrams": ["X -> Y"]}, "two diagrams or more"),
        ({"diagrams": ["X -> Y", "X -> Y; Z -> Y"]}, "observes Z"),
        ({"folds": 1}, "folds=1"),
        ({"folds": 11}, "11 folds need"),
        ({"restart": 2}, "Did you mean 'restarts'"),
        ({"query": "P(Y=7)"}, "no state"),
    ],
)
def test_mistakes_are_refused(arguments, message):
    with pytest.raises(cp.CausalError, match=message):
        cp.compare(**{"diagrams": ["X -> Y", "X; Y"], "data": table([4, 1, 2, 3]), "weights": "n", **arguments})
