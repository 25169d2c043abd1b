"""EM on a list of completions, for blocks whose mechanisms are not all plain tables.

Each mechanism sees expected counts, and treats them as it treats complete ones. So one rule serves
families with and without latents and missing cells.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.bootstrap import redrawn_counts
from causal_pp.inference.contraction.sparse import adder
from causal_pp.inference.counts import Array
from causal_pp.inference.learning.learner import impossible_rows
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.likelihood.block import Block
from causal_pp.inference.likelihood.completions import Completions
from causal_pp.inference.mechanisms.family import Family, Hints
from causal_pp.inference.mechanisms.mechanism import Fit, Kind, Mechanism

_LEAST_LOG_SHARE = -60.0  # A rarer completion carries no weight, and must not steer the extrapolation.


@dataclass(frozen=True, eq=False)
class Point:
    """Where EM stands in each lane: the fits, and what the E-step makes of them."""

    fits: Mapping[str, Fit]
    log_shares: Array  # (completion, lane): each completion's share of its row.
    log_likelihood: Array  # (lane,)


class Enumeration:
    """A block's completions, and the cell of each family that each falls in."""

    def __init__(
        self, block: Block, sizes: Mapping[str, int], hints: Mapping[str, Hints], completions: Completions
    ) -> None:
        self.block, self.sizes, self.completions = block, sizes, completions
        self.families: dict[str, Family] = {}
        self.cells: dict[str, Array] = {}
        for child, parents in block.parents.items():
            *coded, own = [(completions.columns[name], sizes[name]) for name in (*parents, child)]
            self.families[child], self.cells[child] = Family.count(coded, own, np.ones(len(completions)), hints[child])

    @cached_property
    def information(self) -> float:
        """Roughly the share of the complete data's information that the rows have. EM converges at that rate."""
        return self.block.least_shown * (defaults.INFORMATION_ON_LATENTS if self.block.hidden else 1)

    def expected_counts(self, child: str, masses: Array) -> Array:
        """A family's (context, state, lane) counts, from the (completion, lane) observations."""
        counts = self.families[child].counts
        return adder(self.cells[child], counts.size)(masses).reshape(*counts.shape, -1)

    def masses(self, log_shares: Array, weights: Array) -> Array:
        """Spread (row, lane) weights over the completions."""
        return np.exp(log_shares) * weights[self.completions.row]

    def shares(self, logs: Array) -> tuple[Array, Array]:
        """From each completion's log-probability, its log share of its row, and each row's log-probability."""
        row_logs = self.completions.row_logs(logs)
        with np.errstate(invalid="ignore"):
            return np.fmax(logs - row_logs[self.completions.row], _LEAST_LOG_SHARE), row_logs

    def expect(self, fits: Mapping[str, Fit], weights: Array, offset: Array | float = 0.0) -> Point:
        """The E-step. `offset` holds the log-probabilities of any families that are left out."""
        logs = offset - self.completions.log_proposal[:, None]
        for child, fit in fits.items():
            with np.errstate(divide="ignore"):
                table = np.log(fit.probabilities.reshape(-1, fit.probabilities.shape[-1]))
            logs = logs + table.take(self.cells[child], axis=0)
        log_shares, row_logs = self.shares(logs)
        if np.isinf(row_logs).any():
            raise impossible_rows([child for child, fit in fits.items() if fit.kind is Kind.KNOWN])
        return Point(fits, log_shares, (weights * row_logs).sum(0))

    def run(
        self,
        start: Point,
        weights: Array,
        tolerance: float,
        most: int,
        offset: Array | float = 0.0,
        tick: Callable[[], Any] | None = None,
    ) -> tuple[Point, int]:
        """EM with SQUAREM (Varadhan and Roland 2008) on the log shares. Returns its end, and its iterations.

        From two steps r and r + v, it jumps by 2 a r + a² v, where a = |r| / |v|. A lane whose
        log-likelihood falls goes back to its plain steps, and jumps less far from then on.
        """

        def step(fits: Mapping[str, Fit], log_shares: Array) -> Point:
            masses = self.masses(log_shares, weights)
            updated = {child: fit.updated(self.expected_counts(child, masses)) for child, fit in fits.items()}
            return self.expect(updated, weights, offset)

        point, reach, iterations = step(start.fits, start.log_shares), np.full(weights.shape[1], 4.0), 1
        while iterations < most:
            first = step(point.fits, point.log_shares)
            masses, move = self.masses(first.log_shares, weights), first.log_shares - point.log_shares
            distance = (masses * move**2).sum(0)
            if distance.mean() < tolerance * self.information:
                return first, iterations + 1
            second = step(first.fits, first.log_shares)
            turn = second.log_shares - first.log_shares - move
            length = np.sqrt(distance / ((masses * turn**2).sum(0) + 1e-300)).clip(1, reach)
            jump = point.log_shares + 2 * length * move + length**2 * turn
            jumped, _ = self.shares(jump.clip(_LEAST_LOG_SHARE, -_LEAST_LOG_SHARE))  # A far jump would overflow.
            point = step(second.fits, jumped)
            fell = point.log_likelihood < second.log_likelihood - defaults.TOLERATED_FALL
            if fell.any():
                point = step(point.fits, np.where(fell, second.log_shares, point.log_shares))
            reach = np.where(fell, np.maximum(length / 4, 1), np.maximum(reach, 4 * length))
            iterations += 3
            if tick:
                tick()
        return point, iterations


@dataclass(frozen=True, eq=False)
class EnumeratedFit:
    """A block's fit, in one lane."""

    enumeration: Enumeration
    point: Point
    iterations: int
    converged: bool

    def drawn(self, names: Collection[str], draws: int, rng: np.random.Generator) -> dict[str, Fit]:
        """Posterior draws: these families refitted together under the Bayesian bootstrap, with the others held."""
        enumeration, fits = self.enumeration, self.point.fits
        offset = np.zeros((len(enumeration.completions), 1))
        for child in fits.keys() - names:
            offset += np.log(fits[child].probabilities.reshape(-1, 1)).take(enumeration.cells[child], axis=0)
        start = {child: fit.with_drawn_prior(draws, rng) for child, fit in fits.items() if child in names}
        dispersion = max(fit.dispersion for fit in start.values())
        weights = dispersion * redrawn_counts(enumeration.block.rows.weights / dispersion, draws, rng)
        dimension = sum(fit.dimension for fit in start.values())
        tolerance = defaults.TOLERANCE + defaults.DRAW_TOLERANCE_PER_COEFFICIENT * dimension
        end, _ = enumeration.run(
            replace(self.point, fits=start), weights, tolerance, defaults.MOST_DRAW_ITERATIONS, offset
        )
        return dict(end.fits)


def _first_shares(enumeration: Enumeration, lanes: int, rng: np.random.Generator) -> Array:
    """A start: missing cells follow their columns' frequencies, and each latent leans on its children at random."""
    block, columns = enumeration.block, enumeration.completions.columns
    logs = np.repeat(-enumeration.completions.log_proposal[:, None], lanes, axis=1)
    for name in sorted(block.rows.incomplete):
        logs += np.log(block.rows.dense([name]) + 1)[columns[name], None]
    for child, parents in block.parents.items():
        for latent in (parent for parent in parents if parent in block.hidden):
            leaning = rng.standard_normal((enumeration.sizes[latent], enumeration.sizes[child], lanes))
            logs += leaning[columns[latent], columns[child]]
    return enumeration.shares(logs)[0]


def fit_enumerated(
    enumeration: Enumeration,
    mechanisms: Mapping[str, Mechanism],
    settings: Settings,
    rng: np.random.Generator,
    tick: Callable[[], Any] | None = None,
) -> EnumeratedFit:
    """Alternate between letting each mechanism choose its form, and EM under that form."""
    block = enumeration.block
    weights = block.rows.weights[:, None]
    restarts = defaults.ENUMERATED_RESTARTS if settings.restarts == Settings().restarts else settings.restarts
    lanes = restarts if block.hidden else 1
    log_shares, iterations = _first_shares(enumeration, lanes, rng), 0
    for _ in range(defaults.ROUNDS_OF_FORM):
        masses = enumeration.masses(log_shares[:, :1], weights)
        fits = {}
        for child, family in enumeration.families.items():
            fits[child] = mechanisms[child].fit(
                replace(family, counts=enumeration.expected_counts(child, masses)[..., 0])
            )
        dimension = sum(fit.dimension for fit in fits.values())
        tolerance = defaults.TOLERANCE + defaults.TOLERANCE_PER_PARAMETER * dimension
        every_lane = np.repeat(weights, log_shares.shape[1], axis=1)
        most = min(settings.max_iterations, defaults.MOST_ENUMERATED_ITERATIONS)
        point, steps = enumeration.run(Point(fits, log_shares, np.empty(0)), every_lane, tolerance, most, tick=tick)
        iterations += steps
        best = point.log_shares[:, [point.log_likelihood.argmax()]]
        moved = (enumeration.masses(best, weights) * (best - log_shares[:, :1]) ** 2).sum()
        has_restarts, log_shares = log_shares.shape[1] > 1, best
        if moved < defaults.MOVE_WORTH_A_NEW_FORM * dimension and not has_restarts:
            break
    return EnumeratedFit(enumeration, point, iterations, converged=steps < most)
