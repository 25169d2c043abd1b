"""Pyro's SVI over the tables, with the latents summed out by the engine.

Each table is a Dirichlet site, and the likelihood enters through `pyro.factor`. The engine's lanes
are the ELBO's particles. EM's search has chosen the cardinalities and where the guide starts.
"""

from __future__ import annotations

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from causal_pp import defaults
from causal_pp.fitting.blocks import Blocks
from causal_pp.fitting.options import FitOptions
from causal_pp.fitting.parts import CountedPart, FittedPart, TabledPart
from causal_pp.fitting.progress import Tick, progress_bar
from causal_pp.inference import defaults as engine_defaults
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError
from causal_pp.inference.learning.learner import precision
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.learning.tilt import reference_vector, tilted
from causal_pp.inference.likelihood.block import Layout
from causal_pp.inference.likelihood.executor import Executor, make_executor
from causal_pp.inference.likelihood.plan import plan_block
from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_copy
from causal_pp.inference.mechanisms.cpd import DenseCpd
from causal_pp.inference.mechanisms.mechanism import Kind, TablePrior
from causal_pp.inference.mechanisms.table import TableFit, normalised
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


def _concentration(name: str, prior: TablePrior) -> Array:
    """The Dirichlet prior of a table's site: the user's, or else Jeffreys'."""
    if not np.all(prior.pseudo_counts > 0):
        raise CausalError(f"SVI needs a Dirichlet prior above 0, and that of {name!r} is not.")
    return prior.pseudo_counts if prior.kind is Kind.WITH_PRIOR else np.array(engine_defaults.JEFFREYS)


class _PartModel:
    """One part's sites, and its rows in minibatches. `priors` and `start` have the axes (context, state)."""

    def __init__(
        self, part: FittedPart, blocks: Blocks, settings: Settings, batch_size: int, rng: np.random.Generator
    ) -> None:
        self.part = part
        self.steps = 0
        block = part.block
        layout = self.layout = Layout(block, {name: part.cpds[name].shape[-1] for name in block.hidden})
        self.executors = []
        for rows in np.array_split(rng.permutation(len(block.rows)), math.ceil(len(block.rows) / batch_size)):
            plan = plan_block(block, layout.sizes, np.sort(rows))
            self.executors.append(make_executor(layout, plan, precision(layout, plan), settings.device))
        self.point = np.concatenate([layout.compress(name, part.cpds[name].dense()[:1])[:, 0] for name in layout.spans])
        _, gradient = self._likelihood(self.point)
        expected_counts = self.point * gradient
        priors = {name: settings.priors.get(name) or blocks.table_prior(block, name) for name in block.parents}
        self.settings = replace(settings, priors=priors)
        self.priors, self.start = {}, {}
        for name in self.settings.learnt(layout.spans):
            whole = np.broadcast_to(_concentration(name, priors[name]), layout.full_shape(name))
            stored = layout.compress(name, whole[None]).reshape(-1, layout.sizes[name])
            self.priors[name] = torch.tensor(stored)
            self.start[name] = torch.tensor(stored + expected_counts[layout.spans[name]].reshape(stored.shape))

    def _likelihood(self, point: Array) -> tuple[float, Array]:
        """The log-likelihood of all rows at one (parameter,) point, and its gradient."""
        total, gradient = 0.0, np.zeros(len(point))
        for executor in self.executors:
            own_total, own_gradient = executor(aligned_copy(point, executor.dtype))
            total += float(own_total[0])
            gradient += own_gradient[:, 0]
        return total, gradient

    def __call__(self) -> dict[str, torch.Tensor]:
        tables, pieces = {}, []
        for name, span in self.layout.spans.items():
            if name in self.priors:
                tables[name] = pyro.sample(site_name(name), _table_distribution(self.priors[name]))
                pieces.append(tables[name].reshape(-1, span.stop - span.start))
            else:
                pieces.append(torch.tensor(self.point[None, span]))
        particles = max(len(piece) for piece in pieces)
        parameters = torch.cat([piece.expand(LANES, -1) for piece in pieces], dim=1).T
        self.steps += 1
        batch = self.executors[self.steps % len(self.executors)]
        logs = _LogLikelihood.apply(parameters, batch) * len(self.executors)
        pyro.factor(f"rows({next(iter(self.layout.spans))})", logs if particles > 1 else logs[0])
        return tables

    def at_means(self, means: Mapping[str, torch.Tensor]) -> FittedPart:
        """The part with the guide's mean tables."""
        point = self.point.copy()
        for name in self.priors:
            point[self.layout.spans[name]] = means[name].numpy().ravel()
        point = self.layout.normalised(point[:, None])
        _, gradient = self._likelihood(point[:, 0])
        reference = reference_vector(self.layout, self.settings, for_draws=False)[:, None]
        point = tilted(self.layout, point, point * gradient[:, None], reference, self.settings)
        cpds = dict(self.part.cpds)
        for name in self.priors:
            unseen = normalised(self.settings.priors[name].unseen + np.zeros(self.layout.sizes[name]))
            cpds[name] = DenseCpd(self.layout.expand(name, point, unseen))
        likelihood, _ = self._likelihood(point[:, 0])
        return replace(self.part, cpds=cpds, log_likelihood=likelihood)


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


def _optimise(
    step: Callable[[], float], drawn: Mapping[str, torch.Tensor], window: int, most: int, tolerance: float, tick: Tick
) -> tuple[dict[str, torch.Tensor], bool]:
    """Step until a window's ELBO is within noise of the last one's. Returns the last window's mean tables."""
    last_losses = None
    for _ in range(math.ceil(most / window)):
        losses = np.empty(min(window, most))
        means: dict[str, Any] = defaultdict(float)
        for number in range(len(losses)):
            losses[number] = step()
            for name, table in drawn.items():
                means[name] += table.detach().reshape(-1, *table.shape[-2:]).mean(0) / len(losses)
        if not np.isfinite(losses).all():
            raise CausalError("SVI diverged. Lower the optimiser's learning rate, or use the default guide.")
        if last_losses is not None:
            gains = last_losses - losses
            if gains.mean() < tolerance + gains.std() / np.sqrt(window) / 2:
                return means, True
        last_losses = losses
        if tick:
            tick()
    return means, False


def _is_refined(part: FittedPart, options: FitOptions) -> bool:
    """Whether SVI applies. The default guide is exact for a table with nothing to sum out."""
    kinds = set(part.kinds.values()) - {Kind.KNOWN}
    if isinstance(part, TabledPart):
        return bool(kinds)
    is_plain_table = isinstance(part, CountedPart) and isinstance(part.fit, TableFit) and part.fit.family.is_whole
    return is_plain_table and options.guide is not None


def refine(parts: Sequence[FittedPart], blocks: Blocks, settings: Settings, options: FitOptions) -> list[FittedPart]:
    """Run SVI on the parts that are whole tables, from their present fits. The others stay as they are."""
    guide, optimizer = options.guide, options.optimizer
    if optimizer is not None and not isinstance(optimizer, pyro.optim.PyroOptim):
        raise CausalError("optimizer= must be one of Pyro's, such as pyro.optim.Adam({'lr': 0.01}).")
    rng = np.random.default_rng([options.seed, 2])
    size = defaults.SVI_BATCH if options.batch_size is None else require_count("batch_size", options.batch_size)
    models = {part: _PartModel(part, blocks, settings, size, rng) for part in parts if _is_refined(part, options)}
    if not models:
        if guide is not None:
            raise CausalError("guide= applies to tables, and every mechanism of this model is known or a regression.")
        if optimizer is not None or options.batch_size is not None:
            raise CausalError("optimizer= and batch_size= apply to SVI's steps, and no table of this model needs any.")
        return list(parts)
    start = {name: counts for own in models.values() for name, counts in own.start.items()}
    drawn: dict[str, torch.Tensor] = {}

    def model() -> None:
        for own in models.values():
            drawn.update(own())

    # Steps in the logs of the concentrations must stay small beside the posterior's own width.
    rate = defaults.SVI_RATE * min(1.0, 50 / math.sqrt(parts[0].block.rows.total))
    decay = defaults.SVI_DECAY if guide is None else 1.0
    tolerance = 0.05 + defaults.SVI_TOLERANCE_PER_PARAMETER * sum(counts.numel() for counts in start.values())
    batches = max(len(own.executors) for own in models.values())
    window = batches * math.ceil(defaults.SVI_WINDOW / batches)
    with isolated(options.seed), torch.enable_grad(), progress_bar("SVI", 1, "model", options.progress) as (_, tick):
        svi = pyro.infer.SVI(
            model,
            _dirichlet_guide(start) if guide is None else _users_guide(guide, model, start),
            optimizer or pyro.optim.ClippedAdam({"lr": rate, "lrd": decay, "clip_norm": math.inf}),
            pyro.infer.Trace_ELBO(num_particles=LANES, vectorize_particles=True, max_plate_nesting=0),
        )
        means, converged = _optimise(svi.step, drawn, window, settings.max_iterations, tolerance, tick)
    refined = {
        part: replace(own.at_means(means), converged=part.converged and converged) for part, own in models.items()
    }
    return [refined.get(part, part) for part in parts]
