"""Answer a query on a model, after checking that the model determines the answer."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from causal_pp.answers.answer import Answer
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import NO_DATA, Support, TermEstimate, assemble
from causal_pp.answers.margins import model_support
from causal_pp.identification.estimand import derive
from causal_pp.identification.query import Probability, Query
from causal_pp.identification.verdict import judge
from causal_pp.inference.errors import CausalError
from causal_pp.model.evaluation import Evaluator
from causal_pp.model.model import Model


def _support(model: Model, grid: Grid) -> Support:
    if model.fitted is None:
        return NO_DATA
    derivation = derive(model.diagram, grid.term)
    return model_support(derivation, grid, model.untruncated, model.fitted.margins)


def _estimate(model: Model, query: Query, term: Probability, level: float | None) -> TermEstimate:
    grid, network = Grid(query, term, model.domains), model.untruncated
    evaluator = Evaluator(model.premises.worlds(term), grid, model.coupling)
    fraction = evaluator.fraction(network.cpds)
    value, error = fraction.estimate(grid, network.weights)
    support = _support(model, grid)
    undefined = np.isnan(value)
    if undefined.any() and model.fitted:  # Maximum likelihood gives unseen conditions no weight at all.
        value = np.where(undefined, np.mean(grid.limits), value)
        support = replace(support, unseen=np.where(undefined, 1.0, support.unseen))
    elif undefined.all():
        raise CausalError(f"The conditions of {term} have probability zero in this model, so it is undefined.")
    draws = None
    if level and model.fitted:
        drawn = evaluator.fraction(model.fitted.posterior.paired(evaluator.variables))
        draws = grid.to_answer(drawn.each().astype(np.float64))
        draws = np.where(np.isnan(draws), value, draws).repeat(2 if len(draws) == 1 else 1, axis=0)
    return TermEstimate(
        grid,
        value,
        draws,
        support,
        grid.to_answer(fraction.each()) if support.structural and not fraction.sampled else None,
        standard_error=error,
    )


def answer_query(model: Model, asked: Query, level: float | None) -> Answer:
    """The exact answer on the truncated and pruned network, with its interval and its support."""
    query = model.resolve(asked)
    judge(model.diagram, query, model.premises).require_number()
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
