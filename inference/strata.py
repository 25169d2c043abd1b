"""The two-way tables of a pair of variables, one for each stratum, stored as their occupied cells."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causal_pp.inference import defaults
from causal_pp.inference.counts import Array, Counts, group


def _starts(numbers: Array) -> Array:
    """Where each of 0, 1, 2, ... first stands in a sorted array that skips none of them."""
    lengths = np.bincount(numbers)
    return lengths.cumsum() - lengths


@dataclass(frozen=True, eq=False)
class Margin:
    """One variable's totals. There is an entry for each state that a stratum shows, in the order of the strata."""

    stratum: Array  # (entry,)
    state: Array  # (entry,)
    count: Array  # (entry,)
    entry_of_cell: Array  # (cell,)

    @cached_property
    def starts(self) -> Array:
        """Each stratum's first entry."""
        return _starts(self.stratum)

    @cached_property
    def rarest(self) -> Array:
        """Each stratum's smallest count."""
        return np.minimum.reduceat(self.count, self.starts)

    def add_up(self, values: Array) -> Array:
        """Sum (entry,) values into (stratum,) values."""
        return np.bincount(self.stratum, values)


@dataclass(frozen=True, eq=False)
class Strata:
    """The strata in which both variables vary. The others say nothing of their dependence."""

    stratum: Array  # (cell,), sorted
    count: Array  # (cell,)
    a: Margin
    b: Margin

    @cached_property
    def totals(self) -> Array:
        """The observations in each stratum."""
        return np.bincount(self.stratum, self.count)

    @cached_property
    def expected(self) -> Array:
        """Each occupied cell's mean count under independence."""
        return self.a.count[self.a.entry_of_cell] * self.b.count[self.b.entry_of_cell] / self.totals[self.stratum]

    @cached_property
    def freedom(self) -> int:
        """The sum over the strata of (states of a - 1)(states of b - 1)."""
        return int((np.bincount(self.a.stratum) - 1) @ (np.bincount(self.b.stratum) - 1))

    @cached_property
    def is_large(self) -> bool:
        """Whether every cell expects so many observations that the plain chi-square reference holds."""
        return bool((self.a.rarest * self.b.rarest >= defaults.LARGE_CELL * self.totals).all())

    @cached_property
    def pearson(self) -> float:
        """Pearson's statistic Σ (n - e)² / e over all cells, for counts n and their means e."""
        return max(float((self.count / self.expected - 1) @ self.count), 0.0)


def _margin(stratum: Array, codes: Array, size: int, count: Array) -> Margin:
    entry_of_cell, examples = group([(stratum, int(stratum[-1]) + 1), (codes, size)], len(codes))
    return Margin(stratum[examples], codes[examples], np.bincount(entry_of_cell, count), entry_of_cell)


def stratify(rows: Counts, a: str, b: str, given: Sequence[str]) -> Strata | None:
    """Cross a with b in each stratum of `given`. None if there is no stratum in which both vary."""
    context = rows.coded(given)
    if math.prod(size for _, size in context) > len(rows):
        # A long context is read once, and stands as one column from here on.
        numbers, examples = group(context, len(rows))
        context = [(numbers, len(examples))]
    cell_of_row, examples = group([*context, *rows.coded([a, b])], len(rows))
    count = np.bincount(cell_of_row, rows.weights)
    examples = examples[count > 0]
    count = count[count > 0]
    if not len(count):
        return None

    stratum, _ = group([(codes[examples], size) for codes, size in context], len(examples))
    starts = _starts(stratum)
    both_vary = np.ones(len(starts), dtype=bool)
    for name in (a, b):
        codes = rows.columns[name][examples]
        both_vary &= np.minimum.reduceat(codes, starts) < np.maximum.reduceat(codes, starts)
    if not both_vary.any():
        return None

    kept = both_vary[stratum]
    examples = examples[kept]
    count = count[kept]
    stratum = (both_vary.cumsum() - 1)[stratum[kept]]
    margin_of_a = _margin(stratum, rows.columns[a][examples], rows.sizes[a], count)
    margin_of_b = _margin(stratum, rows.columns[b][examples], rows.sizes[b], count)
    return Strata(stratum, count, margin_of_a, margin_of_b)
