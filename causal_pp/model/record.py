"""What a fitted model knows of its own fit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from causal_pp.answers.margins import Margins
from causal_pp.inference.errors import listing
from causal_pp.inference.learning.rung import Rung
from causal_pp.inference.mechanisms.cpd import Cpd


@dataclass(frozen=True)
class DistrictCheck:
    """`reproduced` is None where missing cells or too few rows leave nothing to test."""

    variables: tuple[str, ...]
    reproduced: bool | None
    p_value: float
    worst: str | None = None


@dataclass(eq=False)
class Posterior:
    """For each variable, a CPD whose lanes are posterior draws. A known table has just one."""

    cpds: dict[str, Cpd]

    def make(self, names: Collection[str]) -> None:
        """Make sure that these variables have their draws. A saved model brings them all."""

    def paired(self, names: Collection[str]) -> dict[str, Cpd]:
        """Draws of these variables' CPDs, as many of each."""
        self.make(names)
        count = min((self.cpds[name].lanes for name in names if self.cpds[name].lanes > 1), default=1)
        return {name: self.cpds[name].in_lanes(slice(count)) for name in names}


@dataclass(frozen=True)
class Diagnostics:
    """The figures of a fit. `log_likelihood` and `bic` are those of its best member."""

    method: str
    observations: int
    log_likelihood: float
    bic: float
    converged: bool
    trace: tuple[tuple[str, Rung, bool], ...]  # The district, the trial, and whether it was chosen.
    missing_cells: Mapping[str, int]
    dropped: int

    def trace_frame(self) -> pd.DataFrame:
        """The search over cardinalities, one row for each trial."""
        rows = [
            (district, dict(t.sizes), t.log_likelihood, t.bic, t.iterations, t.converged, chosen)
            for district, t, chosen in self.trace
        ]
        columns = ["district", "latent_states", "log_likelihood", "bic", "iterations", "converged", "chosen"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def notes(self) -> list[str]:
        """What every answer from this fit must mention."""
        notes = []
        if self.missing_cells:
            total = sum(self.missing_cells.values())
            each = listing(f"{name}: {count:,}" for name, count in self.missing_cells.items())
            notes.append(
                f"The fit summed out {total:,} missing cell{'s' * (total > 1)} ({each}). This assumes that "
                "cells are missing at random, given the observed cells."
            )
        if self.dropped:
            notes.append(f"{self.dropped:,} incomplete rows were dropped.")
        if not self.converged:
            notes.append(
                "The fit did not converge. Raise max_iterations or max_states, or shrink the largest district."
            )
        return notes


@dataclass(frozen=True, eq=False)
class FitRecord:
    """A fit's diagnostics, and what it works out on first use."""

    diagnostics: Diagnostics
    posterior: Posterior
    count_margins: Callable[[], Margins]
    check_districts: Callable[[], tuple[DistrictCheck, ...]]

    @cached_property
    def margins(self) -> Margins:
        """The counts that support is judged on."""
        return self.count_margins()

    @cached_property
    def goodness(self) -> tuple[DistrictCheck, ...]:
        """Whether the model reproduces each district."""
        return self.check_districts()
