"""Mechanisms that are plain tables: counted under a Dirichlet prior, or known."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd
from causal_pp.inference.mechanisms.family import Family
from causal_pp.inference.mechanisms.mechanism import Fit, Kind, Mechanism, TablePrior, redrawn_table


def normalised(weights: Array, axis: int = -1) -> Array:
    """Weights as probabilities along an axis. Where all are zero they are uniform."""
    positive = weights + np.finfo(weights.dtype).tiny ** 0.9
    return positive / positive.sum(axis, keepdims=True)


def at_contexts(table: Array, family: Family) -> Array:
    """The (context, state) entries of an array that broadcasts to a family's whole table."""
    if table.ndim <= 1:
        return np.broadcast_to(table, family.counts.shape)
    return table[tuple(family.columns)]


def faded_pseudo_row(rows: Array) -> Array:
    """The weight of a pseudo-row beside so many real ones. It fades, so that full tables give the figures by hand."""
    return 1 / (1 + (rows / defaults.ROWS_THAT_HALVE_THE_PRIOR) ** 2)


def uniform_pseudo_counts(family: Family) -> Array:
    """The family's shared pseudo-rows, as (context, state) counts."""
    states = family.shape[-1]
    return np.repeat(family.pseudo_rows[:, None] / states, states, axis=1)


def _where_nothing_is_seen(family: Family) -> Array:
    """The (state,) distribution of a context without rows.

    It is the overall one, since a rare outcome must not be inflated there. But with one parent such a
    context has weight only where a query sets it, and then nothing is known of it.
    """
    states = family.shape[-1]
    return family.frequencies if len(family.contexts) > 1 else np.full(states, 1 / states)


def _near_uniform(family: Family) -> Array:
    """The (state,) distribution that is uniform, but for rare states, which it must not inflate."""
    return normalised(np.minimum(family.frequencies * defaults.MOST_INFLATION, 1 / family.shape[-1]))


def _default_prior(family: Family) -> Array:
    """The (context, state) pseudo-counts of a plain table."""
    prior = uniform_pseudo_counts(family)
    prior[family.rows == 0] = _where_nothing_is_seen(family)
    return prior


def _prior_in_the_value(family: Family) -> Array:
    """The part of those pseudo-counts that moves the estimate. Draws take them all."""
    return _default_prior(family) * (defaults.WEIGHT_IN_THE_VALUE * faded_pseudo_row(family.rows))[:, None]


def default_table_prior(centre: Array, unseen: Array, shown: Family, shape: tuple[int, ...]) -> TablePrior:
    """The kernel's default, in which thin observed contexts lean on a (shown parents..., variable) `centre`."""
    rows, caution = np.zeros((*shown.shape[:-1], 1)), np.zeros(shown.shape)
    rows[tuple(shown.columns)] = shown.rows[:, None]
    caution[tuple(shown.columns)] = uniform_pseudo_counts(shown)
    share = min(1, defaults.CONTEXTS_WITH_THE_FULL_PRIOR / shown.possible_contexts)
    return TablePrior(
        Kind.TABLE,
        pseudo_counts=np.array(share * defaults.PRIOR_PER_CELL),
        unseen=(defaults.JEFFREYS * shape[-1] * np.broadcast_to(unseen, shown.shape)).reshape(shape),
        caution=caution.reshape(shape),
        reference=(defaults.REFERENCE_ROWS * faded_pseudo_row(rows / defaults.REFERENCE_ROWS) * centre).reshape(shape),
    )


@dataclass(frozen=True, eq=False)
class TableFit(Fit):
    """Counts plus a (context, state, lane) `prior`. Draws take the (context, state) `concentration` in its place."""

    family: Family
    kind: Kind
    probabilities: Array
    prior: Array
    concentration: Array

    @property
    def dimension(self) -> float:
        return self.family.possible_contexts * (self.family.shape[-1] - 1)

    def updated(self, counts: Array) -> TableFit:
        return replace(self, probabilities=normalised(counts + self.prior, axis=1))

    def with_drawn_prior(self, draws: int, rng: np.random.Generator) -> TableFit:
        return replace(self, prior=redrawn_table(self.concentration, draws, rng))

    def drawn(self, counts: Array, draws: int, rng: np.random.Generator) -> TableFit:
        """A sum of gamma variables is one, so counts and prior are drawn at once."""
        return replace(self, probabilities=normalised(redrawn_table(counts + self.concentration, draws, rng), axis=1))


@dataclass(frozen=True, eq=False)
class Table(Mechanism):
    """A free distribution for each value of the parents, learnt from that value's own rows.

    Parameters
    ----------
    prior
        Dirichlet pseudo-counts: one number for every cell, or one for each state. 0 is maximum
        likelihood. By default each arm of a parent gets part of a pseudo-row, which fades as rows come.
    """

    prior: Any = None

    def __post_init__(self) -> None:
        if self.prior is None:
            return
        try:
            prior = np.array(self.prior, dtype=np.float64)
        except (TypeError, ValueError):
            prior = np.array(np.nan)
        if not np.all((prior >= 0) & np.isfinite(prior)):
            raise CausalError(f"A table's prior must be pseudo-counts from 0 up, not {self.prior!r}.")
        object.__setattr__(self, "prior", prior)

    def stated_table(self) -> Array | None:
        return self.prior

    def fit(self, family: Family) -> Fit:
        kind, concentration = Kind.TABLE, _default_prior(family)
        prior = _prior_in_the_value(family)
        if self.prior is not None:
            prior = at_contexts(self.prior, family)
            if self.prior.any():
                kind = Kind.WITH_PRIOR
                # A prior of 0 says how to estimate, and not that an empty cell is certain.
                concentration = np.where(prior.any(1, keepdims=True), prior, _default_prior(family))
        start = TableFit(family, kind, np.empty(0), prior[..., None], concentration)
        return start.updated(family.counts[..., None])

    def table_prior(self, shown: Family, shape: tuple[int, ...]) -> TablePrior:
        if self.prior is None:
            usual = default_table_prior(_near_uniform(shown), _where_nothing_is_seen(shown), shown, shape)
            seen = shown.rows > 0
            if len(shape) > len(shown.shape) or not seen.any():
                return usual
            # Without a latent parent, a context with rows is estimated as if no cell were blank.
            reference = np.array(usual.reference)
            reference[tuple(codes[seen] for codes in shown.columns)] = _prior_in_the_value(shown)[seen]
            return replace(usual, reference=reference)
        if self.prior.any():
            return TablePrior.stated(Kind.WITH_PRIOR, self.prior)
        return TablePrior(Kind.TABLE, self.prior, np.array(defaults.JEFFREYS), np.array(defaults.PRIOR_PER_CELL))


@dataclass(frozen=True, eq=False)
class KnownFit(Fit):
    """A known (parents..., variable) table. No counts change it."""

    family: Family
    probabilities: Array
    table: Array
    kind: Kind = Kind.KNOWN

    @property
    def dimension(self) -> float:
        return 0

    def updated(self, counts: Array) -> KnownFit:
        return self

    def with_drawn_prior(self, draws: int, rng: np.random.Generator) -> KnownFit:
        return self

    def cpd(self) -> Cpd:
        return DenseCpd(self.table[None])


@dataclass(frozen=True, eq=False)
class Known(Mechanism):
    """A (parents..., variable) table that the user gives."""

    table: Array

    def stated_table(self) -> Array:
        return self.table

    def fit(self, family: Family) -> Fit:
        return KnownFit(family, at_contexts(self.table, family)[..., None], self.table)

    def table_prior(self, shown: Family, shape: tuple[int, ...]) -> TablePrior:
        return TablePrior(Kind.KNOWN, np.zeros(()), self.table, known=self.table)
