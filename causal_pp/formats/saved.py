"""The saved model: a zip of one JSON document and plain NumPy arrays. docs/file-format.md defines it."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from dataclasses import asdict, fields
from functools import partial
from typing import Any

import numpy as np

from causal_pp import limits
from causal_pp.answers.margins import Margins
from causal_pp.data.labels import Domain, Domains, sizes_of
from causal_pp.inference.counts import Array, Counts
from causal_pp.inference.errors import CausalError
from causal_pp.inference.learning.rung import Rung
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd
from causal_pp.inference.network import Network
from causal_pp.model.coupling import COUPLINGS
from causal_pp.model.model import Model
from causal_pp.model.record import Diagnostics, DistrictCheck, FitRecord, Posterior
from causal_pp.text.diagram import Diagram
from causal_pp.text.files import FilePath, accessing, write_file
from causal_pp.version import __version__

FORMAT, VERSION = "causal_pp model", 1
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


def _describe_fit(record: FitRecord, names: list[str], arrays: dict[str, Array]) -> dict[str, Any]:
    record.posterior.make(names)
    for number, name in enumerate(names):
        arrays[f"draws/{number}"] = record.posterior.cpds[name].dense()
    for number, counts in enumerate(record.margins.tables.values()):
        arrays[f"margins/{number}/states"] = np.array(list(counts.columns.values()), dtype=np.int16)
        arrays[f"margins/{number}/counts"] = counts.weights
    return asdict(record.diagnostics) | {
        "margins": [list(counts.columns) for counts in record.margins.tables.values()],
        "long": sorted(record.margins.long),
        "districts": [asdict(check) for check in record.goodness],
    }


def save(model: Model, path: FilePath) -> None:
    """Write a model, whole or not at all."""
    diagram, network = model.diagram, model.untruncated
    arrays = {f"tables/{number}": network.cpds[name].dense() for number, name in enumerate(network.parents)}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "diagram": {
            "directed": diagram.directed,
            "bidirected": diagram.bidirected,
            "nodes": diagram.nodes,
            **diagram.roles,
        },
        "domains": [asdict(domain) for domain in model.domains.values()],
        "families": list(network.parents.items()),
        "weights": network.weights.tolist(),
        "interventions": model.interventions,
        "coupling": model.coupling,
        "fit": model.fitted and _describe_fit(model.fitted, list(network.parents), arrays),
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


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} do not fit together")


def _read_tables(archive: zipfile.ZipFile, folder: str, parents: dict[str, tuple[str, ...]]) -> dict[str, Cpd]:
    tables: dict[str, Cpd] = {}
    for number, (name, family) in enumerate(parents.items()):
        table = _array(archive, f"{folder}/{number}")
        _require(table.shape[1:-1] == tuple(tables[parent].shape[-1] for parent in family), folder)
        _require(table.size and table.min() >= 0 and np.allclose(table.sum(-1), 1, atol=1e-3), folder)
        tables[name] = DenseCpd(table)
    return tables


def _read_fit(archive: zipfile.ZipFile, fit: dict[str, Any], network: Network, domains: Domains) -> FitRecord:
    draws, tables = _read_tables(archive, "draws", dict(network.parents)), {}
    _require(all(draws[name].shape == cpd.shape for name, cpd in network.cpds.items()), "draws")
    for number, names in enumerate(fit["margins"]):
        states, counts = (_array(archive, f"margins/{number}/{part}") for part in ("states", "counts"))
        _require(
            states.shape == (len(names), len(counts)) and np.all(states.max(1) < [len(domains[v]) for v in names]),
            "counts",
        )
        tables[names[-1]] = Counts(dict(zip(names, states, strict=True)), sizes_of(domains), counts)
    _require(tables.keys() == domains.keys(), "counts")
    figures = {field.name: fit[field.name] for field in fields(Diagnostics)}
    figures["trace"] = tuple((district, Rung(**trial), chosen) for district, trial, chosen in fit["trace"])
    checks = [DistrictCheck(**check | {"variables": tuple(check["variables"])}) for check in fit["districts"]]
    return FitRecord(
        Diagnostics(**figures),
        Posterior(draws),
        partial(Margins, tables, frozenset(fit["long"])),
        partial(tuple, checks),
    )


def _read_model(archive: zipfile.ZipFile, document: dict[str, Any]) -> Model:
    diagram = Diagram(**document["diagram"])
    domains = {
        d["name"]: Domain(d["name"], tuple(d["labels"]), d["ordered"], None if d["cuts"] is None else tuple(d["cuts"]))
        for d in document["domains"]
    }
    parents = {name: tuple(family) for name, family in document["families"]}
    network = Network(
        parents, _read_tables(archive, "tables", parents), np.array(document["weights"], dtype=np.float64)
    )
    _require(all(set(family) == set(diagram.full_graph.parents[name]) for name, family in parents.items()), "edges")
    _require(all(len(domains[v]) == network.cpds[v].shape[-1] for v in {*domains, *diagram.observed}), "labels")
    _require(all(cpd.lanes in (1, len(network.weights)) for cpd in network.cpds.values()), "members")
    _require(np.isclose(network.weights.sum(), 1) and document["coupling"] in (None, *COUPLINGS), "settings")
    record = None if document["fit"] is None else _read_fit(archive, document["fit"], network, domains)
    return Model(diagram, domains, network, record, coupling=document["coupling"]).do(document["interventions"])


def load(path: FilePath) -> Model:
    """Open a model that `CausalModel.save` wrote. It gives the same answers, intervals and refusals."""
    with accessing(path, "read") as file, file.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                _require(sum(entry.file_size for entry in archive.infolist()) <= limits.SAVED_BYTES, "sizes")
                document = json.loads(archive.read(_DOCUMENT))
                _require(document["format"] == FORMAT, "contents")
                if document["version"] <= VERSION:
                    return _read_model(archive, document)
        except _DAMAGE as error:
            raise CausalError(
                f"{path} is damaged, or is not a saved causal_pp model ({error}). CausalModel.read opens network files."
            ) from None
    raise CausalError(
        f"{path} has format version {document['version']}, which is newer than this release's "
        f"{VERSION}. Upgrade causal_pp."
    )
