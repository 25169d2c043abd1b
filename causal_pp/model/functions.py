"""Turn exogenous distributions and Python functions into a network of tables."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from causal_pp import limits
from causal_pp.data.labels import Domain, key_of, plain, sort_key
from causal_pp.data.tables import as_array, as_distribution, labels_in
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, TooLargeError, suggestion
from causal_pp.text.diagram import Diagram


def _parameters(name: str, function: Any, known: list[str]) -> list[inspect.Parameter]:
    if not callable(function):
        raise CausalError(f"The mechanism of {name!r} must be a function whose parameters name its parents.")
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name in known:
            parameters.append(parameter)
        elif parameter.default is parameter.empty:
            raise CausalError(
                f"The mechanism of {name!r} takes {parameter.name!r}, which is no variable. "
                f"{suggestion(parameter.name, known)}"
            )
    return parameters


def _tabulate(
    name: str, function: Callable[..., Any], parameters: list[inspect.Parameter], values: Mapping[str, list[Any]]
) -> list[Any]:
    parents = [parameter.name for parameter in parameters]
    if (calls := volume(parents, {parent: len(values[parent]) for parent in parents})) > limits.FUNCTION_CALLS:
        raise TooLargeError(
            f"The parents of {name!r} have {calls:,} combinations, and the limit is {limits.FUNCTION_CALLS:,}. "
            "Split its mechanism into steps."
        )
    leading = sum(parameter.kind == parameter.POSITIONAL_ONLY for parameter in parameters)
    results = []
    for row in itertools.product(*(values[parent] for parent in parents)):
        try:
            results.append(function(*row[:leading], **dict(zip(parents[leading:], row[leading:], strict=True))))
        except Exception as error:
            at = ", ".join(f"{parent}={value!r}" for parent, value in zip(parents, row, strict=True))
            raise CausalError(
                f"The mechanism of {name!r} failed at {at}: {error!r}. It must accept all its parents' values."
            ) from error
    return results


def tabulate_functions(
    exogenous: Mapping[str, Any], mechanisms: Mapping[str, Callable[..., Any]], states: Mapping[str, Iterable[Any]]
) -> tuple[Diagram, dict[str, Domain], dict[str, Array]]:
    """The diagram, the states and the tables of a structural model."""
    known = [*exogenous, *mechanisms]
    for name in exogenous.keys() & mechanisms.keys():
        raise CausalError(f"{name!r} is both exogenous and has a mechanism. Give it one of the two.")
    for name in states.keys() - mechanisms.keys():
        raise CausalError(f"states= names {name!r}, which has no mechanism. {suggestion(name, mechanisms)}")
    parameters = {name: _parameters(name, function, known) for name, function in mechanisms.items()}
    edges = [(parameter.name, name) for name, own in parameters.items() for parameter in own]
    diagram = Diagram(edges, nodes=known, latent=list(exogenous))
    domains: dict[str, Domain] = {}
    tables, values = {}, {}
    for name in diagram.full_graph.parents:
        if name in exogenous:
            given = exogenous[name]
            values[name] = list(given) if isinstance(given, Mapping) else labels_in(name, given, ())
            domains[name] = Domain.declared(name, values[name])
            probabilities = list(given.values()) if isinstance(given, Mapping) else given
            tables[name] = as_distribution(name, as_array(name, probabilities, (), domains))
            continue
        results = _tabulate(name, mechanisms[name], parameters[name], values)
        # A function may give True in one place and 1 in another, and Python takes them for one value.
        distinct = list(dict.fromkeys(results))
        if name in states:
            values[name] = list(states[name])
            domains[name] = Domain.declared(name, values[name])
        else:
            values[name] = sorted({key_of(plain(v)): v for v in distinct}.values(), key=lambda v: sort_key(plain(v)))
            domains[name] = Domain(name, tuple(map(plain, values[name])))
        state_of = {value: domains[name].state(value) for value in distinct}
        shape = [len(values[parameter.name]) for parameter in parameters[name]]
        chosen = np.array([state_of[result] for result in results]).reshape(*shape, 1)
        tables[name] = (chosen == np.arange(len(domains[name]))).astype(np.float64)
    return diagram, domains, tables
