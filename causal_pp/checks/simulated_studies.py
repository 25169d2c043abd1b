"""Run estimators on simulated studies whose true answer is known.

`run_studies` needs only a simulator and the true values, so the truth need not be a model of this package.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

import joblib
import numpy as np
import pandas as pd

from causal_pp import defaults
from causal_pp.answers.answer import Result
from causal_pp.checks.calibration import Calibration
from causal_pp.checks.measures import Attempt, Estimate, Runs
from causal_pp.fitting.progress import is_parallel, progress_bar
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError

Simulator = Callable[[np.random.Generator], pd.DataFrame]
Estimator = Callable[[pd.DataFrame, int], Any]  # From rows and a seed to an answer, or to (value, lower, upper).


def _as_cells(name: str, given: Any, cells: int) -> Array | None:
    if given is None:
        return None
    try:
        values = np.asarray(given, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        raise CausalError(f"The estimator {name!r} must return numbers, and it gave {given!r}.") from None
    if len(values) != cells:
        raise CausalError(f"The estimator {name!r} gave {len(values)} numbers for a query with {cells} cells.")
    return np.where(np.abs(values) > defaults.AS_GOOD_AS_INFINITE, np.copysign(np.inf, values), values)


def _as_estimate(name: str, returned: Any, cells: int) -> Estimate:
    if isinstance(returned, Result):
        ends = (returned.lower, returned.upper)
        if returned.level is None and hasattr(returned, "value"):  # Bounds are a range at any level.
            ends = (None, None)
        returned = Estimate(getattr(returned, "value", None), *ends, returned.unsupported)
    elif not isinstance(returned, Estimate):
        if not isinstance(returned, tuple | list) or len(returned) != 3:
            raise CausalError(
                f"The estimator {name!r} must return (value, lower, upper) or an Answer, and it gave {returned!r}. "
                "Without an interval, return (value, None, None)."
            )
        returned = Estimate(returned[0], returned[1], returned[2], np.zeros(cells, dtype=bool))
    value, lower, upper = (_as_cells(name, part, cells) for part in returned[:3])
    if lower is not None and upper is not None and np.any(lower > upper):
        raise CausalError(f"The estimator {name!r} gave a lower end above its upper end. Return (value, lower, upper).")
    return Estimate(value, lower, upper, np.ravel(returned.unsupported))


def _one_study(
    simulate: Simulator, estimators: Mapping[str, Estimator], cells: int, seed: int, repeat: int
) -> dict[str, Attempt]:
    """Every estimator on one table. Its random numbers depend only on `seed` and `repeat`."""
    rng = np.random.default_rng([seed, repeat])
    rows = simulate(rng)
    estimators_seed = int(rng.integers(2**62))
    attempts = {}
    for name, estimator in estimators.items():
        own_rows = rows.copy()  # A user's function may change them.
        start = time.perf_counter()
        try:
            returned = estimator(own_rows, estimators_seed)
        except CausalError as refusal:
            attempts[name] = Attempt(str(refusal), time.perf_counter() - start)
        else:
            attempts[name] = Attempt(_as_estimate(name, returned, cells), time.perf_counter() - start)
    return attempts


def run_studies(
    simulate: Simulator,
    truth: Any,
    estimators: Mapping[str, Estimator],
    repeats: int,
    seed: int = 0,
    level: float | None = 0.95,
    progress: bool | None = None,
) -> Calibration:
    """Simulate studies, and run every estimator on each. `joblib.parallel_config` says where they run.

    Parameters
    ----------
    simulate
        Draws one study's table with the generator that it is given.
    truth
        The true value, or an array of them in the order of the estimators' cells.
    estimators
        By name. One that raises a `CausalError` has refused that study. Any other error ends the run.
    repeats, seed
        How many studies, and the seed of them all. A longer run begins with the studies of a shorter one.
    level
        The level that the estimators' intervals claim.
    progress
        Whether a long run shows a bar. By default it does on a terminal and in a notebook.
    """
    truth = np.array(truth, dtype=np.float64).ravel()
    jobs = [(simulate, estimators, len(truth), seed, repeat) for repeat in range(repeats)]
    if is_parallel():
        studies = joblib.Parallel()(joblib.delayed(_one_study)(*job) for job in jobs)
    else:
        studies = []
        with progress_bar("Calibrating", repeats, "study", progress) as (done, _):
            for job in jobs:
                studies.append(_one_study(*job))
                if done:
                    done()
    runs = {name: Runs.gather([study[name] for study in studies], len(truth)) for name in estimators}
    return Calibration(f"{repeats:,} simulated studies", truth, runs, repeats, level)
