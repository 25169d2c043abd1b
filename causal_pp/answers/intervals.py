"""From each term's value, draws and support to one answer with its interval."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from causal_pp import defaults
from causal_pp.answers.answer import Answer, exposed
from causal_pp.answers.cells import Grid
from causal_pp.inference.counts import Array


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
    """

    grid: Grid
    value: Array
    draws: Array | None = None
    support: Support = NO_DATA
    members: Array | None = None
    renormalised: bool = False
    standard_error: Array | None = None


def quantile_factor(level: float, draws: int) -> float:
    """How many standard deviations reach the interval's end, when so few draws measure them."""
    return float(special.stdtrit(draws - 1, (1 + level) / 2))


def _bounded_interval(draws: Array, value: Array, level: float, limits: tuple[float, float]) -> tuple[Array, Array]:
    """The central interval of the beta distribution with the draws' mean and variance.

    Two moments are steady from a few dozen draws, where the draws' own tails are not. The prior pulls
    the draws away from the value, so the interval also holds the one centred on the value.
    """
    low, span = limits[0], (limits[1] - limits[0]) or 1.0
    scaled = (draws - low) / span
    mean, variance = scaled.mean(0).clip(1e-300, 1 - 1e-16), scaled.var(0, ddof=1)
    tail = special.ndtr(-quantile_factor(level, len(draws)))
    strength = (mean * (1 - mean) / np.maximum(variance, 1e-300) - 1).clip(0.05, 1e14)
    own = np.clip((value - low) / span, 1e-300, 1 - 1e-16)
    centres = ((tail, np.fmin(mean, own)), (1 - tail, np.fmax(mean, own)))
    ends = (special.betaincinv(centre * strength, (1 - centre) * strength, p) for p, centre in centres)
    lower, upper = (low + span * np.where(variance > 1e-26, end, mean) for end in ends)
    return lower, upper


def _ratio_interval(above: Array, below: Array, level: float) -> tuple[Array, Array]:
    ratios = above / below
    quantiles = np.quantile(ratios, [(1 - level) / 2, (1 + level) / 2], axis=0)
    logs = np.log(np.abs(ratios))
    reach = quantile_factor(level, len(ratios)) * logs.std(0, ddof=1)
    is_positive = np.all((ratios > 0) & np.isfinite(ratios), axis=0)
    lower = np.where(is_positive, np.exp(logs.mean(0) - reach), quantiles[0])
    upper = np.where(is_positive, np.exp(logs.mean(0) + reach), quantiles[1])
    return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)


def combine_ranges(operator: str, first: Sequence[Array], second: Sequence[Array]) -> tuple[Array, Array]:
    """Interval arithmetic for a difference or a ratio."""
    if operator == "-":
        return first[0] - second[1], first[1] - second[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        corners = np.array([np.divide(a, b) for a in first for b in second])
    is_unbounded = (second[0] <= 0) & (second[1] >= 0)
    signed = (first[0] < 0) | (second[0] < 0)
    lower = np.where(
        is_unbounded & signed, -np.inf, np.nan_to_num(np.fmin.reduce(corners), posinf=np.inf, neginf=-np.inf)
    )
    return lower, np.where(is_unbounded, np.inf, np.fmax.reduce(corners))


def _stretched(ends: Array, others: Sequence[Array], where: Array) -> Array:
    """A (lower, upper) pair, extended in some cells to hold another."""
    return np.where(where, [np.minimum(ends[0], others[0]), np.maximum(ends[1], others[1])], ends)


def _term_ranges(estimate: TermEstimate, level: float | None) -> tuple[Array, Array, Array]:
    """A term's (lower, upper) from its draws, the same allowing for unseen contexts, and its flags."""
    value, (low, high) = estimate.value, estimate.grid.limits
    unseen, ends = np.broadcast_to(estimate.support.unseen, value.shape), np.array([value, value])
    flagged = unseen > defaults.MOST_UNSEEN
    if estimate.support is NO_DATA:
        return ends, ends, flagged
    if level and estimate.draws is not None:
        ends = np.array(_bounded_interval(estimate.draws, value, level, (low, high)))
    if estimate.renormalised:
        widened = (1 - unseen) * ends + [unseen * low, unseen * high]
    else:
        widened = _stretched(ends, [value - unseen * (high - low), value + unseen * (high - low)], flagged)
    spread = estimate.members if estimate.draws is None else estimate.draws
    if estimate.support.structural and spread is not None and len(spread) > 1:
        usual = _bounded_interval(spread, value, 0.95, (low, high))
        too_wide = usual[1] - usual[0] > defaults.WIDEST_STRUCTURAL * (high - low)
        widened, flagged = _stretched(widened, usual, too_wide), flagged | too_wide
    return ends, np.clip(widened, low, high), flagged


def _contrast_range(
    estimates: Sequence[TermEstimate], ranges: Sequence[tuple[Array, ...]], value: Array, level: float | None
) -> tuple[Array, Array]:
    """The interval of the contrast's own draws, widened as much as unseen contexts widen its terms."""
    first, second = estimates
    operator = first.grid.query.operator
    assert operator is not None
    lower = upper = value
    if level and first.draws is not None and second.draws is not None:
        if operator == "/":
            lower, upper = _ratio_interval(first.draws, second.draws, level)
        else:
            limits = (first.grid.limits[0] - second.grid.limits[1], first.grid.limits[1] - second.grid.limits[0])
            lower, upper = _bounded_interval(first.draws - second.draws, value, level, limits)
    plain, widened = (combine_ranges(operator, list(ranges[0][n]), list(ranges[1][n])) for n in (0, 1))
    down, up = (np.nan_to_num(gap, posinf=np.inf).clip(0) for gap in (plain[0] - widened[0], widened[1] - plain[1]))
    return np.fmax(lower - down, np.fmin(lower, widened[0])), np.fmin(upper + up, np.fmax(upper, widened[1]))


def assemble(estimates: Sequence[TermEstimate], level: float | None, notes: Sequence[str] = ()) -> Answer:
    """The answer to a query, from its one or two terms."""
    first, last = estimates[0], estimates[-1]
    query, domains = first.grid.query, first.grid.domains
    level = None if first.draws is None else level
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ranges = [_term_ranges(estimate, level) for estimate in estimates]
        value, (lower, upper) = query.combine([estimate.value for estimate in estimates]), ranges[0][1]
        if query.operator:
            lower, upper = _contrast_range(estimates, ranges, value, level)
        errors = [e.standard_error for e in estimates if e.standard_error is not None]
        error = np.sqrt(sum(np.square(e) for e in errors)) if errors else None
        if error is not None and query.operator == "/":
            error = error * np.maximum(1, np.abs(value)) / np.abs(last.value)
    unsupported = np.any([flags for *_, flags in ranges], axis=0)
    shown = unsupported | bool(level)
    if error is not None:
        notes = [
            *notes,
            f"Too wide for exact elimination, so it was sampled: the standard error is up to {np.max(error):.2g}.",
        ]
    return Answer(
        query=query,
        axes={name: domains[variable] for name, variable in query.axes.items()},
        value=exposed(np.asarray(value, dtype=np.float64)),
        lower=exposed(np.where(shown, np.fmin(lower, value), np.nan)),
        upper=exposed(np.where(shown, np.fmax(upper, value), np.nan)),
        unsupported=exposed(np.asarray(unsupported)),
        unseen=exposed(np.max([np.broadcast_to(e.support.unseen, np.shape(value)) for e in estimates], axis=0)),
        contexts=tuple(dict.fromkeys(context for e in estimates for context in e.support.contexts)),
        standard_error=None if error is None else exposed(np.asarray(error)),
        level=level,
        notes=tuple(notes),
    )
