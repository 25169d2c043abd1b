"""What a fitted model knows of its own fit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from causal_pp.answers.margins import Margins
from causal_pp.answers.overlap import BlindSpot
from causal_pp.answers.refutation import Refutation
from causal_pp.identification.graph import Graph
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import listing
from causal_pp.inference.learning.rung import Rung
from causal_pp.inference.likelihood.block import Parents
from causal_pp.inference.mechanisms.cpd import Cpd
from causal_pp.inference.mechanisms.mechanism import Kind


@dataclass(frozen=True)
class DistrictCheck:
    """`reproduced` is None where missing cells or too few rows leave nothing to test."""

    variables: tuple[str, ...]
    reproduced: bool | None
    p_value: float
    worst: str | None = None


def refutations_of(checks: Iterable[DistrictCheck]) -> tuple[Refutation, ...]:
    """A refutation for each district that the model does not reproduce, the clearest first."""
    failed = [check for check in checks if check.reproduced is False]
    refutations = []
    for check in sorted(failed, key=lambda check: check.p_value):
        text = f"The model does not reproduce the data on {check.worst}"
        if len(check.variables) > 1:
            text += f", in the district {{{listing(check.variables, 5)}}}"
        refutations.append(Refutation(check.variables, f"{text}."))
    return tuple(refutations)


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


def effective_dimension(graph: Graph, families: Parents, sizes: Mapping[str, int], parameters: float) -> float:
    """What BIC counts for a block. Latents cannot add more than the observed distribution of its districts has."""
    observed = families.keys() & graph.parents.keys()
    if len(observed) == len(families):
        return parameters
    saturated = 0
    for name, context in graph.effective_parents(observed).items():
        saturated += volume({*context, *families[name]} & graph.parents.keys(), sizes) * (sizes[name] - 1)
    return min(parameters, saturated)


@dataclass(frozen=True)
class Diagnostics:
    """The figures of a fit. `log_likelihood`, `bic` and `search_score` are those of its best member."""

    method: str
    observations: int
    log_likelihood: float
    bic: float
    search_score: float
    converged: bool
    trace: tuple[tuple[str, Rung, bool], ...]  # The district, the trial, and whether it was chosen.
    missing_cells: Mapping[str, int]
    dropped: int
    mechanisms: Mapping[str, Kind]

    def trace_frame(self) -> pd.DataFrame:
        """The search over cardinalities, one row for each trial."""
        rows = [
            (district, dict(t.sizes), t.log_likelihood, t.score, t.iterations, t.converged, chosen)
            for district, t, chosen in self.trace
        ]
        columns = ["district", "latent_states", "log_likelihood", "score", "iterations", "converged", "chosen"]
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
        regressions = [name for name, kind in self.mechanisms.items() if kind.extrapolates]
        if self.method == "svi" and regressions:
            notes.append(f"SVI applies to whole tables, so the districts of {listing(regressions)} keep EM's fit.")
        if self.dropped:
            notes.append(f"{self.dropped:,} incomplete rows were dropped.")
        if not self.converged:
            notes.append(
                "The fit did not converge. Raise max_iterations or max_states, or shrink the largest district."
            )
        return notes


@dataclass(frozen=True, eq=False)
class FitRecord:
    """A fit's diagnostics, and what it works out on first use.

    `stated` says which contexts the user's prior or known table covers. Each broadcasts to (parents...).
    """

    diagnostics: Diagnostics
    posterior: Posterior
    stated: Mapping[str, Array]
    count_margins: Callable[[], Margins]
    check_districts: Callable[[], tuple[DistrictCheck, ...]]
    test_diagram: Callable[[], Sequence[Refutation]] = tuple
    overlaps: dict[tuple[str, tuple[int, ...]], list[BlindSpot]] = field(default_factory=dict)  # Kept between queries.

    @cached_property
    def margins(self) -> Margins:
        """The counts that support is judged on."""
        return self.count_margins()

    @cached_property
    def goodness(self) -> tuple[DistrictCheck, ...]:
        """Whether the model reproduces each district."""
        return self.check_districts()

    @cached_property
    def diagram_refutations(self) -> tuple[Refutation, ...]:
        """The diagram's claims that the data contradict."""
        return tuple(self.test_diagram())

    @property
    def refutations(self) -> tuple[Refutation, ...]:
        """Those, and the districts that the model does not reproduce."""
        return (*self.diagram_refutations, *refutations_of(self.goodness))
