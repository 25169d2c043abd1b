"""The logistic solver, against a general optimiser."""

import numpy as np
import pytest
from scipy import optimize, special

from causal_pp.inference.mechanisms.logistic import Logistic, softmax


def mode_by_scipy(logistic, counts, centre):
    """The (feature, state) mode of one lane's posterior."""
    free = np.arange(counts.shape[1]) != logistic.reference

    def whole(values):
        coefficients = np.zeros(centre.shape)
        coefficients[:, free] = values.reshape(len(centre), -1)
        return coefficients

    def loss(values):
        logs = special.log_softmax(logistic.features @ whole(values), axis=1)
        return -(counts * logs).sum() + (logistic.precision @ (whole(values) - centre) ** 2).sum() / 2

    return whole(optimize.minimize(loss, np.zeros(len(centre) * free.sum()), jac="3-point", tol=1e-9).x)


def climbed(logistic, counts, start, centre):
    uniform = np.full(counts.shape[:2], 1 / counts.shape[1])
    covariances = logistic.covariances(counts[..., 0].sum(1), uniform)
    return logistic.climb(counts, start, centre, covariances, steps=500, tolerance=1e-12)


@pytest.mark.parametrize(("states", "reference"), [(2, 0), (2, 1), (4, 2)])
def test_each_lane_reaches_its_own_mode(states, reference, rng):
    features = np.column_stack([np.ones(40), rng.normal(size=(40, 4))])
    logistic = Logistic(features, rng.uniform(0.1, 3, 5), reference)
    counts = rng.gamma(0.5, 3, size=(40, states, 3))  # Expected counts are not whole.
    centre = rng.normal(size=(5, states, 3))
    centre[:, reference] = 0
    coefficients, probabilities = climbed(logistic, counts, np.zeros(centre.shape), centre)
    for lane in range(3):
        mode = mode_by_scipy(logistic, counts[..., lane], centre[..., lane])
        np.testing.assert_allclose(coefficients[..., lane], mode, atol=1e-4)
        np.testing.assert_allclose(probabilities[..., lane], special.softmax(features @ mode, axis=1), atol=1e-4)


@pytest.mark.parametrize("first_slope", [0.0, -6.0])
def test_separated_rows_have_a_finite_mode_even_from_a_bad_start(first_slope):
    dose = np.linspace(-2, 2, 10)
    logistic = Logistic(np.column_stack([np.ones(10), dose]), np.array([0.1, 0.1]), 0)
    counts = 50.0 * np.column_stack([dose < 0, dose > 0])[..., None]
    start = np.array([[0, 0], [0, first_slope]])[..., None]
    coefficients, _ = climbed(logistic, counts, start, np.zeros(start.shape))
    mode = mode_by_scipy(logistic, counts[..., 0], np.zeros((2, 2)))
    np.testing.assert_allclose(coefficients[..., 0], mode, atol=1e-2)


def test_the_covariance_of_a_binary_variable_is_the_inverse_hessian(rng):
    features, rows, precision = rng.normal(size=(30, 3)), rng.integers(1, 9, 30), np.array([0.5, 1, 2])
    slopes = rng.normal(size=3)

    def gradient(values):
        return features.T @ (rows * special.expit(features @ values)) + precision * values

    risks = special.expit(features @ slopes)
    covariances = Logistic(features, precision, 0).covariances(rows, np.column_stack([1 - risks, risks]))
    np.testing.assert_allclose(covariances[1], np.linalg.inv(optimize.approx_fprime(slopes, gradient)), atol=1e-6)
    assert not covariances[0].any()


def test_extreme_logits_leave_every_state_possible():
    probabilities = softmax(np.array([[[0.0], [1e4], [-1e4]]]))
    assert probabilities.all()
    np.testing.assert_allclose(probabilities.ravel(), [0, 1, 0], atol=1e-12)
