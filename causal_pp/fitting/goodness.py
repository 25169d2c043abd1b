"""Whether a fitted model reproduces the observed distribution, district by district.

The data and the model's samples are stacked. The model reproduces a variable if, given its context, the variable
is independent of which of the two a row came from.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from causal_pp import defaults
from causal_pp.identification.covariates import covariates
from causal_pp.identification.graph import Graph
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Counts
from causal_pp.inference.independence import Evidence, holm, independence
from causal_pp.inference.network import Network
from causal_pp.model.record import DistrictCheck

_SOURCE = "\0source"  # No variable can have this name.


class _Finding(NamedTuple):
    """The p-value of one variable in one context."""

    p_value: float
    variable: str


def _sample_length(network: Network, total: float) -> int:
    fewest, most = defaults.SAMPLES_TO_CHECK_A_FIT
    affordable = defaults.VALUES_TO_CHECK_A_FIT // len(network.parents)
    return int(max(min(defaults.SAMPLES_PER_OBSERVATION * total, most, affordable), fewest))


def _sample(network: Network, length: int) -> Counts:
    return Counts(network.sample(length, np.random.default_rng(0)), network.sizes, np.ones(length))


def _sample_beside(network: Network, length: int, observed: Counts) -> Counts:
    """The model's samples, with the columns of `observed` drawn from those rows instead."""
    rng = np.random.default_rng(0)
    drawn = observed.take(rng.choice(len(observed), length, p=observed.weights / observed.total))
    return Counts(network.sample(length, rng, held=drawn.columns), network.sizes, np.ones(length))


def _contexts(graph: Graph, name: str, effective: tuple[str, ...], rows: Counts) -> list[tuple[str, ...]]:
    """The whole context if the rows can fill it, and else the parents with each nearby sibling's family."""
    parents = graph.parents[name]
    is_filled = volume(effective, rows.sizes) <= rows.total / defaults.ROWS_PER_CHECKED_CONTEXT
    if is_filled or len(effective) == len(parents):
        return [effective]
    contexts = [parents]
    for sibling in graph.ordered(graph.siblings[name].intersection(effective))[-defaults.SIBLINGS_CHECKED :]:
        contexts.append(graph.ordered({*parents, *graph.with_parents([sibling])}))
    return contexts


def _compare(real: Counts, simulated: Counts, name: str, context: Sequence[str], fitted_on: float) -> Evidence:
    """Test whether a variable, given its context, is distributed alike in two sets of rows."""
    scope = [*context, name]
    if volume(scope, real.sizes) < len(simulated):
        simulated = simulated.distinct(scope)  # Merging rows pays only where they repeat.
    columns = {variable: np.concatenate([real.columns[variable], simulated.columns[variable]]) for variable in scope}
    columns[_SOURCE] = np.repeat(np.arange(2, dtype=np.int8), [len(real), len(simulated)])
    stacked = Counts(columns, {**real.sizes, _SOURCE: 2}, np.concatenate([real.weights, simulated.weights]))
    # A difference of frequencies has a variance in proportion to 1/n + 1/m, for n real and m simulated rows.
    # A model that was fitted on f other rows adds 1/f.
    sampling = 1 / real.total + 1 / simulated.total
    return independence(stacked, name, _SOURCE, context, dispersion=1 + 1 / (fitted_on * sampling))


def _findings(
    graph: Graph,
    network: Network,
    district: tuple[str, ...],
    rows_of: Callable[[str], Counts],
    simulated: Counts,
    shared_causes: Sequence[str],
    fitted_on: float,
) -> Iterator[_Finding]:
    """The tests of a district's variables. `shared_causes` are the covariates among its parents."""
    beside_covariates = None
    for name, effective in graph.effective_parents(district).items():
        rows = rows_of(name)
        for context in _contexts(graph, name, effective, rows):
            if not rows.incomplete.isdisjoint((*context, name)):
                continue  # The complete rows alone may be a biased sample.
            samples = simulated
            # A shorter context averages over the covariates that it leaves out. Taking them from the
            # data keeps a dependence among them from looking like this district's fault.
            left_out = set(shared_causes).intersection(effective).difference(context)
            if left_out and len(shared_causes) > 1 and rows.incomplete.isdisjoint(shared_causes):
                if beside_covariates is None:
                    observed = rows.select(shared_causes)
                    beside_covariates = _sample_beside(network.ancestral(district), len(simulated), observed)
                samples = beside_covariates
            evidence = _compare(rows, samples, name, context, fitted_on)
            if evidence.freedom:
                yield _Finding(evidence.p_value, name)


def _verdict(district: tuple[str, ...], findings: Sequence[_Finding], is_complete: bool) -> DistrictCheck:
    if not findings:
        return DistrictCheck(district, None, 1.0)
    worst = min(findings)
    if worst.p_value < defaults.GOODNESS_LEVEL:
        return DistrictCheck(district, False, worst.p_value, worst.variable)
    return DistrictCheck(district, True if is_complete else None, worst.p_value)


def check_districts(
    graph: Graph, network: Network, rows_of: Callable[[str], Counts], total: float, fitted_on: float = math.inf
) -> tuple[DistrictCheck, ...]:
    """Test whether each variable, given its context, is distributed alike in the data and in the model's samples.

    Parameters
    ----------
    graph
        The diagram's graph over its observed variables.
    network
        The model, with its latents.
    rows_of
        For a variable, rows that have the columns of its district and of that district's parents.
    total
        The number of observations.
    fitted_on
        Where the rows may be others than the model saw, the number that it saw. The test allows for their noise.
    """
    simulated = _sample(network, _sample_length(network, total))
    districts = graph.districts(graph.parents)
    all_covariates = covariates(graph)
    findings: list[_Finding] = []
    for district in districts:
        shared_causes = [name for name in graph.with_parents(district) if name in all_covariates]
        findings += _findings(graph, network, district, rows_of, simulated, shared_causes, fitted_on)

    adjusted: dict[tuple[str, ...], list[_Finding]] = {district: [] for district in districts}
    for finding, p_value in zip(findings, holm([finding.p_value for finding in findings]), strict=True):
        adjusted[graph.district_of[finding.variable]].append(_Finding(float(p_value), finding.variable))
    checks = []
    for district in districts:
        is_complete = rows_of(district[0]).incomplete.isdisjoint(graph.with_parents(district))
        checks.append(_verdict(district, adjusted[district], is_complete))
    return tuple(checks)
