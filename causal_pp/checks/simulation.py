"""The cross-check's other routes to one term: Pyro's samples, and FiniteID's evaluator and sampler.

An identifiable term's counterfactual graph has each variable once, so all of them work on its nodes. A free
treatment is drawn uniformly, as in a randomised trial.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from causal_pp import defaults, limits
from causal_pp.answers.cells import Grid, fixed_states
from causal_pp.answers.support import own_outcomes
from causal_pp.estimators.add_one import add_one_support, can_eliminate, pseudo_row_share
from causal_pp.identification.conditional import idc
from causal_pp.identification.counterfactual_graph import CounterfactualGraph, Symbol, WorldNode, parallel_worlds
from causal_pp.identification.estimand import Derivation
from causal_pp.identification.expression import variable_of
from causal_pp.identification.finite_id import finite_id
from causal_pp.identification.graph import Graph
from causal_pp.inference.contraction import dense
from causal_pp.inference.counts import Array, Counts, flat_index
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd, point_mass
from causal_pp.inference.network import Network
from causal_pp.model.evaluation import factors_of


class OutOfReach(Exception):
    """An estimator cannot check this term. The message says why, as a clause."""


class Sampled(NamedTuple):
    """A term's mean and variance in some samples, and how many samples there are, in each cell of the answer."""

    value: Array
    variance: Array
    samples: Array
    span: float  # The outcome's range.

    def error(self, extra_events: float) -> Array:
        """The Monte Carlo standard error. Counting some extra events keeps a rare one from looking certain."""
        samples = np.where(self.samples > 0, self.samples, np.nan)
        return np.sqrt(self.variance / samples + extra_events * (self.span / samples) ** 2)


class Distance(NamedTuple):
    """A total variation that was sampled, and its standard error."""

    value: float
    error: float


class _Trial(NamedTuple):
    """A term's nodes with the CPDs of their variables, and the weights of the CPDs' lanes."""

    nodes: Sequence[WorldNode]
    cpds: Mapping[str, Cpd]
    weights: Array

    @property
    def drawn(self) -> set[Symbol]:
        """The symbols that the nodes draw."""
        return {node.value for node in self.nodes}


class Simulation:
    """One term of a query, on a model's network and on FiniteID's tables from the rows.

    `axes` are those of the term's joint table: its free symbols, and the stated outcomes that can range
    over their states instead. `held` has the state of every other stated symbol.
    """

    def __init__(self, derivation: Derivation, grid: Grid, model: Network, rows: Counts, seed: int) -> None:
        self.derivation = derivation
        self.grid = grid
        self.model = model
        self.rows = rows
        self.seed = seed

        worlds = derivation.worlds
        graph = derivation.numerator.graph
        outcomes = own_outcomes(derivation)
        self.ranging = outcomes if len(outcomes) == len(worlds.outcomes) else []
        if graph.equalities or not graph.nodes or (worlds.conditions and not self.ranging):
            raise OutOfReach("the query's own statements settle part of it")
        self.fixed = fixed_states(worlds, grid.domains)
        self.held = {symbol: state for symbol, state in self.fixed.items() if symbol not in self.ranging}
        self.axes = list(dict.fromkeys([*grid.symbols, *self.ranging]))
        self.shape = [len(grid.domains[symbol.variable]) for symbol in self.axes]
        affordable = defaults.CROSS_CHECK_VALUES // len(graph.nodes)
        self.length = int(np.clip(affordable, defaults.FEWEST_CROSS_CHECK_SAMPLES, defaults.MOST_CROSS_CHECK_SAMPLES))

    def _total_over(self, table: Array, symbols: Sequence[Symbol]) -> Array:
        """A table over `axes`, summed over some of them and repeated along those."""
        return np.broadcast_to(table.sum(tuple(map(self.axes.index, symbols)), keepdims=True), table.shape)

    def _to_answer(self, table: Array) -> Array:
        """A table of probabilities over `axes`, as the term's value in each cell of the answer."""
        stated = dense.aligned(dense.restricted(self.axes, table[None], self.fixed), self.grid.symbols)
        return self.grid.to_answer(stated)[0]

    def _treatments(self, trial: _Trial) -> list[Symbol]:
        """The free symbols that no node draws."""
        drawn = trial.drawn
        return [symbol for symbol in self.grid.symbols if symbol not in drawn]

    def _network(self, trial: _Trial) -> Network:
        """Nodes as a network of their own: a held value is a constant root, and a free treatment a uniform one."""
        parents: dict[str, tuple[str, ...]] = {}
        cpds: dict[str, Cpd] = {}
        for symbol in self._treatments(trial):
            size = self.grid.sizes[symbol]
            parents[repr(symbol)] = ()
            cpds[repr(symbol)] = DenseCpd(np.full((1, size), 1 / size))
        for atom, state in self.held.items():
            parents[f"held {atom!r}"] = ()
            cpds[f"held {atom!r}"] = point_mass(state, len(self.grid.domains[variable_of(atom)]))
        for node in trial.nodes:
            parents[repr(node.value)] = tuple(
                f"held {parent!r}" if parent in self.held else repr(parent) for parent in node.parents
            )
            cpds[repr(node.value)] = trial.cpds[node.variable]
        return Network(parents, cpds, trial.weights)

    def _tally(self, trial: _Trial, columns: Mapping[str, Any]) -> Sampled:
        """The term in samples of a trial's network."""
        meets = np.ones(self.length, dtype=bool)
        for symbol in trial.drawn.intersection(self.held):
            meets &= np.asarray(columns[repr(symbol)]) == self.held[symbol]
        coded = [(np.asarray(columns[repr(symbol)]), size) for symbol, size in zip(self.axes, self.shape, strict=True)]
        cells = flat_index(coded, self.length)

        def counted(cells: Array) -> Array:
            return np.bincount(cells, minlength=np.prod(self.shape, dtype=int)).reshape(self.shape)

        hits = counted(cells[meets])
        if self.ranging:
            totals = self._total_over(hits, self.ranging)
        else:  # The term has no conditions, so every sample of an arm counts.
            totals = self._total_over(counted(cells), list(trial.drawn.intersection(self.axes)))
        shares = hits / np.where(totals > 0, totals, np.nan)
        value = self._to_answer(shares)
        low, high = self.grid.limits
        if not self.grid.term.mean:
            return Sampled(value, value * (1 - value), self._to_answer(totals), high - low)

        (outcome,) = self.grid.outcomes
        numbers = dense.aligned(
            dense.Factor((outcome,), self.grid.domains[outcome.variable].numbers()[None]), self.axes
        )
        variance = np.maximum(self._to_answer(shares * numbers[0]) - value**2, 0)
        others = [symbol for symbol in self.axes if symbol != outcome]
        samples = self.grid.spread(totals.max(self.axes.index(outcome))[None], others)[0]
        return Sampled(value, variance, samples, high - low)

    @cached_property
    def _on_model(self) -> _Trial:
        """The model's truncated, pruned network. It has the hidden nodes too."""
        graph = Graph.directed(self.model.parents)
        nodes = idc(graph, parallel_worlds(graph, self.grid.term)).numerator().nodes
        return _Trial(nodes, self.model.cpds, self.model.weights)

    def pyro_samples(self) -> Sampled:
        """Frequencies in forward samples of the truncated Pyro program."""
        import pyro

        from causal_pp.model.pyro_program import isolated, make_program

        program = make_program(self._network(self._on_model))
        with isolated(self.seed), pyro.poutine.block(), pyro.plate("rows", self.length):
            sites = program()
        return self._tally(self._on_model, sites)

    @cached_property
    def _on_tables(self) -> _Trial:
        """FiniteID's tables, and the term's nodes with the parents that those tables have."""
        bindings: dict[str, Any] = {}
        districts = []
        for component in self.derivation.numerator.components:
            whole_district, _ = component.factor.levels[0]
            if len(whole_district) > limits.CROSS_CHECK_DISTRICT:
                raise OutOfReach(f"a district has over {limits.CROSS_CHECK_DISTRICT} variables")
            districts.append(component.factor.members)
            bindings |= dict.fromkeys(component.factor.members, component.binding)
        tables = finite_id(self.derivation.diagram.graph, districts, self.rows, {})
        nodes = []
        for node in self.derivation.numerator.graph.nodes:
            binding = bindings[node.variable]
            nodes.append(WorldNode(node.value, tuple(binding[name] for name in tables.parents[node.variable])))
        return _Trial(nodes, tables.cpds, tables.weights)

    def uninformed_share(self) -> Array:
        """In each cell, the share of the term's weight on FiniteID's tables that no real row carries."""
        share = pseudo_row_share(self.derivation, self.grid, self._on_tables.nodes, self._on_tables.cpds)
        if np.all(share > defaults.MOST_UNSEEN):
            return share
        return add_one_support(self.derivation, self.grid, self.rows, share).unseen

    def evaluator(self) -> Array:
        """The term by exact elimination on FiniteID's tables."""
        trial = self._on_tables
        if not can_eliminate(trial.nodes, trial.cpds, self.held, self.axes, limits.CROSS_CHECK_WORK):
            raise OutOfReach("elimination on its tables is too wide")
        factors = factors_of(CounterfactualGraph(tuple(trial.nodes)), trial.cpds, self.held)
        joint = np.broadcast_to(dense.contract(factors, self.axes)[0], self.shape)
        if self.ranging:
            totals = self._total_over(joint, self.ranging)
            joint = joint / np.where(totals > 0, totals, np.nan)
        return self._to_answer(joint)

    @cached_property
    def _table_samples(self) -> dict[str, Array]:
        return self._network(self._on_tables).sample(self.length, np.random.default_rng(self.seed))

    def sampler(self) -> Sampled:
        """Frequencies in samples of FiniteID's tables."""
        return self._tally(self._on_tables, self._table_samples)

    def total_variation(self) -> Distance:
        """The distance between the joint distributions of FiniteID, P, and the model, Q.

        It is the mean of max(0, 1 - Q(v) / P(v)) over samples v of P (the paper's Theorem C.6).
        """
        if not self._on_tables.drawn.isdisjoint(self.held):
            raise OutOfReach("the query holds some of the joint's variables at a value")
        shown = {symbol for symbol in self._on_model.drawn if symbol.variable in self.derivation.diagram.graph.parents}
        if shown != self._on_tables.drawn:
            raise OutOfReach("the two joint distributions are over different variables")
        tables = self._network(self._on_tables)
        rows = Counts(self._table_samples, tables.sizes, np.ones(self.length)).take(
            slice(defaults.SAMPLES_FOR_DISTANCE)
        )
        log_ratios = self._network(self._on_model).log_prob(rows) - tables.log_prob(rows)
        gaps = -np.expm1(log_ratios.clip(max=0))
        return Distance(float(gaps.mean()), float(gaps.std() / np.sqrt(len(gaps))))
