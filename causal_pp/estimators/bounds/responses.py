"""Response types (Balke and Pearl 1997): the unknowns of the linear program.

A response type lists a variable's value for every value of its parents. The unknown is the joint
distribution of the types of some variables. A parent that has one value throughout the query can
split that into one smaller distribution for each of its states, called a stratum.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causal_pp import limits
from causal_pp.answers.cells import equality_factors, fixed_states
from causal_pp.data.labels import Domains, sizes_of
from causal_pp.estimators.bounds.evidence import StudyRanges, at_values, uniform
from causal_pp.identification.counterfactual_graph import Symbol
from causal_pp.identification.estimand import Derivation, Factorisation
from causal_pp.identification.graph import Graph
from causal_pp.identification.identify import Component, identify_c_factor
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array

Monotone = Collection[tuple[str, str]]  # (cause, effect) pairs: raising the cause never lowers the effect.


def type_axis(member: str) -> tuple[str, str]:
    """The axis over a member's response types."""
    return "type", member


def _stratum_axis(name: str) -> tuple[str, str]:
    return "stratum", name


@dataclass(frozen=True, eq=False)
class Responses:
    """The joint response types of `members`, within each state of the variables in `strata`.

    The unknowns are one flat vector, over (strata..., each member's type...).
    """

    graph: Graph
    domains: Domains
    members: tuple[str, ...]
    strata: tuple[str, ...]
    monotone: Monotone

    def inputs(self, member: str) -> list[str]:
        """The parents that a member's type ranges over."""
        return [parent for parent in self.graph.parents[member] if parent not in self.strata]

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Each variable's number of states."""
        return sizes_of(self.domains)

    @property
    def affordable(self) -> bool:
        """Whether the program is small enough to solve in seconds. No type is listed to find out."""
        unknowns = self.stratum_count
        for member in self.members:
            contexts = volume(self.inputs(member), self.sizes)
            # So many contexts are past the limit even with two states, and the true power may be huge.
            unknowns *= self.sizes[member] ** min(contexts, limits.UNKNOWNS.bit_length())
        scope = set(self.graph.with_parents(self.members)) - set(self.strata)
        return unknowns <= limits.UNKNOWNS and unknowns * volume(scope, self.sizes) <= limits.COEFFICIENTS

    def _types(self, member: str) -> Array:
        """The state that each type gives in each context, as (type, inputs...)."""
        inputs = self.inputs(member)
        states = self.sizes[member]
        contexts = volume(inputs, self.sizes)
        # A type's number, written in base `states`, has one digit for each context.
        place_values = states ** np.arange(contexts)
        digits = np.arange(states**contexts)[:, None] // place_values % states
        types = digits.reshape(-1, *(self.sizes[parent] for parent in inputs))
        for cause, effect in self.monotone:
            if effect == member:
                never_falls = np.diff(types, axis=1 + inputs.index(cause)) >= 0
                types = types[never_falls.reshape(len(types), -1).all(1)]
        return types

    @cached_property
    def indicators(self) -> dict[str, Array]:
        """For each member, whether a type gives a value, with the axes (1, type, inputs..., value)."""
        indicators = {}
        for member in self.members:
            gives = self._types(member)[None, ..., None] == np.arange(self.sizes[member])
            indicators[member] = gives.astype(np.float64)
        return indicators

    @cached_property
    def type_counts(self) -> dict[str, int]:
        """Each member's number of types."""
        return {member: indicator.shape[1] for member, indicator in self.indicators.items()}

    @property
    def joint_type_count(self) -> int:
        """The number of unknowns in each stratum."""
        return math.prod(self.type_counts.values())

    @property
    def stratum_count(self) -> int:
        """The number of strata."""
        return volume(self.strata, self.sizes)

    def coefficients(
        self, derivation: Derivation, part: Factorisation, study: StudyRanges, side: int, scores: Array | None = None
    ) -> Array:
        """(lane, unknown) weights that give the probability of a derivation's numerator or denominator.

        What is identified is substituted, at one `side` of its range. With `scores`, each state of the
        outcome counts by its score.
        """
        if part.graph.impossible:
            return np.zeros((1, self.stratum_count * self.joint_type_count))
        fixed = fixed_states(derivation.worlds, self.domains)
        factors = equality_factors(part.graph.equalities, fixed, self.domains)
        stratum_values: dict[str, Symbol] = {}
        for component in part.components:
            if component.identified:
                factors.append(at_values(study.c_factor(component.factor, side), component.binding, fixed))
                continue
            for node in component.nodes:
                inputs = []
                for parent in node.parents:
                    if parent.variable in self.strata:
                        stratum_values[parent.variable] = parent
                    else:
                        inputs.append(parent)
                axes = [type_axis(node.variable), *inputs, node.value]
                factors.append(dense.restricted(axes, self.indicators[node.variable], fixed))
        for name in self.strata:
            if name in stratum_values:
                identity = np.eye(self.sizes[name])[None]
                factors.append(dense.restricted([_stratum_axis(name), stratum_values[name]], identity, fixed))
            else:
                factors.append(uniform(_stratum_axis(name), self.sizes[name]))
        if scores is not None:
            _, outcome = derivation.worlds.outcomes[0]
            factors.append(dense.Factor((outcome,), scores[None]))
        return self._for_each_unknown(factors)

    def _for_each_unknown(self, factors: Sequence[dense.Factor]) -> Array:
        """The product of factors, summed down to (lane, unknown)."""
        axes = [*map(_stratum_axis, self.strata), *map(type_axis, self.members)]
        shape = [self.sizes[name] for name in self.strata] + list(self.type_counts.values())
        values = dense.contract(factors, axes)
        return np.broadcast_to(values, (len(values), *shape)).reshape(len(values), -1)


class Choice(NamedTuple):
    """The unknowns of a program, and whether they are the whole problem and not a relaxation of it."""

    responses: Responses
    is_whole: bool


def _identifiable_closure(graph: Graph, members: set[str]) -> set[str]:
    """Grow a set by its hedges, until the c-factor of each of its districts is identifiable."""
    closure = set(members)
    while True:
        hedges = [identify_c_factor(graph, district).hedge for district in graph.districts(closure)]
        forests = [hedge.forest for hedge in hedges if hedge]
        if not forests:
            return closure
        closure.update(*forests)


def _values_taken(name: str, components: Sequence[Component]) -> set[Symbol]:
    values: set[Symbol] = set()
    for component in components:
        values.update(component.values.get(name, ()))
    return values


def _stratifications(
    graph: Graph, members: set[str], unidentified: Sequence[Sequence[Component]], monotone: Monotone
) -> list[list[str]]:
    """Ever longer lists of parents to stratify by. Only the first is sure to lose nothing."""
    monotone_causes = {cause for cause, effect in monotone if effect in members}
    lossless = []
    in_use = []
    possible = []
    for name in graph.with_parents(members):
        if name in members or name in monotone_causes:
            continue
        most_values = max(len(_values_taken(name, components)) for components in unidentified)
        if most_values > 1:
            continue
        causes_all = all(name in graph.parents[member] for member in members)
        if causes_all:
            lossless.append(name)
        if causes_all or most_values == 1:
            in_use.append(name)
        possible.append(name)
    return [lossless, in_use, possible]


def choose_responses(
    graph: Graph, domains: Domains, parts: Sequence[Factorisation], monotone: Monotone
) -> Choice | None:
    """The tightest affordable unknowns for these counterfactual graphs, or None if none are affordable."""
    unidentified = [unidentified_components(part) for part in parts]
    needed: set[str] = set()
    for components in unidentified:
        for component in components:
            needed.update(component.factor.members)
    district = graph.district(needed, graph.ancestors(needed))
    for members in (district, _identifiable_closure(graph, needed)):
        lossless, *lossy = _stratifications(graph, members, unidentified, monotone)
        for strata in (lossless, *lossy):
            responses = Responses(graph, domains, graph.ordered(members), tuple(strata), monotone)
            if responses.affordable:
                return Choice(responses, is_whole=members == district and strata == lossless)
    return None


def unidentified_components(part: Factorisation) -> list[Component]:
    """The districts of a counterfactual graph that the observed distribution does not determine."""
    return [component for component in part.components if not component.identified]
