"""Evaluate a query's worlds on a model's tables: by exact elimination, or by sampling if too wide."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal_pp import defaults
from causal_pp.answers.cells import Grid, equality_factors, fixed_states
from causal_pp.identification.counterfactual_graph import FIXED, CounterfactualGraph, WorldNode, Worlds
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array, flat_index
from causal_pp.inference.errors import CausalError, TooLargeError
from causal_pp.inference.network import draw_states
from causal_pp.model.coupling import coupled_factor


def copies_of(network: CounterfactualGraph) -> Iterator[tuple[str, list[WorldNode]]]:
    """Each variable with its nodes, one for each world in which it differs."""
    return ((name, list(nodes)) for name, nodes in itertools.groupby(network.nodes, lambda node: node.variable))


def is_deterministic(table: Array) -> bool:
    """Whether the parents decide the variable, so that its table fixes its counterfactuals."""
    return bool(np.all((table == 0) | (table == 1)))


@dataclass(frozen=True)
class Fraction:
    """For each lane, a term's numerator and denominator, on one scale for all lanes."""

    numerator: Array
    denominator: Array
    sampled: bool = False

    def mixed(self, weights: Array) -> Array:
        """The mixture's probabilities, with a lane axis of length 1. Conditionals are formed after mixing."""
        parts = (self.numerator, self.denominator)
        return _ratio(
            *(
                p if len(p) == 1 else np.tensordot(np.resize(weights, len(p)), p, 1)[None] * len(weights) / len(p)
                for p in parts
            )
        )

    def estimate(self, grid: Grid, weights: Array) -> tuple[Array, Array | None]:
        """The mixture's value over the answer's axes, and its standard error if it was sampled."""
        value = grid.to_answer(self.mixed(weights))[0]
        if not self.sampled:
            return value, None
        each = grid.to_answer(self.each())
        return value, np.where(np.isnan(each), value, each).std(0, ddof=1) / np.sqrt(len(each))

    def each(self) -> Array:
        """Each lane's own probabilities."""
        return _ratio(self.numerator, self.denominator)


def _ratio(numerator: Array, denominator: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator > 0, numerator / denominator, np.nan).clip(0, 1)


class Evaluator:
    """One term's worlds, ready to be evaluated on any (lane, parents..., variable) tables."""

    def __init__(self, worlds: Worlds, grid: Grid, coupling: str | None) -> None:
        self.grid, self.coupling = grid, coupling
        self.fixed = fixed_states(worlds, grid.domains)
        self.networks = [worlds.numerator(), *([worlds.denominator()] if worlds.conditions else [])]
        self.variables = list(dict.fromkeys(node.variable for node in self.networks[0].nodes))

    def _factors(self, network: CounterfactualGraph, tables: Mapping[str, Array]) -> list[dense.Factor]:
        factors = equality_factors(network.equalities, self.fixed, self.grid.domains)
        for name, nodes in copies_of(network):
            own = [dense.restricted((*node.parents, node.value), tables[name], self.fixed) for node in nodes]
            if len(nodes) > 1 and self.coupling and not is_deterministic(tables[name]):
                own = [coupled_factor(self.coupling, nodes, tables[name], self.fixed)]
            factors += own
        return factors

    def _exact(self, tables: Mapping[str, Array]) -> Fraction:
        parts = [dense.contract_scaled(self._factors(network, tables), self.grid.symbols) for network in self.networks]
        peak = parts[-1][1].max() if len(parts) > 1 else 0.0
        scaled = [values * np.exp(scale - peak).reshape(-1, *[1] * len(self.grid.symbols)) for values, scale in parts]
        return Fraction(scaled[0], scaled[1] if len(scaled) > 1 else np.ones([1] * scaled[0].ndim))

    def _weighted_tally(
        self, network: CounterfactualGraph, tables: Mapping[str, Array], lane: int, length: int
    ) -> Array:
        """Likelihood weighting: fixed values weigh the particles, and free ones are drawn and counted."""
        rng, sizes = np.random.default_rng(lane), self.grid.sizes
        values: dict[Any, Array] = {symbol: np.full(length, state) for symbol, state in self.fixed.items()}
        drawn = {node.value for node in network.nodes}
        chosen = [symbol for symbol in sizes if symbol not in drawn]
        cells = np.unravel_index(np.arange(length) % volume(chosen, sizes), [1, *(sizes[s] for s in chosen)])
        values |= dict(zip(chosen, cells[1:], strict=True))
        weights = np.full(length, volume(chosen, sizes) / length)
        for node in network.nodes:
            table = tables[node.variable][lane % len(tables[node.variable])]
            rows = flat_index(list(zip((values[parent] for parent in node.parents), table.shape, strict=False)), length)
            flat = table.reshape(-1, table.shape[-1])
            if node.value.kind == FIXED:
                weights = weights * flat[rows, values[node.value]]
            else:
                values[node.value] = draw_states(flat, rows, rng.random(length))
        for a, b in network.equalities:
            weights = weights * (values[a] == values[b])
        index = flat_index([(values[symbol], size) for symbol, size in sizes.items()], length)
        return np.bincount(index, weights, minlength=volume(sizes, sizes)).reshape(list(sizes.values()))

    def _sampled(self, tables: Mapping[str, Array], reason: TooLargeError) -> Fraction:
        lanes = max(defaults.REPLICATES, *(len(tables[name]) for name in self.variables))
        cells = volume(self.grid.symbols, self.grid.sizes)
        length = min(defaults.SAMPLED_QUERY_CELLS // (lanes * len(self.networks[0].nodes)), 50_000) // cells * cells
        has_twins = len(self.variables) < len(self.networks[0].nodes)
        if length < 20 * cells or (has_twins and self.coupling):
            raise reason
        parts = [
            np.array([self._weighted_tally(n, tables, lane, length) for lane in range(lanes)]) for n in self.networks
        ]
        if not parts[-1].sum(0).all() and len(parts) > 1:
            raise CausalError(
                f"{self.grid.term} is too wide for exact elimination, and its conditions too rare for sampling."
            )
        return Fraction(parts[0], parts[1] if len(parts) > 1 else np.ones([1] * parts[0].ndim), sampled=True)

    def masses(self, tables: Mapping[str, Array]) -> Fraction:
        """The term's numerator and denominator in every lane."""
        try:
            return self._exact(tables)
        except TooLargeError as reason:
            return self._sampled(tables, reason)
