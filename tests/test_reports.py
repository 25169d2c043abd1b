"""The one call, its displays and the command."""

import base64
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from causal_pp.cli.main import _COMMANDS, main
from tests.studies import ACE, INSTRUMENT, KIDNEY_DIAGRAM, KIDNEY_STONES, LIPID

NASTY = '<b>&"$x$'
KIDNEY_QUERY = "P(success=1 | do(treatment))"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    KIDNEY_STONES.to_csv("stones.csv", index=False)
    LIPID.to_csv("lipid.csv", index=False)
    (tmp_path / "stones.dagitty").write_text(KIDNEY_DIAGRAM + "; treatment [exposure]; success [outcome]")

    def call(*arguments):
        code, captured = main(arguments), capsys.readouterr()
        return code, captured.out, captured.err

    return call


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


def test_a_query_that_is_not_identifiable_gets_bounds():
    report = cp.estimate(INSTRUMENT, LIPID, ACE, weights="count")
    assert not report.identifiable and report.answer.lower < 0.3913 and report.answer.upper > 0.7792
    assert "hedge" in str(report) and "[0.3913, 0.7792]" in str(report)
    assert "#c0392b" in report.diagram.draw(report.obstacle.hedge).svg


@pytest.mark.parametrize("confounded", [[], [(NASTY, "Y")]])
def test_a_label_stays_text_in_the_page_and_its_pictures(confounded, rng):
    rows = pd.DataFrame({NASTY: rng.choice([NASTY, "b"], 200), "Y": rng.integers(2, size=200)})
    diagram = cp.Diagram([(NASTY, "Y")], confounded, exposure=NASTY, outcome="Y")
    page = cp.estimate(diagram, rows).to_html()
    assert "<b>" not in page and "&lt;b&gt;&amp;" in page and "http" not in page and "<script" not in page
    pictures = [ElementTree.fromstring(base64.b64decode(code)) for code in re.findall(r"base64,([^\"]+)", page)]
    assert len(pictures) >= 2 and all(NASTY in "".join(picture.itertext()) for picture in pictures)


def test_results_display_themselves(front_door, tmp_path):
    truth, rows, model = front_door
    results = (
        model,
        cp.finite_id(truth.text, rows, do={"X": 0}),
        cp.check_diagram("X -> M -> Y", rows),
        model.query("P(Y)"),
    )
    assert all("<h4>" in result._repr_html_() for result in results)
    assert (
        model.diagram._repr_svg_().startswith("<svg")
        and r"\sum" in cp.identify(truth.text, "P(Y | do(X))")._repr_latex_()
    )
    model.plot_search().save(tmp_path / "search.png")
    assert (tmp_path / "search.png").read_bytes().startswith(b"\x89PNG")


def test_estimate_prints_one_json_object(run):
    code, out, _ = run(
        "estimate", "stones.dagitty", "stones.csv", "--weights", "count", KIDNEY_QUERY, "--json", "--html", "page.html"
    )
    result = json.loads(out)
    assert code == 0 and result["identifiable"] and result["cross_check"]["agrees"]
    assert [(row["treatment"], round(row["value"], 4)) for row in result["answer"]] == [
        ("open", 0.8325),
        ("percutaneous", 0.7789),
    ]
    bounded = json.loads(run("estimate", INSTRUMENT, "lipid.csv", ACE, "--weights", "count", "--json")[1])
    assert (bounded["identifiable"], bounded["answer"][0]["value"], bounded["kind"]) == (False, None, "sharp")


def test_fit_query_sample_and_the_other_commands(run, tmp_path):
    study = ("stones.dagitty", "stones.csv", "--weights", "count")
    assert run("fit", *study, "-o", "m")[0] == 0
    assert "0.8325" in run("query", "m")[1] and "0.8325" in run("plug-in", *study)[1]
    assert "agree" in run("check", *study)[1] and "agree" in run("check", "m", *study[1:])[1]
    assert (
        run("sample", "m", "-n", "2", "--do", "treatment=open", "--variables", "treatment")[1]
        == "treatment\nopen\nopen\n"
    )
    assert (
        run("finite-id", *study, "--do", "treatment=open", "-n", "7", "-o", "rows.csv")[0] == 0
        and len(pd.read_csv("rows.csv")) == 7
    )
    assert "none to test" in run("check-diagram", *study)[1]
    assert (
        "[0.3913, 0.7792]"
        in run("bounds", INSTRUMENT, "lipid.csv", ACE, "--weights", "count", "--monotone", "Z", "X")[1]
    )
    assert (
        run("draw", INSTRUMENT, "P(Y | do(X))", "-o", "d.svg")[0] == 0 and "#c0392b" in (tmp_path / "d.svg").read_text()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("estimate", "stones.dagitty", "absent.csv"), "Cannot read absent.csv"),
        (("identify", "absent.dagitty"), "Cannot read absent.dagitty"),
        (("estimate", "stones.dagitty", "stones.csv", "P(sucess)"), "Did you mean 'success'"),
        (("query", "stones.csv"), "not a saved"),
        (("fit", "stones.dagitty", "stones.csv", "-o", "stones.csv"), "is an input"),
        (("draw", "stones.dagitty", "-o", "nowhere/d.svg"), "Cannot write"),
    ],
)
def test_a_mistake_gives_one_message(arguments, message, run):
    code, out, err = run(*arguments)
    assert (code, out, err.count("\n")) == (2, "", 1) and message in err


@pytest.mark.parametrize("name", _COMMANDS)
def test_help_shows_an_example(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    assert f"example:\n  causal-pp {name} " in capsys.readouterr().out


def test_identify_loads_no_numerical_library():
    program = (
        "import sys; from causal_pp.cli.main import main; main(['identify', 'X -> Y', 'P(Y | do(X))']);"
        "print({'numpy', 'pandas', 'torch', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("P(Y | X)\nset()\n")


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
