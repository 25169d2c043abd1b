"""Queries on mechanisms with too many contexts to sum over.

The variables that a query neither sets nor changes keep their natural joint distribution. The study's
own rows are a sample of that, so the query is answered exactly for each row, and averaged. This is the
printed formula's sum over the covariates. Where cells are missing, or the user states a covariate's
table, the model's samples stand in.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from causal_pp import defaults
from causal_pp.answers.margins import NotKept
from causal_pp.identification.counterfactual_graph import SUMMED, CounterfactualGraph, Symbol, WorldNode
from causal_pp.inference.contraction import dense
from causal_pp.inference.counts import Array
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd, all_contexts
from causal_pp.model.model import Model

UNIT = Symbol("", SUMMED, "")  # Which unit of the population it is.


def natural_symbols(nodes: Sequence[WorldNode], model: Model) -> set[Symbol]:
    """The unstated values that depend on no stated one, and on no fitted latent."""
    natural: set[Symbol] = set()
    for node in nodes:
        is_shown = node.variable in model.domains or node.variable in model.untruncated.copies
        if is_shown and node.value.kind == SUMMED and natural.issuperset(node.parents):
            natural.add(node.value)
    return natural


@dataclass(frozen=True, eq=False)
class Population:
    """Units, as a column for each natural symbol, and how many observations each stands for."""

    columns: Mapping[Symbol, Array]
    counts: Array
    is_sampled: bool

    def part(self, units: slice) -> Population:
        """Some of the units."""
        return Population(
            {symbol: codes[units] for symbol, codes in self.columns.items()}, self.counts[units], self.is_sampled
        )

    def unbound(self, copies: Sequence[WorldNode]) -> list[int]:
        """The positions of a variable's parents that the unit does not decide alike for all its copies."""
        return [
            place
            for place, parent in enumerate(copies[0].parents)
            if parent not in self.columns or any(node.parents[place] != parent for node in copies)
        ]

    def remaining(self, graph: CounterfactualGraph) -> Iterator[tuple[str, list[WorldNode]]]:
        """Each variable with those of its nodes that the unit does not decide."""
        for name, copies in graph.copies():
            if any(node.value not in self.columns for node in copies):
                yield name, copies

    def _by_unit(self, cpd: Cpd, node: WorldNode, unbound: Sequence[int]) -> DenseCpd:
        """A CPD whose parents are the unit and the unbound ones."""
        sizes = [cpd.shape[place] for place in unbound]
        units, contexts = len(self.counts), math.prod(sizes)
        columns = {place: np.tile(states, units) for place, states in zip(unbound, all_contexts(sizes), strict=True)}
        for place, parent in enumerate(node.parents):
            if place not in columns:
                columns[place] = np.repeat(self.columns[parent], contexts)
        probabilities, positions = cpd.look_up([columns[place] for place in sorted(columns)], units * contexts)
        return DenseCpd(probabilities.take(positions, axis=1).reshape(cpd.lanes, units, *sizes, -1))

    def condition(
        self, graph: CounterfactualGraph, cpds: Mapping[str, Cpd], sizes: Mapping[str, int]
    ) -> tuple[CounterfactualGraph, dict[str, Cpd], list[dense.Factor]]:
        """The graph with the unit in place of the natural values, its CPDs, and factors for those that stay in it."""
        nodes, own = [], {}
        staying: set[Symbol] = set()
        for name, copies in self.remaining(graph):
            unbound = self.unbound(copies)
            own[name] = cpds[name]
            if len(unbound) < len(copies[0].parents):
                own[name] = self._by_unit(cpds[name], copies[0], unbound)
                copies = [node._replace(parents=(UNIT, *(node.parents[place] for place in unbound))) for node in copies]
            for node in copies:
                staying.update(symbol for symbol in node.parents if symbol in self.columns)
            nodes += [node for node in copies if node.value not in self.columns]
        staying.update(symbol for pair in graph.equalities for symbol in pair if symbol in self.columns)
        factors = []
        for symbol in sorted(staying):
            indicators = self.columns[symbol][:, None] == np.arange(sizes[symbol.variable])
            factors.append(dense.Factor((UNIT, symbol), indicators[None].astype(np.float64)))
        return replace(graph, nodes=tuple(nodes)), own, factors


def _needs_units(model: Model, name: str) -> bool:
    """Whether a variable's table is too large to write out, or needs dependent covariates that are thinly seen."""
    cpd = model.untruncated.cpds[name]
    if isinstance(cpd, DenseCpd):
        return False
    if math.prod(cpd.shape) > defaults.CELLS_WORTH_WRITING_OUT:
        return True
    return not set(model.joined_covariates).isdisjoint(model.untruncated.parents[name])


def population_for(graph: CounterfactualGraph, model: Model) -> Population | None:
    """The units on which to evaluate a term's graph, or None if its tables can be summed whole."""
    network = model.untruncated
    if model.fitted is None or not any(_needs_units(model, node.variable) for node in graph.nodes):
        return None
    natural = natural_symbols(graph.nodes, model)
    for _, copies in graph.copies():
        # Under a coupling, a variable's natural value and its value in another world are drawn together.
        if len(copies) > 1 and any(node.value in natural for node in copies):
            twins = {node.value for node in copies}
            natural = natural_symbols([n for n in graph.nodes if n.value in natural - twins], model)
    if not natural:
        return None
    originals = {symbol: network.copies.get(symbol.variable, symbol.variable) for symbol in sorted(natural)}
    names = model.diagram.graph.ordered(set(originals.values()))
    with contextlib.suppress(NotKept):
        rows = model.fitted.margins.showing(names)
        if rows.incomplete.isdisjoint(names) and model.fitted.stated.keys().isdisjoint(names):
            rows = rows.distinct(names)
            return Population({symbol: rows.columns[name] for symbol, name in originals.items()}, rows.weights, False)
    observations = model.fitted.diagnostics.observations
    units = int(np.clip(defaults.UNITS_PER_OBSERVATION * observations, *defaults.SAMPLED_POPULATION))
    drawn = network.ancestral([symbol.variable for symbol in natural]).sample(units, np.random.default_rng(0))
    return Population(
        {symbol: drawn[symbol.variable] for symbol in originals}, np.full(units, observations / units), True
    )
