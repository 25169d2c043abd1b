"""Generated models on which every shortcut is far from the true effect."""

import numpy as np

from causal_pp.identification.estimand import NotIdentifiableError, identify
from tests.oracle import make_truth, random_graph

LEAST_BIAS = 0.04


def is_strong(truth, treatment, outcome):
    effect = truth.effect([outcome], [treatment])
    shortcuts = (
        lambda: truth.joint([outcome]),
        lambda: truth.effect([outcome], [], [treatment]),
        lambda: truth.unconfounded_effect(outcome, treatment),
    )
    return all(np.abs(shortcut() - effect).mean() >= LEAST_BIAS for shortcut in shortcuts)


def strong_model(rng, alphas=(0.2, 0.4, 0.7), sizes=(5, 10)):
    """A (truth, treatment, outcome) with 5 to 9 variables of 2 to 4 states, and latents of 2 to 5."""
    while True:
        size = int(rng.integers(*sizes))
        graph = random_graph(rng, size, density=0.35, confounders=int(rng.integers(1, size)), in_degree=2)
        treatment, outcome = graph[2][rng.integers(size - 2)], graph[2][-1]
        options = {"states": (2, 3, 4), "latent_states": (2, 3, 4, 5), "alpha": rng.choice(alphas)}
        try:
            estimand = identify(make_truth(rng, *graph).text, f"P({outcome} | do({treatment}))")
        except NotIdentifiableError:
            continue
        if treatment not in estimand.derivations[0].diagram.ancestors(outcome):
            continue
        for _ in range(8):
            truth = make_truth(rng, *graph, **options)
            if is_strong(truth, treatment, outcome):
                return truth, treatment, outcome
