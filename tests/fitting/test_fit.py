"""A fit's answers, figures and refusals."""

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from tests.generators.graphs import FRONT_DOOR, NAPKIN, TRIPLE
from tests.generators.questions import EFFECT
from tests.generators.strong_models import strong_model
from tests.generators.studies import KIDNEY_DIAGRAM, KIDNEY_STONES
from tests.generators.truths import make_truth
from tests.oracle import Truth


@pytest.mark.parametrize("graph", [FRONT_DOOR, NAPKIN, TRIPLE])
@pytest.mark.parametrize("seed", range(2))
def test_exact_counts_give_the_true_effect(graph, seed):
    truth = make_truth(np.random.default_rng(seed), *graph, states=(2, 3, 4), latent_states=(3, 5))
    model = cp.fit(truth.text, truth.exact_counts(), weights="count")
    assert model.converged
    np.testing.assert_allclose(model.query(EFFECT, interval=None).value, truth.effect("Y", "X"), atol=0.005)


@pytest.mark.parametrize("seed", range(4))
def test_exact_counts_on_strongly_confounded_models(seed):
    truth, x, y = strong_model(np.random.default_rng(seed), alphas=(0.7,), sizes=(5, 7))
    model = cp.fit(truth.text, truth.exact_counts(), weights="count")
    np.testing.assert_allclose(
        model.query(f"P({y} | do({x}))", interval=None).value, truth.effect([y], [x]), atol=0.005
    )


def test_a_declared_latent_may_have_parents(rng):
    shape = make_truth(rng, [("X", "L"), ("L", "A"), ("L", "B"), ("L", "Y")], nodes="XLABY", states=(3,))
    truth = Truth(shape.parents, shape.tables, ("L",), shape.text + "; L [latent]")
    model = cp.fit(truth.text, truth.exact_counts(), weights="count")
    np.testing.assert_allclose(model.query("P(A, Y | do(X))").value, truth.effect("AY", "X"), atol=0.002)


def test_kidney_stones_come_out():
    answer = cp.fit(KIDNEY_DIAGRAM, KIDNEY_STONES, weights="count").query("P(success=1 | do(treatment))")
    np.testing.assert_allclose(answer.value, [0.832546, 0.778875], atol=5e-4)


def test_the_reported_figures_are_the_models(front_door):
    truth, rows, _ = front_door
    model = cp.fit(truth.text, rows, average=False, penalty="tables", latent_states=2)
    assert model.log_likelihood == pytest.approx(model.log_prob(rows).sum(), abs=1e-6)
    assert model.bic == pytest.approx(-2 * model.log_likelihood + (1 + 4 + 6 + 12) * np.log(len(rows)))
    assert not cp.fit(truth.text, rows, max_iterations=1).converged


def test_the_seed_alone_decides_the_model(front_door):
    truth, rows, model = front_door
    counted = rows.value_counts().reset_index().sample(frac=1, random_state=0)
    again, other = cp.fit(truth.text, counted, weights="count"), cp.fit(truth.text, rows, seed=1)
    pd.testing.assert_frame_equal(again.query(EFFECT).to_pandas(), model.query(EFFECT).to_pandas(), check_exact=True)
    assert not np.array_equal(other.core.network.cpds["Y"].dense(), model.core.network.cpds["Y"].dense())


def test_oversized_fits_are_refused_with_the_district(rng):
    names = [f"V{row}_{column}" for row in range(14) for column in range(14)]
    edges = [(a, names[n + step]) for n, a in enumerate(names) for step in (1, 14) if n + step < len(names)]
    rows = pd.DataFrame(rng.integers(2, size=(200, len(names))), columns=names)
    with pytest.raises(cp.TooLargeError, match=r"district of V0_0.*fewer <-> edges"):
        cp.fit(cp.Diagram([], edges), rows)
    with pytest.raises(cp.TooLargeError, match="district of V13_13"):
        cp.fit(cp.Diagram([(name, "V13_13") for name in names[:40]]), rows, prior=1)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "mcmc"},
        {"latent_states": 0},
        {"latent_states": {"X": 2}},
        {"prior": -1},
        {"seed": "a"},
        {"device": "abacus"},
        {"guide": print},
    ],
)
def test_bad_options_are_refused(options, front_door):
    with pytest.raises(cp.CausalError, match=next(iter(options))):
        cp.fit(front_door[0].text, front_door[1], **options)
