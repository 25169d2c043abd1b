import itertools
import time

import joblib
import numpy as np
import pandas as pd
import pyro
import pytest
import torch

import causal_pp as cp
from causal_pp.fitting.progress import run_jobs
from tests.oracle import FRONT_DOOR, NAPKIN, Truth, make_truth
from tests.strong_models import strong_model
from tests.studies import KIDNEY_DIAGRAM, KIDNEY_STONES
from tests.test_engine import DEVICES, long_chain

EFFECT = "P(Y | do(X))"
TRIPLE = ([("X", "M"), ("M", "Y"), ("Z", "Y")], [("Z", "X", "Y")], "ZXMY")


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


def test_the_search_grows_only_where_the_data_ask(rng):
    groups = [tuple("ABCD"), ("P", "Q")]
    truth = make_truth(rng, [], groups, states=(4,), latent_states=(7,), alpha=0.4)
    model = cp.fit(truth.text, truth.exact_counts(10**7), weights="count")
    assert model.latent_states == {"U_A_B_C_D": 8, "U_P_Q": 4}
    trace = model.trace
    assert (trace["bic"] == trace.groupby("district")["bic"].transform("min")).tolist() == trace["chosen"].tolist()
    assert cp.fit(truth.text, truth.sample(50, rng), latent_states={"U_P_Q": 3}).latent_states["U_P_Q"] == 3


def test_the_reported_figures_are_the_models(front_door):
    truth, rows, _ = front_door
    model = cp.fit(truth.text, rows, average=False, penalty="tables", latent_states=2)
    assert model.log_likelihood == pytest.approx(model.log_prob(rows).sum(), abs=1e-6)
    assert model.bic == pytest.approx(-2 * model.log_likelihood + (1 + 4 + 6 + 12) * np.log(len(rows)))
    assert not cp.fit(truth.text, rows, max_iterations=1).converged


def test_the_published_procedure_stops_when_bic_rises(front_door):
    truth, rows, _ = front_door
    model = cp.fit(truth.text, rows, **cp.EM4CI)
    sizes, bic = [trial["U_X_Y"] for trial in model.trace["latent_states"]], model.trace["bic"].to_numpy()
    assert sizes == list(range(2, 2 * len(sizes) + 1, 2)) and np.all(np.diff(bic)[:-1] < 0) and bic[-1] > bic[-2]
    assert model.bic == pytest.approx(-2 * model.log_likelihood + (sizes[-2] - 1) * np.log(len(rows)))


def test_the_seed_alone_decides_the_model(front_door):
    truth, rows, model = front_door
    counted = rows.value_counts().reset_index().sample(frac=1, random_state=0)
    again, other = cp.fit(truth.text, counted, weights="count"), cp.fit(truth.text, rows, seed=1)
    pd.testing.assert_frame_equal(again.query(EFFECT).to_pandas(), model.query(EFFECT).to_pandas(), check_exact=True)
    assert not np.array_equal(other.network.tables["Y"], model.network.tables["Y"])


@pytest.mark.parametrize("device", [None, *DEVICES])
def test_districts_on_threads_give_the_same_model(device, rng, monkeypatch):
    nodes = "ABCDEFGH"
    truth = make_truth(rng, list(itertools.pairwise(nodes)), ["AC", "BD", "EG", "FH"], nodes=nodes)
    rows, query = truth.sample(500, rng), "P(H | do(G))"
    options = {"device": device, "max_iterations": 12}
    threaded = cp.fit(truth.text, rows, **options).query(query).to_pandas()
    monkeypatch.setattr("causal_pp.fitting.progress._FEWEST_JOBS_FOR_THREADS", 100)
    alone = cp.fit(truth.text, rows, **options).query(query).to_pandas()
    pd.testing.assert_frame_equal(threaded, alone, check_exact=device != "cuda")


def test_an_interrupt_stops_the_other_jobs():
    finished = []

    def job(number, tick):
        if not number:
            raise KeyboardInterrupt
        for _ in range(3000):
            tick()
            time.sleep(0.01)
        finished.append(number)

    with pytest.raises(KeyboardInterrupt):
        run_jobs(job, [[number] for number in range(4)], "Fitting", False)
    assert not finished


def test_a_dask_cluster_gives_the_same_model(rng):
    from distributed import Client, LocalCluster

    truth = make_truth(rng, [("A", "B"), ("B", "C"), ("C", "D"), ("D", "E")], [("A", "C"), ("B", "E")], nodes="ABCDE")
    rows, query = truth.sample(1000, rng), "P(E | do(D))"
    expected = cp.fit(truth.text, rows).query(query).to_pandas()
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        spread = cp.fit(truth.text, rows).query(query).to_pandas()
        assert cluster.scheduler.n_tasks > 1
    pd.testing.assert_frame_equal(spread, expected, check_exact=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["em", "svi"])
def test_the_torch_executor_fits_the_same_model(device, method, front_door):
    truth, rows, model = front_door
    answer, expected = cp.fit(truth.text, rows, device=device, method=method).query(EFFECT), model.query(EFFECT)
    for part in ("value", "lower", "upper"):
        np.testing.assert_allclose(
            getattr(answer, part), getattr(expected, part), atol=1e-5 if method == "em" else 0.02
        )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 9},
        {"guide": pyro.infer.autoguide.AutoNormal, "optimizer": pyro.optim.Adam({"lr": 0.01})},
        {"prior": {"Y": [1, 2, 1]}},
    ],
)
def test_svi_agrees_with_em_and_leaves_pyro_alone(options, front_door):
    truth, rows, model = front_door
    pyro.clear_param_store()
    pyro.param("mine", torch.ones(1))
    state = torch.get_rng_state()
    fitted = cp.fit(truth.text, rows, method="svi", **options)
    assert list(pyro.get_param_store()) == ["mine"] and torch.equal(state, torch.get_rng_state())
    assert fitted.converged
    np.testing.assert_allclose(fitted.query(EFFECT).value, model.query(EFFECT).value, atol=0.02)


@pytest.mark.parametrize("method", ["em", "svi"])
def test_a_known_table_stays_and_the_rest_is_learnt(method):
    rows = pd.DataFrame({"test": ["negative", "positive"], "n": [6400, 3600]})
    accuracy = {0: {"negative": 0.8, "positive": 0.2}, 1: {"negative": 0.1, "positive": 0.9}}
    model = cp.fit("ill [latent]; ill -> test", rows, weights="n", known={"test": accuracy}, method=method)
    np.testing.assert_array_equal(model.network.tables["test"][0], [[0.8, 0.2], [0.1, 0.9]])
    assert model.network.tables["ill"][0, 1] == pytest.approx((0.36 - 0.2) / 0.7, abs=0.005)
    assert model.query("P(test=positive)").lower == pytest.approx(0.36 - 1.96 * 0.0048, abs=0.003)


def test_a_users_prior_is_a_dirichlet():
    rows = pd.DataFrame({"X": [0, 0, 1]})
    assert float(cp.fit("X", rows, prior={"X": [1, 4]}).query("P(X=1)")) == pytest.approx(5 / 8)
    with pytest.raises(cp.CausalError, match="probability zero"):
        cp.fit("X", rows, known={"X": [1, 0]})


@pytest.mark.parametrize("method", ["em", "svi"])
def test_cells_missing_at_random_leave_no_bias(method, rng):
    truth = make_truth(np.random.default_rng(3), *FRONT_DOOR, states=(2,))
    rows = truth.sample(200_000, rng).astype(float)
    rows.loc[rng.random(len(rows)) < np.where(rows["Y"] == 1, 0.6, 0.02), "M"] = np.nan
    answer = cp.fit(truth.text, rows, method=method).query(EFFECT)
    np.testing.assert_allclose(answer.value, truth.effect("Y", "X"), atol=0.01)
    assert f"{rows['M'].isna().sum():,} missing cells" in str(answer) and "at random" in " ".join(answer.notes)
    assert np.abs(cp.fit(truth.text, rows, missing="drop").query(EFFECT).value - truth.effect("Y", "X")).max() > 0.1


def test_missing_cells_in_every_column(rng):
    truth = long_chain(rng, 9)
    rows = truth.sample(3000, rng)
    answer = cp.fit(truth.text, rows.mask(rng.random(rows.shape) < 0.1)).query("P(V002 | do(V001))", interval=None)
    np.testing.assert_allclose(answer.value, truth.effect(["V002"], ["V001"]), atol=0.08)


def test_a_model_tells_whether_it_reproduces_the_data(front_door):
    truth, rows, model = front_door
    assert model.check_fit()["reproduced"].tolist() == [True, True]
    forced = cp.fit(truth.text, rows, latent_states=1)
    assert forced.check_fit()["reproduced"].tolist() == [False, True] and "does NOT reproduce" in str(forced)


def test_oversized_fits_are_refused_with_the_district(rng):
    names = [f"V{row}_{column}" for row in range(14) for column in range(14)]
    edges = [(a, names[n + step]) for n, a in enumerate(names) for step in (1, 14) if n + step < len(names)]
    rows = pd.DataFrame(rng.integers(2, size=(200, len(names))), columns=names)
    with pytest.raises(cp.TooLargeError, match=r"district of V0_0.*fewer <-> edges"):
        cp.fit(cp.Diagram([], edges), rows)
    with pytest.raises(cp.TooLargeError, match="district of V13_13"):
        cp.fit(cp.Diagram([(name, "V13_13") for name in names[:40]]), rows)


def test_progress_shows_only_on_request_or_to_a_watcher(front_door, capsys, monkeypatch):
    monkeypatch.setattr("causal_pp.fitting.progress._DELAY_SECONDS", 0)
    truth, rows, _ = front_door
    cp.fit(truth.text, rows)
    assert capsys.readouterr().err == ""
    cp.fit(truth.text, rows, progress=True)
    assert "Fitting" in capsys.readouterr().err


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
