"""Refuse a second header, a total or a note that would pass for an observation."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from causal_pp import defaults
from causal_pp.data.headers import simplified
from causal_pp.data.labels import Domains, Label, is_total
from causal_pp.inference.counts import MISSING, Array
from causal_pp.inference.errors import CausalError

Columns = Mapping[str, Array]  # Each variable's (row,) states.


def refuse_stray_rows(columns: Columns, domains: Domains, inferred: Collection[str]) -> None:
    """Look for stray rows by their labels. The variables in `inferred` took their states from a file's text."""
    if len(columns) < 2:
        return
    _refuse_repeated_header(columns, domains)
    _refuse_total_label(columns, domains, inferred)
    _refuse_notes(columns, domains, inferred)


def refuse_total_count(columns: Columns, weights: Array) -> None:
    """Look for a last row that has empty cells, and whose count is the sum of the others."""
    if len(weights) < defaults.FEWEST_ROWS_WITH_A_TOTAL or 2 * weights[-1] != weights.sum():
        return
    if any(states[-1] == MISSING for states in columns.values()):
        raise CausalError(
            "The last row has empty cells, and its count is the sum of the others, like a total. "
            "Remove it, or move it up if it is data."
        )


def _refuse_repeated_header(columns: Columns, domains: Domains) -> None:
    own_name = {}  # The state of each variable that is labelled with its name.
    for name in columns:
        labels = [simplified(str(label)) for label in domains[name].labels]
        if simplified(name) not in labels:
            return
        own_name[name] = labels.index(simplified(name))
    is_header = np.all([columns[name] == state for name, state in own_name.items()], axis=0)
    if is_header.sum() == 1 or 0 < is_header.mean() < defaults.MOST_REPEATED_HEADERS:
        raise CausalError(f"Data row {is_header.argmax() + 1} repeats the header. Remove it.")


def _refuse_total_label(columns: Columns, domains: Domains, inferred: Collection[str]) -> None:
    for name in inferred:
        above_the_last = columns[name][:-1]
        for state, label in enumerate(domains[name].labels):
            if is_total(label) and not np.any(above_the_last == state):
                raise _stray_label(name, label, "the last row")


def _refuse_notes(columns: Columns, domains: Domains, inferred: Collection[str]) -> None:
    """A note fills one cell of its row, with a label that no fuller row has."""
    complete = [name for name, states in columns.items() if states.min() != MISSING]
    if len(complete) > 1:
        return
    filled_cells = sum((states != MISSING).astype(np.int32) for states in columns.values())
    is_lonely = np.asarray(filled_cells == 1)
    for name in inferred:
        elsewhere = [MISSING, *np.unique(columns[name][~is_lonely])]
        strays = np.setdiff1d(columns[name][is_lonely], elsewhere)
        if len(strays):
            raise _stray_label(name, domains[name].labels[strays[0]], "rows that are otherwise empty")


def _stray_label(name: str, label: Label, where: str) -> CausalError:
    return CausalError(
        f"The label {label!r} of {name!r} occurs only in {where}, like a note or a total. "
        "Remove such rows, or declare the label with states=."
    )
