"""`cp.compare`."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from causal_pp import defaults
from causal_pp.api.bounds import bounds
from causal_pp.api.fit import fit
from causal_pp.api.model import CausalModel
from causal_pp.checks.comparison import Comparison, Rival, are_equivalent, cross_validate
from causal_pp.data.labels import with_own_labels
from causal_pp.data.reading import DataOptions, read_data
from causal_pp.data.study import Study
from causal_pp.identification.estimand import NotIdentifiableError
from causal_pp.identification.query import Query
from causal_pp.inference.counts import Array, Counts
from causal_pp.inference.errors import CausalError, listing, suggestion
from causal_pp.problem.arguments import as_seed, check_level, require_count
from causal_pp.problem.question import read_question
from causal_pp.text.diagram import Diagram, as_diagram


def _read_diagrams(diagrams: Any) -> dict[str, Diagram]:
    if isinstance(diagrams, list | tuple):
        diagrams = {f"diagram {number}": diagram for number, diagram in enumerate(diagrams, start=1)}
    if not isinstance(diagrams, Mapping) or len(diagrams) < 2:
        raise CausalError("compare takes two diagrams or more, as a list or as a dict by name.")
    if not all(isinstance(name, str) for name in diagrams):
        raise CausalError(f"The diagrams' names must be text, and they are {listing(map(repr, diagrams))}.")
    named = {name: as_diagram(diagram) for name, diagram in diagrams.items()}
    first_name, first = next(iter(named.items()))
    for name, diagram in named.items():
        diagram.require_population()
        if unshared := set(first.observed) ^ set(diagram.observed):
            raise CausalError(
                f"Only one of {first_name!r} and {name!r} observes {listing(sorted(unshared))}. Likelihoods of "
                "different variables cannot be compared. Add the variable to the other diagram, even without edges."
            )
    return named


def _split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that say how to read the data, and the rest of `fit`'s."""
    parameters = inspect.signature(fit).parameters.values()
    fitting = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    of_data, of_fit = {}, {}
    for name, value in options.items():
        if name in DataOptions.__annotations__:
            of_data[name] = value
        elif name in fitting:
            of_fit[name] = value
        else:
            raise CausalError(
                f"There is no option {name!r}. {suggestion(name, [*DataOptions.__annotations__, *fitting])}"
            )
    return of_data, of_fit


@dataclass(frozen=True)
class _Table:
    """The distinct rows of data that were read once, to be fitted under any counts with the same states."""

    study: Study
    seed: int
    fit_options: Mapping[str, Any]

    @cached_property
    def distinct(self) -> Counts:
        return self.study.counts.distinct(sorted(self.study.domains))

    @cached_property
    def labels(self) -> pd.DataFrame:
        columns = {}
        for name, codes in self.distinct.columns.items():
            columns[name] = pd.Categorical.from_codes(codes, self.study.domains[name].index)
        return pd.DataFrame(columns)

    @cached_property
    def data_options(self) -> dict[str, Any]:
        count_column = "count"
        while count_column in self.study.domains:
            count_column += "_"
        states = {}
        for name, domain in self.study.domains.items():
            states[name] = list(domain.labels) if domain.ordered else set(domain.labels)  # A set claims no order.
        return {"weights": count_column, "states": states, "case": "keep"}

    def counted(self, counts: Array) -> pd.DataFrame:
        """The rows with these (row,) counts. The smallest is last, where it cannot be taken for a row of totals."""
        return self.labels.assign(**{self.data_options["weights"]: counts}).take(np.argsort(-counts, kind="stable"))

    def fit(self, diagram: Diagram, counts: Array) -> CausalModel:
        return fit(diagram, self.counted(counts), seed=self.seed, **self.data_options, **self.fit_options)

    def held_out_logs(self, name: str, diagram: Diagram, training: Array, rows: Array) -> Array:
        try:
            logs = self.fit(diagram, training).log_prob(self.labels.take(rows), case="keep")
        except CausalError as error:
            raise CausalError(f"With one fold held out, {name!r} cannot be fitted. {error}") from error
        # Maximum likelihood stores a zero as a tiny number, whose size must not decide the comparison.
        uniform = -sum(np.log(len(domain)) for domain in self.study.domains.values())
        return np.where(logs < uniform - defaults.IMPOSSIBLE_DEFICIT, -np.inf, logs)

    def rival(self, name: str, diagram: Diagram, query: Query | None, level: float | None) -> Rival:
        try:
            model = self.fit(diagram, self.distinct.weights)
        except CausalError as error:
            error.add_note(f"This is the fit of {name!r}.")
            raise
        fitted = partial(Rival, diagram, model.bic, model.converged, bool(diagram.hidden or self.study.missing_cells))
        if query is None:
            return fitted()
        try:
            return fitted(answer=model.query(query, level))
        except NotIdentifiableError:
            rows = self.counted(self.distinct.weights)
        try:
            return fitted(answer=bounds(diagram, rows, query, interval=level, seed=self.seed, **self.data_options))
        except CausalError as refusal:  # The data refute the diagram, or the bounds are out of reach.
            return fitted(refusal=str(refusal))


def compare(
    diagrams: Any,
    data: Any,
    query: str | Query | None = None,
    *,
    folds: int = defaults.FOLDS,
    interval: float | None = 0.95,
    seed: int | None = 0,
    **options: Any,
) -> Comparison:
    """Set rival diagrams side by side: how well each predicts held-out rows, its BIC, and its answer.

    Parameters
    ----------
    diagrams
        A list of diagrams over the same observed variables, or a dict of them by name.
    data
        A pandas, Polars or Arrow frame, or the path of a CSV, TSV or Parquet file.
    query
        Text such as ``"P(Y | do(X))"``. A diagram that does not identify it gives bounds. By default,
        the effect of the first diagram's exposure on its outcome, or no query if it marks none.
    folds
        How many parts the observations are dealt into. Each part is predicted by a fit to the others.
    interval
        The level of the answers' intervals, or None for no intervals.
    seed
        The same seed gives the same folds and the same result. None takes a fresh one.
    options
        Those of `fit`, the data's among them. They apply to every diagram.
    """
    named = _read_diagrams(diagrams)
    folds, seed = require_count("folds", folds, least=2), as_seed(seed)
    check_level(interval)
    of_data, of_fit = _split(options)
    first = next(iter(named.values()))
    question = None
    if query is not None or (first.exposure and first.outcome):
        _, question = read_question(first, query)

    study = read_data(data, first.observed, **of_data)
    if study.counts.total < folds:
        raise CausalError(f"{folds} folds need as many observations, and the data have {study.counts.total:.0f}.")
    if question is not None:
        question = with_own_labels(question, study.domains)
    table = _Table(study, seed, of_fit)
    rivals = {name: table.rival(name, diagram, question, interval) for name, diagram in named.items()}
    scorers = {name: partial(table.held_out_logs, name, diagram) for name, diagram in named.items()}
    held_out = cross_validate(scorers, table.distinct.weights, folds, seed)

    # An option for single variables, such as a known table, can set equivalent diagrams apart.
    equivalent = set()
    if not any(isinstance(value, Mapping) for value in of_fit.values()):
        pairs = itertools.combinations(named, 2)
        equivalent = {frozenset((a, b)) for a, b in pairs if are_equivalent(named[a], named[b])}
    notes = list(study.notes)
    if study.missing_cells:
        notes.append("Missing cells were summed out. This assumes that they are missing at random.")
    return Comparison(rivals, held_out, folds, question, frozenset(equivalent), tuple(notes))
