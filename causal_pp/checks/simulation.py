"""The cross-check's other routes to one term: Pyro's samples, and FiniteID's evaluator and sampler.

An identifiable term's network has each variable once, so all of them work on its nodes. A free
treatment is drawn uniformly, as in a randomised trial.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from causal_pp import defaults, limits
from causal_pp.answers.cells import Grid, fixed_states
from causal_pp.answers.support import own_outcomes
from causal_pp.identification.conditional import idc
from causal_pp.identification.counterfactual_graph import CounterfactualGraph, Symbol, WorldNode, parallel_worlds
from causal_pp.identification.estimand import Derivation
from causal_pp.identification.expression import variable_of
from causal_pp.identification.finite_id import finite_id
from causal_pp.identification.graph import Graph
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array, Counts, flat_index
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd, point_mass
from causal_pp.inference.network import Network
from causal_pp.model.evaluation import factors_of

Drawn = dict[Any, Array]


class OutOfReach(Exception):
    """An estimator cannot check this term. The message says why, as a clause."""


class Simulation:
    """One term of a query, on a model's network and on FiniteID's tables from the rows."""

    def __init__(self, derivation: Derivation, grid: Grid, model: Network, rows: Counts, seed: int) -> None:
        self.derivation, self.grid, self.model, self.rows, self.seed = derivation, grid, model, rows, seed
        worlds, self.network = derivation.worlds, derivation.numerator.network
        self.fixed, self.outcomes = fixed_states(worlds, grid.domains), own_outcomes(derivation)
        self.ranging = len(self.outcomes) == len(worlds.outcomes)
        if self.network.equalities or not self.network.nodes or (worlds.conditions and not self.ranging):
            raise OutOfReach("the query's own statements settle part of it")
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

    def _randomised(self, nodes: Sequence[WorldNode], cpds: Mapping[str, Cpd], weights: Array) -> Network:
        """Nodes as a network of their own: a held value is a constant root, and a free treatment a uniform one."""
        parents: dict[str, tuple[str, ...]] = {}
        own: dict[str, Cpd] = {}
        for root in self.roots:
            parents[repr(root)] = ()
            own[repr(root)] = DenseCpd(np.full((1, self._size(root)), 1 / self._size(root)))
        for symbol, state in self.held.items():
            parents[f"held {symbol!r}"] = ()
            own[f"held {symbol!r}"] = point_mass(state, len(self.grid.domains[variable_of(symbol)]))
        for node in nodes:
            parents[repr(node.value)] = tuple(f"held {s!r}" if s in self.held else repr(s) for s in node.parents)
            own[repr(node.value)] = cpds[node.variable]
        return Network(parents, own, weights)

    def _by_symbol(self, columns: Mapping[str, Any]) -> Drawn:
        symbols = (*self.roots, *self.values)
        return {symbol: np.asarray(columns[repr(symbol)]) for symbol in symbols if repr(symbol) in columns}

    @cached_property
    def truncated(self) -> Network:
        """The model's truncated, pruned network."""
        graph = Graph.directed(self.model.parents)
        nodes = idc(graph, parallel_worlds(graph, self.grid.term)).numerator().nodes
        return self._randomised(nodes, self.model.cpds, self.model.weights)

    def pyro_samples(self) -> tuple[Array, Array]:
        """Frequencies in forward samples of the truncated Pyro program."""
        import pyro

        from causal_pp.model.pyro_program import isolated, make_program

        program = make_program(self.truncated)
        with isolated(self.seed), pyro.poutine.block(), pyro.plate("rows", self.length):
            sites = program()
        return self._frequencies(self._by_symbol(sites))

    @cached_property
    def _finite_id(self) -> tuple[CounterfactualGraph, Mapping[str, Cpd]]:
        """FiniteID's tables, and the term's nodes with the parents that those tables have."""
        parts = self.derivation.numerator.components
        if max(len(component.factor.levels[0][0]) for component in parts) > limits.CROSS_CHECK_DISTRICT:
            raise OutOfReach(f"a district has over {limits.CROSS_CHECK_DISTRICT} variables")
        tables = finite_id(self.derivation.diagram.graph, [part.factor.members for part in parts], self.rows, {})
        bindings: dict[str, Any] = {name: part.binding for part in parts for name in part.factor.members}
        nodes = []
        for symbol in self.values:
            binding = bindings[symbol.variable]
            nodes.append(WorldNode(symbol, tuple(binding[name] for name in tables.parents[symbol.variable])))
        return CounterfactualGraph(tuple(nodes)), tables.cpds

    def evaluator(self) -> Array:
        """The term by exact elimination on FiniteID's tables."""
        factors = factors_of(*self._finite_id, self.held)
        if dense.plan(factors, self.axes).work > limits.CROSS_CHECK_WORK:
            raise OutOfReach("elimination on its tables is too wide")
        joint = np.broadcast_to(dense.contract(factors, self.axes)[0], [self._size(symbol) for symbol in self.axes])
        return self.grid.to_answer(self._at_outcomes(self._normalised(joint)[0] if self.ranging else joint))[0]

    @cached_property
    def _table_samples(self) -> tuple[Network, dict[str, Array]]:
        graph, cpds = self._finite_id
        network = self._randomised(graph.nodes, cpds, np.ones(1))
        return network, network.sample(self.length, np.random.default_rng(self.seed))

    def sampler(self) -> tuple[Array, Array]:
        """Frequencies in samples of FiniteID's tables."""
        _, columns = self._table_samples
        return self._frequencies(self._by_symbol(columns))

    def total_variation(self) -> tuple[float, float]:
        """The distance between the two joint distributions, and its standard error.

        It is the mean of max(0, 1 - Q(v) / P(v)) over samples v of P (the paper's Theorem C.6).
        """
        if self.held.keys() & self.values:
            raise OutOfReach("the query holds some of the joint's variables at a value")
        tables, columns = self._table_samples
        rows = Counts(columns, tables.sizes, np.ones(self.length)).take(slice(defaults.SAMPLES_FOR_DISTANCE))
        gaps = -np.expm1((self.truncated.log_prob(rows) - tables.log_prob(rows)).clip(max=0))
        return float(gaps.mean()), float(gaps.std() / np.sqrt(len(gaps)))
