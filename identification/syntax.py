"""What the two grammars share: names, quoting, and the wording of a syntax error."""

from __future__ import annotations

import re
from functools import lru_cache

from lark import Lark, Token, Tree, UnexpectedInput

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
    return re.sub(r"""\\(["'\\])""", r"\1", token[1:-1].replace("\\\n", ""))


@lru_cache
def _parser(grammar: str) -> Lark:
    return Lark(grammar, parser="lalr", maybe_placeholders=False)


def parse(grammar: str, text: str, what: str, hint: str) -> Tree[Token]:
    """Parse text, or refuse it with the line and the place."""
    try:
        return _parser(grammar).parse(text)
    except UnexpectedInput as error:
        lines = text.splitlines() or [""]
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        number = len(lines) if ended else min(max(error.line, 1), len(lines))
        column = len(lines[number - 1]) + 1 if ended else max(error.column, 1)
        start = max(column - 60, 0)
        shown = lines[number - 1][start : column + 40].expandtabs(1)
        problem = "ends too early" if ended else "has a syntax error"
        raise CausalError(
            f"The {what} {problem} at line {number}, column {column}:\n"
            f"    {shown}\n    {' ' * (column - 1 - start)}^\n{hint}"
        ) from None
