"""Everything that a reader is told to run: the manual's examples, the tutorials, and the installed package."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from causal_pp.cli.main import main

ROOT = Path(__file__).parent.parent
NUMBER = r"-?\d+\.\d+"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_examples_run_and_print_what_they_show(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "tutorials/data", tmp_path / "tutorials/data")
    monkeypatch.chdir(tmp_path)
    text, names, printed = page.read_text(encoding="utf-8"), {}, ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "text":
            assert re.sub(NUMBER, "#", printed).split() == re.sub(NUMBER, "#", block).split()
            found, shown = ([float(n) for n in re.findall(NUMBER, part)] for part in (printed, block))
            assert found == pytest.approx(shown, abs=0.005)
        elif language == "python":
            exec(compile(block, page.name, "exec"), names)
        for line in block.replace("\\\n", "").splitlines():
            if language == "sh" and line.startswith("causal-pp"):
                assert main(shlex.split(line)[1:]) == 0
        printed = capsys.readouterr().out
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text):
        assert (page.parent / target).exists()


def test_the_api_reference_is_current():
    assert runpy.run_path(str(ROOT / "docs/reference.py"))["render"]() == (ROOT / "docs/api.md").read_text("utf-8")


@pytest.mark.parametrize("path", sorted(ROOT.glob("tutorials/*.ipynb")), ids=lambda path: path.stem)
def test_tutorials_run_and_have_their_pictures(path):
    notebook = nbformat.read(path, as_version=4)
    assert "image/" in str([cell.get("outputs") for cell in notebook.cells])
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": path.parent}}).execute()


def test_an_installed_wheel_works_beside_a_users_own_inference_module(tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    shutil.copytree(
        ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    )
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--target", site, source], check=True)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {"bin", "causal_pp"}
    assert (site / "causal_pp/py.typed").exists()
    shutil.copytree(ROOT / "tutorials/data", work)
    (work / "inference.py").write_text("raise SystemExit('the wrong inference')")
    # Without site's hooks, the editable install of this checkout cannot stand in for a missing file.
    paths = {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    command = [
        sys.executable,
        "-S",
        "-m",
        "causal_pp",
        "estimate",
        "schooling.dagitty",
        "schooling.csv",
        "--weights",
        "count",
    ]
    assert "The estimators agree" in subprocess.check_output(command, cwd=work, env=os.environ | paths, text=True)
