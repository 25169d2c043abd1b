"""Random tables on a graph, and the rows and models made from them."""

import itertools

import numpy as np
import pandas as pd

import causal_pp as cp
from tests.generators.graphs import chain, random_graph
from tests.oracle import Truth


def _diagram_text(directed, confounded, nodes):
    statements = list(nodes)
    for cause, effect in directed:
        statements.append(f"{cause} -> {effect}")
    for children in confounded:
        for first, second in itertools.combinations(children, 2):
            statements.append(f"{first} <-> {second}")
    return "; ".join(statements)


def make_truth(rng, directed, confounded=(), nodes=(), states=(2, 3), latent_states=(2, 3), alpha=1.0):
    """Random tables on a graph whose node names sort topologically, unless `nodes` gives the order.

    Each variable's cardinality is one of `states`, and each hidden cause's one of `latent_states`.
    The rows of an observed variable's table are Dirichlet(`alpha`), so a small `alpha` gives strong effects.
    """
    if not nodes:
        nodes = sorted(set(itertools.chain(*directed, *confounded)))
    hidden = {f"hidden{number}": children for number, children in enumerate(confounded)}
    parents = dict.fromkeys(hidden, ())
    for name in nodes:
        observed_causes = [cause for cause, effect in directed if effect == name]
        hidden_causes = [cause for cause, children in hidden.items() if name in children]
        parents[name] = (*observed_causes, *hidden_causes)

    sizes = {name: rng.choice(latent_states if name in hidden else states) for name in parents}
    tables = {}
    for name in parents:
        concentration = np.full(sizes[name], 4.0 if name in hidden else alpha)
        table = rng.dirichlet(concentration, [sizes[parent] for parent in parents[name]]) + 1e-4
        tables[name] = table / table.sum(-1, keepdims=True)
    return Truth(parents, tables, tuple(hidden), _diagram_text(directed, confounded, nodes))


def random_truth(rng, size, confounders=2, density=0.4, **options):
    """Random tables on a random graph. `options` are those of `make_truth`."""
    return make_truth(rng, *random_graph(rng, size, density, confounders), **options)


def long_chain(rng, length):
    """A confounded chain V000 -> V001 -> ..., with four states in every variable and hidden cause."""
    return make_truth(rng, *chain(length, digits=3), states=(4,), latent_states=(4,))


def study(graph, rows, states=(2,), missing=0.0):
    """A diagram and a sample, the same at every call. Each cell is blank with the chance `missing`."""
    rng = np.random.default_rng(0)
    truth = make_truth(rng, *graph, states=states, latent_states=(3,), alpha=0.6)
    frame = truth.sample(rows, rng)
    if missing:
        frame = frame.mask(rng.random(frame.shape) < missing)
    return cp.Diagram(truth.text), frame


def given_model(truth):
    """The package's model with the truth's own tables."""
    edges = []
    for name, parents in truth.parents.items():
        edges += [(parent, name) for parent in parents]
    linked = set(itertools.chain(*edges))
    isolated = [name for name in truth.parents if name not in linked]
    diagram = cp.Diagram(edges, nodes=isolated, latent=truth.hidden)
    return cp.CausalModel.from_tables(diagram, truth.tables)


def all_rows(states):
    """One row for each combination of these variables' states."""
    return pd.MultiIndex.from_product(states.values(), names=list(states)).to_frame(index=False)
