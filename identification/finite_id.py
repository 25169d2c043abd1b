"""FiniteID (Bhattacharyya, Gayen, Kandasamy, Raval and Vinodchandran): tables for P_x, from rows.

`finite_id` is the paper's Algorithm 2, and the comments name its steps. Every variable gets one
conditional table, given earlier variables. So the product of the tables is a network: `Network.sample`
is the paper's FiniteIDSampler (Algorithm 3), and `Network.log_prob` its FiniteIDEvaluator (Algorithm 4).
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
from causal_pp.inference.counts import Array, Counts, group
from causal_pp.inference.errors import TooLargeError
from causal_pp.inference.mechanisms.cpd import SparseCpd
from causal_pp.inference.network import Network


@dataclass(frozen=True, eq=False)
class AddOneTable(SparseCpd):
    """A table of the add-1 estimator, with the (context, state) `counts` of its stored contexts before the 1s.

    A context of n rows and K states gives its K pseudo-rows the share K / (n + K) of its weight.
    """

    counts: Array


def _planned_counts(empirical: Empirical, conditional: MemberConditional, do: Mapping[str, int]) -> Sparse:
    """A variable's counts in the contexts that agree with the intervention, or else a weight in proportion to them."""
    if conditional.plain:
        # Step 1: a district without a treatment is Tian and Pearl's product of observed conditionals.
        # Step 2 also ends here, where ID's recursion leaves just one such conditional.
        factor = empirical.table((*conditional.context, conditional.variable), 1).counts
    else:
        # Step 2: the rest of a treated district comes from ID's recursion, which `conditionals` has run.
        # (a) The expression's terms are conditionals of the observed distribution, and are learnt from the rows.
        # (b) Its sums and ratios condition a distribution that was built before, and use no further rows.
        factor = empirical.weight(conditional)
    return empirical.tape.restrict(factor, {name: do[name] for name in conditional.context if name in do})


def _add_one(
    variable: str, parents: Sequence[str], factor: Sparse, counts: Array, rng: np.random.Generator | None
) -> AddOneTable:
    """The add-1 estimator (Lemma 3.5), from the factor's (entry, lane) counts. With `rng`, the 1s are redrawn too."""
    contexts, examples = group(factor.coded(parents), factor.length)
    states, size = factor.columns[variable]
    shape = (counts.shape[1], len(examples) + 1, size)  # (lane, context, state). The last context is every unseen one.
    if math.prod(shape) > limits.FINITE_ID_CELLS:
        raise TooLargeError(
            f"The table of {variable} would have {math.prod(shape):,} cells, and the limit is "
            f"{limits.FINITE_ID_CELLS:,}. Name an outcome= with fewer ancestors, or use coarser variables."
        )
    table = rng.standard_exponential(shape) if rng else np.ones(shape)
    table[:, contexts, states] += counts.T
    table /= table.sum(-1, keepdims=True)
    seen = np.zeros((len(examples), size))
    seen[contexts, states] = counts.mean(1)
    return AddOneTable(list(factor.at(examples, parents).values()), table, seen)


def finite_id(
    graph: Graph,
    districts: Iterable[Sequence[str]],
    rows: Counts,
    do: Mapping[str, int],
    only: Collection[str] | None = None,
    draws: int = 0,
) -> Network:
    """Algorithm 2: an `AddOneTable` for each variable of some identifiable districts, in topological order.

    Parameters
    ----------
    graph
        The diagram.
    districts
        The districts that remain of it without the treatments, which are the factors of Claim 3.3.
    rows
        Complete rows.
    do
        The state of each treatment. One that is left out stays a parent in the tables.
    only
        The variables that need a table. By default, all.
    draws
        With some, each lane of the tables is one draw of the Bayesian bootstrap.
    """
    parents = {}
    tables = {}
    rng = np.random.default_rng(0) if draws else None
    for members in districts:
        if only is not None and not any(name in only for name in members):
            continue
        local = rows.distinct(graph.with_parents(graph.district_of[members[0]]))
        empirical = Empirical(lambda _, local=local: local)  # type: ignore[misc]
        wanted = [own for own in conditionals(graph, members) if only is None or own.variable in only]
        factors = [_planned_counts(empirical, conditional, do) for conditional in wanted]
        values = empirical.bootstrap(factors, draws, rng) if rng else empirical.values(factors)
        for conditional, factor, counts in zip(wanted, factors, values, strict=True):
            if not conditional.plain:
                counts = counts * rows.total  # A probability becomes the rows that it stands for.
            name = conditional.variable
            parents[name] = tuple(parent for parent in conditional.context if parent in factor.columns)
            tables[name] = _add_one(name, parents[name], factor, counts, rng)
    # Step 3: the tables of steps 1 and 2 together are the description that the paper calls Eff.
    return Network({name: parents[name] for name in graph.ordered(parents)}, tables)


def sample_size_exponent(
    n: int, alphabet: int, k: int, d: int, touched: int, alpha: float, epsilon: float, delta: float
) -> float:
    """log10 of Theorem 3.2's sample size, without the constants and logarithms that it hides.

    The symbols are the paper's, with `alphabet` for |Σ| and `touched` for ℓ.
    """
    if alpha <= 0:
        return math.inf
    log_states = math.log(alphabet)
    log_alpha = math.log(alpha)
    untouched = math.log(n) + (2 * k * touched + k * d + k) * log_states - k * touched * log_alpha  # For step 1.
    recursion = 2 * (k + 3) * math.log(3 * k) + 2 * k * touched * log_states - 2 * log_alpha  # For step 2.
    total = np.logaddexp(untouched, recursion) - 2 * math.log(epsilon) + math.log(math.log(1 / delta))
    return float(total / math.log(10))
