"""A fitted model's posterior draws: made for a block when a query first needs it, and then kept."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causal_pp.fitting.parts import CountedPart, EnumeratedPart, FittedPart, TabledPart, draw_family
from causal_pp.fitting.progress import is_parallel, run_jobs
from causal_pp.inference.counts import Array
from causal_pp.inference.learning.posterior import draw_batches
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd
from causal_pp.inference.network import Network
from causal_pp.model.record import Posterior


@dataclass(eq=False)
class LazyPosterior(Posterior):
    """Makes a block's draws when they are first asked for.

    `holders` names the node of the network that holds a variable's CPD, where that is its natural value.
    """

    parts: Sequence[FittedPart]
    network: Network
    holders: Mapping[str, str]
    settings: Settings
    seed: int
    progress: bool | None

    @cached_property
    def _cells(self) -> int:
        return sum(math.prod(cpd.shape) for cpd in self.network.cpds.values() if isinstance(cpd, DenseCpd))

    def _keep(self, drawn: Mapping[str, Cpd]) -> None:
        self.cpds |= {self.holders.get(name, name): cpd for name, cpd in drawn.items()}

    def _draw_tabled(self, parts: Mapping[int, TabledPart]) -> None:
        jobs = []
        for number, part in parts.items():
            seeds = [[self.seed, number, 1, batch] for batch in range(part.batches)]
            shares = [[seed] for seed in seeds] if is_parallel() else [seeds]
            jobs += [(part.block, self.settings, part.fit.best.sizes, part.fit.modes, share) for share in shares]
        tables: dict[str, list[Array]] = defaultdict(list)
        for batches in run_jobs(draw_batches, jobs, "Drawing intervals", self.progress):
            for batch in batches:
                for name, table in batch.items():
                    tables[name].append(table)
        for name, batches in tables.items():
            is_known = len(batches[0]) == 1
            self._keep({name: DenseCpd(batches[0] if is_known else np.concatenate(batches))})

    def make(self, names: Collection[str]) -> None:
        self.cpds |= {name: self.network.cpds[name] for name in self.holders}  # These only repeat their holders.
        absent = {self.network.copies.get(name, name) for name in names if name not in self.cpds}
        tabled = {}
        for number, part in enumerate(self.parts if absent else ()):
            wanted = absent.intersection(part.block.parents)
            if not wanted:
                continue
            rng = np.random.default_rng([self.seed, number, 1])
            if isinstance(part, TabledPart):
                tabled[number] = part
            elif isinstance(part, CountedPart):
                self._keep({name: draw_family(part.fit, self._cells, rng) for name in wanted})
            elif isinstance(part, EnumeratedPart):
                if wanted - part.background:
                    self._keep(part.drawn(rng))
                for place, (name, fit) in enumerate(part.fit.point.fits.items()):
                    if name in wanted & part.background:
                        own = np.random.default_rng([self.seed, number, 2, place])
                        self._keep({name: draw_family(fit, self._cells, own)})
        if tabled:
            self._draw_tabled(tabled)
