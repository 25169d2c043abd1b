"""The count tables that a fitted model keeps, to judge the support of any later query."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causal_pp import defaults
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import Support
from causal_pp.answers.support import DrawingPlan, measure_support, support_from_rows
from causal_pp.identification.counterfactual_graph import SUMMED, Symbol
from causal_pp.identification.empirical import Empirical
from causal_pp.identification.estimand import Derivation
from causal_pp.identification.graph import Graph
from causal_pp.identification.identify import Component
from causal_pp.inference.contraction.beam import BeamStep
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Counts, flat_index
from causal_pp.inference.network import Network


class _TooLong(Exception):
    """No kept table shows these variables together."""


@dataclass(frozen=True, eq=False)
class Margins:
    """For each variable, the counts of itself with its context.

    The context is its effective parents, where they have no more combinations than the data have
    rows. Where they are longer than that, it is just its observed parents.
    """

    tables: Mapping[str, Counts]
    long: frozenset[str]

    @classmethod
    def count(cls, graph: Graph, rows_of: Callable[[str], Counts], total: float) -> Margins:
        """Count them from each variable's district's rows."""
        tables, long = {}, set()
        for district in graph.districts(graph.parents):
            for name, context in graph.effective_parents(district).items():
                rows = rows_of(name)
                if len(context) > len(graph.parents[name]) and volume(context, rows.sizes) > max(
                    total, defaults.ALWAYS_SHORT
                ):
                    context = graph.ordered(graph.parents[name])
                    long.add(name)
                tables[name] = rows.distinct([*context, name])
        return cls(tables, frozenset(long))

    @cached_property
    def _showing(self) -> dict[str, list[Counts]]:
        showing: dict[str, list[Counts]] = {name: [] for name in self.tables}
        for table in self.tables.values():
            for name in table.columns:
                showing[name].append(table)
        return showing

    def describe(self, rows: Counts) -> bool:
        """Whether these are the margins of those rows."""
        return all(
            np.array_equal(own.weights, rows.distinct(list(own.columns)).weights) for own in self.tables.values()
        )

    def rows_for(self, variables: Sequence[str]) -> Counts:
        """The counts of the rows that show all these variables."""
        for table in self._showing[variables[-1]]:
            if all(name in table.columns for name in variables):
                return table.complete(variables)
        raise _TooLong


def _add_families(recipe: DrawingPlan, component: Component, network: Network, margins: Margins) -> None:
    """Draw a component from the model's own tables, at the parents' values that some row shows."""
    members = [node.variable for node in component.nodes]
    hidden = [name for name in network.parents if name not in margins.tables]
    latents = Graph.directed(network.parents).ancestors(members, set(hidden)).difference(members)
    shared = {name: values[0] for name, values in component.values.items()}
    shared |= {name: Symbol(name, SUMMED, "") for name in latents}
    uses = [(name, shared) for name in hidden if name in latents]
    uses += [
        (n.variable, shared | {symbol.variable: symbol for symbol in (*n.parents, n.value)}) for n in component.nodes
    ]
    for name, atoms in uses:
        family, table = (*network.parents[name], name), network.cpds[name].dense()[0]
        codes = np.indices(table.shape).reshape(table.ndim, -1)
        shown = [place for place, parent in enumerate(family[:-1]) if parent in margins.tables]
        keep = np.ones(table.size, dtype=bool)
        if name in members and shown:
            seen = margins.rows_for([*(family[place] for place in shown), name]).dense(
                [family[place] for place in shown]
            )
            keep = seen.ravel()[flat_index([(codes[place], table.shape[place]) for place in shown], table.size)] > 0
        columns = {atoms[v]: (codes[place, keep], table.shape[place]) for place, v in enumerate(family)}
        recipe.steps.append(
            BeamStep((atoms[name],), tuple(atoms[v] for v in family[:-1]), columns, table.ravel()[keep])
        )


def _component_support(derivation: Derivation, grid: Grid, network: Network, margins: Margins) -> Support:
    """Judge each component by its estimand's contexts, or by the model's where those are too long."""
    recipe, structural = DrawingPlan(Empirical(margins.rows_for)), False
    for component in derivation.numerator.components:
        before = len(recipe.steps)
        try:
            # Under a coupling there may be no formula at all, and a huge one is not worth building.
            if (
                not component.identified
                or len(margins.long & component.factor.levels[0][0]) > defaults.MOST_LONG_CONTEXTS
            ):
                raise _TooLong
            recipe.add_component(component)
        except _TooLong:
            del recipe.steps[before:]
            _add_families(recipe, component, network, margins)
            structural = structural or component.identified
    return measure_support(derivation, grid, recipe, structural)


def model_support(derivation: Derivation, grid: Grid, network: Network, margins: Margins) -> Support:
    """The support of a term.

    A model obeys every formula for it, so a better supported one counts. But no formula makes up
    for the weight that the model itself puts on parents' values without rows.
    """
    support = _component_support(derivation, grid, network, margins)
    if support.unseen.max() <= defaults.MOST_UNSEEN or derivation.known_formula is None:
        return support
    try:
        other = support_from_rows(derivation, grid, Empirical(margins.rows_for), derivation.known_formula)
    except _TooLong:
        return support
    recipe = DrawingPlan(Empirical(margins.rows_for))
    for component in derivation.numerator.components:
        _add_families(recipe, component, network, margins)
    own = measure_support(derivation, grid, recipe)
    unseen = np.minimum(support.unseen, np.maximum(other.unseen, own.unseen))
    return Support(unseen, (*other.contexts, *own.contexts)[: len(support.contexts)], support.structural)
