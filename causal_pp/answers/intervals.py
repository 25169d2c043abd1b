"""From each term's value, draws and support to one answer with its interval.

A 95% interval is meant to hold the true value in at least 95% of studies, for one cell at a time, and
whatever happens in the contexts about which the data say nothing. Every estimator makes it here:

1. Sampling noise. The estimator redraws each term many times, from a posterior or a bootstrap. The
   interval is the central one of the beta distribution with the draws' mean and variance. Two moments
   are steady from a few dozen draws, where the draws' own tails are not, and a beta keeps the skew of
   a small risk. The two terms of a contrast are paired draw by draw.
2. Contexts without information. If they carry a share u of a term's weight, the term could be off by
   u times the outcome's range, and the interval moves out by that. A contrast moves as far as its terms do.
3. Support. A cell is `unsupported` where the second step leaves no single number worth reporting.

Arrays have the axes of the answer, unless they say otherwise.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from causal_pp import defaults
from causal_pp.answers.answer import Answer, exposed
from causal_pp.answers.cells import Grid
from causal_pp.data.labels import Domain
from causal_pp.identification.query import Query
from causal_pp.inference.counts import Array

_TINY = 1e-300
_ALMOST_ONE = 1 - 1e-16


@dataclass(frozen=True)
class Support:
    """For each cell, the share of its weight on contexts that no row shows, and the heaviest of those.

    `structural` says that some contexts were too long to judge by rows.
    """

    unseen: Array = field(default_factory=lambda: np.zeros(()))
    contexts: tuple[str, ...] = ()
    structural: bool = False


NO_DATA = Support()  # Of a model that is given as the truth.


@dataclass(frozen=True)
class TermEstimate:
    """One term of a query, over the answer's axes. Draws and members have a leading axis.

    `renormalised` says that the value covers only the seen contexts, and does not extrapolate.
    `standard_error` is that of a value which was sampled.
    """

    grid: Grid
    value: Array
    draws: Array | None = None
    support: Support = NO_DATA
    members: Array | None = None
    renormalised: bool = False
    standard_error: Array | None = None


class Range(NamedTuple):
    """The two ends of an interval in each cell."""

    lower: Array
    upper: Array

    def holding(self, other: Range) -> Range:
        """The least range that holds both. An end that is NaN is ignored."""
        return Range(np.fmin(self.lower, other.lower), np.fmax(self.upper, other.upper))

    def within(self, other: Range) -> Range:
        """The part that lies inside the other. An end that is NaN is ignored."""
        return Range(np.fmax(self.lower, other.lower), np.fmin(self.upper, other.upper))

    def replaced(self, where: Array, other: Range) -> Range:
        """The same range, but the other in some cells."""
        return Range(np.where(where, other.lower, self.lower), np.where(where, other.upper, self.upper))


@dataclass(frozen=True)
class _TermRanges:
    """A term's interval from sampling noise alone, the same allowing for what the data do not show, and its flags."""

    sampling: Range
    widened: Range
    unsupported: Array


def quantile_factor(level: float, draws: int) -> float:
    """How many standard deviations reach the interval's end, when so few draws measure them."""
    return float(special.stdtrit(draws - 1, (1 + level) / 2))


def _beta_interval(draws: Array, value: Array, level: float) -> Range:
    """The interval of a quantity between 0 and 1, from its (draw, *answer) draws.

    A Beta(m s, (1 - m) s) has the mean m and the variance m (1 - m) / (s + 1), which gives its strength s.
    A prior pulls the draws away from the value, so each end takes as m whichever of the draws' mean and the
    value lies further out. For 3 events in 40 rows, the upper end is Jeffreys', and the lower a little below his.
    """
    mean = draws.mean(0).clip(_TINY, _ALMOST_ONE)
    variance = draws.var(0, ddof=1)
    strength = (mean * (1 - mean) / np.maximum(variance, _TINY) - 1).clip(0.05, 1e14)
    tail = special.ndtr(-quantile_factor(level, len(draws)))
    value = np.clip(value, _TINY, _ALMOST_ONE)

    def quantile(centre: Array, probability: float) -> Array:
        end = special.betaincinv(centre * strength, (1 - centre) * strength, probability)
        return np.where(variance > 1e-26, end, mean)

    return Range(quantile(np.fmin(mean, value), tail), quantile(np.fmax(mean, value), 1 - tail))


def _bounded_interval(draws: Array, value: Array, level: float, low: float, high: float) -> Range:
    """The beta interval of a quantity between `low` and `high`."""
    span = (high - low) or 1.0
    scaled = _beta_interval((draws - low) / span, (value - low) / span, level)
    return Range(low + span * scaled.lower, low + span * scaled.upper)


def _positive_ratio_interval(above: Array, below: Array, value: Array, level: float) -> Range:
    """The interval of A / B, from the (draw, *answer) draws of two terms that are never negative.

    The draws of a small risk are nearly gamma distributed, and A / (A + c B) is a beta variable if the two
    gammas have one scale, which is their variance over their mean. So c makes the scales agree, and the ends t
    of the beta interval go back through A / B = c t / (1 - t). With few events this is the interval for two
    Poisson counts, and with many it is Katz's.
    """

    def scale(draws: Array) -> Array:
        mean = np.maximum(draws.mean(0), 1e-100)
        # A term that hardly varies would push the share to within rounding of 0 or 1.
        return np.maximum(draws.var(0) / mean, 1e-8 * mean)

    factor = scale(above) / scale(below)
    shares = above / np.maximum(above + factor * below, _TINY)
    own_share = 1 / (1 + factor / value)
    share = _beta_interval(shares, own_share, level)
    upper = np.where(share.upper < _ALMOST_ONE, factor * share.upper / (1 - share.upper), np.inf)
    interval = Range(factor * share.lower / (1 - share.lower), upper)
    return interval.replaced(np.isnan(value), Range(np.zeros(()), np.array(np.inf)))  # 0 / 0 could be anything.


def _fieller_interval(above: Array, below: Array, level: float) -> Range:
    """Fieller's interval of A / B: the r for which A - r B could be 0. It is unbounded if B could be 0."""
    squared_factor = quantile_factor(level, len(above)) ** 2

    def moment(first: Array, second: Array) -> Array:
        covariance = ((first - first.mean(0)) * (second - second.mean(0))).sum(0) / (len(first) - 1)
        return first.mean(0) * second.mean(0) - squared_factor * covariance

    leading = moment(below, below)
    middle = moment(above, below)
    root = np.sqrt(np.maximum(middle**2 - leading * moment(above, above), 0))
    interval = Range((middle - root) / leading, (middle + root) / leading)
    return interval.replaced(leading <= 0, Range(np.array(-np.inf), np.array(np.inf)))


def _ratio_interval(above: Array, below: Array, value: Array, level: float) -> Range:
    is_signed = np.any((above < 0) | (below < 0), axis=0)
    positive = _positive_ratio_interval(above, below, value, level)
    return positive.replaced(is_signed, _fieller_interval(above, below, level))


def combine_ranges(operator: str, first: Sequence[Array], second: Sequence[Array]) -> Range:
    """Interval arithmetic for a difference or a ratio of two (lower, upper) pairs."""
    first, second = Range(*first), Range(*second)
    if operator == "-":
        return Range(first.lower - second.upper, first.upper - second.lower)
    with np.errstate(divide="ignore", invalid="ignore"):
        corners = [np.divide(end, second.lower) for end in first] + [np.divide(end, second.upper) for end in first]
    is_unbounded = (second.lower <= 0) & (second.upper >= 0)
    is_signed = (first.lower < 0) | (second.lower < 0)
    least = np.nan_to_num(np.fmin.reduce(corners), posinf=np.inf, neginf=-np.inf)
    return Range(
        np.where(is_unbounded & is_signed, -np.inf, least), np.where(is_unbounded, np.inf, np.fmax.reduce(corners))
    )


def combine_errors(query: Query, values: Sequence[Array], errors: Sequence[Array]) -> Array:
    """The standard error of a query's value, from its terms' values and their independent errors."""
    if query.operator is None:
        (error,) = errors
        return error
    if query.operator == "-":
        return np.hypot(*errors)
    above, below = values
    above_error, below_error = errors
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.hypot(above_error, below_error * above / below) / np.abs(below)


def _constant_outcomes(estimate: TermEstimate) -> list[Domain]:
    """The term's outcomes, if the rows show a single state of each, and the user has not said that there is one."""
    domains = [estimate.grid.domains[event.variable] for event in estimate.grid.term.outcomes]
    if estimate.support is NO_DATA or any(len(domain) > 1 or domain.ordered for domain in domains):
        return []
    return domains


def _allowing_for_unseen(estimate: TermEstimate, sampling: Range, unseen: Array) -> Range:
    low, high = estimate.grid.limits
    if estimate.renormalised:
        # The seen contexts keep their share of the weight, and the rest lies at either extreme.
        return Range((1 - unseen) * sampling.lower + unseen * low, (1 - unseen) * sampling.upper + unseen * high)
    # The value holds a guess for the unseen contexts, which may be wrong by the outcome's whole range.
    shift = unseen * (high - low)
    return Range((sampling.lower - shift).clip(low, high), (sampling.upper + shift).clip(low, high))


def _term_ranges(estimate: TermEstimate, level: float | None) -> _TermRanges:
    value = estimate.value
    low, high = estimate.grid.limits
    sampling = Range(value, value)
    if estimate.support is NO_DATA:
        return _TermRanges(sampling, sampling, np.zeros(value.shape, dtype=bool))
    if _constant_outcomes(estimate):
        ends = (-np.inf, np.inf) if estimate.grid.term.mean else (low, high)
        anything = Range(*(np.full(value.shape, end) for end in ends))
        return _TermRanges(sampling, anything, np.ones(value.shape, dtype=bool))

    if level and estimate.draws is not None:
        sampling = sampling.holding(_bounded_interval(estimate.draws, value, level, low, high))
    unseen = np.broadcast_to(estimate.support.unseen, value.shape)
    widened = _allowing_for_unseen(estimate, sampling, unseen)
    unsupported = unseen > defaults.MOST_UNSEEN
    if estimate.grid.query.operator == "/":
        # A ratio follows relative changes, so even a small share can swamp a small term.
        unsupported = unsupported | (unseen * (high - low) > np.abs(value))

    spread = estimate.members if estimate.draws is None else estimate.draws
    if estimate.support.structural and spread is not None and len(spread) > 1:
        usual = _bounded_interval(spread, value, 0.95, low, high)
        too_wide = usual.upper - usual.lower > defaults.WIDEST_STRUCTURAL * (high - low)
        widened = widened.replaced(too_wide, widened.holding(usual))
        unsupported = unsupported | too_wide
    return _TermRanges(sampling, widened, unsupported)


def _contrast_interval(first: TermEstimate, second: TermEstimate, value: Array, level: float | None) -> Range:
    """The interval of a difference or a ratio from sampling noise alone."""
    point = Range(value, value)
    if not level or first.draws is None or second.draws is None:
        return point
    if first.grid.query.operator == "/":
        return point.holding(_ratio_interval(first.draws, second.draws, value, level))
    first_low, first_high = first.grid.limits
    second_low, second_high = second.grid.limits
    differences = first.draws - second.draws
    return point.holding(_bounded_interval(differences, value, level, first_low - second_high, first_high - second_low))


def _widened_contrast(operator: str, sampling: Range, first: _TermRanges, second: _TermRanges) -> Range:
    """Move a contrast's ends as far as its terms' ends were moved: by the same amounts, or factors for a ratio.

    Interval arithmetic alone would also put both terms' sampling noise at its worst, however little is unseen.
    """
    before = combine_ranges(operator, first.sampling, second.sampling)
    after = combine_ranges(operator, first.widened, second.widened)
    moved = Range(sampling.lower + (after.lower - before.lower), sampling.upper + (after.upper - before.upper))
    if operator == "/":
        scaled = Range(sampling.lower * (after.lower / before.lower), sampling.upper * (after.upper / before.upper))
        moved = moved.replaced(after.lower >= 0, scaled)
    # An end that stayed is kept as it is, even if it is 0 or infinite.
    lower = np.where(after.lower == before.lower, sampling.lower, moved.lower)
    upper = np.where(after.upper == before.upper, sampling.upper, moved.upper)
    return Range(lower, upper).within(after.holding(sampling))


def _sampling_error(query: Query, estimates: Sequence[TermEstimate]) -> Array | None:
    """The standard error of the query's value, if some term was sampled."""
    if all(estimate.standard_error is None for estimate in estimates):
        return None
    errors = [np.zeros(()) if estimate.standard_error is None else estimate.standard_error for estimate in estimates]
    return np.asarray(combine_errors(query, [estimate.value for estimate in estimates], errors))


def assemble(estimates: Sequence[TermEstimate], level: float | None, notes: Sequence[str] = ()) -> Answer:
    """The answer to a query, from its terms.

    Parameters
    ----------
    estimates
        The query's one term, or the two of a difference or a ratio.
    level
        The interval's level. With None, or without draws, only the unsupported cells get a range.
    notes
        Sentences to print under the answer.
    """
    grid = estimates[0].grid
    query = grid.query
    if estimates[0].draws is None:
        level = None
    value = np.asarray(query.combine([estimate.value for estimate in estimates]), dtype=np.float64)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        terms = [_term_ranges(estimate, level) for estimate in estimates]
        if query.operator:
            first, second = estimates
            interval = _widened_contrast(query.operator, _contrast_interval(first, second, value, level), *terms)
        else:
            interval = terms[0].widened
    interval = interval.holding(Range(value, value))
    unsupported = np.any([term.unsupported for term in terms], axis=0)
    if not level:
        interval = interval.replaced(~unsupported, Range(np.array(np.nan), np.array(np.nan)))

    notes = list(notes)
    contexts: list[str] = []
    unseen = np.zeros(value.shape)
    for estimate in estimates:
        contexts += estimate.support.contexts
        unseen = np.maximum(unseen, estimate.support.unseen)
        for domain in _constant_outcomes(estimate):
            (label,) = domain.labels
            contexts.append(f"{domain.name} in any state but {label}")
            unseen = np.ones(value.shape)
            notes.append(
                f"Every row has {domain.name}={label}, so its other states are unknown. "
                f"Declare its states, as in states={{{domain.name!r}: [{label!r}, ...]}}."
            )
    error = _sampling_error(query, estimates)
    if error is not None:
        notes.append(
            f"Too wide for exact elimination, so it was sampled: the standard error is up to {np.max(error):.2g}."
        )
    return Answer(
        query=query,
        axes={name: grid.domains[variable] for name, variable in query.axes.items()},
        value=exposed(value),
        lower=exposed(np.asarray(interval.lower)),
        upper=exposed(np.asarray(interval.upper)),
        unsupported=exposed(np.asarray(unsupported)),
        unseen=exposed(np.asarray(unseen)),
        contexts=tuple(dict.fromkeys(contexts)),
        standard_error=None if error is None else exposed(error),
        level=level,
        notes=tuple(dict.fromkeys(notes)),
    )
