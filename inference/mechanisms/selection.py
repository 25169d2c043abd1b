"""Which regressors a family gets, and what is believed of each before the data are seen.

Main effects are barely held back, because any parent may be the treatment. Interactions of
confounders are held back hard, unless a score test picks them out. Holding a confounder's effect back would leave some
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

from causal_pp.inference import defaults, limits
from causal_pp.inference.counts import Array
from causal_pp.inference.mechanisms.cpd import Cpd
from causal_pp.inference.mechanisms.family import Family
from causal_pp.inference.mechanisms.features import Design, PropensityScore, Regressor, Source, contrasts, curve, trend


@dataclass(frozen=True)
class Group:
    """Regressors that share a prior variance.

    Empirical Bayes starts from the standard deviation `scale`, and does not go below `least_scale`.
    """

    regressors: tuple[Regressor, ...]
    scale: float
    least_scale: float = 0.0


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
        values = raw.at(family.columns, len(family.counts))
        centre = np.average(values, axis=0, weights=family.rows)
        score = add(replace(raw, centre=centre), defaults.SCORE_SCALE)
        groups.append(Group(((score, pairable[position]),), defaults.SCORE_INTERACTION_SCALE))
        if raw.width == 1 and (bend := curve(score, values - centre, family.rows)):
            add(bend, defaults.SCORE_CURVE_SCALE)
    return Selection(tuple(sources), tuple(groups), pairable)


class _ScoreTests:
    """Score tests of interactions, at the fit of the main effects.

    Each product of columns gives a squared z statistic for each state. Those of one interaction are
    added up as if they were independent.
    """

    def __init__(self, values: Sequence[Array], counts: Array, probabilities: Array) -> None:
        """`values` has each source's (context, column) values. The rest have the axes (context, state)."""
        self.values = values
        self.columns = np.concatenate(values, axis=1)
        self.widths = np.array([block.shape[1] for block in values])
        tested = slice(1 if counts.shape[1] == 2 else 0, None)  # A binary variable's two states say the same.
        expected = counts.sum(1, keepdims=True) * probabilities
        self.residuals = (counts - expected)[:, tested]
        self.variances = (expected * (1 - probabilities))[:, tested]

    def of_pairs(self, times: Array | None = None) -> Array:
        """The (source, source) p-values of each pair, or of each pair `times` a third source's columns."""
        thirds = np.ones((len(self.columns), 1)) if times is None else times
        squared = self.columns**2
        statistics = np.zeros((self.columns.shape[1],) * 2)
        for third in thirds.T:
            for residuals, variances in zip(self.residuals.T, self.variances.T, strict=True):
                score = self.columns.T @ (self.columns * (residuals * third)[:, None])
                variance = squared.T @ (squared * (variances * third**2)[:, None])
                statistics += score**2 / (variance + 1e-9)
        starts = np.cumsum(self.widths) - self.widths
        by_pair = np.add.reduceat(np.add.reduceat(statistics, starts, axis=0), starts, axis=1)
        freedom = np.outer(self.widths, self.widths) * thirds.shape[1] * self.residuals.shape[1]
        return special.chdtrc(freedom, by_pair)

    def picked_triples(self) -> list[tuple[int, ...]]:
        """The triples of sources that the data pick out, the clearest first, where testing them is affordable."""
        count = len(self.values)
        if count < 3 or self.residuals.size * self.columns.shape[1] ** 3 > defaults.TRIPLE_WORK:
            return []
        level = min(defaults.SCREENING_LEVEL, defaults.FALSE_TRIPLES / math.comb(count, 3))
        p_values: dict[tuple[int, ...], float] = {}
        for third in range(2, count):
            of_pairs = self.of_pairs(times=self.values[third])
            for pair in itertools.combinations(range(third), 2):
                if of_pairs[pair] < level:
                    p_values[(*pair, third)] = of_pairs[pair]
        return sorted(p_values, key=p_values.__getitem__)


def with_interactions(
    selection: Selection, family: Family, seen: Array, probabilities: Array, counts: Array, is_propensity: bool
) -> Selection:
    """Add interactions of parents, as far as they are affordable.

    `counts` and `probabilities` are those of the main effects' fit, in the `seen` contexts. A pair or
    a triple that the data pick out gets a variance of its own. The treatments' other pairs share one,
    and so do all other pairs. A treatment's may not collapse: one subgroup can differ though most do not.
    Without a score, as in a trial, any parent may be the treatment, unless the family is itself a propensity.
    """
    positions, numbers = list(selection.pairable), list(selection.pairable.values())
    if len(positions) < 2:
        return selection
    parents = [codes[seen] for codes in family.columns]
    values = selection.design.values(parents, len(seen))
    tests = _ScoreTests([values[number] for number in numbers], counts, probabilities)
    p_values = tests.of_pairs()
    pairs = sorted(itertools.combinations(range(len(positions)), 2), key=lambda pair: p_values[pair])
    picked: list[Regressor] = []
    of_treatments: list[Regressor] = []
    others: list[Regressor] = []
    for first, second in pairs:
        regressor: Regressor = (numbers[first], numbers[second])
        if p_values[first, second] < min(defaults.SCREENING_LEVEL, defaults.FALSE_PICKS / len(pairs)):
            picked.append(regressor)
        elif positions[first] in family.hints.scored or positions[second] in family.hints.scored:
            of_treatments.append(regressor)
        else:
            others.append(regressor)
    picked += [tuple(numbers[source] for source in triple) for triple in tests.picked_triples()]
    # A fit costs contexts times states times the square of the features.
    affordable = math.sqrt(defaults.REGRESSION_WORK / (len(seen) * max(family.shape[-1] - 1, 1)))
    room = min(defaults.MOST_FEATURES, affordable) - selection.widths.sum()
    room_for_picked = defaults.MOST_PICKED_FEATURES
    groups = list(selection.groups)
    for regressor in picked:
        width = selection.design.width(regressor)
        if width <= room_for_picked:
            groups.append(Group((regressor,), defaults.PICKED_SCALE))
            room_for_picked -= width
            room -= width
    width = sum(map(selection.design.width, of_treatments))
    if 0 < width <= min(defaults.MOST_FEATURES, limits.FEATURE_VALUES / len(seen) / 2):
        groups.append(Group(tuple(of_treatments), defaults.TREATMENT_PAIR_SCALE, defaults.TREATMENT_PAIR_SCALE))
        room -= width
    if 0 < sum(map(selection.design.width, others)) <= room:
        is_like_a_trial = not of_treatments and not is_propensity
        groups.append(Group(tuple(others), defaults.PAIR_SCALE, defaults.TRIAL_PAIR_SCALE if is_like_a_trial else 0))
    return replace(selection, groups=tuple(groups))
