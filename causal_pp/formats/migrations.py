"""Bring the document of a saved model up to the present format. The arrays never need to change."""

from __future__ import annotations

import math
from typing import Any

from causal_pp.formats.saved_cpds import Fetch
from causal_pp.inference.likelihood.block import tied_families
from causal_pp.model.record import effective_dimension
from causal_pp.text.diagram import Diagram


def _dimension(document: dict[str, Any], fetch: Fetch) -> float:
    """The free parameters of a model that has only whole tables."""
    diagram = Diagram(**document["diagram"])
    parents = {name: tuple(family) for name, family in document["families"]}
    shapes = {name: fetch(f"tables/{number}").shape[1:] for number, name in enumerate(parents)}
    sizes = {name: shape[-1] for name, shape in shapes.items()}
    total = 0.0
    for families in tied_families(parents, diagram.hidden):
        entries = sum(math.prod(shapes[name][:-1]) * (sizes[name] - 1) for name in families)
        total += effective_dimension(diagram.graph, families, sizes, entries)
    return total


def _from_version_1(document: dict[str, Any], fetch: Fetch) -> dict[str, Any]:
    """Version 1 has only whole tables, and calls the search's score its BIC."""
    dense = [{"form": "dense"}] * len(document["families"])
    fit = document["fit"]
    if fit is not None:
        bic = -2 * fit["log_likelihood"] + _dimension(document, fetch) * math.log(fit["observations"])
        mechanisms = {domain["name"]: "table" for domain in document["domains"]}
        fit = fit | {"bic": bic, "search_score": fit["bic"], "mechanisms": mechanisms}
        fit |= {"draws": dense, "stated": [], "refutations": []}
    return document | {"version": 2, "tables": dense, "copies": {}, "fit": fit}


_MIGRATIONS = {1: _from_version_1}


def migrated(document: dict[str, Any], fetch: Fetch) -> dict[str, Any]:
    """A document of any earlier version, in the present one."""
    while document["version"] in _MIGRATIONS:
        document = _MIGRATIONS[document["version"]](document, fetch)
    return document
