"""Read and write dagitty's diagram syntax."""

from __future__ import annotations

import itertools
from typing import Any

from causal_pp.identification.diagram import ROLES, Declarations
from causal_pp.identification.syntax import NAME, QUOTED, parse, quoted, unquoted
from causal_pp.inference.errors import CausalError, suggestion

_GRAMMAR = rf"""
start: _statements
_statements: (chain | option | ";" | ",")*
option: _name "=" _value
chain: _operand (ARROW _operand)* attributes?
_operand: _name | group
group: "{{" _statements "}}"
attributes: "[" (attribute | "," | ";")* "]"
attribute: _name ("=" _value)?
_name: BARE | QUOTED
_value: _name | NEGATIVE
ARROW: /<->|<-@|<-|->|--@|--|@->|@-@|@--/
NEGATIVE: /-[0-9.]+/
BARE: /{NAME}/
QUOTED: /{QUOTED}/
%ignore /[\s\ufeff]+/
%ignore /(#|\/\/)[^\n]*/
"""
_HINT = 'Write edges as in "X -> Y; X <-> Y", and put double quotes around a name with spaces or symbols.'
_GRAPH_TYPES = {"dag", "digraph", "graph", "pdag", "mag", "pag"}
_ALIASES = {
    "latent": ("latent", "l", "unobserved", "u"),
    "exposure": ("exposure", "e", "source"),
    "outcome": ("outcome", "o", "target"),
    "adjusted": ("adjusted", "a"),
    "selected": ("selected", "s"),
}
_ROLE_OF = {alias: role for role, aliases in _ALIASES.items() for alias in aliases}


def _is_group(operand: Any) -> bool:
    return not isinstance(operand, str)


def _body(statements: list[Any]) -> list[Any]:
    """Strip a `strict dag name { ... }` wrapper, which parses as lone names before a group."""
    lone = [s.children[0] for s in statements if s.data == "chain" and len(s.children) == 1]
    if len(lone) != len(statements) or not 2 <= len(lone) <= 4:
        return statements
    *words, group = lone
    if not _is_group(group) or any(map(_is_group, words)):
        return statements
    kind = next((word.lower() for word in words[:2] if word.lower() in _GRAPH_TYPES), None)
    if kind in ("mag", "pag"):
        raise CausalError(f"The diagram is a {kind}, whose arrows are not direct causes. Give a dag.")
    return group.children if kind else statements


def _add_edges(found: Declarations, left: list[str], arrow: Any, right: list[str]) -> None:
    if arrow not in ("->", "<-", "<->"):
        raise CausalError(
            f"Line {arrow.line} has the undirected edge {quoted(left[0])} {arrow} {quoted(right[0])}. "
            "Give it a direction with ->, or write <-> for a hidden common cause."
        )
    pairs = itertools.product(right, left) if arrow == "<-" else itertools.product(left, right)
    (found.bidirected if arrow == "<->" else found.directed).extend(pairs)


def _mark(found: Declarations, names: list[str], attributes: Any) -> None:
    for attribute in attributes.children:
        key, *value = (unquoted(token).lower() for token in attribute.children)
        if key in _ROLE_OF and value not in (["0"], ["false"], ["no"]):
            found.roles[_ROLE_OF[key]] += names
        elif key not in _ROLE_OF and not value:
            # A misspelt [latent] would silently change the model.
            line = attribute.children[0].line
            raise CausalError(f"Line {line} has the unknown attribute [{key}]. {suggestion(key, ROLES)}")


def _read_statements(statements: list[Any], found: Declarations) -> list[str]:
    """Record statements, and return the nodes that they name."""
    named: list[str] = []
    for statement in (s for s in statements if s.data == "chain"):
        parts = list(statement.children)
        attributes = parts.pop() if _is_group(parts[-1]) and parts[-1].data == "attributes" else None
        if attributes and parts == ["graph"] and parts[0].type == "BARE":
            continue
        operands = []
        for part in parts[::2]:
            operands.append(_read_statements(part.children, found) if _is_group(part) else [unquoted(part)])
            found.nodes.update(dict.fromkeys(operands[-1]))
            named += operands[-1]
        for left, arrow, right in zip(operands, parts[1::2], operands[1:], strict=False):
            if left and right:
                _add_edges(found, left, arrow, right)
        if attributes and len(operands) == 1:
            _mark(found, operands[0], attributes)
    return list(dict.fromkeys(named))


def read_dagitty(text: str) -> Declarations:
    """Parse dagitty text, with or without its `dag { }`."""
    found = Declarations()
    try:
        _read_statements(_body(parse(_GRAMMAR, text, "diagram", _HINT).children), found)
    except RecursionError:
        raise CausalError("The diagram nests its groups too deeply. Write its edges out.") from None
    return found


def write_dagitty(found: Declarations) -> str:
    """Text that `read_dagitty`, and dagitty itself, read back."""

    def name(node: str) -> str:
        return f'"{node}"' if node == "graph" else quoted(node, r"[0-9A-Za-z_.]+")

    marks = {node: ",".join(role for role in ROLES if node in found.roles[role]) for node in found.nodes}
    lines = [name(node) + (f" [{mark}]" if mark else "") for node, mark in marks.items()]
    lines += [f"{name(a)} -> {name(b)}" for a, b in found.directed]
    lines += [f"{name(a)} <-> {name(b)}" for a, b in found.bidirected]
    return "dag {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
