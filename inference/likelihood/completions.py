"""The completions of a block's rows: each row with every value that its unknown variables can take.

The kernel needs whole tables. A list of completions needs none, and so serves any mechanism, at a
cost that is exponential in the unknowns of one row.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causal_pp.inference.contraction.sparse import adder
from causal_pp.inference.counts import Array
from causal_pp.inference.likelihood.block import Block
from causal_pp.inference.mechanisms.cpd import all_contexts


def completions_per_row(block: Block, sizes: Mapping[str, int]) -> Array:
    """How many ways there are to fill each row's missing cells."""
    logs = np.zeros(len(block.rows))
    for name in block.rows.incomplete:
        logs[block.rows.columns[name] < 0] += math.log(sizes[name])
    return np.rint(np.exp(logs.clip(max=30)))


@dataclass(frozen=True, eq=False)
class Completions:
    """Complete columns, and the block's `row` that each entry completes. A row's completions stand together.

    `log_proposal` is the log of the number of times that each was expected to be listed: 0 if all were.
    """

    columns: Mapping[str, Array]
    row: Array
    log_proposal: Array

    def __len__(self) -> int:
        return len(self.row)

    @cached_property
    def _starts(self) -> Array:
        return np.flatnonzero(np.diff(self.row, prepend=-1))

    def _add_rows(self, values: Array) -> Array:
        return adder(self.row, len(self._starts))(values)

    def row_logs(self, logs: Array) -> Array:
        """Add up (completion, lane) probabilities for each row, on the scale of logs."""
        # One lane's peaks keep all lanes clear of underflow.
        peak = np.nan_to_num(np.maximum.reduceat(logs[:, 0], self._starts), neginf=0.0)[:, None]
        with np.errstate(divide="ignore"):
            return peak + np.log(self._add_rows(np.exp(logs - peak[self.row])))


def list_completions(block: Block, sizes: Mapping[str, int], most: float, rng: np.random.Generator) -> Completions:
    """Every completion of each row. A row whose missing cells have over `most` gets a sample of that many.

    The sample comes from the columns' own frequencies, as in fractional imputation (Kim 2011).
    """
    ways = completions_per_row(block, sizes)
    latent_states = math.prod(sizes[name] for name in block.hidden)
    listed = np.minimum(ways, most).astype(np.int64)
    row = np.repeat(np.arange(len(listed)), listed)
    digits = np.arange(len(row)) - (np.cumsum(listed) - listed)[row]
    is_sampled = (ways > most)[row]
    log_proposal = np.log(np.where(is_sampled, listed[row], 1.0))
    columns = {}
    for name, codes in block.rows.columns.items():
        column = codes[row].astype(np.int16)
        if name in block.rows.incomplete:
            counted = (column < 0) & ~is_sampled
            digits[counted], column[counted] = np.divmod(digits[counted], sizes[name])
            frequencies = block.rows.dense([name]) + 1
            frequencies /= frequencies.sum()
            sampled = np.flatnonzero(column < 0)
            column[sampled] = rng.choice(sizes[name], len(sampled), p=frequencies)
            log_proposal[sampled] += np.log(frequencies[column[sampled]])
        columns[name] = np.repeat(column, latent_states)
    for name, states in zip(block.hidden, all_contexts([sizes[name] for name in block.hidden]), strict=True):
        columns[name] = np.tile(states, len(row))
    return Completions(columns, np.repeat(row, latent_states), np.repeat(log_proposal, latent_states))
