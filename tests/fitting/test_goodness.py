"""Whether a model reproduces its data."""

import itertools

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from causal_pp.fitting.goodness import check_districts
from causal_pp.inference.counts import Counts
from causal_pp.inference.mechanisms.cpd import DenseCpd
from causal_pp.inference.network import Network
from causal_pp.model.record import refutations_of
from tests.generators.studies import table


def network_of(parents, tables):
    return Network(parents, {name: DenseCpd(np.array(tables[name])[None]) for name in parents}, np.ones(1))


def check(diagram, network, columns, **options):
    """The checks of a network against these columns of data."""
    length = len(next(iter(columns.values())))
    rows = Counts(columns, network.sizes, np.ones(length))
    return check_districts(cp.Diagram(diagram).graph, network, lambda _: rows, length, **options)


def failures(checks):
    return [check.worst for check in checks if check.reproduced is False]


def test_a_model_tells_whether_it_reproduces_the_data(front_door):
    truth, rows, model = front_door
    assert model.check_fit()["reproduced"].tolist() == [True, True]
    forced = cp.fit(truth.text, rows, latent_states=1)
    assert forced.check_fit()["reproduced"].tolist() == [False, True] and "does NOT reproduce" in str(forced)


@pytest.mark.parametrize(("excess", "reproduced"), [(10, True), (38, False)])
def test_a_misfit_is_flagged_once_noise_cannot_explain_it(excess, reproduced):
    # One latent state makes X and Y independent. The data are 1.3 or 4.8 standard errors from that.
    rows = table("XY", [250 + excess, 250 - excess, 250 - excess, 250 + excess])
    model = cp.fit("X <-> Y", rows, weights="count", latent_states=1)
    assert model.check_fit()["reproduced"].tolist() == [reproduced]


def test_a_misfit_is_found_at_the_far_end_of_a_long_district(rng):
    names = list("ABCDEFGHIJ")
    rows = pd.DataFrame(rng.integers(3, size=(500, len(names))), columns=names)
    rows["J"] = rows["J"].mask(rng.random(500) < 0.5, rows["I"])
    model = cp.fit(cp.Diagram([], list(itertools.pairwise(names))), rows, latent_states=1)
    assert model.check_fit()[["reproduced", "worst"]].to_numpy().tolist() == [[False, "J"]]


@pytest.mark.parametrize(("contexts", "states"), [(1000, 2), (40, 40)])
def test_the_true_model_is_seldom_flagged_on_thin_tables(rng, contexts, states):
    tables = {"X": np.full(contexts, 1 / contexts), "Y": rng.dirichlet(np.ones(states), contexts)}
    truth = network_of({"X": (), "Y": ("X",)}, tables)
    flagged = [bool(failures(check("X -> Y", truth, truth.sample(2000, rng)))) for _ in range(40)]
    assert sum(flagged) <= 2


def test_a_bias_that_is_spread_over_thin_contexts_is_flagged(rng):
    model = network_of({"X": (), "Y": ("X",)}, {"X": np.full(2000, 1 / 2000), "Y": [[0.8, 0.2]] * 2000})
    columns = {"X": rng.integers(2000, size=2000), "Y": rng.binomial(1, 0.12, 2000)}
    assert failures(check("X -> Y", model, columns)) == ["Y"]


def test_the_noise_of_a_fit_on_other_rows_is_allowed_for(rng):
    model = network_of({"X": ()}, {"X": [0.45, 0.55]})
    columns = {"X": rng.integers(2, size=10_000)}
    assert failures(check("X", model, columns)) == ["X"]
    assert failures(check("X", model, columns, fitted_on=100)) == []


def test_dependent_covariates_do_not_fail_a_district(rng):
    # X copies U where A equals B, and else opposes it. Y copies U. So Y given X alone depends on how often A equals B.
    parents = {"U": (), "A": (), "B": (), "C": (), "X": ("U", "A", "B", "C"), "Y": ("U", "X")}
    u, a, b, _ = np.indices((2, 2, 2, 100))
    noisy = np.array([[0.9, 0.1], [0.1, 0.9]])
    tables = dict.fromkeys("UAB", (0.5, 0.5)) | {"C": np.full(100, 0.01)}
    tables |= {"X": noisy[u ^ a ^ b], "Y": noisy[np.indices((2, 2))[0]]}
    model = network_of(parents, tables)
    same = rng.integers(2, size=1000)
    columns = model.sample(1000, rng, held={"A": same, "B": same})
    assert failures(check("{A B C} -> X -> Y; X <-> Y", model, columns)) == []


def test_a_district_that_is_not_reproduced_refutes_the_answers_that_use_it(front_door):
    truth, rows, model = front_door
    assert refutations_of(model.core.record.goodness) == ()
    (refutation,) = refutations_of(cp.fit(truth.text, rows, latent_states=1).core.record.goodness)
    assert refutation.text == "The model does not reproduce the data on Y, in the district {X, Y}."
    assert refutation.bears_on(model.diagram.graph, cp.Query("P(Y | do(X))"))
    assert not refutation.bears_on(model.diagram.graph, cp.Query("P(M | do(X))"))
