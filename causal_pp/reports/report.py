"""`estimate`: the main job in one call, and its report."""

from __future__ import annotations

import html
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal_pp import defaults
from causal_pp.answers.answer import Answer
from causal_pp.answers.intervals import check_level
from causal_pp.checks.cross_check import CrossCheck, cross_check
from causal_pp.checks.diagram_check import DiagramCheck, check_on
from causal_pp.data.dataset import DataOptions, read_data
from causal_pp.data.labels import with_own_labels
from causal_pp.estimators.bounds.result import Bounds
from causal_pp.fitting.fit import fit
from causal_pp.identification.diagram import Diagram
from causal_pp.identification.estimand import Estimand, NotIdentifiableError, identify, prepare, verdict_json
from causal_pp.identification.query import Query
from causal_pp.inference.errors import CausalError, suggestion
from causal_pp.model.description import diagram_image, fit_lines
from causal_pp.model.model import CausalModel
from causal_pp.text.display import Displayed, Formula, Image, Part, Section
from causal_pp.text.files import FilePath, write_file

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>body{{font:15px/1.5 system-ui,sans-serif;color:#1c2329;background:#fff;
max-width:54em;margin:2em auto;padding:0 1em}}
h1{{font-size:1.5em;overflow-wrap:anywhere}}
body .causal-pp h4{{font-size:1.15em;margin-top:1.6em}}</style>
</head><body><h1>{title}</h1>{body}</body></html>
"""


@dataclass(frozen=True, eq=False, repr=False)
class Report(Displayed):
    """The verdict, the answer and the checks.

    `answer` is an `Answer` if the query is identifiable, and else `Bounds`. In the second case
    `obstacle` says why, and there is no `estimand`, `model` or `cross_check`.
    """

    diagram: Diagram
    query: Query
    answer: Answer | Bounds
    diagram_check: DiagramCheck
    estimand: Estimand | None = None
    obstacle: NotIdentifiableError | None = None
    model: CausalModel | None = None
    cross_check: CrossCheck | None = None

    @property
    def identifiable(self) -> bool:
        """Whether unlimited data would determine the answer."""
        return self.obstacle is None

    def _warnings(self) -> list[str]:
        verdicts = {
            "the data contradict the diagram": self.diagram_check.passed,
            "the cross-check disagrees": self.cross_check and self.cross_check.agrees,
        }
        warnings = [warning for warning, verdict in verdicts.items() if verdict is False]
        return [f"Warning: {' and '.join(warnings)}, so this answer may be wrong. See below."] if warnings else []

    def sections(self) -> list[Section]:
        verdict: list[Part] = diagram_image(self.diagram, self.obstacle.hedge if self.obstacle else None)
        if self.estimand:
            verdict += [f"Identifiable ({self.estimand.reason}).", Formula(f"{self.query} = {self.estimand.brief()}")]
        elif self.obstacle:
            verdict += [self.obstacle.obstacle, "The data allow only bounds."]
        (answer,) = self.answer.sections()
        parts = [*answer.parts, *self._warnings(), Image(self.answer.plot, "The answer")]
        sections = [Section("Verdict", verdict), Section(f"Answer: {answer.title}", parts)]
        if self.model and self.model.fitted:
            lines = fit_lines(self.model, self.model.fitted)
            if self.model.trace["district"].duplicated().any():
                lines.append(Image(self.model.plot_search, "The search"))
            sections.append(Section("Fit", lines))
        if self.cross_check:
            (check,) = self.cross_check.sections()
            sections.append(Section(check.title, [*check.parts, Image(self.cross_check.plot, "The estimators")]))
        return sections + self.diagram_check.sections()

    def to_html(self, path: FilePath | None = None) -> str:
        """The report as one self-contained page, which is also written to `path` if one is given."""
        page = _PAGE.format(title=html.escape(str(self.query)), body=self._repr_html_())
        if path is not None:
            write_file(path, page.encode())
        return page

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, for JSON."""
        result = verdict_json(self.query, self.estimand or self.obstacle) | self.answer.to_dict()
        if self.model:
            result["fit"] = self.model.to_dict()
        if self.cross_check:
            result["cross_check"] = self.cross_check.to_dict()
        return result | {"diagram_check": self.diagram_check.to_dict()}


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
) -> Report:
    """Verify a query, complete the model, answer and cross-check. If it is not identifiable, bound it.

    `options` are those of `fit`, the data's among them. `experiments` and `monotone` are those of
    `bounds`, and matter only where the query is not identifiable.
    """
    check_level(interval)
    diagram, question = prepare(diagram, query)
    reading: Any = {key: options.pop(key) for key in DataOptions.__annotations__ if key in options}
    for key in options.keys() - (fit.__kwdefaults__ or {}).keys():
        raise CausalError(
            f"There is no option {key!r}. "
            f"{suggestion(key, [*DataOptions.__annotations__, *(fit.__kwdefaults__ or ())])}"
        )
    dataset = read_data(data, diagram.observed, **reading)
    question = with_own_labels(question, dataset.domains)
    tests = check_on(diagram, dataset, most=int(np.clip(defaults.PAIRS_TIMES_ROWS // len(dataset.counts), 50, 500)))
    try:
        estimand = identify(diagram, question)
    except NotIdentifiableError as obstacle:
        from causal_pp.estimators.bounds.table import bounds

        found = bounds(
            diagram,
            dataset,
            question,
            experiments=experiments,
            monotone=monotone,
            interval=interval,
            seed=seed,
            **reading,
        )
        return Report(diagram, question, found, tests, obstacle=obstacle.with_traceback(None))
    model = fit(diagram, dataset, seed=seed, **options)
    check = cross_check(model, dataset, question, seed=seed)
    return Report(diagram, question, model.query(question, interval), tests, estimand, None, model, check)
