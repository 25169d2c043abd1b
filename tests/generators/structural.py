"""Structural models, whose functions fix every counterfactual."""

import inspect

import numpy as np

import causal_pp as cp
from tests.generators.graphs import random_graph
from tests.generators.truths import make_truth
from tests.oracle import Structural


def make_scm(rng, directed, confounded, nodes, states=(2,), noise=3):
    """Random functions on a graph. Each variable has a noise of its own, with at least `noise` values."""
    shape = make_truth(rng, directed, confounded, nodes, states)
    sizes = {name: shape.size(name) for name in nodes}
    exogenous = {name: shape.tables[name] for name in shape.hidden}
    parents = {}
    for name in nodes:
        exogenous[f"noise{name}"] = rng.dirichlet(np.full(max(noise, sizes[name]), 2.0))
        parents[name] = (*shape.parents[name], f"noise{name}")

    functions = {}
    for name in nodes:  # Every state is possible in every context, so the distribution is positive.
        levels = np.arange(len(exogenous[f"noise{name}"])) % sizes[name]
        contexts = shape.tables[name].shape[:-1]
        functions[name] = rng.permuted(np.broadcast_to(levels, (*contexts, len(levels))), axis=-1)
    return Structural(exogenous, parents, functions, sizes, shape.text)


def random_scm(rng, size=4, confounders=2):
    """Random functions on a random graph, with up to so many hidden causes."""
    graph = random_graph(rng, size, 0.6, int(rng.integers(confounders + 1)), in_degree=2)
    return make_scm(rng, *graph, states=(2, 2, 3))


def named_function(function, names):
    """A function of some values, as one whose parameters bear these names."""

    def mechanism(**values):
        return function(*(values[name] for name in names))

    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    mechanism.__signature__ = inspect.Signature(parameters)
    return mechanism


def as_model(scm):
    """The package's model with the same noise and functions."""

    def mechanism(name):
        return named_function(lambda *parents: int(scm.functions[name][parents]), scm.parents[name])

    exogenous = {name: dict(enumerate(probabilities)) for name, probabilities in scm.noise.items()}
    mechanisms = {name: mechanism(name) for name in scm.nodes}
    return cp.CausalModel.from_functions(exogenous, mechanisms)


def logic_chain(length):
    """The package's model of a chain of noisy gates, each the AND of the two before it."""
    mechanisms = {"V0": lambda U0: U0, "V1": lambda V0, U1: V0 ^ U1}
    for place in range(2, length):
        inputs = [f"V{place - 1}", f"V{place - 2}", f"U{place}"]
        mechanisms[f"V{place}"] = named_function(lambda last, earlier, noise: (last & earlier) ^ noise, inputs)
    exogenous = {f"U{place}": {0: 0.8, 1: 0.2} for place in range(length)}
    return cp.CausalModel.from_functions(exogenous, mechanisms)
