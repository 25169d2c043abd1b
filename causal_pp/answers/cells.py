"""The cells of an answer's table, and the axes of the arrays that fill them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causal_pp import limits
from causal_pp.data.labels import Domains
from causal_pp.identification.counterfactual_graph import FIXED, FREE, Symbol, Worlds, symbol_of
from causal_pp.identification.expression import Atom
from causal_pp.identification.query import Probability, Query
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError


def fixed_states(worlds: Worlds, domains: Domains) -> dict[Atom, int]:
    """The state of every fixed symbol in some worlds."""
    fixed = (symbol for symbol in worlds.stated if symbol.kind == FIXED)
    return {symbol: domains[symbol.variable].state(symbol.tag) for symbol in fixed}


def equality_factors(
    pairs: Iterable[tuple[Symbol, Symbol]], fixed: Mapping[Atom, int], domains: Domains
) -> list[dense.Factor]:
    """Indicators that pairs of symbols are equal."""
    factors = []
    for first, second in pairs:
        is_equal = np.eye(len(domains[first.variable]))[None]  # (lane, first, second)
        factors.append(dense.restricted((first, second), is_equal, fixed))
    return factors


@dataclass(frozen=True, eq=False)
class Grid:
    """The table of one term of a query. Its arrays have the axes (lane, *symbols).

    The whole query's answer may have other axes. In `E[Y | do(X)] - E[Y]`, the first term has the
    symbols X and Y, the second has only Y, and the answer has only the axis X.
    """

    query: Query
    term: Probability
    domains: Domains

    def __post_init__(self) -> None:
        cells = max(volume(self.symbols, self.sizes), volume(self.query.axes, self._answer_sizes))
        if cells > limits.ANSWER_CELLS:
            raise TooLargeError(
                f"The answer to {self.query} would have {cells:,} cells, and the limit is {limits.ANSWER_CELLS:,}. "
                "Give some variables a value."
            )

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """The free symbols, the outcome of a mean among them."""
        return tuple(Symbol(part.variable, FREE, name) for part, name in self.term.axes.items())

    @cached_property
    def sizes(self) -> dict[Symbol, int]:
        """The length of each axis."""
        return {symbol: len(self.domains[symbol.variable]) for symbol in self.symbols}

    @cached_property
    def _answer_sizes(self) -> dict[str, int]:
        return {name: len(self.domains[variable]) for name, variable in self.query.axes.items()}

    @property
    def answer_shape(self) -> tuple[int, ...]:
        """The shape of the whole query's answer."""
        return tuple(self._answer_sizes.values())

    @property
    def outcomes(self) -> list[Symbol]:
        """The symbols of the outcomes, fixed or free."""
        return [symbol_of(event, self.term) for event in self.term.outcomes]

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value that the term can have."""
        if not self.term.mean:
            return 0.0, 1.0
        numbers = self.domains[self.term.outcomes[0].variable].numbers()
        return float(numbers.min()), float(numbers.max())

    def spread(self, values: Array, symbols: Sequence[Symbol]) -> Array:
        """(lane, *symbols) values, repeated over the axes of the whole query's answer."""
        axis_names = tuple(symbol.tag for symbol in symbols)
        placed = dense.aligned(dense.Factor(axis_names, values), list(self.query.axes))
        return np.broadcast_to(placed, (len(values), *self.answer_shape))

    def to_answer(self, probabilities: Array) -> Array:
        """The term's probabilities as (lane, *the answer's axes), averaged if it is a mean."""
        if not self.term.mean:
            return self.spread(probabilities, self.symbols)
        (outcome,) = self.outcomes
        full = np.broadcast_to(probabilities, (len(probabilities), *self.sizes.values()))
        outcome_last = np.moveaxis(full, 1 + self.symbols.index(outcome), -1)
        means = outcome_last @ self.domains[outcome.variable].numbers()
        return self.spread(means, [symbol for symbol in self.symbols if symbol != outcome])
