"""The test of a diagram's independences."""

import numpy as np

import causal_pp as cp
from tests.generators.questions import EFFECT
from tests.generators.truths import random_truth


def test_true_diagrams_are_seldom_rejected():
    rng = np.random.default_rng(0)
    truths = [random_truth(rng, 7, states=(2, 3, 4), alpha=0.5) for _ in range(120)]
    assert (
        np.mean([cp.check_diagram(t.text, t.sample(rng.choice([200, 5000]), rng)).passed is False for t in truths])
        < 0.1
    )


def test_a_missing_edge_is_named(front_door):
    _, rows, _ = front_door
    assert list(map(str, cp.check_diagram("X -> M -> Y", rows).rejected)) == ["X ⊥ Y | M"]
    assert list(map(str, cp.check_diagram("X <-> Y <-> M", rows).rejected)) == ["X ⊥ M"]
    assert cp.check_diagram("X -> M -> Y; X <-> Y", rows).passed is None
    assert "data contradict the diagram" in str(cp.estimate("X -> M -> Y", rows, EFFECT))
