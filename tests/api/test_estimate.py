"""The one call, from a diagram and data to an answer or bounds."""

import pytest

import causal_pp as cp
from tests.generators.studies import ACE, INSTRUMENT_DIAGRAM, LIPID


def test_a_query_that_is_not_identifiable_gets_bounds():
    report = cp.estimate(INSTRUMENT_DIAGRAM, LIPID, ACE, weights="count")
    assert not report.identifiable and report.answer.lower < 0.3913 and report.answer.upper > 0.7792
    assert "hedge" in str(report) and "[0.3913, 0.7792]" in str(report)
    assert "#c0392b" in report.diagram.draw(report.obstacle.hedge).svg


def test_reference_nhefs_is_a_short_analysis(reference):
    diagram = "{sex race age} -> {qsmk -> death}"
    report = cp.estimate(diagram, reference / "real/nhefs.csv", "P(death=1 | do(qsmk))", bins={"age": 4})
    assert report.answer.value == pytest.approx([0.183854, 0.188417], abs=0.02)


def test_reference_studies(reference):
    def answer(diagram, name, query):
        return cp.estimate(diagram, reference / "real" / name, query, weights="count").answer.value

    berkeley = "Gender -> Dept -> Admit; Gender -> Admit"
    assert answer(berkeley, "berkeley.csv", "P(Admit=Admitted | do(Gender))") == pytest.approx(
        [0.303542, 0.445188], abs=5e-4
    )
    shares = answer(berkeley, "berkeley.csv", "P(Dept)")
    assert answer(berkeley, "berkeley.csv", "P(Admit=Admitted | do(Gender, Dept))") @ shares == pytest.approx(
        [0.429955, 0.387319], abs=5e-4
    )
    assert answer("X -> {E Y}; E -> M; E <-> Y", "wisconsin.csv", "P(Y=1 | do(X))") == pytest.approx(
        [0.502558, 0.638702], abs=1e-3
    )
    assert answer("E -> M -> Y; E <-> Y", "wisconsin.csv", cp.queries.ate("E", "Y")) == pytest.approx(
        0.004728, abs=2e-4
    )
