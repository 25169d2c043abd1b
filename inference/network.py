"""A mixture of Bayesian networks on one graph: forward sampling, and the probability of rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from causal_pp.inference import tuning
from causal_pp.inference.counts import Array, Counts, flat_index, group
from causal_pp.inference.likelihood.block import Block, Layout, Parents, tied_families
from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_copy


def draw_states(probabilities: Array, rows: Array, uniforms: Array) -> Array:
    """A state from each of these rows of a (context, state) table, by inverse transform."""
    states = probabilities.shape[1]
    cumulative = np.cumsum(probabilities, axis=1, dtype=np.float64)
    cumulative /= cumulative[:, -1:]
    dtype = np.min_scalar_type(-states - 1)
    if states > tuning.STATES_WORTH_A_SEARCH:
        steps = (cumulative + 2 * np.arange(len(cumulative))[:, None]).ravel()
        return (
            (np.searchsorted(steps, 2 * rows + uniforms, side="right") - rows * states)
            .clip(max=states - 1)
            .astype(dtype)
        )
    drawn = np.zeros(len(rows), dtype=dtype)
    for threshold in cumulative.T[:-1]:
        drawn += threshold.take(rows) <= uniforms
    return drawn


def log_mixture(logs: Array, weights: Array) -> Array:
    """Mix log-probabilities over their last axis."""
    if logs.shape[-1] == 1:
        return logs[..., 0]
    peak = np.nan_to_num(logs.max(-1), neginf=0.0)
    with np.errstate(divide="ignore"):
        return peak + np.log(np.exp(logs - peak[..., None]) @ weights)


@dataclass(frozen=True, eq=False)
class Network:
    """Weighted members that share their parents, which are in topological order.

    A table has the axes (member, parents..., variable). Its first axis has length 1 where all
    members agree.
    """

    parents: Parents
    tables: Mapping[str, Array]
    weights: Array

    @property
    def sizes(self) -> dict[str, int]:
        """Each variable's number of states."""
        return {name: table.shape[-1] for name, table in self.tables.items()}

    @property
    def member_name(self) -> str:
        """A name for the root that picks the member, which no variable bears."""
        name = "member"
        while name in self.parents:
            name += "_"
        return name

    def ancestral(self, names: Collection[str]) -> Network:
        """The network without the variables that are no ancestors of these."""
        needed = set(names)
        for name in reversed(list(self.parents)):
            if name in needed:
                needed.update(self.parents[name])
        parents = {name: family for name, family in self.parents.items() if name in needed}
        return Network(parents, {name: self.tables[name] for name in parents}, self.weights)

    def truncated(self, states: Mapping[str, int]) -> Network:
        """The network with these variables cut off from their parents and held at a state."""
        held = {name: (np.arange(self.tables[name].shape[-1]) == state)[None] * 1.0 for name, state in states.items()}
        return Network({**self.parents, **dict.fromkeys(states, ())}, {**self.tables, **held}, self.weights)

    def _rows(self, name: str, columns: Mapping[str, Array], length: int, members: Array | None = None) -> Array:
        table = self.tables[name]
        coded = list(zip((columns[parent] for parent in self.parents[name]), table.shape[1:], strict=False))
        return flat_index(coded if members is None or len(table) == 1 else [(members, len(table)), *coded], length)

    def sample(self, length: int, rng: np.random.Generator) -> dict[str, Array]:
        """Draw rows of states. Each row comes from one member."""
        members = draw_states(self.weights[None], np.zeros(length, dtype=np.int64), rng.random(length))
        columns: dict[str, Array] = {}
        for name in self.parents:
            table, rows = self.tables[name], self._rows(name, columns, length, members)
            columns[name] = draw_states(table.reshape(-1, table.shape[-1]), rows, rng.random(length))
        return columns

    def log_prob(self, rows: Counts) -> Array:
        """The log-probability of each row. Variables without a column, and missing cells, are summed out."""
        network = self.ancestral(rows.columns)
        unknown = rows.incomplete.union(name for name in network.parents if name not in rows.columns)
        shared, own = np.zeros((len(rows), 1)), None
        for families in tied_families(network.parents, unknown):
            if unknown.isdisjoint(families):
                (name,) = families
                with np.errstate(divide="ignore"):
                    table = np.log(self.tables[name].reshape(len(self.tables[name]), -1).T)
                cells = flat_index(rows.coded((*families[name], name)), len(rows))
                logs = table.take(cells, axis=0)
            else:
                logs = self._summed_logs(families, rows)
            if logs.shape[1] == 1:
                shared += logs
            else:
                own = logs if own is None else np.add(own, logs, out=own)
        return shared[:, 0] + (0.0 if own is None else log_mixture(own, self.weights))

    def _summed_logs(self, families: Parents, rows: Counts) -> Array:
        from causal_pp.inference.likelihood.executor import KernelExecutor
        from causal_pp.inference.likelihood.plan import plan_block, require_affordable

        names = [v for v in dict.fromkeys(v for c, f in families.items() for v in (*f, c)) if v in rows.columns]
        numbers, examples = group(rows.coded(names), len(rows))
        layout = Layout(Block(families, rows.select(names).take(examples)), self.sizes)
        plan = plan_block(layout.block, layout.sizes)
        require_affordable(layout, plan, passes=1)
        executor = KernelExecutor(layout, plan, np.float64, gradient=False)
        members = max(len(self.tables[name]) for name in families)
        parts = []
        for first in range(0, members, LANES):
            lanes = np.arange(first, first + LANES)
            stacked = [layout.compress(v, self.tables[v].take(lanes, axis=0, mode="wrap")) for v in families]
            parts.append(executor.row_logs(aligned_copy(np.concatenate(stacked), np.float64)))
        return np.concatenate(parts, axis=1)[:, :members].take(numbers, axis=0)
