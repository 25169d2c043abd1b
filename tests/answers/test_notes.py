"""What is wrong with a fit travels with the answers that rely on it."""

import copy
import json

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from tests.generators.designs import RISK

WRONG_DIAGRAM = "Z -> X -> M -> Y; X <-> Y; W"  # It lacks Z -> Y.


@pytest.fixture(scope="module")
def rows():
    rng, length = np.random.default_rng(0), 5000

    def noisy(cause):
        return (rng.random(length) < 0.1 + 0.8 * cause).astype(int)

    rows = pd.DataFrame(rng.integers(0, 2, (length, 2)), columns=["Z", "W"])
    return rows.assign(X=noisy(rows["Z"]), M=lambda own: noisy(own["X"]), Y=noisy(rows["Z"]))


def flat(text):
    return " ".join(str(text).split())


def assert_travels(phrase, model, query, path):
    """The phrase is in an answer's notes, in print and in JSON, whichever way the model has come."""
    model.save(path)
    for other in (model, cp.load(path), copy.deepcopy(model)):
        for answer in (other.query(query), other.query(query, interval=None)):
            assert any(phrase in note for note in answer.notes)
            assert phrase in flat(answer)
            assert phrase in json.dumps(answer.to_dict())
            assert answer.notes == model.query(query).notes


def test_a_refuted_independence_travels(rows, tmp_path):
    model = cp.fit("Z -> X -> M -> Y; W", rows)
    assert_travels("may be biased", model, RISK, tmp_path / "m")
    assert "may be biased" in flat(model.do({"X": 1}).query("P(Y=1)"))
    assert model.query("P(W=1)").notes == ()


def test_a_district_that_is_not_reproduced_travels(rows, tmp_path):
    assert_travels("does not reproduce the data", cp.fit(WRONG_DIAGRAM, rows), RISK, tmp_path / "m")


def test_a_report_carries_the_refutation_and_so_does_its_model(rows, tmp_path):
    report = cp.estimate("Z -> X -> M -> Y", rows, RISK)
    assert "may be biased" in " ".join(report.to_dict()["notes"])
    assert "may be biased" in flat(report)
    assert_travels("may be biased", report.model, RISK, tmp_path / "m")


def test_the_true_diagram_leaves_no_note(rows):
    assert cp.fit("Z -> X -> M; Z -> Y; W", rows).query("P(Y=1 | do(Z=1))").notes == ()


@pytest.mark.parametrize("options", [{}, {"mechanisms": {"Y": cp.mechanisms.NoisyOr()}}], ids=["tables", "noisy-or"])
def test_a_fit_that_did_not_converge_says_so(options, rows, tmp_path):
    model = cp.fit("X -> M -> Y; X <-> Y", rows, max_iterations=2, **options)
    assert not model.converged
    assert "NOT converged" in flat(model)
    assert_travels("did not converge", model, RISK, tmp_path / "m")


def test_districts_that_were_not_tested_are_not_counted_as_failures(rows):
    blanked = rows.mask(np.random.default_rng(1).random(rows.shape) < 0.1)
    model = cp.fit("Z -> X -> M; Z -> Y", blanked)
    assert model.check_fit()["reproduced"].isna().all()
    assert "0 of" not in flat(model)
    assert "was not tested" in flat(model)
