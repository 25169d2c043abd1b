"""A CPD as plain values and arrays, for a saved model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from causal_pp.inference.counts import Array, Coded
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd, SparseCpd
from causal_pp.inference.mechanisms.features import Basis, Curve, Design, PropensityScore, Source
from causal_pp.inference.mechanisms.noisy_or import NoisyOrCpd
from causal_pp.inference.mechanisms.regression import RegressionCpd

Store = Callable[[str, Array], None]  # Keeps an array under a name.
Fetch = Callable[[str], Array]


def require(condition: Any, what: str) -> None:
    """Refuse a file whose parts contradict each other."""
    if not condition:
        raise ValueError(f"its {what} do not fit together")


def _store_contexts(contexts: Sequence[Coded], probabilities: Array, name: str, store: Store) -> None:
    store(f"{name}/contexts", np.array([codes for codes, _ in contexts], dtype=np.int16))
    store(f"{name}/probabilities", probabilities)


def _describe_source(source: Source, name: str, store: Store) -> dict[str, Any]:
    if isinstance(source, Basis):
        store(name, source.columns)
        return {"position": source.position}
    if isinstance(source, Curve):
        return {"curve of": source.number, "knots": source.knots.tolist(), "centre": source.centre.tolist()}
    propensity = describe_cpd(source.propensity, name, store)
    return {"causes": source.causes, "centre": source.centre.tolist(), "propensity": propensity}


def describe_cpd(cpd: Cpd, name: str, store: Store) -> dict[str, Any]:
    """Store a CPD's arrays under a name, and return the rest."""
    if isinstance(cpd, DenseCpd):
        store(name, cpd.table)
        return {"form": "dense"}
    if isinstance(cpd, SparseCpd):
        _store_contexts(cpd.contexts, cpd.probabilities, name, store)
        return {"form": "sparse", "shape": cpd.shape}
    if isinstance(cpd, NoisyOrCpd):
        store(name, cpd.rates)
        return {"form": "noisy-or", "shape": cpd.shape}
    assert isinstance(cpd, RegressionCpd)
    store(name, cpd.coefficients)
    _store_contexts(cpd.own, cpd.probabilities, name, store)
    sources = [_describe_source(source, f"{name}/sources/{n}", store) for n, source in enumerate(cpd.design.sources)]
    return {"form": "regression", "shape": cpd.shape, "sources": sources, "regressors": cpd.design.regressors}


def _distributions(array: Array) -> Array:
    require(np.all(array >= 0) and np.allclose(array.sum(-1), 1, atol=1e-3), "probabilities")
    return array


def _read_contexts(shape: Sequence[int], name: str, fetch: Fetch) -> tuple[list[Coded], Array]:
    contexts = list(zip(fetch(f"{name}/contexts"), shape[:-1], strict=True))
    require(all(np.all((codes >= 0) & (codes < size)) for codes, size in contexts), "contexts")
    return contexts, _distributions(fetch(f"{name}/probabilities"))


def _read_source(description: dict[str, Any], name: str, fetch: Fetch) -> Source:
    if "position" in description:
        return Basis(description["position"], fetch(name))
    if "curve of" in description:
        return Curve(description["curve of"], np.array(description["knots"]), np.array(description["centre"]))
    propensity = read_cpd(description["propensity"], name, fetch)
    return PropensityScore(tuple(description["causes"]), propensity, np.array(description["centre"]))


def read_cpd(description: dict[str, Any], name: str, fetch: Fetch) -> Cpd:
    """The CPD that `describe_cpd` stored."""
    cpd: Cpd
    form = description["form"]
    if form == "dense":
        cpd = DenseCpd(_distributions(fetch(name)))
    elif form == "sparse":
        cpd = SparseCpd(*_read_contexts(description["shape"], name, fetch))
    elif form == "noisy-or":
        cpd = NoisyOrCpd(tuple(description["shape"][:-1]), fetch(name))
    else:
        require(form == "regression", "mechanisms")
        sources = [_read_source(own, f"{name}/sources/{n}", fetch) for n, own in enumerate(description["sources"])]
        design = Design(tuple(sources), tuple(map(tuple, description["regressors"])))
        cpd = RegressionCpd(design, fetch(name), *_read_contexts(description["shape"], name, fetch))
    # Looking up the first and the last context shows arrays that do not match.
    probabilities, contexts = cpd.look_up([np.array([0, size - 1]) for size in cpd.shape[:-1]], 2)
    require(cpd.lanes, "mechanisms")
    _distributions(probabilities[:, contexts])
    return cpd
