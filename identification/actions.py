"""Actions: what takes the place of a variable's mechanism. A world is a tuple of actions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from causal_pp.identification.syntax import LABEL, quoted


@dataclass(frozen=True)
class Hold:
    """Hold a variable at a label, as in ``do(X=1)``."""

    variable: str
    label: str

    def __str__(self) -> str:
        return f"{quoted(self.variable)}={quoted(self.label, LABEL)}"


@dataclass(frozen=True)
class LeaveFree:
    """Hold a variable at each of its states in turn, as in ``do(X)``. The answer gets an axis for it."""

    variable: str

    def __str__(self) -> str:
        return quoted(self.variable)


@dataclass(frozen=True)
class TakeFrom:
    """Give a variable the value that it has in another world, as in ``M=M[X=0]``."""

    variable: str
    world: World

    def __str__(self) -> str:
        name = quoted(self.variable)
        return f"{name}={name}{subscript(self.world)}"


Action = Hold | LeaveFree | TakeFrom
World = tuple[Action, ...]


def hold_or_leave_free(variable: str, label: str | None) -> Hold | LeaveFree:
    """The action for a label that may be left out."""
    return LeaveFree(variable) if label is None else Hold(variable, label)


def subscript(world: World) -> str:
    """A world as a query writes it. The factual world is not written."""
    if not world:
        return ""
    return f"[{', '.join(map(str, world))}]"


def all_actions(world: World) -> Iterator[Action]:
    """A world's actions, with those of the worlds that it takes values from."""
    for action in world:
        yield action
        if isinstance(action, TakeFrom):
            yield from all_actions(action.world)
