"""`finite_id`: an evaluator and a sampler of an interventional distribution, without latents."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd

from causal_pp import defaults, limits
from causal_pp.answers.answer import Answer
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import TermEstimate, assemble
from causal_pp.answers.support import support_from_rows
from causal_pp.data.labels import Label, to_frame, with_own_labels
from causal_pp.data.reading import DataOptions, read_rows
from causal_pp.identification.actions import Hold
from causal_pp.identification.counterfactual_graph import parallel_worlds
from causal_pp.identification.empirical import Empirical
from causal_pp.identification.estimand import Estimand, derive
from causal_pp.identification.finite_id import finite_id, sample_size_exponent
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Probability, Query
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array, flat_index
from causal_pp.inference.errors import CausalError, listing, suggestion
from causal_pp.inference.mechanisms.cpd import SparseCpd
from causal_pp.inference.network import Network
from causal_pp.model.evaluation import Evaluator
from causal_pp.problem.arguments import as_seed, check_level, sample_size
from causal_pp.problem.problem import Problem
from causal_pp.problem.question import read_question
from causal_pp.text.diagram import Diagram
from causal_pp.text.display import Displayed, Section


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

    def _build(self, **selection: Any) -> Network:
        held = {name: self.problem.domains[name].state(label) for name, label in self.interventions.items()}
        return finite_id(self.diagram.graph, self.districts, self.problem.observational.counts, held, **selection)

    @cached_property
    def _network(self) -> Network:
        return self._build()

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that have a table, in the order of sampling."""
        return tuple(self._network.parents)

    def table(self, variable: str) -> pd.DataFrame:
        """A variable's table, with a row for each context seen. Any other context is uniform."""
        if variable not in self._network.parents:
            raise CausalError(f"{variable!r} has no table. {suggestion(variable, self._network.parents)}")
        table, domains = self._network.cpds[variable], self.problem.domains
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
        """The sampler: rows of the variables that have a table, and of those that are set."""
        n, domains = sample_size(n, len(self._network.parents)), self.problem.domains
        columns = self._network.sample(n, np.random.default_rng(as_seed(seed)))
        columns |= {name: np.full(n, domains[name].state(label)) for name, label in self.interventions.items()}
        return to_frame({name: columns[name] for name in self.diagram.observed if name in columns}, domains)

    def log_prob(self, rows: Any, **options: Unpack[DataOptions]) -> Array:
        """The evaluator: the log-probability of each row. It needs a column for every table."""
        domains = {name: self.problem.domains[name] for name in (*self._network.parents, *self.interventions)}
        counts = read_rows(rows, domains, self.variables, **options)
        if gaps := counts.incomplete.intersection(self._network.parents):
            raise CausalError(
                f"The evaluator needs complete rows, and {listing(sorted(gaps))} has missing "
                "cells. Use query for a marginal."
            )
        logs = self._network.log_prob(counts.select(self.variables))
        for name in self.interventions.keys() & counts.columns.keys():
            logs[~np.isin(counts.columns[name], [-1, domains[name].state(self.interventions[name])])] = -np.inf
        return logs

    def _own_term(self, term: Probability) -> Probability:
        own = {Hold(name, str(label)) for name, label in self.interventions.items()}
        if term.counterfactual or not own.issuperset(term.do):
            raise CausalError(
                f"These tables hold do({listing(sorted(map(str, own)))}) alone. Ask for P(Y) or "
                "P(Y | Z), or build others."
            )
        for name in (event.variable for event in term.events if event.variable not in self._network.parents):
            raise CausalError(f"{name!r} has no table: it is set, or no ancestor of the outcome. Name it in outcome=.")
        return Probability(term.outcomes, term.conditions, tuple(sorted(own, key=str)), term.mean)

    def query(self, query: str | Query, interval: float | None = 0.95) -> Answer:
        """A marginal, conditional or mean under the intervention, by elimination on the tables."""
        check_level(interval)
        domains, counts = self.problem.domains, self.problem.observational.counts
        question = with_own_labels(read_question(self.diagram, query)[1], domains).map(self._own_term)
        graph = Graph.directed(self._network.parents)
        needed = graph.ancestors(name for name in question.variables if name in self._network.parents)
        drawn = self._build(only=needed, draws=defaults.FINITE_ID_DRAWS).cpds if interval else None
        estimates = []
        for term in question.terms:
            grid = Grid(question, term, domains)
            evaluator = Evaluator(parallel_worlds(graph, term), grid, None)
            value, error = evaluator.fraction(self._network.cpds).estimate(grid, np.ones(1))
            draws = grid.to_answer(evaluator.fraction(drawn).each()) if drawn else None
            support = support_from_rows(derive(self.diagram, term), grid, Empirical(lambda _: counts))
            estimates.append(TermEstimate(grid, value, draws, support, standard_error=error))
        return assemble(estimates, interval, self.problem.observational.notes)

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
    def _positivity(self) -> tuple[float, list[dict[str, Label]]]:
        alpha, gaps, domains = 1.0, [], self.problem.domains
        for scope in map(self.diagram.graph.with_parents, self._touched):
            rows = self.problem.observational.counts.distinct(scope)
            cells = volume(scope, rows.sizes)
            alpha = min(alpha, rows.weights.min() / rows.total if len(rows) == cells else 0.0)
            # The first empty cells lie early in the table, so only its last axes need listing.
            tail = next(
                scope[n:]
                for n in range(len(scope), -1, -1)
                if not n or volume(scope[n:], rows.sizes) > len(rows) + limits.VIOLATIONS_LISTED
            )
            first = rows.take(
                ~np.any([np.zeros(len(rows)), *(rows.columns[v] for v in scope if v not in tail)], axis=0)
            )
            candidates = np.arange(min(cells, len(rows) + limits.VIOLATIONS_LISTED))
            for cell in np.setdiff1d(candidates, flat_index(first.coded(tail), len(first)))[: limits.VIOLATIONS_LISTED]:
                states = dict(zip(tail, np.unravel_index(cell, [rows.sizes[v] for v in tail]), strict=True))
                gaps.append({name: domains[name].labels[states.get(name, 0)] for name in scope})
        return float(alpha), gaps

    @property
    def alpha(self) -> float:
        """The observed α: the least frequency of any value of a treated district with its parents."""
        return self._positivity[0]

    @property
    def positivity_violations(self) -> list[dict[str, Label]]:
        """Cells of the treated districts and their parents that no row shows: up to 100 for each district."""
        return self._positivity[1]

    def sample_size(self, epsilon: float = 0.1, delta: float = 0.05) -> float:
        """Theorem 3.2's number of rows for total variation ε with probability 1 - δ, as a power of ten.

        It is an order of magnitude, because the theorem hides constants. It is infinite where α is 0.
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
        held = listing(f"{name}={label}" for name, label in self.interventions.items())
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
            cells = listing(
                (f"({listing(f'{v}={s}' for v, s in cell.items())})" for cell in self.positivity_violations), 3
            )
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
