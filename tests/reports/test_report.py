"""A report as text and as a page."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp

NASTY = '<b>&"$x$'


def test_the_report_has_the_verdict_the_fit_and_the_checks(front_door):
    truth, rows, model = front_door
    report = cp.estimate(truth.text, rows, "P(Y | do(X))")
    np.testing.assert_array_equal(report.answer.upper, model.query("P(Y | do(X))").upper)
    assert report.identifiable and report.cross_check.agrees
    for phrase in (
        "front-door",
        "Σ_{M}",
        "95% interval",
        "BIC",
        "reproduces the data",
        "FiniteID sampler",
        "Test of the diagram",
    ):
        assert phrase in str(report)


@pytest.mark.parametrize("confounded", [[], [(NASTY, "Y")]])
def test_a_label_stays_text_in_the_page_and_its_pictures(confounded, rng):
    rows = pd.DataFrame({NASTY: rng.choice([NASTY, "b"], 200), "Y": rng.integers(2, size=200)})
    diagram = cp.Diagram([(NASTY, "Y")], confounded, exposure=NASTY, outcome="Y")
    page = cp.estimate(diagram, rows).to_html()
    assert "<b>" not in page and "&lt;b&gt;&amp;" in page and "http" not in page and "<script" not in page
    pictures = [ElementTree.fromstring(base64.b64decode(code)) for code in re.findall(r"base64,([^\"]+)", page)]
    assert len(pictures) >= 2 and all(NASTY in "".join(picture.itertext()) for picture in pictures)
