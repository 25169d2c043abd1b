"""Whether a fitted model reproduces the observed distribution, district by district."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from causal_pp import defaults
from causal_pp.identification.graph import Graph
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Counts
from causal_pp.inference.independence import GTest, holm, independence
from causal_pp.inference.network import Network
from causal_pp.model.record import DistrictCheck

_SOURCE = "\0source"


def _contexts(graph: Graph, name: str, effective: tuple[str, ...], rows: Counts) -> Iterator[tuple[str, ...]]:
    """The whole context if the rows can fill it, and else the parents with each nearby sibling's family."""
    if volume(effective, rows.sizes) <= rows.total / 5 or len(effective) == len(graph.parents[name]):
        yield effective
        return
    yield graph.parents[name]
    for sibling in graph.ordered(graph.siblings[name].intersection(effective))[-3:]:
        yield graph.ordered({*graph.parents[name], *graph.with_parents([sibling])})


def _compare(real: Counts, simulated: Counts, name: str, context: Sequence[str], fitted_on: float) -> GTest:
    scope = [*context, name]
    both = [rows.distinct(scope) for rows in (real, simulated)]
    columns = {v: np.concatenate([rows.columns[v] for rows in both]) for v in scope}
    columns[_SOURCE] = np.repeat([0, 1], [len(rows) for rows in both])
    sizes = {v: real.sizes[v] for v in scope} | {_SOURCE: 2}
    evidence = independence(
        Counts(columns, sizes, np.concatenate([rows.weights for rows in both])), name, _SOURCE, context
    )
    noise = 1 / real.total + 1 / simulated.total
    return evidence._replace(statistic=evidence.statistic * noise / (noise + 1 / fitted_on))


def check_districts(
    graph: Graph, network: Network, rows_of: Callable[[str], Counts], total: float, fitted_on: float = math.inf
) -> tuple[DistrictCheck, ...]:
    """Test whether each variable, given its context, is distributed alike in the data and in the model's samples.

    Where the rows may be others than the model saw, `fitted_on` allows for the noise of its own.
    """
    length = int(np.clip(4 * total, 10_000, max(min(200_000, 4_000_000 // len(network.parents)), 10_000)))
    simulated = Counts(network.sample(length, np.random.default_rng(0)), network.sizes, np.ones(length))
    districts = graph.districts(graph.parents)
    tests: list[tuple[tuple[str, ...], str, GTest]] = []
    for district in districts:
        for name, effective in graph.effective_parents(district).items():
            rows = rows_of(name)
            # The complete rows alone may be a biased sample.
            for context in (
                c for c in _contexts(graph, name, effective, rows) if rows.incomplete.isdisjoint((*c, name))
            ):
                if (evidence := _compare(rows, simulated, name, context, fitted_on)).freedom:
                    tests.append((district, name, evidence))
    worst: dict[tuple[str, ...], tuple[float, str]] = {}
    for (district, name, _), p_value in zip(tests, holm([e.p_value for *_, e in tests]), strict=True):
        worst[district] = min(worst.get(district, (2.0, name)), (float(p_value), name))
    checks = []
    for district in districts:
        p_value, name = worst.get(district, (1.0, ""))
        is_tested = district in worst and rows_of(district[0]).incomplete.isdisjoint(graph.with_parents(district))
        checks.append(
            DistrictCheck(district, False, p_value, name)
            if p_value < defaults.GOODNESS_LEVEL
            else DistrictCheck(district, is_tested or None, p_value)
        )
    return tuple(checks)
