"""The cross-check's other routes to one term: Pyro's samples, and FiniteID's evaluator and sampler.

An identifiable term's network has each variable once, so all of them work on its nodes. A free
treatment is drawn uniformly, as in a randomised trial.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from causal_pp import defaults, limits
from causal_pp.answers.cells import Grid, fixed_states
from causal_pp.answers.support import own_outcomes
from causal_pp.identification.counterfactual_graph import Symbol, idc, parallel_worlds
from causal_pp.identification.estimand import Derivation
from causal_pp.identification.finite_id import Table, build_tables
from causal_pp.identification.graph import Graph
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array, Counts, flat_index
from causal_pp.inference.errors import CausalError, TooLargeError
from causal_pp.inference.network import Network, draw_states

Drawn = dict[Any, Array]


class Simulation:
    """One term of a query, on a model's network and on FiniteID's tables from the rows."""

    def __init__(self, derivation: Derivation, grid: Grid, model: Network, rows: Counts, seed: int) -> None:
        self.derivation, self.grid, self.model, self.rows, self.seed = derivation, grid, model, rows, seed
        worlds, self.network = derivation.worlds, derivation.numerator.network
        self.fixed, self.outcomes = fixed_states(worlds, grid.domains), own_outcomes(derivation)
        self.ranging = len(self.outcomes) == len(worlds.outcomes)
        if self.network.equalities or not self.network.nodes or (worlds.conditions and not self.ranging):
            raise CausalError("the query's own statements settle part of it")
        self.values = [node.value for node in self.network.nodes]
        self.held = {s: state for s, state in self.fixed.items() if not (self.ranging and s in self.outcomes)}
        self.roots = [symbol for symbol in grid.symbols if symbol not in self.values]
        self.axes = [*grid.symbols, *(s for s in self.outcomes if self.ranging and s not in grid.symbols)]
        self.length = int(
            np.clip(
                defaults.CROSS_CHECK_VALUES // len(self.values),
                defaults.FEWEST_CROSS_CHECK_SAMPLES,
                defaults.MOST_CROSS_CHECK_SAMPLES,
            )
        )

    def _size(self, symbol: Symbol) -> int:
        return len(self.grid.domains[symbol.variable])

    def _at_outcomes(self, table: Array) -> Array:
        return dense.aligned(dense.restricted(self.axes, table[None], self.fixed), self.grid.symbols)

    def _normalised(self, joint: Array) -> tuple[Array, Array]:
        total = joint.sum(tuple(self.axes.index(symbol) for symbol in self.outcomes), keepdims=True)
        total = np.broadcast_to(total, joint.shape)
        return np.where(total > 0, joint / np.maximum(total, 1e-300), np.nan), total

    def _frequencies(self, drawn: Drawn) -> tuple[Array, Array]:
        """The term's value in some samples, and how many samples each cell rests on."""
        meets = np.all(
            [np.ones(self.length, dtype=bool), *(drawn[s] == k for s, k in self.held.items() if s in self.values)],
            axis=0,
        )
        sizes = {symbol: self._size(symbol) for symbol in self.axes}
        cells = flat_index([(drawn[symbol], size) for symbol, size in sizes.items()], self.length)
        joint = np.bincount(cells, meets, minlength=volume(sizes, sizes)).reshape(list(sizes.values()))
        each = np.full(joint.shape, self.length / volume(self.roots, sizes))
        shares, totals = self._normalised(joint) if self.ranging else (joint / each, each)
        samples = self._at_outcomes(totals)
        if self.grid.term.mean:
            samples = samples.max(1 + self.grid.symbols.index(self.grid.outcomes[0]))
        shown = [s for s in self.grid.symbols if not (self.grid.term.mean and s == self.grid.outcomes[0])]
        return self.grid.to_answer(self._at_outcomes(shares))[0], self.grid.spread(samples, shown)[0]

    @cached_property
    def truncated(self) -> Network:
        """The model's truncated, pruned network, with a uniform root for each free treatment."""
        graph = Graph.directed(self.model.parents)
        nodes = idc(graph, parallel_worlds(graph, self.grid.term)).numerator().nodes
        parents: dict[str, tuple[str, ...]] = {repr(root): () for root in self.roots}
        tables = {repr(root): np.full((1, self._size(root)), 1 / self._size(root)) for root in self.roots}
        for node in nodes:
            factor = dense.restricted((*node.parents, None), self.model.tables[node.variable], self.held)
            parents[repr(node.value)], tables[repr(node.value)] = tuple(map(repr, factor.axes[:-1])), factor.values
        return Network(parents, tables, self.model.weights)

    def pyro_samples(self) -> tuple[Array, Array]:
        """Frequencies in forward samples of the truncated Pyro program."""
        import pyro

        from causal_pp.model.pyro_program import isolated, make_program

        program = make_program(self.truncated)
        with isolated(self.seed), pyro.poutine.block(), pyro.plate("rows", self.length):
            sites = program()
        drawn = {symbol: sites[repr(symbol)].numpy() for symbol in self.values if repr(symbol) in sites}
        return self._frequencies(drawn | {root: sites[repr(root)].numpy() for root in self.roots})

    @cached_property
    def _tables(self) -> dict[Symbol, tuple[Table, Mapping[Any, Any]]]:
        parts = self.derivation.numerator.components
        if max(len(component.factor.levels[0][0]) for component in parts) > limits.CROSS_CHECK_DISTRICT:
            raise TooLargeError(f"a district has over {limits.CROSS_CHECK_DISTRICT} variables")
        tables = build_tables(self.derivation.diagram.graph, [c.factor.members for c in parts], self.rows, {})
        bindings = {name: component.binding for component in parts for name in component.factor.members}
        return {symbol: (tables[symbol.variable], bindings[symbol.variable]) for symbol in self.values}

    def evaluator(self) -> Array:
        """The term by exact elimination on FiniteID's tables."""
        factors = []
        for symbol, (table, binding) in self._tables.items():
            factors.append(
                dense.restricted((*(binding[name] for name in table.contexts), symbol), table.dense(), self.held)
            )
        if dense.plan(factors, self.axes).work > 1e8:
            raise TooLargeError("elimination on its tables is too wide")
        joint = np.broadcast_to(dense.contract(factors, self.axes)[0], [self._size(symbol) for symbol in self.axes])
        return self.grid.to_answer(self._at_outcomes(self._normalised(joint)[0] if self.ranging else joint))[0]

    @cached_property
    def _table_samples(self) -> tuple[Drawn, Array]:
        rng, logs = np.random.default_rng(self.seed), np.zeros(self.length)
        drawn: Drawn = {root: rng.integers(self._size(root), size=self.length) for root in self.roots}
        seen = ChainMap({symbol: np.full(self.length, state) for symbol, state in self.held.items()}, drawn)
        for symbol, (table, binding) in self._tables.items():
            rows = table.rows({name: seen[binding[name]] for name in table.contexts}, self.length)
            drawn[symbol] = draw_states(table.probabilities[0], rows, rng.random(self.length))
            logs += np.log(table.probabilities[0, rows, drawn[symbol]])
        return drawn, logs - np.log(volume(self.roots, self.grid.sizes))

    def sampler(self) -> tuple[Array, Array]:
        """Frequencies in samples of FiniteID's tables."""
        return self._frequencies(self._table_samples[0])

    def total_variation(self) -> tuple[float, float]:
        """The distance between the two joint distributions, and its standard error.

        It is the mean of max(0, 1 - Q(v) / P(v)) over samples v of P (the paper's Theorem C.6).
        """
        if self.held.keys() & self.values:
            raise CausalError("the query holds some of the joint's variables at a value")
        drawn, logs = self._table_samples
        columns = {repr(symbol): codes[: defaults.SAMPLES_FOR_DISTANCE] for symbol, codes in drawn.items()}
        rows = Counts(columns, self.truncated.sizes, np.ones(defaults.SAMPLES_FOR_DISTANCE))
        gaps = -np.expm1((self.truncated.log_prob(rows) - logs[: defaults.SAMPLES_FOR_DISTANCE]).clip(max=0))
        return float(gaps.mean()), float(gaps.std() / np.sqrt(len(gaps)))
