"""The report of a whole analysis."""

from __future__ import annotations

import html
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from causal_pp.answers.answer import Answer
from causal_pp.checks.cross_check_result import CrossCheck
from causal_pp.checks.diagram_check import DiagramCheck
from causal_pp.estimators.bounds.result import Bounds
from causal_pp.identification.estimand import Estimand, NotIdentifiableError
from causal_pp.identification.query import Query
from causal_pp.identification.verdict import Standing, Verdict
from causal_pp.model.model import Model
from causal_pp.reports.description import diagram_image, fit_figures, fit_lines
from causal_pp.reports.search_chart import plot_search
from causal_pp.text.diagram import Diagram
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


class ModelFront(Protocol):
    """What a report needs of the `CausalModel` that it hands to the user."""

    core: Model


Front = TypeVar("Front", bound=ModelFront)


@dataclass(frozen=True, eq=False, repr=False)
class Report(Displayed, Generic[Front]):
    """The verdict, the answer and the checks.

    `answer` is an `Answer` if the query is identifiable, and else `Bounds`. In the second case
    `obstacle` says why, and there is no `estimand`, `model` or `cross_check`.
    """

    diagram: Diagram
    verdict: Verdict
    answer: Answer | Bounds
    diagram_check: DiagramCheck
    model: Front | None = None
    cross_check: CrossCheck | None = None

    @property
    def query(self) -> Query:
        """The question, with its labels spelt as the data spell them."""
        return self.verdict.query

    @property
    def estimand(self) -> Estimand | None:
        """The query's formula, if it is identifiable."""
        return self.verdict.estimand

    @property
    def obstacle(self) -> NotIdentifiableError | None:
        """Why the query is not identifiable, if it is not."""
        return self.verdict.obstacle

    @property
    def identifiable(self) -> bool:
        """Whether unlimited data would determine the answer."""
        return self.verdict.standing is Standing.IDENTIFIED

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
        if self.model:
            record = self.model.core.record
            lines = fit_lines(self.model.core, record)
            if record.diagnostics.trace_frame()["district"].duplicated().any():
                lines.append(Image(partial(plot_search, record.diagnostics), "The search"))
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
        result = self.verdict.to_dict() | self.answer.to_dict()
        if self.model:
            result["fit"] = fit_figures(self.model.core)
        if self.cross_check:
            result["cross_check"] = self.cross_check.to_dict()
        return result | {"diagram_check": self.diagram_check.to_dict()}
