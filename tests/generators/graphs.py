"""Graphs without tables: the textbook ones, families of any size, and random ones."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple


class Graph(NamedTuple):
    """`directed` holds (cause, effect) pairs, and `confounded` the children of each hidden cause."""

    directed: Sequence
    confounded: Sequence
    nodes: Sequence  # In topological order.


BOW = Graph([("X", "Y")], [("X", "Y")], "XY")
FRONT_DOOR = Graph([("X", "M"), ("M", "Y")], [("X", "Y")], "XMY")
INSTRUMENT = Graph([("Z", "X"), ("X", "Y")], [("X", "Y")], "ZXY")
NAPKIN = Graph([("W", "R"), ("R", "X"), ("X", "Y")], [("W", "X"), ("W", "Y")], "WRXY")
TRIPLE = Graph([("X", "M"), ("M", "Y"), ("Z", "Y")], [("Z", "X", "Y")], "ZXMY")


def numbered_names(count, digits=4):
    """V0000, V0001 and so on."""
    return [f"V{number:0{digits}}" for number in range(count)]


def _edges_from_earlier(nodes, distances):
    """An edge into each node from the nodes that lie these distances before it."""
    directed = []
    for place, child in enumerate(nodes):
        for distance in distances:
            if distance <= place:
                directed.append((nodes[place - distance], child))
    return directed


def chain(length, digits=4):
    """A directed chain, in which hidden causes join every second node into one district."""
    nodes = numbered_names(length, digits)
    return Graph(list(itertools.pairwise(nodes)), list(itertools.pairwise(nodes[::2])), nodes)


def paired_districts(count):
    """Districts of two, and in-degree up to two. The first node's joint effect is identifiable."""
    nodes = numbered_names(count)
    confounded = [(nodes[place], nodes[place + 2]) for place in range(0, count - 2, 5)]
    return Graph(_edges_from_earlier(nodes, (1, 3)), confounded, nodes)


def small_districts(count):
    """Districts of three, and in-degree up to three."""
    nodes = numbered_names(count)
    confounded = [(nodes[place], nodes[place + 2], nodes[place + 4]) for place in range(0, count - 4, 5)]
    return Graph(_edges_from_earlier(nodes, (1, 3, 7)), confounded, nodes)


def ten_children():
    """Three hidden causes with ten children each."""
    nodes = numbered_names(30)
    directed = list(zip(nodes[::3], nodes[1::3], strict=True))
    confounded = [tuple(nodes[first::3]) for first in range(3)]
    return Graph(directed, confounded, nodes)


def random_graph(rng, size, density=0.4, confounders=2, in_degree=3):
    """A graph in which each edge has the chance `density`, with up to so many confounded pairs."""
    nodes = [f"V{number}" for number in range(size)]
    directed = []
    for place, child in enumerate(nodes):
        chosen = [parent for parent in nodes[:place] if rng.random() < density]
        directed += [(parent, child) for parent in chosen[-in_degree:]]
    pairs = set()
    for _ in range(confounders):
        first, second = sorted(rng.choice(size, 2, replace=False))
        pairs.add((nodes[first], nodes[second]))
    return Graph(directed, sorted(pairs), nodes)
