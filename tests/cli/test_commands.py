"""The command and its subcommands."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from causal_pp.cli.main import _COMMANDS, main
from tests.generators.studies import ACE, INSTRUMENT_DIAGRAM, KIDNEY_DIAGRAM, KIDNEY_STONES, LIPID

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
    bounded = json.loads(run("estimate", INSTRUMENT_DIAGRAM, "lipid.csv", ACE, "--weights", "count", "--json")[1])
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
        in run("bounds", INSTRUMENT_DIAGRAM, "lipid.csv", ACE, "--weights", "count", "--monotone", "Z", "X")[1]
    )
    assert (
        run("draw", INSTRUMENT_DIAGRAM, "P(Y | do(X))", "-o", "d.svg")[0] == 0
        and "#c0392b" in (tmp_path / "d.svg").read_text()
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
