"""Multinomial logistic regression under a normal prior, in many lanes at once.

Coefficients have the axes (feature, state, lane), and those of one reference state stay 0.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from causal_pp.inference.counts import Array

_LARGEST_LOGIT = 200  # exp stays finite, and its ratios positive.
_SHORTENINGS = 12  # How often a step that loses ground is shortened.


def logits_of(features: Array, coefficients: Array) -> Array:
    """The (context, state, lane) linear predictor."""
    flat = features @ coefficients.reshape(len(coefficients), -1)
    return flat.reshape(len(features), *coefficients.shape[1:])


def _over_states(values: Array) -> Array:
    """Sums over the second axis, which is kept. NumPy's own sum is slow along so short an axis."""
    return np.einsum("csl->cl", values)[:, None]


def softmax(logits: Array) -> Array:
    """Probabilities along the second axis."""
    weights = logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    np.exp(weights, out=weights)
    weights /= _over_states(weights)
    return weights


def _per_lane(first: Array, second: Array) -> Array:
    """The inner product of two (feature or context, state, lane) arrays, in each lane."""
    return np.einsum("ijl,ijl->l", first, second)


@dataclass(frozen=True, eq=False)
class Logistic:
    """(context, feature) `features`, with each feature's prior `precision`."""

    features: Array
    precision: Array
    reference: int

    def covariances(self, rows: Array, probabilities: Array) -> Array:
        """Each state's own (feature, feature) posterior covariance, at (context, state) probabilities.

        For a binary variable that is the whole inverse Hessian.
        """
        width = self.features.shape[1]
        covariances = np.zeros((probabilities.shape[1], width, width))
        for state, own in enumerate(probabilities.T):
            if state != self.reference:
                scaled = self.features * np.sqrt(rows * own * (1 - own))[:, None]
                covariances[state] = np.linalg.inv(scaled.T @ scaled + np.diag(self.precision))
        return covariances

    def _objective(self, counts: Array, probabilities: Array, offsets: Array) -> Array:
        return (
            _per_lane(counts, np.log(probabilities)) - _per_lane(offsets, self.precision[:, None, None] * offsets) / 2
        )

    def climb(
        self, counts: Array, start: Array, centre: Array, covariances: Array, steps: int, tolerance: float
    ) -> tuple[Array, Array]:
        """Raise the log posterior by conjugate gradients, with `covariances` as the preconditioner of all lanes.

        `centre` is the prior's mean. It stops when the lanes gain on average less than `tolerance`. Returns
        the coefficients, and their (context, state, lane) probabilities.
        """
        precision, rows = self.precision[:, None, None], _over_states(counts)
        logits = logits_of(self.features, start)
        probabilities = softmax(logits)
        objective = self._objective(counts, probabilities, start - centre)
        coefficients, direction, last_gradient, last_slope = start, 0.0, 0.0, np.inf
        for _ in range(steps):
            expected = rows * probabilities
            residuals = (counts - expected).reshape(len(counts), -1)
            gradient = (self.features.T @ residuals).reshape(len(start), *counts.shape[1:])
            gradient -= precision * (coefficients - centre)
            newton = (covariances @ gradient.transpose(1, 0, 2)).transpose(1, 0, 2)
            # Polak and Ribière's rule, which forgets the last direction when that stops helping.
            direction = newton + (_per_lane(newton, gradient - last_gradient) / last_slope).clip(0, 1) * direction
            last_gradient, last_slope = gradient, _per_lane(newton, gradient) + 1e-300
            change = logits_of(self.features, direction)
            deviation = change - np.einsum("csl,csl->cl", probabilities, change)[:, None]
            curvature = _per_lane(expected * deviation, deviation) + _per_lane(direction, precision * direction)
            size = _per_lane(direction, gradient) / (curvature + 1e-300)
            for attempt in range(_SHORTENINGS):
                reached_logits = logits + size * change
                probabilities = softmax(reached_logits)
                reached = self._objective(counts, probabilities, coefficients + size * direction - centre)
                overshot = reached < objective - 1e-12 * np.abs(objective) - 1e-9
                if not overshot.any() or attempt == _SHORTENINGS - 1:
                    break
                size = np.where(overshot, size / 4, size)
            coefficients = coefficients + size * direction
            logits = reached_logits
            gains, objective = reached - objective, reached
            if gains.mean() < tolerance:
                break
        return coefficients, probabilities
