"""Conditional probability tables as users write them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causal_pp import limits
from causal_pp.data.labels import Domain, Domains
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, listing


def _entries(name: str, table: Any, depth: int) -> list[tuple[tuple[Any, ...], Any]]:
    """Flatten {parents' labels: {label: probability}}, whose keys may be tuples or nested."""
    if not isinstance(table, Mapping):
        return [((), table)]
    entries = []
    for key, inner in table.items():
        labels = key if isinstance(key, tuple) else (key,)
        entries += [((*labels, *rest), value) for rest, value in _entries(name, inner, depth - len(labels))]
    if any(len(labels) != depth for labels, _ in entries):
        raise CausalError(f"The table of {name!r} must map its parents' labels to {{label: probability}}.")
    return entries


def labels_in(name: str, table: Any, parents: Sequence[str]) -> list[Any]:
    """A variable's labels, as its table shows them: a dict's inner keys, or else 0, 1, ..."""
    if isinstance(table, pd.DataFrame):
        return list(table.columns)
    if isinstance(table, Mapping):
        return list(dict.fromkeys(labels[-1] for labels, _ in _entries(name, table, len(parents) + 1)))
    return list(range(_numbers(name, table).shape[-1]))


def _numbers(name: str, values: Any) -> Array:
    try:
        return np.array(values, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise CausalError(f"The table of {name!r} must be a rectangular array of numbers, or a dict.") from None


def as_array(name: str, table: Any, parents: Sequence[str], domains: Domains, left_out: float = 0.0) -> Array:
    """A table with the axes (parents..., variable). Hidden axes without a domain may have any length.

    A context that a dict does not name is filled with `left_out`, and a state that it does not name with 0.
    """
    family = (*parents, name)
    if isinstance(table, pd.DataFrame):
        named = set(table.index.names) == set(parents) and len(parents) > 1
        table = (
            (table.reorder_levels(list(parents)) if named else table).to_dict("index")
            if parents
            else table.iloc[0].to_dict()
        )
    if isinstance(table, Mapping):
        entries = _entries(name, table, len(family))
        own = [
            domains[v] if v in domains else Domain.declared(v, {labels[place] for labels, _ in entries})
            for place, v in enumerate(family)
        ]
        array = np.zeros([len(domain) for domain in own])
        is_named = np.zeros(array.shape[:-1], dtype=bool)
        for labels, value in entries:
            cell = tuple(map(Domain.state, own, labels))
            array[cell] = _numbers(name, value)[0]
            is_named[cell[:-1]] = True
        array[~is_named] = left_out
        return array
    array = _numbers(name, table)
    if array.ndim != len(family) or any(
        v in domains and len(domains[v]) != n for v, n in zip(family, array.shape, strict=False)
    ):
        wanted = ", ".join(f"{v}: {len(domains[v])}" if v in domains else v for v in family)
        raise CausalError(f"The table of {name!r} has the shape {array.shape}. Its axes must be ({wanted}).")
    return array


def as_distribution(name: str, array: Array) -> Array:
    """Check that the last axis holds probabilities, and take rounding out of them."""
    totals = array.sum(-1, keepdims=True)
    if not np.all(array >= 0) or not np.all(np.abs(totals - 1) <= limits.TABLE_ROUNDING):
        found = listing(np.unique(totals[~(np.abs(totals - 1) <= limits.TABLE_ROUNDING)].round(4)), 3)
        raise CausalError(
            f"The table of {name!r} must hold probabilities that add up to 1 for each value of its parents"
            + (f", and some add up to {found}." if found else ", and some are negative.")
        )
    return array / totals


def as_frame(array: Array, parents: Sequence[pd.Index], labels: pd.Index) -> pd.DataFrame:
    """A (parents..., variable) table as a frame, with a row for each value of the parents."""
    index = pd.MultiIndex.from_product(parents) if len(parents) > 1 else parents[0] if parents else None
    return pd.DataFrame(array.reshape(-1, len(labels)), index=index, columns=labels)
