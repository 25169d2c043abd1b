"""Queries: their parts, their grammar, and the axes of their answers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from lark import Token

from causal_pp.identification import tuning
from causal_pp.identification.actions import (
    Action,
    Hold,
    LeaveFree,
    TakeFrom,
    World,
    all_actions,
    hold_or_leave_free,
    subscript,
)
from causal_pp.identification.syntax import LABEL, NAME, QUOTED, parse, quoted, unquoted
from causal_pp.inference.errors import CausalError, suggestion

_GRAMMAR = rf"""
start: _term (OPERATOR _term)?
_term: probability | mean
probability: ("P" | "p" | "Pr") "(" _inside ")"
mean: "E" "[" _inside "]" | "E" "(" _inside ")"
_inside: outcomes ("|" _given ("," _given)*)?
outcomes: event ("," event)*
_given: event | do
do: _DO _actions ")"
event: _name world? (_EQUALS _label)?
world: "[" _actions "]"
_actions: action ("," action)*
action: _name (_EQUALS _label world?)?
_name: BARE | QUOTED
_label: LABEL | QUOTED
_DO.2: /do\s*\(/i
_EQUALS: /==?/
OPERATOR: /[-\u2212\/]/
BARE: /{NAME}/
LABEL: /{LABEL}/
QUOTED: /{QUOTED}|'(?:[^'\\]|\\.)*'/
%ignore /\s+/
"""
_HINT = "Write it as in P(Y=yes | do(X), Z) or P(Y[X=0]=1 | X=1), and quote names or labels with spaces or symbols."


@dataclass(frozen=True)
class Event:
    """A variable in the world of some interventions, at a label or free."""

    variable: str
    label: str | None = None
    world: World = ()

    def __str__(self) -> str:
        name = quoted(self.variable) + subscript(self.world)
        return name if self.label is None else f"{name}={quoted(self.label, LABEL)}"


Valued = Hold | LeaveFree | Event  # A part of a query that has a label, or an axis in its place.


def stated_label(part: Valued) -> str | None:
    """A part's label, or None if it is free."""
    return None if isinstance(part, LeaveFree) else part.label


@dataclass(frozen=True)
class Probability:
    """P(outcomes | do(...), conditions), or the mean of its one outcome. `do` holds in every world."""

    outcomes: tuple[Event, ...]
    conditions: tuple[Event, ...] = ()
    do: World = ()
    mean: bool = False

    @property
    def events(self) -> tuple[Event, ...]:
        """The conditions and the outcomes."""
        return self.conditions + self.outcomes

    @property
    def actions(self) -> list[Action]:
        """Every action, nested ones too."""
        worlds = [event.world for event in self.outcomes]
        worlds.append(self.do)
        worlds += [event.world for event in self.conditions]
        actions: list[Action] = []
        for world in worlds:
            actions += all_actions(world)
        return actions

    @property
    def counterfactual(self) -> bool:
        """Whether any event has a world of its own."""
        return any(event.world for event in self.events)

    @cached_property
    def axes(self) -> dict[LeaveFree | Event, str]:
        """The name of each free part's axis: its variable, or its full text where two share one."""
        free: list[LeaveFree | Event] = [action for action in self.actions if isinstance(action, LeaveFree)]
        free += [event for event in self.events if event.label is None]
        uses = Counter(part.variable for part in set(free))
        names = {}
        for part in free:
            if uses[part.variable] == 1 or part == Event(part.variable):
                names[part] = part.variable
            elif isinstance(part, LeaveFree):
                names[part] = f"do({part})"
            else:
                names[part] = str(part)
        return names

    def with_labels(self, label_of: Callable[[Valued], str | None]) -> Probability:
        """The same question, with the label of each event and action replaced by `label_of(part)`."""

        def in_action(action: Action) -> Action:
            if isinstance(action, TakeFrom):
                return TakeFrom(action.variable, in_world(action.world))
            return hold_or_leave_free(action.variable, label_of(action))

        def in_world(world: World) -> World:
            return tuple(map(in_action, world))

        def in_events(events: tuple[Event, ...]) -> tuple[Event, ...]:
            return tuple(Event(event.variable, label_of(event), in_world(event.world)) for event in events)

        outcomes = in_events(self.outcomes)
        conditions = in_events(self.conditions)
        return Probability(outcomes, conditions, in_world(self.do), self.mean)

    def at(self, cell: Mapping[str, str]) -> Probability:
        """One cell of the table: the axes that `cell` names take its labels."""

        def label_in_cell(part: Valued) -> str | None:
            if isinstance(part, Hold) or part not in self.axes:
                return stated_label(part)
            return cell.get(self.axes[part])

        return self.with_labels(label_in_cell)

    def __str__(self) -> str:
        given = []
        if self.do:
            given.append(f"do({', '.join(map(str, self.do))})")
        given += map(str, self.conditions)
        inside = ", ".join(map(str, self.outcomes))
        if given:
            inside += " | " + ", ".join(given)
        return f"E[{inside}]" if self.mean else f"P({inside})"


def _check_actions(term: Probability) -> None:
    worlds = [term.do]
    worlds += [event.world for event in term.events]
    worlds += [action.world for action in term.actions if isinstance(action, TakeFrom)]
    for world in worlds:
        for variable, uses in Counter(action.variable for action in world).items():
            if uses > 1:
                raise CausalError(f"{term} sets {variable} twice in one world. Set it once.")


def _check_events(term: Probability) -> None:
    treated = {action.variable for action in term.do}
    for event in term.events:
        if event.variable in treated and not event.world:
            raise CausalError(
                f"{term} both sets and observes {event.variable}. To condition on its natural value, "
                f"give the outcome a world of its own, as in P(Y[{event.variable}=1] | {event.variable}=0)."
            )
    if not term.counterfactual:
        for variable, uses in Counter(event.variable for event in term.events).items():
            if uses > 1:
                raise CausalError(f"{term} names {variable} twice. Name it once.")


def _checked(term: object) -> Probability:
    if not isinstance(term, Probability):
        raise CausalError(f"A query is text, such as 'P(Y | do(X))', not {term!r}.")
    if term.mean and (len(term.outcomes) != 1 or term.outcomes[0].label is not None):
        raise CausalError(f"{term} must name one variable without a value, as in E[Y | do(X)].")
    _check_actions(term)
    _check_events(term)
    return term


@dataclass(frozen=True, init=False)
class Query:
    """A causal question, parsed from text such as ``"P(Y | do(X))"``.

    It has one term, or two with the operator ``-`` or ``/`` between them.

    Parameters
    ----------
    terms
        The query's text, or another `Query`, or one or two of the `terms` of other queries.
    operator
        ``"-"`` or ``"/"``, between two such terms. Text brings its own.
    """

    terms: tuple[Probability, ...]
    operator: str | None

    def __init__(self, *terms: str | Query | Probability, operator: str | None = None) -> None:
        match terms:
            case [str(text)]:
                parsed = _parse(text)
                terms = parsed.terms
                operator = parsed.operator
            case [Query() as other]:
                terms = other.terms
                operator = other.operator
            case _:
                terms = tuple(map(_checked, terms))
        object.__setattr__(self, "terms", terms)
        object.__setattr__(self, "operator", operator)

    @cached_property
    def axes(self) -> dict[str, str]:
        """The answer's axes, each with its variable: free treatments, conditions, then outcomes."""
        treatments = {}
        conditions = {}
        outcomes = {}
        for term in self.terms:
            for part, axis in term.axes.items():
                if isinstance(part, LeaveFree):
                    treatments[axis] = part.variable
                elif part not in term.outcomes:
                    conditions[axis] = part.variable
                elif not term.mean:  # A mean sums its outcome's axis away.
                    outcomes[axis] = part.variable
        return treatments | conditions | outcomes

    @property
    def variables(self) -> tuple[str, ...]:
        """Every variable that the query names."""
        names = []
        for term in self.terms:
            names += [action.variable for action in term.actions]
        for term in self.terms:
            names += [event.variable for event in term.events]
        return tuple(dict.fromkeys(names))

    def map(self, change: Callable[[Probability], Probability]) -> Query:
        """The query with each term changed."""
        terms = tuple(map(change, self.terms))
        if terms == self.terms:
            return self
        return Query(*terms, operator=self.operator)

    def combine(self, values: Sequence[Any]) -> Any:
        """The query's value, from its terms' arrays."""
        if self.operator is None:
            return values[0]
        import numpy as np

        left, right = values
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.operator == "-":
                return np.subtract(left, right)
            return np.divide(left, right)

    def require_variables(self, known: Collection[str], hidden: Collection[str] = ()) -> None:
        """Refuse a name that is hidden or unknown."""
        for name in self.variables:
            if name in hidden:
                raise CausalError(f"{name!r} is latent: the data say nothing of its states, so a query cannot name it.")
            if name not in known:
                raise CausalError(f"The query names {name!r}, which is not in the diagram. {suggestion(name, known)}")

    def __str__(self) -> str:
        return f" {self.operator} ".join(map(str, self.terms))

    def __repr__(self) -> str:
        return f"Query({str(self)!r})"


def _read_action(tree: Any) -> Action:
    match tree.children:
        case [name]:
            return LeaveFree(unquoted(name))
        case [name, label]:
            return Hold(unquoted(name), unquoted(label))
    name, source, world = tree.children
    if unquoted(source) != unquoted(name):
        raise CausalError(
            f"{name} can be set to its own value in another world, as in {name}={name}[X=0], not to {source}'s."
        )
    return TakeFrom(unquoted(name), tuple(map(_read_action, world.children)))


def _read_event(tree: Any) -> Event:
    name, *details = tree.children
    label = None
    world: World = ()
    for detail in details:
        if isinstance(detail, Token):
            label = unquoted(detail)
        else:
            world = tuple(map(_read_action, detail.children))
    return Event(unquoted(name), label, world)


def _read_term(tree: Any) -> Probability:
    before_bar, *after_bar = tree.children
    outcomes = tuple(map(_read_event, before_bar.children))
    conditions = tuple(_read_event(part) for part in after_bar if part.data == "event")
    do: list[Action] = []
    for part in after_bar:
        if part.data == "do":
            do += map(_read_action, part.children)
    return Probability(outcomes, conditions, tuple(do), mean=tree.data == "mean")


@lru_cache(maxsize=tuning.PARSED_QUERIES_KEPT)
def _parse(text: str) -> Query:
    tree = parse(_GRAMMAR, text, "query", _HINT)
    try:
        match tree.children:
            case [only]:
                return Query(_read_term(only))
        left, sign, right = tree.children
        operator = "/" if sign == "/" else "-"  # The grammar has two minus signs.
        return Query(_read_term(left), _read_term(right), operator=operator)
    except RecursionError:
        raise CausalError("The query nests its worlds too deeply.") from None
