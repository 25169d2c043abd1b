"""Outer bounds in closed form, for any diagram and any size.

A unit whose natural values happen to be the ones that an intervention sets shows its response
directly. Those units give a least probability to every outcome, and the rest may fall anywhere
(Manski 1990). Events in several worlds are combined by Fréchet's inequalities.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from causal_pp.answers.cells import equality_factors, fixed_states
from causal_pp.data.labels import Domains
from causal_pp.estimators.bounds.evidence import LOW, StudyRanges, at_values
from causal_pp.identification.actions import Action, TakeFrom, World
from causal_pp.identification.conditional import idc
from causal_pp.identification.counterfactual_graph import FIXED, FREE, Symbol, parallel_worlds
from causal_pp.identification.estimand import Factorisation
from causal_pp.identification.identify import Component, identify_c_factor
from causal_pp.identification.query import Event, Probability
from causal_pp.inference.contraction import dense
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError

Range = tuple[Array, Array]  # A least and a greatest value in each lane.


def _least(component: Component, study: StudyRanges) -> dense.Factor:
    """The least values of a component: the hedge's identifiable c-factor, where it agrees with them."""
    hedge = component.factor.hedge
    if hedge is None:
        return study.c_factor(component.factor, LOW)
    forest = study.c_factor(identify_c_factor(study.graph, hedge.forest), LOW)
    scope = study.graph.with_parents(hedge.subforest)
    # Any value of the forest's other parents gives a bound, and so does their mean.
    others = [name for name in forest.axes if name not in scope and name not in hedge.forest]
    means = [dense.Factor((name,), np.full((1, study.rows.sizes[name]), 1 / study.rows.sizes[name])) for name in others]
    return dense.Factor(scope, dense.contract([forest, *means], scope))


def _one_world(term: Probability, study: StudyRanges, domains: Domains, scores: Array | None) -> Range:
    """Bounds from the least probability of each value of the term's events."""
    worlds = idc(study.graph, parallel_worlds(study.graph, term))
    fixed = fixed_states(worlds, domains)
    stated = [target for _, target in worlds.conditions + worlds.outcomes]
    axes = [Symbol(target.variable, FREE, f"#{place}") for place, target in enumerate(stated)]
    network = worlds.network(
        [(value, axis) for (value, _), axis in zip(worlds.conditions + worlds.outcomes, axes, strict=True)]
    )
    parts = Factorisation.of(study.graph, network).components
    if any(component.conflict for component in parts) or not study.shows([node.variable for node in network.nodes]):
        return np.zeros(1), np.ones(1)
    factors = [at_values(_least(component, study), component.binding, fixed) for component in parts]
    least = dense.contract(factors + equality_factors(network.equalities, fixed, domains), axes)
    slack = (1 - least.reshape(len(least), -1).sum(1)).clip(0)
    states = {axis: fixed[target] for axis, target in zip(axes, stated, strict=True) if target.kind == FIXED}
    conditions = axes[: len(worlds.conditions)]
    given = dense.restricted(axes, least, {axis: states[axis] for axis in conditions}).values
    hit = dense.restricted(axes, least, states).values if scores is None else given @ scores
    total = given.reshape(len(given), -1).sum(1) + slack
    return hit / np.maximum(total, 1e-300), np.where(total > 1e-12, (hit + slack) / np.maximum(total, 1e-300), 1.0)


def _attempts(
    term: Probability, studies: Sequence[StudyRanges], domains: Domains, scores: Array | None
) -> Iterator[Range]:
    for study in studies:
        worlds = [{setting.variable for setting in (*term.do, *event.world)} for event in term.events]
        nests = any(isinstance(action, TakeFrom) for action in term.actions)
        if not study.randomised or (not nests and all(world.issuperset(study.randomised) for world in worlds)):
            with contextlib.suppress(TooLargeError):
                yield _one_world(term, study, domains, scores)


def narrowest(ranges: Sequence[Range]) -> Range:
    """The intersection of ranges. Where noise makes them miss each other, the gap between them."""
    ends = [
        np.broadcast_arrays(limit, *(own[side] for own in ranges))
        for side, limit in enumerate((np.zeros(1), np.ones(1)))
    ]
    lower, upper = np.max(ends[0], axis=0), np.min(ends[1], axis=0)
    return np.minimum(lower, upper), np.maximum(lower, upper)


def _frechet(events: Sequence[Event], do: World, studies: Sequence[StudyRanges], domains: Domains) -> Range:
    by_world: dict[frozenset[Action], list[Event]] = {}
    for event in dict.fromkeys(events):
        by_world.setdefault(frozenset(event.world), []).append(event)
    lower, upper = np.ones(1), np.ones(1)
    for own in by_world.values():
        if len({event.variable for event in own}) < len(own):
            return np.zeros(1), np.zeros(1)
        low, high = narrowest(list(_attempts(Probability(tuple(own), (), do), studies, domains, None)))
        lower, upper = (lower + low - 1).clip(0), np.minimum(upper, high)
    return lower, upper


def natural_range(term: Probability, studies: Sequence[StudyRanges], domains: Domains, scores: Array | None) -> Range:
    """Bounds on one cell of a term. A mean gives each state of its outcome a score from 0 to 1."""
    ranges = list(_attempts(term, studies, domains, scores))
    if len({frozenset(event.world) for event in term.events}) > 1:
        cases = [(term.events, 1.0)]
        if scores is not None:
            labels = domains[term.outcomes[0].variable].labels
            cases = [
                ((*term.conditions, replace(term.outcomes[0], label=str(y))), u)
                for y, u in zip(labels, scores, strict=True)
            ]
        joints = [[score * end for end in _frechet(events, term.do, studies, domains)] for events, score in cases]
        low, high = _frechet(term.conditions, term.do, studies, domains)
        least, most = (sum(joint[side] for joint in joints) for side in (0, 1))
        ranges.append((least / np.maximum(high, 1e-300), np.where(low > 1e-12, most / np.maximum(low, 1e-300), 1.0)))
    return narrowest(ranges)
