"""`check_diagram`: test the conditional independences that a diagram implies."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from causal_pp import limits
from causal_pp.identification.graph import Graph
from causal_pp.inference.errors import listing
from causal_pp.inference.independence import holm, independence
from causal_pp.problem.problem import Problem
from causal_pp.text.display import Displayed, Part, Section, TextTable


@dataclass(frozen=True)
class Independence:
    """One implied independence, and its test. `adjusted` is its p-value after Holm's correction."""

    a: str
    b: str
    given: tuple[str, ...]
    statistic: float
    freedom: int
    p_value: float
    adjusted: float

    def __str__(self) -> str:
        return f"{self.a} ⊥ {self.b}" + (f" | {listing(self.given)}" if self.given else "")


@dataclass(frozen=True, eq=False, repr=False)
class DiagramCheck(Displayed):
    """The tests of a diagram. `untested` counts implications with too few rows or with missing cells."""

    tests: tuple[Independence, ...]
    level: float
    untested: int
    exhaustive: bool

    @property
    def rejected(self) -> list[Independence]:
        """The independences that the data reject, the clearest first."""
        return sorted(
            (test for test in self.tests if test.adjusted < self.level), key=lambda t: (t.p_value, -t.statistic)
        )

    @property
    def passed(self) -> bool | None:
        """False if any independence is rejected, and None if none could be tested."""
        return not self.rejected if self.tests else None

    def to_pandas(self) -> pd.DataFrame:
        """One row for each test."""
        rows = [vars(test) | {"rejected": test.adjusted < self.level} for test in self.tests]
        return pd.DataFrame(rows, columns=[*Independence.__annotations__, "rejected"])

    def to_dict(self) -> dict[str, Any]:
        """The verdict as plain values, for JSON."""
        return {"passed": self.passed, "tested": len(self.tests), "rejected": list(map(str, self.rejected))}

    def sections(self) -> list[Section]:
        parts: list[Part] = []
        count, rejected = len(self.tests), self.rejected
        if rejected:
            parts.append(
                f"The data REJECT {len(rejected)} of the {count} independences tested. An edge or "
                "a hidden cause is missing."
            )
            rows = [
                [str(test), f"{test.adjusted:.1g}" if test.adjusted > 1e-99 else "below 1e-99"]
                for test in rejected[:10]
            ]
            parts.append(TextTable(["rejected", "adjusted p"], rows, len(rejected) - len(rows)))
        elif count:
            parts.append(f"The data reject none of the independences tested ({count}, at level {self.level:g} in all).")
        elif not self.untested:
            parts.append("The diagram implies no independence, so there is none to test.")
        if self.untested:
            parts.append(f"Not tested, for too few rows or for missing cells: {self.untested}.")
        if not self.exhaustive:
            parts.append("Only the nearest pairs of variables were examined.")
        return [Section("Test of the diagram", parts)]


def _distant_pairs(graph: Graph) -> Iterator[tuple[str, str]]:
    """Pairs without an edge, the earlier one first, from the nearest to the unconnected."""
    near = {v: {*graph.parents[v], *graph.children[v], *graph.siblings[v]} for v in graph.parents}
    reached = {v: near[v] | {v} for v in near}
    rims = dict(near)
    while any(rims.values()):
        for name in graph.parents:
            rims[name] = set().union(*(near[other] for other in rims[name])) - reached[name]
            reached[name] |= rims[name]
            yield from (
                (other, name) for other in graph.ordered(rims[name]) if graph.position[other] < graph.position[name]
            )
    yield from ((a, b) for a, b in itertools.combinations(graph.parents, 2) if a not in reached[b])


def _separator(graph: Graph, earlier: str, later: str) -> tuple[str, ...] | None:
    """The later variable's Markov blanket among the pair's ancestors, unless the earlier one is in it."""
    district = graph.district([later], graph.ancestors([earlier, later])) if graph.siblings[later] else {later}
    blanket = tuple(name for name in graph.with_parents(district) if name != later)
    return None if earlier in blanket else blanket


def check_independences(problem: Problem, level: float = 0.05, most: int = limits.TESTED_PAIRS) -> DiagramCheck:
    """Test the independences of the `most` nearest pairs, on data that are read already."""
    graph, counts = problem.diagram.graph, problem.observational.counts
    pairs = list(itertools.islice(_distant_pairs(graph), most + 1))
    implied = [(a, b, given) for a, b in pairs[:most] if (given := _separator(graph, a, b)) is not None]
    # Where cells are missing, the complete rows may show a dependence that the population lacks.
    testable = [(a, b, given) for a, b, given in implied if counts.incomplete.isdisjoint((a, b, *given))]
    rows = counts.distinct(list(counts.columns)) if len(testable) > 20 else counts
    results = [(*claim, evidence) for claim in testable if (evidence := independence(rows, *claim)).freedom]
    adjusted = holm([evidence.p_value for *_, evidence in results])
    tests = (
        Independence(a, b, z, e.statistic, e.freedom, e.p_value, float(p))
        for (a, b, z, e), p in zip(results, adjusted, strict=True)
    )
    return DiagramCheck(tuple(tests), level, len(implied) - len(results), len(pairs) <= most)
