"""Answer a query on a model, after checking that the model determines the answer."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from causal_pp.answers.answer import Answer
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import NO_DATA, Estimate, Support, assemble
from causal_pp.answers.margins import model_support
from causal_pp.data.labels import with_own_labels
from causal_pp.identification.counterfactual_graph import Worlds, idc, parallel_worlds
from causal_pp.identification.estimand import NotIdentifiableError, derive, identify
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Event, Probability, Query, Setting
from causal_pp.inference.errors import CausalError
from causal_pp.model.evaluation import Evaluator, copies_of, is_deterministic

if TYPE_CHECKING:
    from causal_pp.model.model import CausalModel


def under_interventions(model: CausalModel, term: Probability) -> Probability:
    """A term of a truncated model, as a term of the whole one. The term's own interventions win."""
    own = {setting.variable for setting in term.do}
    held = {name: Setting(name, str(label)) for name, label in model.interventions.items() if name not in own}

    def placed(event: Event) -> Event:
        return replace(event, world=(held[event.variable],)) if event.variable in held and not event.world else event

    outcomes, conditions = (tuple(map(placed, events)) for events in (term.outcomes, term.conditions))
    return Probability(outcomes, conditions, (*held.values(), *term.do), term.mean)


def resolve(model: CausalModel, query: Query) -> Query:
    """Check a query's names and labels, and add the model's own interventions."""
    query.require_variables(model.domains, model.diagram.hidden - model.domains.keys())
    query = with_own_labels(query, model.domains)
    return query.map(lambda term: under_interventions(model, term)) if model.interventions else query


def _undetermined(model: CausalModel, worlds: Worlds) -> str | None:
    """A variable whose table does not say how its values in two worlds go together."""
    networks = [network for network in (worlds.numerator(), worlds.denominator()) if not network.impossible]
    twins = (name for network in networks for name, nodes in copies_of(network) if len(nodes) > 1)
    return next((name for name in twins if not is_deterministic(model.untruncated.tables[name])), None)


def worlds_on(model: CausalModel, term: Probability) -> Worlds:
    """A term's worlds on the model's own network, if its tables determine the term."""
    graph = Graph.directed(model.untruncated.parents)
    worlds = parallel_worlds(graph, term)
    if model.coupling or not term.counterfactual or not _undetermined(model, worlds):
        return worlds
    worlds = idc(graph, worlds)
    if not worlds.numerator().impossible and (name := _undetermined(model, worlds)):
        raise NotIdentifiableError(
            f"{term} is not determined by the tables, because two worlds conflict: it needs {name} under different "
            "values of its parents in the same unit.",
            advice="model.to_scm gives a value under a coupling that you state, and cp.bounds a range from data.",
        )
    return worlds


def _support(model: CausalModel, grid: Grid) -> Support:
    if model.fitted is None:
        return NO_DATA
    derivation = derive(model.diagram, grid.term)
    return model_support(derivation, grid, model.untruncated, model.fitted.margins)


def _estimate(model: CausalModel, query: Query, term: Probability, level: float | None) -> Estimate:
    grid, network = Grid(query, term, model.domains), model.untruncated
    evaluator = Evaluator(worlds_on(model, term), grid, model.coupling)
    masses = evaluator.masses(network.tables)
    value, error = masses.estimate(grid, network.weights)
    support = _support(model, grid)
    undefined = np.isnan(value)
    if undefined.any() and model.fitted:  # Maximum likelihood gives unseen conditions no weight at all.
        value = np.where(undefined, np.mean(grid.limits), value)
        support = replace(support, unseen=np.where(undefined, 1.0, support.unseen))
    elif undefined.all():
        raise CausalError(f"The conditions of {term} have probability zero in this model, so it is undefined.")
    draws = None
    if level and model.fitted:
        drawn = evaluator.masses(model.fitted.posterior.draws(evaluator.variables))
        draws = grid.to_answer(drawn.each().astype(np.float64))
        draws = np.where(np.isnan(draws), value, draws).repeat(2 if len(draws) == 1 else 1, axis=0)
    return Estimate(
        grid,
        value,
        draws,
        support,
        grid.to_answer(masses.each()) if support.structural and not masses.sampled else None,
        standard_error=error,
    )


def answer_query(model: CausalModel, asked: Query, level: float | None) -> Answer:
    """The exact answer on the truncated and pruned network, with its interval and its support."""
    query = resolve(model, asked)
    if model.fitted and not model.coupling:
        identify(model.diagram, query)
    estimates = [_estimate(model, query, term, level) for term in query.terms]
    if level and model.fitted:  # Terms share their draws, so a contrast pairs them one by one.
        count = min((len(e.draws) for e in estimates if e.draws is not None and len(e.draws) > 2), default=2)
        estimates = [
            replace(e, draws=np.resize(e.draws, (count, *e.value.shape))) for e in estimates if e.draws is not None
        ]
    notes = [*model.assumptions, *(model.fitted.diagnostics.notes if model.fitted else ())]
    if any(np.isnan(estimate.value).any() for estimate in estimates):
        notes.append("A cell is nan where its conditions have probability zero in this model.")
    return assemble(estimates, level, notes)
