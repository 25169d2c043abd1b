"""`CrossCheck`: estimators side by side, as a table, a chart and plain values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from causal_pp.answers.answer import Answer, json_number, number
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import listing
from causal_pp.text.charts import Rows
from causal_pp.text.display import Displayed, Part, Section
from causal_pp.text.pictures import Picture

_HEADINGS = {True: "The estimators agree", False: "The estimators DISAGREE", None: "Cannot tell"}


@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(Displayed):
    """Estimators side by side.

    `agrees` is True, False, or None where the check cannot tell, and `reason` says why. `values`
    holds each estimator's array, with NaN in the cells that it cannot judge, and `errors` the
    Monte Carlo standard errors of those that were sampled. `skipped` says why an estimator was
    left out, of some cells or of all.
    """

    answer: Answer
    values: Mapping[str, Array]
    skipped: Mapping[str, str]
    agrees: bool | None
    reason: str
    plug_in: Answer | None = None
    total_variation: float | None = None
    total_variation_error: float | None = None
    errors: Mapping[str, Array] = field(default_factory=dict)

    def to_pandas(self) -> pd.DataFrame:
        """One row for each cell, and one column for each estimator."""
        return pd.DataFrame({name: self.shown(name) for name in self.values}, index=self.answer.to_pandas().index)

    def shown(self, name: str) -> Array:
        """An estimator's flat values, with NaN where it was left out."""
        return np.ravel(self.values[name])

    def to_dict(self) -> dict[str, Any]:
        """The check as plain values, for JSON."""

        def as_lists(arrays: Mapping[str, Array]) -> dict[str, list[Any]]:
            return {name: list(map(json_number, np.ravel(array))) for name, array in arrays.items()}

        return {
            "agrees": self.agrees,
            "reason": self.reason,
            "total_variation": self.total_variation,
            "values": as_lists(self.values),
            "errors": as_lists(self.errors),
            "skipped": dict(self.skipped),
        }

    def plot(self) -> Picture:
        """A chart of the estimators side by side."""

        def draw(rows: Rows) -> None:
            rows.bars(self.answer.lower, self.answer.upper, "the model's interval", color="#e3ebf3", linewidth=22)
            rows.side_by_side({name: self.shown(name) for name in self.values})

        return self.answer.chart(draw, row_height=0.48)

    def _cell_text(self, name: str, place: int) -> str:
        value = self.shown(name)[place]
        if np.isnan(value):
            return "-"
        if name in self.errors:
            return f"{number(value)} ± {number(np.ravel(self.errors[name])[place])}"
        return number(value)

    def sections(self) -> list[Section]:
        parts: list[Part] = [
            f"{_HEADINGS[self.agrees]}: {self.reason}.",
            self.answer.text_table({name: partial(self._cell_text, name) for name in self.values}),
        ]
        if self.errors:
            parts.append("A figure after ± is a Monte Carlo standard error.")
        if self.total_variation is not None:
            parts.append(
                "Total variation between the model's and FiniteID's joint distributions: "
                f"{self.total_variation:.3f} ± {self.total_variation_error:.3f}."
            )
        left_out: dict[str, list[str]] = {}
        for name, why in self.skipped.items():
            if why != self.reason:
                left_out.setdefault(why, []).append(name)
        for why, names in left_out.items():
            parts.append(f"Left out ({listing(names)}): {why}.")
        return [Section("Cross-check", parts)]
