"""BIC compares diagrams."""

import numpy as np
import pytest

import causal_pp as cp
from tests.generators.truths import make_truth
from tests.oracle import saturated_log_likelihood


def bic_by_hand(rows, parents, states):
    likelihood, parameters = 0.0, 0
    for name, own in parents.items():
        likelihood += saturated_log_likelihood(rows.value_counts([*own, name]))
        likelihood -= saturated_log_likelihood(rows.value_counts(list(own))) if own else 0
        parameters += states ** len(own) * (states - 1)
    return -2 * likelihood + parameters * np.log(len(rows))


@pytest.fixture
def chain(rng):
    return make_truth(rng, [("A", "B"), ("B", "C")], states=(3,), alpha=5).sample(20_000, rng)


@pytest.mark.parametrize(
    ("diagram", "parents"),
    [("A; B; C", ["", "", ""]), ("A -> B -> C", ["", "A", "B"]), ("A -> B -> C; A -> C", ["", "A", "AB"])],
)
def test_bic_is_the_textbooks(diagram, parents, chain):
    by_hand = bic_by_hand(chain, dict(zip("ABC", parents, strict=True)), states=3)
    assert cp.fit(diagram, chain).bic == pytest.approx(by_hand, abs=0.1)


def test_the_true_diagram_beats_the_complete_and_the_empty_one(chain):
    true, complete, empty = (cp.fit(text, chain) for text in ("A -> B -> C", "A -> B -> C; A -> C", "A; B; C"))
    assert complete.log_likelihood > true.log_likelihood
    assert true.bic < min(complete.bic, empty.bic)
    assert cp.fit("C -> B -> A", chain).bic == pytest.approx(true.bic, abs=0.1)  # Markov equivalent.


def test_the_true_diagram_wins_on_thin_tables_too(rng):
    rows = cp.CausalModel.from_tables("A; B; C; D", {name: [0.25] * 4 for name in "ABCD"}).sample(500)
    assert cp.fit("A; B; C; D", rows).bic < cp.fit("A -> {B C D}; B -> {C D}; C -> D", rows).bic


def test_a_latent_costs_no_more_than_the_edge_that_it_mimics(chain):
    confounded = cp.fit("A <-> B; B -> C", chain, latent_states=4)
    assert confounded.bic == pytest.approx(cp.fit("A -> B -> C", chain).bic, abs=2)


def test_a_known_table_costs_nothing(chain):
    frequencies = chain["A"].value_counts(normalize=True).sort_index().to_numpy()
    known = cp.fit("A -> B -> C", chain, known={"A": frequencies})
    assert cp.fit("A -> B -> C", chain).bic - known.bic == pytest.approx(2 * np.log(len(chain)), abs=0.01)


def test_the_searchs_penalty_moves_its_own_score_alone(chain):
    usual, heavy = cp.fit("A -> B -> C", chain), cp.fit("A -> B -> C", chain, penalty="tables")
    assert usual.search_score == pytest.approx(-2 * usual.log_likelihood)
    assert heavy.search_score == pytest.approx(usual.bic)
    assert heavy.bic == usual.bic
