"""The engine works on `LANES` sets of parameters at once: restarts, members or posterior draws."""

from __future__ import annotations

from typing import Any

import numpy as np

LANES = 16


def aligned_zeros(vectors: int, dtype: Any) -> Any:
    """A (vectors, LANES) array that starts on a cache line, so that no load straddles two."""
    size = vectors * LANES * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, dtype=np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(vectors, LANES)


def aligned_copy(values: Any, dtype: Any) -> Any:
    """An aligned copy of values that are given for each lane, or once for all lanes."""
    copy = aligned_zeros(len(values), dtype)
    copy[:] = values if values.ndim == 2 else values[:, None]
    return copy


def in_all_lanes(values: Any) -> Any:
    """Repeat the columns of a (parameter, some lanes) array until they fill the lanes."""
    return values.take(np.arange(LANES), axis=1, mode="wrap")
