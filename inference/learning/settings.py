"""The settings of a fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from causal_pp.inference import defaults
from causal_pp.inference.likelihood.simd.lanes import LANES
from causal_pp.inference.mechanisms.mechanism import TablePrior


@dataclass(frozen=True)
class Settings:
    """How to fit. `priors` has one for each table of the kernel, and `fixed_sizes` the cardinalities not searched."""

    priors: Mapping[str, TablePrior] = field(default_factory=dict)
    fixed_sizes: Mapping[str, int] = field(default_factory=dict)
    restarts: int = LANES
    max_iterations: int = defaults.MOST_ITERATIONS
    penalty: str = "balanced"
    min_states: int = defaults.USUAL_STATES
    max_states: int = defaults.MOST_STATES
    average: bool = True
    device: str | None = None

    def learnt(self, names: Iterable[str]) -> list[str]:
        """Those of these variables whose tables are not known."""
        return [name for name in names if self.priors[name].known is None]

    def known(self, names: Iterable[str]) -> list[str]:
        """The others."""
        return [name for name in names if self.priors[name].known is not None]
