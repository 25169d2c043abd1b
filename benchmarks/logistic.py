"""What a practitioner would run: logistic regression on main effects, then standardisation."""

import numpy as np
from scipy.special import expit

from tests.generators.designs import RATIO, target

RIDGE = 1e-4  # Keeps the coefficients finite where a state has no events.


def _fit(features, outcome, counts):
    """The coefficients and their covariance, by Newton's method. `features` has the axes (row, feature)."""
    coefficients = np.zeros(features.shape[1])
    for _ in range(100):
        risks = expit(features @ coefficients)
        information = (features.T * (counts * risks * (1 - risks))) @ features + RIDGE * np.eye(len(coefficients))
        step = np.linalg.solve(information, features.T @ (counts * (outcome - risks)) - RIDGE * coefficients)
        coefficients += step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-8:
            break
    return coefficients, np.linalg.inv(information)


def standardise(design, rows, seed=None):
    """The (value, lower, upper) of a back-door design's query, from the complete rows.

    The 95% interval is the delta method's, on the log scale for a ratio. It counts the sampling of the covariates.
    """
    rows = rows.dropna()
    counts = np.ones(len(rows))
    if "weights" in design.options:
        counts = rows[design.options["weights"]].to_numpy(float)
    columns = [np.ones(len(rows)), rows["X"]]
    for name in design.adjust_for:
        columns += [rows[name] == state for state in design.options["states"][name][1:]]
    features = np.column_stack(columns).astype(float)
    coefficients, covariance = _fit(features, rows["Y"].to_numpy(float), counts)

    shares = counts / counts.sum()
    risks = np.empty((len(rows), 2))  # (row, X)
    gradients = np.empty((2, len(coefficients)))  # (X, feature)
    for arm in (0, 1):
        features[:, 1] = arm
        risks[:, arm] = expit(features @ coefficients)
        gradients[arm] = (shares * risks[:, arm] * (1 - risks[:, arm])) @ features
    means = shares @ risks
    value, slopes = target(design.query, *means)
    gradient = slopes @ gradients
    variance = gradient @ covariance @ gradient + shares @ ((risks - means) @ slopes) ** 2 / counts.sum()
    reach = 1.96 * np.sqrt(variance)
    if design.query == RATIO:
        with np.errstate(over="ignore"):
            return value, value * np.exp(-reach / value), value * np.exp(reach / value)
    return value, value - reach, value + reach
