"""FiniteID (Bhattacharyya, Gayen, Kandasamy, Raval and Vinodchandran): tables for P_x, from rows.

Every variable gets one conditional table, given earlier variables. So the product of the tables
sums to 1, and is both the paper's evaluator and its sampler.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from causal_pp.identification import limits
from causal_pp.identification.empirical import Empirical, MemberConditional, conditionals
from causal_pp.identification.graph import Graph
from causal_pp.inference.contraction.sparse import Sparse
from causal_pp.inference.counts import Array, Coded, Counts, flat_index, group, match
from causal_pp.inference.errors import TooLargeError
from causal_pp.inference.network import draw_states

MAX_DENSE_CELLS = 1 << 24


@dataclass(frozen=True, eq=False)
class Table:
    """P(variable | context), for the contexts that were seen.

    `probabilities` has the axes (lane, context, state). Its last context stands for all unseen ones.
    """

    variable: str
    contexts: Mapping[str, Coded]
    probabilities: Array

    @property
    def seen(self) -> int:
        """How many contexts are stored."""
        return self.probabilities.shape[1] - 1

    def rows(self, columns: Mapping[str, Array], length: int) -> Array:
        """Where each row's context is stored."""
        asked = [(columns[name], size) for name, (_, size) in self.contexts.items()]
        numbers, own, bound = match(asked, length, list(self.contexts.values()), self.seen)
        stored = np.full(bound, self.seen)
        stored[own] = np.arange(self.seen)
        return stored.take(numbers)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape (context..., state) of the whole table."""
        return (*(size for _, size in self.contexts.values()), self.probabilities.shape[-1])

    def dense(self) -> Array:
        """The whole table, as (lane, context..., state)."""
        if (cells := math.prod(self.shape) * len(self.probabilities)) > MAX_DENSE_CELLS:
            raise TooLargeError(
                f"Elimination needs the whole table of {self.variable}, with {cells:,} cells, and the limit is "
                f"{MAX_DENSE_CELLS:,}. Count in the tables' samples instead."
            )
        stored = np.full(math.prod(self.shape[:-1]), self.seen)
        stored[flat_index(list(self.contexts.values()), self.seen)] = np.arange(self.seen)
        return self.probabilities[:, stored].reshape(-1, *self.shape)


def _pseudo_counts(
    empirical: Empirical, conditional: MemberConditional, do: Mapping[str, int], total: float
) -> tuple[Sparse, float]:
    """Counts for a plain conditional. For one from the ID recursion, its weight, and the sample size."""
    held = {name: do[name] for name in conditional.context if name in do}
    if conditional.plain:
        counts, _ = empirical.table((*conditional.context, conditional.variable), 1)
        return empirical.tape.restrict(counts, held), 1.0
    return empirical.tape.restrict(empirical.weight(conditional), held), total


def _add_one(conditional: MemberConditional, factor: Sparse, counts: Array, rng: np.random.Generator | None) -> Table:
    names = [name for name in conditional.context if name in factor.columns]
    contexts, examples = group(factor.coded(names), factor.length)
    states, size = factor.columns[conditional.variable]
    shape = (counts.shape[1], len(examples) + 1, size)
    if math.prod(shape) > limits.FINITE_ID_CELLS:
        raise TooLargeError(
            f"The table of {conditional.variable} would have {math.prod(shape):,} cells, and the limit is "
            f"{limits.FINITE_ID_CELLS:,}. Name an outcome= with fewer ancestors, or use coarser variables."
        )
    table = rng.standard_exponential(shape) if rng else np.ones(shape)
    table[:, contexts, states] += counts.T
    return Table(conditional.variable, factor.at(examples, names), table / table.sum(-1, keepdims=True))


def build_tables(
    graph: Graph,
    districts: Iterable[Sequence[str]],
    rows: Counts,
    do: Mapping[str, int],
    only: Collection[str] | None = None,
    draws: int = 0,
) -> dict[str, Table]:
    """The tables of identifiable districts under an intervention, in topological order.

    With `draws`, each lane is one draw of the Bayesian bootstrap.
    """
    tables = {}
    rng = np.random.default_rng(0) if draws else None
    for members in districts:
        if only is not None and not any(name in only for name in members):
            continue
        local = rows.distinct(graph.with_parents(graph.district_of[members[0]]))
        empirical = Empirical(lambda _, local=local: local)  # type: ignore[misc]
        wanted = [c for c in conditionals(graph, members) if only is None or c.variable in only]
        factors, scales = zip(*(_pseudo_counts(empirical, c, do, rows.total) for c in wanted), strict=True)
        values = empirical.bootstrap(factors, draws, rng) if rng else empirical.values(factors)
        for conditional, factor, value, scale in zip(wanted, factors, values, scales, strict=True):
            tables[conditional.variable] = _add_one(conditional, factor, value * scale, rng)
    return {name: tables[name] for name in graph.ordered(tables)}


def sample_tables(tables: Mapping[str, Table], length: int, rng: np.random.Generator) -> dict[str, Array]:
    """FiniteIDSampler: rows of states."""
    columns: dict[str, Array] = {}
    for name, table in tables.items():
        columns[name] = draw_states(table.probabilities[0], table.rows(columns, length), rng.random(length))
    return columns


def evaluate_tables(tables: Mapping[str, Table], columns: Mapping[str, Array], length: int) -> Array:
    """FiniteIDEvaluator: the log-probability of each complete row."""
    logs = np.zeros(length)
    for name, table in tables.items():
        cells = table.rows(columns, length) * table.shape[-1] + columns[name]
        logs += np.log(table.probabilities[0]).take(cells)
    return logs


def sample_size_exponent(
    n: int, alphabet: int, k: int, d: int, touched: int, alpha: float, epsilon: float, delta: float
) -> float:
    """log10 of Theorem 3.2's sample size, without the constants and logarithms that it hides."""
    if alpha <= 0:
        return math.inf
    states, positivity = math.log(alphabet), math.log(alpha)
    untouched = math.log(n) + (2 * k * touched + k * d + k) * states - k * touched * positivity
    recursion = 2 * (k + 3) * math.log(3 * k) + 2 * k * touched * states - 2 * positivity
    total = np.logaddexp(untouched, recursion) - 2 * math.log(epsilon) + math.log(math.log(1 / delta))
    return float(total / math.log(10))
