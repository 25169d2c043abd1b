"""Separation, the do-calculus and adjustment sets."""

import itertools

import numpy as np
import pytest

import causal_pp as cp
from tests.generators.truths import random_truth


@pytest.mark.parametrize("seed", range(15))
def test_criteria_hold_in_the_numbers(seed):
    truth = random_truth(np.random.default_rng(seed), 5, states=(2,))
    diagram = cp.Diagram(truth.text)
    for x, y, z in itertools.permutations(truth.observed, 3):
        conditional = truth.effect([y], [], [z, x])
        assert diagram.m_separated(x, y, z) == np.allclose(conditional[:, :1], conditional, rtol=0, atol=1e-11)
        acted, seen = truth.effect([y], [x, z]), truth.effect([y], [x], [z])
        for rule, left, right in (
            (1, seen, truth.effect([y], [x])[:, None]),
            (2, acted, seen),
            (3, acted, truth.effect([y], [x])[:, None]),
        ):
            assert diagram.rule_applies(rule, y, z, do=x) == np.allclose(left, right, rtol=0, atol=1e-11)


@pytest.mark.parametrize("seed", range(25))
def test_adjustment_sets_are_found_whenever_one_exists(seed):
    truth = random_truth(np.random.default_rng(seed), 6)
    diagram = cp.Diagram(truth.text)
    for x, y in itertools.combinations(truth.observed, 2):
        others = [name for name in truth.observed if name not in (x, y)]
        subsets = [subset for size in range(5) for subset in itertools.combinations(others, size)]
        for find, holds in (
            (diagram.back_door_set, diagram.is_back_door_set),
            (diagram.front_door_set, diagram.is_front_door_set),
        ):
            found = find(x, y)
            assert holds(x, y, found) if found is not None else not any(holds(x, y, subset) for subset in subsets)
