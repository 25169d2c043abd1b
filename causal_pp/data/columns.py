"""Collect one column's chunks, and turn its cells into states or numbers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causal_pp import limits
from causal_pp.data.chunks import Column, code_type
from causal_pp.data.labels import Domain, Label, folded, key_of, plain, sort_key
from causal_pp.inference.counts import MISSING, Array
from causal_pp.inference.errors import CausalError, listing, suggestion

_SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING_MARKS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "?")


def _looks_continuous(name: str) -> CausalError:
    return CausalError(
        f"The column {name!r} has over {limits.UNDECLARED_STATES} distinct values, so it looks continuous. "
        f"Cut it with bins={{{name!r}: 4}}, or declare its states with states=."
    )


def _is_written_number(label: Label) -> bool:
    """Whether a file's text is a number. A code such as 007 is not."""
    return not isinstance(key_of(label), str) and not re.match(r"0[0-9]", str(label))


def _spelling_rank(label: Label) -> tuple[int, str]:
    """Of the spellings of one state, the shortest is kept, and then the one in lower case."""
    return len(str(label)), str(label).swapcase()


class Cells:
    """A column's cells as they stand, each an index into the distinct values of its chunk.

    `marks` are the labels that mean a missing cell. A `numeric` column may have any number of values.
    """

    def __init__(self, name: str, marks: Collection[Label], numeric: bool = False) -> None:
        self.name = name
        self.marks = {key_of(mark) for mark in marks}
        self.numeric = numeric
        self.parts: list[Column] = []
        self.categories: Any = None  # Of an ordered categorical.
        self.written = False

    def add(self, column: Column) -> None:
        """Keep one more chunk."""
        if not self.numeric and len(column.values) > limits.SPELLINGS:
            raise _looks_continuous(self.name)
        codes = column.codes.astype(code_type(len(column.values)), copy=False)
        values = np.asarray(column.values)
        self.parts.append(replace(column, codes=codes, values=values))
        if column.ordered:
            self.categories = values
        self.written = column.written

    def __len__(self) -> int:
        return sum(len(part.codes) for part in self.parts)

    def _label(self, value: Any) -> Label | None:
        """A value as a label, or None for a null or NaN."""
        if value is None or value != value:
            return None
        label = plain(value)
        # A space after the delimiter hides a cell's quotes from the reader.
        if self.written and value.startswith(" ") and re.fullmatch('".*"', str(label)):
            return plain(str(label)[1:-1])
        return label

    def _is_mark(self, label: Label) -> bool:
        return key_of(label) in self.marks

    def _labels(self) -> list[Label]:
        """The distinct labels that occur, other than the marks."""
        occurring: dict[Any, None] = {}
        for part in self.parts:
            used = np.zeros(len(part.values) + 1, dtype=bool)  # The last place takes the nulls.
            used[part.codes] = True
            occurring |= dict.fromkeys(part.values[used[:-1]])
            if len(occurring) > limits.SPELLINGS:
                raise _looks_continuous(self.name)
        labels = dict.fromkeys(map(self._label, occurring))
        return [label for label in labels if label is not None and not self._is_mark(label)]

    def _as_numbers(self, values: Any) -> tuple[Array, list[Label]]:
        """Distinct values as numbers, with the labels that are neither numbers nor marks."""
        numbers = np.array(pd.to_numeric(values, errors="coerce"), dtype=np.float64)
        unread = map(self._label, values[np.isnan(numbers)])
        words = [label for label in unread if label is not None and not self._is_mark(label)]
        numeric_marks = [mark for mark in self.marks if not isinstance(mark, str)]
        numbers[np.isin(numbers, numeric_marks)] = np.nan
        return numbers, words

    def is_numeric(self) -> bool:
        """Whether every cell is a number or missing."""
        for part in self.parts:
            _, words = self._as_numbers(part.values)
            if words:
                return False
        return True

    def numbers(self, role: str) -> Array:
        """The (row,) numbers, with NaN where missing. `role` is what an error calls the column."""
        pieces = []
        for part in self.parts:
            numbers, words = self._as_numbers(part.values)
            if words:
                raise CausalError(
                    f"The {role} {self.name!r} holds {words[0]!r}, which is not a number. "
                    "Write numbers with a decimal point and without separators or units."
                )
            pieces.append(np.append(numbers, np.nan)[part.codes])  # A null's code picks the last.
        return np.concatenate(pieces)

    def _refuse_spreadsheet_errors(self, labels: list[Label]) -> None:
        for label in labels:
            if label in _SPREADSHEET_ERRORS:
                raise CausalError(
                    f"The column {self.name!r} holds the error {label}. Mend it, or pass missing=[{label!r}]."
                )

    def _refuse_case_variants(self, labels: list[Label], declared: Domain | None) -> None:
        """Refuse labels that differ only in case, unless the declared states tell them apart."""
        spellings: dict[Any, dict[Any, Label]] = defaultdict(dict)
        for label in labels:
            spellings[folded(label)][key_of(label)] = label
        for by_key in spellings.values():
            variants = list(by_key.values())
            if len(variants) == 1:
                continue
            if not declared or any(declared.find(label, exactly=True) is None for label in variants):
                raise CausalError(
                    f"The labels {listing(map(repr, variants))} of {self.name!r} differ only in case or form. "
                    "Pass case='merge' to make them one state, or case='keep' to keep them apart."
                )

    def domain(self, declared: Domain | None, case: str | None) -> Domain:
        """The column's states: the declared ones, an ordered categorical's, or its sorted labels."""
        if declared is None and self.categories is not None:
            declared = Domain.declared(self.name, self.categories)
        labels = self._labels()
        if self.written and declared is None:
            self._refuse_spreadsheet_errors(labels)
        if case is None:
            self._refuse_case_variants(labels, declared)
        if declared is not None:
            return declared

        if self.written and all(map(_is_written_number, labels)):
            labels = [key_of(label) for label in labels]
        identity = folded if case == "merge" else key_of
        best_last = sorted(labels, key=_spelling_rank, reverse=True)
        distinct = {identity(label): label for label in best_last}
        if len(distinct) > limits.UNDECLARED_STATES:
            raise _looks_continuous(self.name)
        return Domain(self.name, tuple(sorted(distinct.values(), key=sort_key)))

    def _state(self, value: Any, domain: Domain, exactly: bool) -> int | None:
        """A value's state, `MISSING`, or None if it is neither. A mark that is a state counts as that state."""
        label = self._label(value)
        if label is None:
            return MISSING
        if self._is_mark(label) and domain.find(label, exactly=True) is None:
            return MISSING
        return domain.find(label, exactly)

    def states(self, domain: Domain, case: str | None) -> Array:
        """The (row,) states, with `MISSING` for an empty cell."""
        pieces = []
        for part in self.parts:
            state_of = np.full(len(part.values) + 1, MISSING, dtype=code_type(len(domain)))  # Nulls pick the last.
            for code, value in enumerate(part.values):
                state = self._state(value, domain, exactly=case == "keep")
                if state is not None:
                    state_of[code] = state
                elif np.any(part.codes == code):  # A categorical may list values that no row has.
                    label = self._label(value)
                    raise CausalError(
                        f"The column {self.name!r} holds {label!r}, which is not one of its states. "
                        f"{suggestion(label, domain.labels)}"
                    )
            pieces.append(state_of.take(part.codes))
        return np.concatenate(pieces)
