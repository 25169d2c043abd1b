"""Fits on threads, a cluster or a torch device, and their progress."""

import itertools
import time

import joblib
import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from causal_pp.fitting.progress import run_jobs
from tests.devices import DEVICES
from tests.generators.questions import EFFECT
from tests.generators.truths import make_truth


@pytest.mark.parametrize("device", [None, *DEVICES])
def test_districts_on_threads_give_the_same_model(device, rng, set_threshold):
    nodes = "ABCDEFGH"
    truth = make_truth(rng, list(itertools.pairwise(nodes)), ["AC", "BD", "EG", "FH"], nodes=nodes)
    rows, query = truth.sample(500, rng), "P(H | do(G))"
    options = {"device": device, "max_iterations": 12}
    threaded = cp.fit(truth.text, rows, **options).query(query).to_pandas()
    set_threshold("fewest jobs for threads", 100)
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


def test_progress_shows_only_on_request_or_to_a_watcher(front_door, capsys, set_threshold):
    set_threshold("delay before progress", 0)
    truth, rows, _ = front_door
    cp.fit(truth.text, rows)
    assert capsys.readouterr().err == ""
    cp.fit(truth.text, rows, progress=True)
    assert "Fitting" in capsys.readouterr().err
