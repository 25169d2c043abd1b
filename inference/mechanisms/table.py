"""Mechanisms that are whole tables: learnt under a Dirichlet prior, or known."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array
from causal_pp.inference.mechanisms.mechanism import Mechanism


def dirichlet(concentration: Array, draws: int, rng: np.random.Generator) -> Array:
    """(draw, parents..., child) tables, in single precision to save memory."""
    shape = np.maximum(concentration, 0.02).astype(np.float32)
    tables = rng.standard_gamma(shape, (draws, *concentration.shape), dtype=np.float32) + np.float32(1e-30)
    return tables / tables.sum(-1, keepdims=True)


def prior_mean(pseudo_counts: Array, states: int) -> Array:
    """What a table holds where no row informs it."""
    counts = pseudo_counts + np.full(states, 1e-300)
    return counts / counts.sum(-1, keepdims=True)


def _one_pseudo_row(counts: Array) -> Array:
    """The default prior of a fully observed family: between uniform and the child's own frequencies.

    With few contexts it is uniform, and so Jeffreys' for a binary variable. With many thin ones,
    that would pull their average towards the middle, by more than the interval's width.
    """
    states = counts.shape[-1]
    overall, uniform = counts.reshape(-1, states).sum(0), np.clip(defaults.FEW_CONTEXTS * states / counts.size, 0.1, 1)
    return uniform / states + (1 - uniform) * overall / overall.sum()


@dataclass(frozen=True, eq=False)
class Table(Mechanism):
    """A free distribution in each context. Without `prior` pseudo-counts it takes the default ones."""

    prior: Array | None = None
    is_hidden: bool = False

    def pseudo_counts(self) -> Array:
        if self.prior is not None:
            return self.prior
        # A latent's own pseudo-counts keep its states in use.
        return np.array(1.0 if self.is_hidden else defaults.PRIOR_PER_CELL)

    def drawn_pseudo_counts(self) -> Array:
        return self.pseudo_counts() if self.pseudo_counts().any() else np.array(defaults.PRIOR_PER_CELL)

    def concentration(self) -> Array:
        return self.prior if self.prior is not None and self.prior.any() else np.array(defaults.JEFFREYS)

    def dimension(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape[:-1]) * (shape[-1] - 1)

    def estimate(self, counts: Array) -> Array:
        """The default prior fades as a context gains rows, so that well-filled tables give the figures by hand."""
        prior = self.prior
        if prior is None:
            rows = counts.sum(-1, keepdims=True)
            prior = _one_pseudo_row(counts) / (1 + (rows / defaults.ROWS_THAT_HALVE_THE_PRIOR) ** 2)
        return prior_mean(counts + prior, counts.shape[-1])

    def draw(self, counts: Array, draws: int, rng: np.random.Generator) -> Array:
        prior = self.prior if self.prior is not None and self.prior.any() else _one_pseudo_row(counts)
        return dirichlet(counts + prior, draws, rng)


@dataclass(frozen=True, eq=False)
class Known(Mechanism):
    """A table that the user gives, and that no data change."""

    fixed_table: Array = field()

    def pseudo_counts(self) -> Array:
        return np.zeros(())

    def concentration(self) -> Array:
        return np.array(defaults.JEFFREYS)

    def dimension(self, shape: tuple[int, ...]) -> int:
        return 0

    def estimate(self, counts: Array) -> Array:
        return self.fixed_table

    def draw(self, counts: Array, draws: int, rng: np.random.Generator) -> Array:
        return self.fixed_table[None]
