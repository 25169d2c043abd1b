"""How well an estimator did on simulated studies: its bias, its error, and its intervals' coverage and width.

The measures and their Monte Carlo errors are the usual ones of a simulation study.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causal_pp import defaults
from causal_pp.inference.counts import Array

MEASURES = (
    "bias",
    "bias_mc_error",
    "standard_error",
    "error",
    "error_mc_error",
    "coverage",
    "coverage_mc_error",
    "width",
    "median_width",
    "unsupported",
    "not_finite",
    "refused",
)


class Estimate(NamedTuple):
    """One estimator's answer in one study. Arrays have the axis (cell,), and None is what it does not give."""

    value: Array | None
    lower: Array | None
    upper: Array | None
    unsupported: Array


class Attempt(NamedTuple):
    """An estimate, or the reason why it was refused, and the time that either took."""

    outcome: Estimate | str
    seconds: float


def mean_or_nan(values: Array) -> float:
    """The mean, which is NaN for no values."""
    return float(values.mean()) if values.size else math.nan


def _spread(values: Array) -> float:
    return float(values.std(ddof=1)) if values.size > 1 else math.nan


def _mc_error(values: Array) -> float:
    """The Monte Carlo error of a mean over independent studies."""
    return _spread(values) / math.sqrt(max(values.size, 1))


def _stacked(parts: Sequence[Array | None], cells: int) -> Array | None:
    """A (study, cell) array, or None if no study gave one."""
    if all(part is None for part in parts):
        return None
    return np.array([np.full(cells, np.nan) if part is None else part for part in parts])


@dataclass(frozen=True, eq=False)
class Runs:
    """One estimator's answers. Arrays have the axes (answered study, cell), and None is what it never gives.

    `refusals` has the message from each other study, and `seconds` is the mean time of a study.
    """

    value: Array | None
    lower: Array | None
    upper: Array | None
    unsupported: Array
    refusals: tuple[str, ...]
    seconds: float

    @classmethod
    def gather(cls, attempts: Sequence[Attempt], cells: int) -> Runs:
        """Stack an estimator's attempts."""
        estimates = [attempt.outcome for attempt in attempts if isinstance(attempt.outcome, Estimate)]
        return cls(
            value=_stacked([estimate.value for estimate in estimates], cells),
            lower=_stacked([estimate.lower for estimate in estimates], cells),
            upper=_stacked([estimate.upper for estimate in estimates], cells),
            unsupported=np.array([estimate.unsupported for estimate in estimates], dtype=bool).reshape(-1, cells),
            refusals=tuple(attempt.outcome for attempt in attempts if isinstance(attempt.outcome, str)),
            seconds=float(np.mean([attempt.seconds for attempt in attempts])),
        )

    def measure(self, truth: Array, cells: Sequence[int]) -> dict[str, float]:
        """The `MEASURES` over some cells of the (cell,) truth. One that cannot be had is NaN."""
        found = dict.fromkeys(MEASURES, math.nan)
        found["refused"] = len(self.refusals) / (len(self.refusals) + len(self.unsupported))
        if not len(cells):
            return found
        found["unsupported"] = mean_or_nan(self.unsupported[:, cells])
        if self.value is not None:
            found |= _measure_errors(self.value[:, cells] - truth[cells])
        if self.lower is not None and self.upper is not None:
            found |= _measure_intervals(self.lower[:, cells], self.upper[:, cells], truth[cells])
        return found


def _measure_errors(errors: Array) -> dict[str, float]:
    """Bias, standard error and RMSE, from the finite entries of a (study, cell) array of value - truth."""
    is_finite = np.isfinite(errors)
    by_cell = [column[np.isfinite(column)] for column in errors.T]
    biases = np.array([mean_or_nan(column) for column in by_cell])
    spreads = np.array([_spread(column) for column in by_cell])
    error = math.sqrt(np.mean([mean_or_nan(column**2) for column in by_cell]))
    # The cells of one study err together, so the Monte Carlo error counts studies, and not cells.
    squared_errors = np.array([mean_or_nan(row[np.isfinite(row)] ** 2) for row in errors[is_finite.any(axis=1)]])
    return {
        # The signed biases of a distribution's cells always add up to zero.
        "bias": float(biases[0]) if len(biases) == 1 else mean_or_nan(np.abs(biases)),
        "bias_mc_error": float(np.mean([_mc_error(column) for column in by_cell])),
        "standard_error": math.sqrt(mean_or_nan(spreads**2)),
        "error": error,
        "error_mc_error": _mc_error(squared_errors) / (2 * error) if error else 0.0,  # By the delta method.
        "not_finite": mean_or_nan(~is_finite),
    }


def _measure_intervals(lower: Array, upper: Array, truth: Array) -> dict[str, float]:
    """Coverage and width, from (study, cell) ends. An interval with a NaN end covers nothing, and has no width."""
    slack = defaults.COVERAGE_ROUNDING * np.abs(truth)
    covers = (lower <= truth + slack) & (truth - slack <= upper)
    is_defined = ~np.isnan(lower) & ~np.isnan(upper)
    with np.errstate(invalid="ignore"):
        widths = (upper - lower)[is_defined]
    widths[np.isnan(widths)] = math.inf  # Both ends are infinite.
    return {
        "coverage": mean_or_nan(covers),
        "coverage_mc_error": _mc_error(covers.mean(axis=1)),
        "width": mean_or_nan(widths),
        "median_width": float(np.median(widths)) if widths.size else math.nan,
    }
