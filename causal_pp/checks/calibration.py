"""Run estimators on simulated studies whose true answer is known, and measure how they do.

The measures and their Monte Carlo errors are the usual ones of a simulation study. `run_studies`
needs only a simulator and the true values, so the truth need not be a model of this package.
"""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from causal_pp import defaults, limits
from causal_pp.answers.answer import Result, json_number, number
from causal_pp.fitting.progress import is_parallel, progress_bar
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError
from causal_pp.text.charts import BLUE, PALE, Rows, make_chart
from causal_pp.text.display import Displayed, Part, Section, TextTable
from causal_pp.text.pictures import Picture

Simulator = Callable[[np.random.Generator], pd.DataFrame]
Estimator = Callable[[pd.DataFrame, int], Any]  # From rows and a seed to an answer, or to (value, lower, upper).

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


def _as_cells(name: str, given: Any, cells: int) -> Array | None:
    if given is None:
        return None
    try:
        values = np.asarray(given, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        raise CausalError(f"The estimator {name!r} must return numbers, and it gave {given!r}.") from None
    if len(values) != cells:
        raise CausalError(f"The estimator {name!r} gave {len(values)} numbers for a query with {cells} cells.")
    return np.where(np.abs(values) > defaults.AS_GOOD_AS_INFINITE, np.copysign(np.inf, values), values)


def _as_estimate(name: str, returned: Any, cells: int) -> Estimate:
    if isinstance(returned, Result):
        ends = (returned.lower, returned.upper)
        if returned.level is None and hasattr(returned, "value"):  # Bounds are a range at any level.
            ends = (None, None)
        returned = Estimate(getattr(returned, "value", None), *ends, returned.unsupported)
    elif not isinstance(returned, Estimate):
        if not isinstance(returned, tuple | list) or len(returned) != 3:
            raise CausalError(
                f"The estimator {name!r} must return (value, lower, upper) or an Answer, and it gave {returned!r}. "
                "Without an interval, return (value, None, None)."
            )
        returned = Estimate(returned[0], returned[1], returned[2], np.zeros(cells, dtype=bool))
    value, lower, upper = (_as_cells(name, part, cells) for part in returned[:3])
    if lower is not None and upper is not None and np.any(lower > upper):
        raise CausalError(f"The estimator {name!r} gave a lower end above its upper end. Return (value, lower, upper).")
    return Estimate(value, lower, upper, np.ravel(returned.unsupported))


def _one_study(
    simulate: Simulator, estimators: Mapping[str, Estimator], cells: int, seed: int, repeat: int
) -> dict[str, Attempt]:
    """Every estimator on one table. Its random numbers depend only on `seed` and `repeat`."""
    rng = np.random.default_rng([seed, repeat])
    rows = simulate(rng)
    estimators_seed = int(rng.integers(2**62))
    attempts = {}
    for name, estimator in estimators.items():
        own_rows = rows.copy()  # A user's function may change them.
        start = time.perf_counter()
        try:
            returned = estimator(own_rows, estimators_seed)
        except CausalError as refusal:
            attempts[name] = Attempt(str(refusal), time.perf_counter() - start)
        else:
            attempts[name] = Attempt(_as_estimate(name, returned, cells), time.perf_counter() - start)
    return attempts


def _mean(values: Array) -> float:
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
        found["unsupported"] = _mean(self.unsupported[:, cells])
        if self.value is not None:
            found |= _measure_errors(self.value[:, cells] - truth[cells])
        if self.lower is not None and self.upper is not None:
            found |= _measure_intervals(self.lower[:, cells], self.upper[:, cells], truth[cells])
        return found


def _measure_errors(errors: Array) -> dict[str, float]:
    """Bias, standard error and RMSE, from the finite entries of a (study, cell) array of value - truth."""
    is_finite = np.isfinite(errors)
    by_cell = [column[np.isfinite(column)] for column in errors.T]
    biases = np.array([_mean(column) for column in by_cell])
    spreads = np.array([_spread(column) for column in by_cell])
    error = math.sqrt(np.mean([_mean(column**2) for column in by_cell]))
    # The cells of one study err together, so the Monte Carlo error counts studies, and not cells.
    squared_errors = np.array([_mean(row[np.isfinite(row)] ** 2) for row in errors[is_finite.any(axis=1)]])
    return {
        # The signed biases of a distribution's cells always add up to zero.
        "bias": float(biases[0]) if len(biases) == 1 else _mean(np.abs(biases)),
        "bias_mc_error": float(np.mean([_mc_error(column) for column in by_cell])),
        "standard_error": math.sqrt(_mean(spreads**2)),
        "error": error,
        "error_mc_error": _mc_error(squared_errors) / (2 * error) if error else 0.0,  # By the delta method.
        "not_finite": _mean(~is_finite),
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
        "coverage": _mean(covers),
        "coverage_mc_error": _mc_error(covers.mean(axis=1)),
        "width": _mean(widths),
        "median_width": float(np.median(widths)) if widths.size else math.nan,
    }


def _figure(value: float, mc_error: float = math.nan, show: Callable[[float], str] = number) -> str:
    if math.isnan(value):
        return "-"
    if math.isinf(value):
        return "inf"
    # Studies that all agree show no spread, which does not make the figure exact.
    return f"{show(value)} ± {show(mc_error)}" if mc_error > 0 else show(value)


def _percent(share: float) -> str:
    return f"{share:.1%}"


def _printed(measures: Mapping[str, float]) -> list[str]:
    return [
        _figure(measures["bias"], measures["bias_mc_error"]),
        _figure(measures["standard_error"]),
        _figure(measures["error"]),
        _figure(measures["coverage"], measures["coverage_mc_error"], _percent),
        _figure(measures["width"]),
        _figure(measures["unsupported"], show=_percent),
        _figure(measures["refused"], show=_percent),
    ]


_HEADER = ("bias", "std. error", "RMSE", "coverage", "width", "unsupported", "refused")


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Displayed):
    """How each estimator did on simulated studies.

    `truth` has the axis (cell,), and `cells` labels it, or is None for a single quantity. `runs`
    holds every estimator's answers, and `skipped` why a usual estimator was left out. `level` is
    the intervals' stated level.
    """

    title: str
    truth: Array
    runs: Mapping[str, Runs]
    repeats: int
    level: float | None
    cells: pd.Index | None = None
    skipped: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @cached_property
    def _defined(self) -> list[int]:
        """The cells whose true value is a finite number."""
        return np.flatnonzero(np.isfinite(self.truth)).tolist()

    @cached_property
    def _summary(self) -> dict[str, dict[str, float]]:
        return {name: runs.measure(self.truth, self._defined) for name, runs in self.runs.items()}

    def _in_cell(self, name: str, cell: int) -> dict[str, float]:
        return self.runs[name].measure(self.truth, [cell] if np.isfinite(self.truth[cell]) else [])

    def _labels(self, cell: int) -> dict[str, Any]:
        if self.cells is None:
            return {}
        labels = self.cells[cell] if self.cells.nlevels > 1 else (self.cells[cell],)
        return dict(zip(self.cells.names, labels, strict=True))

    def to_pandas(self, by_cell: bool = False) -> pd.DataFrame:
        """One row for each estimator, and one column for each measure.

        `bias` is the mean of value - truth, `standard_error` the values' standard deviation, and
        `error` their root mean squared error. These three use the finite values, and `not_finite`
        is the share of the others. `coverage` is the share of intervals that hold the truth, and
        `width` their mean width. `unsupported` is the share of answers so marked, which count in
        every measure. `refused` is the share of studies without an answer, which count in no other.
        A column that ends in `mc_error` is a Monte Carlo standard error.

        Over several cells, `bias` is the mean of their absolute biases, `standard_error` and
        `error` are root mean squares, and the rest are pooled.

        Parameters
        ----------
        by_cell
            Whether to give a row for each estimator and cell, with the cell's `truth`.
        """
        if not by_cell:
            return pd.DataFrame.from_dict(self._summary, orient="index").rename_axis("estimator")
        frames = {}
        for name in self.runs:
            rows = [{"truth": truth, **self._in_cell(name, cell)} for cell, truth in enumerate(self.truth)]
            frames[name] = pd.DataFrame(rows, index=self.cells)
        frame = pd.concat(frames, names=["estimator"])
        return frame.droplevel(1) if self.cells is None else frame

    def to_dict(self) -> dict[str, Any]:
        """The calibration as plain values, for JSON. What is not finite is null."""

        def plain(figures: Mapping[str, Any]) -> dict[str, Any]:
            return {key: json_number(figure) for key, figure in figures.items()}

        cells = []
        for cell, truth in enumerate(self.truth):
            measures = {name: plain(self._in_cell(name, cell)) for name in self.runs}
            cells.append({"labels": plain(self._labels(cell)), "truth": json_number(truth), "estimators": measures})
        return {
            "title": self.title,
            "repeats": self.repeats,
            "interval": self.level,
            "estimators": {name: plain(measures) for name, measures in self._summary.items()},
            "cells": cells,
            "skipped": dict(self.skipped),
            "notes": self._remarks(),
        }

    def plot(self) -> Picture:
        """A chart of how far the estimates fall from the truth, with a row for each estimator and cell."""
        shown = self._defined[: max(limits.CELLS_CHARTED // len(self.runs), 1)]
        names, spans, margins = [], [], []
        for cell in shown:
            place = "".join(f"{axis}={label}, " for axis, label in self._labels(cell).items())
            for name, runs in self.runs.items():
                names.append(place + name)
                margins.append(_margin(self._in_cell(name, cell)))
                spans.append(_span(runs, cell, self.truth[cell]))
        columns = _Span(*np.array(spans).T)

        def draw(axes: Any) -> None:
            rows = Rows(axes, names)
            rows.reference(0)
            rows.bars(columns.lower, columns.upper, "median ends of the interval", color=PALE, linewidth=10)
            rows.bars(columns.least, columns.most, "middle 95% of estimates", color=BLUE, linewidth=1.5)
            rows.points(columns.bias, "o", color=BLUE, label="mean estimate")
            for row, text in enumerate(margins):
                axes.text(1.02, row, text, transform=axes.get_yaxis_transform(), verticalalignment="center")
            cut = f", in the first {len(shown)} of {len(self._defined):,} cells" if shown != self._defined else ""
            axes.set_xlabel(f"estimate - truth{cut}")

        return make_chart(self.title, 1.6 + 0.3 * len(names), draw)

    def _remarks(self) -> list[str]:
        remarks = list(self.notes)
        if undefined := len(self.truth) - len(self._defined):
            remarks.append(f"The truth is infinite or undefined in {undefined} of the cells, which are left out.")
        for name, runs in self.runs.items():
            measures = self._summary[name]
            if runs.refusals:
                reason = Counter(runs.refusals).most_common(1)[0][0]
                remarks.append(f"{name} refused {len(runs.refusals)} of {self.repeats} studies, most often: {reason}")
            if measures["not_finite"] > 0:
                remarks.append(
                    f"{name} gave an infinite or undefined value in {_percent(measures['not_finite'])} of its answers. "
                    "Its bias and errors leave those out, and so flatter it."
                )
            if math.isinf(measures["width"]):
                median = _figure(measures["median_width"])
                remarks.append(f"{name} gave some infinite intervals. Its median width is {median}.")
        remarks += [f"{name} is left out, because {reason}." for name, reason in self.skipped.items()]
        return remarks

    def _table_of_cells(self) -> TextTable:
        assert self.cells is not None
        rows = []
        for cell in self._defined[: max(limits.ROWS_SHOWN // len(self.runs), 1)]:
            labels = [*map(str, self._labels(cell).values()), number(self.truth[cell])]
            rows += [[*labels, name, *_printed(self._in_cell(name, cell))[:-1]] for name in self.runs]
        header = [*self.cells.names, "truth", "estimator", *_HEADER[:-1]]
        return TextTable(header, rows, omitted=len(self._defined) * len(self.runs) - len(rows))

    def sections(self) -> list[Section]:
        if len(self._defined) == 1:
            legend = f"The truth is {number(self.truth[self._defined[0]])}."
        else:
            legend = f"These are means over {len(self._defined):,} cells, and the bias is the mean absolute one."
        if self.level:
            legend += f" Coverage should be {100 * self.level:g}%."
        rows = [[name, *_printed(measures)] for name, measures in self._summary.items()]
        parts: list[Part] = [TextTable(["estimator", *_HEADER], rows), f"{legend} ± is the Monte Carlo error."]
        sections = [Section(self.title, parts + list(self._remarks()))]
        if self.cells is not None:
            sections.append(Section("Each cell", [self._table_of_cells()]))
        return sections


def _margin(measures: Mapping[str, float]) -> str:
    """What the chart says beside a row: the coverage, and the share of answers that it cannot show."""
    words = [] if math.isnan(measures["coverage"]) else [f"covers {measures['coverage']:.0%}"]
    for measure in ("not_finite", "refused"):
        if measures[measure] > 0:
            words.append(f"{measures[measure]:.0%} {measure.replace('_', ' ')}")
    return ", ".join(words)


class _Span(NamedTuple):
    """What the chart shows of one estimator in one cell, as distances from the truth."""

    bias: float
    least: float
    most: float
    lower: float
    upper: float


def _span(runs: Runs, cell: int, truth: float) -> _Span:
    def quantile(values: Array | None, share: float) -> float:
        if values is None or np.isnan(values[:, cell]).all():
            return math.nan
        return float(np.nanquantile(values[:, cell], share, method="nearest")) - truth

    bias = math.nan
    if runs.value is not None:
        bias = _mean(runs.value[np.isfinite(runs.value[:, cell]), cell]) - truth
    middle = quantile(runs.value, 0.025), quantile(runs.value, 0.975)
    return _Span(bias, *middle, quantile(runs.lower, 0.5), quantile(runs.upper, 0.5))


def run_studies(
    simulate: Simulator,
    truth: Any,
    estimators: Mapping[str, Estimator],
    repeats: int,
    seed: int = 0,
    level: float | None = 0.95,
    progress: bool | None = None,
) -> Calibration:
    """Simulate studies, and run every estimator on each. `joblib.parallel_config` says where they run.

    Parameters
    ----------
    simulate
        Draws one study's table with the generator that it is given.
    truth
        The true value, or an array of them in the order of the estimators' cells.
    estimators
        By name. One that raises a `CausalError` has refused that study. Any other error ends the run.
    repeats, seed
        How many studies, and the seed of them all. A longer run begins with the studies of a shorter one.
    level
        The level that the estimators' intervals claim.
    progress
        Whether a long run shows a bar. By default it does on a terminal and in a notebook.
    """
    truth = np.array(truth, dtype=np.float64).ravel()
    jobs = [(simulate, estimators, len(truth), seed, repeat) for repeat in range(repeats)]
    if is_parallel():
        studies = joblib.Parallel()(joblib.delayed(_one_study)(*job) for job in jobs)
    else:
        studies = []
        with progress_bar("Calibrating", repeats, "study", progress) as (done, _):
            for job in jobs:
                studies.append(_one_study(*job))
                if done:
                    done()
    runs = {name: Runs.gather([study[name] for study in studies], len(truth)) for name in estimators}
    return Calibration(f"{repeats:,} simulated studies", truth, runs, repeats, level)
