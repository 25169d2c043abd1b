"""Designs of studies: a simulator, with its exact answer and its efficient width. Nothing here calls the package."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from tests.generators.efficiency import delta_method

RISK = "P(Y=1 | do(X=1))"
DIFFERENCE = "P(Y=1 | do(X=1)) - P(Y=1 | do(X=0))"
RATIO = "P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))"


@dataclass(frozen=True)
class Design:
    """A study that can be simulated, and what its analyst is told.

    `options` are those for reading its tables. `variance` is the efficient estimator's, or None
    where the arms do not overlap. `adjust_for` is a back-door set, or None where there is none.
    """

    diagram: str
    query: str
    simulate: Callable
    truth: float
    options: dict
    variance: float | None
    adjust_for: tuple | None = None

    @property
    def efficient_width(self):
        """The width of the narrowest honest 95% interval in large samples."""
        return np.nan if self.variance is None else 2 * 1.96 * np.sqrt(self.variance)


def every_combination(sizes):
    """A (unit, covariate) array that lists all the states of covariates of these sizes."""
    return np.indices(sizes).reshape(len(sizes), -1).T


def target(query, untreated, treated):
    """A query's value from the two arms' risks, and its derivative with respect to each."""
    if query == RISK:
        return treated, np.array([0.0, 1.0])
    if query == DIFFERENCE:
        return treated - untreated, np.array([-1.0, 1.0])
    return treated / untreated, np.array([-treated / untreated**2, 1 / untreated])


class Population:
    """Kinds of unit, with covariates Z0, Z1, ..., a binary treatment X and a binary outcome Y.

    `covariates` has the axes (unit, covariate). The rest are numbers or have the axis (unit,): the
    chance of treatment, the risk in each arm, and the units' shares up to a factor.
    """

    def __init__(self, covariates, propensity, untreated, treated, shares=1.0):
        units = np.ones(len(covariates))
        self.covariates = covariates
        self.names = tuple(f"Z{number}" for number in range(covariates.shape[1]))
        self.shares = units * shares / (units * shares).sum()
        self.arms = np.column_stack([units - propensity, units * propensity])  # (unit, X)
        self.risks = np.column_stack([units * untreated, units * treated])  # (unit, X)

    @property
    def joint(self):
        """P(unit, X, Y)."""
        outcomes = np.stack([1 - self.risks, self.risks], axis=-1)
        return self.shares[:, None, None] * self.arms[:, :, None] * outcomes

    def influence(self, query):
        """The (unit, X, Y) efficient influence function, where nothing is known of the covariates' joint."""
        means = self.shares @ self.risks
        _, slopes = target(query, *means)
        residuals = np.arange(2) - self.risks[:, :, None]
        return (slopes / self.arms)[:, :, None] * residuals + ((self.risks - means) @ slopes)[:, None, None]

    def sample(self, rows, rng):
        units = rng.choice(len(self.shares), rows, p=self.shares)
        treatment = (rng.random(rows) < self.arms[units, 1]).astype(int)
        outcome = (rng.random(rows) < self.risks[units, treatment]).astype(int)
        return pd.DataFrame(self.covariates[units], columns=self.names).assign(X=treatment, Y=outcome)

    def design(self, query, rows):
        """A study of complete rows, whose diagram draws every covariate as a confounder."""
        states = {"X": [0, 1], "Y": [0, 1]}
        for name, column in zip(self.names, self.covariates.T, strict=True):
            states[name] = list(range(column.max() + 1))
        variance = None
        if self.arms.all():
            variance = (self.joint * self.influence(query) ** 2).sum() / rows
        diagram = "X -> Y"
        if self.names:
            diagram += f"; {{{' '.join(self.names)}}} -> {{X Y}}"
        truth, _ = target(query, *(self.shares @ self.risks))
        return Design(diagram, query, partial(self.sample, rows), truth, {"states": states}, variance, self.names)


def contrast_design(truth, treatment, outcome, rows):
    """A study of a `Truth`, which asks for the contrast of two treatments that has the largest effect."""
    effect = truth.effect([outcome], [treatment])
    state = np.ptp(effect, axis=0).argmax()
    high, low = effect[:, state].argmax(), effect[:, state].argmin()
    weights = np.zeros(effect.shape)
    weights[high, state], weights[low, state] = 1, -1
    query = f"P({outcome}={state} | do({treatment}={high})) - P({outcome}={state} | do({treatment}={low}))"
    _, bound = delta_method(truth, treatment, outcome, weights)
    value = (effect * weights).sum()
    return Design(truth.text, query, partial(truth.sample, rows), value, {"states": truth.states}, bound / rows)
