"""Read what the user says of single variables: known tables, priors and cardinalities."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from causal_pp.data.labels import Domains
from causal_pp.data.tables import as_array, as_distribution
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, suggestion
from causal_pp.inference.mechanisms.mechanism import Mechanism
from causal_pp.inference.mechanisms.table import Known, Table
from causal_pp.problem.arguments import require_count
from causal_pp.text.diagram import Diagram


def _by_variable(option: str, given: Any, choices: Collection[str]) -> Mapping[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise CausalError(f"{option}= must be a dict with an entry for each variable that it concerns.")
    for name in given:
        if name not in choices:
            raise CausalError(f"{option}= names {name!r}, which it cannot apply to. {suggestion(name, choices)}")
    return given


def _checked_prior(name: str, pseudo_counts: Array) -> Array:
    if not np.all((pseudo_counts >= 0) & np.isfinite(pseudo_counts)):
        raise CausalError(f"The prior of {name} must be pseudo-counts from 0 up.")
    return pseudo_counts


class _TableReader:
    """Reads whole tables. One that spans a latent also fixes its cardinality."""

    def __init__(self, diagram: Diagram, domains: Domains, latent_states: Any) -> None:
        self.parents = diagram.full_graph.parents
        self.domains = domains
        hidden = [name for name in self.parents if name in diagram.hidden]
        if latent_states is not None and not isinstance(latent_states, Mapping):
            latent_states = dict.fromkeys(hidden, require_count("latent_states", latent_states))
        self.cardinalities = {
            name: require_count("latent_states", size)
            for name, size in _by_variable("latent_states", latent_states, hidden).items()
        }

    def whole(self, name: str, table: Any) -> Array:
        array = as_array(name, table, self.parents[name], self.domains)
        for variable, size in zip((*self.parents[name], name), array.shape, strict=True):
            if variable not in self.domains and self.cardinalities.setdefault(variable, size) != size:
                raise CausalError(
                    f"The table of {name!r} gives {variable!r} {size} states, "
                    f"and it has {self.cardinalities[variable]} elsewhere."
                )
        return array

    def prior(self, name: str, given: Any) -> Array:
        is_number = np.ndim(given) == 0 and not isinstance(given, Mapping)
        is_row = name in self.domains and np.shape(given) == (len(self.domains[name]),)
        if is_number or is_row:
            return _checked_prior(name, np.array(given, dtype=np.float64))
        return _checked_prior(name, self.whole(name, given))


def read_mechanisms(
    diagram: Diagram, domains: Domains, latent_states: Any, prior: Any, known: Any
) -> tuple[dict[str, Mechanism], dict[str, int]]:
    """The mechanisms that the user chose, and the cardinalities that the user fixed."""
    reader = _TableReader(diagram, domains, latent_states)
    chosen: dict[str, Mechanism] = {}
    if isinstance(prior, numbers.Real):
        chosen = dict.fromkeys(reader.parents, Table(_checked_prior("every table", np.array(float(prior)))))
    else:
        for name, given in _by_variable("prior", prior, reader.parents).items():
            chosen[name] = Table(reader.prior(name, given))
    for name, table in _by_variable("known", known, reader.parents).items():
        chosen[name] = Known(as_distribution(name, reader.whole(name, table)))
    return chosen, reader.cardinalities
