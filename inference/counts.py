"""Coded count tables: columns of state indices, and a count for each row."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Array = NDArray  # Axes are named where each array is made.
Coded = tuple[Array, int]  # A column's codes, and its number of states.
MISSING = -1
_LARGEST_KEY = 2**62


def _rank(keys: Array, space: int) -> tuple[Array, int]:
    """Replace keys below `space` by their ranks among the distinct keys."""
    if space > 8 * len(keys) + 1024:
        distinct, ranks = np.unique(keys, return_inverse=True)
        return ranks, len(distinct)
    present = np.zeros(space, dtype=bool)
    present[keys] = True
    ranks = np.cumsum(present) - 1
    return ranks.take(keys), int(ranks[-1]) + 1


def flat_index(columns: Sequence[Coded], length: int) -> Array:
    """Each row's position in a dense table over these columns."""
    space = math.prod(size for _, size in columns)
    # Narrow integers are several times faster.
    index: Array = np.zeros(length, dtype=np.int16 if space < 2**15 else np.int32 if space < 2**31 else np.int64)
    for codes, size in columns:
        index *= size
        index += codes
    return index.astype(np.int64, copy=False)


def group(columns: Iterable[Coded], length: int) -> tuple[Array, Array]:
    """Number the distinct rows of some columns, in sorted order. Codes may be `MISSING`.

    Returns each row's number, and one row that bears each number.
    """
    packed: list[Coded] = []
    space, shift = 1, 0

    def ranked() -> tuple[Array, int]:
        return _rank(flat_index(packed, length) + shift, space)

    for codes, size in columns:
        if space * (size + 1) >= _LARGEST_KEY:
            numbers, space = ranked()
            packed, shift = [(numbers, space)], 0
        packed.append((codes, size + 1))
        space, shift = space * (size + 1), shift * (size + 1) + 1
    numbers, count = ranked() if length else (np.zeros(0, dtype=np.int64), 0)
    examples = np.empty(count, dtype=np.int64)
    examples[numbers] = np.arange(length)
    return numbers, examples


def match(
    left: Sequence[Coded], left_length: int, right: Sequence[Coded], right_length: int
) -> tuple[Array, Array, int]:
    """Number the complete rows of two tables alike. Returns both sets of numbers, and their bound."""
    space = math.prod(size for _, size in left)
    if space <= 4 * (left_length + right_length):
        return flat_index(left, left_length), flat_index(right, right_length), space
    stacked = [(np.concatenate([a, b]), size) for (a, size), (b, _) in zip(left, right, strict=True)]
    numbers, examples = group(stacked, left_length + right_length)
    return numbers[:left_length], numbers[left_length:], len(examples)


@dataclass(frozen=True, eq=False)
class Counts:
    """Rows of state indices, with `MISSING` for an empty cell, and how often each occurs."""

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
        return selected.take(~np.any(gaps, axis=0)) if gaps else selected

    def dense(self, names: Sequence[str]) -> Array:
        """The contingency table of the rows that show all these columns."""
        shown = self.complete(names)
        shape = [self.sizes[name] for name in names]
        index = flat_index(shown.coded(names), len(shown))
        return np.bincount(index, shown.weights, minlength=math.prod(shape)).reshape(shape)
