"""Cut a numeric column into states."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from causal_pp import limits
from causal_pp.data.labels import Domain, plain
from causal_pp.inference.counts import MISSING, Array
from causal_pp.inference.errors import CausalError


def _quantile_edges(values: Array, weights: Array, bins: int) -> Array:
    """The inner edges of bins of about equal count. Ties may leave fewer bins."""
    levels = np.arange(1, bins) / bins
    edges = np.unique(np.quantile(values, levels, weights=weights, method="inverted_cdf"))
    if edges[-1] < values.max():
        return edges
    # Ties at the top would leave the last bin empty, so the last edge moves below them.
    below = values[values < edges[-1]]
    if not len(below):
        return edges[:-1]
    return np.unique([*edges[:-1], below.max()])


def _given_edges(name: str, values: Array, bins: Any) -> Array:
    """The inner edges among those that the user lists."""
    try:
        edges = np.array(bins, dtype=np.float64)
    except (TypeError, ValueError):
        edges = np.empty(0)
    if edges.ndim != 1 or not 0 < len(edges) < limits.STATES or not np.all(np.diff(edges) > 0):
        raise CausalError(f"The bins of {name!r} must be a number of bins from 2 up, or rising edges, not {bins!r}.")
    if len(edges) > 2:  # Edges in pandas' style include the outer ones, which cut nothing off.
        if edges[0] <= values.min():
            edges = edges[1:]
        if edges[-1] >= values.max():
            edges = edges[:-1]
    return edges[np.isfinite(edges)]


def _interval_labels(edges: Array) -> tuple[str, ...]:
    texts = [f"{edge:.6g}" for edge in edges]
    if len(set(texts)) < len(texts):  # Only all their digits tell some edges apart.
        texts = [str(plain(edge)) for edge in edges]
    return tuple(f"({low}, {high}]" for low, high in itertools.pairwise(["-inf", *texts, "inf"]))


def binned_domain(name: str, values: Array, weights: Array, bins: Any) -> Domain:
    """Intervals closed on the right: `bins` of about equal count, or those between given edges.

    `values` and `weights` have the axis (row,), and a missing value is NaN.
    """
    shown = ~np.isnan(values) & (weights > 0)
    if not shown.any():
        raise CausalError(f"The column {name!r} has no number to cut into bins.")
    if isinstance(bins, int | np.integer) and 2 <= bins <= limits.STATES:
        edges = _quantile_edges(values[shown], weights[shown], int(bins))
    else:
        edges = _given_edges(name, values[shown], bins)
    return Domain(name, _interval_labels(edges), ordered=True, cuts=tuple(map(float, edges)))


def cut(values: Array, domain: Domain) -> Array:
    """The state of each number."""
    states = np.searchsorted(domain.cuts or (), values, side="left")
    return np.where(np.isnan(values), MISSING, states)
