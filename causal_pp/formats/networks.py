"""Models from and to pgmpy, and through it BIF, XMLBIF, XDSL and NET files."""

from __future__ import annotations

import gzip
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pgmpy import readwrite
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from causal_pp.identification.diagram import Names, as_names
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, listing, require_choice
from causal_pp.model.given import model_from_tables
from causal_pp.model.model import Model
from causal_pp.text.diagram import Diagram
from causal_pp.text.files import FilePath, accessing, encoding_of, write_file

_FORMATS = {".bif": "BIF", ".xml": "XMLBIF", ".xmlbif": "XMLBIF", ".bifxml": "XMLBIF", ".xdsl": "XDSL", ".net": "NET"}


def from_pgmpy(network: Any, latent: Names | None) -> Model:
    """A model with the network's tables and labels."""
    if not isinstance(network, DiscreteBayesianNetwork):
        raise CausalError(f"from_pgmpy takes a DiscreteBayesianNetwork, not a {type(network).__name__}.")
    cpds = {cpd.variable: cpd for cpd in network.cpds}
    if absent := [node for node in network.nodes if node not in cpds]:
        raise CausalError(f"The network has no table for {listing(absent)}. Add one with add_cpds.")
    states = {node: list(cpds[node].state_names[node]) for node in network.nodes}
    tables = {}
    for node, cpd in cpds.items():
        if set(_parents_of(cpd)) != set(network.predecessors(node)):
            raise CausalError(f"The table of {node!r} has other parents than its edges give. Make them agree.")
        tables[str(node)] = _table_of(cpd, states)
    edges = []
    for node in network.nodes:
        edges += [(parent, node) for parent in _parents_of(cpds[node])]
    hidden = sorted(map(str, network.latents)) if latent is None else as_names(latent)
    diagram = Diagram(edges, nodes=list(network.nodes), latent=hidden)
    return model_from_tables(diagram, tables, {str(node): labels for node, labels in states.items()})


def _parents_of(cpd: TabularCPD) -> list[Any]:
    return cpd.variables[1:]


def _table_of(cpd: TabularCPD, states: dict[Any, list[Any]]) -> Array:
    """A table as (parents..., variable), with each parent's states in the order of `states`."""
    table = np.moveaxis(np.asarray(cpd.values, dtype=np.float64), 0, -1)
    for axis, parent in enumerate(_parents_of(cpd)):
        listed = list(cpd.state_names[parent])  # Each table lists its parents' states in an order of its own.
        unnamed = list(range(len(states[parent])))
        if set(listed) == set(states[parent]):
            table = table.take([listed.index(state) for state in states[parent]], axis)
        elif listed != unnamed:
            raise CausalError(f"The table of {cpd.variable!r} gives {parent!r} other states than its own table does.")
    return table


class _Family(NamedTuple):
    parents: tuple[str, ...]
    table: Array  # (parents..., variable)


def _families(model: Model) -> dict[str, _Family]:
    """The model as one network. Where it averages several members, one more latent picks the member."""
    network = model.network
    families = {}
    if len(network.weights) > 1:
        families[network.member_name] = _Family((), network.weights)
    for name, parents in network.parents.items():
        by_member = network.cpds[name].dense()
        if len(by_member) > 1:
            families[name] = _Family((network.member_name, *parents), by_member)
        else:
            families[name] = _Family(parents, by_member[0])
    return families


def _as_cpd(name: str, family: _Family, states: Mapping[str, Any]) -> TabularCPD:
    *parent_sizes, size = family.table.shape
    return TabularCPD(
        name,
        size,
        values=family.table.reshape(-1, size).T,
        evidence=list(family.parents) or None,
        evidence_card=parent_sizes or None,
        state_names={variable: states[variable] for variable in (name, *family.parents)},
    )


def to_pgmpy(model: Model) -> DiscreteBayesianNetwork:
    """The model's network under its interventions, with its latents marked."""
    model.require_joint(model.diagram.observed)
    families = _families(model)
    numbered = {name: list(range(family.table.shape[-1])) for name, family in families.items()}
    states = numbered | model.states
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(list(families))
    network.latents = set(families) - set(model.diagram.observed)
    for name, family in families.items():
        network.add_edges_from([(parent, name) for parent in family.parents])
        network.add_cpds(_as_cpd(name, family, states))
    return network


def _is_compressed(path: FilePath) -> bool:
    return str(path).lower().endswith(".gz")


def _format_of(path: FilePath) -> str:
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    require_choice("The network's file type", suffix, _FORMATS)
    return _FORMATS[suffix]


def _parse(content: bytes, kind: str, path: FilePath) -> DiscreteBayesianNetwork:
    try:
        if _is_compressed(path):
            content = gzip.decompress(content)
        text = content.decode(encoding_of(content), errors="replace")
        text = text.lstrip("\ufeff").replace("\r\n", "\n")
        network = getattr(readwrite, f"{kind}Reader")(string=text).get_model()
    except Exception as error:  # pgmpy's readers fail with whatever their parsers raise.
        raise CausalError(f"{path} cannot be read as {kind}: {error!r}.") from None
    if not network.nodes:
        raise CausalError(f"{path} holds no {kind} network.")
    return network


def read_network(path: FilePath, latent: Names | None) -> Model:
    """Open a network file as a model."""
    kind = _format_of(path)
    with accessing(path, "read") as file:
        return from_pgmpy(_parse(file.read_bytes(), kind, path), latent)


def _labels(network: DiscreteBayesianNetwork) -> dict[str, list[str]]:
    return {cpd.variable: list(map(str, cpd.state_names[cpd.variable])) for cpd in network.cpds}


def write_network(network: DiscreteBayesianNetwork, path: FilePath) -> None:
    """Write a network file, after checking that it reads back: the formats cannot hold every label."""
    kind = _format_of(path)
    labels = _labels(network)
    for cpd in network.cpds:
        cpd.store_state_names(cpd.variables, cpd.cardinality, {name: labels[name] for name in cpd.variables})
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "network")
        getattr(readwrite, f"{kind}Writer")(network).write(str(draft))
        content = draft.read_bytes()
    if _is_compressed(path):
        content = gzip.compress(content)
    try:
        reads_back = _labels(_parse(content, kind, path)) == labels
    except CausalError:
        reads_back = False
    if not reads_back:
        raise CausalError(
            f"{kind} cannot hold this model's names and labels. Use only letters, digits and underscores in them, "
            "or use model.save."
        )
    write_file(path, content)
