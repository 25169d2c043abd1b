"""A fitted model's posterior draws: made for a district when a query first needs it, and then kept."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from causal_pp import defaults
from causal_pp.fitting.progress import is_parallel, run_jobs
from causal_pp.inference.counts import Array
from causal_pp.inference.learning.posterior import draw_batches, draw_closed_form
from causal_pp.inference.learning.search import BlockFit
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.likelihood.block import Block
from causal_pp.inference.mechanisms.cpd import DenseCpd
from causal_pp.model.record import Posterior


def _batches(block: Block, found: BlockFit) -> int:
    """Fewer draws where each is dear, so that they cost about as much as the fit."""
    work = len(block.rows) * sum(size**2 for size in (1, *found.best.sizes.values()))
    return 4 if work < 100_000 else 2


@dataclass(eq=False)
class LazyPosterior(Posterior):
    """Makes a block's draws when they are first asked for."""

    blocks: Sequence[tuple[Block, BlockFit | None]] = ()
    settings: Settings = field(default_factory=Settings)
    seed: int = 0
    cells: int = 1
    progress: bool | None = None

    def make(self, names: Collection[str]) -> None:
        jobs, absent = [], {name for name in names if name not in self.cpds}
        for number, (block, found) in enumerate(self.blocks if absent else ()):
            if absent.isdisjoint(block.parents):
                continue
            if found is None:
                affordable = 1 << (max(defaults.CELLS_IN_ALL_DRAWS // self.cells, 1).bit_length() - 1)
                count = min(max(affordable, defaults.FEWEST_DRAWS), defaults.MOST_DRAWS)
                (child,) = block.parents
                self.cpds[child] = DenseCpd(
                    draw_closed_form(block, self.settings, [self.seed, number, 1], count)[child]
                )
                continue
            seeds = [[self.seed, number, 1, batch] for batch in range(_batches(block, found))]
            shares = [[seed] for seed in seeds] if is_parallel() else [seeds]
            jobs += [(block, self.settings, found.best.sizes, found.modes, share) for share in shares]
        parts: dict[str, list[Array]] = {}
        for batches in run_jobs(draw_batches, jobs, "Drawing intervals", self.progress) if jobs else ():
            for name, table in (item for batch in batches for item in batch.items()):
                parts.setdefault(name, []).append(table)
        for name, tables in parts.items():
            self.cpds[name] = DenseCpd(tables[0] if len(tables[0]) == 1 else np.concatenate(tables))
