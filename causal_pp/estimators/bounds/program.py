"""Bound a cell by Balke and Pearl's linear program: write it in the unknowns, and find its extremes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causal_pp.data.labels import Domains
from causal_pp.estimators.bounds.constraints import Constraints, c_factor_constraints, margin_constraints
from causal_pp.estimators.bounds.evidence import StudyRanges
from causal_pp.estimators.bounds.polytope import Polytope
from causal_pp.estimators.bounds.ranges import HIGH, LOW, NEGLIGIBLE, ROUNDING, Range, Scale, contrast
from causal_pp.estimators.bounds.responses import Monotone, Responses, choose_responses
from causal_pp.identification.estimand import Derivation, Factorisation, derive
from causal_pp.identification.query import Query
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError
from causal_pp.text.diagram import Diagram

_COEFFICIENT_ROUNDING = 1e-10  # Coefficients that differ by less are equal.


class CellBounds(NamedTuple):
    """The (lane,) ends of one cell, and whether models that explain the data reach both."""

    ends: Range
    sharp: bool


def _is_point(weights: Range) -> bool:
    return np.allclose(weights.low[0], weights.high[0], rtol=0, atol=_COEFFICIENT_ROUNDING)


@dataclass(frozen=True)
class _LinearFraction:
    """numerator @ q / denominator @ q, with ranges of (lane, unknown) weights. No denominator means 1."""

    numerator: Range
    denominator: Range | None

    @property
    def exact(self) -> bool:
        """Whether the sample determines every weight."""
        return _is_point(self.numerator) and (self.denominator is None or _is_point(self.denominator))

    def extremes(self, polytope: Polytope) -> Range:
        """The least and the greatest value in each lane."""
        low = self._minimum(polytope, self.numerator.low)
        high = -self._minimum(polytope, -self.numerator.high)
        return Range(low, high)

    def _minimum(self, polytope: Polytope, cost: Array) -> Array:
        if self.denominator is None:
            return polytope.minimum(cost)
        low, high = self.denominator
        if np.array_equal(low, high):
            return polytope.minimum(cost, high)
        # The numerator may have either sign, so either end of the denominator may give the least.
        return np.minimum(polytope.minimum(cost, low), polytope.minimum(cost, high))


def _joined(
    operator: str, fractions: Sequence[_LinearFraction], derivations: Sequence[Derivation]
) -> _LinearFraction | None:
    """A difference or a ratio of two terms as one fraction, or None if their denominators do not allow it."""
    first, second = fractions
    first_conditions, second_conditions = (derivation.denominator.graph for derivation in derivations)
    both_linear = first.denominator is None and second.denominator is None
    if not both_linear and first_conditions != second_conditions:
        return None
    if operator == "-":
        return _LinearFraction(contrast("-", [first.numerator, second.numerator]), first.denominator)
    if second.numerator.low.min() >= 0:
        return _LinearFraction(first.numerator, second.numerator)
    return None


@dataclass(frozen=True)
class _Program:
    """Unknowns and their constraints. `is_tight` says that some model gives each point of the polytope."""

    responses: Responses
    polytope: Polytope
    is_tight: bool


class LinearPrograms:
    """The programs of one query. Cells with the same unknowns share one."""

    def __init__(self, diagram: Diagram, domains: Domains, studies: Sequence[StudyRanges], monotone: Monotone) -> None:
        self.diagram = diagram
        self.domains = domains
        self.observational, *self.trials = studies
        self.monotone = monotone
        self._programs: dict[tuple[tuple[str, ...], ...], _Program] = {}

    @property
    def breaches(self) -> list[str]:
        """The constraints so far that the sample breaks within its noise, each once."""
        found = [program.polytope.breach for program in self._programs.values()]
        return [breach for breach in dict.fromkeys(found) if breach]

    def bound(self, cell: Query) -> CellBounds | None:
        """The bounds of one cell, or None if it needs no program or none is affordable."""
        try:
            return self._bound(cell)
        except TooLargeError:
            return None

    def _bound(self, cell: Query) -> CellBounds | None:
        derivations = [derive(self.diagram, term) for term in cell.terms]
        if all(derivation.obstacle is None for derivation in derivations):
            return None
        parts = []
        for derivation in derivations:
            parts += [derivation.numerator, derivation.denominator]
        choice = choose_responses(self.diagram.graph, self.domains, parts, self.monotone)
        if choice is None:
            return None

        program = self._program(choice.responses)
        fractions = [self._fraction(program.responses, derivation) for derivation in derivations]
        whole = _joined(cell.operator, fractions, derivations) if cell.operator else fractions[0]
        if whole is None:
            # The two terms may reach their extremes in different models.
            ranges = [fraction.extremes(program.polytope) for fraction in fractions]
            return CellBounds(contrast(cell.operator, ranges), sharp=False)
        sharp = program.is_tight and choice.is_whole and all(fraction.exact for fraction in fractions)
        return CellBounds(whole.extremes(program.polytope), sharp)

    def _program(self, responses: Responses) -> _Program:
        key = (responses.members, responses.strata)
        if key not in self._programs:
            self._programs[key] = self._build(responses)
        return self._programs[key]

    def _build(self, responses: Responses) -> _Program:
        observed = c_factor_constraints(responses, self.observational)
        from_trials = []
        for trial in self.trials:
            from_trials += c_factor_constraints(responses, trial)
            if margin := margin_constraints(self.diagram, responses, trial, self.observational):
                from_trials.append(margin)
        polytope = Polytope(
            observed + from_trials,
            responses.stratum_count,
            responses.joint_type_count,
            assumption=self._assumption(responses, uses_trials=bool(from_trials)),
        )
        is_tight = self._uses_all_data(responses, observed[0]) and self._is_saturated(responses.members)
        return _Program(responses, polytope, is_tight)

    def _assumption(self, responses: Responses, uses_trials: bool) -> str:
        """What the data speak against, if they break a constraint."""
        suspects = []
        if uses_trials:
            suspects.append("the agreement between the trial and the other data")
        if any(effect in responses.members for _, effect in self.monotone):
            suspects.append("monotonicity")
        return " or ".join(suspects) or "the diagram's instrumental inequality"

    def _uses_all_data(self, responses: Responses, observed: Constraints) -> bool:
        """Whether the sample fixes the members' distribution in every context, and every trial is complete."""
        outside = set(self.diagram.graph.with_parents(responses.members)) - set(responses.members)
        contexts = volume(outside, responses.sizes)
        if abs(observed.least[0].sum() - contexts) >= ROUNDING:
            return False
        return all(trial.shows(self.diagram.observed) and not trial.rows.incomplete for trial in self.trials)

    def _is_saturated(self, members: Sequence[str]) -> bool:
        """Whether one latent causes the members' whole district, so that any joint type can occur."""
        district = set(self.diagram.graph.district_of[members[0]])
        if not district.issuperset(members):
            return False
        if len(district) == 1:
            return True
        graph = self.diagram.full_graph
        roots = [latent for latent in self.diagram.hidden if not graph.parents[latent]]
        return any(district.issubset(graph.children[root]) for root in roots)

    def _weights(
        self, responses: Responses, derivation: Derivation, part: Factorisation, scores: Array | None = None
    ) -> Range:
        """The range of the (lane, unknown) weights of a numerator or a denominator."""
        low = responses.coefficients(derivation, part, self.observational, LOW, scores)
        high = responses.coefficients(derivation, part, self.observational, HIGH, scores)
        return Range(low, high)

    def _fraction(self, responses: Responses, derivation: Derivation) -> _LinearFraction:
        """A term, offset + span * score / condition, in the unknowns."""
        scale = Scale.of(derivation.term, self.domains)
        score = self._weights(responses, derivation, derivation.numerator, scale.scores)
        condition = self._weights(responses, derivation, derivation.denominator)
        low = scale.span * score.low
        high = scale.span * score.high

        if not all(component.identified for component in derivation.denominator.components):
            # The offset joins the numerator, as offset * condition. It may be negative.
            shifts = scale.offset * condition.low, scale.offset * condition.high
            return _LinearFraction(Range(low + np.minimum(*shifts), high + np.maximum(*shifts)), condition)

        # Each stratum adds up to 1, so a constant c is the weight c / strata on every unknown.
        strata = responses.stratum_count
        least_condition = strata * condition.low[:, :1]
        most_condition = strata * condition.high[:, :1]
        if least_condition.min() <= NEGLIGIBLE:
            raise TooLargeError("The conditions may have probability zero.")
        shift = scale.offset / strata
        return _LinearFraction(Range(low / most_condition + shift, high / least_condition + shift), None)
