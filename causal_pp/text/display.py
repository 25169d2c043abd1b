"""Results describe themselves once, as sections. This renders those as text and as HTML."""

from __future__ import annotations

import base64
import html
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from causal_pp import limits
from causal_pp.text.pictures import Picture

STYLE = (
    ".causal-pp h4{margin:1.1em 0 .3em}.causal-pp p{margin:.3em 0;max-width:52em}"
    ".causal-pp table{border-collapse:collapse;margin:.4em 0;font-variant-numeric:tabular-nums}"
    ".causal-pp th,.causal-pp td{padding:.2em .9em .2em 0;text-align:left;border-bottom:1px solid #8884}"
    ".causal-pp code{white-space:pre-wrap;overflow-wrap:anywhere}"
    ".causal-pp img{max-width:100%;display:block;margin:.7em 0}"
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


def _omission(table: TextTable) -> str:
    return f"… and {table.omitted:,} more rows."


def _table_lines(table: TextTable) -> list[str]:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    if table.omitted:
        lines.append(_omission(table))
    return lines


def _lines(part: Part) -> list[str]:
    if isinstance(part, TextTable):
        return _table_lines(part)
    if isinstance(part, Formula):
        return [part.text]
    if isinstance(part, Image):
        return []
    return textwrap.wrap(part, limits.TEXT_WIDTH, break_on_hyphens=False)


def _element(tag: str, text: str) -> str:
    # Notebooks typeset whatever stands between dollar signs in one text node.
    escaped = html.escape(text).replace("$", "<span>$</span>")
    return f"<{tag}>{escaped}</{tag}>"


def _row_markup(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(_element(tag, cell) for cell in cells) + "</tr>"


def _table_markup(table: TextTable) -> str:
    header = _row_markup("th", table.header)
    rows = "".join(_row_markup("td", row) for row in table.rows)
    markup = f"<table><thead>{header}</thead><tbody>{rows}</tbody></table>"
    if table.omitted:
        markup += _element("p", _omission(table))
    return markup


def _markup(part: Part) -> str:
    if isinstance(part, TextTable):
        return _table_markup(part)
    if isinstance(part, Formula):
        code = _element("code", part.text)
        with_subscripts = re.sub(r"Σ_\{(.*?)\}", r"Σ<sub>\1</sub>", code)
        return f"<p>{with_subscripts}</p>"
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
        blocks = []
        for section in self.sections():
            lines = [section.title]
            for part in section.parts:
                lines += [f"  {line}" for line in _lines(part)]
            blocks.append("\n".join(lines))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        elements = []
        for section in self.sections():
            elements.append(_element("h4", section.title))
            elements += map(_markup, section.parts)
        body = "".join(elements)
        return f'<div class="causal-pp tex2jax_ignore mathjax_ignore"><style>{STYLE}</style>{body}</div>'
