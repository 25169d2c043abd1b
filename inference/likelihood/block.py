"""Blocks of a network whose likelihood factorises, and the layout of their parameters.

Families that share a hidden variable, or a column with missing cells, must be summed together:
they form one block. Each block is fitted alone, on the distinct rows of its own columns.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np

from causal_pp.inference.counts import Array, Counts, flat_index

Parents = Mapping[str, tuple[str, ...]]


def variables_of(families: Parents) -> list[str]:
    """The children and parents of some families, each once."""
    names: dict[str, None] = {}
    for child, parents in families.items():
        names |= dict.fromkeys((*parents, child))
    return list(names)


def tied_families(parents: Parents, unknown: Collection[str]) -> list[dict[str, tuple[str, ...]]]:
    """Split families into the groups that unknown variables tie together, keeping their order."""
    ties = nx.utils.UnionFind(parents)
    for child, family in parents.items():
        ties.union(child, *(parent for parent in family if parent in unknown))
    groups: dict[str, dict[str, tuple[str, ...]]] = {}
    for child, family in parents.items():
        groups.setdefault(ties[child], {})[child] = family
    return list(groups.values())


class SeenContexts(NamedTuple):
    """The values of a family's shown parents that occur in some row."""

    flat_indices: Array  # (seen context,): each one's place among all the parents' values.
    of_rows: Array  # (row,): each row's place among the seen contexts.


@dataclass(frozen=True, eq=False)
class Block:
    """Some families, in topological order, and rows of their columns.

    A variable without a column is hidden.
    """

    parents: Parents
    rows: Counts

    @classmethod
    def gather(cls, parents: Parents, counts: Counts) -> Block:
        """The block of these families, on the distinct rows of their columns."""
        shown = [name for name in variables_of(parents) if name in counts.columns]
        return cls(parents, counts.distinct(shown))

    @cached_property
    def hidden(self) -> tuple[str, ...]:
        """The variables that no row shows."""
        return tuple(name for name in self.parents if name not in self.rows.columns)

    @cached_property
    def unknown(self) -> frozenset[str]:
        """The variables that are hidden or have missing cells."""
        return self.rows.incomplete.union(self.hidden)

    @cached_property
    def least_shown(self) -> float:
        """The share of the observations that show the column with the most missing cells."""
        shown = [self.rows.complete([name]).total / self.rows.total for name in self.rows.incomplete]
        return min(shown, default=1.0)

    def context(self, child: str) -> tuple[str, ...]:
        """The parents that every row shows."""
        return tuple(name for name in self.parents[child] if name not in self.unknown)

    def free_axes(self, child: str) -> tuple[str, ...]:
        """The other parents, and the child."""
        return (*(name for name in self.parents[child] if name in self.unknown), child)

    @cached_property
    def seen_contexts(self) -> dict[str, SeenContexts]:
        """For each family, the contexts that occur."""
        seen = {}
        for child in self.parents:
            contexts = flat_index(self.rows.coded(self.context(child)), len(self.rows))
            seen[child] = SeenContexts(*np.unique(contexts, return_inverse=True))
        return seen


class Layout:
    """Where each table of a block lies in one flat array of parameters.

    A table is stored with the axes (seen context, unknown parents..., child). Contexts that no row
    shows do not touch the likelihood, and take no room.
    """

    def __init__(self, block: Block, hidden_sizes: Mapping[str, int]) -> None:
        self.block = block
        self.hidden_sizes = {name: hidden_sizes[name] for name in block.hidden}
        self.sizes = {name: block.rows.sizes[name] for name in block.rows.columns} | self.hidden_sizes
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.spans: dict[str, slice] = {}
        self.size = 0
        for child in block.parents:
            contexts = len(block.seen_contexts[child].flat_indices)
            shape = (contexts, *(self.sizes[name] for name in block.free_axes(child)))
            self.shapes[child] = shape
            self.spans[child] = slice(self.size, self.size + math.prod(shape))
            self.size = self.spans[child].stop

    def table(self, parameters: Array, child: str) -> Array:
        """A view of one stored table, from parameters with the axes (parameter,) or (parameter, lane)."""
        return parameters[self.spans[child]].reshape(*self.shapes[child], *parameters.shape[1:])

    def full_shape(self, child: str) -> tuple[int, ...]:
        """The shape (parents..., child) of the whole table."""
        return tuple(self.sizes[name] for name in (*self.block.parents[child], child))

    def _stored_axes(self, child: str) -> list[int]:
        """The axes of a whole (lane, parents..., child) table, as (shown parents..., unknown parents..., child)."""
        family = (*self.block.parents[child], child)
        stored = self.block.context(child) + self.block.free_axes(child)
        return [1 + family.index(name) for name in stored]

    def compress(self, child: str, table: Array) -> Array:
        """The stored part of a (lane, parents..., child) table, as (parameter, lane)."""
        lanes = len(table)
        cells_per_context = math.prod(self.shapes[child][1:])
        reordered = table.transpose(*self._stored_axes(child), 0)
        by_context = reordered.reshape(-1, cells_per_context, lanes)
        return by_context[self.block.seen_contexts[child].flat_indices].reshape(-1, lanes)

    def expand(self, child: str, parameters: Array, unseen: Array) -> Array:
        """The whole (lane, parents..., child) table, from (parameter, lane). `unseen` fills contexts without rows."""
        lanes = parameters.shape[1]
        axes = [0, *self._stored_axes(child)]
        filled = np.broadcast_to(unseen, (lanes, *self.full_shape(child)))
        reordered = np.array(filled.transpose(axes), order="C")
        by_context = reordered.reshape(lanes, -1, *self.shapes[child][1:])  # A view, so this writes to both.
        seen = self.block.seen_contexts[child].flat_indices
        by_context[:, seen] = np.moveaxis(self.table(parameters, child), -1, 0)
        return np.ascontiguousarray(reordered.transpose(np.argsort(axes)))

    def distributions(self, children: Collection[str]) -> Array:
        """The (start, length) of every conditional distribution in these tables, one in each row."""
        pieces = [np.empty((0, 2), dtype=np.int64)]
        for child in children:
            span = self.spans[child]
            length = self.sizes[child]
            starts = np.arange(span.start, span.stop, length)
            pieces.append(np.stack([starts, np.full_like(starts, length)], axis=1))
        return np.concatenate(pieces)

    def normalised(self, values: Array) -> Array:
        """Scale every conditional distribution of (parameter, lane) values to sum to 1, in double precision."""
        starts, lengths = self.distributions(self.shapes).T
        totals = np.add.reduceat(values, starts, axis=0, dtype=np.float64)
        return values / np.repeat(totals, lengths, axis=0)
