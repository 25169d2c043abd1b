"""Check `fit`'s options, and turn them into the engine's settings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from causal_pp.inference import defaults as engine_defaults
from causal_pp.inference.errors import CausalError, require_choice
from causal_pp.inference.learning.search import PENALTIES
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.likelihood.simd.lanes import LANES
from causal_pp.problem.arguments import require_count

EM4CI: Mapping[str, Any] = MappingProxyType(
    {"prior": 0, "search": "shared", "penalty": "latents", "restarts": 10, "min_states": 2, "average": False}
)
"""The options of the published EM4CI procedure: ``cp.fit(diagram, data, **cp.EM4CI)``."""


@dataclass(frozen=True)
class FitOptions:
    """The options of `cp.fit` that say how to search, and not what is assumed. `cp.fit` describes each."""

    seed: int = 0
    method: str = "em"
    restarts: int = LANES
    average: bool = True
    search: str = "district"
    penalty: str = "balanced"
    min_states: int = engine_defaults.USUAL_STATES
    max_states: int = engine_defaults.MOST_STATES
    max_iterations: int = engine_defaults.MOST_ITERATIONS
    guide: Any = None
    optimizer: Any = None
    batch_size: int | None = None
    device: str | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        require_choice("method", self.method, ("em", "svi"))
        require_choice("search", self.search, ("district", "shared"))
        require_choice("penalty", self.penalty, PENALTIES)
        for option in ("restarts", "max_iterations", "min_states", "max_states"):
            require_count(option, getattr(self, option))
        for_svi = (self.guide, self.optimizer, self.batch_size)
        if self.method != "svi" and any(option is not None for option in for_svi):
            raise CausalError("guide=, optimizer= and batch_size= apply only with method='svi'.")
        if self.device is not None:
            from causal_pp.inference.likelihood.torch_executor import find_device

            find_device(self.device)

    @property
    def searches_latents(self) -> bool:
        """Whether the user said how to search over cardinalities, so that there must be latents to search."""
        usual = FitOptions()
        return any(
            getattr(self, name) != getattr(usual, name) for name in ("search", "penalty", "min_states", "max_states")
        )

    def settings(self, fixed_sizes: Mapping[str, int]) -> Settings:
        """The engine's settings, with these cardinalities fixed."""
        return Settings(
            fixed_sizes=fixed_sizes,
            restarts=self.restarts,
            max_iterations=self.max_iterations,
            penalty=self.penalty,
            min_states=min(self.min_states, self.max_states),
            max_states=self.max_states,
            average=self.average,
            device=self.device,
        )
