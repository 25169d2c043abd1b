"""The form in which every source gives its rows: chunks of dictionary-encoded columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from causal_pp.inference.counts import MISSING, Array
from causal_pp.inference.errors import CausalError


@dataclass(frozen=True)
class Column:
    """Part of a column: each row's index into `values`, or `MISSING` for a null.

    `ordered` says that the values are declared states, and `written` that they are a file's text.
    """

    codes: Array
    values: Any
    ordered: bool = False
    written: bool = False


Chunk = dict[str, Column]


def code_type(count: int) -> np.dtype:
    """The narrowest integers that hold `MISSING` and the indices of so many values."""
    return np.min_scalar_type(-count - 1)


def holds_containers(name: str) -> CausalError:
    """The error for a column whose cells are not single labels."""
    return CausalError(f"The column {name!r} holds lists or other containers. Give one label in each cell.")


def from_arrow(name: str, array: Any, written: bool = False) -> Column:
    """An Arrow array as a column."""
    if pa.types.is_nested(array.type):
        raise holds_containers(name)
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    codes = array.indices.cast(pa.int32()).fill_null(MISSING).to_numpy()
    values = array.dictionary.to_numpy(zero_copy_only=False)
    return Column(codes, values, array.type.ordered, written)
