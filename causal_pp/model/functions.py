"""Turn exogenous distributions and Python functions into a network of tables."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from causal_pp import limits
from causal_pp.data.labels import Domain, key_of, plain, sort_key
from causal_pp.data.tables import as_array, as_distribution, labels_in
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, TooLargeError, suggestion
from causal_pp.text.diagram import Diagram


def _parameters(name: str, function: Any, known: list[str]) -> list[inspect.Parameter]:
    """The parameters that name variables. Any other must have a default."""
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


def _results(
    name: str, function: Callable[..., Any], parameters: list[inspect.Parameter], values: Mapping[str, list[Any]]
) -> list[Any]:
    """What a function gives for every combination of its parents' values, with the last varying fastest."""
    parents = [parameter.name for parameter in parameters]
    choices = [values[parent] for parent in parents]
    calls = math.prod(map(len, choices))
    if calls > limits.FUNCTION_CALLS:
        raise TooLargeError(
            f"The parents of {name!r} have {calls:,} combinations, and the limit is {limits.FUNCTION_CALLS:,}. "
            "Split its mechanism into steps."
        )
    positional = sum(parameter.kind == parameter.POSITIONAL_ONLY for parameter in parameters)
    results = []
    for arguments in itertools.product(*choices):
        keywords = dict(zip(parents[positional:], arguments[positional:], strict=True))
        try:
            results.append(function(*arguments[:positional], **keywords))
        except Exception as error:
            call = ", ".join(f"{parent}={value!r}" for parent, value in zip(parents, arguments, strict=True))
            raise CausalError(
                f"The mechanism of {name!r} failed at {call}: {error!r}. It must accept all its parents' values."
            ) from error
    return results


def _exogenous_distribution(name: str, given: Any) -> tuple[list[Any], Any]:
    """The values of an exogenous variable, and their probabilities as the user gave them."""
    if isinstance(given, Mapping):
        return list(given), list(given.values())
    return labels_in(name, given, ()), given


def _sorted_values(results: list[Any]) -> list[Any]:
    """One result for each state, in the order of their labels."""
    # A function may give True in one place and 1 in another, and Python takes them for one value.
    distinct = dict.fromkeys(results)
    by_key = {key_of(plain(value)): value for value in distinct}
    return sorted(by_key.values(), key=lambda value: sort_key(plain(value)))


def _indicator_table(results: list[Any], parent_sizes: list[int], domain: Domain) -> Array:
    """The (parents..., variable) table that gives each result with certainty."""
    state_of = {value: domain.state(value) for value in dict.fromkeys(results)}
    states = np.array([state_of[result] for result in results]).reshape(*parent_sizes, 1)
    return (states == np.arange(len(domain))).astype(np.float64)


def tabulate_functions(
    exogenous: Mapping[str, Any], mechanisms: Mapping[str, Callable[..., Any]], states: Mapping[str, Iterable[Any]]
) -> tuple[Diagram, dict[str, Domain], dict[str, Array]]:
    """The diagram, the states and the (parents..., variable) tables of a structural model."""
    for name in exogenous:
        if name in mechanisms:
            raise CausalError(f"{name!r} is both exogenous and has a mechanism. Give it one of the two.")
    for name in states:
        if name not in mechanisms:
            raise CausalError(f"states= names {name!r}, which has no mechanism. {suggestion(name, mechanisms)}")

    variables = [*exogenous, *mechanisms]
    parameters = {}
    edges = []
    for name, function in mechanisms.items():
        parameters[name] = _parameters(name, function, variables)
        edges += [(parameter.name, name) for parameter in parameters[name]]
    diagram = Diagram(edges, nodes=variables, latent=list(exogenous))

    values = {}  # Functions get the objects that the user gave, and not their labels.
    domains: dict[str, Domain] = {}
    tables = {}
    for name in diagram.full_graph.parents:
        if name in exogenous:
            values[name], probabilities = _exogenous_distribution(name, exogenous[name])
            domains[name] = Domain.declared(name, values[name])
            tables[name] = as_distribution(name, as_array(name, probabilities, (), domains))
            continue
        results = _results(name, mechanisms[name], parameters[name], values)
        if name in states:
            values[name] = list(states[name])
            domains[name] = Domain.declared(name, values[name])
        else:
            values[name] = _sorted_values(results)
            domains[name] = Domain(name, tuple(map(plain, values[name])))
        parent_sizes = [len(values[parameter.name]) for parameter in parameters[name]]
        tables[name] = _indicator_table(results, parent_sizes, domains[name])
    return diagram, domains, tables
