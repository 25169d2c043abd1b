"""Inner bounds: values of a query that fitted models reach, which show how loose outer bounds may be."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from causal_pp import defaults
from causal_pp.answers.cells import Grid
from causal_pp.fitting.options import FitOptions
from causal_pp.identification.counterfactual_graph import parallel_worlds
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Query
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError
from causal_pp.inference.network import Network
from causal_pp.model.coupling import COUPLINGS
from causal_pp.problem.assumptions import read_mechanisms
from causal_pp.problem.problem import Problem


def fitted_values(problem: Problem, query: Query, seed: int) -> Array | None:
    """The query's (model, cells...) values in some maximum-likelihood models, which the data cannot tell apart."""
    # Fitted models know nothing of trials or monotonicity, so their range need not lie within the bounds.
    if problem.experiments or problem.monotone:
        return None
    try:
        network = _fit_without_prior(problem, seed)
        values = [_values(problem, query, network, coupling) for coupling in COUPLINGS]
    except CausalError:
        return None
    return np.concatenate(values)


def _fit_without_prior(problem: Problem, seed: int) -> Network:
    from causal_pp.fitting.fit import fit_model

    mechanisms, latent_states = read_mechanisms(
        problem.diagram, problem.domains, defaults.INNER_BOUNDS_STATES, prior=0, known=None
    )
    unsmoothed = replace(problem, mechanisms=mechanisms, latent_states=latent_states)
    options = FitOptions(seed=seed, max_iterations=defaults.INNER_BOUNDS_ITERATIONS)
    return fit_model(unsmoothed, options).untruncated


def _values(problem: Problem, query: Query, network: Network, coupling: str) -> Array:
    """The query's (member, cells...) values under one coupling."""
    from causal_pp.model.evaluation import Evaluator

    graph = Graph.directed(network.parents)
    terms = []
    for term in query.terms:
        grid = Grid(query, term, problem.domains)
        evaluator = Evaluator(parallel_worlds(graph, term), grid, coupling)
        terms.append(grid.to_answer(evaluator.fraction(network.cpds).each()))
    return query.combine(terms)
