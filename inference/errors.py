"""The errors that a user can cause, and the helpers that word them."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class CausalError(ValueError):
    """A mistake in the input. The message names the culprit and the way out."""


class TooLargeError(CausalError):
    """The job is past a stated limit on time or memory. Nothing large was allocated."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items with commas, and cut a long list short."""
    words = [str(item) for item in items]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most} more"
    return ", ".join(words)


def near_matches(unknown: object, known: Iterable[object]) -> list[object]:
    """The known names for which this one may be a slip, whatever their letter case. The nearest is first."""
    folded = {str(choice).casefold(): choice for choice in known}
    return [folded[spelling] for spelling in difflib.get_close_matches(str(unknown).casefold(), folded)]


def suggestion(unknown: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest match, or else lists the choices."""
    choices = list(known)
    if near := near_matches(unknown, choices):
        return f"Did you mean {near[0]!r}?"
    return f"The choices are {listing(map(repr, choices), 12)}." if choices else "There are none."


def require_choice(option: str, value: object, choices: Iterable[object]) -> None:
    """Refuse an option whose value is not among its choices."""
    allowed = list(choices)
    if value not in allowed:
        raise CausalError(f"{option}={value!r} is not known. Use one of {listing(map(repr, allowed))}.")
