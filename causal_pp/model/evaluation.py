"""Evaluate a query's worlds on a model's tables: by exact elimination, or by sampling if too wide."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal_pp import defaults, limits, tuning
from causal_pp.answers.cells import Grid, equality_factors, fixed_states
from causal_pp.identification.counterfactual_graph import FIXED, CounterfactualGraph, WorldNode, Worlds
from causal_pp.identification.expression import Atom
from causal_pp.inference.bootstrap import redrawn_counts
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array, flat_index
from causal_pp.inference.errors import CausalError, TooLargeError
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd
from causal_pp.inference.network import Network
from causal_pp.model.coupling import coupled_factor
from causal_pp.model.population import UNIT, Population


@dataclass(frozen=True)
class Fraction:
    """For each lane, a term's numerator and denominator, on one scale for all lanes."""

    numerator: Array
    denominator: Array
    sampled: bool = False

    @classmethod
    def of(cls, parts: Sequence[Array], sampled: bool = False) -> Fraction:
        """From a numerator, and a denominator if the term has conditions."""
        denominator = parts[1] if len(parts) > 1 else np.ones([1] * parts[0].ndim)
        return cls(parts[0], denominator, sampled)

    @classmethod
    def total(cls, parts: Sequence[Fraction]) -> Fraction:
        """The sum of numerators over the sum of denominators."""
        return cls(np.sum([part.numerator for part in parts], 0), np.sum([part.denominator for part in parts], 0))

    def mixed(self, weights: Array) -> Array:
        """The mixture's probabilities, with a lane axis of length 1. Conditionals are formed after mixing."""

        def mix(lanes: Array) -> Array:
            if len(lanes) == 1:
                return lanes
            # A sampled query may run each member several times.
            return np.tensordot(np.resize(weights, len(lanes)), lanes, 1)[None] * len(weights) / len(lanes)

        return _ratio(mix(self.numerator), mix(self.denominator))

    def estimate(self, grid: Grid, weights: Array) -> tuple[Array, Array | None]:
        """The mixture's value over the answer's axes, and its standard error if it was sampled."""
        value = grid.to_answer(self.mixed(weights))[0]
        if not self.sampled:
            return value, None
        return value, standard_error(grid.to_answer(self.each()), value)

    def each(self) -> Array:
        """Each lane's own probabilities."""
        return _ratio(self.numerator, self.denominator)


def standard_error(replicates: Array, value: Array) -> Array:
    """That of a value which pools (replicate, *answer) ones. A replicate that is undefined counts as the value."""
    return np.where(np.isnan(replicates), value, replicates).std(0, ddof=1) / np.sqrt(len(replicates))


def _ratio(numerator: Array, denominator: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator > 0, numerator / denominator, np.nan).clip(0, 1)


def factors_of(
    graph: CounterfactualGraph, cpds: Mapping[str, Cpd], fixed: Mapping[Atom, int], coupling: str | None = None
) -> list[dense.Factor]:
    """A factor over symbols for each node, or one for all the copies of a variable that the coupling joins."""
    factors = []
    for name, copies in graph.copies():
        table = cpds[name].dense()
        if len(copies) > 1 and coupling and not cpds[name].is_function:
            factors.append(coupled_factor(coupling, copies, table, fixed))
        else:
            factors += [dense.restricted((*node.parents, node.value), table, fixed) for node in copies]
    return factors


def as_network(nodes: Sequence[WorldNode], cpds: Mapping[str, Cpd]) -> Network:
    """Nodes as a network whose variables are their symbols. Other symbols are inputs, which a caller must hold."""
    parents: dict[Any, Any] = {node.value: node.parents for node in nodes}
    own: dict[Any, Cpd] = {node.value: cpds[node.variable] for node in nodes}
    return Network(parents, own)


def _one_lane(cpd: Cpd, lane: int) -> Cpd:
    lane %= cpd.lanes
    return cpd.in_lanes(slice(lane, lane + 1))


class Evaluator:
    """One term's worlds, ready to be evaluated on any CPDs of their variables."""

    def __init__(self, worlds: Worlds, grid: Grid, coupling: str | None) -> None:
        self.grid = grid
        self.coupling = coupling
        self.fixed = fixed_states(worlds, grid.domains)
        self.graphs = [worlds.numerator()]
        if worlds.conditions:
            self.graphs.append(worlds.denominator())
        self.variables = list(dict.fromkeys(node.variable for node in self.graphs[0].nodes))

    def _exact(self, cpds: Mapping[str, Cpd]) -> Fraction:
        parts = []
        for graph in self.graphs:
            factors = equality_factors(graph.equalities, self.fixed, self.grid.domains)
            factors += factors_of(graph, cpds, self.fixed, self.coupling)
            parts.append(dense.contract_scaled(factors, self.grid.symbols))
        peak = parts[1][1].max() if len(parts) > 1 else 0.0
        lanes_first = (-1, *[1] * len(self.grid.symbols))
        return Fraction.of([values * np.exp(scale - peak).reshape(lanes_first) for values, scale in parts])

    def _weighted_tally(self, graph: CounterfactualGraph, cpds: Mapping[str, Cpd], seed: int, length: int) -> Array:
        """Likelihood weighting: fixed values weigh the particles, and free ones are drawn and counted."""
        sizes = self.grid.sizes
        held: dict[Any, Array] = {symbol: np.full(length, state) for symbol, state in self.fixed.items()}
        drawn = {node.value for node in graph.nodes}
        treatments = [symbol for symbol in sizes if symbol not in drawn]
        arms = volume(treatments, sizes)
        _, *states = np.unravel_index(np.arange(length) % arms, [1, *(sizes[symbol] for symbol in treatments)])
        held |= dict(zip(treatments, states, strict=True))
        values: dict[Any, Array] = as_network(graph.nodes, cpds).sample(length, np.random.default_rng(seed), held)
        weights = np.full(length, arms / length)
        for node in graph.nodes:
            if node.value.kind == FIXED:
                parents = [values[parent] for parent in node.parents]
                weights *= np.exp(cpds[node.variable].log_prob(parents, values[node.value])[:, 0])
        for first, second in graph.equalities:
            weights[values[first] != values[second]] = 0
        cells = flat_index([(values[symbol], size) for symbol, size in sizes.items()], length)
        return np.bincount(cells, weights, minlength=volume(sizes, sizes)).reshape(list(sizes.values()))

    def _sampled(self, cpds: Mapping[str, Cpd], reason: TooLargeError) -> Fraction:
        lanes = max(defaults.REPLICATES, *(cpds[name].lanes for name in self.variables))
        cells, nodes = volume(self.grid.symbols, self.grid.sizes), len(self.graphs[0].nodes)
        length = min(defaults.SAMPLED_QUERY_CELLS // (lanes * nodes), defaults.MOST_PARTICLES) // cells * cells
        has_twins = len(self.variables) < nodes
        if length < defaults.FEWEST_PARTICLES_PER_CELL * cells or (has_twins and self.coupling):
            raise reason
        tallies = []
        for lane in range(lanes):
            own = {name: _one_lane(cpds[name], lane) for name in self.variables}
            tallies.append([self._weighted_tally(graph, own, lane, length) for graph in self.graphs])
        parts = list(np.swapaxes(tallies, 0, 1))
        if len(parts) > 1 and not parts[1].sum(0).all():
            raise CausalError(
                f"{self.grid.term} is too wide for exact elimination, and its conditions too rare for sampling."
            )
        return Fraction.of(parts, sampled=True)

    def _on_part(
        self, part: Population, cpds: Mapping[str, Cpd], sizes: Mapping[str, int], weights: Array
    ) -> list[Array]:
        """The numerator and the denominator, summed over some units with these (lane, unit) weights."""
        sums = []
        for whole in self.graphs:
            graph, own, factors = part.condition(whole, cpds, sizes)
            factors += equality_factors(graph.equalities, self.fixed, self.grid.domains)
            factors += factors_of(graph, own, self.fixed, self.coupling)
            sums.append(dense.contract([dense.Factor((UNIT,), weights), *factors], self.grid.symbols))
        if len(sums) == 1:
            sums.append(weights.sum(1).reshape(-1, *[1] * len(self.grid.symbols)))
        return sums

    def on_population(
        self, population: Population, cpds: Mapping[str, Cpd], sizes: Mapping[str, int], draws: int = 0
    ) -> list[Fraction]:
        """The term's fractions in parts of a population, which add up to the whole. Draws also reweigh the units."""
        cells = 1
        for name, copies in population.remaining(self.graphs[0]):
            contexts = math.prod(cpds[name].shape[place] for place in population.unbound(copies))
            if contexts > limits.CONTEXTS_PER_UNIT and not isinstance(cpds[name], DenseCpd):
                raise TooLargeError(f"{name} has too many parents that {self.grid.term} sets or changes.")
            cells = max(cells, contexts * cpds[name].shape[-1] * max(cpds[name].lanes, draws))
        units = len(population.counts)
        stride = max(tuning.VALUES_PER_PART // cells, 1)
        if population.is_sampled and not draws:
            stride = min(stride, math.ceil(units / defaults.REPLICATES))
        rng, fractions = np.random.default_rng(0), []  # The same weights for every term, so that draws stay paired.
        for first in range(0, units, stride):
            part = population.part(slice(first, first + stride))
            weights = redrawn_counts(part.counts, draws, rng).T if draws else part.counts[None]
            fractions.append(Fraction.of(self._on_part(part, cpds, sizes, weights)))
        return fractions

    def fraction(self, cpds: Mapping[str, Cpd]) -> Fraction:
        """The term's numerator and denominator in every lane."""
        try:
            return self._exact(cpds)
        except TooLargeError as reason:
            return self._sampled(cpds, reason)
