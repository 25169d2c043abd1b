"""`cross_check`: a model's answer beside those of estimators that share none of its fitting."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from causal_pp import defaults, limits
from causal_pp.answers.answer import Answer, json_number, number
from causal_pp.answers.cells import Grid
from causal_pp.checks.simulation import OutOfReach, Simulation
from causal_pp.estimators.plug_in import plug_in_answer
from causal_pp.fitting.goodness import check_districts
from causal_pp.identification.estimand import Estimand
from causal_pp.identification.verdict import estimand_of
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError, listing
from causal_pp.model.model import Model
from causal_pp.problem.problem import Problem
from causal_pp.text.charts import Rows
from causal_pp.text.display import Displayed, Part, Section
from causal_pp.text.pictures import Picture

MODEL, PYRO, PLUG_IN, EVALUATOR, SAMPLER = "model", "Pyro samples", "plug-in", "FiniteID evaluator", "FiniteID sampler"


@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(Displayed):
    """Estimators side by side.

    `agrees` is True, False, or None where the check cannot tell, and `reason` says why. `values`
    holds each estimator's array, and `skipped` why the others were out of reach.
    """

    answer: Answer
    values: Mapping[str, Array]
    skipped: Mapping[str, str]
    agrees: bool | None
    reason: str
    plug_in: Answer | None = None
    total_variation: float | None = None
    total_variation_error: float | None = None

    def to_pandas(self) -> pd.DataFrame:
        """One row for each cell, and one column for each estimator."""
        return pd.DataFrame({name: np.ravel(v) for name, v in self.values.items()}, index=self.answer.to_pandas().index)

    def shown(self, name: str) -> Array:
        """An estimator's flat values, with NaN where the data do not support them."""
        judge = self.answer if name in (MODEL, PYRO) or self.plug_in is None else self.plug_in
        return np.where(np.ravel(judge.unsupported), np.nan, np.ravel(self.values[name]))

    def to_dict(self) -> dict[str, Any]:
        """The check as plain values, for JSON."""
        values = {name: list(map(json_number, self.shown(name))) for name in self.values}
        verdict = {"agrees": self.agrees, "reason": self.reason, "total_variation": self.total_variation}
        return verdict | {"values": values, "skipped": dict(self.skipped)}

    def plot(self) -> Picture:
        """A chart of the estimators side by side."""

        def draw(rows: Rows) -> None:
            rows.bars(self.answer.lower, self.answer.upper, "the model's interval", color="#e3ebf3", linewidth=22)
            rows.side_by_side({name: self.shown(name) for name in self.values})

        return self.answer.chart(draw, row_height=0.48)

    def sections(self) -> list[Section]:
        def column(values: Array) -> Callable[[int], str]:
            return lambda place: "-" if np.isnan(values[place]) else number(values[place])

        verdict = {True: "The estimators agree", False: "The estimators DISAGREE", None: "Cannot tell"}[self.agrees]
        parts: list[Part] = [
            f"{verdict}: {self.reason}.",
            self.answer.text_table({name: column(self.shown(name)) for name in self.values}),
        ]
        if self.total_variation is not None:
            parts.append(
                "Total variation between the model's and FiniteID's joint distributions: "
                f"{self.total_variation:.3f} ± {self.total_variation_error:.3f}."
            )
        for why in dict.fromkeys(self.skipped.values()):
            if why != self.reason:
                parts.append(
                    f"Out of reach, because {why}: {listing(n for n in self.skipped if self.skipped[n] == why)}."
                )
        return [Section("Cross-check", parts)]


class _Checker:
    """Runs each estimator that is within reach, and collects what disagrees."""

    def __init__(self, model: Model, problem: Problem, answer: Answer, estimand: Estimand, seed: int) -> None:
        self.problem, study = problem, problem.observational
        self.model, self.study, self.answer, self.estimand, self.seed = model, study, answer, estimand, seed
        self.grids = [Grid(answer.query, term, model.domains) for term in answer.query.terms]
        self.values: dict[str, Array] = {MODEL: np.asarray(answer.value)}
        self.skipped: dict[str, str] = {}
        self.faults: list[str] = []
        self.same_rows = bool(model.fitted and model.fitted.margins.describe(study.counts))

    def attempt(self, name: str, run: Callable[[], Any], needs_rows: bool = True) -> Any:
        if needs_rows and self.study.missing_cells:
            self.skipped[name] = "the other estimators need complete rows, and cells are missing"
            return None
        try:
            return run()
        except TooLargeError:
            self.skipped[name] = "its tables would be too large"
        except OutOfReach as reason:
            self.skipped[name] = str(reason)
        return None

    @cached_property
    def simulations(self) -> list[Simulation]:
        pairs = zip(self.estimand.derivations, self.grids, strict=True)
        return [Simulation(d, grid, self.model.untruncated, self.study.counts, self.seed) for d, grid in pairs]

    def _cells(self, where: Array) -> str:
        labels = [self.answer.cells()[place] for place in np.flatnonzero(where)]
        cells = (
            f"({listing(f'{axis}={label}' for axis, label in zip(self.answer.axes, own, strict=True))})"
            for own in labels
        )
        return f" at {listing(cells, 4)}" if self.answer.axes else ""

    def add_samples(self, name: str, run: Callable[[Simulation], tuple[Array, Array]], exact: str) -> None:
        """A sampler must match its own exact twin, up to its Monte Carlo error."""
        terms = self.attempt(name, lambda: [run(simulation) for simulation in self.simulations], name != PYRO)
        if not terms:
            return
        self.values[name] = self.answer.query.combine([value for value, _ in terms])
        if exact in self.values and self.answer.query.operator != "/" and self.answer.standard_error is None:
            spans = [grid.limits[1] - grid.limits[0] for grid in self.grids]
            reach = sum(
                span * (3 / np.sqrt(np.maximum(n, 1e-9)) + defaults.NEGLIGIBLE_GAP)
                for span, (_, n) in zip(spans, terms, strict=True)
            )
            if (
                apart := (np.abs(self.values[name] - self.values[exact]) > reach) & ~np.asarray(self.answer.unsupported)
            ).any():
                self.faults.append(f"the {name} differ from the {exact}{self._cells(apart)}")

    def compare_with(self, plug_in: Answer) -> None:
        """The model must lie within the plug-in's interval, stretched for the number of cells.

        On the same rows the two errors go together. On other rows the model's own adds to it.
        """
        own, value = self.answer, np.asarray(self.answer.value)
        stretch = special.ndtri(defaults.CROSS_CHECK_FALSE_ALARMS / 2 / value.size) / special.ndtri(0.025)
        with np.errstate(invalid="ignore"):
            above = value > plug_in.value
            theirs = np.where(above, plug_in.upper - plug_in.value, plug_in.value - plug_in.lower)
            ours = 0 if self.same_rows else np.nan_to_num(np.where(above, value - own.lower, own.upper - value))
            apart = np.abs(value - plug_in.value) > stretch * np.hypot(
                theirs, ours
            ) + defaults.NEGLIGIBLE_GAP * np.maximum(np.abs(value), 1)
        apart = apart & ~np.asarray(own.unsupported)
        if apart.any():
            gap = np.abs(value - plug_in.value)[apart].max()
            self.faults.append(f"the model differs from the plug-in by up to {gap:.3f}{self._cells(apart)}")

    def misfits(self) -> Iterator[str]:
        """The districts that the query uses and the model does not reproduce."""
        used = {node.variable for d in self.estimand.derivations for node in d.numerator.network.nodes}
        graph, counts, record = self.model.diagram.graph.ancestral(used), self.study.counts, self.model.fitted
        if record and self.same_rows:
            checks = record.goodness
        else:
            fitted_on = record.diagnostics.observations if record else math.inf
            network = self.model.untruncated.ancestral(graph.parents)
            checks = check_districts(graph, network, lambda _: counts, counts.total, fitted_on) if used else ()
        for check in checks:
            if check.reproduced is False and used.intersection(check.variables):
                yield f"the model does not reproduce {check.worst} in the district {{{listing(check.variables, 5)}}}"

    def run(self) -> CrossCheck:
        query = self.answer.query
        self.add_samples(PYRO, Simulation.pyro_samples, MODEL)
        plug_in = self.attempt(
            PLUG_IN, lambda: plug_in_answer(self.problem, query, 0.95, self.seed, limits.CROSS_CHECK_JOIN_ENTRIES)
        )
        if plug_in:
            self.values[PLUG_IN] = np.asarray(plug_in.value)
            self.compare_with(plug_in)
        if terms := self.attempt(EVALUATOR, lambda: [simulation.evaluator() for simulation in self.simulations]):
            self.values[EVALUATOR] = query.combine(terms)
        self.add_samples(SAMPLER, Simulation.sampler, EVALUATOR)
        distance = self.attempt("total variation", lambda: max(s.total_variation() for s in self.simulations)) or (
            None,
            None,
        )
        self.faults += self.misfits() if not self.study.missing_cells else []
        return CrossCheck(self.answer, self.values, self.skipped, *self._verdict(plug_in), plug_in, *distance)

    def _verdict(self, plug_in: Answer | None) -> tuple[bool | None, str]:
        if self.faults:
            return False, "; ".join(self.faults)
        if plug_in is None:
            return None, self.skipped[PLUG_IN]
        unsupported = np.asarray(plug_in.unsupported)
        if unsupported.all():
            return (
                None,
                f"the plug-in has too little support, with up to {np.max(plug_in.unseen):.0%} of "
                "its weight on unseen contexts",
            )
        partly = f", where the plug-in has support. It has none{self._cells(unsupported)}" if unsupported.any() else ""
        return True, f"their differences are within sampling noise{partly}"


def check_answer(model: Model, problem: Problem, answer: Answer, seed: int) -> CrossCheck:
    """Check a model's answer, which has its 95% interval, on the problem's rows."""
    return _Checker(model, problem, answer, estimand_of(model.diagram, answer.query), seed).run()
