"""The record of the search over cardinalities, which a saved model keeps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Rung:
    """One set of cardinalities that the search tried."""

    sizes: Mapping[str, int]
    log_likelihood: float
    penalty: float
    iterations: int
    converged: bool

    @property
    def score(self) -> float:
        """What the search minimises: a BIC with the search's own penalty."""
        return -2 * self.log_likelihood + self.penalty
