"""The noisy-or (Pearl 1988): each cause that is present brings the effect about on its own, or fails to.

With a rate r for each cause, and one for the leak, P(no effect) = exp(-sum of the rates present).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.bootstrap import redrawn_counts
from causal_pp.inference.counts import Array
from causal_pp.inference.mechanisms.cpd import Cpd
from causal_pp.inference.mechanisms.family import Family
from causal_pp.inference.mechanisms.mechanism import Fit, Kind, Mechanism


def _causes_present(parents: Sequence[Array], sizes: Sequence[int], length: int) -> Array:
    """(context, cause) indicators: the leak, and then every state of a parent but its first."""
    blocks = [np.ones((length, 1))]
    blocks += [np.asarray(codes)[:, None] == np.arange(1, size) for codes, size in zip(parents, sizes, strict=True)]
    return np.concatenate(blocks, axis=1)


def _probabilities(present: Array, rates: Array) -> Array:
    total = present @ rates
    return np.stack([np.exp(-total), -np.expm1(-total)], axis=1)


@dataclass(frozen=True, eq=False)
class NoisyOrCpd(Cpd):
    """(cause, lane) `rates`, for parents of these `sizes`."""

    sizes: tuple[int, ...]
    rates: Array

    @property
    def lanes(self) -> int:
        return self.rates.shape[1]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.sizes, 2)

    def look_up(self, parents: Sequence[Array], length: int) -> tuple[Array, Array]:
        probabilities = _probabilities(_causes_present(parents, self.sizes, length), self.rates)
        return np.moveaxis(probabilities, -1, 0), np.arange(length)

    def in_lanes(self, lanes: slice) -> NoisyOrCpd:
        return NoisyOrCpd(self.sizes, self.rates[:, lanes])


@dataclass(frozen=True, eq=False)
class NoisyOrFit(Fit):
    """Rates under a gamma prior: `hits` pseudo-events of each cause, in one pseudo-row."""

    family: Family
    probabilities: Array
    present: Array
    rates: Array
    hits: Array | float
    kind: Kind = Kind.NOISY_OR

    @property
    def dimension(self) -> float:
        return len(self.rates)

    def updated(self, counts: Array) -> NoisyOrFit:
        """EM, in which each cause's hidden number of hits is a Poisson variable, and any hit gives the effect."""
        exposure = self.present.T @ counts.sum(1) + 1
        rates = self.rates
        for _ in range(defaults.MOST_ITERATIONS):
            hits = rates * (self.present.T @ (counts[:, 1] / -np.expm1(-self.present @ rates))) + self.hits
            rates, before = (hits / exposure).clip(1e-12, defaults.LARGEST_RATE), rates
            if (exposure * (rates - before) ** 2 / rates).sum(0).mean() < defaults.NOISY_OR_TOLERANCE:
                break
        return replace(self, rates=rates, probabilities=_probabilities(self.present, rates))

    def with_drawn_prior(self, draws: int, rng: np.random.Generator) -> NoisyOrFit:
        return replace(self, hits=redrawn_counts(np.full(len(self.rates), defaults.JEFFREYS), draws, rng))

    def cpd(self) -> Cpd:
        if self.family.is_whole:
            return self.family.as_cpd(self.probabilities)
        return NoisyOrCpd(self.family.shape[:-1], self.rates)


@dataclass(frozen=True, eq=False)
class NoisyOr(Mechanism):
    """A binary variable that each of its parents can bring about alone, and that also has a leak.

    The first state of the variable and of each parent means absent. Every other state of a parent
    is a cause with a strength of its own.
    """

    def fit(self, family: Family) -> Fit:
        present = _causes_present(family.columns, family.shape[:-1], len(family.counts))
        rates = np.full((present.shape[1], 1), 1 / present.shape[1])
        start = NoisyOrFit(family, np.empty(0), present, rates, hits=defaults.NOISY_OR_HITS)
        return start.updated(family.counts[..., None])
