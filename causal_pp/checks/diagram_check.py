"""`check_diagram`: test the conditional independences that a diagram implies."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causal_pp import defaults, limits
from causal_pp.answers.refutation import Refutation, treatments_of
from causal_pp.identification.covariates import covariate_pairs
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Query
from causal_pp.inference.counts import Counts
from causal_pp.inference.errors import listing
from causal_pp.inference.independence import holm, independence
from causal_pp.problem.problem import Problem
from causal_pp.text.diagram import Diagram
from causal_pp.text.display import Displayed, Part, Section, TextTable

Pair = tuple[str, str]  # In topological order.

_TESTS_THAT_REPAY_MERGING_ROWS = 20
_SMALLEST_P_SHOWN = 1e-99


@dataclass(frozen=True)
class Independence:
    """One implied independence, and its test.

    `statistic` and `freedom` are Pearson's, added up over the strata. `adjusted` is the p-value after
    Holm's correction. `among_covariates` says whether a and b are covariates that share a child.
    """

    a: str
    b: str
    given: tuple[str, ...]
    statistic: float
    freedom: int
    p_value: float
    adjusted: float
    among_covariates: bool = False

    def __str__(self) -> str:
        pair = f"{self.a} ⊥ {self.b}"
        return f"{pair} | {listing(self.given)}" if self.given else pair


def _p_text(p_value: float) -> str:
    return f"{p_value:.1g}" if p_value > _SMALLEST_P_SHOWN else f"below {_SMALLEST_P_SHOWN:g}"


def _rejected(tests: Iterable[Independence], level: float) -> list[Independence]:
    """The tests that reject, the clearest first."""
    found = [test for test in tests if test.adjusted < level]
    return sorted(found, key=lambda test: (test.p_value, -test.statistic))


def _refutation(test: Independence) -> Refutation:
    given = f" given {listing(test.given, 4)}" if test.given else ""
    text = (
        f"The diagram says that {test.a} and {test.b} are independent{given}, "
        f"but the data show otherwise (adjusted p {_p_text(test.adjusted)})."
    )
    return Refutation((test.a, test.b), text, test.among_covariates)


@dataclass(frozen=True, eq=False, repr=False)
class DiagramCheck(Displayed):
    """The tests of a diagram. `untested` counts implications with too few rows or with missing cells."""

    tests: tuple[Independence, ...]
    level: float
    untested: int
    exhaustive: bool
    covariate_tests: tuple[Independence, ...] = ()  # Of the exempt pairs, with a correction of their own.
    covariate_claims: int = 0  # The exempt independences, tested or not.

    @property
    def rejected(self) -> list[Independence]:
        """The independences that the data reject, the clearest first."""
        return _rejected(self.tests, self.level)

    @property
    def dependent_covariates(self) -> list[Independence]:
        """The pairs of covariates that have no edge and are dependent. They are no rejections."""
        return _rejected(self.covariate_tests, self.level)

    @property
    def refutations(self) -> tuple[Refutation, ...]:
        """The rejections and then the dependent covariates, each able to say which queries it bears on."""
        return tuple(map(_refutation, self.rejected + self.dependent_covariates))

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
        return {
            "passed": self.passed,
            "tested": len(self.tests),
            "rejected": [str(test) for test in self.rejected],
            "dependent_covariates": [[test.a, test.b] for test in self.dependent_covariates],
        }

    def _verdict(self) -> list[Part]:
        count = len(self.tests)
        if rejected := self.rejected:
            rows = [[str(test), _p_text(test.adjusted)] for test in rejected[: limits.REJECTIONS_SHOWN]]
            return [
                f"The data REJECT {len(rejected)} of the {count} independences tested. An edge or "
                "a hidden cause is missing.",
                TextTable(["rejected", "adjusted p"], rows, len(rejected) - len(rows)),
            ]
        if count:
            return [f"The data reject none of the independences tested ({count}, at level {self.level:g} in all)."]
        if self.untested:
            return []
        if self.covariate_claims:
            return ["The diagram implies no independence except among its covariates, so there is none to test."]
        return ["The diagram implies no independence, so there is none to test."]

    def sections(self) -> list[Section]:
        parts = self._verdict()
        if dependent := self.dependent_covariates:
            pairs = listing((f"{test.a} with {test.b}" for test in dependent), 3)
            parts.append(f"Some covariates are associated ({pairs}), which does no harm unless a query sets one.")
        if self.untested:
            parts.append(f"Not tested, for too few rows or for missing cells: {self.untested}.")
        if not self.exhaustive:
            parts.append("Only the nearest pairs of variables were examined.")
        return [Section("Test of the diagram", parts)]


class _Claim(NamedTuple):
    """An independence that the diagram implies."""

    a: str
    b: str
    given: tuple[str, ...]
    among_covariates: bool


def _pairs_without_an_edge(graph: Graph, centres: Collection[str]) -> Iterator[Pair]:
    """Each such pair that has a member among `centres`, once, from the nearest to the unconnected."""
    neighbours = {name: {*graph.parents[name], *graph.children[name], *graph.siblings[name]} for name in graph.parents}
    rims = {name: neighbours[name] for name in graph.ordered(centres)}
    reached = {name: rim | {name} for name, rim in rims.items()}

    def pairs_with(name: str, others: Iterable[str]) -> Iterator[Pair]:
        for other in graph.ordered(others):
            if graph.position[other] < graph.position[name]:
                yield other, name
            elif other not in rims:  # A later centre gives the pair itself.
                yield name, other

    while any(rims.values()):
        for name, rim in rims.items():
            rims[name] = set().union(*(neighbours[other] for other in rim)) - reached[name]
            reached[name] |= rims[name]
            yield from pairs_with(name, rims[name])
    for name in rims:
        yield from pairs_with(name, graph.parents.keys() - reached[name])


def _exempt(graph: Graph, pairs: Sequence[Pair], treatments: Collection[str] | None) -> list[Pair]:
    """The pairs of covariates whose missing edge is no claim. `treatments` is None where they are not known."""
    if treatments is not None:
        return [(a, b) for a, b in pairs if a not in treatments and b not in treatments]
    # A cause that shares just one child with another may well be a randomised treatment.
    return [(a, b) for a, b in pairs if len(set(graph.children[a]).intersection(graph.children[b])) > 1]


def _pairs_by_priority(
    graph: Graph, asked_about: Collection[str], of_covariates: Sequence[Pair], exempt: Collection[Pair], most: int
) -> list[Pair]:
    """The pairs to examine, with one more than `most` if there are more."""
    of_query = (pair for pair in _pairs_without_an_edge(graph, asked_about) if pair not in exempt)
    chosen = dict.fromkeys(itertools.islice(of_query, int(defaults.SHARE_OF_PAIRS_FOR_THE_QUERY * most)))

    # Covariates make many pairs, all of them near. They take turns with the others, so as not to crowd them out.
    crowd = set(of_covariates)
    claimed = (pair for pair in of_covariates if pair not in exempt)
    others = (pair for pair in _pairs_without_an_edge(graph, graph.parents) if pair not in crowd)
    for pair in itertools.chain.from_iterable(itertools.zip_longest(others, claimed)):
        if len(chosen) > most:
            break
        if pair is not None:
            chosen[pair] = None
    return list(chosen)


def _separator(graph: Graph, earlier: str, later: str) -> tuple[str, ...] | None:
    """The later variable's Markov blanket among the pair's ancestors, unless the earlier one is in it."""
    district = graph.district([later], graph.ancestors([earlier, later])) if graph.siblings[later] else {later}
    blanket = tuple(name for name in graph.with_parents(district) if name != later)
    return None if earlier in blanket else blanket


def _claims(graph: Graph, pairs: Iterable[Pair], of_covariates: Collection[Pair]) -> list[_Claim]:
    """One independence for each of these pairs that the diagram separates."""
    paired = graph.ancestors(itertools.chain.from_iterable(of_covariates))
    claims = []
    for a, b in pairs:
        # The other variable's blanket screens it off from a covariate, even if the covariates are dependent.
        covariate_is_later = b in paired and a not in paired
        given = _separator(graph, b, a) if covariate_is_later else _separator(graph, a, b)
        if given is not None:
            claims.append(_Claim(a, b, given, (a, b) in of_covariates))
    return claims


def _test(claims: Iterable[_Claim], rows: Counts) -> tuple[Independence, ...]:
    """The claims that the rows can test, with Holm's correction over them."""
    found = {}
    for claim in claims:
        # Where cells are missing, the complete rows may show a dependence that the population lacks.
        if rows.incomplete.isdisjoint((claim.a, claim.b, *claim.given)):
            evidence = independence(rows, claim.a, claim.b, claim.given)
            if evidence.freedom:
                found[claim] = evidence
    adjusted = holm([evidence.p_value for evidence in found.values()])
    tests = []
    for (claim, evidence), p_value in zip(found.items(), adjusted, strict=True):
        tests.append(Independence(**claim._asdict(), **evidence._asdict(), adjusted=float(p_value)))
    return tuple(tests)


def _treatments(diagram: Diagram, query: Query | None) -> Collection[str] | None:
    """What the query sets, or else the diagram's exposure. None if there is neither."""
    if query is not None:
        return treatments_of(query)
    return diagram.exposure or None


def check_independences(
    problem: Problem, level: float = 0.05, most: int = limits.TESTED_PAIRS, *, query: Query | None = None
) -> DiagramCheck:
    """Test a diagram's independences, on data that are read already.

    Parameters
    ----------
    problem
        The diagram and its observational study.
    level
        If the diagram is right, the chance that any independence is rejected is at most this.
    most
        The most pairs to examine. As many exempt pairs of covariates are examined besides.
    query
        The question at hand. By default, the diagram's exposure and outcome stand for it. Pairs with
        its variables come first, and no pair with one of its treatments is exempt.
    """
    diagram = problem.diagram
    graph = diagram.graph
    named = (*diagram.exposure, *diagram.outcome) if query is None else query.variables
    of_covariates = covariate_pairs(graph)
    exempt = _exempt(graph, of_covariates, _treatments(diagram, query))
    pairs = _pairs_by_priority(graph, graph.parents.keys() & named, of_covariates, set(exempt), most)
    claims = _claims(graph, pairs[:most], set(of_covariates))
    exempt_claims = _claims(graph, exempt[:most], set(of_covariates))

    rows = problem.observational.counts
    if len(claims) + len(exempt_claims) > _TESTS_THAT_REPAY_MERGING_ROWS:
        rows = rows.distinct(list(rows.columns))
    tests = _test(claims, rows)
    return DiagramCheck(
        tests,
        level,
        untested=len(claims) - len(tests),
        exhaustive=len(pairs) <= most,
        covariate_tests=_test(exempt_claims, rows),
        covariate_claims=len(exempt_claims),
    )


def quick_check(problem: Problem, query: Query | None = None) -> DiagramCheck:
    """The test that comes with every fit. It examines fewer pairs on more rows."""
    pairs = defaults.PAIRS_TIMES_ROWS // len(problem.observational.counts)
    return check_independences(problem, most=int(np.clip(pairs, *defaults.PAIRS_WITHIN_ESTIMATE)), query=query)


def refutations_in(problem: Problem) -> Sequence[Refutation]:
    """What that test refutes."""
    return quick_check(problem).refutations
