"""Cut a numeric column into states."""

from __future__ import annotations

from typing import Any

import numpy as np

from causal_pp import limits
from causal_pp.data.labels import Domain, plain
from causal_pp.inference.counts import MISSING, Array
from causal_pp.inference.errors import CausalError


def _edges(name: str, values: Array, weights: Array, bins: Any) -> Array:
    if isinstance(bins, int | np.integer) and 2 <= bins <= limits.STATES:
        levels = np.arange(1, bins) / bins
        return np.unique(np.quantile(values, levels, weights=weights, method="inverted_cdf"))
    try:
        edges = np.array(bins, dtype=np.float64)
    except (TypeError, ValueError):
        edges = np.empty(0)
    if edges.ndim != 1 or not 0 < len(edges) < limits.STATES or not np.all(np.diff(edges) > 0):
        raise CausalError(f"The bins of {name!r} must be a number of bins from 2 up, or rising edges, not {bins!r}.")
    # Edges in pandas' style include the outer ones, which cut nothing off.
    first = len(edges) > 2 and edges[0] <= values.min()
    last = len(edges) > 2 and edges[-1] >= values.max()
    inner = edges[int(first) : len(edges) - int(last)]
    return inner[np.isfinite(inner)]


def binned_domain(name: str, values: Array, weights: Array, bins: Any) -> Domain:
    """Intervals closed on the right: `bins` of about equal count, or those between given edges."""
    shown = ~np.isnan(values) & (weights > 0)
    if not shown.any():
        raise CausalError(f"The column {name!r} has no number to cut into bins.")
    edges = _edges(name, values[shown], weights[shown], bins)
    if isinstance(bins, int | np.integer) and edges[-1] >= values[shown].max():
        below = values[shown & (values < edges[-1])]  # Ties at the top would leave the last bin empty.
        edges = np.unique([*edges[:-1], below.max()]) if len(below) else edges[:-1]
    texts = [f"{edge:.6g}" for edge in edges]
    if len(set(texts)) < len(texts):
        texts = [str(plain(edge)) for edge in edges]
    labels = [f"({low}, {high}]" for low, high in zip(["-inf", *texts], [*texts, "inf"], strict=True)]
    return Domain(name, tuple(labels), ordered=True, cuts=tuple(map(float, edges)))


def cut(values: Array, domain: Domain) -> Array:
    """The state of each number."""
    return np.where(np.isnan(values), MISSING, np.searchsorted(domain.cuts or (), values, side="left"))
