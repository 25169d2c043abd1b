"""EM in every lane at once, accelerated by momentum, with a safeguard that keeps it monotone.

The gradient times the parameters gives the expected counts. After the M-step, each lane runs on
along its last move (Nesterov), in square roots of probabilities: there the Fisher metric is flat,
and nothing turns negative. A lane whose objective fell goes back to its last plain EM step.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array
from causal_pp.inference.likelihood.executor import Executor
from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_copy
from causal_pp.inference.likelihood.simd.vectors import (
    if_greater,
    like,
    load,
    logarithm,
    maximum,
    multiply_add,
    square_root,
    store,
)

# The rows of the (row, lane) state: the last objective that was accepted, the log prior at the present
# point, and the number of steps accepted in a row.
_OBJECTIVE, _LOG_PRIOR, _STREAK = _STATE_ROWS = range(3)
_STATE_ROW_BYTES = LANES * 8  # The state is always in double precision.

_LEAST_COUNT = 1e-30  # It keeps a distribution without rows or prior from dividing by zero.
_LEAST_PROBABILITY = {np.dtype(np.float32): 1e-10, np.dtype(np.float64): 1e-16}  # EM could never leave a zero.
_LEAST_ROOT_KEPT = 0.5  # Momentum leaves a square root at least this share of its plain step's value.


@dataclass(frozen=True)
class EMResult:
    """Where EM ended: (parameter, lane) values, and each lane's log-likelihood plus log prior."""

    parameters: Array
    objective: Array
    gain: Array  # Over the last window.
    iterations: int
    converged: bool


@njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
def _advance(
    point: Any, roots: Any, gradient: Any, prior: Any, distributions: Any,
    likelihood: Any, state: Any, floor: float, slack: float,
) -> None:  # fmt: skip
    """Move `point` one step, in place. The loops are fused, because each is a pass over every parameter.

    `point`, `roots`, `gradient` and `prior` have the axes (parameter, lane). `roots` holds the square
    roots of the last plain EM step. `floor` is the least probability, and `slack` the fall of the
    objective that rounding explains. Offsets are in bytes, and `if_greater` chooses lane by lane.
    """
    # The safeguard: a lane whose objective fell loses its streak. At a streak of 0 or 1 the last step
    # was a plain one, which cannot lose, so whatever it shows is rounding.
    objective = load(likelihood, 0, 0) + load(state, _LOG_PRIOR * _STATE_ROW_BYTES, 0)
    previous = load(state, _OBJECTIVE * _STATE_ROW_BYTES, 0)
    streak = load(state, _STREAK * _STATE_ROW_BYTES, 0)
    bar = if_greater(streak, 1.5, previous - slack, -np.inf)
    streak = if_greater(objective, bar, streak + 1.0, 0.0)
    store(state, _OBJECTIVE * _STATE_ROW_BYTES, 0, if_greater(objective, bar, objective, previous))
    store(state, _STREAK * _STATE_ROW_BYTES, 0, streak)

    accepted = like(point, streak)
    momentum = maximum((accepted - 1.0) / (accepted + 1.0), 0.0)
    log_prior = like(state, 0.0)
    width = LANES * point.itemsize
    for number in range(len(distributions)):
        start = distributions[number, 0] * width
        length = distributions[number, 1] * width

        # The E-step: expected counts, with the prior's pseudo-counts.
        total = like(point, 0.0)
        for at in range(0, length, width):
            count = multiply_add(load(point, start, at), load(gradient, start, at), load(prior, start, at))
            count = maximum(count, _LEAST_COUNT)
            store(point, start, at, count)
            total = total + count

        # The M-step, and the run on past it. A lane without a streak goes back to its last plain step.
        scale = 1.0 / total
        total = like(point, 0.0)
        for at in range(0, length, width):
            old = load(roots, start, at)
            stepped = square_root(maximum(load(point, start, at) * scale, floor))
            new = if_greater(accepted, 0.5, stepped, old)
            ahead = maximum(multiply_add(new - old, momentum, new), new * _LEAST_ROOT_KEPT)
            store(roots, start, at, new)
            store(point, start, at, ahead * ahead)
            total = multiply_add(ahead, ahead, total)

        # Back to probabilities that add up to 1, and their share of the log prior.
        scale = 1.0 / total
        logs = like(point, 0.0)
        for at in range(0, length, width):
            value = load(point, start, at) * scale
            store(point, start, at, value)
            logs = multiply_add(logarithm(value, point.itemsize), load(prior, start, at), logs)
        log_prior = log_prior + logs
    store(state, _LOG_PRIOR * _STATE_ROW_BYTES, 0, log_prior)


def run_em(
    executor: Executor,
    start: Array,
    prior: Array,
    distributions: Array,
    settled: Callable[[Array, Array], bool],
    max_iterations: float,
    total: float,
) -> EMResult:
    """Maximise the log-likelihood plus `sum(prior * log(parameters))` over these distributions.

    Parameters
    ----------
    executor
        Gives the log-likelihood and its gradient.
    start, prior
        The first (parameter, lane) point, and the pseudo-counts, which may be the same for all lanes.
    distributions
        The (start, length) of each distribution to learn. The other parameters stay as they start.
    settled
        Sees each lane's objective and its gain over the last `defaults.WINDOW` iterations, and says when to stop.
    max_iterations
        The limit, which is rounded up to whole windows.
    total
        The number of observations, on which the objective's rounding depends.
    """
    dtype = executor.dtype
    point = aligned_copy(start, dtype)
    prior = aligned_copy(prior, dtype)
    roots = aligned_copy(np.sqrt(point), dtype)
    floor = _LEAST_PROBABILITY[np.dtype(dtype)]
    slack = float(np.finfo(dtype).eps * total)
    state = np.zeros((len(_STATE_ROWS), LANES))
    objective = gain = np.full(LANES, -np.inf)
    iterations = 0
    converged = False
    while iterations < max_iterations and not converged:
        for _ in range(defaults.WINDOW):
            likelihood, gradient = executor(point)
            _advance(point, roots, gradient, prior, distributions, likelihood, state, floor, slack)
        iterations += defaults.WINDOW
        gain = state[_OBJECTIVE] - objective
        objective = state[_OBJECTIVE].copy()
        converged = settled(objective, gain)
    return EMResult(np.square(roots, dtype=np.float64), objective, gain, iterations, converged)
