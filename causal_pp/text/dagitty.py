"""Read and write dagitty's diagram syntax."""

from __future__ import annotations

import itertools
from typing import Any

from lark import Tree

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
_MOST_HEADER_WORDS = 3  # As in `strict dag name`.
_BARE_IN_DAGITTY = r"[0-9A-Za-z_.]+"  # dagitty itself reads fewer names without quotes than we do.
_ROLE_OF = {
    "latent": "latent",
    "l": "latent",
    "unobserved": "latent",
    "u": "latent",
    "exposure": "exposure",
    "e": "exposure",
    "source": "exposure",
    "outcome": "outcome",
    "o": "outcome",
    "target": "outcome",
    "adjusted": "adjusted",
    "a": "adjusted",
    "selected": "selected",
    "s": "selected",
}


def _is_rule(part: Any, rule: str) -> bool:
    """Whether a part of the parse tree came from this rule of the grammar."""
    return isinstance(part, Tree) and part.data == rule


def _graph_type(header: list[Any]) -> str | None:
    for word in header[:2]:  # Only `strict` may stand before it.
        if word.lower() in _GRAPH_TYPES:
            return word.lower()
    return None


def _without_wrapper(statements: list[Any]) -> list[Any]:
    """Strip a `strict dag name { ... }` wrapper, which parses as lone names before a group."""
    operands = []
    for statement in statements:
        if statement.data != "chain" or len(statement.children) != 1:
            return statements
        operands += statement.children
    if not operands:
        return statements
    *header, body = operands
    if len(header) > _MOST_HEADER_WORDS or not _is_rule(body, "group"):
        return statements
    if any(_is_rule(word, "group") for word in header):
        return statements

    graph_type = _graph_type(header)
    if graph_type is None:
        return statements
    if graph_type in ("mag", "pag"):
        raise CausalError(f"The diagram is a {graph_type}, whose arrows are not direct causes. Give a dag.")
    return body.children


def _add_edges(declared: Declarations, left: list[str], arrow: Any, right: list[str]) -> None:
    if arrow == "->":
        declared.directed += itertools.product(left, right)
    elif arrow == "<-":
        declared.directed += itertools.product(right, left)
    elif arrow == "<->":
        declared.bidirected += itertools.product(left, right)
    else:
        raise CausalError(
            f"Line {arrow.line} has the undirected edge {quoted(left[0])} {arrow} {quoted(right[0])}. "
            "Give it a direction with ->, or write <-> for a hidden common cause."
        )


def _add_roles(declared: Declarations, names: list[str], attributes: Any) -> None:
    for attribute in attributes.children:
        key_token, *value_tokens = attribute.children
        key = unquoted(key_token).lower()
        is_switched_off = any(unquoted(token).lower() in ("0", "false", "no") for token in value_tokens)
        if key in _ROLE_OF:
            if not is_switched_off:
                declared.roles[_ROLE_OF[key]] += names
        elif not value_tokens:
            # A misspelt [latent] would silently change the model.
            raise CausalError(f"Line {key_token.line} has the unknown attribute [{key}]. {suggestion(key, ROLES)}")


def _read_statements(statements: list[Any], declared: Declarations) -> list[str]:
    """Record statements, and return the nodes that they name."""
    named: list[str] = []
    for statement in statements:
        if statement.data != "chain":
            continue
        parts = list(statement.children)
        attributes = parts.pop() if _is_rule(parts[-1], "attributes") else None
        if attributes and parts == ["graph"] and parts[0].type == "BARE":
            continue  # `graph [...]` describes the drawing, and is no node.

        operands = parts[::2]
        arrows = parts[1::2]
        groups = []
        for operand in operands:
            is_group = _is_rule(operand, "group")
            names = _read_statements(operand.children, declared) if is_group else [unquoted(operand)]
            declared.nodes.update(dict.fromkeys(names))
            named += names
            groups.append(names)
        for arrow, (left, right) in zip(arrows, itertools.pairwise(groups), strict=True):
            if left and right:
                _add_edges(declared, left, arrow, right)
        if attributes and not arrows:  # An edge's attributes describe only its drawing.
            _add_roles(declared, groups[0], attributes)
    return list(dict.fromkeys(named))


def read_dagitty(text: str) -> Declarations:
    """Parse dagitty text, with or without its `dag { }`."""
    declared = Declarations()
    try:
        tree = parse(_GRAMMAR, text, "diagram", _HINT)
        _read_statements(_without_wrapper(tree.children), declared)
    except RecursionError:
        raise CausalError("The diagram nests its groups too deeply. Write its edges out.") from None
    return declared


def _written(node: str) -> str:
    if node == "graph":  # Bare, it is a keyword.
        return '"graph"'
    return quoted(node, _BARE_IN_DAGITTY)


def write_dagitty(declared: Declarations) -> str:
    """Text that `read_dagitty`, and dagitty itself, read back."""
    lines = []
    for node in declared.nodes:
        line = _written(node)
        if roles := declared.roles_of(node):
            line += f" [{','.join(roles)}]"
        lines.append(line)
    lines += [f"{_written(a)} -> {_written(b)}" for a, b in declared.directed]
    lines += [f"{_written(a)} <-> {_written(b)}" for a, b in declared.bidirected]
    return "dag {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
