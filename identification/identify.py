"""ID (Shpitser and Pearl 2006), ID* (Shpitser and Pearl 2008) and Identify (Tian and Pearl 2002).

An effect is a counterfactual with one world, so ID has no function of its own: it is `id_star` on
that world. We use Tian's form of it, which splits by district once and then runs Identify on each:

    ID's line                         here
    1     nothing is set              no special case: the lines below cover it
    2, 3  drop what cannot reach Y    `parallel_worlds` never copies it
    4     split by district           `id_star`
    5     fail with a hedge           `identify_c_factor`, where A = T
    6     a district of the graph     `identify_c_factor`, where A = C (after line 2, if C ⊂ T)
    7     part of a larger district   `identify_c_factor`, going on within T

This is complete for effects (Huang and Valtorta 2006; Shpitser and Pearl 2006) and for
counterfactuals (Correa, Lee and Bareinboim 2021). Lemmas are numbered as in Tian and Pearl's
technical report R-290-L.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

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
        forest = listing(self.forest, limits.HEDGE_MEMBERS_NAMED)
        subforest = listing(self.subforest, limits.HEDGE_MEMBERS_NAMED)
        return f"{{{forest}}} and {{{subforest}}}"


class Level(NamedTuple):
    """One call in the recursion of Identify(C, T, Q[T])."""

    district: frozenset[str]  # T
    ancestors: frozenset[str]  # A, the ancestors of C within T


@dataclass(frozen=True, eq=False)
class CFactor:
    """Q[members]: their distribution when all other variables are set.

    `levels` is the path that Identify took, from the outermost district inwards.
    """

    graph: Graph
    members: tuple[str, ...]
    levels: tuple[Level, ...]

    @cached_property
    def hedge(self) -> Hedge | None:
        """The hedge that stopped Identify, if one did."""
        ancestors = self.levels[-1].ancestors
        if len(ancestors) == len(self.members):
            return None
        return Hedge(self.graph.ordered(ancestors), self.members)

    @cached_property
    def expression(self) -> Product:
        """The c-factor in terms of the observed distribution, with variables' names as atoms."""
        if len(self.levels) > limits.NESTED_RATIOS:
            raise TooLargeError(f"The query is identifiable, but its formula nests over {limits.NESTED_RATIOS} ratios.")
        # Lemma 1: the outermost Q[T] is a product of observed conditionals.
        contexts = self.graph.effective_parents(self.levels[0].district)
        kernel = {name: Product((Term((name,), context),)) for name, context in contexts.items()}
        for outer, inner in pairwise(self.levels):
            kernel = _district_kernel(kernel, self.graph.ordered(outer.ancestors), inner.district)
        return _marginal(kernel, set(self.members))

    @cached_property
    def free(self) -> tuple[str, ...]:
        """The variables that the expression mentions, though the c-factor cannot depend on them."""
        arguments = self.graph.with_parents(self.members)
        others = self.expression.atoms.difference(arguments)
        return self.graph.ordered(map(str, others))


def identify_c_factor(graph: Graph, members: Sequence[str]) -> CFactor:
    """Identify(C, T, Q[T]), for members C that bidirected edges connect.

    The paper builds Q[T] as it recurses. We loop and note only the sets, so that a verdict costs
    no algebra. `CFactor.expression` builds the formula from them when it is asked for.
    """
    district = set(graph.district_of[members[0]])
    if len(district) > len(members):
        # ID's line 2. Starting among the ancestors of C can only make T smaller.
        district = graph.district(members, within=graph.ancestors(members))
    levels = []
    while True:
        ancestors = graph.ancestors(members, within=district)
        levels.append(Level(frozenset(district), frozenset(ancestors)))
        # C ⊆ A ⊆ T, so their sizes tell the three cases apart.
        if len(ancestors) == len(members):  # A = C: Q[C] is a marginal of Q[T].
            break
        if len(ancestors) == len(district):  # A = T: fail, because T and C form a hedge.
            break
        district = graph.district(members, within=ancestors)  # C ⊂ A ⊂ T: go on with the district of C in A.
    return CFactor(graph, tuple(members), tuple(levels))


def _marginal(kernel: Conditionals, keep: Collection[str]) -> Product:
    """Lemma 3: Q[keep] is a sum of Q[T], where `keep` is ancestral within T."""
    # A conditional that nothing else needs sums to 1, so it is left out.
    needed = needed_for(keep, list(kernel), gives=lambda name: (name,), uses=lambda name: kernel[name].atoms)
    summed = [name for name in needed if name not in keep]
    return sum_out(summed, multiply(kernel[name] for name in needed))


def _district_kernel(kernel: Conditionals, ancestors: Sequence[str], district: Collection[str]) -> Conditionals:
    """Lemma 4: each conditional of Q[district] is a ratio of two consecutive marginals of Q[ancestors]."""
    conditionals = {}
    for place, name in enumerate(ancestors):
        if name in district:
            earlier = set(ancestors[:place])
            conditionals[name] = _marginal(kernel, earlier | {name}) / _marginal(kernel, earlier)
    return conditionals


@dataclass(frozen=True, eq=False)
class Component:
    """One district (c-component) of a counterfactual graph, with the c-factor of its variables."""

    nodes: tuple[WorldNode, ...]
    factor: CFactor
    summed: Mapping[str, Symbol]  # The unstated values of the whole counterfactual graph.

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
        """ID*'s line 8: a variable that it needs at two values at once, which no observation can show."""
        clashing = [variable for variable, symbols in self.values.items() if len(symbols) > 1]
        position = self.factor.graph.position
        return min(clashing, key=position.__getitem__, default=None)

    @property
    def identified(self) -> bool:
        """Whether the observed distribution determines it."""
        return self.conflict is None and self.factor.hedge is None

    @cached_property
    def binding(self) -> dict[Atom, Atom]:
        """The value of each variable, where there is no conflict."""
        binding: dict[Atom, Atom] = {}
        if not self.factor.expression.has_ratio:
            # A free variable may take any value, so it takes the one that is summed over anyway.
            for variable in self.factor.free:
                if variable in self.summed:
                    binding[variable] = self.summed[variable]
        for variable, symbols in self.values.items():
            binding[variable] = symbols[0]
        return binding

    @cached_property
    def expression(self) -> Product:
        """ID*'s line 9: without a conflict, the district is an effect, namely its c-factor at its values."""
        return substitute(self.factor.expression, self.binding)


def id_star(graph: Graph, counterfactual: CounterfactualGraph) -> list[Component]:
    """ID* from line 6 on: split a counterfactual graph by district, and run Identify on each.

    Lines 2 to 5 are done by then: `make_cg` drops the statements that must be true, and one that
    must be false makes the graph `impossible`. Line 1's empty event has no components.

    We differ from the paper in three ways. It recurses on each district, and we split only once.
    It ends at interventional distributions, and we go on to the observed one. It stops at the
    first failure, and we return every component, since bounds use those that are identified.
    """
    copies = defaultdict(list)
    summed = {}
    for node in counterfactual.nodes:
        copies[node.variable].append(node)
        if node.value.kind == SUMMED:
            summed[node.variable] = node.value

    # Line 6, which is ID's line 4. A variable's copies share its hidden causes, and so its district.
    components = []
    for district in graph.districts(copies):
        nodes = []
        for variable in district:
            nodes += copies[variable]
        components.append(Component(tuple(nodes), identify_c_factor(graph, district), summed))
    return components
