"""`Calibration`: how estimators did on simulated studies, as a table, a chart and plain values."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causal_pp import limits
from causal_pp.answers.answer import json_number, number
from causal_pp.checks.measures import Runs, mean_or_nan
from causal_pp.inference.counts import Array
from causal_pp.text.charts import BLUE, PALE, Rows, make_chart
from causal_pp.text.display import Displayed, Part, Section, TextTable
from causal_pp.text.pictures import Picture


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
        bias = mean_or_nan(runs.value[np.isfinite(runs.value[:, cell]), cell]) - truth
    middle = quantile(runs.value, 0.025), quantile(runs.value, 0.975)
    return _Span(bias, *middle, quantile(runs.lower, 0.5), quantile(runs.upper, 0.5))
