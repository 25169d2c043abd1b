"""Random causal models, and their answers by brute force. Nothing here calls the package."""

import inspect
import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass
class Truth:
    """A network over observed and hidden variables. Tables have the axes (parents..., variable)."""

    parents: dict
    tables: dict
    hidden: tuple
    text: str

    @property
    def observed(self):
        return [name for name in self.parents if name not in self.hidden]

    def size(self, name):
        return self.tables[name].shape[-1]

    @property
    def states(self):
        return {name: list(range(self.size(name))) for name in self.observed}

    def joint(self, keep, do=()):
        """P(keep | do(do)), with the axes (do..., keep...)."""
        number = {name: place for place, name in enumerate(self.parents)}
        operands = []
        for name, parents in self.parents.items():
            if name in do:
                operands += [np.ones(self.size(name)), [number[name]]]
            else:
                operands += [self.tables[name], [number[v] for v in (*parents, name)]]
        return np.einsum(*operands, [number[name] for name in (*do, *keep)], optimize="greedy")

    def effect(self, outcomes, do, given=()):
        """P(outcomes | do(do), given), with the axes (do..., given..., outcomes...)."""
        joint = self.joint([*given, *outcomes], do)
        return joint / joint.sum(tuple(range(-len(outcomes), 0)), keepdims=True)

    def table(self, counts):
        cells = np.indices(counts.shape).reshape(counts.ndim, -1).T
        frame = pd.DataFrame(cells, columns=self.observed).assign(count=counts.ravel())
        return frame[frame["count"] > 0]

    def exact_counts(self, total=10**9):
        return self.table(np.rint(self.joint(self.observed) * total).astype(np.int64))

    def sample(self, rows, rng):
        drawn = {}
        for name, parents in self.parents.items():
            cumulative = self.tables[name].cumsum(-1)[tuple(drawn[parent] for parent in parents)]
            drawn[name] = (rng.random((rows, 1)) > cumulative[..., :-1]).sum(-1)
        return pd.DataFrame({name: drawn[name] for name in self.observed})

    def unconfounded_effect(self, outcome, treatment):
        """What a network without the hidden causes would answer, from unlimited data."""
        parents = {v: tuple(p for p in self.parents[v] if p not in self.hidden) for v in self.observed}
        tables = {name: self.effect([name], [], parents[name]) for name in parents}
        return Truth(parents, tables, (), "").effect([outcome], [treatment])


def make_truth(rng, directed, confounded=(), nodes=(), states=(2, 3), latent_states=(2, 3), alpha=1.0):
    """Random tables on a graph whose node names sort topologically, unless `nodes` gives the order."""
    nodes = list(nodes) or sorted({name for edge in (*directed, *confounded) for name in edge})
    hidden = {f"hidden{number}": group for number, group in enumerate(confounded)}
    parents = dict.fromkeys(hidden, ())
    for name in nodes:
        parents[name] = (*(a for a, b in directed if b == name), *(u for u in hidden if name in hidden[u]))
    sizes = {name: rng.choice(latent_states if name in hidden else states) for name in parents}
    tables = {}
    for name in parents:
        concentration = np.full(sizes[name], 4.0 if name in hidden else alpha)
        table = rng.dirichlet(concentration, [sizes[parent] for parent in parents[name]]) + 1e-4
        tables[name] = table / table.sum(-1, keepdims=True)
    pairs = [pair for group in confounded for pair in itertools.combinations(group, 2)]
    edges = [*nodes, *(f"{a} -> {b}" for a, b in directed), *(f"{a} <-> {b}" for a, b in pairs)]
    return Truth(parents, tables, tuple(hidden), "; ".join(edges))


def random_graph(rng, size, density=0.4, confounders=2, in_degree=3):
    """The (directed, confounded, nodes) of a random diagram."""
    nodes = [f"V{number}" for number in range(size)]
    directed = []
    for place, child in enumerate(nodes):
        chosen = [parent for parent in nodes[:place] if rng.random() < density]
        directed += [(parent, child) for parent in chosen[-in_degree:]]
    pairs = {tuple(nodes[n] for n in sorted(rng.choice(size, 2, replace=False))) for _ in range(confounders)}
    return directed, sorted(pairs), nodes


def random_truth(rng, size, confounders=2, density=0.4, **options):
    return make_truth(rng, *random_graph(rng, size, density, confounders), **options)


FRONT_DOOR = ([("X", "M"), ("M", "Y")], [("X", "Y")], "XMY")
NAPKIN = ([("W", "R"), ("R", "X"), ("X", "Y")], [("W", "X"), ("W", "Y")], "WRXY")
BOW = ([("X", "Y")], [("X", "Y")], "XY")
INSTRUMENT = ([("Z", "X"), ("X", "Y")], [("X", "Y")], "ZXY")


class Structural:
    """A random structural model, small enough to enumerate all its noise."""

    def __init__(self, rng, directed, confounded, nodes, states=(2,), noise=3):
        shape = make_truth(rng, directed, confounded, nodes, states)
        self.nodes, self.text = list(nodes), shape.text
        self.sizes = {name: shape.size(name) for name in nodes}
        self.noise = {name: shape.tables[name] for name in shape.hidden}
        self.noise |= {f"noise{v}": rng.dirichlet(np.full(max(noise, self.sizes[v]), 2.0)) for v in nodes}
        self.parents = {name: (*shape.parents[name], f"noise{name}") for name in nodes}
        self.functions = {}
        for name in nodes:  # Every state is possible in every context, so the distribution is positive.
            levels = np.arange(len(self.noise[f"noise{name}"])) % self.sizes[name]
            stacked = np.broadcast_to(levels, (*shape.tables[name].shape[:-1], len(levels)))
            self.functions[name] = rng.permuted(stacked, axis=-1)
        grid = np.indices([len(p) for p in self.noise.values()]).reshape(len(self.noise), -1)
        self.units = dict(zip(self.noise, grid, strict=True))
        self.weights = np.prod([self.noise[name][self.units[name]] for name in self.noise], axis=0)

    def solve(self, world):
        """Every unit's values. A setting is a state, or the world whose value it takes."""
        values = dict(self.units)
        for name in self.nodes:
            if name not in world:
                values[name] = self.functions[name][tuple(values[p] for p in self.parents[name])]
            elif isinstance(world[name], dict):
                values[name] = self.solve(world[name])[name]
            else:
                values[name] = np.full(len(self.weights), world[name])
        return values

    def probability(self, events, given=()):
        """Abduction, action and prediction, for (variable, world, state) events."""

        def mass(statements):
            holds = [self.solve(world)[name] == state for name, world, state in statements]
            return self.weights[np.all(holds, axis=0)].sum() if holds else 1.0

        evidence = mass(given)
        return mass([*events, *given]) / evidence if evidence else None

    def exact_counts(self, world=None, total=10**12):
        values = self.solve(world or {})
        frame = pd.DataFrame({name: values[name] for name in self.nodes}).assign(count=self.weights * total)
        counts = frame.groupby(self.nodes, as_index=False).sum()
        return counts.assign(count=np.rint(counts["count"]).astype(np.int64))

    def random_question(self, rng, nested=True):
        """Random (events, given), in up to three worlds."""

        def world(depth):
            names = rng.choice(self.nodes[:-1], rng.integers(0, 3), replace=False).tolist()
            nest = nested and depth == 0
            return {
                v: (world(1) if nest and rng.random() < 0.2 else None) or int(rng.integers(self.sizes[v]))
                for v in names
            }

        def events(count):
            names = rng.choice(self.nodes, count).tolist()
            return [(name, world(0), int(rng.integers(self.sizes[name]))) for name in names]

        while True:
            outcomes, given = events(rng.integers(1, 3)), events(rng.integers(0, 3))
            if any(setting for _, setting, _ in outcomes):
                return outcomes, given


def question_text(events, given=()):
    def subscript(world):
        parts = [f"{v}={v}{subscript(s)}" if isinstance(s, dict) else f"{v}={s}" for v, s in world.items()]
        return f"[{', '.join(parts)}]" if parts else ""

    def written(statements):
        return ", ".join(f"{name}{subscript(world)}={state}" for name, world, state in statements)

    return f"P({written(events)}{' | ' + written(given) if given else ''})"


def named_function(function, names):
    """A function of some values, as one whose parameters bear these names."""

    def mechanism(**values):
        return function(*(values[name] for name in names))

    mechanism.__signature__ = inspect.Signature([inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY) for n in names])
    return mechanism
