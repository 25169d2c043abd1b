"""The column of counts: its numbers, and the signs that the user forgot to name it."""

from __future__ import annotations

import numpy as np

from causal_pp import limits
from causal_pp.data.columns import Cells
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array, Counts
from causal_pp.inference.errors import CausalError

USUAL_COUNT_NAMES = ("count", "counts", "n", "freq", "frequency")


def read_weights(cells: Cells) -> Array:
    """A count column as (row,) whole numbers."""
    weights = cells.numbers("count column")
    faults = {
        "an empty cell": np.isnan(weights),
        "a negative count": weights < 0,
        "a fraction": np.abs(weights - np.rint(weights)) > limits.COUNT_ROUNDING,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise CausalError(
                f"The count column {cells.name!r} has {fault} in data row {rows.argmax() + 1}. Counts must be whole "
                "numbers from 0 up: survey weights would corrupt BIC and the intervals."
            )
    if not 0 < weights.sum() <= limits.OBSERVATIONS:
        raise CausalError(
            f"The counts in {cells.name!r} add up to {weights.sum():g}. They must be 1 to {limits.OBSERVATIONS:g}."
        )
    if cells.written:
        _refuse_ambiguous_points(cells)
    return np.rint(weights)


def _refuse_ambiguous_points(cells: Cells) -> None:
    """A count such as 2.000 is two in one country and two thousand in the next."""
    for part in cells.parts:
        for text in map(str, part.values):
            digits = text.strip()
            if digits.endswith(".000") and len(digits) <= len("999.000") and float(digits) > 0:
                raise CausalError(f"The count {text!r} in {cells.name!r} is ambiguous. Write it without a point.")


def is_grid(counts: Counts) -> bool:
    """Whether the rows list most combinations equally often, as a table of counts does and a sample does not."""
    half = (volume(counts.columns, counts.sizes) + 1) // 2
    if not half <= len(counts) <= limits.ROWS_IN_A_GRID:
        return False
    repeats = counts.distinct(list(counts.columns)).weights
    return len(repeats) >= half and np.ptp(repeats) == 0
