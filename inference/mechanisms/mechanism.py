"""What every mechanism must say for itself."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from causal_pp.inference.bootstrap import redrawn_counts
from causal_pp.inference.counts import Array
from causal_pp.inference.mechanisms.cpd import Cpd
from causal_pp.inference.mechanisms.family import Family


class Kind(enum.StrEnum):
    """What a variable's mechanism turned out to be, as reports and saved models name it."""

    TABLE = "table"
    WITH_PRIOR = "table under your prior"
    KNOWN = "known table"
    SHRUNK = "regression with cell effects"
    SHRUNK_WITH_PRIOR = "regression with cell effects, and your prior"
    REGRESSION = "regression"
    NOISY_OR = "noisy-or"

    @property
    def extrapolates(self) -> bool:
        """Whether it learns of a context from the rows of others."""
        return self in (Kind.SHRUNK, Kind.SHRUNK_WITH_PRIOR, Kind.REGRESSION, Kind.NOISY_OR)


class Fit(ABC):
    """A mechanism at some values of its parameters, one set in each lane. It never changes."""

    family: Family
    kind: Kind
    probabilities: Array  # (context, state, lane), in the family's contexts.

    @property
    @abstractmethod
    def dimension(self) -> float:
        """The number of free parameters. One that a prior holds back counts in part."""

    def bic_saving(self, penalty: float) -> float:
        """How much lower BIC is for a plainer form of it, at this penalty for each parameter."""
        return 0.0

    @property
    def dispersion(self) -> float:
        """The factor on the bootstrap's variance that makes up for what the fit has absorbed of the rows' noise."""
        return 1.0

    @abstractmethod
    def updated(self, counts: Array) -> Fit:
        """The M-step: the best parameters for these (context, state, lane) counts, under the same prior."""

    @abstractmethod
    def with_drawn_prior(self, draws: int, rng: np.random.Generator) -> Fit:
        """The same fit with a random prior in each of some lanes. Updated on redrawn counts, it is a posterior draw."""

    def cpd(self) -> Cpd:
        """The distribution in every context."""
        return self.family.as_cpd(self.probabilities)

    def drawn(self, counts: Array, draws: int, rng: np.random.Generator) -> Fit:
        """Posterior draws, from complete (context, state) counts."""
        with_prior = self.with_drawn_prior(draws, rng)
        return with_prior.updated(self.dispersion * redrawn_table(counts / self.dispersion, draws, rng))


def redrawn_table(counts: Array, draws: int, rng: np.random.Generator) -> Array:
    """The Bayesian bootstrap of (context, state) counts or pseudo-counts, as (context, state, draw)."""
    return redrawn_counts(counts.ravel(), draws, rng).reshape(*counts.shape, draws)


@dataclass(frozen=True, eq=False)
class TablePrior:
    """A mechanism as the kernel takes it: a Dirichlet prior on a whole table, or the table itself.

    Arrays broadcast to (parents..., variable). EM adds `pseudo_counts` to its expected counts, and a
    context without rows gets the distribution `unseen`. Where there is a `reference`, the fit is then
    tilted to those pseudo-counts of the observed contexts. Draws add `caution` to the reference, or
    else to EM's own.
    """

    kind: Kind
    pseudo_counts: Array
    unseen: Array
    caution: Array = field(default_factory=lambda: np.zeros(()))
    reference: Array | None = None
    known: Array | None = None

    @property
    def for_draws(self) -> Array:
        """The pseudo-counts of EM in a posterior draw."""
        return self.pseudo_counts + self.caution if self.reference is None else self.pseudo_counts

    @classmethod
    def stated(cls, kind: Kind, pseudo_counts: Array) -> TablePrior:
        """A prior that is taken just as it is."""
        return cls(kind, pseudo_counts, unseen=pseudo_counts)


class Mechanism(ABC):
    """How one variable is learnt, given its parents. It holds no data: a family goes in, and a fit comes out."""

    @abstractmethod
    def fit(self, family: Family) -> Fit:
        """The fit to a family's counts, in one lane."""

    def table_prior(self, shown: Family, shape: tuple[int, ...]) -> TablePrior | None:
        """Its form for the kernel, or None if it is no table.

        `shown` is the family without its latents, and `shape` the table's, with 1 for each latent.
        """
        return None

    def stated_table(self) -> Array | None:
        """The user's own table or pseudo-counts, if any. They broadcast to (parents..., variable)."""
        return None
