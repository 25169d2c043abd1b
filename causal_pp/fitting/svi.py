"""Pyro's SVI over the tables, with the latents summed out by the engine.

Each table is a Dirichlet site, and the likelihood enters through `pyro.factor`. The engine's lanes
are the ELBO's particles. EM's search has chosen the cardinalities and where the guide starts.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from causal_pp import defaults
from causal_pp.fitting.options import FitOptions
from causal_pp.fitting.progress import progress_bar
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError
from causal_pp.inference.learning.learner import precision
from causal_pp.inference.learning.posterior import closed_form
from causal_pp.inference.learning.search import BlockFit
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.likelihood.block import Block, Layout
from causal_pp.inference.likelihood.executor import Executor, make_executor
from causal_pp.inference.likelihood.plan import plan_block
from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_copy
from causal_pp.inference.mechanisms.table import prior_mean
from causal_pp.model.pyro_program import isolated
from causal_pp.problem.arguments import require_count


class _LogLikelihood(torch.autograd.Function):
    """The engine's log-likelihood of each lane, with the engine's own gradient."""

    @staticmethod
    def forward(context: Any, parameters: torch.Tensor, executor: Executor) -> torch.Tensor:
        total, gradient = executor(aligned_copy(parameters.detach().numpy().clip(min=1e-10), executor.dtype))
        context.save_for_backward(torch.tensor(gradient, dtype=torch.float64))
        return torch.tensor(total)

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, None]:
        return context.saved_tensors[0] * upstream, None


def _table_distribution(concentration: torch.Tensor) -> Any:
    """Checking every particle against the simplex would slow each step."""
    return dist.Independent(dist.Dirichlet(concentration, validate_args=False), 1, validate_args=False)


class _BlockModel:
    """One block's sites, and its rows in minibatches."""

    def __init__(
        self, block: Block, found: BlockFit | None, settings: Settings, batch_size: int, rng: np.random.Generator
    ) -> None:
        self.block, self.settings, self.steps = block, settings, 0
        self.layout = layout = Layout(block, found.best.sizes if found else {})
        batches = np.array_split(rng.permutation(len(block.rows)), math.ceil(len(block.rows) / batch_size))
        plans = [plan_block(block, layout.sizes, np.sort(rows)) for rows in batches]
        self.executors = [make_executor(layout, plan, precision(layout, plan), settings.device) for plan in plans]
        self.point = (
            found.members[:, 0]
            if found
            else layout.compress(next(iter(block.parents)), closed_form(block, settings)[0])[:, 0]
        )
        counts = self.point * sum(
            executor(aligned_copy(self.point, executor.dtype))[1][:, 0] for executor in self.executors
        )
        self.priors, self.start = {}, {}
        for child in settings.learnt(layout.spans):
            whole = np.broadcast_to(self.concentration(child), layout.full_shape(child))
            self.priors[child] = torch.tensor(layout.compress(child, whole[None]).reshape(-1, layout.sizes[child]))
            self.start[child] = self.priors[child] + torch.tensor(counts[layout.spans[child]]).view_as(
                self.priors[child]
            )

    def concentration(self, child: str) -> Array:
        mechanism = self.settings.mechanisms[child]
        if not np.all(mechanism.pseudo_counts() > 0):
            raise CausalError(f"SVI needs a Dirichlet prior above 0, and that of {child!r} is not.")
        return mechanism.concentration()

    def __call__(self) -> dict[str, torch.Tensor]:
        tables = {
            child: pyro.sample(site_name(child), _table_distribution(prior)) for child, prior in self.priors.items()
        }
        pieces = [
            tables[child].reshape(-1, span.stop - span.start)
            if child in tables
            else torch.tensor(self.point[None, span])
            for child, span in self.layout.spans.items()
        ]
        particles = max(len(piece) for piece in pieces)
        parameters = torch.cat([piece.expand(LANES, -1) for piece in pieces], dim=1).T
        self.steps += 1
        logs = _LogLikelihood.apply(parameters, self.executors[self.steps % len(self.executors)]) * len(self.executors)
        pyro.factor(f"rows({next(iter(self.block.parents))})", logs if particles > 1 else logs[0])
        return tables

    def parameters(self, means: Mapping[str, torch.Tensor]) -> Array:
        point = self.point.copy()
        for child in self.priors:
            point[self.layout.spans[child]] = means[child].numpy().ravel()
        return self.layout.normalised(point[:, None])


def site_name(variable: str) -> str:
    """The site of a variable's table. Pyro's automatic guides take a dot for a path."""
    return f"table({variable.replace('.', '·')})"


def _dirichlet_guide(start: Mapping[str, torch.Tensor]) -> Callable[[], None]:
    def guide() -> None:
        for child, concentration in start.items():
            logs = pyro.param(f"log_concentration({child})", concentration.log)
            pyro.sample(site_name(child), _table_distribution(logs.exp()))

    return guide


def _users_guide(make: Any, model: Callable[[], None], start: Mapping[str, torch.Tensor]) -> Any:
    if not callable(make):
        raise CausalError(
            "guide= must be a function from the Pyro model to its guide, such as pyro.infer.autoguide.AutoNormal."
        )
    if "init_loc_fn" not in inspect.signature(make).parameters:
        return make(model)
    means = {site_name(child): counts / counts.sum(-1, keepdim=True) for child, counts in start.items()}
    return make(model, init_loc_fn=pyro.infer.autoguide.init_to_value(values=means))


@dataclass(frozen=True)
class Refined:
    """The posterior-mean tables, each block's figures at them, and whether the ELBO stopped rising."""

    tables: dict[str, Array]
    fits: dict[Block, BlockFit]
    converged: bool


def _optimise(
    step: Callable[[], float], drawn: dict[str, torch.Tensor], window: int, most: int, tolerance: float, tick: Any
) -> tuple[dict[str, torch.Tensor], bool]:
    """Step until a window's ELBO is within noise of the last one's. Returns the last window's mean tables."""
    before: Array | None = None
    converged, means = False, {}
    for _ in range(max(math.ceil(most / window), 1)):
        losses, sums = [], dict.fromkeys(drawn, torch.zeros(()))
        for _ in range(min(window, most)):
            losses.append(step())
            sums = {
                name: sums.get(name, 0) + table.detach().reshape(-1, *table.shape[-2:]).mean(0)
                for name, table in drawn.items()
            }
        if not np.isfinite(losses).all():
            raise CausalError("SVI diverged. Lower the optimiser's learning rate, or use the default guide.")
        means = {name: total / len(losses) for name, total in sums.items()}
        gains = None if before is None else before - np.array(losses)
        if converged := gains is not None and gains.mean() < tolerance + gains.std() / np.sqrt(window) / 2:
            break
        before = np.array(losses)
        if tick:
            tick()
    return means, bool(converged)


def refine(blocks: Sequence[Block], fits: Mapping[Block, BlockFit], settings: Settings, options: FitOptions) -> Refined:
    """Run SVI from EM's best fits. The default guide is exact for a family with nothing to sum out."""
    seed, guide, optimizer, batch_size = options.seed, options.guide, options.optimizer, options.batch_size
    if optimizer is not None and not isinstance(optimizer, pyro.optim.PyroOptim):
        raise CausalError("optimizer= must be one of Pyro's, such as pyro.optim.Adam({'lr': 0.01}).")
    rng, size = (
        np.random.default_rng([seed, 2]),
        defaults.SVI_BATCH if batch_size is None else require_count("batch_size", batch_size),
    )
    chosen = [b for b in blocks if (b in fits or guide is not None) and settings.learnt(b.parents)]
    parts = [_BlockModel(block, fits.get(block), settings, size, rng) for block in chosen]
    if not parts:
        return Refined({}, dict(fits), True)
    start = {child: counts for part in parts for child, counts in part.start.items()}
    drawn: dict[str, torch.Tensor] = {}

    def model() -> None:
        for part in parts:
            drawn.update(part())

    # Steps in the logs of the concentrations must stay small beside the posterior's own width.
    rate = defaults.SVI_RATE * min(1.0, 50 / math.sqrt(blocks[0].rows.total))
    tolerance = 0.05 + defaults.SVI_TOLERANCE_PER_PARAMETER * sum(counts.numel() for counts in start.values())
    batches = max(len(part.executors) for part in parts)
    with isolated(seed), torch.enable_grad(), progress_bar("SVI", 1, "model", options.progress) as (_, tick):
        svi = pyro.infer.SVI(
            model,
            _dirichlet_guide(start) if guide is None else _users_guide(guide, model, start),
            optimizer
            or pyro.optim.ClippedAdam(
                {"lr": rate, "lrd": defaults.SVI_DECAY if guide is None else 1.0, "clip_norm": math.inf}
            ),
            pyro.infer.Trace_ELBO(num_particles=LANES, vectorize_particles=True, max_plate_nesting=0),
        )
        means, converged = _optimise(
            svi.step,
            drawn,
            batches * math.ceil(defaults.SVI_WINDOW / batches),
            settings.max_iterations,
            tolerance,
            tick,
        )
    tables, refits = {}, dict(fits)
    for part in parts:
        point, layout = part.parameters(means), part.layout
        for child in part.priors:
            tables[child] = layout.expand(child, point, prior_mean(part.concentration(child), layout.sizes[child]))
        if found := fits.get(part.block):
            likelihood = sum(
                float(executor(aligned_copy(point[:, 0], executor.dtype))[0][0]) for executor in part.executors
            )
            refits[part.block] = replace(found, best=replace(found.best, log_likelihood=likelihood))
    return Refined(tables, refits, converged)
