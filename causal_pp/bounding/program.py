"""The linear program over response types: its feasibility, its optimum, and that optimum's noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize, sparse, special

from causal_pp.bounding.responses import Constraints
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, listing

_REFUTATION_LEVEL = 0.001
_ROUNDING = 1e-7


class NeedsDraws(Exception):
    """The sample breaks a constraint, and only bootstrap draws can tell whether noise explains that."""


def _solve(cost: Array, at_least: Any, least: Array, equal: Any, totals: Array) -> Any:
    return optimize.linprog(cost, -at_least, -least, equal, totals, method="highs-ds", options={"presolve": False})


class Polytope:
    """The distributions of response types that meet the constraints, or come nearest to meeting them.

    `breach` describes a constraint that the sample breaks within its noise.
    """

    def __init__(self, constraints: Sequence[Constraints], shape: tuple[int, int], source: str) -> None:
        lanes = max(len(c.least) for c in constraints)
        self.matrix = sparse.csr_array(sparse.vstack([c.matrix for c in constraints]))
        self.least = np.hstack([np.broadcast_to(c.least, (lanes, c.least.shape[1])) for c in constraints])
        self.names, self.source = [name for c in constraints for name in c.names], source
        self.totals = sparse.csr_array(sparse.kron(sparse.eye_array(shape[0]), np.ones((1, shape[1]))))
        self.breach: str | None = None
        # Draws are linearised around their own mean, which allows for the rows of unknown state.
        self.centres = [
            self._nearest(self.least[0]),
            *([self._nearest(self.least[1:].mean(0), test=True)] if lanes > 1 else []),
        ]

    def _nearest(self, least: Array, test: bool = False) -> Array:
        """Lower the constraints as little as makes them feasible, in units of their standard errors."""
        rows, unknowns = self.matrix.shape
        errors = self.least[1:].std(0) + 1e-12 if len(self.least) > 1 else np.ones(rows)
        cost = np.concatenate([np.zeros(unknowns), (errors.max() / errors).clip(max=1e4)])
        padding = sparse.csr_array((self.totals.shape[0], rows))
        sides = sparse.hstack([self.matrix, sparse.eye_array(rows)]), least, sparse.hstack([self.totals, padding])
        result = _solve(cost, *sides, np.ones(self.totals.shape[0]))
        if result.status:
            raise CausalError(f"The linear program of the bounds failed: {result.message}")
        lowered, duals = result.x[unknowns:].clip(0), -result.ineqlin.marginals
        if lowered.max() > _ROUNDING:
            if len(self.least) == 1:
                raise NeedsDraws
            active = np.flatnonzero(duals > 1e-9 * duals.max())
            heaviest = sorted(active, key=lambda row: -duals[row] * least[row])
            cells = listing((f"{self.names[row]} = {self.least[0, row]:.3f}" for row in heaviest), 6)
            self.breach = self.breach or f"{self.source}: no model gives {cells} together"
            excess = result.fun / max(float((self.least[1:] @ duals).std()), 1e-12)
            bar = max(
                -special.ndtri(_REFUTATION_LEVEL / rows),
                math.sqrt(special.chdtri(max(len(active) - 1, 1), _REFUTATION_LEVEL)),
            )
            if test and excess > bar:
                raise CausalError(
                    f"The data refute the assumptions. They break {self.breach}. The breach is {excess:.1f} standard "
                    "errors, so noise does not explain it. Add the edge that is missing, or drop the assumption."
                )
        return least - lowered - _ROUNDING / 100 * (lowered > 0)

    def _optimum(self, cost: Array, scale: Array | None, least: Array) -> tuple[float, Array, Array]:
        """The least cost @ q / scale @ q, with q / (scale @ q) there, and the value's slope in `least`."""
        strata = self.totals.shape[0]
        if scale is None:
            result, weight = _solve(cost, self.matrix, least, self.totals, np.ones(strata)), 1.0
        else:  # Charnes and Cooper's change of variables makes a ratio linear.
            at_least = sparse.hstack([self.matrix, -least[:, None]])
            equal = sparse.vstack([sparse.hstack([self.totals, -np.ones((strata, 1))]), np.append(scale, 0)[None]])
            result = _solve(np.append(cost, 0), at_least, np.zeros(len(least)), equal, np.append(np.zeros(strata), 1))
            weight = 0.0 if result.status else result.x[-1]
        if result.status:  # Unbounded, or a denominator that is always 0. Either way nothing is excluded.
            return -math.inf, np.zeros(len(cost)), np.zeros(len(least))
        return result.fun, result.x[: len(cost)], -result.ineqlin.marginals * weight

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
        shifts = (self.least[1:] - self.least[1:].mean(0)) @ slope + (costs - costs.mean(0)) @ point
        if scales is not None and math.isfinite(value):
            shifts -= value * (scales - scales.mean(0)) @ point
        return np.concatenate([[exact], value + shifts])
