"""Coded count tables: columns of state indices, and a count for each row."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from causal_pp.inference import tuning

Array = NDArray  # Axes are named where each array is made.
Coded = tuple[Array, int]  # A column's codes, and its number of states.
MISSING = -1
_LARGEST_KEY = 2**62  # Keys are 64-bit signed integers.


def _rank(keys: Array, space: int) -> Coded:
    """Replace keys below `space` by their ranks among the distinct keys."""
    if space > tuning.KEYS_PER_ROW_TO_TABULATE * len(keys) + tuning.KEYS_ALWAYS_TABULATED:
        distinct, ranks = np.unique(keys, return_inverse=True)
        return ranks, len(distinct)
    present = np.zeros(space, dtype=bool)
    present[keys] = True
    ranks = np.cumsum(present) - 1
    return ranks.take(keys), int(ranks[-1]) + 1


def _index_type(space: int) -> type:
    """The narrowest integers that index a table, since narrow ones are several times faster."""
    if space < 2**15:
        return np.int16
    if space < 2**31:
        return np.int32
    return np.int64


def flat_index(columns: Sequence[Coded], length: int) -> Array:
    """Each row's position in a dense table over these columns, as (row,)."""
    space = math.prod(size for _, size in columns)
    index: Array = np.zeros(length, dtype=_index_type(space))
    for codes, size in columns:
        index *= size
        index += codes
    return index.astype(np.int64, copy=False)


def group(columns: Iterable[Coded], length: int) -> tuple[Array, Array]:
    """Number the distinct rows of some columns, in sorted order. Codes may be `MISSING`.

    Returns each row's number, and one row that bears each number.
    """
    if not length:
        return np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64)
    # A row's key has one digit for each column: its code plus 1, so that MISSING is 0. `shift` is all those 1s.
    digits: list[Coded] = []
    space = 1
    shift = 0
    for codes, size in columns:
        base = size + 1
        if space * base >= _LARGEST_KEY:  # The ranks of the keys so far stand in for them, as one digit.
            ranks, space = _rank(flat_index(digits, length) + shift, space)
            digits = [(ranks, space)]
            shift = 0
        digits.append((codes, base))
        space *= base
        shift = shift * base + 1
    numbers, count = _rank(flat_index(digits, length) + shift, space)
    examples = np.empty(count, dtype=np.int64)
    examples[numbers] = np.arange(length)
    return numbers, examples


def match(
    left: Sequence[Coded], left_length: int, right: Sequence[Coded], right_length: int
) -> tuple[Array, Array, int]:
    """Number the complete rows of two tables alike. Returns both sets of numbers, and their bound."""
    length = left_length + right_length
    space = math.prod(size for _, size in left)
    if space <= tuning.KEYS_PER_ROW_UNRANKED * length:
        return flat_index(left, left_length), flat_index(right, right_length), space
    stacked = []
    for (left_codes, size), (right_codes, _) in zip(left, right, strict=True):
        stacked.append((np.concatenate([left_codes, right_codes]), size))
    numbers, examples = group(stacked, length)
    return numbers[:left_length], numbers[left_length:], len(examples)


@dataclass(frozen=True, eq=False)
class Counts:
    """Rows of state indices, with `MISSING` for an empty cell, and how often each occurs.

    Each column, and `weights`, has the axis (row,). `sizes` gives each variable's number of states.
    """

    columns: Mapping[str, Array]
    sizes: Mapping[str, int]
    weights: Array

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def total(self) -> float:
        """The number of observations."""
        return float(self.weights.sum())

    @cached_property
    def incomplete(self) -> frozenset[str]:
        """The columns that have missing cells."""
        return frozenset(name for name, codes in self.columns.items() if codes.min(initial=0) < 0)

    def coded(self, names: Iterable[str]) -> list[Coded]:
        """These columns, in the form that `group` and `flat_index` take."""
        return [(self.columns[name], self.sizes[name]) for name in names]

    def select(self, names: Iterable[str]) -> Counts:
        """These columns alone, with every row."""
        return Counts({name: self.columns[name] for name in names}, self.sizes, self.weights)

    def take(self, rows: Array | slice) -> Counts:
        """These rows alone."""
        columns = {name: codes[rows] for name, codes in self.columns.items()}
        return Counts(columns, self.sizes, self.weights[rows])

    def distinct(self, names: Sequence[str]) -> Counts:
        """The distinct rows of these columns, sorted, with their counts added up."""
        numbers, examples = group(self.coded(names), len(self))
        weights = np.bincount(numbers, self.weights, minlength=len(examples))
        return Counts({name: self.columns[name][examples] for name in names}, self.sizes, weights)

    def complete(self, names: Iterable[str]) -> Counts:
        """These columns, and the rows that show all of them."""
        selected = self.select(names)
        gaps = [selected.columns[name] < 0 for name in self.incomplete & selected.columns.keys()]
        if not gaps:
            return selected
        return selected.take(~np.any(gaps, axis=0))

    def dense(self, names: Sequence[str]) -> Array:
        """The (names...) contingency table of the rows that show all these columns."""
        shown = self.complete(names)
        shape = [self.sizes[name] for name in names]
        index = flat_index(shown.coded(names), len(shown))
        return np.bincount(index, shown.weights, minlength=math.prod(shape)).reshape(shape)
