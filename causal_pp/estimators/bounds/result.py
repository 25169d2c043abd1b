"""`Bounds`: the range of a query that the data allow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causal_pp.answers.answer import Result, exposed, interval_text
from causal_pp.inference.counts import Array
from causal_pp.text.display import Section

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
        values = self._fit_inner() if self.kind == "outer" else None
        if values is None:
            return None
        values = values.clip(self.sample_lower, self.sample_upper)
        return exposed(np.asarray(np.fmin.reduce(values))), exposed(np.asarray(np.fmax.reduce(values)))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"kind": self.kind}

    def sections(self) -> list[Section]:
        def column(ends: tuple[Any, Any]) -> Callable[[int], str]:
            return lambda place: interval_text(*(np.ravel(end)[place] for end in ends))

        printed = {f"{self.kind} bounds": column((self.sample_lower, self.sample_upper))}
        if self.level:
            printed[f"with {100 * self.level:g}% uncertainty"] = column((self.lower, self.upper))
        if self.inner:
            printed["fitted models reach"] = column(self.inner)
        return [Section(str(self.query), [self._table(printed), _KINDS[self.kind], *self.notes])]
