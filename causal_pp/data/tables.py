"""Conditional probability tables as users write them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causal_pp import limits
from causal_pp.data.labels import Domain, Domains
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, listing


class _Entry(NamedTuple):
    """One number of a table that is given as a dict, with the labels of (parents..., variable)."""

    labels: tuple[Any, ...]
    value: Any


def _entries(name: str, table: Any, depth: int) -> list[_Entry]:
    """Flatten {parents' labels: {label: probability}}, whose keys may be tuples or nested, to `depth` labels each."""
    if not isinstance(table, Mapping):
        return [_Entry((), table)]
    entries = []
    for key, inner in table.items():
        labels = key if isinstance(key, tuple) else (key,)
        for entry in _entries(name, inner, depth - len(labels)):
            entries.append(_Entry(labels + entry.labels, entry.value))
    if any(len(entry.labels) != depth for entry in entries):
        raise CausalError(f"The table of {name!r} must map its parents' labels to {{label: probability}}.")
    return entries


def labels_in(name: str, table: Any, parents: Sequence[str]) -> list[Any]:
    """A variable's labels, as its table shows them: a dict's inner keys, or else 0, 1, ..."""
    if isinstance(table, pd.DataFrame):
        return list(table.columns)
    if isinstance(table, Mapping):
        entries = _entries(name, table, len(parents) + 1)
        return list(dict.fromkeys(entry.labels[-1] for entry in entries))
    return list(range(_numbers(name, table).shape[-1]))


def _numbers(name: str, values: Any) -> Array:
    try:
        return np.array(values, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise CausalError(f"The table of {name!r} must be a rectangular array of numbers, or a dict.") from None


def _frame_as_dict(frame: pd.DataFrame, parents: Sequence[str]) -> Mapping[Any, Any]:
    """A frame with a row for each value of the parents. Levels that bear their names may be in any order."""
    if not parents:
        return frame.iloc[0].to_dict()
    if len(parents) > 1 and set(frame.index.names) == set(parents):
        frame = frame.reorder_levels(list(parents))
    return frame.to_dict("index")


def _dict_as_array(name: str, table: Any, family: Sequence[str], domains: Domains, left_out: float) -> Array:
    entries = _entries(name, table, len(family))
    axes = []
    for place, variable in enumerate(family):
        if variable in domains:
            axes.append(domains[variable])
        else:  # A hidden variable has the labels that the table gives it.
            axes.append(Domain.declared(variable, {entry.labels[place] for entry in entries}))
    array = np.zeros([len(domain) for domain in axes])
    is_named = np.zeros(array.shape[:-1], dtype=bool)
    for entry in entries:
        cell = tuple(map(Domain.state, axes, entry.labels))
        array[cell] = _numbers(name, entry.value)[0]
        is_named[cell[:-1]] = True
    array[~is_named] = left_out
    return array


def _has_axes(array: Array, family: Sequence[str], domains: Domains) -> bool:
    if array.ndim != len(family):
        return False
    lengths = zip(family, array.shape, strict=True)
    return all(len(domains[variable]) == length for variable, length in lengths if variable in domains)


def _axis_text(variable: str, domains: Domains) -> str:
    return f"{variable}: {len(domains[variable])}" if variable in domains else variable


def as_array(name: str, table: Any, parents: Sequence[str], domains: Domains, left_out: float = 0.0) -> Array:
    """A table with the axes (parents..., variable). Hidden axes without a domain may have any length.

    A context that a dict does not name is filled with `left_out`, and a state that it does not name with 0.
    """
    family = (*parents, name)
    if isinstance(table, pd.DataFrame):
        table = _frame_as_dict(table, parents)
    if isinstance(table, Mapping):
        return _dict_as_array(name, table, family, domains, left_out)
    array = _numbers(name, table)
    if not _has_axes(array, family, domains):
        wanted = ", ".join(_axis_text(variable, domains) for variable in family)
        raise CausalError(f"The table of {name!r} has the shape {array.shape}. Its axes must be ({wanted}).")
    return array


def as_distribution(name: str, array: Array) -> Array:
    """Check that the last axis holds probabilities, and take rounding out of them."""
    totals = array.sum(-1, keepdims=True)
    adds_up = np.abs(totals - 1) <= limits.TABLE_ROUNDING  # False for NaN.
    rule = f"The table of {name!r} must hold probabilities that add up to 1 for each value of its parents"
    if not adds_up.all():
        wrong_totals = np.unique(totals[~adds_up].round(4))
        raise CausalError(f"{rule}, and some add up to {listing(wrong_totals, 3)}.")
    if np.any(array < 0):
        raise CausalError(f"{rule}, and some are negative.")
    return array / totals


def as_frame(array: Array, parents: Sequence[pd.Index], labels: pd.Index) -> pd.DataFrame:
    """A (parents..., variable) table as a frame, with a row for each value of the parents."""
    index = None
    if len(parents) == 1:
        index = parents[0]
    elif parents:
        index = pd.MultiIndex.from_product(parents)
    return pd.DataFrame(array.reshape(-1, len(labels)), index=index, columns=labels)
