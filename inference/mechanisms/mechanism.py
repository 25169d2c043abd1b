"""What every mechanism must say for itself."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from causal_pp.inference.counts import Array


class Mechanism(ABC):
    """How one variable is learnt, given its parents. It holds no data: counts go in, and tables come out.

    Counts and tables have the axes (parents..., variable).
    """

    fixed_table: Array | None = None  # Set where there is nothing to learn.

    @abstractmethod
    def pseudo_counts(self) -> Array:
        """What EM adds to the expected counts. It broadcasts to the table."""

    @abstractmethod
    def concentration(self) -> Array:
        """The Dirichlet prior of a posterior over the table. It broadcasts to the table."""

    @abstractmethod
    def dimension(self, shape: tuple[int, ...]) -> int:
        """The number of free parameters, for a table of this shape."""

    @abstractmethod
    def estimate(self, counts: Array) -> Array:
        """The table, from complete counts."""

    @abstractmethod
    def draw(self, counts: Array, draws: int, rng: np.random.Generator) -> Array:
        """Posterior draws of the table from complete counts, on a leading axis."""

    def drawn_pseudo_counts(self) -> Array:
        """The pseudo-counts that a bootstrap refit draws, so that an empty cell is no certainty."""
        return self.pseudo_counts()
