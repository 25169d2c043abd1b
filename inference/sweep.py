"""The backward sweep, which drops what a result does not depend on."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def needed_for(
    targets: Iterable[Hashable],
    items: Sequence[Item],
    gives: Callable[[Item], Iterable[Hashable]],
    uses: Callable[[Item], Iterable[Hashable]],
) -> list[Item]:
    """The items that lead to the targets, in their order. An item uses only what earlier ones give."""
    needed = set(targets)
    kept = []
    for item in reversed(items):
        if not needed.isdisjoint(gives(item)):
            needed.update(uses(item))
            kept.append(item)
    kept.reverse()
    return kept
