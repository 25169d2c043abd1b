"""Models that release 0.1.0 saved, against the answers that it gave. The folder's `record.py` made both."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp

FOLDER = Path(__file__).parent.parent / "fixtures" / "release-0.1.0"
NAMES = ["thin", "blanks", "intervened", "independent", "latents", "monotone", "svi", "known", "prior"]
ROUNDING = 1e-6  # Draws are kept in single precision.


@pytest.fixture(params=NAMES)
def name(request):
    return request.param


@pytest.fixture
def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


@pytest.fixture(params=["as released", "saved again"])
def model(request, name, tmp_path):
    model = cp.load(FOLDER / f"{name}.model")
    if request.param == "as released":
        return model
    model.save(tmp_path / "again.model")
    return cp.load(tmp_path / "again.model")


def assert_close(found, expected):
    np.testing.assert_allclose(np.ravel(found), expected, rtol=0, atol=ROUNDING)


def test_values_support_and_refusals_are_the_same(model, recorded):
    for query, old in recorded["answers"].items():
        answer = model.query(query)
        assert_close(answer.value, old["value"])
        assert_close(answer.unseen, old["unseen"])
        assert np.ravel(answer.unsupported).tolist() == old["unsupported"]
    for query in recorded["refused"]:
        with pytest.raises(cp.NotIdentifiableError):
            model.query(query)


def test_intervals_differ_only_by_widening_for_unseen_weight(model, recorded):
    """The release did not add a cell's unseen weight to its sampling error. Without any, the ends are the same."""
    for query, old in recorded["answers"].items():
        answer = model.query(query)
        terms = len(answer.query.terms)
        most = terms * np.array(old["unseen"])
        for widening in (old["lower"] - np.ravel(answer.lower), np.ravel(answer.upper) - old["upper"]):
            assert np.all(widening >= -ROUNDING), query
            assert np.all(widening <= most + ROUNDING), query


def test_tables_and_probabilities_of_rows_are_the_same(model, recorded):
    for variable, table in recorded["tables"].items():
        assert_close(model.table(variable), table)
    assert_close(model.log_prob(pd.DataFrame(recorded["rows"])), recorded["log_prob"])


def test_the_figures_of_the_fit_are_the_same(model, recorded):
    figures = json.loads(json.dumps(model.to_dict()))
    old = recorded["fit"]
    assert figures["search_score"] == old.pop("bic")
    assert {key: figures[key] for key in old} == old


def test_the_bic_of_an_old_file_counts_its_parameters():
    model = cp.load(FOLDER / "thin.model")
    parameters = 1 + 1 + 4 + 8  # Of A, B, X and Y, which are binary.
    assert model.bic == pytest.approx(-2 * model.log_likelihood + parameters * np.log(20))
