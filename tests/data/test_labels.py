"""Labels, their order and types, missing marks and bins."""

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from causal_pp.data.reading import read_data
from tests.data.files import summary, written


def test_missing_marks_and_labels_that_look_like_them(tmp_path):
    path = written(
        tmp_path, "A,B\n" + "".join(f"{label},1\n" for label in ["None", "no", "False", "", "NA", "N/A", "NaN", "?"])
    )
    dataset = read_data(path, ["A", "B"])
    assert (dataset.domains["A"].labels, dataset.missing_cells) == (("False", "None", "no"), {"A": 5})
    assert read_data(path, ["A", "B"], states={"A": ["None", "no", "False", "NA"]}).missing_cells == {"A": 4}
    assert read_data(path, ["A", "B"], missing=["None"]).missing_cells == {"A": 6}
    assert read_data(path, ["A", "B"], missing="drop").dropped == 5


def test_case_is_merged_or_kept_on_request():
    frame = pd.DataFrame({"G": ["Aa", "AA", "aa", "aa"]})
    assert summary(frame, ["G"], case="merge") == ({"G": ("aa",)}, [4])
    assert (
        summary(frame, ["G"], case="keep")[1] == summary(frame, ["G"], states={"G": ["AA", "Aa", "aa"]})[1] == [1, 1, 2]
    )


def test_order_and_types_of_states():
    level = pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"level": level, "flag": [True, False], "dose": [10, 9]})
    model = cp.fit("level -> flag -> dose", frame, states={"dose": [10, 9, 8]})
    assert model.states == {"level": ["low", "mid", "high"], "flag": [False, True], "dose": [10, 9, 8]}
    assert [dtype.kind for dtype in model.sample(3).dtypes] == ["O", "b", "i"]
    assert model.query("P(flag=true)").value == model.query("P(flag=1)").value == model.query("E[flag]").value
    with pytest.raises(cp.CausalError, match=r"no state 'hihg'\. Did you mean 'high'"):
        model.query("P(level=hihg)")
    with pytest.raises(cp.CausalError, match="holds 9, which is not one of its states"):
        cp.fit("level -> dose", frame, states={"dose": [10]})
    with pytest.raises(cp.CausalError, match=r"no option 'weight'\. Did you mean 'weights'"):
        cp.fit("level -> dose", frame, weight="n")


def test_bins_match_pandas(rng):
    frame = pd.DataFrame({"age": rng.uniform(20, 80, 400), "sex": rng.integers(2, size=400)})
    by_edges = pd.cut(frame["age"], [0, 40, 60, 100]).value_counts(sort=False).tolist()
    assert (
        summary(frame, ["age"], bins={"age": [40, 60]})[1]
        == summary(frame, ["age"], bins={"age": [0, 40, 60, 100]})[1]
        == by_edges
    )
    assert np.sum(summary(frame, ["age", "sex"], bins=4)[1], axis=1).tolist() == [100] * 4
    model = cp.fit("age -> sex", frame, bins={"age": [40, 60]})
    assert model.log_prob(pd.DataFrame({"age": [50.5]})) == model.log_prob(pd.DataFrame({"age": ["(40, 60]"]}))
