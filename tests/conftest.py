import os
from pathlib import Path

import numpy as np
import pytest

import causal_pp as cp
from tests.generators.graphs import FRONT_DOOR
from tests.generators.truths import make_truth

# The package's constants that tests move, so that small inputs take the paths meant for large ones.
THRESHOLDS = {
    "cheap work": "causal_pp.inference.defaults.CHEAP_WORK",
    "work that is subsampled": "causal_pp.inference.defaults.DEAR_WORK",
    "fewest rows in a subsample": "causal_pp.inference.defaults.FEWEST_SUBSAMPLED_ROWS",
    "most cells in a contraction": "causal_pp.inference.limits.ELIMINATION_CELLS",
    "most unknowns in a program": "causal_pp.limits.UNKNOWNS",
    "fewest jobs for threads": "causal_pp.tuning.FEWEST_JOBS_FOR_THREADS",
    "delay before progress": "causal_pp.tuning.SECONDS_BEFORE_A_BAR",
}


def pytest_addoption(parser):
    parser.addoption("--reference", type=Path, help="a folder of reference cases; their tests are skipped without it")


def pytest_configure(config):
    # Workers share the cores, and idle threads of the numerical libraries would spin against each other.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")


@pytest.fixture
def reference(request):
    return request.config.getoption("--reference") or pytest.skip("needs --reference=FOLDER")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def set_threshold(monkeypatch):
    """A function that gives one of the `THRESHOLDS` another value until the test ends."""

    def change(name, value):
        monkeypatch.setattr(THRESHOLDS[name], value)

    return change


@pytest.fixture(scope="session")
def front_door():
    """A confounded (truth, rows, fitted model)."""
    rng = np.random.default_rng(11)
    truth = make_truth(rng, *FRONT_DOOR, states=(3,), latent_states=(3,), alpha=0.8)
    rows = truth.sample(4000, rng)
    return truth, rows, cp.fit(truth.text, rows)
