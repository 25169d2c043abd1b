"""Checks of the plain arguments that many calls take."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from causal_pp import limits
from causal_pp.inference.errors import CausalError, TooLargeError


def require_count(option: str, value: Any, least: int = 1) -> int:
    """Refuse what is not a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise CausalError(f"{option}={value!r} must be a whole number from {least} up.")
    return int(value)


def as_seed(seed: Any) -> int:
    """A checked seed. None asks for a fresh one."""
    return int(np.random.default_rng().integers(2**62)) if seed is None else require_count("seed", seed, 0)


def sample_size(n: Any, variables: int) -> int:
    """A checked number of rows to draw."""
    if require_count("n", n, 0) * variables > limits.SAMPLED_CELLS:
        raise TooLargeError(
            f"{n:,} rows of {variables} variables are over {limits.SAMPLED_CELLS:,} cells. Draw them in parts."
        )
    return int(n)


def check_level(level: float | None) -> None:
    """Refuse what is not a probability or None."""
    if level is not None and not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise CausalError(f"interval={level!r} must be a level between 0 and 1, such as 0.95, or None.")
