"""The saved model: a zip of one JSON document and plain NumPy arrays. docs/file-format.md defines it."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import asdict, fields
from functools import partial
from typing import Any

import numpy as np

from causal_pp import limits
from causal_pp.answers.margins import Margins
from causal_pp.answers.refutation import Refutation
from causal_pp.data.labels import Domain, Domains, sizes_of
from causal_pp.formats.migrations import migrated
from causal_pp.formats.saved_cpds import Fetch, Store, describe_cpd, read_cpd, require
from causal_pp.inference.counts import Array, Counts
from causal_pp.inference.errors import CausalError
from causal_pp.inference.learning.rung import Rung
from causal_pp.inference.likelihood.block import Parents
from causal_pp.inference.mechanisms.cpd import Cpd
from causal_pp.inference.mechanisms.mechanism import Kind
from causal_pp.inference.network import Network
from causal_pp.model.coupling import COUPLINGS
from causal_pp.model.model import Model
from causal_pp.model.record import Diagnostics, DistrictCheck, FitRecord, Posterior
from causal_pp.text.diagram import Diagram
from causal_pp.text.files import FilePath, accessing, write_file
from causal_pp.version import __version__

FORMAT = "causal_pp model"
VERSION = 2
_DOCUMENT = "model.json"
# What a file that was cut, altered or written by something else can raise on its way in.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    IndexError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
    MemoryError,
    OSError,
)


def _describe_cpds(cpds: Iterable[Cpd], folder: str, store: Store) -> list[dict[str, Any]]:
    return [describe_cpd(cpd, f"{folder}/{number}", store) for number, cpd in enumerate(cpds)]


def _describe_fit(record: FitRecord, names: list[str], store: Store) -> dict[str, Any]:
    record.posterior.make(names)
    for number, counts in enumerate(record.margins.tables.values()):
        store(f"margins/{number}/states", np.array(list(counts.columns.values()), dtype=np.int16))
        store(f"margins/{number}/counts", counts.weights)
    for number, covered in enumerate(record.stated.values()):
        store(f"stated/{number}", covered)
    return asdict(record.diagnostics) | {
        "draws": _describe_cpds((record.posterior.cpds[name] for name in names), "draws", store),
        "stated": list(record.stated),
        "margins": [list(counts.columns) for counts in record.margins.tables.values()],
        "long": sorted(record.margins.long),
        "districts": [asdict(check) for check in record.goodness],
        "refutations": [asdict(refutation) for refutation in record.diagram_refutations],
    }


def save(model: Model, path: FilePath) -> None:
    """Write a model, whole or not at all."""
    diagram, network = model.diagram, model.untruncated
    arrays: dict[str, Array] = {}
    edges = {"directed": diagram.directed, "bidirected": diagram.bidirected}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "diagram": edges | {"nodes": diagram.nodes} | diagram.roles,
        "domains": [asdict(domain) for domain in model.domains.values()],
        "families": list(network.parents.items()),
        "tables": _describe_cpds((network.cpds[name] for name in network.parents), "tables", arrays.__setitem__),
        "copies": network.copies,
        "weights": network.weights.tolist(),
        "interventions": model.interventions,
        "coupling": model.coupling,
        "fit": model.fitted and _describe_fit(model.fitted, list(network.parents), arrays.__setitem__),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, indent=1), zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.save(stream, array, allow_pickle=False)
    write_file(path, content.getvalue())


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)


def _read_cpds(descriptions: list[dict[str, Any]], folder: str, parents: Parents, fetch: Fetch) -> dict[str, Cpd]:
    cpds: dict[str, Cpd] = {}
    for number, (name, description) in enumerate(zip(parents, descriptions, strict=True)):
        cpd = read_cpd(description, f"{folder}/{number}", fetch)
        require(cpd.shape[:-1] == tuple(cpds[parent].shape[-1] for parent in parents[name]), folder)
        cpds[name] = cpd
    return cpds


def _read_margins(fit: dict[str, Any], domains: Domains, fetch: Fetch) -> Margins:
    tables, sizes = {}, sizes_of(domains)
    for number, names in enumerate(fit["margins"]):
        states, counts = fetch(f"margins/{number}/states"), fetch(f"margins/{number}/counts")
        require(states.shape == (len(names), len(counts)), "counts")
        require(np.all(states.max(1) < [sizes[name] for name in names]), "counts")
        tables[names[-1]] = Counts(dict(zip(names, states, strict=True)), sizes, counts)
    require(tables.keys() == domains.keys(), "counts")
    return Margins(tables, frozenset(fit["long"]))


def _as_is(value: Any) -> Any:
    return value


def _read_fit(fit: dict[str, Any], network: Network, domains: Domains, fetch: Fetch) -> FitRecord:
    draws = _read_cpds(fit["draws"], "draws", network.parents, fetch)
    require(all(draws[name].shape == cpd.shape for name, cpd in network.cpds.items()), "draws")
    figures = {field.name: fit[field.name] for field in fields(Diagnostics)}
    figures["trace"] = tuple((district, Rung(**rung), chosen) for district, rung, chosen in fit["trace"])
    figures["mechanisms"] = {name: Kind(fit["mechanisms"][name]) for name in domains}
    stated = {name: fetch(f"stated/{number}") for number, name in enumerate(fit["stated"])}
    checks = tuple(DistrictCheck(**check | {"variables": tuple(check["variables"])}) for check in fit["districts"])
    refutations = tuple(Refutation(**refutation) for refutation in fit["refutations"])
    margins = _read_margins(fit, domains, fetch)
    return FitRecord(
        Diagnostics(**figures),
        Posterior(draws),
        stated,
        partial(_as_is, margins),
        partial(_as_is, checks),
        partial(_as_is, refutations),
    )


def _read_domain(domain: dict[str, Any]) -> Domain:
    cuts = None if domain["cuts"] is None else tuple(domain["cuts"])
    return Domain(domain["name"], tuple(domain["labels"]), domain["ordered"], cuts)


def _read_model(document: dict[str, Any], fetch: Fetch) -> Model:
    diagram = Diagram(**document["diagram"])
    domains = {domain["name"]: _read_domain(domain) for domain in document["domains"]}
    parents = {name: tuple(family) for name, family in document["families"]}
    cpds = _read_cpds(document["tables"], "tables", parents, fetch)
    network = Network(parents, cpds, np.array(document["weights"], dtype=np.float64), dict(document["copies"]))
    require(parents.keys() <= {*diagram.full_graph.parents, *network.copies}, "variables")
    require(all(parents[name] == (copy,) for copy, name in network.copies.items()), "edges")
    require(all(len(domains[name]) == cpds[name].shape[-1] for name in {*domains, *diagram.observed}), "labels")
    require(all(cpd.lanes in (1, len(network.weights)) for cpd in cpds.values()), "members")
    require(np.isclose(network.weights.sum(), 1) and document["coupling"] in (None, *COUPLINGS), "settings")
    record = None if document["fit"] is None else _read_fit(document["fit"], network, domains, fetch)
    return Model(diagram, domains, network, record, coupling=document["coupling"]).do(document["interventions"])


def load(path: FilePath) -> Model:
    """Open a model that `CausalModel.save` wrote. It gives the same values, draws and refusals."""
    with accessing(path, "read") as file, file.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                require(sum(entry.file_size for entry in archive.infolist()) <= limits.SAVED_BYTES, "sizes")
                document = json.loads(archive.read(_DOCUMENT))
                require(document["format"] == FORMAT, "contents")
                if document["version"] <= VERSION:
                    fetch = partial(_array, archive)
                    return _read_model(migrated(document, fetch), fetch)
        except _DAMAGE as error:
            raise CausalError(
                f"{path} is damaged, or is not a saved causal_pp model ({error}). CausalModel.read opens network files."
            ) from None
    raise CausalError(
        f"{path} has format version {document['version']}, which is newer than this release's "
        f"{VERSION}. Upgrade causal_pp."
    )
