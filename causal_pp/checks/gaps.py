"""How far apart two estimators may be, and when they are too uncertain to be compared.

Arrays have the axes of the answer. A comparison with NaN is false, so a cell without a number is never a fault.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from causal_pp import defaults
from causal_pp.answers.answer import Answer
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import Range, Support, TermEstimate, assemble, combine_errors, combine_ranges
from causal_pp.checks.simulation import Sampled
from causal_pp.identification.query import Query
from causal_pp.inference.counts import Array


def deviations(false_alarms: float, cells: int) -> float:
    """The standard deviations that noise exceeds with this chance, in either direction and in any of the cells."""
    return float(-special.ndtri(false_alarms / 2 / cells))


def reach_towards(other: Array, value: Array, interval: Range | Answer) -> Array:
    """How far an interval reaches from its value, on the side where another value lies."""
    return np.where(other > value, interval.upper - value, value - interval.lower)


def _span(grids: Sequence[Grid]) -> float:
    return max(float(np.ptp(grid.limits)) for grid in grids)


def _position(estimate: TermEstimate) -> Array:
    """Where a term lies in its outcome's range, from 0 to 1."""
    low, high = estimate.grid.limits
    return ((estimate.value - low) / ((high - low) or 1.0)).clip(0, 1)


def _with_plausible_unseen(estimate: TermEstimate) -> TermEstimate:
    """The estimate with less unseen weight where the outcome is rare, as if unseen contexts were like seen ones.

    At worst, 1% of unseen weight could add 0.01 to a risk of 0.005, and would hide a model that doubles it.
    But no set of contexts has a mean that varies more than the outcome itself, by sqrt(p (1 - p)).
    """
    position = _position(estimate)
    plausible = defaults.UNSEEN_DEVIATIONS * np.sqrt(position * (1 - position))
    worst = np.maximum(position, 1 - position)
    return replace(estimate, support=Support(estimate.support.unseen * np.minimum(plausible / worst, 1)))


@dataclass(frozen=True)
class Reference:
    """The plug-in's value, with what it takes to judge another estimator by it.

    The three intervals are stretched to the rate of false alarms. `sampling` has the plug-in's noise alone,
    `plausible` also allows for unseen contexts that are like the seen ones, and `worst` for any.
    """

    sampling: Answer
    plausible: Answer
    worst: Answer
    negligible: Array

    @classmethod
    def of(cls, estimates: Sequence[TermEstimate]) -> Reference:
        """From the plug-in's terms, with their draws."""
        query = estimates[0].grid.query
        level = 1 - defaults.CROSS_CHECK_FALSE_ALARMS / estimates[0].value.size
        negligible = []
        for estimate in estimates:
            position = _position(estimate)
            share = np.minimum(defaults.NEGLIGIBLE_GAP, defaults.NEGLIGIBLE_SHARE * np.minimum(position, 1 - position))
            negligible.append(share * _span([estimate.grid]))
        return cls(
            sampling=assemble([replace(estimate, support=Support()) for estimate in estimates], level),
            plausible=assemble([_with_plausible_unseen(estimate) for estimate in estimates], level),
            worst=assemble(estimates, level),
            negligible=combine_errors(query, [estimate.value for estimate in estimates], negligible),
        )

    def gap(self, other: Array) -> Array:
        """The distance from the plug-in's value to another."""
        return np.abs(other - self.sampling.value)

    def tolerance(self, other: Array, own_reach: Array | float = 0.0, shared_reach: Array | float = 0.0) -> Array:
        """The largest gap to another estimator's value that is no sign of a fault.

        The plug-in's noise, the effect of its unseen contexts and the other's `own_reach` are unlikely to be at
        their worst together, so they add in squares. An unsupported cell rules out only what its whole range does.

        `shared_reach` is the other's noise where it comes from the same rows, and so largely cancels in the gap.
        Hausman's test takes all its square off, which is right only for an efficient estimator. Here it is a part.
        """
        value = self.sampling.value
        noise = reach_towards(other, value, self.sampling)
        unseen = reach_towards(other, value, self.plausible) - noise
        left = 1 - defaults.SHARED_NOISE * np.minimum(np.nan_to_num(shared_reach / noise), 1) ** 2
        reach = np.hypot(noise * np.sqrt(left), unseen)
        reach = np.where(self.worst.unsupported, reach_towards(other, value, self.worst), reach)
        # An infinite reach can leave NaN, which must stay: nothing is then too far. The last term is for rounding.
        return np.maximum(np.hypot(reach, own_reach), np.nan_to_num(self.negligible)) + 1e-9


def possible_values(grids: Sequence[Grid], terms: Sequence[Array], shares: Sequence[Array]) -> Range:
    """Where the query's value could lie, if a share of each term's weight has no information."""
    ranges = []
    for grid, term, share in zip(grids, terms, shares, strict=True):
        shift = share * _span([grid])
        ranges.append(Range(np.clip(term - shift, *grid.limits), np.clip(term + shift, *grid.limits)))
    operator = grids[0].query.operator
    return combine_ranges(operator, *ranges) if operator else ranges[0]


def strays_from(exact: Array, exact_error: Array | float, query: Query, terms: Sequence[Sampled]) -> Array:
    """Where a sampler's terms are further from an exact value than their Monte Carlo error explains."""
    factor = deviations(defaults.SAMPLER_FALSE_ALARMS, exact.size)
    errors = [term.error(extra_events=factor**2 / 2) for term in terms]  # As in Agresti and Coull's interval.
    values = [term.value for term in terms]
    if query.operator == "/":
        # A / B = r is tested as A - r B = 0, which stays normal when B is small.
        above, below = values
        above_error, below_error = errors
        gap = above - exact * below
        error = np.sqrt(above_error**2 + (exact * below_error) ** 2 + (exact_error * below) ** 2)
    else:
        gap = query.combine(values) - exact
        error = np.hypot(combine_errors(query, values, errors), exact_error)
    return np.abs(gap) > factor * error + 1e-9


def look_different(first: Array, second: Array, grids: Sequence[Grid]) -> Array:
    """Where a reader would not say that two numbers agree, whatever their noise."""
    gap = np.abs(first - second)
    is_a_multiple = gap > (defaults.WIDE_FACTOR - 1) * np.minimum(np.abs(first), np.abs(second))
    operator = grids[0].query.operator
    if operator == "/":
        return (is_a_multiple | np.isinf(gap)) & (gap > defaults.WIDE_GAP)
    is_wide = gap > defaults.WIDE_GAP * _span(grids)
    if operator == "-" or grids[0].term.mean:  # These may be near 0 without being rare.
        return is_wide
    return is_wide | (is_a_multiple & (gap > defaults.NEGLIGIBLE_GAP))


def is_vague(answer: Answer, grids: Sequence[Grid]) -> Array:
    """Where an answer is unsupported, or its 95% interval is so wide that agreeing with it means little."""
    lower = np.asarray(answer.lower)
    upper = np.asarray(answer.upper)
    if answer.query.operator == "/":
        is_wide = np.isinf(lower) | np.isinf(upper) | ((lower >= 0) & (upper > defaults.VAGUE_FACTOR * lower))
    else:
        is_wide = upper - lower > defaults.VAGUE_WIDTH * _span(grids)
    return is_wide | np.asarray(answer.unsupported) | np.isnan(answer.value)
