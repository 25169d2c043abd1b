"""Rival diagrams side by side, judged by how well their fits predict rows that they have not seen."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from causal_pp import defaults, limits
from causal_pp.answers.answer import Answer, Result, interval_text, json_number, number
from causal_pp.identification.query import Query
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, listing
from causal_pp.text.diagram import Diagram
from causal_pp.text.display import Displayed, Part, Section, TextTable

_LARGEST_URN = 10**9  # NumPy draws without replacement only from fewer observations than this.


def split_counts(counts: Array, folds: int, seed: int) -> Iterator[Array]:
    """Deal the observations behind (row,) counts into folds at random, and yield each fold's (row,) counts.

    The folds are equal in size, or in a huge table equal up to sampling noise. Giving each row the
    same share of its count in every fold would be wrong: a fold would then repeat its training data.
    """
    rng, left = np.random.default_rng(seed), counts.astype(np.int64)
    for folds_left in range(folds, 0, -1):
        total = int(left.sum())
        if total < _LARGEST_URN:
            held = rng.multivariate_hypergeometric(left, total // folds_left)
        else:
            held = rng.binomial(left, 1 / folds_left)
        left = left - held
        yield held


class HeldOut(NamedTuple):
    """Each diagram's held-out `logs`, and the observations' `counts`. Both have the axis (row of a fold,)."""

    logs: Mapping[str, Array]
    counts: Array

    def mean(self, values: Array) -> tuple[float, float]:
        """The mean over observations, and its standard error."""
        total = self.counts.sum()
        if not np.isfinite(values).all():
            return -math.inf, math.nan
        mean = self.counts @ values / total
        variance = self.counts @ (values - mean) ** 2 / (total - 1)
        return float(mean), math.sqrt(variance / total)


def cross_validate(
    scorers: Mapping[str, Callable[[Array, Array], Array]], counts: Array, folds: int, seed: int
) -> HeldOut:
    """K-fold cross-validation, on the same folds for all.

    `scorer(training, rows)` fits the (row,) counts `training`, and gives the log-probabilities of the numbered rows.
    """
    logs: dict[str, list[Array]] = {name: [] for name in scorers}
    held_counts = []
    for held in split_counts(counts, folds, seed):
        rows = np.flatnonzero(held)
        held_counts.append(held[rows].astype(np.float64))
        for name, scorer in scorers.items():
            logs[name].append(scorer(counts - held, rows))
    return HeldOut({name: np.concatenate(parts) for name, parts in logs.items()}, np.concatenate(held_counts))


def _pattern(diagram: Diagram) -> tuple[set[Any], set[Any]]:
    """The skeleton, and the colliders whose parents are not adjacent."""
    parents = diagram.graph.parents
    skeleton = {frozenset((parent, child)) for child in parents for parent in parents[child]}
    colliders = set()
    for child in parents:
        pairs = map(frozenset, itertools.combinations(parents[child], 2))
        colliders |= {(pair, child) for pair in pairs if pair not in skeleton}
    return skeleton, colliders


def are_equivalent(first: Diagram, second: Diagram) -> bool:
    """Whether two diagrams are known to allow the same distributions. With latents, only equal ones are."""
    if first.hidden or second.hidden:
        return first == second
    return _pattern(first) == _pattern(second)  # Verma and Pearl's criterion.


@dataclass(frozen=True, eq=False)
class Rival:
    """A diagram, with what its fit to all the data gives.

    `answer` is None without a query, or with a `refusal`. `is_iterative` says that the fit had
    latents or missing cells to sum out, and so is only near its optimum.
    """

    diagram: Diagram
    bic: float
    converged: bool
    is_iterative: bool
    answer: Result | None = None
    refusal: str | None = None


class Score(NamedTuple):
    """A diagram's figures for one observation, and whether it predicts clearly worse than the best."""

    held_out_log_likelihood: float
    standard_error: float
    difference: float
    difference_error: float
    worse: bool


def _with_error(value: float, error: float, style: str) -> str:
    return f"{value:{style}} ± {error:{style}}" if math.isfinite(value) else str(value)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Rival diagrams side by side.

    `best` names the one with the highest held-out log-likelihood, and `plausible` all that the data
    cannot tell from it. `answers` holds each one's `Answer`, or its `Bounds` where it does not
    identify the query. `equivalent` holds the pairs that no data could tell apart.
    """

    rivals: Mapping[str, Rival]
    held_out: HeldOut
    folds: int
    query: Query | None
    equivalent: frozenset[frozenset[str]]
    notes: tuple[str, ...] = ()

    @property
    def observations(self) -> int:
        """How many observations were held out, each once."""
        return int(self.held_out.counts.sum())

    @cached_property
    def best(self) -> str:
        """The diagram that predicts held-out rows best, if only by chance."""
        return max(self.rivals, key=lambda name: self.held_out.mean(self.held_out.logs[name])[0])

    def _is_worse(self, name: str, difference: float, error: float) -> bool:
        """Whether a deficit is beyond sampling noise, and beyond what the fits' own imprecision explains."""
        if frozenset((name, self.best)) in self.equivalent or math.isnan(difference):
            return False
        if math.isinf(difference):
            return True
        # A right diagram can lose on held-out rows through the noise of its regressions alone.
        if self.rivals[name].bic < self.rivals[self.best].bic:
            return False
        # Any rival may come first by chance, so the level is shared among all pairs, in both directions.
        pairs = math.comb(len(self.rivals), 2)
        least = [
            -special.ndtri(defaults.COMPARISON_FALSE_ALARMS / (2 * pairs)) * error,
            defaults.LEAST_TOTAL_DIFFERENCE / self.observations,
        ]
        if self.rivals[name].is_iterative:
            least.append(defaults.LEAST_ITERATIVE_DIFFERENCE)
        return bool(-difference > max(least))

    @cached_property
    def _scores(self) -> dict[str, Score]:
        scores, best_logs = {}, self.held_out.logs[self.best]
        for name, logs in self.held_out.logs.items():
            difference, error = math.nan, math.nan
            if np.isfinite(best_logs).all():
                difference, error = self.held_out.mean(logs - best_logs)
            scores[name] = Score(*self.held_out.mean(logs), difference, error, self._is_worse(name, difference, error))
        return scores

    @property
    def plausible(self) -> list[str]:
        """The best diagram, and those that the data cannot tell from it."""
        return [name for name, score in self._scores.items() if not score.worse]

    @property
    def answers(self) -> dict[str, Result]:
        """Each diagram's answer to the query, where it has one."""
        return {name: rival.answer for name, rival in self.rivals.items() if rival.answer is not None}

    def _figures(self, name: str) -> dict[str, Any]:
        rival = self.rivals[name]
        figures = self._scores[name]._asdict() | {"bic": rival.bic}
        if self.query is not None:
            figures["identifiable"] = isinstance(rival.answer, Answer)
        return figures

    def to_pandas(self, by_cell: bool = False) -> pd.DataFrame:
        """One row for each diagram.

        `held_out_log_likelihood` is the mean for one observation, in nats, with its `standard_error`.
        `difference` is that minus the best one's, and `difference_error` its paired standard error.
        `worse` says that the difference is clear. `bic` is that of the fit to all the data. A query
        for a single quantity adds `value`, `lower`, `upper` and `unsupported`. Bounds have no value.

        Parameters
        ----------
        by_cell
            Whether to give the answers instead, with a row for each diagram and cell.
        """
        if by_cell:
            return self._cells()
        frame = pd.DataFrame.from_dict({name: self._figures(name) for name in self.rivals}, orient="index")
        frame = frame.rename_axis("diagram")
        if self.query is not None and not self.query.axes and self.answers:
            frame = frame.join(self._cells())
        return frame

    def _cells(self) -> pd.DataFrame:
        if self.query is None or not self.answers:
            raise CausalError("No diagram answered a query, so there are no cells to list.")
        frames = {name: answer.to_pandas().reindex(columns=Answer.columns) for name, answer in self.answers.items()}
        frame = pd.concat(frames, names=["diagram"])
        return frame if self.query.axes else frame.droplevel(1)

    def to_dict(self) -> dict[str, Any]:
        """The comparison as plain values, for JSON. What is not finite is null."""
        diagrams = {}
        for name, rival in self.rivals.items():
            diagrams[name] = {key: json_number(figure) for key, figure in self._figures(name).items()}
            answer = None if rival.answer is None else rival.answer.to_dict()
            diagrams[name] |= {"diagram": str(rival.diagram), "answer": answer, "refusal": rival.refusal}
        return {
            "query": None if self.query is None else str(self.query),
            "observations": self.observations,
            "folds": self.folds,
            "best": self.best,
            "plausible": self.plausible,
            "diagrams": diagrams,
            "notes": [*self._verdict(), *self._cautions()],
        }

    def _verdict(self) -> list[str]:
        plausible = self.plausible
        worse = [name for name in self.rivals if name not in plausible]
        remarks = []
        if len(plausible) > 1:
            remarks.append(f"The data cannot tell these diagrams apart: {listing(plausible)}.")
        if worse:
            remarks.append(f"These predict clearly worse than {self.best}: {listing(worse)}.")
        if equivalent := [name for name in self.rivals if frozenset((name, self.best)) in self.equivalent]:
            remarks.append(f"No amount of such data could tell {self.best} from {listing(equivalent)}.")
        remarks.append(
            "A good fit does not show that a diagram is right. Equivalent diagrams fit equally well and can give "
            "different answers, so choose among them by what you know of the subject."
        )
        return remarks

    def _cautions(self) -> list[str]:
        cautions = list(self.notes)
        for name, rival in self.rivals.items():
            if not rival.converged:
                cautions.append(f"The fit of {name} did not converge, so it may look worse than it is.")
            if math.isinf(self._scores[name].held_out_log_likelihood):
                cautions.append(f"The fit of {name} gave some held-out rows no chance at all. Use a prior above 0.")
        return cautions

    def _table_of_fits(self) -> TextTable:
        rows = []
        for name, score in self._scores.items():
            held_out = _with_error(score.held_out_log_likelihood, score.standard_error, ".4f")
            style = ".4f" if score.difference_error >= 1e-4 else ".1e"
            difference = "best" if name == self.best else _with_error(score.difference, score.difference_error, style)
            rows.append([name, held_out, difference, f"{self.rivals[name].bic:.1f}"])
        return TextTable(["diagram", "held-out log-likelihood", "difference", "BIC"], rows)

    def _table_of_answers(self) -> list[Part]:
        answers = self.answers
        parts: list[Part] = []
        if answers:
            first = next(iter(answers.values()))
            rows = []
            for cell, labels in enumerate(first.cells(max(limits.ROWS_SHOWN // len(answers), 1))):
                rows += [[*map(str, labels), name, *_printed(answer, cell)] for name, answer in answers.items()]
            header = [*first.axes, "diagram", "value", f"{first.percent} interval" if first.level else "range"]
            parts.append(TextTable(header, rows, omitted=np.size(first.lower) * len(answers) - len(rows)))
        if bounded := [name for name, answer in answers.items() if not isinstance(answer, Answer)]:
            parts.append(f"The query is not identifiable in {listing(bounded)}, so that range is made from bounds.")
        for name, rival in self.rivals.items():
            if rival.refusal:
                parts.append(f"The query is not identifiable in {name}, and has no bounds. {rival.refusal}")
        return parts

    def sections(self) -> list[Section]:
        legend = (
            f"Log-likelihoods are for one observation, from {self.folds} folds of {self.observations:,} in all, "
            "± a standard error. Higher is better, and a lower BIC is better."
        )
        sections = [Section("Rival diagrams", [self._table_of_fits(), legend, *self._verdict(), *self._cautions()])]
        if self.query is not None:
            sections.append(Section(str(self.query), self._table_of_answers()))
        return sections


def _printed(answer: Result, cell: int) -> list[str]:
    lower, upper = np.ravel(answer.lower)[cell], np.ravel(answer.upper)[cell]
    ends = "" if np.isnan(lower) else interval_text(lower, upper)
    if not isinstance(answer, Answer):
        return ["only bounds", ends]
    if np.ravel(answer.unsupported)[cell]:
        return ["unsupported", ends]
    return [number(np.ravel(answer.value)[cell]), ends]
