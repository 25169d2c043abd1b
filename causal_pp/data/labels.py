"""A variable's states, and how a label finds its state."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causal_pp import limits
from causal_pp.identification.query import Query, Valued, stated_label
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, listing, suggestion

Label = str | int | float | bool
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")


def plain(value: Any) -> Label:
    """A label as a plain Python value. Text loses surrounding spaces, and a whole float is an int."""
    if isinstance(value, np.float32 | np.float16):
        value = float(str(value))  # Through its text, so that 0.1 does not become 0.10000000149.
    elif isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, int | float):
        return value
    return unicodedata.normalize("NFC", str(value).strip())


def key_of(label: Label) -> str | int | float:
    """What makes two labels one state: 1, 1.0 and "1" agree, and so do True and "True"."""
    if isinstance(label, bool):
        return str(label)
    if not isinstance(label, str) or len(label) > limits.NUMBER_CHARACTERS or not _NUMBER.fullmatch(label):
        return label
    if label.lstrip("+-").isdigit():
        return int(label)
    return plain(float(label))


def folded(label: Label) -> str | int | float:
    """A label's key, regardless of letter case, full-width forms and a final full stop."""
    key = key_of(label)
    if not isinstance(key, str):
        return key
    text = unicodedata.normalize("NFKC", key).casefold().rstrip(".\0")
    return key_of(text or key)


def is_total(label: Label) -> bool:
    """Whether it is what a spreadsheet's last row of sums is called."""
    return folded(label) in ("total", "totals", "total:", "grand total", "sum")


def sort_key(label: Label) -> tuple[bool, Any]:
    """Numbers by value, and then text."""
    key = key_of(label)
    return isinstance(key, str), key


@dataclass(frozen=True)
class Domain:
    """A variable's labels, in the order of its states.

    `ordered` says that the user gave the order. `cuts` are the inner edges of a binned variable.
    """

    name: str
    labels: tuple[Label, ...]
    ordered: bool = False
    cuts: tuple[float, ...] | None = None

    @classmethod
    def declared(cls, name: str, labels: Any) -> Domain:
        """The states that a user lists, in their order."""
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            raise CausalError(f"The states of {name!r} must be a list of labels, not {labels!r}.")
        listed = [plain(label) for label in labels]
        has_repeats = len(set(map(key_of, listed))) < len(listed)
        if has_repeats or not 1 <= len(listed) <= limits.STATES:
            raise CausalError(
                f"The states of {name!r} must be 1 to {limits.STATES:,} different labels: {listing(listed)}."
            )
        if isinstance(labels, set | frozenset):
            return cls(name, tuple(sorted(listed, key=sort_key)))
        return cls(name, tuple(listed), ordered=True)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def _by_key(self) -> dict[Any, int]:
        return {key_of(label): state for state, label in enumerate(self.labels)}

    def find(self, label: Label, exactly: bool = False) -> int | None:
        """A label's state. Unless `exactly`, another letter case will do where only one state fits."""
        state = self._by_key.get(key_of(label))
        if state is not None or exactly:
            return state
        fits = [state for state, own in enumerate(self.labels) if _are_alike(own, label)]
        return fits[0] if len(fits) == 1 else None

    def state(self, label: Any) -> int:
        """A label's state, or an error that suggests the near match."""
        state = self.find(plain(label))
        if state is None:
            raise CausalError(f"{self.name!r} has no state {label!r}. {suggestion(label, self.labels)}")
        return state

    def own_label(self, label: Any) -> Label:
        """A label as its state spells it."""
        return self.labels[self.state(label)]

    @property
    def has_order(self) -> bool:
        """Whether the order of the states means something: it was declared, or they are numbers."""
        return self.ordered or all(_number(label) is not None for label in self.labels)

    def require_order(self, purpose: str) -> None:
        """Refuse text labels whose order nobody declared."""
        if not self.has_order and len(self) > 1:
            raise CausalError(
                f"{purpose} needs an order on the states of {self.name!r}, and its labels are text. "
                f"List them from low to high, as in states={{{self.name!r}: {list(self.labels)!r}}}."
            )

    def numbers(self) -> Array:
        """The labels as numbers, for a mean."""
        numbers = [_number(label) for label in self.labels]
        if None in numbers:
            raise CausalError(
                f"The mean of {self.name!r} needs numeric labels, and they are {listing(map(repr, self.labels))}. "
                f"Ask for P({self.name} | ...) instead."
            )
        return np.array(numbers, dtype=np.float64)

    @cached_property
    def index(self) -> pd.Index:
        """The labels, in the type that pandas would give them."""
        return pd.Index(self.labels, name=self.name)


def _are_alike(first: Label, second: Label) -> bool:
    """Whether two labels differ only in case or form, or as True does from 1."""
    if folded(first) == folded(second):
        return True
    either_is_boolean = isinstance(first, bool) or isinstance(second, bool)
    return either_is_boolean and _number(first) == _number(second)


def _number(label: Label) -> float | None:
    """A label's finite value, if it has one. True is 1 and False is 0."""
    key = folded(label)
    if isinstance(key, str):
        return {"true": 1.0, "false": 0.0}.get(key)
    return key if math.isfinite(key) else None


Domains = Mapping[str, Domain]


def sizes_of(domains: Domains) -> dict[str, int]:
    """Each variable's number of states."""
    return {name: len(domain) for name, domain in domains.items()}


def to_frame(columns: Mapping[str, Array], domains: Domains) -> pd.DataFrame:
    """Columns of states as a frame of labels."""
    return pd.DataFrame({name: domains[name].index.take(codes) for name, codes in columns.items()}, copy=False)


def with_own_labels(query: Query, domains: Domains) -> Query:
    """Check a query's labels, and spell each as its state is spelt, so that equal values look equal."""

    def own_label(part: Valued) -> str | None:
        label = stated_label(part)
        if label is None:
            return None
        return str(domains[part.variable].own_label(label))

    for term in query.terms:
        if term.mean:
            domains[term.outcomes[0].variable].numbers()  # Refuses the mean of text labels.
    return query.map(lambda term: term.with_labels(own_label))
