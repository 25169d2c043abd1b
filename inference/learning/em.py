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

_BEST, _PENALTY, _STREAK = range(3)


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
    """Move `point` one step. `roots` holds the square roots of the last plain EM step."""
    width, row = LANES * point.itemsize, LANES * 8
    objective = load(likelihood, 0, 0) + load(state, _PENALTY * row, 0)
    best, streak = load(state, _BEST * row, 0), load(state, _STREAK * row, 0)
    # A plain step cannot lose, so whatever it shows is rounding.
    bar = if_greater(streak, 1.5, best - slack, -np.inf)
    streak = if_greater(objective, bar, streak + 1.0, 0.0)
    store(state, _BEST * row, 0, if_greater(objective, bar, objective, best))
    store(state, _STREAK * row, 0, streak)
    accepted = like(point, streak)
    momentum = maximum((accepted - 1.0) / (accepted + 1.0), 0.0)
    penalty = like(state, 0.0)
    for number in range(len(distributions)):
        start, length = distributions[number, 0] * width, distributions[number, 1] * width
        total = like(point, 0.0)
        for at in range(0, length, width):
            count = multiply_add(load(point, start, at), load(gradient, start, at), load(prior, start, at))
            count = maximum(count, 1e-30)
            store(point, start, at, count)
            total = total + count
        scale, total = 1.0 / total, like(point, 0.0)
        for at in range(0, length, width):
            old = load(roots, start, at)
            new = if_greater(accepted, 0.5, square_root(maximum(load(point, start, at) * scale, floor)), old)
            ahead = maximum(multiply_add(new - old, momentum, new), new * 0.5)
            store(roots, start, at, new)
            store(point, start, at, ahead * ahead)
            total = multiply_add(ahead, ahead, total)
        scale, logs = 1.0 / total, like(point, 0.0)
        for at in range(0, length, width):
            value = load(point, start, at) * scale
            store(point, start, at, value)
            logs = multiply_add(logarithm(value, point.itemsize), load(prior, start, at), logs)
        penalty = penalty + logs
    store(state, _PENALTY * row, 0, penalty)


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

    `settled(objective, gain)` sees each lane's objective, and its gain over the last `defaults.WINDOW`
    iterations, and says when to stop. `total` is the number of observations.
    """
    dtype = executor.dtype
    point, prior = aligned_copy(start, dtype), aligned_copy(prior, dtype)
    roots = aligned_copy(np.sqrt(point), dtype)
    floor = 1e-10 if dtype == np.float32 else 1e-16
    slack = float(np.finfo(dtype).eps * total)
    state = np.zeros((3, LANES))
    objective = gain = np.full(LANES, -np.inf)
    iterations, converged = 0, False
    while iterations < max_iterations and not converged:
        for _ in range(defaults.WINDOW):
            likelihood, gradient = executor(point)
            _advance(point, roots, gradient, prior, distributions, likelihood, state, floor, slack)
        iterations += defaults.WINDOW
        objective, gain = state[_BEST].copy(), state[_BEST] - objective
        converged = settled(objective, gain)
    return EMResult(np.square(roots, dtype=np.float64), objective, gain, iterations, converged)
