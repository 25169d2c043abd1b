"""A forward pass over sparse conditionals, which measures the weight that meets unseen contexts.

Weighted particles stand for the joint distribution so far. They branch exactly while they are few,
and are resampled systematically when they are many, so the cost is linear in the number of steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal_pp.inference import defaults, limits
from causal_pp.inference.contraction.sparse import pairings
from causal_pp.inference.counts import Array, Coded, group, match
from causal_pp.inference.sweep import needed_for

Context = Mapping[Any, int]  # A state for each of some axes.


@dataclass(frozen=True, eq=False)
class BeamStep:
    """P(heads | given), as columns over both and a probability for each entry.

    A head that already has a value is evidence. `culprit` cuts a context without entries down to the
    part that is to blame.
    """

    heads: tuple[Any, ...]
    given: tuple[Any, ...]
    columns: Mapping[Any, Coded]
    probabilities: Array
    culprit: Callable[[Context], Context] = dict

    def at(self, particles: Mapping[Any, Coded], length: int) -> BeamStep:
        """The step, with at least the entries that these particles need."""
        return self

    def has_gaps(self, evidence: Collection[Any]) -> bool:
        """Whether some value of its context and of its evidence has no entry."""
        known = [*self.given, *(head for head in self.heads if head in evidence)]
        _, examples = group([self.columns[axis] for axis in known], len(self.probabilities))
        return len(examples) < math.prod(self.columns[axis][1] for axis in known)


@dataclass(frozen=True, eq=False)
class LazyStep:
    """A step for one head whose contexts are too many to list, so that it lists those that the particles reach.

    `probabilities(columns, length)` gives (context, state) values, which are all 0 where there is no information.
    """

    heads: tuple[Any, ...]
    given: tuple[Any, ...]
    probabilities: Callable[[list[Array], int], Array]
    culprit: Callable[[Context], Context]
    lacks_contexts: bool
    lacks_states: bool

    def at(self, particles: Mapping[Any, Coded], length: int) -> BeamStep:
        """The entries that these particles need."""
        _, examples = group([particles[axis] for axis in self.given], length)
        contexts = [particles[axis][0][examples] for axis in self.given]
        table = self.probabilities(contexts, len(examples))
        rows, states = np.nonzero(table)
        columns = {axis: (codes[rows], particles[axis][1]) for axis, codes in zip(self.given, contexts, strict=True)}
        columns[self.heads[0]] = (states.astype(np.int16), table.shape[1])
        return BeamStep(self.heads, self.given, columns, table[rows, states], self.culprit)

    def has_gaps(self, evidence: Collection[Any]) -> bool:
        """Whether some value of its context, or of its evidence, may have no entry."""
        return self.lacks_contexts or (self.lacks_states and self.heads[0] in evidence)


AnyStep = BeamStep | LazyStep


@dataclass(frozen=True)
class Gap:
    """A context without entries, and the largest share of any cell's weight that met it."""

    share: float
    context: Context


class Beam:
    """Particles for each cell of a table. Within a cell, their weights add up to 1.

    `cell` and `weights` have the axis (particle,). `retained` is each cell's share that has met no gap.
    """

    def __init__(self, starts: Mapping[Any, Coded], cells: int) -> None:
        self.columns = dict(starts)
        self.cell = np.arange(cells)
        self.weights = np.ones(cells)
        self.retained = np.ones(cells)
        self.gaps: list[Gap] = []
        self.per_cell = max(defaults.SUPPORT_PARTICLES // cells, defaults.FEWEST_SUPPORT_PARTICLES)
        self.rng = np.random.default_rng(0)

    def _keep(self, particles: Array, weights: Array) -> None:
        self.columns = {axis: (codes[particles], size) for axis, (codes, size) in self.columns.items()}
        self.cell = self.cell[particles]
        self.weights = weights / np.bincount(self.cell, weights)[self.cell] if len(particles) else weights

    def _numbers(self, step: BeamStep, axes: Sequence[Any]) -> tuple[Array, Array, int]:
        """Number the values of some axes alike, for the particles and for the step's entries."""
        of_particles = [self.columns[axis] for axis in axes]
        of_entries = [step.columns[axis] for axis in axes]
        return match(of_particles, len(self.cell), of_entries, len(step.probabilities))

    def _lose(self, is_lost: Array, axes: Sequence[Any], step: BeamStep) -> None:
        lost = np.flatnonzero(is_lost)
        if not len(lost):
            return
        cell, weights = self.cell[lost], self.weights[lost]
        context = [(self.columns[axis][0][lost], self.columns[axis][1]) for axis in axes]
        numbers, examples = group([(cell, len(self.retained)), *context], len(lost))
        shares = np.bincount(numbers, weights * self.retained[cell])
        for number in np.argsort(-shares, kind="stable")[: limits.GAPS_KEPT]:
            states = {axis: int(codes[examples[number]]) for axis, (codes, _) in zip(axes, context, strict=True)}
            self.gaps.append(Gap(float(shares[number]), step.culprit(states)))
        self.retained *= 1 - np.bincount(cell, weights, minlength=len(self.retained)).clip(max=1)

    def _resampled(self, own: Array, other: Array, probabilities: Array, weights: Array) -> tuple[Array, Array]:
        """Draw (particle, entry) pairs evenly from the join, without building it.

        Evenly spaced marks fall on the particles' cumulative shares. Where a mark lies within its
        particle then picks one of that particle's entries.
        """
        masses = np.bincount(other, probabilities)
        live_cells = len(np.unique(self.cell[weights > 0]))
        shares = weights / np.maximum(np.bincount(self.cell, weights), 1e-300)[self.cell]
        marks = (np.arange(live_cells * self.per_cell) + self.rng.random()) / self.per_cell
        usable = np.flatnonzero(shares > 0)
        ends = np.cumsum(shares[usable])
        place = np.searchsorted(ends, marks).clip(max=len(usable) - 1)
        particles = usable[place]
        within = ((ends[place] - marks) / shares[particles]).clip(1e-9, 1 - 1e-9)
        targets = (np.cumsum(masses) - masses)[own[particles]] + within * masses[own[particles]]
        order = np.argsort(other, kind="stable")
        return particles, order[np.searchsorted(np.cumsum(probabilities[order]), targets).clip(max=len(order) - 1)]

    def advance(self, step: BeamStep, needed: set[Any]) -> None:
        """Take one step, and then forget the axes that are not `needed` later."""
        own, other, bound = self._numbers(step, step.given)
        is_seen = np.bincount(other, minlength=bound)[own] > 0
        self._lose(~is_seen, step.given, step)
        known = [*step.given, *(axis for axis in step.heads if axis in self.columns)]
        if len(known) > len(step.given):
            own, other, bound = self._numbers(step, known)
        weights = self.weights * np.bincount(other, step.probabilities, minlength=bound)[own]
        has_unseen_evidence = np.bincount(self.cell, weights)[self.cell] == 0
        self._lose(is_seen & has_unseen_evidence, known, step)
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
        for axis in new:
            codes, size = step.columns[axis]
            self.columns[axis] = (codes[entries], size)
        numbers, examples = group([(self.cell, len(self.retained)), *self.columns.values()], len(self.cell))
        self._keep(examples, np.bincount(numbers, self.weights))


def unseen_weight(steps: Sequence[AnyStep], starts: Mapping[Any, Coded], cells: int) -> tuple[Array, list[Gap]]:
    """For each cell of starting values, the weight that meets unseen contexts, and the heaviest gaps."""
    with_gaps = [step for step in steps if step.has_gaps(starts)]
    if not with_gaps:
        return np.zeros(cells), []
    # Only the steps that lead to a gap, or that weigh evidence, matter.
    steps = needed_for(
        [*starts, *with_gaps], steps, gives=lambda step: (step, *step.heads), uses=lambda step: step.given
    )
    last_use = {axis: place for place, step in enumerate(steps) for axis in (*step.given, *step.heads)}
    beam = Beam(starts, cells)
    for place, step in enumerate(steps):
        if len(beam.cell):
            needed = {axis for axis in (*beam.columns, *step.heads) if last_use.get(axis, -1) > place}
            beam.advance(step.at(beam.columns, len(beam.cell)), needed)
    return 1 - beam.retained, sorted(beam.gaps, key=lambda gap: -gap.share)
