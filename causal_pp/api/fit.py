"""`cp.fit`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

from causal_pp.api.model import CausalModel
from causal_pp.checks.diagram_check import refutations_in
from causal_pp.data.reading import DataOptions
from causal_pp.fitting.fit import fit_model
from causal_pp.fitting.options import FitOptions
from causal_pp.inference import defaults as engine_defaults
from causal_pp.inference.likelihood.simd.lanes import LANES
from causal_pp.inference.mechanisms.mechanism import Mechanism
from causal_pp.problem.arguments import as_seed
from causal_pp.problem.reading import read_problem
from causal_pp.text.diagram import Diagram


def fit(
    diagram: Diagram | str,
    data: Any,
    *,
    seed: int | None = 0,
    method: str = "em",
    latent_states: int | Mapping[str, int] | None = None,
    prior: float | Mapping[str, Any] | None = None,
    known: Mapping[str, Any] | None = None,
    mechanisms: Mapping[str, Mechanism] | None = None,
    restarts: int = LANES,
    average: bool = True,
    search: str = "district",
    penalty: str = "balanced",
    min_states: int = engine_defaults.USUAL_STATES,
    max_states: int = engine_defaults.MOST_STATES,
    max_iterations: int = engine_defaults.MOST_ITERATIONS,
    guide: Any = None,
    optimizer: Any = None,
    batch_size: int | None = None,
    device: str | None = None,
    progress: bool | None = None,
    **options: Unpack[DataOptions],
) -> CausalModel:
    """Fit a model with latents that explains the data. The same seed gives the same model.

    Parameters
    ----------
    diagram
        A `Diagram`, its text, or the path of its file.
    data
        A pandas, Polars or Arrow frame, or the path of a CSV, TSV or Parquet file.
    seed
        The same seed gives the same result. None takes a fresh one.
    method
        ``"em"``, or ``"svi"`` to go on from EM's search with Pyro's SVI.
    latent_states
        A cardinality for all latents, or for some by name. A search chooses the rest.
    prior
        Dirichlet pseudo-counts: one number for every cell, or for each named variable a number,
        one number per state, or a table. Contexts that a table leaves out keep the default. 0 is
        maximum likelihood.
    known
        Tables to hold fixed, by variable.
    mechanisms
        One of `cp.mechanisms` for each named variable. The others get a table where the rows fill
        it, and else a regression with cell effects.
    restarts, average
        How many random starts to run, and whether to mix all that fit as well as the best.
    search, penalty, min_states, max_states
        Whether cardinalities are chosen by ``"district"`` or ``"shared"``, what the score counts
        (``"balanced"``, ``"latents"`` or ``"tables"``), and the range searched.
    max_iterations
        The most steps of one run of EM or SVI.
    guide, optimizer, batch_size
        For SVI: a function from the Pyro model to its guide, such as ``AutoNormal``, a Pyro
        optimiser, and the distinct rows of a district in one step.
    device
        A torch device, such as ``"cuda"``, to use in place of the CPU kernel.
    progress
        Whether long fits show a bar. By default they do on a terminal and in a notebook.
    """
    how = FitOptions(
        seed=as_seed(seed),
        method=method,
        restarts=restarts,
        average=average,
        search=search,
        penalty=penalty,
        min_states=min_states,
        max_states=max_states,
        max_iterations=max_iterations,
        guide=guide,
        optimizer=optimizer,
        batch_size=batch_size,
        device=device,
        progress=progress,
    )
    problem = read_problem(
        diagram, data, latent_states=latent_states, prior=prior, known=known, mechanisms=mechanisms, **options
    )
    return CausalModel(fit_model(problem, how, partial(refutations_in, problem)))
