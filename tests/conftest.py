import os
from pathlib import Path

import numpy as np
import pytest

import causal_pp as cp
from tests.oracle import FRONT_DOOR, make_truth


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


@pytest.fixture(scope="session")
def front_door():
    """A confounded (truth, rows, fitted model)."""
    rng = np.random.default_rng(11)
    truth = make_truth(rng, *FRONT_DOOR, states=(3,), latent_states=(3,), alpha=0.8)
    rows = truth.sample(4000, rng)
    return truth, rows, cp.fit(truth.text, rows)
