"""FiniteID's tables, evaluator and sampler."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causal_pp as cp
from causal_pp.inference.mechanisms.cpd import Cpd
from tests.generators.graphs import NAPKIN
from tests.generators.studies import KIDNEY_DIAGRAM, KIDNEY_STONES, table
from tests.generators.truths import all_rows, given_model, long_chain, make_truth, random_truth


def joint_of(tables, truth):
    cells = all_rows({name: truth.states[name] for name in tables.variables})
    return np.exp(tables.log_prob(cells)).reshape([truth.size(name) for name in tables.variables])


def test_the_papers_first_example(rng):
    edges = [("X", "Z1"), ("X", "Y"), ("Z1", "Z2"), ("Z1", "Y"), ("Z2", "Y")]
    truth = make_truth(rng, edges, [("X", "Z2"), ("Z1", "Y")], ["X", "Z1", "Z2", "Y"])
    tables = cp.finite_id(truth.text, truth.exact_counts(10**13), do={"X": 1}, weights="count")
    inner = np.einsum("x,xab->ab", truth.joint("X"), truth.effect(["Z2"], [], ["X", "Z1"]))
    expected = np.einsum(
        "a,ab,aby->aby", truth.effect(["Z1"], [], "X")[1], inner, truth.effect("Y", [], ["X", "Z1", "Z2"])[1]
    )
    np.testing.assert_allclose(joint_of(tables, truth), expected, atol=1e-8)
    assert (tables.k, tables.d, tables.ell) == (2, 3, 1)
    assert tables.alpha == pytest.approx(truth.joint(["X", "Z1", "Z2"]).min())


def test_the_papers_second_example(rng):
    truth = make_truth(rng, *NAPKIN)
    tables = cp.finite_id(truth.text, truth.exact_counts(10**13), do={"W": 0, "R": 1, "X": 1}, weights="count")
    above = truth.joint("W") @ truth.effect("XY", [], "WR")[:, 1, 1]
    np.testing.assert_allclose(joint_of(tables, truth), above / above.sum(), atol=1e-8)


def test_tables_match_brute_force_and_their_own_sampler():
    rng, built = np.random.default_rng(0), 0
    for _ in range(150):
        truth = random_truth(rng, int(rng.integers(3, 7)), confounders=int(rng.integers(1, 5)), density=0.5, alpha=2)
        do = dict.fromkeys(rng.choice(truth.observed[:-1], rng.integers(1, 3), replace=False).tolist(), 1)
        outcome = truth.observed[-1] if rng.random() < 0.6 else None
        try:
            exact = cp.finite_id(truth.text, truth.exact_counts(10**14), do=do, outcome=outcome, weights="count")
        except cp.NotIdentifiableError:
            continue
        built += 1
        np.testing.assert_allclose(joint_of(exact, truth), truth.joint(exact.variables, do)[(1,) * len(do)], atol=1e-6)
        small = cp.finite_id(truth.text, truth.sample(25, rng), do=do, outcome=outcome, states=truth.states)
        joint, drawn = joint_of(small, truth), small.sample(20_000, seed=built)
        frequencies = np.bincount(
            np.ravel_multi_index(drawn[list(small.variables)].T.to_numpy(), joint.shape), minlength=joint.size
        )
        assert joint.sum() == pytest.approx(1)
        np.testing.assert_allclose(frequencies / 20_000, joint.ravel(), atol=0.015)
        last = small.query(f"P({small.variables[-1]})", interval=0.95 if built % 5 == 0 else None)
        np.testing.assert_allclose(last.value, joint.reshape(-1, joint.shape[-1]).sum(0))
    assert built > 60


def test_untouched_districts_get_add_one_conditionals():
    tables = cp.finite_id(KIDNEY_DIAGRAM, KIDNEY_STONES, do={"treatment": "open"}, weights="count")
    assert tables.table("success").loc["small", 1].item() == pytest.approx(82 / 89)
    assert float(tables.query("P(success=1 | do(treatment=open), size=large)")) == pytest.approx(193 / 265)
    assert tables.sample_size(0.01) == pytest.approx(100 * tables.sample_size(0.1))
    with pytest.raises(cp.CausalError, match="hold do"):
        tables.query("P(success | do(treatment=percutaneous))")


def test_cells_that_break_positivity_are_named():
    rows = pd.DataFrame({"Z": [0, 0, 1], "X": [0, 1, 0], "Y": [0, 1, 1]})
    tables = cp.finite_id("Z -> X -> Y", rows, do={"X": 0})
    assert (tables.alpha, tables.positivity_violations, tables.sample_size()) == (0, [{"Z": 1, "X": 1}], np.inf)


def test_a_large_district_costs_no_more_than_its_rows(rng):
    truth = long_chain(rng, 41)
    rows = truth.sample(300, rng)
    tables = cp.finite_id(truth.text, rows, do={"V000": 0})
    assert max(map(len, tables.tables.values())) <= 300 and np.isfinite(tables.log_prob(tables.sample(50))).all()
    assert "Strong positivity fails" in str(tables)
    answer = cp.plug_in(truth.text, rows, "P(V040 | do(V000), V001=0)")
    assert answer.hypertree_width <= 2 < 38 <= answer.treewidth and answer.model_treewidth <= 3
    np.testing.assert_allclose(answer.value.sum(1), 1)


def test_well_filled_tables_get_the_intervals_of_the_add_one_posterior():
    counts = 100 * np.array([[30, 70], [200, 200], [45, 5], [100, 300]])
    tables = cp.finite_id(
        "{Z X} -> Y", table("XZY", [*counts.ravel()] * 2, [[0, 1], range(4), [0, 1]]), do={"X": 1}, weights="count"
    )
    answer = tables.query("P(Y=1 | Z)")
    lower, upper = stats.beta.interval(0.95, counts[:, 1] + 1, counts[:, 0] + 1)
    assert np.mean((answer.upper - answer.lower) / (upper - lower)) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(("rows", "unsupported"), [(10, True), (50, False)])
def test_the_pseudo_rows_count_as_weight_without_information(rows, unsupported):
    # Every context has a risk of 0.1, which its two pseudo-rows pull towards 0.5.
    strata = 1000
    study = table("ZXY", [0.9 * rows, 0.1 * rows] * (2 * strata), [range(strata), [0, 1], [0, 1]])
    tables = cp.finite_id("{Z X} -> Y", study, do={"X": 1}, weights="count", states={"Z": range(strata)})
    answer = tables.query("P(Y=1)")
    assert answer.value == pytest.approx((0.1 * rows + 1) / (rows + 2))
    real_in_z = 2 * rows / (2 * rows + 1)
    real_in_y = rows / (rows + 2)
    assert answer.unseen == pytest.approx(1 - real_in_z * real_in_y)
    assert answer.lower < 0.1 < answer.value - 0.01
    assert answer.unsupported == unsupported
    assert "pseudo-rows" in str(answer)


def test_no_table_is_written_out_for_an_elimination_that_is_too_wide(rng, monkeypatch):
    truth = long_chain(rng, 21)
    rows = truth.sample(200, rng)
    model = given_model(truth)
    monkeypatch.setattr("causal_pp.defaults.MOST_PARTICLES", 200)
    monkeypatch.setattr(Cpd, "dense", lambda _: pytest.fail("A sparse table was made dense."))
    assert cp.finite_id(truth.text, rows, do={"V000": 0}).query("P(V020=0)", interval=None).standard_error > 0
    assert "FiniteID evaluator" in cp.cross_check(model, rows, "P(V020=0 | do(V000=0))").skipped


@pytest.mark.parametrize(("diagram", "power"), [("X -> Y; Z", 2), ("X -> Y; X <-> Z <-> W", 3)])
def test_the_sample_size_grows_as_a_power_of_the_rarest_cell(diagram, power):
    # As alpha falls, the theorem's larger power of 1 / alpha leads: 2, or k times the treated districts.
    sizes = []
    for common in (10**12, 10**14):
        rows = table("XZWY", [1] * 8 + [common] * 8)
        sizes.append(cp.finite_id(diagram, rows, do={"X": 1}, weights="count").sample_size())
    assert np.log10(sizes[1] / sizes[0]) == pytest.approx(2 * power, abs=1)
