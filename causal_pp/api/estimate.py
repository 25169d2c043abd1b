"""`cp.estimate`: the main job in one call."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields, replace
from functools import partial
from typing import Any

from causal_pp.answers.refutation import notes_for
from causal_pp.api.model import CausalModel
from causal_pp.checks.cross_check import check_answer
from causal_pp.checks.diagram_check import quick_check
from causal_pp.data.labels import with_own_labels
from causal_pp.data.reading import DataOptions
from causal_pp.estimators.bounds.table import bound
from causal_pp.fitting.fit import fit_model
from causal_pp.fitting.options import FitOptions
from causal_pp.identification.query import Query
from causal_pp.identification.verdict import Standing, judge
from causal_pp.inference.errors import CausalError, listing, suggestion
from causal_pp.problem.arguments import as_seed, check_level
from causal_pp.problem.question import read_question
from causal_pp.problem.reading import read_problem
from causal_pp.reports.report import Report
from causal_pp.text.diagram import Diagram


def _split(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that state the problem, and those that say how to fit it."""
    stating = [*DataOptions.__annotations__, "latent_states", "prior", "known", "mechanisms"]
    fitting = [option.name for option in fields(FitOptions)]
    of_problem, of_fit = {}, {}
    for name, value in options.items():
        if name in stating:
            of_problem[name] = value
        elif name in fitting:
            of_fit[name] = value
        else:
            raise CausalError(f"There is no option {name!r}. {suggestion(name, stating + fitting)}")
    return of_problem, of_fit


def estimate(
    diagram: Diagram | str,
    data: Any,
    query: str | Query | None = None,
    *,
    interval: float | None = 0.95,
    seed: int | None = 0,
    experiments: Iterable[tuple[Any, Any]] | None = None,
    monotone: Iterable[tuple[str, str]] | None = None,
    **options: Any,
) -> Report[CausalModel]:
    """Verify a query, complete the model, answer and cross-check. If it is not identifiable, bound it.

    Parameters
    ----------
    diagram
        A `Diagram`, its text, or the path of its file.
    data
        A pandas, Polars or Arrow frame, or the path of a CSV, TSV or Parquet file.
    query
        Text such as ``"P(Y | do(X))"``. By default, the effect of the diagram's exposure on its outcome.
    interval
        The interval's level, or None for no interval.
    seed
        The same seed gives the same result. None takes a fresh one.
    experiments, monotone
        As for `bounds`. They matter only where the query is not identifiable.
    options
        Those of `fit`, the data's among them.
    """
    check_level(interval)
    seed = as_seed(seed)
    diagram, question = read_question(diagram, query)
    of_problem, of_fit = _split(options)
    how = FitOptions(seed=seed, **of_fit)
    problem = read_problem(diagram, data, experiments=experiments, monotone=monotone, **of_problem)
    verdict = judge(diagram, with_own_labels(question, problem.domains))
    tests = quick_check(problem, verdict.query)
    if verdict.standing is Standing.BOUNDED:
        found = bound(problem, verdict.query, interval, seed)
        notes = [*notes_for(tests.refutations, diagram.graph, verdict.query), *found.notes]
        if problem.mechanisms:
            notes.append(
                f"The bounds do not use what known=, prior= or mechanisms= says of {listing(problem.mechanisms)}, "
                "which may narrow the answer further."
            )
        return Report(diagram, verdict, replace(found, notes=tuple(notes)), tests)
    model = CausalModel(fit_model(problem, how, partial(tuple, tests.refutations)))
    check = check_answer(model.core, problem, model.query(verdict.query), seed)
    return Report(diagram, verdict, model.query(verdict.query, interval), tests, model, check)
