"""A forward pass over sparse conditionals, which measures the weight that meets unseen contexts.

Weighted particles stand for the joint distribution so far. They branch exactly while they are few,
and are resampled systematically when they are many, so the cost is linear in the number of steps.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.contraction.sparse import pairings
from causal_pp.inference.counts import Array, Coded, group, match


@dataclass(frozen=True, eq=False)
class BeamStep:
    """P(heads | given), as columns over both and a probability for each entry.

    A head that already has a value is evidence.
    """

    heads: tuple[Any, ...]
    given: tuple[Any, ...]
    columns: Mapping[Any, Coded]
    probabilities: Array


@dataclass(frozen=True)
class Gap:
    """A context without entries, and the largest share of any cell's weight that met it."""

    share: float
    context: Mapping[Any, int]


class Beam:
    """Particles for each cell of a table. Within a cell, their weights add up to 1."""

    def __init__(self, starts: Mapping[Any, Coded], cells: int) -> None:
        self.columns = dict(starts)
        self.cell, self.weights = np.arange(cells), np.ones(cells)
        self.retained = np.ones(cells)
        self.gaps: list[Gap] = []
        self.per_cell = max(defaults.SUPPORT_PARTICLES // cells, defaults.FEWEST_SUPPORT_PARTICLES)
        self.rng = np.random.default_rng(0)

    def _keep(self, rows: Array, weights: Array) -> None:
        self.columns = {axis: (codes[rows], size) for axis, (codes, size) in self.columns.items()}
        self.cell = self.cell[rows]
        self.weights = weights / np.bincount(self.cell, weights)[self.cell] if len(rows) else weights

    def _numbers(self, step: BeamStep, axes: Sequence[Any]) -> tuple[Array, Array, int]:
        own, other = ([columns[axis] for axis in axes] for columns in (self.columns, step.columns))
        return match(own, len(self.cell), other, len(step.probabilities))

    def _lose(self, lost: Array, axes: Sequence[Any]) -> None:
        rows = np.flatnonzero(lost)
        if not len(rows):
            return
        cell, weights = self.cell[rows], self.weights[rows]
        context = [(self.columns[axis][0][rows], self.columns[axis][1]) for axis in axes]
        numbers, examples = group([(cell, len(self.retained)), *context], len(rows))
        shares = np.bincount(numbers, weights * self.retained[cell])
        for number in np.argsort(-shares, kind="stable")[:8]:
            states = {axis: int(codes[examples[number]]) for axis, (codes, _) in zip(axes, context, strict=True)}
            self.gaps.append(Gap(float(shares[number]), states))
        self.retained *= 1 - np.bincount(cell, weights, minlength=len(self.retained)).clip(max=1)

    def _resampled(self, own: Array, other: Array, probabilities: Array, weights: Array) -> tuple[Array, Array]:
        """Draw (particle, entry) pairs evenly from the join, without building it."""
        masses = np.bincount(other, probabilities)
        live = np.unique(self.cell[weights > 0])
        shares = weights / np.maximum(np.bincount(self.cell, weights), 1e-300)[self.cell]
        marks = (np.arange(len(live) * self.per_cell) + self.rng.random()) / self.per_cell
        usable = np.flatnonzero(shares > 0)
        ends = np.cumsum(shares[usable])
        place = np.searchsorted(ends, marks).clip(max=len(usable) - 1)
        particles, order = usable[place], np.argsort(other, kind="stable")
        within = ((ends[place] - marks) / shares[particles]).clip(1e-9, 1 - 1e-9)
        targets = (np.cumsum(masses) - masses)[own[particles]] + within * masses[own[particles]]
        return particles, order[np.searchsorted(np.cumsum(probabilities[order]), targets).clip(max=len(order) - 1)]

    def advance(self, step: BeamStep, needed: set[Any]) -> None:
        """Take one step, and then forget the axes that are not `needed` later."""
        own, other, bound = self._numbers(step, step.given)
        is_seen = np.bincount(other, minlength=bound)[own] > 0
        self._lose(~is_seen, step.given)
        known = [*step.given, *(axis for axis in step.heads if axis in self.columns)]
        if len(known) > len(step.given):
            own, other, bound = self._numbers(step, known)
        weights = self.weights * np.bincount(other, step.probabilities, minlength=bound)[own]
        self._lose(is_seen & (np.bincount(self.cell, weights)[self.cell] == 0), known)  # Unseen evidence.
        new = [axis for axis in step.heads if axis in needed and axis not in self.columns]
        entries = particles = np.flatnonzero(weights)
        if not new or not len(particles):
            weights = weights[particles]
        elif np.bincount(other, minlength=bound)[own].sum() <= self.per_cell * len(self.retained):
            particles, entries = pairings(own, other, bound)
            weights = self.weights[particles] * step.probabilities[entries]
        else:
            particles, entries = self._resampled(own, other, step.probabilities, weights)
            weights = np.ones(len(particles))
        self.columns = {axis: column for axis, column in self.columns.items() if axis in needed}
        self._keep(particles, weights)
        self.columns |= {axis: (step.columns[axis][0][entries], step.columns[axis][1]) for axis in new}
        numbers, examples = group([(self.cell, len(self.retained)), *self.columns.values()], len(self.cell))
        self._keep(examples, np.bincount(numbers, self.weights))


def unseen_weight(steps: Sequence[BeamStep], starts: Mapping[Any, Coded], cells: int) -> tuple[Array, list[Gap]]:
    """For each cell of starting values, the weight that meets unseen contexts, and the heaviest gaps."""
    last_use = {axis: place for place, step in enumerate(steps) for axis in step.columns}
    beam = Beam(starts, cells)
    for place, step in enumerate(steps):
        if len(beam.cell):
            beam.advance(step, {axis for axis in (*beam.columns, *step.heads) if last_use.get(axis, -1) > place})
    return 1 - beam.retained, sorted(beam.gaps, key=lambda gap: -gap.share)
