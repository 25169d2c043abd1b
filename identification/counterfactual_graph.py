"""make-cg (Shpitser and Pearl 2008): a query's parallel worlds, merged into its counterfactual graph.

The paper's one procedure is three functions here, so that a query's numerator and denominator can
share the first:

1. `parallel_worlds` copies the variables into each world.
2. `ancestral_nodes` keeps the ancestors of an event. The paper does this last.
3. `make_cg` merges the copies that must be equal (Lemmas 24 and 25).

An effect gives the truncated, pruned diagram, and a counterfactual gives the twin network.

Unlike the paper's graph, ours has no nodes for actions or hidden causes. An action is a value among
its children's parents, and the hidden causes are read from the diagram, since all worlds share them.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from causal_pp.identification.actions import Hold, TakeFrom, World
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Event, Probability, Valued
from causal_pp.inference.errors import CausalError
from causal_pp.inference.sweep import needed_for

# The kinds of symbol.
FIXED = "fixed"  # The query gives its label.
FREE = "free"  # The answer has an axis for it.
SUMMED = "summed"  # The query leaves it unstated.


class Symbol(NamedTuple):
    """A value of a variable. `tag` is its label if fixed, its axis if free, and its world if summed."""

    variable: str
    kind: str
    tag: str


class WorldNode(NamedTuple):
    """One use of a variable's mechanism: the value that it gives for these values of its parents."""

    value: Symbol
    parents: tuple[Symbol, ...]
    world: str = ""

    @property
    def variable(self) -> str:
        """Whose mechanism it is."""
        return self.value.variable


Pair = tuple[Symbol, Symbol]  # A value in some world, and the target that it is stated to equal.


@dataclass(frozen=True)
class CounterfactualGraph:
    """The event that every node gives its value and that these pairs of symbols are equal.

    Nodes are in topological order. The event's probability is a sum over the summed symbols.
    """

    nodes: tuple[WorldNode, ...]
    equalities: tuple[Pair, ...] = ()

    @property
    def impossible(self) -> bool:
        """Whether it equates two different labels, which the paper calls inconsistent."""
        return any(value.kind == target.kind == FIXED for value, target in self.equalities)

    def copies(self) -> Iterator[tuple[str, list[WorldNode]]]:
        """Each variable with its nodes, one for each world in which it differs."""
        for name, nodes in itertools.groupby(self.nodes, key=lambda node: node.variable):
            yield name, list(nodes)


@dataclass(frozen=True)
class Worlds:
    """Parallel worlds, and which of their values the outcomes and the conditions state."""

    nodes: tuple[WorldNode, ...]
    outcomes: tuple[Pair, ...]
    conditions: tuple[Pair, ...]
    stated: tuple[Symbol, ...]  # Every value that the query names, whether or not it matters.

    def numerator(self) -> CounterfactualGraph:
        """The outcomes and the conditions together."""
        return self.graph_of(self.conditions + self.outcomes)

    def denominator(self) -> CounterfactualGraph:
        """The conditions alone."""
        return self.graph_of(self.conditions)

    def graph_of(self, statements: Sequence[Pair]) -> CounterfactualGraph:
        """The counterfactual graph of some of the statements."""
        needed = ancestral_nodes(self.nodes, [value for value, _ in statements])
        merged = make_cg(needed, statements)
        return CounterfactualGraph(merged.nodes, merged.equalities)


class MergedWorlds(NamedTuple):
    """What make-cg gives. `alias` takes a value of the parallel worlds to the one that replaced it."""

    nodes: tuple[WorldNode, ...]
    equalities: tuple[Pair, ...]
    alias: dict[Symbol, Symbol]


def symbol_of(part: Valued, term: Probability) -> Symbol:
    """The fixed or free symbol of an action's or an event's value."""
    if isinstance(part, Hold):
        return Symbol(part.variable, FIXED, part.label)
    if isinstance(part, Event) and part.label is not None:
        return Symbol(part.variable, FIXED, part.label)
    return Symbol(part.variable, FREE, term.axes[part])


def parallel_worlds(graph: Graph, term: Probability) -> Worlds:
    """A copy of each variable in each world that needs it, with none merged yet."""
    nodes: dict[Symbol, WorldNode] = {}

    def statement(event: Event) -> Pair:
        value = _add_copy(nodes, graph, term, event.variable, event.world)
        return value, symbol_of(event, term)

    def place(node: WorldNode) -> tuple[int, int, str]:
        # A merge keeps the first copy, which should be that of the plainest world.
        return graph.position[node.variable], len(node.world), node.world

    outcomes = tuple(map(statement, term.outcomes))
    conditions = tuple(map(statement, term.conditions))
    ordered = tuple(sorted(nodes.values(), key=place))
    worlds = Worlds(ordered, outcomes, conditions, _stated_values(term))
    if conditions and term.counterfactual and worlds.denominator().impossible:
        raise CausalError(f"The conditions of {term} contradict each other, so they have probability zero.")
    return worlds


def _add_copy(nodes: dict[Symbol, WorldNode], graph: Graph, term: Probability, variable: str, world: World) -> Symbol:
    """Add to `nodes` a variable's copy in one world, with its ancestors there. Returns its value."""
    actions = {action.variable: action for action in (*term.do, *world)}
    world_name = ", ".join(sorted(map(str, world)))

    @cache
    def value_of(name: str) -> Symbol:
        action = actions.get(name)
        if action is None:
            return Symbol(name, SUMMED, world_name)
        if isinstance(action, TakeFrom):
            return _add_copy(nodes, graph, term, name, action.world)
        return symbol_of(action, term)

    waiting = [variable]
    while waiting:
        name = waiting.pop()
        if name in actions:  # Its mechanism is replaced, so its causes do not matter.
            continue
        value = value_of(name)
        if value not in nodes:
            parents = tuple(map(value_of, graph.parents[name]))
            nodes[value] = WorldNode(value, parents, world_name)
            waiting += graph.parents[name]
    return value_of(variable)


def _stated_values(term: Probability) -> tuple[Symbol, ...]:
    values = [symbol_of(action, term) for action in term.actions if not isinstance(action, TakeFrom)]
    values += [symbol_of(event, term) for event in term.events]
    return tuple(dict.fromkeys(values))


def ancestral_nodes(nodes: Sequence[WorldNode], targets: Iterable[Symbol]) -> list[WorldNode]:
    """The nodes that give these values, and their ancestors."""
    return needed_for(targets, nodes, gives=lambda node: (node.value,), uses=lambda node: node.parents)


def make_cg(nodes: Sequence[WorldNode], statements: Sequence[Pair]) -> MergedWorlds:
    """make-cg: merge the copies that must be equal, one variable at a time in topological order.

    The paper stops at the first inconsistency. We return every statement that no node absorbed as
    an equality, because a free value makes it true in some cells of the answer and false in others.
    """
    statements_about = defaultdict(list)
    for value, target in statements:
        statements_about[value.variable].append((value, target))

    alias: dict[Symbol, Symbol] = {}
    merged: list[WorldNode] = []
    for variable, group in itertools.groupby(nodes, key=lambda node: node.variable):
        copies = list(group)
        if len(copies) == 1 and variable not in statements_about:  # The usual case, kept quick.
            (node,) = copies
            merged.append(WorldNode(node.value, _aliased(node.parents, alias), node.world))
        else:
            merged += _merge_copies(copies, statements_about[variable], alias)

    equalities: dict[Pair, None] = {}
    for value, target in statements:
        merged_value = alias.get(value, value)
        if merged_value != target:
            equalities[merged_value, target] = None
    return MergedWorlds(tuple(merged), tuple(equalities), alias)


def _aliased(values: Sequence[Symbol], alias: dict[Symbol, Symbol]) -> tuple[Symbol, ...]:
    return tuple(map(alias.get, values, values))  # Each value is its own default. This runs for every node.


def _merge_copies(copies: list[WorldNode], statements: list[Pair], alias: dict[Symbol, Symbol]) -> list[WorldNode]:
    """The distinct nodes among one variable's copies. Adds to `alias` what becomes of each copy."""
    # Lemma 24: copies share their mechanism, so they are equal where their parents' values are.
    first_with: dict[tuple[Symbol, ...], WorldNode] = {}
    representative: dict[Symbol, Symbol] = {}
    for node in copies:
        parents = _aliased(node.parents, alias)
        first = first_with.setdefault(parents, node)
        representative[node.value] = first.value

    # A node passes on the value that is first stated for it, so that its children can merge in turn.
    stated_value: dict[Symbol, Symbol] = {}
    for value, target in statements:
        if value in representative:
            stated_value.setdefault(representative[value], target)

    # Lemma 25: equal copies become one node, which takes over all their children.
    for value, first_value in representative.items():
        alias[value] = stated_value.get(first_value, first_value)
    return [WorldNode(alias[node.value], parents, node.world) for parents, node in first_with.items()]
