"""FiniteID (Bhattacharyya, Gayen, Kandasamy, Raval and Vinodchandran): tables for P_x, from rows.

Every variable gets one conditional table, given earlier variables. So the product of the tables
is a network: `Network.sample` is the paper's FiniteIDSampler (Algorithm 3), and `Network.log_prob`
its FiniteIDEvaluator (Algorithm 4).
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from causal_pp.identification import limits
from causal_pp.identification.empirical import Empirical, MemberConditional, conditionals
from causal_pp.identification.graph import Graph
from causal_pp.inference.contraction.sparse import Sparse
from causal_pp.inference.counts import Array, Counts, group
from causal_pp.inference.errors import TooLargeError
from causal_pp.inference.mechanisms.cpd import SparseCpd
from causal_pp.inference.network import Network


def _pseudo_counts(
    empirical: Empirical, conditional: MemberConditional, do: Mapping[str, int], total: float
) -> tuple[Sparse, float]:
    """Counts for a plain conditional. For one from the ID recursion, its weight, and the sample size."""
    held = {name: do[name] for name in conditional.context if name in do}
    if conditional.plain:
        counts, _ = empirical.table((*conditional.context, conditional.variable), 1)
        return empirical.tape.restrict(counts, held), 1.0
    return empirical.tape.restrict(empirical.weight(conditional), held), total


def _add_one(
    conditional: MemberConditional, factor: Sparse, counts: Array, rng: np.random.Generator | None
) -> tuple[tuple[str, ...], SparseCpd]:
    """The add-1 estimator (Lemma 3.5), from (entry, lane) counts. Returns the table's parents, and the table."""
    names = tuple(name for name in conditional.context if name in factor.columns)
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
    return names, SparseCpd(list(factor.at(examples, names).values()), table / table.sum(-1, keepdims=True))


def finite_id(
    graph: Graph,
    districts: Iterable[Sequence[str]],
    rows: Counts,
    do: Mapping[str, int],
    only: Collection[str] | None = None,
    draws: int = 0,
) -> Network:
    """The tables of identifiable districts under an intervention, in topological order.

    With `draws`, each lane is one draw of the Bayesian bootstrap.
    """
    parents, cpds = {}, {}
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
            name = conditional.variable
            parents[name], cpds[name] = _add_one(conditional, factor, value * scale, rng)
    return Network({name: parents[name] for name in graph.ordered(parents)}, cpds)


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
