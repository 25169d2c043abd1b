"""Answer a query on a model, after checking that the model determines the answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from causal_pp import defaults
from causal_pp.answers.answer import Answer
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import TermEstimate, assemble
from causal_pp.answers.refutation import notes_for
from causal_pp.data.tables import as_frame
from causal_pp.identification.actions import LeaveFree
from causal_pp.identification.query import Event, Probability, Query
from causal_pp.identification.verdict import judge
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, TooLargeError
from causal_pp.model.evaluation import Evaluator, Fraction, standard_error
from causal_pp.model.model import Model
from causal_pp.model.population import population_for
from causal_pp.model.support import model_support


class _TermOnModel:
    """One term, evaluated on the model's own CPDs and on their posterior draws."""

    def __init__(self, model: Model, grid: Grid) -> None:
        self.model, self.grid, self.network = model, grid, model.untruncated
        self.evaluator = Evaluator(model.premises.worlds(grid.term), grid, model.coupling)
        self.population = population_for(self.evaluator.graphs[0], model)

    def value(self) -> tuple[Fraction, Array, Array | None]:
        """The members' fraction, the mixture's value, and its standard error if anything was sampled."""
        grid, weights = self.grid, self.network.weights
        if self.population is not None:
            try:
                parts = self.evaluator.on_population(self.population, self.network.cpds, self.network.sizes)
            except TooLargeError:
                self.population = None
            else:
                fraction = Fraction.total(parts)
                value, _ = fraction.estimate(grid, weights)
                if not self.population.is_sampled:
                    return fraction, value, None
                by_part = np.array([grid.to_answer(part.mixed(weights))[0] for part in parts])
                return fraction, value, standard_error(by_part, value)
        fraction = self.evaluator.fraction(self.network.cpds)
        return fraction, *fraction.estimate(grid, weights)

    def draws(self, value: Array) -> Array:
        """The (draw, *answer) values in the posterior's draws: at least two."""
        posterior = self.model.record.posterior
        if self.population is None:
            fraction = self.evaluator.fraction(posterior.paired(self.evaluator.variables))
        else:
            cpds = posterior.paired([name for name, _ in self.population.remaining(self.evaluator.graphs[0])])
            count = max((cpd.lanes for cpd in cpds.values() if cpd.lanes > 1), default=defaults.FEWEST_DRAWS)
            fraction = Fraction.total(self.evaluator.on_population(self.population, cpds, self.network.sizes, count))
        draws = self.grid.to_answer(fraction.each().astype(np.float64))
        draws = np.where(np.isnan(draws), value, draws)
        return draws if len(draws) > 1 else draws.repeat(2, axis=0)


def _estimate(model: Model, grid: Grid, level: float | None) -> TermEstimate:
    term = _TermOnModel(model, grid)
    fraction, value, error = term.value()
    support = model_support(model, grid)
    undefined = np.isnan(value)
    if undefined.any() and model.fitted:  # Maximum likelihood gives unseen conditions no weight at all.
        value = np.where(undefined, np.mean(grid.limits), value)
        support = replace(support, unseen=np.where(undefined, 1.0, support.unseen))
    elif undefined.all():
        raise CausalError(f"The conditions of {grid.term} have probability zero in this model, so it is undefined.")
    draws = term.draws(value) if level and model.fitted else None
    members = grid.to_answer(fraction.each()) if support.structural and not fraction.sampled else None
    return TermEstimate(grid, value, draws, support, members, standard_error=error)


def _paired(estimates: Sequence[TermEstimate]) -> list[TermEstimate]:
    """Give the terms as many draws each. They share their draws, so a contrast pairs them one by one."""
    drawn = [(estimate, estimate.draws) for estimate in estimates if estimate.draws is not None]
    count = min((len(draws) for _, draws in drawn if len(draws) > 2), default=2)
    return [replace(estimate, draws=np.resize(draws, (count, *draws.shape[1:]))) for estimate, draws in drawn]


def answer_query(model: Model, asked: Query, level: float | None) -> Answer:
    """The answer on the truncated and pruned network, with its interval and its support."""
    query = model.resolve(asked)
    judge(model.diagram, query, model.premises).require_number()
    estimates = [_estimate(model, Grid(query, term, model.domains), level) for term in query.terms]
    notes = list(model.assumptions)
    if model.fitted:
        estimates = _paired(estimates) if level else estimates
        notes += notes_for(model.fitted.refutations, model.diagram.graph, query)
        notes += model.fitted.diagnostics.notes
    if any(np.isnan(estimate.value).any() for estimate in estimates):
        notes.append("A cell is nan where its conditions have probability zero in this model.")
    return assemble(estimates, level, notes)


def table_of(model: Model, variable: str) -> pd.DataFrame:
    """A variable's distribution given its parents in the diagram, with a row for each of their values."""
    model.require_names([variable])
    parents = () if variable in model.interventions else model.diagram.full_graph.parents[variable]
    if not model.domains.keys() >= set(parents):
        raise CausalError(f"The table of {variable!r} depends on fitted latents, so it means nothing alone. Use query.")
    if model.network.parents[variable] == parents:
        table = model.network.cpds[variable].dense().mean(0)
    else:  # A dependent covariate also has the others' natural values as parents, which are summed out.
        term = Probability((Event(variable),), do=tuple(map(LeaveFree, parents)))
        _, table, _ = _TermOnModel(model, Grid(Query(term), term, model.domains)).value()
    return as_frame(table, [model.domains[parent].index for parent in parents], model.domains[variable].index)
