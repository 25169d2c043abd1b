"""The ID algorithm in Tian's form, on the network of a query's worlds.

The network factorises over its districts. A district whose nodes agree on every value is a
c-factor Q[C], and `Identify` (Tian and Pearl 2002) reduces that to the observed distribution or
meets a hedge. This is complete for effects (Huang and Valtorta 2006; Shpitser and Pearl 2006) and
for counterfactuals (Correa, Lee and Bareinboim 2021).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from causal_pp.identification import limits
from causal_pp.identification.counterfactual_graph import SUMMED, CounterfactualGraph, Symbol, WorldNode
from causal_pp.identification.expression import Atom, Product, Term, multiply, substitute, sum_out
from causal_pp.identification.graph import Graph
from causal_pp.inference.errors import TooLargeError, listing
from causal_pp.inference.sweep import needed_for

Conditionals = dict[str, Product]  # Q[T], as a conditional for each member, in topological order.


@dataclass(frozen=True)
class Hedge:
    """The witness that an effect is not identifiable.

    Hidden causes join all of `forest`, and also all of `subforest` within it. The rest of the forest
    holds a treatment and causes the subforest, whose response the outcome needs.
    """

    forest: tuple[str, ...]
    subforest: tuple[str, ...]

    def __str__(self) -> str:
        return f"{{{listing(self.forest, 20)}}} and {{{listing(self.subforest, 20)}}}"


@dataclass(frozen=True, eq=False)
class CFactor:
    """Q[members]: their distribution when all other variables are set.

    `levels` holds Identify's trail. Each entry is a district T, and the ancestors of the members
    within it. The next district is the members' own, among those ancestors.
    """

    graph: Graph
    members: tuple[str, ...]
    levels: tuple[tuple[frozenset[str], frozenset[str]], ...]

    @cached_property
    def hedge(self) -> Hedge | None:
        """The hedge that stopped Identify, if one did."""
        _, ancestors = self.levels[-1]
        return None if len(ancestors) == len(self.members) else Hedge(self.graph.ordered(ancestors), self.members)

    @cached_property
    def expression(self) -> Product:
        """The c-factor in terms of the observed distribution, with variables' names as atoms."""
        if len(self.levels) > limits.NESTED_RATIOS:
            raise TooLargeError(f"The query is identifiable, but its formula nests over {limits.NESTED_RATIOS} ratios.")
        contexts = self.graph.effective_parents(self.levels[0][0])
        kernel = {name: Product((Term((name,), given),)) for name, given in contexts.items()}
        for (_, ancestors), (district, _) in zip(self.levels, self.levels[1:], strict=False):
            kernel = _district_kernel(kernel, self.graph.ordered(ancestors), district)
        return _marginal(kernel, set(self.members))

    @cached_property
    def free(self) -> tuple[str, ...]:
        """The variables that the expression mentions, though the c-factor cannot depend on them."""
        return self.graph.ordered(map(str, self.expression.atoms.difference(self.graph.with_parents(self.members))))


def _marginal(kernel: Conditionals, keep: Collection[str]) -> Product:
    """Sum a kernel down to `keep`. A conditional that nothing else needs sums to 1."""
    used = needed_for(keep, list(kernel), gives=lambda name: (name,), uses=lambda name: kernel[name].atoms)
    return sum_out([name for name in used if name not in keep], multiply(kernel[name] for name in used))


def _district_kernel(kernel: Conditionals, ancestors: Sequence[str], district: Collection[str]) -> Conditionals:
    """Q[district] from Q[T]: each conditional is a ratio of two consecutive marginals of Q[ancestors]."""
    return {
        name: _marginal(kernel, set(ancestors[: place + 1])) / _marginal(kernel, set(ancestors[:place]))
        for place, name in enumerate(ancestors)
        if name in district
    }


def identify_c_factor(graph: Graph, members: Sequence[str]) -> CFactor:
    """Run Identify for a set that bidirected edges connect."""
    district = set(graph.district_of[members[0]])
    if len(district) > len(members):
        district = graph.district(members, graph.ancestors(members))
    levels = []
    while True:
        ancestors = graph.ancestors(members, district)
        levels.append((frozenset(district), frozenset(ancestors)))
        if len(ancestors) in (len(members), len(district)):
            return CFactor(graph, tuple(members), tuple(levels))
        district = graph.district(members, ancestors)


@dataclass(frozen=True, eq=False)
class Component:
    """The nodes of one district of a network."""

    nodes: tuple[WorldNode, ...]
    factor: CFactor
    summed: Mapping[str, Symbol]  # The unstated values of the whole network.

    @cached_property
    def values(self) -> dict[str, list[Symbol]]:
        """The values at which it takes each of its members and their parents."""
        found: dict[str, dict[Symbol, None]] = defaultdict(dict)
        for node in self.nodes:
            for symbol in (*node.parents, node.value):
                found[symbol.variable][symbol] = None
        return {variable: list(symbols) for variable, symbols in found.items()}

    @cached_property
    def conflict(self) -> str | None:
        """A variable that it needs at two values at once, which no observation can show."""
        clashes = [variable for variable, symbols in self.values.items() if len(symbols) > 1]
        return self.factor.graph.ordered(clashes)[0] if clashes else None

    @property
    def identified(self) -> bool:
        """Whether the observed distribution determines it."""
        return self.conflict is None and self.factor.hedge is None

    @cached_property
    def binding(self) -> dict[Atom, Atom]:
        """The value of each variable, where there is no conflict.

        A free variable may take any value, so it takes the one that the network sums over anyway.
        """
        spare = () if self.factor.expression.has_ratio else self.factor.free
        binding: dict[Atom, Atom] = {name: self.summed[name] for name in spare if name in self.summed}
        return binding | {variable: symbols[0] for variable, symbols in self.values.items()}

    @cached_property
    def expression(self) -> Product:
        """Its c-factor at its values."""
        return substitute(self.factor.expression, self.binding)


def id_star(graph: Graph, network: CounterfactualGraph) -> list[Component]:
    """Split a network by district, and run Identify on each."""
    copies = defaultdict(list)
    for node in network.nodes:
        copies[node.variable].append(node)
    summed = {node.variable: node.value for node in network.nodes if node.value.kind == SUMMED}
    return [
        Component(tuple(node for name in district for node in copies[name]), identify_c_factor(graph, district), summed)
        for district in graph.districts(copies)
    ]
