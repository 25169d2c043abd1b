"""`finite_id`: an evaluator and a sampler of an interventional distribution, without latents."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from causal_pp import defaults, limits
from causal_pp.answers.answer import Answer
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import TermEstimate, assemble
from causal_pp.data.labels import Label, to_frame, with_own_labels
from causal_pp.data.reading import DataOptions, read_rows
from causal_pp.estimators.add_one import add_one_support, can_eliminate, pseudo_row_share
from causal_pp.identification.actions import Hold
from causal_pp.identification.counterfactual_graph import parallel_worlds
from causal_pp.identification.estimand import Estimand, derive
from causal_pp.identification.finite_id import finite_id, sample_size_exponent
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Probability, Query
from causal_pp.inference import limits as engine_limits
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import MISSING, Array, Counts, flat_index
from causal_pp.inference.errors import CausalError, TooLargeError, listing, suggestion
from causal_pp.inference.mechanisms.cpd import Cpd, SparseCpd
from causal_pp.inference.network import Network
from causal_pp.model.evaluation import Evaluator, Fraction
from causal_pp.problem.arguments import as_seed, check_level, sample_size
from causal_pp.problem.problem import Problem
from causal_pp.problem.question import read_question
from causal_pp.text.diagram import Diagram
from causal_pp.text.display import Displayed, Section


class _Positivity(NamedTuple):
    """The least frequency of a cell that the theorem needs to be positive, and some of those that are empty."""

    alpha: float
    violations: list[dict[str, Label]]


class _SampledOnly(SparseCpd):
    """A table that refuses to be written out, so that an `Evaluator` turns to sampling at once."""

    def dense(self) -> Array:
        raise TooLargeError("Exact elimination on FiniteID's tables is too wide. Ask about fewer variables.")


def _evaluate(evaluator: Evaluator, cpds: Mapping[str, Cpd]) -> Fraction:
    """A term on some tables, which are made dense only if the elimination is known to be within reach."""
    nodes = evaluator.graphs[0].nodes
    if can_eliminate(nodes, cpds, evaluator.fixed, evaluator.grid.symbols, engine_limits.ELIMINATION_WORK):
        return evaluator.fraction(cpds)
    sampled = {}
    for name, table in cpds.items():
        assert isinstance(table, SparseCpd)
        sampled[name] = _SampledOnly(table.contexts, table.probabilities)
    return evaluator.fraction(sampled)


def _first_empty_cells(rows: Counts, scope: Sequence[str]) -> list[dict[str, int]]:
    """The states of the first cells that these distinct rows lack, found without listing the whole table."""
    # So many cells must hold enough empty ones. They differ only in the table's last axes, and are 0 in the others.
    needed = len(rows) + limits.VIOLATIONS_LISTED
    split = len(scope)
    while split > 0 and volume(scope[split:], rows.sizes) <= needed:
        split -= 1
    leading = scope[:split]
    last = scope[split:]
    is_early = np.ones(len(rows), dtype=bool)
    for name in leading:
        is_early &= rows.columns[name] == 0
    early = rows.take(is_early)
    candidates = np.arange(min(volume(last, rows.sizes), needed))
    empty = np.setdiff1d(candidates, flat_index(early.coded(last), len(early)))
    cells = []
    for cell in empty[: limits.VIOLATIONS_LISTED]:
        states = np.unravel_index(cell, [rows.sizes[name] for name in last])
        cells.append(dict.fromkeys(leading, 0) | dict(zip(last, map(int, states), strict=True)))
    return cells


def _assignments(labels: Mapping[str, Label]) -> str:
    return listing(f"{name}={label}" for name, label in labels.items())


@dataclass(frozen=True, eq=False, repr=False)
class FiniteID(Displayed):
    """FiniteID's tables for one intervention. `variables` are those whose joint they give."""

    problem: Problem
    interventions: Mapping[str, Label]
    districts: tuple[tuple[str, ...], ...]

    @property
    def diagram(self) -> Diagram:
        """The diagram that the tables follow."""
        return self.problem.diagram

    @cached_property
    def _held(self) -> dict[str, int]:
        """The state of each treatment."""
        return {name: self.problem.domains[name].state(label) for name, label in self.interventions.items()}

    def _build(self, only: Collection[str] | None = None, draws: int = 0) -> Network:
        return finite_id(self.diagram.graph, self.districts, self.problem.observational.counts, self._held, only, draws)

    @cached_property
    def _network(self) -> Network:
        return self._build()

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that have a table, in the order of sampling."""
        return tuple(self._network.parents)

    def table(self, variable: str) -> pd.DataFrame:
        """A variable's table, with a row for each context seen. Any other context is uniform.

        Parameters
        ----------
        variable
            One of `variables`.
        """
        if variable not in self._network.parents:
            raise CausalError(f"{variable!r} has no table. {suggestion(variable, self._network.parents)}")
        domains = self.problem.domains
        table = self._network.cpds[variable]
        assert isinstance(table, SparseCpd)
        parents = zip(self._network.parents[variable], table.contexts, strict=True)
        contexts = to_frame({name: codes for name, (codes, _) in parents}, domains)
        index = pd.MultiIndex.from_frame(contexts) if table.contexts else None
        return pd.DataFrame(table.probabilities[0, :-1], index=index, columns=domains[variable].index)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table as a frame."""
        return {name: self.table(name) for name in self._network.parents}

    def sample(self, n: int, seed: int | None = 0) -> pd.DataFrame:
        """The sampler: rows of the variables that have a table, and of those that are set.

        Parameters
        ----------
        n
            The number of rows.
        seed
            The same seed gives the same rows. None takes a fresh one.
        """
        n = sample_size(n, len(self._network.parents))
        columns = self._network.sample(n, np.random.default_rng(as_seed(seed)))
        columns |= {name: np.full(n, state) for name, state in self._held.items()}
        return to_frame(
            {name: columns[name] for name in self.diagram.observed if name in columns}, self.problem.domains
        )

    def log_prob(self, rows: Any, **options: Unpack[DataOptions]) -> Array:
        """The evaluator: the log-probability of each row.

        Parameters
        ----------
        rows
            Complete rows, with a column for every table. A row that contradicts the intervention gets -inf.
        """
        domains = {name: self.problem.domains[name] for name in (*self._network.parents, *self.interventions)}
        counts = read_rows(rows, domains, self.variables, **options)
        if gaps := counts.incomplete.intersection(self._network.parents):
            raise CausalError(
                f"The evaluator needs complete rows, and {listing(sorted(gaps))} has missing "
                "cells. Use query for a marginal."
            )
        logs = self._network.log_prob(counts.select(self.variables))
        for name in self.interventions.keys() & counts.columns.keys():
            logs[~np.isin(counts.columns[name], [MISSING, self._held[name]])] = -np.inf
        return logs

    def _own_term(self, term: Probability) -> Probability:
        own = {Hold(name, str(label)) for name, label in self.interventions.items()}
        if term.counterfactual or not own.issuperset(term.do):
            raise CausalError(
                f"These tables hold do({listing(sorted(map(str, own)))}) alone. Ask for P(Y) or "
                "P(Y | Z), or build others."
            )
        for event in term.events:
            if event.variable not in self._network.parents:
                raise CausalError(
                    f"{event.variable!r} has no table: it is set, or no ancestor of the outcome. Name it in outcome=."
                )
        return Probability(term.outcomes, term.conditions, tuple(sorted(own, key=str)), term.mean)

    def query(self, query: str | Query, interval: float | None = 0.95) -> Answer:
        """A marginal, conditional or mean under the intervention, by elimination on the tables.

        The pseudo-rows of the add-1 tables pull the value towards uniform. So their weight counts as
        unseen: it widens the interval, and past 5% the cell is unsupported.

        Parameters
        ----------
        query
            Text such as ``"P(Y)"`` or ``"E[Y | Z=1]"``. The intervention is understood, and may be repeated.
        interval
            The interval's level, or None for no interval.
        """
        check_level(interval)
        study = self.problem.observational
        _, asked = read_question(self.diagram, query)
        question = with_own_labels(asked, study.domains).map(self._own_term)
        graph = Graph.directed(self._network.parents)
        needed = graph.ancestors(name for name in question.variables if name in self._network.parents)
        tables = self._network.cpds
        drawn = self._build(needed, defaults.FINITE_ID_DRAWS).cpds if interval else None
        estimates = []
        for term in question.terms:
            grid = Grid(question, term, study.domains)
            worlds = parallel_worlds(graph, term)
            evaluator = Evaluator(worlds, grid, None)
            value, error = _evaluate(evaluator, tables).estimate(grid, np.ones(1))
            draws = grid.to_answer(_evaluate(evaluator, drawn).each()) if drawn else None
            derivation = derive(self.diagram, term)
            share = pseudo_row_share(derivation, grid, worlds.numerator().nodes, tables)
            support = add_one_support(derivation, grid, study.counts, share)
            estimates.append(TermEstimate(grid, value, draws, support, standard_error=error))
        return assemble(estimates, interval, study.notes)

    @cached_property
    def _touched(self) -> list[tuple[str, ...]]:
        graph = self.diagram.graph
        return list(dict.fromkeys(graph.district_of[name] for name in graph.ordered(self.interventions)))

    @property
    def k(self) -> int:
        """The size of the largest district."""
        return max(map(len, self.diagram.districts()))

    @property
    def d(self) -> int:
        """The largest number of observed parents."""
        return max(map(len, self.diagram.graph.parents.values()))

    @property
    def ell(self) -> int:
        """The paper's ℓ: how many districts hold a treatment."""
        return len(self._touched)

    @cached_property
    def _positivity(self) -> _Positivity:
        domains = self.problem.domains
        alpha = 1.0
        violations = []
        for scope in map(self.diagram.graph.with_parents, self._touched):
            rows = self.problem.observational.counts.distinct(scope)
            if len(rows) == volume(scope, rows.sizes):
                alpha = min(alpha, float(rows.weights.min() / rows.total))
                continue
            alpha = 0.0
            for cell in _first_empty_cells(rows, scope):
                violations.append({name: domains[name].labels[state] for name, state in cell.items()})
        return _Positivity(alpha, violations)

    @property
    def alpha(self) -> float:
        """The observed α: the least frequency of any value of a treated district with its parents."""
        return self._positivity.alpha

    @property
    def positivity_violations(self) -> list[dict[str, Label]]:
        """Cells of the treated districts and their parents that no row shows: up to 100 for each district."""
        return self._positivity.violations

    def sample_size(self, epsilon: float = 0.1, delta: float = 0.05) -> float:
        """Theorem 3.2's number of rows for total variation ε with probability 1 - δ, as a power of ten.

        It is an order of magnitude, because the theorem hides constants. It is infinite where α is 0.

        Parameters
        ----------
        epsilon
            The total variation that is allowed between the tables' distribution and the true one.
        delta
            The chance that it is exceeded.
        """
        exponent = self._sample_size_exponent(epsilon, delta)
        return 10.0 ** round(exponent) if exponent < 300 else math.inf

    def _sample_size_exponent(self, epsilon: float, delta: float) -> float:
        if not (0 < epsilon < 1 and 0 < delta < 1):
            raise CausalError("epsilon and delta must lie between 0 and 1.")
        alphabet = max(map(len, self.problem.domains.values()))
        return sample_size_exponent(
            len(self.diagram.observed), alphabet, self.k, self.d, self.ell, self.alpha, epsilon, delta
        )

    def sections(self) -> list[Section]:
        held = _assignments(self.interventions)
        parts = [
            f"k = {self.k}, d = {self.d}, ℓ = {self.ell}, observed α = {self.alpha:.3g}, from "
            f"{self.problem.observational.counts.total:,.0f} rows."
        ]
        if self.alpha:
            exponent = self._sample_size_exponent(0.1, 0.05)
            parts.append(
                f"For ε = 0.1 and δ = 0.05, Theorem 3.2 asks for the order of 10^{exponent:.0f} rows. It "
                "hides constants, and is a worst case."
            )
        else:
            cells = listing((f"({_assignments(cell)})" for cell in self.positivity_violations), 3)
            parts.append(f"Strong positivity fails, so Theorem 3.2 promises nothing. No row shows {cells}.")
        return [
            Section(
                f"FiniteID tables for P({listing(self.variables)} | do({held}))",
                [*parts, *self.problem.observational.notes],
            )
        ]


def build_finite_id(problem: Problem, estimand: Estimand) -> FiniteID:
    """The tables of an identified joint distribution, under actions that each hold a variable at a label."""
    problem.observational.require_complete("FiniteID")
    (derivation,) = estimand.derivations
    holds = [action for action in derivation.term.do if isinstance(action, Hold)]
    labels = {hold.variable: problem.domains[hold.variable].own_label(hold.label) for hold in holds}
    tables = FiniteID(problem, labels, tuple(part.factor.members for part in derivation.numerator.components))
    _ = tables.variables  # Build now, so that a refusal comes from this call.
    return tables
