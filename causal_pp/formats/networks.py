"""Models from and to pgmpy, and through it BIF, XMLBIF, XDSL and NET files."""

from __future__ import annotations

import gzip
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from pgmpy import readwrite
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from causal_pp.identification.diagram import Names, as_names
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
    states, tables = {node: list(cpds[node].state_names[node]) for node in network.nodes}, {}
    for node, cpd in cpds.items():
        parents, table = cpd.variables[1:], np.moveaxis(np.asarray(cpd.values, dtype=np.float64), 0, -1)
        if set(parents) != set(network.predecessors(node)):
            raise CausalError(f"The table of {node!r} has other parents than its edges give. Make them agree.")
        for axis, parent in enumerate(parents):  # Each table lists its parents' states in an order of its own.
            listed = list(cpd.state_names[parent])
            if set(listed) == set(states[parent]):
                table = table.take([listed.index(state) for state in states[parent]], axis)
            elif listed != list(range(len(states[parent]))):
                raise CausalError(f"The table of {node!r} gives {parent!r} other states than its own table does.")
        tables[str(node)] = table
    edges = [(parent, node) for node in network.nodes for parent in cpds[node].variables[1:]]
    hidden = sorted(map(str, network.latents)) if latent is None else as_names(latent)
    diagram = Diagram(edges, nodes=list(network.nodes), latent=hidden)
    return model_from_tables(diagram, tables, {str(node): labels for node, labels in states.items()})


def to_pgmpy(model: Model) -> DiscreteBayesianNetwork:
    """The model's network under its interventions, with its latents marked."""
    model.require_joint(model.diagram.observed)
    network, member = model.network, model.network.member_name
    families: dict[str, tuple[tuple[str, ...], Any]] = (
        {member: ((), network.weights)} if len(network.weights) > 1 else {}
    )
    for name, parents in network.parents.items():
        table = network.cpds[name].dense()
        families[name] = ((member, *parents), table) if len(table) > 1 else (parents, table[0])
    states = {name: list(range(table.shape[-1])) for name, (_, table) in families.items()} | model.states
    result = DiscreteBayesianNetwork()
    result.add_nodes_from(list(families))
    result.add_edges_from([(parent, name) for name, (parents, _) in families.items() for parent in parents])
    result.latents = set(families) - set(model.diagram.observed)
    for name, (parents, table) in families.items():
        values, names = table.reshape(-1, table.shape[-1]).T, {v: states[v] for v in (name, *parents)}
        result.add_cpds(TabularCPD(name, len(values), values, list(parents) or None, table.shape[:-1] or None, names))
    return result


def _format_of(path: FilePath) -> str:
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    require_choice("The network's file type", suffix, _FORMATS)
    return _FORMATS[suffix]


def _parse(content: bytes, kind: str, path: FilePath) -> DiscreteBayesianNetwork:
    try:
        content = gzip.decompress(content) if str(path).lower().endswith(".gz") else content
        text = content.decode(encoding_of(content), errors="replace").lstrip("\ufeff").replace("\r\n", "\n")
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
    kind, labels = _format_of(path), _labels(network)
    for cpd in network.cpds:
        cpd.store_state_names(cpd.variables, cpd.cardinality, {name: labels[name] for name in cpd.variables})
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "network")
        getattr(readwrite, f"{kind}Writer")(network).write(str(draft))
        content = draft.read_bytes()
    content = gzip.compress(content) if str(path).lower().endswith(".gz") else content
    try:
        is_whole = _labels(_parse(content, kind, path)) == labels
    except CausalError:
        is_whole = False
    if not is_whole:
        raise CausalError(
            f"{kind} cannot hold this model's names and labels. Use only letters, digits and underscores in them, "
            "or use model.save."
        )
    write_file(path, content)
