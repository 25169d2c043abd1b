"""The default mechanism: a table where the rows fill it, and else a regression with cell effects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array
from causal_pp.inference.mechanisms.cell_effects import no_cell_effects, usual_concentration
from causal_pp.inference.mechanisms.family import Family
from causal_pp.inference.mechanisms.mechanism import Fit, Kind, Mechanism, TablePrior
from causal_pp.inference.mechanisms.regression import fit_regression
from causal_pp.inference.mechanisms.table import Table, at_contexts, default_table_prior


def needs_a_regression(family: Family) -> bool:
    """Whether some context is thin, and has others to learn from."""
    varying = [size for size in family.shape[:-1] if size > 1]
    if family.shape[-1] == 1 or not family.counts.any():
        return False
    if len(varying) < 2 and family.possible_contexts <= defaults.FEW_CONTEXTS:
        return False
    return not family.is_whole or bool(family.thin_contexts.any())


def is_thin_throughout(family: Family) -> bool:
    """Whether a regression would matter to much of the data."""
    return family.thin_share > defaults.THIN_SHARE and needs_a_regression(family)


@dataclass(frozen=True, eq=False)
class PartlyStatedFit(Fit):
    """A `stated` fit in the contexts that the user's prior `covers`, and the `usual` one in the rest."""

    stated: Fit
    usual: Fit
    covers: Array  # (context,)

    def __post_init__(self) -> None:
        mixed = np.where(self.covers[:, None, None], self.stated.probabilities, self.usual.probabilities)
        kind = Kind.SHRUNK_WITH_PRIOR if self.usual.kind.extrapolates else Kind.WITH_PRIOR
        for name, value in (("family", self.usual.family), ("kind", kind), ("probabilities", mixed)):
            object.__setattr__(self, name, value)

    @property
    def dimension(self) -> float:
        return float(
            np.average([self.stated.dimension, self.usual.dimension], weights=[self.covers.sum(), (~self.covers).sum()])
        )

    @property
    def dispersion(self) -> float:
        return self.usual.dispersion

    def updated(self, counts: Array) -> PartlyStatedFit:
        return PartlyStatedFit(self.stated.updated(counts), self.usual.updated(counts), self.covers)

    def with_drawn_prior(self, draws: int, rng: np.random.Generator) -> PartlyStatedFit:
        stated, usual = (part.with_drawn_prior(draws, rng) for part in (self.stated, self.usual))
        return PartlyStatedFit(stated, usual, self.covers)


@dataclass(frozen=True, eq=False)
class Automatic(Mechanism):
    """The default. `prior` is a user's (parents..., variable) pseudo-counts, with NaN in the contexts left out.

    A covariate `in_background` gets a plainer regression, since queries average over its rows instead.
    """

    in_background: bool = False
    prior: Array | None = None

    def __post_init__(self) -> None:
        Table(self.stated_table())  # Refuses what is no prior.

    def stated_table(self) -> Array | None:
        return None if self.prior is None else np.where(np.isnan(self.prior), 0, self.prior)

    def _usual(self, family: Family) -> Fit:
        if not needs_a_regression(family):
            return Table().fit(family)
        if self.in_background and not family.is_whole:
            return fit_regression(family, False, no_cell_effects)
        return fit_regression(family, not self.in_background, usual_concentration(family))

    def fit(self, family: Family) -> Fit:
        if self.prior is None:
            return self._usual(family)
        covers = ~np.isnan(at_contexts(self.prior, family)).any(1)
        return PartlyStatedFit(Table(self.stated_table()).fit(family), self._usual(family), covers)

    def table_prior(self, shown: Family, shape: tuple[int, ...]) -> TablePrior:
        if is_thin_throughout(shown):
            regression = self._usual(shown).cpd().dense()[0]
            usual = default_table_prior(regression, regression, shown, shape)
        else:
            usual = Table().table_prior(shown, shape)
        if self.prior is None:
            return usual
        # Without the tilt, the contexts left out are pulled to their centre and not to the middle.
        pull = usual.pseudo_counts / defaults.JEFFREYS * usual.unseen
        left_out = np.isnan(self.prior)
        return TablePrior(
            Kind.WITH_PRIOR,
            pseudo_counts=np.where(left_out, pull, self.prior),
            unseen=np.where(left_out, usual.unseen, self.prior),
            caution=np.where(left_out, usual.caution * usual.caution.size / self.prior.size, 0),
        )
