"""The linear program over response types: its feasibility, its optimum, and that optimum's noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize, sparse, special

from causal_pp import defaults
from causal_pp.estimators.bounds.responses import Constraints
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, listing


class NeedsDraws(Exception):
    """The sample breaks a constraint, and only bootstrap draws can tell whether noise explains that."""


def _solve(cost: Array, at_least: Any, least: Array, equal: Any, totals: Array) -> Any:
    return optimize.linprog(cost, -at_least, -least, equal, totals, method="highs-ds", options={"presolve": False})


def _centred(values: Array) -> Array:
    return values - values.mean()


def _equal_columns(matrix: Any) -> Array:
    """A number for each column, shared by equal ones. Two random projections tell columns apart."""
    real, imaginary = np.random.default_rng(0).random((2, matrix.shape[0])) @ matrix
    return np.unique(real + 1j * imaginary, return_inverse=True)[1]


class Polytope:
    """The distributions of response types that meet the constraints, or come nearest to meeting them.

    `breach` describes a constraint that the sample breaks within its noise.
    """

    def __init__(self, constraints: Sequence[Constraints], shape: tuple[int, int], source: str) -> None:
        lanes = max(len(c.least) for c in constraints)
        self.matrix = sparse.csc_array(sparse.vstack([c.matrix for c in constraints]))
        self.least = np.hstack([np.broadcast_to(c.least, (lanes, c.least.shape[1])) for c in constraints])
        self.names, self.source = [name for c in constraints for name in c.names], source
        self.totals = sparse.csc_array(sparse.kron(sparse.eye_array(shape[0]), np.ones((1, shape[1]))))
        self.kinds = _equal_columns(sparse.vstack([self.matrix, self.totals]))
        self.breach: str | None = None
        # Draws are linearised around their own mean, which allows for the rows of unknown state.
        self.centres = [
            self._nearest(self.least[0]),
            *([self._nearest(self.least[1:].mean(0), test=True)] if lanes > 1 else []),
        ]

    def _cheapest(self, cost: Array, scale: Array | None = None) -> Array:
        """Of the unknowns that the constraints cannot tell apart, an optimum needs only the cheapest."""
        keys = [self.kinds] if scale is None else [scale, self.kinds]
        order = np.lexsort([cost, *keys])
        return order[np.any([np.diff(key[order], prepend=np.nan) != 0 for key in keys], axis=0)]

    def _nearest(self, least: Array, test: bool = False) -> Array:
        """Lower the constraints as little as makes them feasible, in units of their standard errors."""
        used = self._cheapest(self.kinds)
        matrix, totals = self.matrix[:, used], self.totals[:, used]
        rows, unknowns = matrix.shape
        errors = self.least[1:].std(0) + 1e-12 if len(self.least) > 1 else np.ones(rows)
        cost = np.concatenate([np.zeros(unknowns), (errors.max() / errors).clip(max=1e4)])
        padding = sparse.csr_array((self.totals.shape[0], rows))
        sides = sparse.hstack([matrix, sparse.eye_array(rows)]), least, sparse.hstack([totals, padding])
        result = _solve(cost, *sides, np.ones(self.totals.shape[0]))
        if result.status:
            raise CausalError(f"The linear program of the bounds failed: {result.message}")
        lowered, duals = result.x[unknowns:].clip(0), -result.ineqlin.marginals
        if lowered.max() > defaults.SOLVER_TOLERANCE:
            if len(self.least) == 1:
                raise NeedsDraws
            active = np.flatnonzero(duals > 1e-9 * duals.max())
            heaviest = sorted(active, key=lambda row: -duals[row] * least[row])
            cells = listing((f"{self.names[row]} = {self.least[0, row]:.3f}" for row in heaviest), 6)
            self.breach = self.breach or f"{self.source}: no model gives {cells} together"
            excess = result.fun / max(float((self.least[1:] @ duals).std()), 1e-12)
            bar = max(
                -special.ndtri(defaults.REFUTATION_LEVEL / rows),
                math.sqrt(special.chdtri(max(len(active) - 1, 1), defaults.REFUTATION_LEVEL)),
            )
            if test and excess > bar:
                raise CausalError(
                    f"The data refute the assumptions. They break {self.breach}. The breach is {excess:.1f} standard "
                    "errors, so noise does not explain it. Add the edge that is missing, or drop the assumption."
                )
        return least - lowered - defaults.SOLVER_TOLERANCE / 100 * (lowered > 0)

    def _optimum(self, cost: Array, scale: Array | None, least: Array) -> tuple[float, Array, Array]:
        """The least cost @ q / scale @ q, with q / (scale @ q) there, and the value's slope in `least`."""
        used, point = self._cheapest(cost, scale), np.zeros(len(cost))
        cost, matrix, totals = cost[used], self.matrix[:, used], self.totals[:, used]
        strata = totals.shape[0]
        if scale is None:
            result, weight = _solve(cost, matrix, least, totals, np.ones(strata)), 1.0
        else:  # Charnes and Cooper's change of variables makes a ratio linear.
            at_least = sparse.hstack([matrix, -least[:, None]])
            equal = sparse.vstack([sparse.hstack([totals, -np.ones((strata, 1))]), np.append(scale[used], 0)[None]])
            result = _solve(np.append(cost, 0), at_least, np.zeros(len(least)), equal, np.append(np.zeros(strata), 1))
            weight = 0.0 if result.status else result.x[-1]
        if result.status:  # Unbounded, or a denominator that is always 0. Either way nothing is excluded.
            return -math.inf, point, np.zeros(len(least))
        point[used] = result.x[: len(used)]
        return result.fun, point, -result.ineqlin.marginals * weight

    def minimum(self, cost: Array, scale: Array | None = None) -> Array:
        """For each lane of (lane, unknown) weights, the least cost @ q, divided by scale @ q if given.

        Lane 0 is exact. The draws follow the optimum's slope, which takes one program for all.
        """
        exact = self._optimum(cost[0], None if scale is None else scale[0], self.centres[0])[0]
        if len(self.least) == 1:
            return np.array([exact])
        costs, scales = (None if part is None else part[1:] if len(part) > 1 else part for part in (cost, scale))
        assert costs is not None
        value, point, slope = self._optimum(costs.mean(0), None if scales is None else scales.mean(0), self.centres[1])
        shifts = _centred(self.least[1:] @ slope) + _centred(costs @ point)
        if scales is not None and math.isfinite(value):
            shifts -= value * _centred(scales @ point)
        return np.concatenate([[exact], value + shifts])
