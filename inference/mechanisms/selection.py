"""Which regressors a family gets, and what is believed of each before the data are seen.

Main effects are barely held back, because any parent may be the treatment. Interactions are held
back hard, unless a score test picks them out. Holding a confounder's effect back would leave some
of its confounding in the treatment's effect, so each possible treatment also brings its propensity
score as a feature (Hahn, Murray and Carvalho 2020).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array
from causal_pp.inference.mechanisms.cpd import Cpd
from causal_pp.inference.mechanisms.family import Family
from causal_pp.inference.mechanisms.features import Design, PropensityScore, Regressor, Source, contrasts, trend


@dataclass(frozen=True)
class Group:
    """Regressors that share a prior variance. `scale` is the standard deviation from which empirical Bayes starts."""

    regressors: tuple[Regressor, ...]
    scale: float


@dataclass(frozen=True, eq=False)
class Selection:
    """Sources, and groups of regressors on them.

    `pairable` gives, for each parent's position, the source through which it interacts.
    """

    sources: tuple[Source, ...]
    groups: tuple[Group, ...]
    pairable: Mapping[int, int]

    @cached_property
    def design(self) -> Design:
        """All regressors, group by group."""
        return Design(self.sources, tuple(regressor for group in self.groups for regressor in group.regressors))

    @cached_property
    def widths(self) -> Array:
        """Each group's number of features."""
        return np.array([sum(map(self.design.width, group.regressors)) for group in self.groups])


def main_effects(family: Family, propensities: Mapping[int, Cpd]) -> Selection:
    """The intercept, each parent's own effect, and the scores of the parents that have a propensity."""
    sources: list[Source] = []
    groups = [Group(((),), defaults.MAIN_EFFECT_SCALE)]
    pairable = {}

    def add(source: Source, scale: float) -> int:
        sources.append(source)
        groups.append(Group(((len(sources) - 1,),), scale))
        return len(sources) - 1

    for position, (codes, size) in enumerate(family.contexts):
        rows = np.bincount(codes, family.rows, minlength=size)
        if size >= defaults.STATES_FOR_A_TREND and position in family.hints.scales:
            pairable[position] = add(trend(position, family.hints.scales[position], rows), defaults.MAIN_EFFECT_SCALE)
            add(contrasts(position, rows), defaults.BESIDE_A_TREND_SCALE)
        elif size > 1:
            pairable[position] = add(contrasts(position, rows), defaults.MAIN_EFFECT_SCALE)
    for position, propensity in propensities.items():
        raw = PropensityScore(family.hints.scored[position], propensity, np.zeros(propensity.shape[-1] - 1))
        centre = np.average(raw.at(family.columns, len(family.counts)), axis=0, weights=family.rows)
        score = add(replace(raw, centre=centre), defaults.SCORE_SCALE)
        if raw.width == 1:
            groups.append(Group(((score, score),), defaults.SCORE_CURVE_SCALE))
        groups.append(Group(((score, pairable[position]),), defaults.SCORE_INTERACTION_SCALE))
    return Selection(tuple(sources), tuple(groups), pairable)


def _pair_p_values(values: Sequence[Array], counts: Array, probabilities: Array) -> Array:
    """For each pair of sources, the p-value of a score test of their interaction.

    `values` has each source's (context, column) values. Each product of two columns gives a squared
    z statistic for each state, and a pair's are added up as if they were independent.
    """
    columns = np.concatenate(values, axis=1)
    squared = columns**2
    rows, states = counts.sum(1), counts.shape[1]
    statistics = np.zeros((columns.shape[1], columns.shape[1]))
    for state in range(1 if states == 2 else 0, states):
        expected = rows * probabilities[:, state]
        score = columns.T @ (columns * (counts[:, state] - expected)[:, None])
        variance = squared.T @ (squared * (expected * (1 - probabilities[:, state]))[:, None])
        statistics += score**2 / (variance + 1e-9)
    widths = np.array([block.shape[1] for block in values])
    starts = np.cumsum(widths) - widths
    by_pair = np.add.reduceat(np.add.reduceat(statistics, starts, axis=0), starts, axis=1)
    return special.chdtrc(np.outer(widths, widths) * (1 if states == 2 else states), by_pair)


def with_interactions(
    selection: Selection, family: Family, seen: Array, probabilities: Array, counts: Array
) -> Selection:
    """Add pairs of parents, as far as they are affordable.

    `counts` and `probabilities` are those of the main effects' fit, in the `seen` contexts. A pair
    that the data pick out gets a variance of its own. The treatments' other pairs share one, and so
    do all the rest.
    """
    positions = list(selection.pairable)
    if len(positions) < 2:
        return selection
    parents = [codes[seen] for codes in family.columns]
    values = [selection.sources[selection.pairable[position]].at(parents, len(seen)) for position in positions]
    p_values = _pair_p_values(values, counts, probabilities)
    pairs = sorted(itertools.combinations(range(len(positions)), 2), key=lambda pair: p_values[pair])
    picked, of_treatments, others = [], [], []
    for first, second in pairs:
        regressor = (selection.pairable[positions[first]], selection.pairable[positions[second]])
        if p_values[first, second] < min(defaults.SCREENING_LEVEL, defaults.FALSE_PICKS / len(pairs)):
            picked.append(Group((regressor,), defaults.PICKED_PAIR_SCALE))
        elif positions[first] in family.hints.scored or positions[second] in family.hints.scored:
            of_treatments.append(regressor)
        else:
            others.append(regressor)
    # A fit costs contexts times states times the square of the features.
    affordable = math.sqrt(defaults.REGRESSION_WORK / (len(seen) * max(family.shape[-1] - 1, 1)))
    room = min(defaults.MOST_FEATURES, affordable) - selection.widths.sum()
    for_picked = defaults.MOST_FEATURES / 2
    groups = list(selection.groups)
    for group in picked:
        width = selection.design.width(group.regressors[0])
        if width <= for_picked:
            groups.append(group)
            for_picked, room = for_picked - width, room - width
    for regressors, scale in ((of_treatments, defaults.TREATMENT_PAIR_SCALE), (others, defaults.PAIR_SCALE)):
        width = sum(map(selection.design.width, regressors))
        if 0 < width <= room:
            groups.append(Group(tuple(regressors), scale))
            room -= width
    return replace(selection, groups=tuple(groups))
