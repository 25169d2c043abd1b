"""Generated models on which every shortcut is far from the true effect."""

import numpy as np

import causal_pp as cp
from tests.generators.graphs import FRONT_DOOR, random_graph
from tests.generators.truths import make_truth

LEAST_BIAS = 0.04


def is_strong(truth, treatment, outcome):
    """Whether P(Y), P(Y | X) and a network without the hidden causes all miss P(Y | do(X))."""
    effect = truth.effect([outcome], [treatment])
    shortcuts = (
        lambda: truth.joint([outcome]),
        lambda: truth.effect([outcome], [], [treatment]),
        lambda: truth.unconfounded_effect(outcome, treatment),
    )
    return all(np.abs(shortcut() - effect).mean() >= LEAST_BIAS for shortcut in shortcuts)


def _has_identifiable_effect(diagram, treatment, outcome):
    try:
        cp.identify(diagram, f"P({outcome} | do({treatment}))")
    except cp.NotIdentifiableError:
        return False
    return treatment in diagram.ancestors(outcome)


def strong_model(rng, alphas=(0.2, 0.4, 0.7), sizes=(5, 10)):
    """A (truth, treatment, outcome) with 5 to 9 variables of 2 to 4 states, and latents of 2 to 5."""
    while True:
        size = int(rng.integers(*sizes))
        graph = random_graph(rng, size, density=0.35, confounders=int(rng.integers(1, size)), in_degree=2)
        treatment = graph.nodes[rng.integers(size - 2)]
        outcome = graph.nodes[-1]
        alpha = rng.choice(alphas)
        diagram = cp.Diagram(make_truth(rng, *graph).text)
        if not _has_identifiable_effect(diagram, treatment, outcome):
            continue
        for _ in range(8):
            truth = make_truth(rng, *graph, states=(2, 3, 4), latent_states=(2, 3, 4, 5), alpha=alpha)
            if is_strong(truth, treatment, outcome):
                return truth, treatment, outcome


def strong_front_door(rng):
    """A binary front-door model, X -> M -> Y, that is strongly confounded."""
    while True:
        truth = make_truth(rng, *FRONT_DOOR, states=(2,), alpha=0.7)
        if is_strong(truth, "X", "Y"):
            return truth
