"""Where a mechanism has no information.

A plain table has none in a context without rows. A regression is meant to fill the contexts that are
empty by chance, so it lacks information only where the arms do not overlap: where two values never
occur together though chance would have joined them, or where the propensity of an arm is next to
nothing and no row is in it.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from causal_pp import defaults
from causal_pp.inference import defaults as engine_defaults
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array, Coded, Counts
from causal_pp.inference.mechanisms.cpd import Cpd, positions_in
from causal_pp.inference.mechanisms.family import Family, Hints
from causal_pp.inference.mechanisms.regression import propensity


class BlindSpot(Protocol):
    """A set of a family's contexts in which the data say nothing. Parents are named by their position."""

    @property
    def positions(self) -> tuple[int, ...]:
        """The parents that decide whether a context is in it."""

    def holds(self, parents: Sequence[Array], length: int) -> Array:
        """Whether each of these contexts is in it."""


@dataclass(frozen=True, eq=False)
class NeverSeen:
    """The values of one or two parents that are marked in `table`."""

    positions: tuple[int, ...]
    table: Array

    def holds(self, parents: Sequence[Array], length: int) -> Array:
        """Whether each of these contexts is in it."""
        return self.table[tuple(parents[position] for position in self.positions)]


@dataclass(frozen=True, eq=False)
class NotListed:
    """Every context but the `seen` ones."""

    positions: tuple[int, ...]
    seen: Sequence[Coded]
    count: int

    def holds(self, parents: Sequence[Array], length: int) -> Array:
        """Whether each of these contexts is in it."""
        return (
            positions_in(self.seen, self.count, [parents[position] for position in self.positions], length)
            == self.count
        )


@dataclass(frozen=True, eq=False)
class AbsentArm:
    """The contexts in which a treatment's arm has a propensity below that arm's `floor`."""

    treatment: int
    causes: tuple[int, ...]
    propensity: Cpd
    floors: Array

    @property
    def positions(self) -> tuple[int, ...]:
        """The treatment, and then its causes."""
        return (self.treatment, *self.causes)

    def holds(self, parents: Sequence[Array], length: int) -> Array:
        """Whether each of these contexts is in it."""
        probabilities, contexts = self.propensity.look_up([parents[cause] for cause in self.causes], length)
        arms = parents[self.treatment]
        return probabilities[0, contexts, arms] < self.floors[arms]


def empty_contexts(rows: Counts, parents: Sequence[str], child: str, positions: Sequence[int]) -> list[BlindSpot]:
    """The contexts of these parents in which no row shows the whole family."""
    seen = rows.complete([*parents, child]).distinct(parents)
    if len(seen) == volume(parents, rows.sizes):
        return []
    return [NotListed(tuple(positions), seen.coded(parents), len(seen))]


def _never_together(rows: Counts, names: Sequence[str], child: str, is_whole_context: bool) -> Array:
    """Which values of two parents no row shows together, beyond what a thin table explains."""
    counts = rows.complete([*names, child]).dense(names)
    by_chance = np.outer(counts.sum(1), counts.sum(0)) / max(counts.sum(), 1)
    if is_whole_context and counts.size <= engine_defaults.FEW_CONTEXTS:
        return counts == 0
    return (counts == 0) & (by_chance >= defaults.EXPECTED_IN_A_GAP)


def _absent_arms(family: Family, treatment: int, positions: Sequence[int]) -> list[BlindSpot]:
    of_treatment = family.of_parent(treatment)
    fitted = propensity(of_treatment)
    probabilities, contexts = fitted.look_up(of_treatment.columns, len(of_treatment.counts))
    propensities = probabilities[0, contexts]  # (context, arm)
    shares = of_treatment.frequencies
    least_seen = np.where(of_treatment.counts > 0, propensities, 1).min(0)
    floors = np.minimum(least_seen * (1 - 1e-9), defaults.LEAST_OVERLAP * shares)
    by_chance = shares * (of_treatment.rows @ (propensities < floors))
    floors[by_chance < defaults.EXPECTED_IN_A_GAP] = 0
    if not floors.any():
        return []
    causes = tuple(positions[cause] for cause in family.hints.scored[treatment])
    return [AbsentArm(positions[treatment], causes, fitted, floors)]


def lack_of_overlap(
    rows: Counts, parents: Sequence[str], child: str, positions: Sequence[int], acted: Collection[int], hints: Hints
) -> list[BlindSpot]:
    """Where a regression on these observed parents has no information.

    `acted` numbers the parents whose values a query sets or changes. The others keep their natural
    joint distribution, so a combination of those alone has no weight if no row shows it.
    """
    spots: list[BlindSpot] = []
    for number in acted:
        is_unseen = rows.dense([parents[number], child]).sum(1) == 0
        spots += [NeverSeen((positions[number],), is_unseen)] if is_unseen.any() else []
    for pair in itertools.combinations(range(len(parents)), 2):
        if any(number in acted for number in pair):
            table = _never_together(rows, [parents[number] for number in pair], child, len(parents) == 2)
            spots += [NeverSeen(tuple(positions[number] for number in pair), table)] if table.any() else []
    family = Family.shown_in(rows, parents, child, hints)
    for treatment in hints.scored if family.counts.any() else ():
        if treatment in acted:
            spots += _absent_arms(family, treatment, positions)
    return spots
