"""The support of a query on a fitted model.

A plain table is judged by the estimand's own contexts. Any other mechanism says for itself where it
has information, and its values are drawn from the model.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

import numpy as np

from causal_pp import defaults
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import NO_DATA, Support
from causal_pp.answers.margins import NotKept
from causal_pp.answers.overlap import BlindSpot, empty_contexts, lack_of_overlap
from causal_pp.answers.support import DrawingPlan, measure_support, support_from_rows
from causal_pp.identification.conditional import idc
from causal_pp.identification.counterfactual_graph import Symbol, WorldNode, ancestral_nodes, parallel_worlds
from causal_pp.identification.empirical import Empirical
from causal_pp.identification.estimand import derive
from causal_pp.identification.graph import Graph
from causal_pp.identification.identify import Component
from causal_pp.inference.contraction.beam import Context, LazyStep
from causal_pp.inference.counts import Array
from causal_pp.inference.mechanisms.mechanism import Kind
from causal_pp.model.model import Model
from causal_pp.model.population import natural_symbols
from causal_pp.problem.hints import hints_for


class _SupportOfTerm:
    def __init__(self, model: Model, grid: Grid) -> None:
        self.model, self.grid = model, grid
        self.network, self.record = model.untruncated, model.record
        self.derivation = derive(model.diagram, grid.term)

    @cached_property
    def _nodes(self) -> tuple[WorldNode, ...]:
        """The term's nodes on the model's own graph."""
        graph = Graph.directed(self.network.parents)
        return idc(graph, parallel_worlds(graph, self.grid.term)).numerator().nodes

    def _original(self, name: str) -> str:
        return self.network.copies.get(name, name)

    def _is_plain(self, name: str) -> bool:
        """Whether an observed variable is a table on the diagram's own parents, learnt from its rows alone."""
        is_table = self.record.diagnostics.mechanisms[name] is Kind.TABLE
        return is_table and self.network.parents[name] == self.model.diagram.full_graph.parents[name]

    def _blind_spots(self, node: WorldNode) -> list[BlindSpot]:
        """Where the mechanism behind a node has no information."""
        name = self._original(node.variable)
        kind = self.record.diagnostics.mechanisms.get(name, Kind.KNOWN)
        originals = [self._original(parent.variable) for parent in node.parents]
        if kind is Kind.KNOWN or originals == [name]:
            return []
        positions = [place for place, parent in enumerate(originals) if parent in self.model.domains]
        parents = [originals[place] for place in positions]
        rows = self.record.margins.tables[name]
        if not kind.extrapolates:
            is_natural = self._natural.issuperset((*node.parents, node.value))
            return [] if is_natural else empty_contexts(rows, parents, name, positions)
        acted = tuple(number for number, place in enumerate(positions) if node.parents[place] not in self._natural)
        if acted and (name, acted) not in self.record.overlaps:
            hints = hints_for(self.model.diagram.graph, self.model.domains, parents)
            self.record.overlaps[name, acted] = lack_of_overlap(rows, parents, name, positions, acted, hints)
        return self.record.overlaps[name, acted] if acted else []

    @cached_property
    def _natural(self) -> set[Symbol]:
        return natural_symbols(self._nodes, self.model)

    def _model_step(self, node: WorldNode) -> LazyStep:
        """Draw a node from the model's own CPD, in the contexts where that has information."""
        name, spots = self._original(node.variable), self._blind_spots(node)
        cpd, stated = self.network.cpds[node.variable].in_lanes(slice(1)), self.record.stated.get(name)
        is_possible = np.ones(cpd.shape[-1], dtype=bool)
        if name in self.model.domains and stated is None:
            is_possible = self.record.margins.tables[name].dense([name]) > 0

        def probabilities(parents: list[Array], length: int) -> Array:
            table, contexts = cpd.look_up(parents, length)
            is_blind = np.zeros(length, dtype=bool)
            for spot in spots:
                is_blind |= spot.holds(parents, length)
            if stated is not None and spots:
                is_blind &= ~(stated[tuple(parents)] if stated.ndim else stated)
            return np.where(is_blind[:, None] | ~is_possible, 0, table[0, contexts])

        def culprit(context: Context) -> Context:
            parents = [np.array([context[parent]]) for parent in node.parents]
            for spot in spots:
                if spot.holds(parents, 1).all():
                    return {node.parents[place]: context[node.parents[place]] for place in sorted(spot.positions)}
            return context

        return LazyStep((node.value,), node.parents, probabilities, culprit, bool(spots), not is_possible.all())

    def _model_steps(self, drawn: Collection[str]) -> list[LazyStep]:
        """Steps for the model's observed nodes that are not `drawn` already, and for the latents that they need."""
        left = [node for node in self._nodes if node.variable not in drawn]
        observed = [node.value for node in left if node.variable in self.model.domains]
        return list(map(self._model_step, ancestral_nodes(left, observed)))

    def _is_judged_by_its_estimand(self, component: Component) -> bool:
        """Under a coupling there may be no formula at all, and a huge one is not worth building."""
        district = component.factor.levels[0].district
        return component.identified and len(self.record.margins.long & district) <= defaults.MOST_LONG_CONTEXTS

    def _add_mediator_gaps(self, plan: DrawingPlan, component: Component) -> None:
        """What a component needs, however long its contexts are.

        Where a treatment shares a member's hidden causes, the formula pairs each natural value of the
        treatment with each value that the intervention gives to a mediator between the two.
        """
        graph, nodes = self.model.diagram.graph, self.derivation.numerator.graph.nodes
        drawn = {node.value: node for node in nodes}
        pairs: dict[tuple[str, Symbol], None] = {}
        for member in component.nodes:
            confounded = graph.district([member.variable], graph.ancestors([member.variable]))
            for mediator in (drawn[parent] for parent in member.parents if parent in drawn):
                treatments = (parent.variable for parent in mediator.parents if parent not in drawn)
                pairs |= {(name, mediator.value): None for name in treatments if name in confounded}
        for treatment, value in pairs:
            plan.add_meeting(treatment, value)

    def by_components(self) -> Support:
        """Judge each component of plain tables by its estimand's contexts, unless those are too long."""
        plan, structural = DrawingPlan(Empirical(self.record.margins.rows_for)), False
        components = self.derivation.numerator.components
        drawn: set[str] = set()
        for component in components:
            members, before = component.factor.members, len(plan.steps)
            if all(map(self._is_plain, members)) and self._is_judged_by_its_estimand(component):
                try:
                    plan.add_component(component)
                    drawn.update(members)
                    continue
                except NotKept:
                    del plan.steps[before:]
            has_latents = any(self.model.diagram.hidden.intersection(self.network.parents[name]) for name in members)
            if component.identified and has_latents:
                structural = True
                self._add_mediator_gaps(plan, component)
        if len(drawn) < sum(len(component.factor.members) for component in components):
            plan.steps += self._model_steps(drawn)
        return measure_support(self.derivation, self.grid, plan.steps, self.network, structural)

    def best(self) -> Support:
        """A model obeys every formula for the term, so a better supported one counts.

        But no formula makes up for the weight that the model itself puts on contexts without information.
        """
        support, formula = self.by_components(), self.derivation.known_formula
        if formula is None or not support.unseen.any():
            return support
        try:
            other = support_from_rows(self.derivation, self.grid, Empirical(self.record.margins.rows_for), formula)
        except NotKept:
            return support
        if np.all(other.unseen >= support.unseen):
            return support
        own = measure_support(self.derivation, self.grid, self._model_steps(()), self.network)
        unseen = np.minimum(support.unseen, np.maximum(other.unseen, own.unseen))
        return Support(unseen, (*other.contexts, *own.contexts)[: len(support.contexts)], support.structural)


def model_support(model: Model, grid: Grid) -> Support:
    """The support of one term. A model that is given as the truth needs none."""
    return NO_DATA if model.fitted is None else _SupportOfTerm(model, grid).best()
