"""A study: rows, with how they were got."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from causal_pp.data.labels import Domains
from causal_pp.inference.counts import Counts
from causal_pp.inference.errors import CausalError, listing


@dataclass(frozen=True, eq=False)
class Study:
    """Coded rows and the labels of their states.

    The variables in `do` were set at random. `dropped` counts the observations that `missing="drop"` removed.
    """

    counts: Counts
    domains: Domains
    dropped: int = 0
    do: tuple[str, ...] = ()

    @cached_property
    def missing_cells(self) -> dict[str, int]:
        """For each incomplete variable, how many observations lack it."""
        counts = self.counts
        return {v: int(counts.weights[c < 0].sum()) for v, c in counts.columns.items() if v in counts.incomplete}

    @property
    def notes(self) -> list[str]:
        """What an answer from these data must mention."""
        return [f"{self.dropped:,} incomplete rows were dropped."] if self.dropped else []

    def require_complete(self, estimator: str) -> None:
        """Refuse missing cells, for an estimator that cannot sum them out."""
        if self.missing_cells:
            raise CausalError(
                f"{estimator} needs complete rows, and {listing(self.missing_cells)} has missing cells. Use cp.fit, "
                "which sums them out, or pass missing='drop', which is biased unless they are missing by pure chance."
            )
