"""Match a table's headers to the diagram's variables."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from causal_pp.inference.errors import CausalError, listing, suggestion


def simplified(header: str) -> str:
    """A header without its letter case, spaces and underscores."""
    return re.sub(r'[\s_"\ufeff]+', "", unicodedata.normalize("NFC", header).casefold())


def match_headers(headers: Sequence[str], required: Collection[str], optional: Collection[str] = ()) -> dict[str, int]:
    """The position of each name's column. An exact header wins, and otherwise only one may fit."""
    names = dict.fromkeys([*required, *optional])
    exact: dict[str, list[int]] = defaultdict(list)
    near: dict[str, list[int]] = defaultdict(list)
    rivals = defaultdict(list)
    for position, header in enumerate(headers):
        own = header if header in names else header.strip()
        (exact[own] if own in names else near[simplified(header)]).append(position)
    for name in names.keys() - exact.keys():
        rivals[simplified(name)].append(name)
    found = {}
    for name in names:
        fits = exact.get(name) or near.get(simplified(name), [])
        if len(fits) > 1:
            raise CausalError(
                f"The data have duplicate headers for {name!r}: {listing(repr(headers[n]) for n in fits)}. "
                "Remove or rename all but one."
            )
        if fits and name not in exact and len(rivals[simplified(name)]) > 1:
            raise CausalError(
                f"The column {headers[fits[0]]!r} could be {' or '.join(map(repr, sorted(rivals[simplified(name)])))}. "
                "Spell it as the diagram does."
            )
        if fits:
            found[name] = fits[0]
    used = set(found.values())
    spare = [header for position, header in enumerate(headers) if position not in used]
    for name in (name for name in names if name not in found):
        # An optional column may be absent, but a near miss is a slip that would silently change the result.
        if name not in required and not difflib.get_close_matches(name, spare, n=1, cutoff=0.8):
            continue
        raise CausalError(
            f"The data have no column {name!r}. {suggestion(name, spare or headers)} "
            "A variable that was not measured must be marked [latent] in the diagram."
        )
    return found
