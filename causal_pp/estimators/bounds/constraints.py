"""What the studies say of the response types, as linear inequalities.

The types that produce a value must together weigh at least what a study shows of that value. Where
the study's range is a point, those least weights add up to 1, and so they are equalities.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from causal_pp import limits
from causal_pp.estimators.bounds.evidence import StudyRanges, at_full_size
from causal_pp.estimators.bounds.ranges import HIGH, LOW
from causal_pp.estimators.bounds.responses import Responses, type_axis, unidentified_components
from causal_pp.identification.actions import Hold
from causal_pp.identification.estimand import derive
from causal_pp.identification.expression import Term
from causal_pp.identification.identify import identify_c_factor
from causal_pp.identification.query import Event, Probability
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import listing
from causal_pp.text.diagram import Diagram


@dataclass(frozen=True)
class Constraints:
    """matrix @ unknowns >= least, with the axes (row, unknown) and (lane, row). Each row has a name."""

    matrix: sparse.csr_array
    least: Array
    names: list[str]


def c_factor_constraints(responses: Responses, study: StudyRanges) -> list[Constraints]:
    """What a study's own c-factors say of the members: each district alone, and then all together."""
    if study.randomised and set(study.randomised).isdisjoint(responses.members):
        return []
    natural = [name for name in responses.members if name not in study.randomised and study.shows([name])]
    districts = []
    for district in study.graph.districts(natural):
        if identify_c_factor(study.graph, district).hedge is None:
            districts.append(district)
    constraints = [_of_districts(responses, study, [district]) for district in districts]
    if len(districts) > 1 and not study.randomised:
        constraints.append(_of_districts(responses, study, districts))
    return constraints


def _of_districts(responses: Responses, study: StudyRanges, districts: Sequence[Sequence[str]]) -> Constraints:
    """One row for each value of the strata, of the districts' members, and of their other parents."""
    shown = responses.graph.ordered(itertools.chain(*districts))
    within_stratum = [name for name in responses.graph.with_parents(shown) if name not in responses.strata]
    scope = [*responses.strata, *within_stratum]

    c_factors = [study.c_factor(identify_c_factor(study.graph, district), LOW) for district in districts]
    least = at_full_size(dense.contract(c_factors, scope), scope, responses.sizes)

    # Every stratum has the same rows, on its own unknowns.
    produces = sparse.csr_array(_producing_types(responses, shown, within_stratum))
    matrix = sparse.kron(sparse.eye_array(responses.stratum_count), produces)

    names = _row_names(responses, shown, scope)
    if study.randomised:
        names = [f"{name} in the trial" for name in names]
    return Constraints(sparse.csr_array(matrix), least.reshape(len(least), -1), names)


def _producing_types(responses: Responses, shown: Sequence[str], scope: Sequence[str]) -> Array:
    """Whether a joint type gives the `shown` members their values, as (value of the scope, joint type)."""
    factors = []
    for member in shown:
        axes = (type_axis(member), *responses.inputs(member), member)
        factors.append(dense.Factor(axes, responses.indicators[member]))
    for member, count in responses.type_counts.items():
        if member not in shown:
            factors.append(dense.Factor((type_axis(member),), np.ones((1, count))))
    produces = dense.contract(factors, [*scope, *map(type_axis, responses.members)])
    return produces.reshape(-1, responses.joint_type_count)


def _row_names(responses: Responses, shown: Sequence[str], scope: Sequence[str]) -> list[str]:
    """A name such as P(Y=1 | do(X=0)) for each value of the scope."""
    names = []
    for labels in itertools.product(*(responses.domains[name].labels for name in scope)):
        texts = {name: f"{name}={label}" for name, label in zip(scope, labels, strict=True)}
        event = listing(texts[name] for name in shown)
        causes = listing(texts[name] for name in scope if name not in shown)
        names.append(f"P({event} | do({causes}))" if causes else f"P({event})")
    return names


def margin_constraints(
    diagram: Diagram, responses: Responses, trial: StudyRanges, observational: StudyRanges
) -> Constraints | None:
    """What a trial says through variables whose causes it did not record, if the unknowns can express it."""
    outcomes = tuple(name for name in trial.rows.columns if name not in trial.randomised and not trial.shows([name]))
    scope = trial.randomised + outcomes
    if not outcomes or volume(scope, trial.rows.sizes) > limits.TRIAL_MARGIN_CELLS:
        return None
    rows = []
    names = []
    for labels in itertools.product(*(responses.domains[name].labels for name in scope)):
        label_of = dict(zip(scope, map(str, labels), strict=True))
        events = tuple(Event(name, label_of[name]) for name in outcomes)
        do = tuple(Hold(name, label_of[name]) for name in trial.randomised)
        derivation = derive(diagram, Probability(events, (), do))
        needed: set[str] = set()
        for component in unidentified_components(derivation.numerator):
            needed.update(component.factor.members)
        if not needed or not needed.issubset(responses.members):
            return None
        coefficients = responses.coefficients(derivation, derivation.numerator, observational, HIGH)
        rows.append(coefficients[0])
        names.append(f"{derivation.term} in the trial")
    least = trial.term(Term(outcomes, trial.randomised)).low
    return Constraints(sparse.csr_array(np.array(rows)), least.reshape(len(least), -1), names)
