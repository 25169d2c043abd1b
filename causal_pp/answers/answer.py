"""What a query returns: a value with its interval, or bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from causal_pp import defaults, limits
from causal_pp.data.labels import Domain
from causal_pp.identification.query import Query
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError
from causal_pp.text.charts import BLUE, GREY, Rows, make_chart
from causal_pp.text.display import Displayed, Section, TextTable
from causal_pp.text.pictures import Picture


def exposed(values: Array) -> Any:
    """A scalar for a single quantity, and else a read-only array, because answers are cached."""
    if values.ndim == 0:
        return values.item()
    values = values.copy()
    values.flags.writeable = False
    return values


def number(value: Any) -> str:
    """A number as it is printed."""
    return f"{value:.2e}" if 0 < abs(value) < 5e-5 and abs(value) > 1e-14 else f"{round(value, 4) + 0.0:.4f}"


def interval_text(lower: Any, upper: Any) -> str:
    """A range as it is printed."""
    return f"[{number(lower)}, {number(upper)}]"


def json_number(value: Any) -> Any:
    """A value that strict JSON can hold: null for what is not finite."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Displayed):
    """A table over a query's free variables. `axes` names them, and `level` is the interval's."""

    query: Query
    axes: Mapping[str, Domain]
    lower: Any
    upper: Any
    unsupported: Any
    level: float | None = None
    notes: tuple[str, ...] = ()
    columns: ClassVar[tuple[str, ...]] = ("lower", "upper", "unsupported")

    def to_pandas(self) -> pd.DataFrame:
        """One row for each cell, indexed by the query's free variables."""
        indexes = [domain.index.rename(name) for name, domain in self.axes.items()]
        index = pd.MultiIndex.from_product(indexes) if len(indexes) > 1 else indexes[0] if indexes else None
        return pd.DataFrame({name: np.ravel(getattr(self, name)) for name in self.columns}, index=index)

    def cells(self, most: int | None = None) -> list[tuple[Any, ...]]:
        """The labels of each cell, in the order of the flattened arrays."""
        labels = [domain.labels for domain in self.axes.values()]
        places = zip(range(most or np.size(self.lower)), np.ndindex(*map(len, labels)), strict=False)
        return [tuple(own[n] for own, n in zip(labels, place, strict=True)) for _, place in places]

    def to_rows(self) -> list[dict[str, Any]]:
        """The table as records for JSON. An unsupported cell has no value."""
        names = [f"{name} (variable)" if name in self.columns else name for name in self.axes]
        arrays = {name: np.ravel(getattr(self, name)) for name in self.columns}
        rows = []
        for place, labels in enumerate(self.cells()):
            row = dict(zip(names, labels, strict=True)) | {"value": None}
            row |= {name: json_number(values[place]) for name, values in arrays.items()}
            rows.append(row | ({"value": None} if row["unsupported"] else {}))
        return rows

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, for JSON."""
        return {"query": str(self.query), "answer": self.to_rows(), "interval": self.level, "notes": list(self.notes)}

    def text_table(self, printed: Mapping[str, Any]) -> TextTable:
        """A table whose columns are functions of a cell's flat position."""
        cells = self.cells(limits.ROWS_SHOWN)
        rows = [[*map(str, labels), *(text(n) for text in printed.values())] for n, labels in enumerate(cells)]
        return TextTable([*self.axes, *printed], rows, omitted=np.size(self.lower) - len(rows))

    def chart(self, draw: Callable[[Rows], None], row_height: float = 0.28) -> Picture:
        """A chart with a row for each cell, which `draw` fills."""
        names = [self.cell_name(labels) for labels in self.cells(limits.CELLS_CHARTED)]

        def draw_rows(axes: Any) -> None:
            rows = Rows(axes, names)
            if len(names) < np.size(self.lower):
                axes.set_xlabel(f"the first {len(names)} of {np.size(self.lower):,} cells")
            if self.query.operator:
                rows.reference(1 if self.query.operator == "/" else 0)
            draw(rows)

        return make_chart(str(self.query), 1.3 + row_height * len(names), draw_rows)

    def cell_name(self, labels: Sequence[Any]) -> str:
        """A cell's labels, each with its axis."""
        return ", ".join(f"{axis}={label}" for axis, label in zip(self.axes, labels, strict=True))

    @property
    def percent(self) -> str:
        """The interval's level, as it is printed."""
        return f"{100 * (self.level or 0):g}%"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Answer(Result):
    """The answer to a query.

    `value`, `lower`, `upper` and `unsupported` are scalars for a single quantity, and else arrays
    over the free treatments, conditions and outcomes. Without an interval, `lower` and `upper` are
    NaN. `unseen` is the share of each cell's weight that rests on contexts without information, and
    `contexts` names the heaviest. `standard_error` is not None where the value was sampled.
    """

    value: Any
    unseen: Any = 0.0
    contexts: tuple[str, ...] = ()
    standard_error: Any = None
    columns: ClassVar[tuple[str, ...]] = ("value", "lower", "upper", "unsupported")

    def __float__(self) -> float:
        if self.axes:
            raise CausalError(
                f"{self.query} is a table over {', '.join(self.axes)}. Give each a value, or "
                "use .value or .to_pandas()."
            )
        if self.unsupported:
            raise CausalError(
                f"The data do not support a single number for {self.query}: it lies in "
                f"{interval_text(self.lower, self.upper)}. {self._why_unsupported()} The extrapolation is in .value."
            )
        return float(self.value)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"unseen_contexts": list(self.contexts)}

    def plot(self) -> Picture:
        """A chart of the values with their intervals."""

        def draw(rows: Rows) -> None:
            supported = np.where(self.unsupported, np.nan, self.lower)
            unsupported = np.where(self.unsupported, self.lower, np.nan)
            rows.bars(supported, self.upper, f"{self.percent} interval", color=BLUE, linewidth=2)
            rows.bars(unsupported, self.upper, "unsupported by the data", color=GREY, linewidth=2, linestyle="dashed")
            rows.points(np.where(self.unsupported, np.nan, self.value), "o", color=BLUE)

        return self.chart(draw)

    def _why_unsupported(self) -> str:
        share = float(np.max(self.unseen))
        if not share:
            return "Its contexts are too long for the sample, and the model's structure does not determine it."
        percent = f"{share:.0%}" if share >= 0.01 else f"{100 * share:.1g}%"
        if not self.contexts:
            return f"Up to {percent} of the weight rests on what the rows do not show."
        return f"Up to {percent} of the weight rests on contexts without information: {'; '.join(self.contexts)}."

    def sections(self) -> list[Section]:
        value, lower, upper, unsupported = (np.ravel(getattr(self, name)) for name in self.columns)
        printed = {"value": lambda n: "unsupported" if unsupported[n] else number(value[n])}
        if self.level or unsupported.any():
            name = f"{self.percent} interval" if self.level else "range"
            printed[name] = lambda n: "" if np.isnan(lower[n]) else interval_text(lower[n], upper[n])
        remarks = []
        if unsupported.any():
            remarks.append(f"Unsupported: {self._why_unsupported()}")
        elif self.level and np.max(self.unseen) >= defaults.UNSEEN_WORTH_A_REMARK:
            remarks.append(f"{self._why_unsupported()} The interval allows for that.")
        return [Section(str(self.query), [self.text_table(printed), *remarks, *self.notes])]
