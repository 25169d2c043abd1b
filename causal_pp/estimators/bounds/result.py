"""`Bounds`: the range of a query that the data allow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causal_pp.answers.answer import Result, exposed, interval_text
from causal_pp.inference.counts import Array
from causal_pp.text.charts import BLUE, ORANGE, PALE, Rows
from causal_pp.text.display import Section
from causal_pp.text.pictures import Picture

_KINDS = {
    "sharp": "The bounds are sharp: models that explain the data reach both ends.",
    "outer": "The bounds are outer: they hold every value that the data allow, and may be wider than they need be.",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bounds(Result):
    """Bounds on a query, in the shape of an `Answer`.

    `kind` is ``"sharp"`` or ``"outer"``. `lower` and `upper` include sampling uncertainty where
    `level` is not None, and `sample_lower` and `sample_upper` never do. A cell is `unsupported`
    where the data exclude nothing.
    """

    kind: str
    sample_lower: Any
    sample_upper: Any
    _fit_inner: Callable[[], Array | None]

    @cached_property
    def inner(self) -> tuple[Any, Any] | None:
        """For outer bounds, the least and the greatest value that some fitted models reach."""
        if self.kind != "outer":
            return None
        values = self._fit_inner()  # (model, cells...)
        if values is None:
            return None
        values = values.clip(self.sample_lower, self.sample_upper)
        least = np.asarray(np.fmin.reduce(values))
        greatest = np.asarray(np.fmax.reduce(values))
        return exposed(least), exposed(greatest)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"kind": self.kind}

    def plot(self) -> Picture:
        """A chart of the bounds."""

        def draw(rows: Rows) -> None:
            if self.level:
                rows.bars(self.lower, self.upper, f"with {self.percent} uncertainty", color=BLUE, linewidth=1.2)
            rows.bars(self.sample_lower, self.sample_upper, f"{self.kind} bounds", color=PALE, linewidth=10)
            for end in (self.sample_lower, self.sample_upper):
                rows.points(end, "|", color=BLUE, markersize=11)
            if self.inner:
                rows.bars(*self.inner, "fitted models reach", color=ORANGE, linewidth=3)

        return self.chart(draw)

    def sections(self) -> list[Section]:
        def column(lower: Any, upper: Any) -> Callable[[int], str]:
            return lambda place: interval_text(np.ravel(lower)[place], np.ravel(upper)[place])

        printed = {f"{self.kind} bounds": column(self.sample_lower, self.sample_upper)}
        if self.level:
            printed[f"with {self.percent} uncertainty"] = column(self.lower, self.upper)
        if self.inner:
            printed["fitted models reach"] = column(*self.inner)
        return [Section(str(self.query), [self.text_table(printed), _KINDS[self.kind], *self.notes])]
