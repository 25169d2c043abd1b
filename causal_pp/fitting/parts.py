"""The fit of one block, by each of the three routes."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal_pp import defaults
from causal_pp.fitting.blocks import Blocks
from causal_pp.fitting.progress import Tick
from causal_pp.inference.bootstrap import affordable_draws
from causal_pp.inference.learning.enumerated import EnumeratedFit, Enumeration, fit_enumerated
from causal_pp.inference.learning.learner import impossible_rows
from causal_pp.inference.learning.rung import Rung
from causal_pp.inference.learning.search import BlockFit, table_dimension
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.likelihood.block import Block, Layout, variables_of
from causal_pp.inference.likelihood.completions import list_completions
from causal_pp.inference.likelihood.simd.lanes import in_all_lanes
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd
from causal_pp.inference.mechanisms.family import Family
from causal_pp.inference.mechanisms.mechanism import Fit, Kind
from causal_pp.inference.mechanisms.table import normalised


def _compact(cpd: Cpd) -> Cpd:
    """Draws in single precision, to save memory."""
    if isinstance(cpd, DenseCpd) and cpd.lanes > 1:
        return DenseCpd(cpd.table.astype(np.float32) + np.float32(1e-30))
    return cpd


@dataclass(frozen=True, eq=False)
class FittedPart:
    """What every route gives. `penalty` is the search's own, and `dimension` counts the free parameters."""

    block: Block
    cpds: Mapping[str, Cpd]
    kinds: Mapping[str, Kind]
    log_likelihood: float
    dimension: float
    penalty: float = 0.0
    converged: bool = True
    trace: tuple[tuple[Rung, bool], ...] = ()  # Each rung, and whether it was chosen.

    @property
    def fits(self) -> Collection[Fit]:
        """Its mechanisms' own fits. The kernel's tables have none."""
        return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class CountedPart(FittedPart):
    """One fully observed family."""

    fit: Fit

    @property
    def fits(self) -> Collection[Fit]:
        """The one family's fit."""
        return (self.fit,)

    @classmethod
    def of(cls, block: Block, blocks: Blocks) -> CountedPart:
        """Fit the block."""
        ((name, parents),) = block.parents.items()
        fit = blocks.mechanism(name).fit(Family.shown_in(block.rows, parents, name, blocks.hints(name)))
        seen = fit.family.counts > 0
        probabilities = fit.probabilities[..., 0][seen]
        if not probabilities.all():
            raise impossible_rows([name])
        likelihood = float(fit.family.counts[seen] @ np.log(probabilities))
        penalty = fit.dimension * math.log(block.rows.total) if blocks.settings.penalty == "tables" else 0.0
        return cls(block, {name: fit.cpd()}, {name: fit.kind}, likelihood, fit.dimension, penalty, fit=fit)


def draw_family(fit: Fit, model_cells: int, rng: np.random.Generator) -> Cpd:
    """Draws of a family from its own counts: fewer where each is dear, or the whole model is large."""
    draws = affordable_draws(defaults.CELLS_IN_ALL_DRAWS, model_cells, defaults.FEWEST_DRAWS, defaults.MOST_DRAWS)
    if fit.kind is not Kind.TABLE:
        draws = affordable_draws(
            defaults.VALUES_IN_REGRESSION_DRAWS, fit.family.counts.size, *defaults.REGRESSION_DRAWS
        )
    return _compact(fit.drawn(fit.family.counts, draws, rng).cpd())


@dataclass(frozen=True, eq=False, kw_only=True)
class EnumeratedPart(FittedPart):
    """A block that was fitted on its completions. The `background` covariates are held while the rest is redrawn."""

    fit: EnumeratedFit
    background: frozenset[str]

    @property
    def fits(self) -> Collection[Fit]:
        """Each family's fit, on its expected counts."""
        return self.fit.point.fits.values()

    @classmethod
    def of(cls, block: Block, blocks: Blocks, seed: Any, tick: Tick = None) -> EnumeratedPart:
        """Fit the block."""
        rng, sizes = np.random.default_rng(seed), blocks.sizes(variables_of(block.parents))
        completions = list_completions(block, sizes, blocks.enumerated[block], rng)
        enumeration = Enumeration(block, sizes, {name: blocks.hints(name) for name in block.parents}, completions)
        fit = fit_enumerated(
            enumeration, {name: blocks.mechanism(name) for name in block.parents}, blocks.settings, rng, tick
        )
        fits, likelihood = fit.point.fits, float(fit.point.log_likelihood[0])
        dimension = sum(own.dimension for own in fits.values())
        penalty = dimension * math.log(block.rows.total)
        rung = Rung({name: sizes[name] for name in block.hidden}, likelihood, penalty, fit.iterations, fit.converged)
        kinds = {name: own.kind for name, own in fits.items()}
        return cls(
            block,
            cpds={name: own.cpd() for name, own in fits.items()},
            kinds=kinds,
            log_likelihood=likelihood,
            dimension=dimension,
            penalty=penalty,
            converged=fit.converged,
            trace=((rung, True),),
            fit=fit,
            background=frozenset(filter(blocks.is_background, block.parents)),
        )

    def drawn(self, rng: np.random.Generator) -> dict[str, Cpd]:
        """Draws of the families that are not in the background."""
        values = len(self.fit.enumeration.completions)
        draws = affordable_draws(defaults.VALUES_IN_REGRESSION_DRAWS, values, *defaults.ENUMERATED_DRAWS)
        fits = self.fit.drawn(self.block.parents.keys() - self.background, draws, rng)
        return {name: _compact(fit.cpd()) for name, fit in fits.items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class TabledPart(FittedPart):
    """A block that the kernel fitted."""

    fit: BlockFit

    @classmethod
    def of(cls, block: Block, fit: BlockFit, settings: Settings) -> TabledPart:
        """The part from the search's result."""
        layout = Layout(block, fit.best.sizes)
        members = in_all_lanes(fit.members) if fit.members.shape[1] > 1 else fit.members
        cpds = {}
        for name in block.parents:
            prior = settings.priors[name]
            if prior.known is None:
                unseen = normalised(prior.unseen + np.zeros(layout.sizes[name]))
                cpds[name] = DenseCpd(layout.expand(name, members, unseen))
            else:
                cpds[name] = DenseCpd(prior.known[None])
        return cls(
            block,
            cpds,
            kinds={name: settings.priors[name].kind for name in block.parents},
            log_likelihood=fit.best.log_likelihood,
            dimension=table_dimension(layout, settings),
            penalty=fit.best.penalty,
            converged=fit.best.converged and fit.complete,
            trace=tuple((rung, rung.sizes == fit.best.sizes) for rung in fit.trace),
            fit=fit,
        )

    @property
    def batches(self) -> int:
        """How many batches of draws it gets: fewer where each is dear, so that they cost about as much as the fit."""
        work = len(self.block.rows) * sum(size**2 for size in (1, *self.fit.best.sizes.values()))
        return defaults.BATCHES_WHERE_CHEAP if work < defaults.CHEAP_BATCH else defaults.BATCHES_WHERE_DEAR
