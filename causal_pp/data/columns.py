"""Collect one column's chunks, and turn its cells into states or numbers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from causal_pp import limits
from causal_pp.data.labels import Domain, Label, folded, key_of, plain, sort_key
from causal_pp.data.sources import Column
from causal_pp.inference.counts import MISSING, Array
from causal_pp.inference.errors import CausalError, listing, suggestion

_SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING_MARKS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "?")


def _looks_continuous(name: str) -> CausalError:
    return CausalError(
        f"The column {name!r} has over {limits.UNDECLARED_STATES} distinct values, so it looks continuous. "
        f"Cut it with bins={{{name!r}: 4}}, or declare its states with states=."
    )


class Cells:
    """A column's cells as they stand, each an index into its distinct values."""

    def __init__(self, name: str, marks: Collection[Label], numeric: bool = False) -> None:
        self.name, self.marks, self.numeric = name, {key_of(mark) for mark in marks}, numeric
        self.parts: list[tuple[Array, Any]] = []
        self.order: Any = None
        self.written = False

    def add(self, column: Column) -> None:
        """Keep one more chunk."""
        if not self.numeric and len(column.values) > 2 * limits.STATES:
            raise _looks_continuous(self.name)
        self.parts.append(
            (column.codes.astype(np.min_scalar_type(-len(column.values) - 1), copy=False), np.asarray(column.values))
        )
        self.order = self.parts[-1][1] if column.ordered else self.order
        self.written = column.written

    def __len__(self) -> int:
        return sum(len(codes) for codes, _ in self.parts)

    def _label(self, value: Any) -> Label | None:
        if value is None or value != value:
            return None
        label = plain(value)
        # A space after the delimiter hides a cell's quotes from the reader.
        is_quoted = self.written and value.startswith(" ") and re.fullmatch('".*"', str(label))
        return plain(str(label)[1:-1]) if is_quoted else label

    def labels(self) -> list[Label]:
        """The distinct labels that occur, marks for a missing cell among them."""
        found: dict[Any, None] = {}
        for codes, values in self.parts:
            used = np.zeros(len(values) + 1, dtype=bool)
            used[codes] = True
            found |= dict.fromkeys(values[used[:-1]])
            if len(found) > 2 * limits.STATES:
                raise _looks_continuous(self.name)
        return [label for label in dict.fromkeys(map(self._label, found)) if label is not None]

    def _as_numbers(self, values: Any) -> tuple[Array, list[Label]]:
        """Distinct values as numbers, with the labels that are neither numbers nor marks."""
        numbers = np.array(pd.to_numeric(values, errors="coerce"), dtype=np.float64)
        others = (self._label(value) for value in values[np.isnan(numbers)])
        numbers[np.isin(numbers, [mark for mark in self.marks if not isinstance(mark, str)])] = np.nan
        return numbers, [label for label in others if label is not None and key_of(label) not in self.marks]

    def is_numeric(self) -> bool:
        """Whether every cell is a number or missing."""
        return not any(self._as_numbers(values)[1] for _, values in self.parts)

    def numbers(self, role: str) -> Array:
        """The cells as numbers, with NaN where missing."""
        pieces = []
        for codes, values in self.parts:
            numbers, others = self._as_numbers(values)
            if others:
                raise CausalError(
                    f"The {role} {self.name!r} holds {others[0]!r}, which is not a number. "
                    "Write numbers with a decimal point and without separators or units."
                )
            pieces.append(np.append(numbers, np.nan)[codes])
        return np.concatenate(pieces)

    def check_case(self, labels: list[Label], declared: Domain | None) -> None:
        """Refuse labels that differ only in case, unless the declared states tell them apart."""
        spellings: dict[Any, dict[Any, Label]] = defaultdict(dict)
        for label in labels:
            spellings[folded(label)][key_of(label)] = label
        for variants in (list(group.values()) for group in spellings.values() if len(group) > 1):
            if not declared or any(declared.find(label, exactly=True) is None for label in variants):
                raise CausalError(
                    f"The labels {listing(map(repr, variants))} of {self.name!r} differ only in case or form. "
                    "Pass case='merge' to make them one state, or case='keep' to keep them apart."
                )

    def domain(self, declared: Domain | None, case: str | None) -> Domain:
        """The column's states: the declared ones, an ordered categorical's, or its sorted labels."""
        if declared is None and self.order is not None:
            declared = Domain.declared(self.name, self.order)
        labels = [label for label in self.labels() if key_of(label) not in self.marks]
        for label in labels if self.written and not declared else ():
            if label in _SPREADSHEET_ERRORS:
                raise CausalError(
                    f"The column {self.name!r} holds the error {label}. Mend it, or pass missing=[{label!r}]."
                )
        if case is None:
            self.check_case(labels, declared)
        if declared is not None:
            return declared
        # A code such as 007 stays text.
        if self.written and not any(isinstance(key_of(t), str) or re.match(r"0[0-9]", str(t)) for t in labels):
            labels = [key_of(label) for label in labels]
        identity = folded if case == "merge" else key_of
        labels.sort(key=lambda label: (len(str(label)), str(label).swapcase()), reverse=True)
        distinct = {identity(label): label for label in labels}
        if len(distinct) > limits.UNDECLARED_STATES:
            raise _looks_continuous(self.name)
        return Domain(self.name, tuple(sorted(distinct.values(), key=sort_key)))

    def _state(self, value: Any, domain: Domain, exactly: bool) -> int | None:
        label = self._label(value)
        if label is None or (key_of(label) in self.marks and domain.find(label, exactly=True) is None):
            return MISSING
        return domain.find(label, exactly)

    def states(self, domain: Domain, case: str | None) -> Array:
        """Each cell's state."""
        dtype, pieces = np.min_scalar_type(-len(domain) - 1), []
        for codes, values in self.parts:
            states = [self._state(value, domain, case == "keep") for value in values]
            for place in (n for n, state in enumerate(states) if state is None and np.any(codes == n)):
                label = self._label(values[place])
                raise CausalError(
                    f"The column {self.name!r} holds {label!r}, which is not one of its states. "
                    f"{suggestion(label, domain.labels)}"
                )
            pieces.append(np.array([*(state or 0 for state in states), MISSING], dtype=dtype).take(codes))
        return np.concatenate(pieces)
