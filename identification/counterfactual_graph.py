"""The network of a query's worlds, with only the nodes that differ between them.

An effect gives the truncated, pruned network, and a counterfactual gives the twin network. Two
copies of a variable are one node where their parents have the same values. A node whose value the
query states passes that value on, which is the axiom of consistency.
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

FIXED, FREE, SUMMED = "fixed", "free", "summed"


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


Pair = tuple[Symbol, Symbol]


@dataclass(frozen=True)
class CounterfactualGraph:
    """The event that every node gives its value and that these pairs of symbols are equal.

    Nodes are in topological order. The event's probability is a sum over the summed symbols.
    """

    nodes: tuple[WorldNode, ...]
    equalities: tuple[Pair, ...] = ()

    @property
    def impossible(self) -> bool:
        """Whether it equates two different labels."""
        return any(a.kind == b.kind == FIXED for a, b in self.equalities)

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
        return self.network(self.conditions + self.outcomes)

    def denominator(self) -> CounterfactualGraph:
        """The conditions alone."""
        return self.network(self.conditions)

    def network(self, statements: Sequence[Pair]) -> CounterfactualGraph:
        """The network of some of the statements."""
        nodes, equalities, _ = make_cg(ancestral_nodes(self.nodes, [value for value, _ in statements]), statements)
        return CounterfactualGraph(nodes, equalities)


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

    def value_in(variable: str, world: World) -> Symbol:
        settings = {setting.variable: setting for setting in (*term.do, *world)}
        tag = ", ".join(sorted(map(str, world)))

        @cache
        def value(name: str) -> Symbol:
            if name not in settings:
                return Symbol(name, SUMMED, tag)
            setting = settings[name]
            return value_in(name, setting.world) if isinstance(setting, TakeFrom) else symbol_of(setting, term)

        if variable not in settings and value(variable) not in nodes:
            waiting = [variable]
            while waiting:
                name = waiting.pop()
                if name not in settings and (own := value(name)) not in nodes:
                    nodes[own] = WorldNode(own, tuple(map(value, graph.parents[name])), tag)
                    waiting += graph.parents[name]
        return value(variable)

    outcomes, conditions = (
        tuple((value_in(event.variable, event.world), symbol_of(event, term)) for event in events)
        for events in (term.outcomes, term.conditions)
    )
    ordered = sorted(nodes.values(), key=lambda node: (graph.position[node.variable], len(node.world), node.world))
    parts: list[Valued] = [*(action for action in term.actions if not isinstance(action, TakeFrom)), *term.events]
    worlds = Worlds(tuple(ordered), outcomes, conditions, tuple({symbol_of(part, term): None for part in parts}))
    if conditions and term.counterfactual and worlds.denominator().impossible:
        raise CausalError(f"The conditions of {term} contradict each other, so they have probability zero.")
    return worlds


def ancestral_nodes(nodes: Sequence[WorldNode], targets: Iterable[Symbol]) -> list[WorldNode]:
    """The nodes that give these values, and their ancestors."""
    return needed_for(targets, nodes, gives=lambda node: (node.value,), uses=lambda node: node.parents)


def make_cg(
    nodes: Sequence[WorldNode], statements: Sequence[Pair]
) -> tuple[tuple[WorldNode, ...], tuple[Pair, ...], dict[Symbol, Symbol]]:
    """Merge equal copies and apply statements. Returns the nodes, the equalities and the renaming."""
    stated = defaultdict(list)
    for pair in statements:
        stated[pair[0].variable].append(pair)
    alias: dict[Symbol, Symbol] = {}
    merged: list[WorldNode] = []
    for variable, group in itertools.groupby(nodes, key=lambda node: node.variable):
        copies = list(group)
        if len(copies) == 1 and variable not in stated:
            merged.append(
                WorldNode(copies[0].value, tuple(map(alias.get, copies[0].parents, copies[0].parents)), copies[0].world)
            )
            continue
        distinct: dict[tuple[Symbol, ...], WorldNode] = {}
        same = {}
        for node in copies:
            parents = tuple(alias.get(parent, parent) for parent in node.parents)
            same[node.value] = distinct.setdefault(parents, node).value
        pins = {same[value]: target for value, target in reversed(stated[variable]) if value in same}
        alias |= {value: pins.get(first, first) for value, first in same.items()}
        merged += [WorldNode(alias[node.value], parents, node.world) for parents, node in distinct.items()]
    pairs = dict.fromkeys((alias.get(value, value), target) for value, target in statements)
    return tuple(merged), tuple(pair for pair in pairs if pair[0] != pair[1]), alias
