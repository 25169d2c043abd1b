"""Bound one cell of a query: by a linear program where one is affordable, and else in closed form."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from causal_pp import limits
from causal_pp.answers.intervals import combine_ranges
from causal_pp.data.labels import Domains
from causal_pp.estimators.bounds.evidence import HIGH, LOW, StudyRanges
from causal_pp.estimators.bounds.natural import Range, natural_range
from causal_pp.estimators.bounds.polytope import Polytope
from causal_pp.estimators.bounds.responses import Constraints, Responses, choose_responses
from causal_pp.identification.actions import Hold
from causal_pp.identification.estimand import Derivation, derive
from causal_pp.identification.expression import Term
from causal_pp.identification.query import Event, Probability, Query
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError
from causal_pp.text.diagram import Diagram


@dataclass(frozen=True)
class _LinearFraction:
    """above @ q / below @ q. Each side is a (least, greatest) pair of (lane, unknown) weights."""

    above: Range
    below: Range | None

    @property
    def exact(self) -> bool:
        return all(
            np.allclose(pair[LOW][0], pair[HIGH][0], rtol=0, atol=1e-10) for pair in (self.above, self.below) if pair
        )

    def extremes(self, polytope: Polytope) -> Range:
        def least(cost: Array) -> Array:
            if self.below is None:
                return polytope.minimum(cost)
            scales = self.below[HIGH:] if np.array_equal(*self.below) else self.below
            return np.min([polytope.minimum(cost, scale) for scale in scales], axis=0)

        return least(self.above[LOW]), -least(-self.above[HIGH])


class CellBounder:
    """Bounds the cells of one query, and shares their programs."""

    def __init__(
        self, diagram: Diagram, domains: Domains, studies: Sequence[StudyRanges], monotone: Collection[tuple[str, str]]
    ) -> None:
        self.diagram, self.domains, self.studies, self.monotone = diagram, domains, studies, monotone
        self.polytopes: dict[tuple[tuple[str, ...], ...], tuple[Responses, Polytope, bool]] = {}

    def _scale(self, term: Probability) -> tuple[float, float, Array | None]:
        """A term as offset + span * (a mean of scores from 0 to 1)."""
        if not term.mean:
            return 0.0, 1.0, None
        numbers = self.domains[term.outcomes[0].variable].numbers()
        return numbers.min(), np.ptp(numbers), (numbers - numbers.min()) / (np.ptp(numbers) or 1)

    def _marginal_constraints(self, responses: Responses, trial: StudyRanges) -> Iterator[Constraints]:
        """What a trial says through variables whose causes it did not record."""
        loose = tuple(v for v in trial.rows.columns if v not in trial.randomised and not trial.shows([v]))
        scope = trial.randomised + loose
        if not loose or volume(scope, trial.rows.sizes) > limits.TRIAL_MARGIN_CELLS:
            return
        rows, names = [], []
        for labels in itertools.product(*(map(str, self.domains[name].labels) for name in scope)):
            events = tuple(map(Event, loose, labels[len(trial.randomised) :]))
            derivation = derive(self.diagram, Probability(events, (), tuple(map(Hold, trial.randomised, labels))))
            unknown = [c for c in derivation.numerator.components if not c.identified]
            if not unknown or any(not set(responses.members).issuperset(c.factor.members) for c in unknown):
                return
            rows.append(responses.coefficients(derivation, derivation.numerator, self.studies[0], HIGH)[0])
            names.append(f"{derivation.term} in the trial")
        least = trial.term(Term(loose, trial.randomised))[LOW]
        yield Constraints(sparse.csr_array(np.array(rows)), least.reshape(len(least), -1), names)

    def _is_saturated(self, members: Sequence[str]) -> bool:
        """Whether one latent causes the members' whole district, so that any joint type can occur."""
        district, graph = set(self.diagram.graph.district_of[members[0]]), self.diagram.full_graph
        covered = len(district) == 1 or any(
            district.issubset(graph.children[u]) and not graph.parents[u] for u in self.diagram.hidden
        )
        return covered and district.issuperset(members)

    def _polytope(self, responses: Responses) -> tuple[Responses, Polytope, bool]:
        """The constraints on some responses, and whether they are all that the data say."""
        key = (responses.members, responses.strata)
        if key not in self.polytopes:
            observed, *trials = self.studies
            own = list(responses.constraints(observed))
            extra = [
                c
                for trial in trials
                for c in (*responses.constraints(trial), *self._marginal_constraints(responses, trial))
            ]
            sources = ["the agreement between the trial and the other data"] * bool(extra)
            sources += ["monotonicity"] * any(effect in responses.members for _, effect in self.monotone)
            polytope = Polytope(
                own + extra, responses.shape, " or ".join(sources) or "the diagram's instrumental inequality"
            )
            scope = self.diagram.graph.with_parents(responses.members)
            contexts = volume(set(scope) - set(responses.members), responses.sizes)
            complete = abs(own[0].least[0].sum() - contexts) < 1e-9 and all(
                t.shows(self.diagram.observed) and not t.rows.incomplete for t in trials
            )
            self.polytopes[key] = responses, polytope, complete and self._is_saturated(responses.members)
        return self.polytopes[key]

    def _fraction(self, responses: Responses, derivation: Derivation) -> _LinearFraction:
        offset, span, scores = self._scale(derivation.term)
        study, denominator = self.studies[0], derivation.denominator
        above = [
            span * responses.coefficients(derivation, derivation.numerator, study, side, scores) for side in (LOW, HIGH)
        ]
        below = [responses.coefficients(derivation, denominator, study, side) for side in (LOW, HIGH)]
        if not all(component.identified for component in denominator.components):
            shifts = offset * below[LOW], offset * below[HIGH]
            return _LinearFraction(
                (above[LOW] + np.minimum(*shifts), above[HIGH] + np.maximum(*shifts)), (below[LOW], below[HIGH])
            )
        strata = responses.shape[0]
        least, most = (strata * part[:, :1] for part in below)
        if least.min() <= 1e-12:
            raise TooLargeError("The conditions may have probability zero.")
        return _LinearFraction((above[LOW] / most + offset / strata, above[HIGH] / least + offset / strata), None)

    def _by_program(self, query: Query, derivations: Sequence[Derivation]) -> tuple[Range, bool] | None:
        parts = [part for derivation in derivations for part in (derivation.numerator, derivation.denominator)]
        if all(derivation.obstacle is None for derivation in derivations):
            return None
        chosen = choose_responses(self.diagram.graph, self.domains, parts, self.monotone)
        if chosen is None:
            return None
        responses, polytope, sharp = self._polytope(chosen[0])
        fractions = [self._fraction(responses, derivation) for derivation in derivations]
        first, last = fractions[0], fractions[-1]
        sharp = sharp and chosen[1] and first.exact and last.exact
        alike = (
            first.below is last.below is None
            or derivations[0].denominator.network == derivations[-1].denominator.network
        )
        if query.operator == "-" and alike:
            first = _LinearFraction(
                (first.above[LOW] - last.above[HIGH], first.above[HIGH] - last.above[LOW]), first.below
            )
        elif query.operator == "/" and alike and last.above[LOW].min() >= 0:
            first = _LinearFraction(first.above, last.above)
        elif query.operator:
            return combine_ranges(query.operator, first.extremes(polytope), last.extremes(polytope)), False
        return first.extremes(polytope), sharp

    def _natural(self, query: Query) -> Range:
        ranges = []
        for term in query.terms:
            offset, span, scores = self._scale(term)
            ranges.append([offset + span * end for end in natural_range(term, self.studies, self.domains, scores)])
        return combine_ranges(query.operator, *ranges) if query.operator else (ranges[0][0], ranges[0][1])

    def limits(self, query: Query) -> Range:
        """What a cell lies within whatever the data."""
        ranges = [[np.array([offset]), np.array([offset + span])] for offset, span, _ in map(self._scale, query.terms)]
        return combine_ranges(query.operator, *ranges) if query.operator else (ranges[0][0], ranges[0][1])

    def bound(self, query: Query) -> tuple[Range, bool]:
        """The least and the greatest value of one cell in each lane, and whether they are sharp."""
        try:
            solved = self._by_program(query, [derive(self.diagram, term) for term in query.terms])
        except TooLargeError:
            solved = None
        if solved and solved[1]:
            return solved
        lower, upper = self._natural(query)
        if solved is None:
            return (lower, upper), bool(upper[0] - lower[0] < 1e-9)
        # Both are valid, so keep the tighter one at each end. After a projection only the program's is.
        projected = any(polytope.breach for _, polytope, _ in self.polytopes.values())
        lower = lower if lower[0] > solved[0][LOW][0] + 1e-9 and not projected else solved[0][LOW]
        upper = upper if upper[0] < solved[0][HIGH][0] - 1e-9 and not projected else solved[0][HIGH]
        return (lower, upper), False
