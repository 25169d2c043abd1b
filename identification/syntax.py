"""What the two grammars share: names, quoting, and the wording of a syntax error."""

from __future__ import annotations

import re
from functools import lru_cache

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from causal_pp.identification import limits
from causal_pp.inference.errors import CausalError

# Every non-ASCII character but spaces and arrows, because \w leaves out combining marks.
NAME = r"(?:[\w.]|[^\x00-\x7f\s\u2010-\u2015\u2018-\u201f\u2190-\u21ff\u2212\ufeff])+"
QUOTED = r'"(?:[^"\\]|\\[\s\S])*"'
LABEL = rf"[+-]?{NAME}(?:[+\/-]{NAME})*\+?"


def quoted(text: str, bare: str = NAME) -> str:
    """Text as the grammars read it: bare where it can be, else in double quotes."""
    if re.fullmatch(bare, text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def unquoted(token: Token) -> str:
    """The text that a bare or quoted token stands for."""
    if token.type != "QUOTED":
        return str(token)
    inside = token[1:-1].replace("\\\n", "")  # A backslash continues a line.
    return re.sub(r"""\\(["'\\])""", r"\1", inside)


@lru_cache
def _parser(grammar: str) -> Lark:
    return Lark(grammar, parser="lalr", maybe_placeholders=False)


def _describe(error: UnexpectedInput, text: str) -> str:
    """What went wrong and where, with the line quoted and the place marked."""
    lines = text.splitlines() or [""]
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        problem = "ends too early"
        line_number = len(lines)
        column = len(lines[-1]) + 1
    else:
        problem = "has a syntax error"
        line_number = min(max(error.line, 1), len(lines))
        column = max(error.column, 1)
    start = max(column - limits.CHARACTERS_BEFORE_AN_ERROR, 0)
    stop = column + limits.CHARACTERS_AFTER_AN_ERROR
    excerpt = lines[line_number - 1][start:stop].expandtabs(1)
    mark = " " * (column - 1 - start) + "^"
    return f"{problem} at line {line_number}, column {column}:\n    {excerpt}\n    {mark}"


def parse(grammar: str, text: str, what: str, hint: str) -> Tree[Token]:
    """Parse text, or refuse it with the line and the place. `what` names the text, and `hint` ends the message."""
    try:
        return _parser(grammar).parse(text)
    except UnexpectedInput as error:
        raise CausalError(f"The {what} {_describe(error, text)}\n{hint}") from None
