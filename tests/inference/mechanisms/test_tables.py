"""Tables as the engine stores them, and draws from them."""

import numpy as np
import pytest

from causal_pp.inference.mechanisms.cpd import draw_states
from tests.generators.truths import random_truth
from tests.inference.blocks import coded, layouts, true_parameters


def test_tables_survive_compression(rng):
    truth = random_truth(rng, 6, confounders=4, density=0.7)
    for layout, _ in layouts(truth, coded(truth, 12, rng, 0.03)):
        point = true_parameters(truth, layout, np.float64)[:, :1]
        for name in layout.spans:
            np.testing.assert_array_equal(layout.expand(name, point, truth.tables[name])[0], truth.tables[name])


@pytest.mark.parametrize("states", [3, 40])
def test_drawn_states_follow_their_table(states, rng):
    table = rng.dirichlet(np.ones(states), 2) * (np.arange(states) != 1)
    drawn = draw_states(table, np.ones(100_000, dtype=np.int64), rng.random(100_000))
    np.testing.assert_allclose(np.bincount(drawn, minlength=states) / 100_000, table[1] / table[1].sum(), atol=0.006)
    assert 1 not in drawn
