"""The features of a regression on categorical parents.

A source turns a context into a few columns: a parent's contrasts, its trend, or its propensity
score. A regressor is one source, or the products of several sources' columns.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from causal_pp.inference import defaults, limits
from causal_pp.inference.counts import Array
from causal_pp.inference.mechanisms.cpd import Cpd

Regressor = tuple[int, ...]  # The numbers of its sources. The intercept has none.


@dataclass(frozen=True, eq=False)
class Basis:
    """A row of `columns` for each state of the parent at this position."""

    position: int
    columns: Array

    @property
    def width(self) -> int:
        """Its number of columns."""
        return self.columns.shape[1]

    def at(self, parents: Sequence[Array], length: int) -> Array:
        """Its (context, column) values."""
        return self.columns.take(parents[self.position], axis=0)


@dataclass(frozen=True, eq=False)
class PropensityScore:
    """A parent's fitted log-odds against its first state, given the parents at `causes`, less a `centre`."""

    causes: tuple[int, ...]
    propensity: Cpd
    centre: Array

    @property
    def width(self) -> int:
        """Its number of columns."""
        return len(self.centre)

    def at(self, parents: Sequence[Array], length: int) -> Array:
        """Its (context, column) values."""
        probabilities, contexts = self.propensity.look_up([parents[cause] for cause in self.causes], length)
        logs = np.log(probabilities[0].clip(min=defaults.LEAST_PROPENSITY))
        return (logs[:, 1:] - logs[:, :1] - self.centre).take(contexts, axis=0)


@dataclass(frozen=True, eq=False)
class Curve:
    """A piecewise linear function of the source with this `number`, which has one column.

    Each of its own columns climbs from 0 to 1 between two neighbouring `knots`, less a `centre`.
    """

    number: int
    knots: Array
    centre: Array

    @property
    def width(self) -> int:
        """Its number of columns."""
        return len(self.centre)

    def of(self, values: Array) -> Array:
        """Its (context, column) values, from the (context, 1) values of its source."""
        return ((values - self.knots[:-1]) / np.diff(self.knots)).clip(0, 1) - self.centre


def curve(number: int, values: Array, rows: Array) -> Curve | None:
    """The curve with knots at the quantiles of a source's (context, 1) values, if those vary."""
    levels = np.linspace(0.02, 0.98, defaults.CURVE_PIECES + 1)
    knots = np.unique(np.quantile(values[:, 0], levels, weights=rows, method="inverted_cdf").round(6))
    if len(knots) < 3:
        return None
    raw = Curve(number, knots, np.zeros(len(knots) - 1))
    return replace(raw, centre=np.average(raw.of(values), axis=0, weights=rows))


Source = Basis | PropensityScore | Curve


def contrasts(position: int, rows: Array) -> Basis:
    """Contrasts among the commonest states, from each state's rows.

    They are centred, and scaled so that unit noise in the coefficients is unit noise between any two states.
    """
    commonest = np.argsort(-rows, kind="stable")[: limits.STATES_WITH_OWN_EFFECTS]
    columns = np.zeros((len(rows), len(commonest) - 1))
    columns[np.sort(commonest)] = linalg.helmert(len(commonest)).T / math.sqrt(2)
    return Basis(position, columns - np.average(columns, axis=0, weights=rows + 1e-9))


def trend(position: int, scale: Array, rows: Array) -> Basis:
    """A line and a parabola through a parent's ordered states, on the scale of a binary parent's contrast."""
    weights = rows + 1e-9
    centred = scale - np.average(scale, weights=weights)
    line = (centred / math.sqrt(np.average(centred**2, weights=weights))).clip(-4, 4)
    columns = np.stack([line / 2, line**2 / 4], axis=1)
    return Basis(position, columns - np.average(columns, axis=0, weights=weights))


@dataclass(frozen=True, eq=False)
class Design:
    """The regressors of one family."""

    sources: tuple[Source, ...]
    regressors: tuple[Regressor, ...]

    def width(self, regressor: Regressor) -> int:
        """A regressor's number of columns."""
        return math.prod(self.sources[number].width for number in regressor)

    def values(self, parents: Sequence[Array], length: int) -> list[Array]:
        """Each source's (context, column) values."""
        values: list[Array] = []
        for source in self.sources:
            values.append(source.of(values[source.number]) if isinstance(source, Curve) else source.at(parents, length))
        return values

    def matrix(self, parents: Sequence[Array], length: int) -> Array:
        """The (context, feature) values."""
        values = self.values(parents, length)
        blocks = []
        for regressor in self.regressors:
            block = values[regressor[0]] if regressor else np.ones((length, 1))
            for number in regressor[1:]:
                block = (block[:, :, None] * values[number][:, None, :]).reshape(length, -1)
            blocks.append(block)
        return np.concatenate(blocks, axis=1)
