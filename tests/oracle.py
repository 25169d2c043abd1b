"""Causal models, and their answers by brute force. Nothing here calls the package."""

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

    def log_prob(self, rows):
        """Each complete row's log-probability, by the forward algorithm. Hidden variables must be roots.

        It serves where the joint is too large to list. The belief has the axes (row, live hidden variables...).
        """
        last_child = {}
        for name in self.observed:
            last_child |= dict.fromkeys(self.parents[name], name)
        logs, belief, live = np.zeros(len(rows)), np.ones(len(rows)), []
        for name in self.observed:
            family = (*self.parents[name], name)
            hidden = [member for member in family if member in self.hidden]
            shown = [member for member in family if member not in self.hidden]
            for cause in hidden:
                if cause not in live:
                    belief = belief[..., None] * self.tables[cause]
                    live.append(cause)
            table = self.tables[name].transpose([family.index(member) for member in shown + hidden])
            likelihood = table[tuple(rows[member].to_numpy() for member in shown)]

            axis = {cause: place for place, cause in enumerate(live, start=1)}
            live = [cause for cause in live if last_child[cause] != name]
            likelihood_axes = [0, *(axis[cause] for cause in hidden)]
            kept_axes = [0, *(axis[cause] for cause in live)]
            belief = np.einsum(belief, [0, *axis.values()], likelihood, likelihood_axes, kept_axes)
            total = belief.sum(tuple(range(1, belief.ndim)), keepdims=True)
            belief = belief / total
            logs += np.log(total.ravel())
        return logs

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


class Structural:
    """A structural model, small enough to enumerate all its noise.

    `noise` holds each exogenous variable's probabilities. A function is an array of states, with an
    axis for each of the variable's `parents`.
    """

    def __init__(self, noise, parents, functions, sizes, text):
        self.noise = noise
        self.parents = parents
        self.functions = functions
        self.sizes = sizes
        self.text = text
        self.nodes = list(functions)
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


def saturated_log_likelihood(counts):
    """The log-likelihood of a table of counts under its own frequencies, which no model can pass."""
    counts = np.asarray(counts, dtype=np.float64)
    return counts @ np.log(counts / counts.sum())
