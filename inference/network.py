"""A mixture of Bayesian networks on one graph: forward sampling, and the probability of rows."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from causal_pp.inference import limits
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array, Counts, group
from causal_pp.inference.likelihood.block import Block, Layout, Parents, tied_families, variables_of
from causal_pp.inference.likelihood.completions import completions_per_row, list_completions
from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_copy
from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd, draw_states
from causal_pp.inference.sweep import needed_for


def log_mixture(logs: Array, weights: Array) -> Array:
    """Mix log-probabilities over their last axis."""
    if logs.shape[-1] == 1:
        return logs[..., 0]
    peak = np.nan_to_num(logs.max(-1), neginf=0.0)
    with np.errstate(divide="ignore"):
        return peak + np.log(np.exp(logs - peak[..., None]) @ weights)


@dataclass(frozen=True, eq=False)
class Network:
    """A CPD for each variable. `parents` is in topological order.

    The CPDs' lanes are the members of a mixture, and `weights` gives each member's share. `copies` maps
    hidden variables to the observed ones that merely repeat them, unless they are replaced.
    """

    parents: Parents
    cpds: Mapping[str, Cpd]
    weights: Array = field(default_factory=lambda: np.ones(1))
    copies: Mapping[str, str] = field(default_factory=dict)

    @property
    def sizes(self) -> dict[str, int]:
        """Each variable's number of states."""
        return {name: cpd.shape[-1] for name, cpd in self.cpds.items()}

    @property
    def member_name(self) -> str:
        """A name for the root that picks the member, which no variable bears."""
        name = "member"
        while name in self.parents:
            name += "_"
        return name

    def ancestral(self, names: Collection[str]) -> Network:
        """The network without the variables that are no ancestors of these."""
        kept = needed_for(names, list(self.parents), gives=lambda name: (name,), uses=self.parents.__getitem__)
        parents = {name: self.parents[name] for name in kept}
        return replace(self, parents=parents, cpds={name: self.cpds[name] for name in kept})

    def replaced(self, roots: Mapping[str, Cpd]) -> Network:
        """The network in which these variables lose their parents, and follow these CPDs."""
        return replace(self, parents={**self.parents, **dict.fromkeys(roots, ())}, cpds={**self.cpds, **roots})

    def sample(
        self, length: int, rng: np.random.Generator, held: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """Draw rows of states, each from one member. The columns in `held` are taken as they are."""
        members = draw_states(self.weights[None], np.zeros(length, dtype=np.int64), rng.random(length))
        columns = dict(held or {})
        for name, parents in self.parents.items():
            if name not in columns:
                columns[name] = self.cpds[name].sample([columns[parent] for parent in parents], members, rng)
        return columns

    def _without_copies(self) -> Network:
        """The same distribution of the observed variables, with each in the place of the one that it repeats."""
        merged = {hidden: name for hidden, name in self.copies.items() if self.parents.get(name) == (hidden,)}
        parents, cpds = {}, {}
        for name, own in self.parents.items():
            if name not in merged.values():
                parents[merged.get(name, name)] = tuple(merged.get(parent, parent) for parent in own)
                cpds[merged.get(name, name)] = self.cpds[name]
        return Network(parents, cpds, self.weights)

    def log_prob(self, rows: Counts) -> Array:
        """The log-probability of each row. Variables without a column, and missing cells, are summed out."""
        network = self._without_copies().ancestral(rows.columns)
        unknown = rows.incomplete.union(name for name in network.parents if name not in rows.columns)
        shared = np.zeros((len(rows), 1))  # From the blocks on which all members agree.
        by_member = None
        for families in tied_families(network.parents, unknown):
            if unknown.isdisjoint(families):
                ((name, parents),) = families.items()
                logs = network.cpds[name].log_prob([rows.columns[parent] for parent in parents], rows.columns[name])
            else:
                logs = network._summed_logs(families, rows)
            if logs.shape[1] == 1:
                shared += logs
            elif by_member is None:
                by_member = logs
            else:
                by_member += logs
        if by_member is None:
            return shared[:, 0]
        return shared[:, 0] + log_mixture(by_member, self.weights)

    def _summed_logs(self, families: Parents, rows: Counts) -> Array:
        """The (row, member) log-probabilities of one block with unknown variables."""
        names = [name for name in variables_of(families) if name in rows.columns]
        numbers, examples = group(rows.coded(names), len(rows))
        block = Block(families, rows.select(names).take(examples))
        if all(isinstance(self.cpds[name], DenseCpd) for name in families):
            return self._by_kernel(block).take(numbers, axis=0)
        completions = completions_per_row(block, self.sizes).sum() * volume(block.hidden, self.sizes)
        logs = self._by_completions(block) if completions <= limits.COMPLETIONS else self._by_kernel(block)
        return logs.take(numbers, axis=0)

    def _by_completions(self, block: Block) -> Array:
        completions = list_completions(block, self.sizes, math.inf, np.random.default_rng(0))
        logs = np.zeros((len(completions), 1))
        for name, parents in block.parents.items():
            columns = [completions.columns[parent] for parent in parents]
            logs = logs + self.cpds[name].log_prob(columns, completions.columns[name])
        return completions.row_logs(logs)

    def _by_kernel(self, block: Block) -> Array:
        # These load Numba, which complete rows do not need.
        from causal_pp.inference.likelihood.executor import KernelExecutor
        from causal_pp.inference.likelihood.plan import plan_block, require_affordable

        tables = {name: self.cpds[name].dense() for name in block.parents}
        layout = Layout(block, self.sizes)
        plan = plan_block(block, layout.sizes)
        require_affordable(layout, plan, passes=1)
        executor = KernelExecutor(layout, plan, np.float64, gradient=False)
        members = max(map(len, tables.values()))
        parts = []
        for first in range(0, members, LANES):
            lanes = np.arange(first, first + LANES)
            stacked = [layout.compress(name, table.take(lanes, axis=0, mode="wrap")) for name, table in tables.items()]
            parts.append(executor.row_logs(aligned_copy(np.concatenate(stacked), np.float64)))
        return np.concatenate(parts, axis=1)[:, :members]
