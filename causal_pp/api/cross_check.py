"""`cp.cross_check`."""

from __future__ import annotations

from typing import Any, Unpack

from causal_pp.api.model import CausalModel
from causal_pp.checks.cross_check import check_answer
from causal_pp.checks.cross_check_result import CrossCheck
from causal_pp.data.reading import DataOptions, read_for_domains
from causal_pp.identification.query import Query
from causal_pp.inference.errors import CausalError
from causal_pp.problem.arguments import as_seed
from causal_pp.problem.problem import Problem


def cross_check(
    model: CausalModel,
    data: Any,
    query: str | Query | None = None,
    *,
    seed: int | None = 0,
    **options: Unpack[DataOptions],
) -> CrossCheck:
    """Compare a model's answer with its own Pyro samples, the plug-in, and FiniteID's evaluator and sampler.

    An estimator that is out of reach is skipped, with its reason.

    Parameters
    ----------
    model
        A model from `cp.fit`, or one given as the truth.
    data
        The rows that it was fitted on, or others from the same population.
    query
        Text such as ``"P(Y | do(X))"``. By default, the effect of the diagram's exposure on its outcome.
    seed
        The same seed gives the same result. None takes a fresh one.
    """
    if not isinstance(model, CausalModel):
        raise CausalError(f"cross_check takes a model from cp.fit first, not a {type(model).__name__}.")
    answer = model.query(query)
    domains = {name: model.core.domains[name] for name in model.diagram.observed}
    problem = Problem(model.diagram, (read_for_domains(data, domains, **options),))
    return check_answer(model.core, problem, answer, as_seed(seed))
