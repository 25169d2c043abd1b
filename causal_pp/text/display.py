"""Results describe themselves once, as sections. This renders those as text and as HTML."""

from __future__ import annotations

import base64
import html
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from causal_pp.text.pictures import Picture

_WIDTH = 100
STYLE = (
    ".causal-pp h4{margin:1.1em 0 .3em}.causal-pp p{margin:.3em 0;max-width:52em}"
    ".causal-pp table{border-collapse:collapse;margin:.4em 0;font-variant-numeric:tabular-nums}"
    ".causal-pp th,.causal-pp td{padding:.2em .9em .2em 0;text-align:left;border-bottom:1px solid #8884}"
    ".causal-pp code{white-space:pre-wrap;overflow-wrap:anywhere}.causal-pp "
    "img{max-width:100%;display:block;margin:.7em 0}"
)


@dataclass(frozen=True)
class TextTable:
    """Rows of text under a header, and how many more rows were left out."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    omitted: int = 0


@dataclass(frozen=True)
class Formula:
    """Text that must not be wrapped."""

    text: str


@dataclass(frozen=True)
class Image:
    """A picture that HTML shows and text leaves out. It is drawn only when shown."""

    draw: Callable[[], Picture]
    description: str


Part = str | TextTable | Formula | Image


@dataclass(frozen=True)
class Section:
    """A title, and what stands under it."""

    title: str
    parts: Sequence[Part]


def _omission(table: TextTable) -> list[str]:
    return [f"… and {table.omitted:,} more rows."] if table.omitted else []


def _lines(part: Part) -> list[str]:
    if isinstance(part, TextTable):
        rows = [part.header, *part.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] + _omission(part)
    if isinstance(part, Formula):
        return [part.text]
    return textwrap.wrap(part, _WIDTH, break_on_hyphens=False) if isinstance(part, str) else []


def _element(tag: str, text: str) -> str:
    # Notebooks typeset whatever stands between dollar signs in one text node.
    return f"<{tag}>{html.escape(text).replace('$', '<span>$</span>')}</{tag}>"


def _markup(part: Part) -> str:
    if isinstance(part, TextTable):
        header = "".join(_element("th", cell) for cell in part.header)
        rows = "".join(f"<tr>{''.join(_element('td', cell) for cell in row)}</tr>" for row in part.rows)
        return f"<table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>" + "".join(
            map(_markup, _omission(part))
        )
    if isinstance(part, Formula):
        return "<p>" + re.sub(r"Σ_\{(.*?)\}", r"Σ<sub>\1</sub>", _element("code", part.text)) + "</p>"
    if isinstance(part, Image):
        encoded = base64.b64encode(part.draw().render("svg")).decode()
        return f'<img alt="{html.escape(part.description)}" src="data:image/svg+xml;base64,{encoded}">'
    return _element("p", part)


class Displayed:
    """Gives a result its text and its notebook display, from its `sections`."""

    def sections(self) -> list[Section]:
        """What the result has to say."""
        raise NotImplementedError

    def __repr__(self) -> str:
        blocks = ([s.title, *(f"  {line}" for part in s.parts for line in _lines(part))] for s in self.sections())
        return "\n\n".join(map("\n".join, blocks))

    def _repr_html_(self) -> str:
        body = "".join(_element("h4", s.title) + "".join(map(_markup, s.parts)) for s in self.sections())
        return f'<div class="causal-pp tex2jax_ignore mathjax_ignore"><style>{STYLE}</style>{body}</div>'
