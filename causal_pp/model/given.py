"""Models that the user gives as the truth."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from causal_pp.data.labels import Domain, Domains
from causal_pp.data.tables import as_array, as_distribution, labels_in
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, listing, suggestion
from causal_pp.inference.mechanisms.cpd import DenseCpd
from causal_pp.inference.network import Network
from causal_pp.model.model import Model
from causal_pp.text.diagram import Diagram


def given_model(diagram: Diagram, domains: Domains, tables: Mapping[str, Array]) -> Model:
    """A model from checked tables, with the axes (parents..., variable)."""
    parents = diagram.full_graph.parents
    return Model(diagram, domains, Network(parents, {name: DenseCpd(tables[name][None]) for name in parents}))


def model_from_tables(diagram: Diagram, tables: Mapping[str, Any], states: Mapping[str, Iterable[Any]]) -> Model:
    """A model from tables as users write them."""
    diagram.require_population()
    if diagram.bidirected:
        a, b = diagram.bidirected[0]
        raise CausalError(f"The edge {a} <-> {b} has no table. Name its cause, as in 'U [latent]; U -> {{{a} {b}}}'.")
    for name in (*tables, *states):
        if name not in diagram.nodes:
            raise CausalError(f"{name!r} is not in the diagram. {suggestion(name, diagram.nodes)}")
    if absent := [name for name in diagram.nodes if name not in tables]:
        raise CausalError(f"There is no table for {listing(absent)}. Give one for every node.")
    domains, arrays = {}, {}
    for name, parents in diagram.full_graph.parents.items():
        labels = states[name] if name in states else labels_in(name, tables[name], parents)
        domains[name] = Domain.declared(name, labels)
        arrays[name] = as_distribution(name, as_array(name, tables[name], parents, domains))
    return given_model(diagram, domains, arrays)
