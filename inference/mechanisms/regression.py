"""A regression on a family's parents, with or without cell effects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from causal_pp.inference import defaults, limits, tuning
from causal_pp.inference.counts import Array, Coded, group
from causal_pp.inference.errors import TooLargeError, require_choice
from causal_pp.inference.mechanisms.cell_effects import (
    ChooseConcentration,
    context_weights,
    faded_strengths,
    no_cell_effects,
    smallest_concentration,
    usual_concentration,
)
from causal_pp.inference.mechanisms.cpd import Cpd, positions_in
from causal_pp.inference.mechanisms.family import Family
from causal_pp.inference.mechanisms.features import Design
from causal_pp.inference.mechanisms.logistic import Logistic, logits_of, softmax
from causal_pp.inference.mechanisms.mechanism import Fit, Kind, Mechanism, redrawn_table
from causal_pp.inference.mechanisms.selection import Selection, main_effects, with_interactions
from causal_pp.inference.mechanisms.table import normalised, uniform_pseudo_counts


@dataclass(frozen=True, eq=False)
class RegressionCpd(Cpd):
    """A softmax of (feature, state, lane) `coefficients`, which stores no table.

    The contexts in `own` have cell effects, and take their (lane, context, state) `probabilities` instead.
    """

    design: Design
    coefficients: Array
    own: Sequence[Coded]
    probabilities: Array

    @property
    def lanes(self) -> int:
        return self.coefficients.shape[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*(size for _, size in self.own), self.coefficients.shape[1])

    def look_up(self, parents: Sequence[Array], length: int) -> tuple[Array, Array]:
        numbers, examples = group(list(zip(parents, self.shape[:-1], strict=True)), length)
        distinct = [np.asarray(codes)[examples] for codes in parents]
        found = np.empty((self.lanes, len(examples), self.shape[-1]))
        stride = max(tuning.FEATURES_AT_ONCE // len(self.coefficients), 1)
        for first in range(0, len(examples), stride):
            part = slice(first, first + stride)
            features = self.design.matrix([codes[part] for codes in distinct], len(examples[part]))
            found[:, part] = np.moveaxis(softmax(logits_of(features, self.coefficients)), -1, 0)
        if stored := self.probabilities.shape[1]:
            positions = positions_in(self.own, stored, distinct, len(examples))
            found[:, positions < stored] = self.probabilities[:, positions[positions < stored]]
        return found, numbers

    def in_lanes(self, lanes: slice) -> RegressionCpd:
        return replace(self, coefficients=self.coefficients[..., lanes], probabilities=self.probabilities[lanes])


@dataclass(frozen=True, eq=False)
class Trained:
    """A regression in the contexts that were `seen`, with the prior variances that empirical Bayes chose.

    `centre` is the prior's mean. `freedom` counts the coefficients that the data decide.
    """

    selection: Selection
    seen: Array
    logistic: Logistic
    centre: Array
    coefficients: Array
    probabilities: Array  # (seen context, state)
    covariances: Array
    freedom: float
    concentration: float


def _train(
    family: Family, selection: Selection, concentration_of: ChooseConcentration, last: Trained | None
) -> Trained:
    """Alternate Newton's steps with MacKay's update of each group's variance, and with the choice of κ.

    The update is variance = (sum of squared coefficients + scale²) / (coefficients that the data decide + 1).
    """
    seen = np.flatnonzero(family.rows)
    if len(seen) * selection.widths.sum() > limits.FEATURE_VALUES:
        raise TooLargeError(
            f"A regression on {len(family.contexts)} parents needs {len(seen):,} contexts of "
            f"{selection.widths.sum():,} features, and the limit is {limits.FEATURE_VALUES:,} values. "
            "Use fewer or coarser parents, or a random part of the rows."
        )
    features = selection.design.matrix([codes[seen] for codes in family.columns], len(seen))
    counts, rows, reference = family.counts[seen], family.rows[seen], int(family.frequencies.argmax())
    centre = np.zeros((features.shape[1], family.shape[-1], 1))
    centre[0, :, 0] = np.log(family.frequencies / family.frequencies[reference])
    scales = np.array([group.scale for group in selection.groups])
    least_scales = np.array([group.least_scale for group in selection.groups])
    variances, starts = np.maximum(scales, least_scales) ** 2, np.cumsum(selection.widths) - selection.widths
    coefficients = centre.copy()
    probabilities = np.broadcast_to(family.frequencies, counts.shape)
    concentration = math.inf
    if last is not None:
        coefficients[: len(last.coefficients)] = last.coefficients
        probabilities, concentration = last.probabilities, last.concentration
    for _ in range(defaults.EMPIRICAL_BAYES_ROUNDS):
        weights = context_weights(rows, concentration)
        logistic = Logistic(features, np.repeat(1 / variances, selection.widths), reference)
        covariances = logistic.covariances(rows * weights, probabilities)
        coefficients, fitted = logistic.climb(
            (counts * weights[:, None])[..., None],
            coefficients,
            centre,
            covariances,
            defaults.NEWTON_STEPS,
            defaults.TOLERANCE,
        )
        moved = rows * weights @ ((fitted[..., 0] - probabilities) ** 2 / (fitted[..., 0] + probabilities)).sum(1)
        probabilities = fitted[..., 0]
        undecided = logistic.precision * np.einsum("sff->f", covariances)
        decided = np.add.reduceat(family.shape[-1] - 1 - undecided, starts)
        squares = np.add.reduceat(((coefficients - centre) ** 2).sum((1, 2)), starts)
        variances = np.maximum((squares + scales**2) / (decided + 1), least_scales**2)
        concentration = concentration_of(counts, probabilities)
        if moved < defaults.SETTLED_MOVE:
            break
    return Trained(
        selection, seen, logistic, centre, coefficients, probabilities, covariances, decided.sum(), concentration
    )


@dataclass(frozen=True, eq=False)
class RegressionFit(Fit):
    """A trained regression, refitted in some lanes under the same prior variances.

    The contexts in `own` have cell effects, to which the regression gives `strength` pseudo-rows each.
    For draws, `caution` holds further (context, state, lane) counts, and `noise_seed` draws the pseudo-rows
    as factors. Those are kept in `noise`, so that later steps of EM climb the same objective.
    """

    family: Family
    kind: Kind
    probabilities: Array
    trained: Trained
    coefficients: Array
    centre: Array
    own: Array
    strength: Array
    caution: Array | float = 0.0
    noise_seed: int | None = None
    noise: Array | None = None

    @property
    def dimension(self) -> float:
        rows = self.family.rows[self.own]
        from_own_rows = (rows / (rows + self.strength)).sum()
        from_regression = 1 - from_own_rows / len(self.trained.seen)
        return float(from_own_rows * (self.family.shape[-1] - 1) + from_regression * self.trained.freedom)

    def bic_saving(self, penalty: float) -> float:
        """Scores, interactions and cell effects guard against bias. A diagram is charged only for those that pay."""
        family, seen = self.family, self.trained.seen
        additive = _train(family, main_effects(family, {}), no_cell_effects, None)
        lost = special.xlogy(family.counts[seen], self.probabilities[seen, :, 0] / additive.probabilities).sum()
        return max(float(penalty * (self.dimension - additive.freedom) - 2 * lost), 0.0)

    @property
    def dispersion(self) -> float:
        # The usual n / (n - p) of a sandwich variance. The prior keeps p below about half of n.
        residuals = max(self.family.rows.sum() * (self.family.shape[-1] - 1), 1)
        return float(1 / max(1 - self.trained.freedom / residuals, 0.5))

    @cached_property
    def _unseen_features(self) -> Array:
        unseen = self.family.rows == 0
        return self.trained.selection.design.matrix([codes[unseen] for codes in self.family.columns], unseen.sum())

    def updated(self, counts: Array) -> RegressionFit:
        trained, counts = self.trained, counts + self.caution
        weights = context_weights(self.family.rows[trained.seen], trained.concentration)
        tolerance = defaults.TOLERANCE
        if self.noise_seed is not None:
            tolerance += defaults.DRAW_TOLERANCE_PER_COEFFICIENT * trained.freedom
        start = np.broadcast_to(self.coefficients, (*self.coefficients.shape[:2], counts.shape[-1]))
        coefficients, fitted = trained.logistic.climb(
            counts[trained.seen] * weights[:, None, None],
            start,
            self.centre,
            trained.covariances,
            defaults.MOST_STEPS,
            tolerance,
        )
        probabilities = np.empty(counts.shape)
        probabilities[trained.seen] = fitted
        if len(trained.seen) < len(counts):
            probabilities[self.family.rows == 0] = softmax(logits_of(self._unseen_features, coefficients))
        pseudo_counts = self.strength[:, None, None] * probabilities[self.own]
        noise = self.noise
        if noise is None and self.noise_seed is not None:
            noise = np.random.default_rng(self.noise_seed).standard_gamma(pseudo_counts) / (pseudo_counts + 1e-300)
        if noise is not None:
            pseudo_counts *= noise
        probabilities[self.own] = normalised(counts[self.own] + pseudo_counts, axis=1)
        return replace(self, coefficients=coefficients, probabilities=probabilities, noise=noise)

    def with_drawn_prior(self, draws: int, rng: np.random.Generator) -> RegressionFit:
        logistic = self.trained.logistic
        noise = rng.standard_normal((*self.centre.shape[:2], draws)) / np.sqrt(logistic.precision)[:, None, None]
        noise[:, logistic.reference] = 0
        caution = redrawn_table(uniform_pseudo_counts(self.family), draws, rng)
        return replace(self, centre=self.centre + noise, caution=caution, noise_seed=int(rng.integers(2**62)))

    def cpd(self) -> Cpd:
        if self.family.is_whole:
            return self.family.as_cpd(self.probabilities)
        own = [(codes[self.own], size) for codes, size in self.family.contexts]
        cells = np.moveaxis(self.probabilities[self.own], -1, 0)
        return RegressionCpd(self.trained.selection.design, self.coefficients, own, np.ascontiguousarray(cells))


def propensity(family: Family) -> Cpd:
    """A parent's distribution given its causes.

    Cell effects in it make the outcome compare treated and untreated rows of the same context, which
    removes confounding of any form at the cost of one row in each context. So they are large where
    contexts can spare a row, and as usual elsewhere. They never fade, since a score corrects
    for confounding only if it is shrunk alike in all contexts.
    """
    can_spare_a_row = family.rows.sum() >= defaults.ROWS_TO_SPARE_ONE * np.count_nonzero(family.rows)
    concentration_of = smallest_concentration if can_spare_a_row else usual_concentration(family)
    return fit_regression(family, True, concentration_of, is_propensity=True).cpd()


def fit_regression(
    family: Family, interactions: bool, concentration_of: ChooseConcentration, is_propensity: bool = False
) -> RegressionFit:
    """Fit main effects, and then interactions if asked. An infinite κ means no cell effects."""
    propensities = {position: propensity(family.of_parent(position)) for position in family.hints.scored}
    trained = _train(family, main_effects(family, propensities), concentration_of, None)
    if interactions:
        weights = context_weights(family.rows[trained.seen], trained.concentration)
        counts = family.counts[trained.seen] * weights[:, None]
        selection = with_interactions(
            trained.selection, family, trained.seen, trained.probabilities, counts, is_propensity
        )
        if len(selection.groups) > len(trained.selection.groups):
            trained = _train(family, selection, concentration_of, trained)
    none = np.zeros(0, dtype=np.int64)
    fit = RegressionFit(family, Kind.REGRESSION, np.empty(0), trained, trained.coefficients, trained.centre, none, none)
    fit = fit.updated(family.counts[..., None])
    if math.isinf(trained.concentration):
        return fit
    strength = np.full(len(family.counts), trained.concentration)
    if not is_propensity:
        strength = faded_strengths(family, fit.probabilities[..., 0], trained.concentration)
    own = np.arange(len(strength))
    if not family.is_whole:  # A wide family keeps only the cell effects that make a difference.
        own = np.flatnonzero(family.rows > defaults.LEAST_CELL_EFFECT * strength)
    return replace(fit, kind=Kind.SHRUNK, own=own, strength=strength[own]).updated(family.counts[..., None])


@dataclass(frozen=True, eq=False)
class Regression(Mechanism):
    """A logistic regression on the parents, without cell effects. It does not become the full table as rows grow.

    Parameters
    ----------
    interactions
        Whether it may use pairs of parents, and the propensity score of a parent that other parents
        cause. Without them it is additive on the scale of log-odds.
    """

    interactions: bool = True

    def __post_init__(self) -> None:
        require_choice("interactions", self.interactions, (True, False))

    def fit(self, family: Family) -> Fit:
        if not self.interactions:
            family = replace(family, hints=replace(family.hints, scored={}))
        return fit_regression(family, self.interactions, concentration_of=no_cell_effects)
