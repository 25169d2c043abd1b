"""Queries: their parts, their grammar, and the axes of their answers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from causal_pp.identification.syntax import NAME, QUOTED, parse, quoted, unquoted
from causal_pp.inference.errors import CausalError, suggestion

_LABEL = rf"[+-]?{NAME}(?:[+\/-]{NAME})*\+?"
_GRAMMAR = rf"""
start: _term (OPERATOR _term)?
_term: probability | mean
probability: ("P" | "p" | "Pr") "(" _inside ")"
mean: "E" "[" _inside "]" | "E" "(" _inside ")"
_inside: outcomes ("|" _given ("," _given)*)?
outcomes: event ("," event)*
_given: event | do
do: _DO _settings ")"
event: _name world? (_EQUALS _label)?
world: "[" _settings "]"
_settings: setting ("," setting)*
setting: _name (_EQUALS _label world?)?
_name: BARE | QUOTED
_label: LABEL | QUOTED
_DO.2: /do\s*\(/i
_EQUALS: /==?/
OPERATOR: /[-\u2212\/]/
BARE: /{NAME}/
LABEL: /{_LABEL}/
QUOTED: /{QUOTED}|'(?:[^'\\]|\\.)*'/
%ignore /\s+/
"""
_HINT = "Write it as in P(Y=yes | do(X), Z) or P(Y[X=0]=1 | X=1), and quote names or labels with spaces or symbols."


@dataclass(frozen=True)
class Setting:
    """An intervention: on a label, on the variable's own value in another world, or free."""

    variable: str
    label: str | None = None
    world: tuple[Setting, ...] | None = None

    def __str__(self) -> str:
        name = quoted(self.variable)
        if self.world is not None:
            return f"{name}={name}{_subscript(self.world)}"
        return name if self.label is None else f"{name}={quoted(self.label, _LABEL)}"


@dataclass(frozen=True)
class Event:
    """A variable in the world of some interventions, at a label or free."""

    variable: str
    label: str | None = None
    world: tuple[Setting, ...] = ()

    def __str__(self) -> str:
        name = quoted(self.variable) + _subscript(self.world)
        return name if self.label is None else f"{name}={quoted(self.label, _LABEL)}"


def _subscript(world: tuple[Setting, ...]) -> str:
    return f"[{', '.join(map(str, world))}]" if world else ""


def _nested(world: tuple[Setting, ...]) -> Iterator[Setting]:
    for setting in world:
        yield setting
        yield from _nested(setting.world or ())


@dataclass(frozen=True)
class Probability:
    """P(outcomes | do(...), conditions), or the mean of its one outcome. `do` holds in every world."""

    outcomes: tuple[Event, ...]
    conditions: tuple[Event, ...] = ()
    do: tuple[Setting, ...] = ()
    mean: bool = False

    @property
    def events(self) -> tuple[Event, ...]:
        """The conditions and the outcomes."""
        return self.conditions + self.outcomes

    @property
    def settings(self) -> list[Setting]:
        """Every intervention, nested ones too."""
        return [
            s
            for world in (*(e.world for e in self.outcomes), self.do, *(e.world for e in self.conditions))
            for s in _nested(world)
        ]

    @property
    def counterfactual(self) -> bool:
        """Whether any event has a world of its own."""
        return any(event.world for event in self.events)

    @cached_property
    def axes(self) -> dict[Setting | Event, str]:
        """The name of each free part's axis: its variable, or its full text where two share one."""
        parts: list[Setting | Event] = [s for s in self.settings if s.world is None]
        free = list(dict.fromkeys(part for part in (*parts, *self.events) if part.label is None))
        uses = Counter(part.variable for part in free)

        def name(part: Setting | Event) -> str:
            if uses[part.variable] == 1 or part == Event(part.variable):
                return part.variable
            return f"do({part})" if isinstance(part, Setting) else str(part)

        return {part: name(part) for part in free}

    def with_labels(self, label_of: Callable[[Any], str | None]) -> Probability:
        """The same question, with each setting's and event's label replaced by `label_of(part)`."""

        def convert(part: Any) -> Any:
            world = part.world and tuple(map(convert, part.world))
            is_nested = isinstance(part, Setting) and part.world is not None
            return replace(part, label=None if is_nested else label_of(part), world=world)

        groups = (self.outcomes, self.conditions, self.do)
        outcomes, conditions, do = (tuple(map(convert, parts)) for parts in groups)
        return Probability(outcomes, conditions, do, self.mean)

    def at(self, cell: Mapping[str, str]) -> Probability:
        """One cell of the table: the axes that `cell` names take its labels."""
        return self.with_labels(lambda part: cell.get(self.axes[part]) if part.label is None else part.label)

    def __str__(self) -> str:
        given = [f"do({', '.join(map(str, self.do))})"] if self.do else []
        given += map(str, self.conditions)
        inside = ", ".join(map(str, self.outcomes)) + (f" | {', '.join(given)}" if given else "")
        return f"E[{inside}]" if self.mean else f"P({inside})"


def _check(term: Probability) -> None:
    if term.mean and (len(term.outcomes) != 1 or term.outcomes[0].label is not None):
        raise CausalError(f"{term} must name one variable without a value, as in E[Y | do(X)].")
    worlds = [term.do, *(e.world for e in term.events), *(s.world for s in term.settings if s.world)]
    for world in worlds:
        for variable, uses in Counter(setting.variable for setting in world).items():
            if uses > 1:
                raise CausalError(f"{term} sets {variable} twice in one world. Set it once.")
    treated = {setting.variable for setting in term.do}
    for event in term.events:
        if event.variable in treated and not event.world:
            raise CausalError(
                f"{term} both sets and observes {event.variable}. To condition on its natural value, "
                f"give the outcome a world of its own, as in P(Y[{event.variable}=1] | {event.variable}=0)."
            )
    for (variable, _), uses in Counter((event.variable, event.world) for event in term.events).items():
        if uses > 1 and not term.counterfactual:
            raise CausalError(f"{term} names {variable} twice. Name it once.")


@dataclass(frozen=True, init=False)
class Query:
    """A causal question, parsed from text such as ``"P(Y | do(X))"``.

    It has one term, or two with the operator ``-`` or ``/`` between them.
    """

    terms: tuple[Probability, ...]
    operator: str | None

    def __init__(self, *terms: str | Query | Probability, operator: str | None = None) -> None:
        if len(terms) == 1 and isinstance(terms[0], str | Query):
            parsed = _parse(terms[0]) if isinstance(terms[0], str) else terms[0]
            terms, operator = parsed.terms, parsed.operator
        else:
            for term in terms:
                if not isinstance(term, Probability):
                    raise CausalError(f"A query is text, such as 'P(Y | do(X))', not {term!r}.")
                _check(term)
        object.__setattr__(self, "terms", terms)
        object.__setattr__(self, "operator", operator)

    @cached_property
    def axes(self) -> dict[str, str]:
        """The answer's axes, each with its variable: free treatments, conditions, then outcomes."""
        ranked = [
            (0 if isinstance(part, Setting) else 2 if part in term.outcomes else 1, name, part.variable)
            for term in self.terms
            for part, name in term.axes.items()
            if not (term.mean and part in term.outcomes)
        ]
        return {name: variable for _, name, variable in sorted(ranked, key=lambda entry: entry[0])}

    @property
    def variables(self) -> tuple[str, ...]:
        """Every variable that the query names."""
        treated = [setting.variable for term in self.terms for setting in term.settings]
        return tuple(dict.fromkeys(treated + [event.variable for term in self.terms for event in term.events]))

    def map(self, change: Callable[[Probability], Probability]) -> Query:
        """The query with each term changed."""
        terms = tuple(map(change, self.terms))
        return self if terms == self.terms else Query(*terms, operator=self.operator)

    def combine(self, values: Sequence[Any]) -> Any:
        """The query's value, from its terms' arrays."""
        if self.operator is None:
            return values[0]
        import numpy as np

        with np.errstate(divide="ignore", invalid="ignore"):
            return np.subtract(*values) if self.operator == "-" else np.divide(*values)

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


def _setting(tree: Any) -> Setting:
    name, *rest = tree.children
    if len(rest) < 2:
        return Setting(unquoted(name), unquoted(rest[0]) if rest else None)
    if unquoted(rest[0]) != unquoted(name):
        raise CausalError(
            f"{name} can be set to its own value in another world, as in {name}={name}[X=0], not to {rest[0]}'s."
        )
    return Setting(unquoted(name), None, tuple(map(_setting, rest[1].children)))


def _event(tree: Any) -> Event:
    name, *rest = tree.children
    world = tuple(map(_setting, rest.pop(0).children)) if rest and not isinstance(rest[0], str) else ()
    return Event(unquoted(name), unquoted(rest[0]) if rest else None, world)


def _term(tree: Any) -> Probability:
    outcomes, *given = tree.children
    return Probability(
        tuple(map(_event, outcomes.children)),
        tuple(_event(part) for part in given if part.data == "event"),
        tuple(_setting(setting) for part in given if part.data == "do" for setting in part.children),
        mean=tree.data == "mean",
    )


@lru_cache(maxsize=256)
def _parse(text: str) -> Query:
    parts = parse(_GRAMMAR, text, "query", _HINT).children
    operator = None if len(parts) == 1 else "/" if parts[1] == "/" else "-"
    try:
        return Query(*map(_term, parts[::2]), operator=operator)
    except RecursionError:
        raise CausalError("The query nests its worlds too deeply.") from None
