"""Match a table's headers to the diagram's variables."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from causal_pp import defaults
from causal_pp.inference.errors import CausalError, listing, suggestion


def simplified(header: str) -> str:
    """A header without its letter case, spaces and underscores."""
    return re.sub(r'[\s_"\ufeff]+', "", unicodedata.normalize("NFC", header).casefold())


def _find_columns(headers: Sequence[str], names: Collection[str]) -> dict[str, int]:
    """The position of each name that has a column."""
    exact: dict[str, list[int]] = defaultdict(list)
    near: dict[str, list[int]] = defaultdict(list)
    for position, header in enumerate(headers):
        if header in names:
            exact[header].append(position)
        elif header.strip() in names:
            exact[header.strip()].append(position)
        else:
            near[simplified(header)].append(position)
    claimants = defaultdict(list)  # The names that would each take a near header.
    for name in names:
        if name not in exact:
            claimants[simplified(name)].append(name)

    found = {}
    for name in names:
        fits = exact.get(name) or near.get(simplified(name))
        if not fits:
            continue
        spellings = [repr(headers[position]) for position in fits]
        if len(fits) > 1:
            raise CausalError(
                f"The data have duplicate headers for {name!r}: {listing(spellings)}. Remove or rename all but one."
            )
        if name not in exact and len(claimants[simplified(name)]) > 1:
            choices = " or ".join(map(repr, sorted(claimants[simplified(name)])))
            raise CausalError(f"The column {spellings[0]} could be {choices}. Spell it as the diagram does.")
        found[name] = fits[0]
    return found


def match_headers(headers: Sequence[str], required: Collection[str], optional: Collection[str] = ()) -> dict[str, int]:
    """The position of each name's column. An exact header wins, and otherwise only one may fit."""
    names = dict.fromkeys([*required, *optional])
    found = _find_columns(headers, names)
    used = set(found.values())
    spare = [header for position, header in enumerate(headers) if position not in used]
    for name in names:
        if name in found:
            continue
        # An optional column may be absent, but a near miss is a slip that would silently change the result.
        if name in required or difflib.get_close_matches(name, spare, n=1, cutoff=defaults.MISSPELT_HEADER_LIKENESS):
            raise CausalError(
                f"The data have no column {name!r}. {suggestion(name, spare or headers)} "
                "A variable that was not measured must be marked [latent] in the diagram."
            )
    return found
