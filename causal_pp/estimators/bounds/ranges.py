"""Ranges of values, and the arithmetic on them that both kinds of bounds share.

Values have a leading axis of lanes. Lane 0 is the sample itself, and the others are bootstrap
draws. A value that does not depend on the data has one lane, which stands for all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causal_pp.answers.intervals import combine_ranges
from causal_pp.data.labels import Domains
from causal_pp.identification.query import Probability
from causal_pp.inference.counts import Array

# The sides of a range, as indices into it.
LOW = 0
HIGH = 1

ROUNDING = 1e-9  # Ends that differ by less are equal.
NEGLIGIBLE = 1e-12  # A smaller probability may be a rounded zero.
TINY = 1e-300  # The floor of a denominator, which makes 0 / 0 give 0.


class Range(NamedTuple):
    """The least and the greatest values of something, with the axes (lane, ...)."""

    low: Array
    high: Array

    @classmethod
    def constant(cls, low: float, high: float) -> Range:
        """A range that does not depend on the data."""
        return cls(np.array([low]), np.array([high]))


def contrast(operator: str | None, terms: Sequence[Range]) -> Range:
    """The range of a query, from that of its one term or by interval arithmetic on its two."""
    if not operator:
        return terms[0]
    return Range(*combine_ranges(operator, *terms))


def conditional(joint: Range, condition: Range) -> Range:
    """The range of P(a | b), from those of P(a, b) and P(b). Where P(b) may be 0, it reaches 1."""
    low = joint.low / np.maximum(condition.high, TINY)
    high = joint.high / np.maximum(condition.low, TINY)
    return Range(low, np.where(condition.low > NEGLIGIBLE, high, 1.0))


def narrowest(ranges: Sequence[Range]) -> Range:
    """The intersection of ranges within [0, 1]. Where noise makes them miss each other, the gap between them."""
    low, high = Range.constant(0.0, 1.0)
    for other in ranges:
        low = np.maximum(low, other.low)
        high = np.minimum(high, other.high)
    return Range(np.minimum(low, high), np.maximum(low, high))


@dataclass(frozen=True, eq=False)
class Scale:
    """A term as offset + span * E[score], where the score runs from 0 to 1.

    A mean has `scores`, one for each state of its outcome. A probability has none: its event scores 1.
    """

    offset: float = 0.0
    span: float = 1.0
    scores: Array | None = None

    @classmethod
    def of(cls, term: Probability, domains: Domains) -> Scale:
        """The scale of a probability or a mean."""
        if not term.mean:
            return cls()
        numbers = domains[term.outcomes[0].variable].numbers()
        offset = numbers.min()
        span = np.ptp(numbers)
        return cls(offset, span, scores=(numbers - offset) / (span or 1))

    def apply(self, score: Range) -> Range:
        """The range of the term, from that of E[score]."""
        return Range(self.offset + self.span * score.low, self.offset + self.span * score.high)
