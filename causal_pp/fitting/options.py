"""Check `fit`'s options, and turn them into the engine's settings."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from causal_pp.data.labels import Domains
from causal_pp.data.tables import as_array, as_distribution
from causal_pp.identification.diagram import Diagram
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, suggestion
from causal_pp.inference.learning.learner import Settings

EM4CI: Mapping[str, Any] = MappingProxyType(
    {"prior": 0, "search": "shared", "penalty": "latents", "restarts": 10, "min_states": 2, "average": False}
)
"""The options of the published EM4CI procedure: ``cp.fit(diagram, data, **cp.EM4CI)``."""


def require_count(option: str, value: Any, least: int = 1) -> int:
    """Refuse what is not a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise CausalError(f"{option}={value!r} must be a whole number from {least} up.")
    return int(value)


def as_seed(seed: Any) -> int:
    """A checked seed. None asks for a fresh one."""
    return int(np.random.default_rng().integers(2**62)) if seed is None else require_count("seed", seed, 0)


def _named(option: str, given: Any, choices: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise CausalError(f"{option}= must be a dict with an entry for each variable that it concerns.")
    for name in given:
        if name not in choices:
            raise CausalError(f"{option}= names {name!r}, which it cannot apply to. {suggestion(name, choices)}")
    return dict(given)


def _pseudo_counts(name: str, values: Array) -> Array:
    if not np.all((values >= 0) & np.isfinite(values)):
        raise CausalError(f"The prior of {name} must be pseudo-counts from 0 up.")
    return values


def make_settings(
    diagram: Diagram, domains: Domains, latent_states: Any, prior: Any, known: Any, **rest: Any
) -> Settings:
    """The engine's settings. A table that is given whole also fixes the cardinality of its latents."""
    parents = diagram.full_graph.parents
    hidden = [name for name in parents if name in diagram.hidden]
    if isinstance(latent_states, Mapping):
        sizes = {
            name: require_count("latent_states", k)
            for name, k in _named("latent_states", latent_states, hidden).items()
        }
    else:
        sizes = {} if latent_states is None else dict.fromkeys(hidden, require_count("latent_states", latent_states))

    def whole(name: str, table: Any) -> Array:
        array = as_array(name, table, parents[name], domains)
        for variable, size in zip((*parents[name], name), array.shape, strict=True):
            if variable in diagram.hidden and sizes.setdefault(variable, size) != size:
                raise CausalError(
                    f"The table of {name!r} gives {variable!r} {size} states, and it has {sizes[variable]} elsewhere."
                )
        return array

    tables = {name: as_distribution(name, whole(name, t)) for name, t in _named("known", known or {}, parents).items()}
    priors = {}
    if prior is not None and not isinstance(prior, numbers.Real):
        for name, given in _named("prior", prior, parents).items():
            is_shared = np.ndim(given) == 0 and not isinstance(given, Mapping)
            is_row = name in domains and np.shape(given) == (len(domains[name]),)
            priors[name] = _pseudo_counts(
                name, np.array(given, dtype=np.float64) if is_shared or is_row else whole(name, given)
            )
        prior = None
    everywhere = None if prior is None else float(_pseudo_counts("every table", np.array(prior)))
    return Settings(everywhere, priors, tables, sizes, **rest)
