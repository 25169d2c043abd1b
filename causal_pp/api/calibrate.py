"""`cp.calibrate`."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from causal_pp import limits
from causal_pp.answers.answer import Answer
from causal_pp.api.bounds import bounds
from causal_pp.api.finite_id import finite_id
from causal_pp.api.fit import fit
from causal_pp.api.model import CausalModel
from causal_pp.api.plug_in import plug_in
from causal_pp.checks.calibration import Calibration
from causal_pp.checks.measures import Estimate
from causal_pp.checks.simulated_studies import Estimator, run_studies
from causal_pp.data.labels import Domain, Label, with_own_labels
from causal_pp.data.reading import DataOptions
from causal_pp.identification.actions import Hold, LeaveFree
from causal_pp.identification.query import Event, Probability, Query
from causal_pp.identification.verdict import judge
from causal_pp.inference.errors import CausalError, listing, suggestion
from causal_pp.problem.arguments import as_seed, check_level, require_count
from causal_pp.problem.question import question_for, read_question
from causal_pp.text.diagram import Diagram

MODEL, PLUG_IN, FINITE_ID, BOUNDS = "model", "plug-in", "FiniteID", "bounds"
_CALLS: dict[str, Callable[..., Any]] = {MODEL: fit, PLUG_IN: plug_in, FINITE_ID: finite_id, BOUNDS: bounds}
_SET_HERE = ("seed", "interval", "outcome", "progress")


def _options_of(kind: str) -> list[str]:
    """The options that a user may pass on to one of the package's estimators."""
    parameters = inspect.signature(_CALLS[kind]).parameters.values()
    own = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    return [name for name in (*own, *DataOptions.__annotations__) if name not in _SET_HERE]


def _takes(function: Callable[..., Any], arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    except ValueError:  # A built-in function may not show its signature.
        return arguments == 1
    return True


@dataclass(frozen=True)
class _Analyst:
    """What is assumed and asked in every study. `states` are the truth's, for the diagram's variables."""

    diagram: Diagram
    query: Query
    level: float | None
    states: Mapping[str, list[Label]]

    def with_states(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options, with the true states declared, so that a small study still has every cell."""
        given, bins = options.get("states") or {}, options.get("bins") or {}
        if not isinstance(given, Mapping):
            raise CausalError("states= must be a dict with an entry for each variable that it concerns.")
        # One number for bins= cuts only what has no declared states.
        binned = set(bins) if isinstance(bins, Mapping) else self.states.keys() - set(self.query.variables)
        states = {name: labels for name, labels in self.states.items() if name not in binned} | dict(given)
        for name in self.query.variables:
            if name in binned or list(Domain.declared(name, states[name]).labels) != self.states[name]:
                raise CausalError(
                    f"The truth is known for the states {self.states[name]} of {name!r}, so states= and bins= "
                    "cannot change them."
                )
        return {**options, "states": states}

    def by_model(self, options: Mapping[str, Any], rows: pd.DataFrame, seed: int) -> Any:
        return fit(self.diagram, rows, seed=seed, progress=False, **options).query(self.query, self.level)

    def by_plug_in(self, options: Mapping[str, Any], rows: pd.DataFrame, seed: int) -> Any:
        return plug_in(self.diagram, rows, self.query, interval=self.level, seed=seed, **options)

    def by_bounds(self, options: Mapping[str, Any], rows: pd.DataFrame, seed: int) -> Any:
        return bounds(self.diagram, rows, self.query, interval=self.level, seed=seed, **options)

    def by_finite_id(self, options: Mapping[str, Any], rows: pd.DataFrame, seed: int) -> Estimate:
        """One set of tables for each value of the free treatments, which are the answer's first axes."""
        actions = self.query.terms[0].do
        held = {action.variable: action.label for action in actions if isinstance(action, Hold)}
        free = [action.variable for action in actions if isinstance(action, LeaveFree)]
        answers = []
        for labels in itertools.product(*(self.states[name] for name in free)):
            cell = dict(zip(free, map(str, labels), strict=True))
            tables = finite_id(self.diagram, rows, held | cell, outcome=self._events, **options)
            answers.append(tables.query(self.query.map(partial(Probability.at, cell=cell)), self.level))
        value, lower, upper, unsupported = (np.ravel([getattr(a, name) for a in answers]) for name in Estimate._fields)
        return Estimate(value, lower, upper, unsupported) if self.level else Estimate(value, None, None, unsupported)

    @property
    def _events(self) -> list[str]:
        return list(dict.fromkeys(event.variable for term in self.query.terms for event in term.events))

    def finite_id_obstacle(self) -> str | None:
        """Why FiniteID cannot answer the query, if it cannot."""
        terms = self.query.terms
        is_plain = all(isinstance(action, Hold | LeaveFree) for action in terms[0].do)
        if not is_plain or any(term.counterfactual for term in terms):
            return "its tables do not answer counterfactuals"
        if any(set(term.do) != set(terms[0].do) for term in terms):
            return "its tables hold one intervention, and the query compares two"
        joint = Probability(tuple(map(Event, self._events)), do=terms[0].do)
        if judge(self.diagram, Query(joint)).obstacle:
            return f"it needs {joint}, which is not identifiable"
        if max(map(len, self.diagram.districts())) > limits.CALIBRATED_DISTRICT:
            return f"a district has over {limits.CALIBRATED_DISTRICT} variables"
        return None

    def estimator(self, kind: str, options: Mapping[str, Any]) -> Estimator:
        """One of the package's estimators. It is refused at once if no data could let it answer."""
        if kind != BOUNDS:
            judge(self.diagram, self.query).require_number()
        if kind == FINITE_ID and (obstacle := self.finite_id_obstacle()):
            raise CausalError(f"FiniteID cannot be calibrated here, because {obstacle}. Leave it out of estimators=.")
        methods = {MODEL: self.by_model, PLUG_IN: self.by_plug_in, FINITE_ID: self.by_finite_id, BOUNDS: self.by_bounds}
        return partial(methods[kind], self.with_states(options))


def _usual_estimators(analyst: _Analyst) -> tuple[list[str], dict[str, str]]:
    """Those that the query allows, and why the others are left out."""
    if judge(analyst.diagram, analyst.query).obstacle:
        return [BOUNDS], {"Every point estimate": "the query is not identifiable from the assumed diagram"}
    if obstacle := analyst.finite_id_obstacle():
        return [MODEL, PLUG_IN], {FINITE_ID: obstacle}
    return [MODEL, PLUG_IN, FINITE_ID], {}


def _by_name(estimators: Any) -> dict[str, Any]:
    """A list of names and dicts as one dict. Each value is a kind of estimator, fit options, or a function."""
    entries = [estimators] if isinstance(estimators, str) or not isinstance(estimators, Iterable) else estimators
    chosen: dict[str, Any] = {}
    for entry in entries:
        if not isinstance(entry, str | Mapping):
            raise CausalError(f"estimators= takes names and dicts, such as ['model', {{'mine': f}}], not {entry!r}.")
        for name, how in ({entry: entry} if isinstance(entry, str) else entry).items():
            if not isinstance(name, str) or name in chosen:
                raise CausalError(f"Each estimator needs a text of its own as its name, and {name!r} is not one.")
            if isinstance(how, str) and how not in _CALLS:
                raise CausalError(f"There is no estimator {how!r}. {suggestion(how, _CALLS)}")
            if not isinstance(how, str | Mapping) and not (callable(how) and _takes(how, 1)):
                raise CausalError(f"The estimator {name!r} must be a dict of fit options, or a function of the rows.")
            chosen[name] = how
    if not chosen:
        raise CausalError("estimators= is empty. Name some, or leave it out for the usual ones.")
    return chosen


def _by_function(function: Callable[[pd.DataFrame], Any], rows: pd.DataFrame, seed: int) -> Any:
    return function(rows)


def _build(analyst: _Analyst, chosen: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Estimator]:
    """The estimators, each with the options that it takes. An option that none takes is refused."""
    built: dict[str, Estimator] = {}
    used: set[str] = set()
    for name, how in chosen.items():
        if callable(how):
            built[name] = partial(_by_function, how)
            continue
        kind, own = (how, {}) if isinstance(how, str) else (MODEL, how)
        allowed = _options_of(kind)
        for option in own:
            if option not in allowed:
                raise CausalError(f"The estimator {name!r} cannot set {option!r}. {suggestion(option, allowed)}")
        shared = {option: value for option, value in options.items() if option in allowed and option not in own}
        used.update(shared)
        built[name] = analyst.estimator(kind, {**shared, **own})
    known = list(dict.fromkeys(option for kind in _CALLS for option in _options_of(kind)))
    for option in options:
        if option not in known:
            raise CausalError(f"There is no option {option!r}. {suggestion(option, known)}")
        if option not in used:
            raise CausalError(f"{option}= would change nothing, because none of {listing(chosen)} takes it.")
    return built


def _simulate(model: CausalModel, length: int, alter: Any, rng: np.random.Generator) -> pd.DataFrame:
    rows = model.sample(length, seed=int(rng.integers(2**62)))
    if alter is None:
        return rows
    altered = alter(rows, rng) if _takes(alter, 2) else alter(rows)
    if not isinstance(altered, pd.DataFrame):
        raise CausalError(f"alter= must return a pandas frame, and it gave {type(altered).__name__}.")
    return altered


def _read_analyst(model: CausalModel, diagram: Any, truth: Answer, level: float | None, is_altered: bool) -> _Analyst:
    diagram, question = read_question(diagram, truth.query)
    absent = [name for name in diagram.observed if name not in model.diagram.observed]
    if absent and not is_altered:
        raise CausalError(
            f"The assumed diagram observes {listing(absent)}, which the simulated rows lack. They show only "
            f"{listing(model.diagram.observed)}. Mark the rest [latent]."
        )
    states = {name: model.states[name] for name in diagram.observed if name not in absent}
    return _Analyst(diagram, question, level, states)


def calibrate(
    true_model: CausalModel,
    query: str | Query | None,
    rows: int = 2000,
    repeats: int = 100,
    *,
    seed: int | None = 0,
    interval: float | None = 0.95,
    estimators: Any = None,
    diagram: Diagram | str | None = None,
    alter: Callable[..., pd.DataFrame] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Calibration:
    """Simulate studies from a model, and measure each estimator's bias, error and coverage on them.

    `joblib.parallel_config` spreads the studies over workers, with the same result.

    Parameters
    ----------
    true_model
        A given or fitted model, which is taken as the truth. The simulated rows hide its latents.
    query
        Text such as ``"P(Y | do(X))"``. None is the effect of the diagram's exposure on its outcome.
    rows, repeats
        The rows in each study, and the number of studies.
    seed
        The same seed gives the same result. None takes a fresh one.
    interval
        The level of the package's intervals, or None for no intervals.
    estimators
        By default ``"model"``, ``"plug-in"`` and, where the query allows, ``"FiniteID"``, or else
        ``"bounds"`` if the query is not identifiable. A dict adds estimators by name. Each is a dict
        of options for `fit`, or a function from the rows to an `Answer` or to (value, lower, upper).
        A function refuses a study by raising a `CausalError`. A list of names and such dicts runs only those.
    diagram
        The diagram that the analyst assumes. By default, the true one.
    alter
        A function that returns each simulated table changed, as by blanking cells. It takes the
        rows and, if it has a second parameter, a seeded NumPy generator.
    progress
        Whether a long run shows a bar. By default it does on a terminal and in a notebook.
    options
        Those of `fit` and `bounds`, the data's among them. Each goes to the estimators that take it.

    Raises
    ------
    NotIdentifiableError
        If the true model does not determine the query, or if a point estimator is asked for and the
        assumed diagram does not identify the query.
    """
    if not isinstance(true_model, CausalModel):
        raise CausalError(
            f"The truth must be a CausalModel, not {type(true_model).__name__}. Use cp.fit or CausalModel.from_tables."
        )
    rows, repeats, seed = require_count("rows", rows), require_count("repeats", repeats), as_seed(seed)
    check_level(interval)
    if alter is not None and not (callable(alter) and (_takes(alter, 1) or _takes(alter, 2))):
        raise CausalError("alter= must be a function of the rows, or of the rows and a random generator.")

    question = question_for(true_model.diagram, query)
    question.require_variables(true_model.diagram.observed, true_model.diagram.hidden)
    truth = replace(true_model.query(question, None), query=with_own_labels(question, true_model.core.domains))
    if not np.isfinite(truth.value).any():
        raise CausalError(f"{question} is infinite or undefined in the true model, so an estimate has no error.")
    assumed = true_model.diagram if diagram is None else diagram
    analyst = _read_analyst(true_model, assumed, truth, interval, alter is not None)

    skipped: dict[str, str] = {}
    if estimators is None or isinstance(estimators, Mapping):
        usual, skipped = _usual_estimators(analyst)
        estimators = [*usual, estimators or {}]
    chosen = _by_name(estimators)
    simulate = partial(_simulate, true_model, rows, alter)
    result = run_studies(simulate, truth.value, _build(analyst, chosen, options), repeats, seed, interval, progress)
    for name, how in chosen.items():
        refusals = result.runs[name].refusals
        if len(refusals) == repeats and (how in (MODEL, BOUNDS) or isinstance(how, Mapping)):
            raise CausalError(f"The estimator {name!r} refused every study. {refusals[0]}")

    notes = list(true_model.assumptions)
    if analyst.diagram != true_model.diagram:
        notes.append("The estimators assume a diagram other than the true model's.")
    if truth.standard_error is not None:
        notes.append(f"The truth was sampled, with a standard error of up to {np.nanmax(truth.standard_error):.2g}.")
    return replace(
        result,
        title=f"{truth.query} in {repeats:,} simulated studies of {rows:,} rows",
        cells=truth.to_pandas().index if truth.axes else None,
        skipped=skipped,
        notes=tuple(notes),
    )
