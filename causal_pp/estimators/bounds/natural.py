"""Outer bounds in closed form, for any diagram and any size.

A unit whose natural values happen to be the ones that an intervention sets shows its response
directly. Those units give a least probability to every outcome, and the rest may fall anywhere
(Manski 1990):

    P(x, y) <= P(y | do(x)) <= P(x, y) + 1 - P(x)

Events in several worlds are combined by Fréchet's inequalities:

    max(0, P(a) + P(b) - 1) <= P(a, b) <= min(P(a), P(b))
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causal_pp.answers.cells import equality_factors, fixed_states
from causal_pp.data.labels import Domains
from causal_pp.estimators.bounds.evidence import StudyRanges, at_values, uniform
from causal_pp.estimators.bounds.ranges import LOW, Range, Scale, conditional, narrowest
from causal_pp.identification.actions import Action, TakeFrom, World
from causal_pp.identification.conditional import idc
from causal_pp.identification.counterfactual_graph import FIXED, FREE, Symbol, parallel_worlds
from causal_pp.identification.estimand import Factorisation
from causal_pp.identification.identify import Component, identify_c_factor
from causal_pp.identification.query import Event, Probability
from causal_pp.inference.contraction import dense
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError


def natural_range(term: Probability, studies: Sequence[StudyRanges], domains: Domains) -> Range:
    """The (lane,) bounds on one cell of a term."""
    scale = Scale.of(term, domains)
    ranges = _manski_by_study(term, studies, domains, scale.scores)
    if len(_by_world(term.events)) > 1:
        joint = _frechet_score(term, studies, domains, scale.scores)
        condition = _frechet(term.conditions, term.do, studies, domains)
        ranges.append(conditional(joint, condition))
    return scale.apply(narrowest(ranges))


def _least(component: Component, study: StudyRanges) -> dense.Factor:
    """The least values of a component: the hedge's identifiable c-factor, where it agrees with them."""
    hedge = component.factor.hedge
    if hedge is None:
        return study.c_factor(component.factor, LOW)
    forest = study.c_factor(identify_c_factor(study.graph, hedge.forest), LOW)
    scope = study.graph.with_parents(hedge.subforest)
    factors = [forest]
    for name in forest.axes:
        # Any value of the forest's other parents gives a bound, and so does their mean.
        if name not in scope and name not in hedge.forest:
            factors.append(uniform(name, study.rows.sizes[name]))
    return dense.Factor(scope, dense.contract(factors, scope))


def _lane_totals(values: Array) -> Array:
    return values.reshape(len(values), -1).sum(1)


def _manski(term: Probability, study: StudyRanges, domains: Domains, scores: Array | None) -> Range:
    """Bounds on E[score], from the least probability of each value of the term's events."""
    worlds = idc(study.graph, parallel_worlds(study.graph, term))
    fixed = fixed_states(worlds, domains)

    # Each event gets a free axis in place of its stated value, so that all its values are weighed.
    freed = []
    axes = []
    stated = {}
    for place, (value, target) in enumerate(worlds.conditions + worlds.outcomes):
        axis = Symbol(target.variable, FREE, f"#{place}")
        freed.append((value, axis))
        axes.append(axis)
        if target.kind == FIXED:
            stated[axis] = fixed[target]
    counterfactual = worlds.graph_of(freed)

    components = Factorisation.of(study.graph, counterfactual).components
    has_conflict = any(component.conflict for component in components)
    if has_conflict or not study.shows([node.variable for node in counterfactual.nodes]):
        return Range.constant(0.0, 1.0)
    factors = [at_values(_least(component, study), component.binding, fixed) for component in components]
    factors += equality_factors(counterfactual.equalities, fixed, domains)
    least = dense.contract(factors, axes)  # (lane, conditions..., outcomes...)
    unassigned = (1 - _lane_totals(least)).clip(0)

    conditions = {axis: stated[axis] for axis in axes[: len(worlds.conditions)]}
    meeting_conditions = dense.restricted(axes, least, conditions).values  # (lane, outcomes...)
    if scores is None:
        meeting_all = dense.restricted(axes, least, stated)
        score = meeting_all.values
    else:
        score = meeting_conditions @ scores
    # At either extreme, all the unassigned weight meets the conditions. It scores 0 at one and 1 at the other.
    total = _lane_totals(meeting_conditions) + unassigned
    return conditional(Range(score, score + unassigned), Range(total, total))


def _bears_on(study: StudyRanges, term: Probability) -> bool:
    """Whether every world of the term sets all that the study randomised."""
    if not study.randomised:
        return True
    if any(isinstance(action, TakeFrom) for action in term.actions):
        return False
    for event in term.events:
        set_variables = {action.variable for action in (*term.do, *event.world)}
        if not set_variables.issuperset(study.randomised):
            return False
    return True


def _manski_by_study(
    term: Probability, studies: Sequence[StudyRanges], domains: Domains, scores: Array | None
) -> list[Range]:
    """The bounds from each study that bears on the term, and whose tables are affordable."""
    ranges = []
    for study in studies:
        if _bears_on(study, term):
            with contextlib.suppress(TooLargeError):
                ranges.append(_manski(term, study, domains, scores))
    return ranges


def _by_world(events: Sequence[Event]) -> list[list[Event]]:
    """The distinct events, grouped by their world."""
    groups: dict[frozenset[Action], list[Event]] = {}
    for event in dict.fromkeys(events):
        groups.setdefault(frozenset(event.world), []).append(event)
    return list(groups.values())


def _frechet(events: Sequence[Event], do: World, studies: Sequence[StudyRanges], domains: Domains) -> Range:
    """Bounds on the probability of all these events, from the bounds within each world."""
    joint = Range.constant(1.0, 1.0)
    for together in _by_world(events):
        variables = {event.variable for event in together}
        if len(variables) < len(together):  # One variable would have two values in one world.
            return Range.constant(0.0, 0.0)
        term = Probability(tuple(together), (), do)
        world = narrowest(_manski_by_study(term, studies, domains, scores=None))
        joint = Range((joint.low + world.low - 1).clip(0), np.minimum(joint.high, world.high))
    return joint


def _frechet_score(term: Probability, studies: Sequence[StudyRanges], domains: Domains, scores: Array | None) -> Range:
    """Bounds on the sum over y of score(y) P(y, conditions)."""
    if scores is None:
        return _frechet(term.events, term.do, studies, domains)
    outcome = term.outcomes[0]
    total = Range.constant(0.0, 0.0)
    for label, score in zip(domains[outcome.variable].labels, scores, strict=True):
        events = (*term.conditions, replace(outcome, label=str(label)))
        joint = _frechet(events, term.do, studies, domains)
        total = Range(total.low + score * joint.low, total.high + score * joint.high)
    return total
