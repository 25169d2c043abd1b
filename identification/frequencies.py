"""One conditional table of the data's frequencies, and its draws under the Bayesian bootstrap.

A context is one value of the given variables, and a cell is a context with one value of the heads.
The plain bootstrap gives each row a random weight, and is too sure of a thin table in three ways:

1. A cell without rows stays at 0 in every draw. So the draws add pseudo-rows, as Jeffreys' prior does.
   But a prior in every context would add up to a bias that grows with their number, so the contexts
   that an estimand averages over share one prior between them.
2. For a frequency p in n rows, its draws have the variance p (1 - p) / (n + 1), where the unbiased
   estimate divides by n - 1. So each draw also leans towards one state, by enough to make that up.
3. A context with one row does not vary at all. So its whole weight is redrawn, which counts the row's
   distance from the overall answer as its noise.

None of the three touches the value itself, and all fade as the table fills.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from causal_pp.identification import defaults
from causal_pp.inference.bootstrap import redrawn_counts
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.contraction.sparse import adder
from causal_pp.inference.counts import Array, Coded, Counts, group


def prior_shares(contexts: Counts, asked: Collection[str], most_cells: int, states: int) -> Array:
    """The (context,) share of Jeffreys' prior that each context gets. `contexts` counts the rows of each.

    An arm is one value of the variables that the query asks about, and the estimand averages over the
    other variables z. Adjusting for z gives a context of n rows a variance in proportion to P(z)² / n,
    and an arm's prior is shared in that proportion: most goes where an unseen event would matter most.
    To stay within `most_cells`, only each arm's leading contexts get any.
    """
    arms, examples = group(contexts.coded(name for name in contexts.columns if name in asked), len(contexts))
    strata, _ = group(contexts.coded(name for name in contexts.columns if name not in asked), len(contexts))
    variances = np.bincount(strata, contexts.weights)[strata] ** 2 / contexts.weights
    if len(contexts) * states > most_cells:
        order = np.lexsort((-variances, arms))
        ranks = np.arange(len(order)) - np.searchsorted(arms[order], arms[order])
        variances[order[ranks >= max(most_cells // (states * len(examples)), 1)]] = 0
    return variances / np.bincount(arms, variances)[arms]


class Frequencies:
    """The frequencies of some heads given other variables. Its entries are cells, sorted by context.

    Parameters
    ----------
    rows
        Complete rows of all the variables.
    given, heads
        The variables of a context, and those whose distribution the table holds.
    asked
        The query's variables, or None for a table without a prior, whose entries are just the cells seen.
    """

    def __init__(self, rows: Counts, given: Sequence[str], heads: Sequence[str], asked: Collection[str] | None) -> None:
        row_contexts, examples = group(rows.coded(given), len(rows))
        self._rows_in_context = np.bincount(row_contexts, rows.weights, minlength=len(examples))
        self._states = volume(heads, rows.sizes)
        self._prior_shares = np.zeros(len(examples))
        if asked is not None and self._has_room_for_a_prior(is_asked=any(name in asked for name in heads)):
            contexts = Counts(rows.select(given).take(examples).columns, rows.sizes, self._rows_in_context)
            self._prior_shares = prior_shares(contexts, asked, defaults.MOST_CELLS_WITH_A_PRIOR, self._states)

        # Every cell of a context with a prior is listed after the rows, as if it were one more of them.
        listed_contexts = row_contexts
        listed_heads = rows.coded(heads)
        with_prior = np.flatnonzero(self._prior_shares)
        if len(with_prior):
            listed_contexts = np.concatenate([row_contexts, with_prior.repeat(self._states)])
            every_state = np.tile(np.arange(self._states), len(with_prior))
            added = np.unravel_index(every_state, [rows.sizes[name] for name in heads])
            for place, (codes, size) in enumerate(listed_heads):
                listed_heads[place] = (np.concatenate([codes, added[place].astype(codes.dtype)]), size)
        cells, cell_examples = group([(listed_contexts, len(examples)), *listed_heads], len(listed_contexts))

        self.length = len(cell_examples)
        self._contexts = listed_contexts[cell_examples]
        self.columns: dict[str, Coded] = {}
        for name in given:
            self.columns[name] = (rows.columns[name][examples][self._contexts], rows.sizes[name])
        for name, (codes, size) in zip(heads, listed_heads, strict=True):
            self.columns[name] = (codes[cell_examples], size)
        self._add_rows = adder(cells[: len(rows)], self.length)
        self._add_cells = adder(self._contexts, len(examples))

    def _has_room_for_a_prior(self, is_asked: bool) -> bool:
        """A prior fills empty cells, which swells the joins. So a large table gets one only for the query's sake."""
        cells = len(self._rows_in_context) * self._states
        if is_asked and self._states <= defaults.MOST_CELLS_WITH_A_PRIOR:
            return cells <= defaults.MOST_OUTCOME_CELLS_WITH_A_PRIOR
        return cells <= defaults.MOST_CELLS_WITH_A_PRIOR

    def counts(self, weights: Array, rng: np.random.Generator | None) -> Array:
        """The (entry, lane) counts, from the rows' (row, lane) weights. With `rng`, pseudo-rows are drawn too."""
        counts = self._add_rows(weights)
        if rng is not None and self._prior_shares.any():
            in_a_cell = min(defaults.PSEUDO_ROWS_IN_A_CELL, defaults.PSEUDO_ROWS_IN_A_CONTEXT / self._states)
            cells = np.flatnonzero(self._prior_shares[self._contexts])
            counts[cells] += redrawn_counts(in_a_cell * self._prior_shares[self._contexts[cells]], counts.shape[1], rng)
        return counts

    def conditional(self, counts: Array, rng: np.random.Generator | None) -> Array:
        """The (entry, lane) probabilities, from such counts. With `rng`, thin contexts get their full variance."""
        probabilities = counts / self._add_cells(counts)[self._contexts]
        if rng is not None:
            self._lean_towards_a_state(probabilities, rng)
            self._reweigh_lone_rows(probabilities, rng)
        return probabilities

    @cached_property
    def _leans(self) -> Array:
        """How far each (context,) leans. Moving a share λ to a state drawn from p adds the variance λ² p (1 - p).

        So λ² = 2 / (n (n - 1)) turns 1 / (n + 1) into 1 / (n - 1). A context's own prior stands in for that.
        """
        rows = self._rows_in_context
        is_thin = (rows > 1) & (rows < defaults.ROWS_THAT_FILL_A_CONTEXT)
        squares = 2 * (1 - self._prior_shares) / np.maximum(rows * (rows - 1), 2)
        return np.where(is_thin, np.sqrt(squares), 0).clip(max=0.99)  # No state that was seen may vanish.

    def _lean_towards_a_state(self, probabilities: Array, rng: np.random.Generator) -> None:
        cells = np.flatnonzero(self._leans[self._contexts])
        if not len(cells):
            return
        thin, numbers = np.unique(self._contexts[cells], return_inverse=True)
        own = probabilities[cells]
        # Each context adds up to 1, so the k-th one covers the stretch from k to k + 1 of the running sum.
        ends = np.cumsum(own, axis=0) - numbers[:, None]
        marks = rng.random((len(thin), own.shape[1]))[numbers]
        is_drawn = (ends - own <= marks) & (marks < ends)
        leans = self._leans[self._contexts[cells], None]
        probabilities[cells] = (1 - leans) * own + np.where(is_drawn, leans, 0)

    def _reweigh_lone_rows(self, probabilities: Array, rng: np.random.Generator) -> None:
        cells = np.flatnonzero(self._rows_in_context[self._contexts] == 1)
        lone, numbers = np.unique(self._contexts[cells], return_inverse=True)
        probabilities[cells] *= rng.standard_exponential((len(lone), probabilities.shape[1]))[numbers]
