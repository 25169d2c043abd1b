"""Response types (Balke and Pearl 1997): the unknowns of the linear program, and what constrains them.

A response type lists a variable's value for every value of its parents. The unknown is the joint
distribution of the types of some variables. A parent that has one value throughout the query can
split that into one smaller distribution for each of its states, called a stratum.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from causal_pp import limits
from causal_pp.answers.cells import equality_factors, fixed_states
from causal_pp.data.labels import Domains
from causal_pp.estimators.bounds.evidence import LOW, StudyRanges, at_values
from causal_pp.identification.counterfactual_graph import Symbol
from causal_pp.identification.estimand import Derivation, Factorisation
from causal_pp.identification.graph import Graph
from causal_pp.identification.identify import identify_c_factor
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import listing


@dataclass(frozen=True)
class Constraints:
    """matrix @ unknowns >= least, where `least` has the axes (lane, row), and each row has a name."""

    matrix: sparse.csr_array
    least: Array
    names: list[str]


@dataclass(frozen=True, eq=False)
class Responses:
    """The joint response types of `members`, within each stratum."""

    graph: Graph
    domains: Domains
    members: tuple[str, ...]
    strata: tuple[str, ...]
    monotone: Collection[tuple[str, str]]

    def inputs(self, name: str) -> list[str]:
        """The parents that a member's type ranges over."""
        return [parent for parent in self.graph.parents[name] if parent not in self.strata]

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Each variable's number of states."""
        return {name: len(domain) for name, domain in self.domains.items()}

    @property
    def affordable(self) -> bool:
        """Whether the program is small enough to solve in seconds."""
        logs = [min(volume(self.inputs(v), self.sizes), 1000) * math.log(self.sizes[v]) for v in self.members]
        unknowns = math.exp(min(sum(logs), 100)) * min(volume(self.strata, self.sizes), 10**9)
        cells = min(volume(set(self.graph.with_parents(self.members)) - set(self.strata), self.sizes), 10**9)
        return unknowns <= limits.UNKNOWNS and unknowns * cells <= limits.COEFFICIENTS

    @cached_property
    def tables(self) -> dict[str, Array]:
        """For each member, the indicator with the axes (1, type, inputs..., value)."""
        tables = {}
        for name in self.members:
            inputs, size = self.inputs(name), self.sizes[name]
            contexts = volume(inputs, self.sizes)
            digits = np.arange(size**contexts)[:, None] // size ** np.arange(contexts) % size
            types = digits.reshape(-1, *(self.sizes[parent] for parent in inputs))
            for axis in (1 + inputs.index(cause) for cause, effect in self.monotone if effect == name):
                types = types[(np.diff(types, axis=axis) >= 0).reshape(len(types), -1).all(1)]
            tables[name] = (types[None, ..., None] == np.arange(size)).astype(np.float64)
        return tables

    @property
    def axes(self) -> list[tuple[str, str]]:
        """The axes of the unknowns."""
        return [*(("stratum", name) for name in self.strata), *(("type", name) for name in self.members)]

    @property
    def shape(self) -> tuple[int, int]:
        """The number of strata, and of joint types in each."""
        return volume(self.strata, self.sizes), math.prod(table.shape[1] for table in self.tables.values())

    def _flat(self, values: Array) -> Array:
        full = [*(self.sizes[name] for name in self.strata), *(table.shape[1] for table in self.tables.values())]
        return np.broadcast_to(values, (len(values), *full)).reshape(len(values), -1)

    def coefficients(
        self, derivation: Derivation, part: Factorisation, study: StudyRanges, side: int, scores: Array | None = None
    ) -> Array:
        """(lane, unknown) weights that give a network's probability. What is identified is substituted."""
        if part.network.impossible:
            return np.zeros((1, math.prod(self.shape)))
        fixed = fixed_states(derivation.worlds, self.domains)
        factors = equality_factors(part.network.equalities, fixed, self.domains)
        stratum: dict[str, Symbol] = {}
        for component in part.components:
            if component.identified:
                factors.append(at_values(study.c_factor(component.factor, side), component.binding, fixed))
                continue
            for node in component.nodes:
                stratum |= {parent.variable: parent for parent in node.parents if parent.variable in self.strata}
                inputs = [parent for parent in node.parents if parent.variable not in self.strata]
                factors.append(
                    dense.restricted([("type", node.variable), *inputs, node.value], self.tables[node.variable], fixed)
                )
        for name in self.strata:
            size = self.sizes[name]
            picked = (
                dense.restricted([("stratum", name), stratum[name]], np.eye(size)[None], fixed)
                if name in stratum
                else None
            )
            factors.append(picked or dense.Factor((("stratum", name),), np.full((1, size), 1 / size)))
        if scores is not None:
            factors.append(dense.Factor((derivation.worlds.outcomes[0][1],), scores[None]))
        return self._flat(dense.contract(factors, self.axes))

    def _rows(self, study: StudyRanges, districts: Sequence[Sequence[str]]) -> Constraints:
        """The types that produce each value of some districts must weigh at least what the study shows."""
        members = self.graph.ordered(name for district in districts for name in district)
        scope = [*self.strata, *(name for name in self.graph.with_parents(members) if name not in self.strata)]
        inner, (strata, types) = scope[len(self.strata) :], self.shape
        shown = dense.contract([study.c_factor(identify_c_factor(study.graph, d), LOW) for d in districts], scope)
        least = np.broadcast_to(shown, (len(shown), *(self.sizes[name] for name in scope))).reshape(len(shown), -1)
        factors = [dense.Factor((("type", v), *self.inputs(v), v), self.tables[v]) for v in members]
        factors += [
            dense.Factor((("type", v),), np.ones(self.tables[v].shape[:2])) for v in self.members if v not in members
        ]
        produces = dense.contract(factors, [*inner, *self.axes[len(self.strata) :]]).reshape(-1, types)
        names = []
        for cell in np.ndindex(*(self.sizes[name] for name in scope)):
            texts = {
                name: f"{name}={self.domains[name].labels[state]}" for name, state in zip(scope, cell, strict=True)
            }
            causes = listing(text for name, text in texts.items() if name not in members)
            event = listing(texts[name] for name in members) + (f" | do({causes})" if causes else "")
            names.append(f"P({event})" + " in the trial" * bool(study.randomised))
        return Constraints(
            sparse.csr_array(sparse.kron(sparse.eye_array(strata), sparse.csr_array(produces))), least, names
        )

    def constraints(self, study: StudyRanges) -> Iterator[Constraints]:
        """What a study's own c-factors say of the members."""
        if study.randomised and set(study.randomised).isdisjoint(self.members):
            return
        natural = [name for name in self.members if name not in study.randomised and study.shows([name])]
        districts = [d for d in study.graph.districts(natural) if identify_c_factor(study.graph, d).hedge is None]
        yield from (self._rows(study, [district]) for district in districts)
        if len(districts) > 1 and not study.randomised:
            yield self._rows(study, districts)


def _identifiable_closure(graph: Graph, members: set[str]) -> set[str]:
    """Grow a set by its hedges, until the c-factor of each of its districts is identifiable."""
    while hedges := [h for district in graph.districts(members) if (h := identify_c_factor(graph, district).hedge)]:
        members = members.union(*(hedge.forest for hedge in hedges))
    return members


def choose_responses(
    graph: Graph, domains: Domains, parts: Sequence[Factorisation], monotone: Collection[tuple[str, str]]
) -> tuple[Responses, bool] | None:
    """The tightest affordable program for these networks, and whether it is the whole problem."""
    unknown = [[c for c in part.components if not c.identified] for part in parts]
    needed = {name for own in unknown for component in own for name in component.factor.members}
    whole = graph.district(needed, graph.ancestors(needed))
    for members in (whole, _identifiable_closure(graph, needed)):
        outside = [name for name in graph.with_parents(members) if name not in members]
        steady = [
            name
            for name in outside
            if all(len({symbol for c in own for symbol in c.values.get(name, ())}) < 2 for own in unknown)
            and not any(cause == name and effect in members for cause, effect in monotone)
        ]
        lossless = [name for name in steady if all(name in graph.parents[member] for member in members)]
        used = [name for name in steady if any(name in c.values for own in unknown for c in own)]
        for strata in (lossless, [name for name in steady if name in lossless or name in used], steady):
            responses = Responses(graph, domains, graph.ordered(members), tuple(strata), monotone)
            if responses.affordable:
                return responses, members == whole and strata == lossless
    return None
