"""The linear program over response types: its feasibility, its optimum, and that optimum's noise.

With q for the unknowns, the program is

    minimise cost @ q    subject to    matrix @ q >= least,  each stratum of q adds up to 1,  q >= 0.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from causal_pp import defaults, limits
from causal_pp.estimators.bounds.constraints import Constraints
from causal_pp.estimators.bounds.ranges import NEGLIGIBLE, ROUNDING
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, listing


class NeedsDraws(Exception):
    """The sample breaks a constraint, and only bootstrap draws can tell whether noise explains that."""


class _Optimum(NamedTuple):
    """The least value of cost @ q / scale @ q, and its derivatives."""

    value: float
    point: Array  # (unknown,): q / (scale @ q) at the optimum, which is the derivative in `cost`.
    slope: Array  # (row,): the derivative in `least`.


def _solve(cost: Array, matrix: Any, least: Array, equalities: Any, totals: Array) -> Any:
    """Minimise cost @ x, where matrix @ x >= least, equalities @ x == totals and x >= 0."""
    return optimize.linprog(cost, -matrix, -least, equalities, totals, method="highs-ds", options={"presolve": False})


def _solve_ratio(cost: Array, scale: Array, matrix: Any, least: Array, stratum_sums: Any) -> Any:
    """Minimise cost @ q / scale @ q, by Charnes and Cooper's change of variables.

    With t = 1 / (scale @ q), the problem is linear in x = (t q, t).
    """
    strata = stratum_sums.shape[0]
    adds_up_to_t = sparse.hstack([stratum_sums, -np.ones((strata, 1))])
    denominator = np.append(scale, 0)[None]
    return _solve(
        cost=np.append(cost, 0),
        matrix=sparse.hstack([matrix, -least[:, None]]),
        least=np.zeros(len(least)),
        equalities=sparse.vstack([adds_up_to_t, denominator]),
        totals=np.append(np.zeros(strata), 1),
    )


def _centred(values: Array) -> Array:
    return values - values.mean()


def _draws(values: Array) -> Array:
    """The lanes after the sample's, or the one lane that stands for all."""
    return values[1:] if len(values) > 1 else values


def _equal_columns(matrix: Any) -> Array:
    """A number for each column, shared by equal ones. Two random projections tell columns apart."""
    real, imaginary = np.random.default_rng(0).random((2, matrix.shape[0])) @ matrix
    _, numbers = np.unique(real + 1j * imaginary, return_inverse=True)
    return numbers


class Polytope:
    """The distributions of response types that meet the constraints, or come nearest to meeting them.

    `assumption` names what a broken constraint speaks against. `breach` describes a constraint that
    the sample breaks within its noise.
    """

    def __init__(self, constraints: Sequence[Constraints], strata: int, joint_types: int, assumption: str) -> None:
        lanes = max(len(part.least) for part in constraints)
        self.has_draws = lanes > 1
        self.assumption = assumption
        self.breach: str | None = None

        self.names = list(itertools.chain.from_iterable(part.names for part in constraints))
        self.matrix = sparse.csc_array(sparse.vstack([part.matrix for part in constraints]))  # (row, unknown)
        in_all_lanes = [np.broadcast_to(part.least, (lanes, len(part.names))) for part in constraints]
        self.least = np.hstack(in_all_lanes)  # (lane, row)
        self.strata = strata
        self.stratum_sums = sparse.csc_array(sparse.kron(sparse.eye_array(strata), np.ones((1, joint_types))))
        self.column_kinds = _equal_columns(sparse.vstack([self.matrix, self.stratum_sums]))

        self.feasible_sample = self._nearest_feasible(self.least[0], may_refute=False)
        if self.has_draws:
            # Draws are linearised around their own mean, which allows for the rows of unknown state.
            self.feasible_mean = self._nearest_feasible(self.least[1:].mean(0), may_refute=True)

    def minimum(self, cost: Array, scale: Array | None = None) -> Array:
        """For each lane of (lane, unknown) weights, the least cost @ q, divided by scale @ q if given.

        Lane 0 is exact. The draws follow the optimum's derivatives, which takes one program for all.
        """
        sample_scale = None if scale is None else scale[0]
        sample = self._optimum(cost[0], sample_scale, self.feasible_sample)
        if not self.has_draws:
            return np.array([sample.value])

        mean_scale = None if scale is None else _draws(scale).mean(0)
        centre = self._optimum(_draws(cost).mean(0), mean_scale, self.feasible_mean)
        shifts = _centred(self.least[1:] @ centre.slope) + _centred(_draws(cost) @ centre.point)
        if scale is not None and math.isfinite(centre.value):
            shifts -= centre.value * _centred(_draws(scale) @ centre.point)
        return np.concatenate([[sample.value], centre.value + shifts])

    def _cheapest(self, cost: Array, scale: Array | None = None) -> Array:
        """Of the unknowns that the constraints cannot tell apart, an optimum needs only the cheapest."""
        keys = [self.column_kinds] if scale is None else [scale, self.column_kinds]
        order = np.lexsort([cost, *keys])
        starts_a_group = np.zeros(len(order), dtype=bool)
        for key in keys:
            starts_a_group |= np.diff(key[order], prepend=np.nan) != 0
        return order[starts_a_group]

    def _optimum(self, cost: Array, scale: Array | None, least: Array) -> _Optimum:
        """Solve for one lane: `cost` and `scale` are (unknown,), and `least` is (row,)."""
        used = self._cheapest(cost, scale)
        matrix = self.matrix[:, used]
        stratum_sums = self.stratum_sums[:, used]
        if scale is None:
            result = _solve(cost[used], matrix, least, stratum_sums, np.ones(self.strata))
        else:
            result = _solve_ratio(cost[used], scale[used], matrix, least, stratum_sums)

        point = np.zeros(len(cost))
        if result.status:  # Unbounded, or a denominator that is always 0. Either way nothing is excluded.
            return _Optimum(-math.inf, point, slope=np.zeros(len(least)))
        point[used] = result.x[: len(used)]
        slope = -result.ineqlin.marginals
        if scale is not None:
            slope = slope * result.x[-1]  # `least` was multiplied by t.
        return _Optimum(result.fun, point, slope)

    def _slack_prices(self) -> Array:
        """The (row,) cost of lowering each constraint, which is inverse to its standard error."""
        if not self.has_draws:
            return np.ones(len(self.names))
        errors = self.least[1:].std(0) + NEGLIGIBLE
        return (errors.max() / errors).clip(max=defaults.DEAREST_SLACK)

    def _nearest_feasible(self, least: Array, may_refute: bool) -> Array:
        """Lower the (row,) constraints as little as makes them feasible, in units of their standard errors."""
        used = self._cheapest(self.column_kinds)
        rows = len(least)
        # The variables are the unknowns, and then a slack for each row.
        result = _solve(
            cost=np.concatenate([np.zeros(len(used)), self._slack_prices()]),
            matrix=sparse.hstack([self.matrix[:, used], sparse.eye_array(rows)]),
            least=least,
            equalities=sparse.hstack([self.stratum_sums[:, used], sparse.csr_array((self.strata, rows))]),
            totals=np.ones(self.strata),
        )
        if result.status:
            raise CausalError(f"The linear program of the bounds failed: {result.message}")
        slack = result.x[len(used) :].clip(0)
        if slack.max() > defaults.SOLVER_TOLERANCE:
            if not self.has_draws:
                raise NeedsDraws
            # The dual solution weighs the rows into one inequality that every model meets and `least` breaks.
            duals = -result.ineqlin.marginals
            involved = np.flatnonzero(duals > ROUNDING * duals.max())
            if self.breach is None:
                self.breach = self._describe(involved, duals * least)
            if may_refute:
                self._require_within_noise(result.fun, duals, len(involved))
        # Lowered rows go a little further, so that rounding cannot leave the next program infeasible.
        margin = np.where(slack > 0, defaults.SOLVER_TOLERANCE / 100, 0.0)
        return least - slack - margin

    def _describe(self, involved: Array, shares: Array) -> str:
        """Name the rows of a broken inequality, those with the largest share in it first."""
        sample = self.least[0]
        heaviest = sorted(involved, key=lambda row: -shares[row])
        cells = [f"{self.names[row]} = {sample[row]:.3f}" for row in heaviest]
        return f"{self.assumption}: no model gives {listing(cells, limits.BREACHED_CELLS_NAMED)} together"

    def _require_within_noise(self, breach: float, duals: Array, rows_involved: int) -> None:
        """Refuse a breach that is too many standard errors wide.

        The data chose the inequality, so the bar is the higher of Bonferroni's over all rows and
        Scheffé's over all combinations of the rows involved.
        """
        standard_error = float((self.least[1:] @ duals).std())
        excess = breach / max(standard_error, NEGLIGIBLE)
        bonferroni = -special.ndtri(defaults.REFUTATION_LEVEL / len(duals))
        scheffe = math.sqrt(special.chdtri(max(rows_involved - 1, 1), defaults.REFUTATION_LEVEL))
        if excess > max(bonferroni, scheffe):
            raise CausalError(
                f"The data refute the assumptions. They break {self.breach}. The breach is {excess:.1f} standard "
                "errors, so noise does not explain it. Add the edge that is missing, or drop the assumption."
            )
