import itertools

import numpy as np
import pandas as pd
import pyro
import pytest
import torch

import causal_pp as cp
from causal_pp.inference import dense
from tests.oracle import BOW, NAPKIN, make_truth, random_truth
from tests.test_engine import long_chain
from tests.test_identification import random_effect


def given_model(truth):
    edges = [(parent, name) for name, parents in truth.parents.items() for parent in parents]
    return cp.CausalModel.from_tables(cp.Diagram(edges, nodes=truth.parents, latent=truth.hidden), truth.tables)


def all_rows(states):
    return pd.MultiIndex.from_product(states.values(), names=list(states)).to_frame(index=False)


@pytest.mark.parametrize("seed", range(40))
def test_a_given_model_answers_any_effect(seed):
    rng = np.random.default_rng(seed)
    truth = random_truth(rng, 6, confounders=3)
    do, outcomes, given, text = random_effect(rng, truth)
    np.testing.assert_allclose(given_model(truth).query(text).value, truth.effect(outcomes, do, given), atol=1e-12)


def test_means_contrasts_and_frames(front_door):
    truth, _, _ = front_door
    model, effect = given_model(truth), truth.effect("Y", "X")
    np.testing.assert_allclose(model.query("E[Y | do(X)]").value, effect @ [0, 1, 2])
    np.testing.assert_allclose(model.query("P(Y | do(X=2)) - P(Y | do(X))").value, effect[2] - effect)
    assert float(model.query("P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))")) == pytest.approx(effect[1, 1] / effect[0, 1])
    frame = model.query("P(Y | do(X))").to_pandas()
    assert list(frame.columns) == ["value", "lower", "upper", "unsupported"] and frame.index.names == ["X", "Y"]
    assert frame.loc[(2, 1), "value"] == pytest.approx(effect[2, 1])
    with pytest.raises(cp.CausalError, match="table over X, Y"):
        float(model.query("P(Y | do(X))"))


def test_query_sample_log_prob_and_pyro_describe_one_distribution(front_door):
    _, _, fitted = front_door
    assert len(fitted.network.weights) > 1
    for model, names in ((fitted, "XMY"), (fitted.do({"X": 1}), "MY")):
        cells = all_rows({name: model.states[name] for name in names})
        joint = model.query(f"P({', '.join(names)})").value.ravel()
        np.testing.assert_allclose(np.exp(model.log_prob(cells)), joint, atol=1e-12)
        np.testing.assert_allclose(model.sample(200_000).groupby(list(names)).size() / 200_000, joint, atol=0.004)
        for (_, row), probability in list(zip(cells.iterrows(), joint, strict=True))[::4]:
            observed = pyro.condition(model.pyro_model, {name: torch.tensor(state) for name, state in row.items()})
            loss = pyro.infer.TraceEnum_ELBO(max_plate_nesting=0).loss(
                pyro.infer.config_enumerate(observed), lambda: None
            )
            assert np.exp(-loss) == pytest.approx(probability)
    np.testing.assert_allclose(fitted.do({"X": 1}).query("P(Y | M)").value, fitted.query("P(Y | do(X=1), M)").value)
    assert float(fitted.do({"X": 1}).query("P(X=1)")) == 1


def test_log_prob_sums_out_what_is_not_shown(front_door):
    truth, _, _ = front_door
    model, rows = given_model(truth), pd.DataFrame({"X": [0, None], "Y": [2, 1]})
    np.testing.assert_allclose(np.exp(model.log_prob(rows)), [truth.joint("XY")[0, 2], truth.joint("Y")[1]])
    assert model.do({"X": 1}).log_prob(rows)[0] == -np.inf


def test_the_pyro_program_composes(front_door):
    truth, _, _ = front_door
    model = given_model(truth)
    pyro.set_rng_seed(0)
    assert model.pyro_model()["Y"].shape == ()
    with pyro.plate("rows", 40_000):
        acted = pyro.do(model.pyro_model, {"X": torch.tensor(2)})()["Y"]
    predicted = pyro.infer.Predictive(model.do({"X": 2}).pyro_model, num_samples=40_000, parallel=True)()["Y"]
    for drawn in (acted, predicted):
        np.testing.assert_allclose(np.bincount(drawn.ravel()) / 40_000, truth.effect("Y", "X")[2], atol=0.01)


def test_enumeration_reaches_the_end_of_a_long_program(rng):
    names = [f"V{n:02}" for n in range(80)]
    model = given_model(make_truth(rng, list(itertools.pairwise(names))))
    observed = pyro.infer.config_enumerate(pyro.condition(model.pyro_model, {"V79": torch.tensor(1)}))
    loss = pyro.infer.TraceEnum_ELBO(max_plate_nesting=0).loss(observed, lambda: None)
    assert np.exp(-loss) == pytest.approx(float(model.query("P(V79=1)")))


def test_every_route_out_of_a_fitted_model_checks_identifiability(rng, tmp_path):
    truth = make_truth(rng, *BOW)
    cp.fit(truth.text, truth.sample(500, rng)).save(tmp_path / "bow")
    model = cp.load(tmp_path / "bow")
    held, rows = model.do({"X": 0}), pd.DataFrame({"Y": [0]})
    routes = [lambda: model.query("P(Y | do(X))"), lambda: held.query("P(Y)"), lambda: held.sample(1)]
    for route in [*routes, lambda: held.log_prob(rows), lambda: held.pyro_model, held.to_pgmpy]:
        with pytest.raises(cp.NotIdentifiableError):
            route()
    latent = next(iter(model.latent_states))
    for route in (
        lambda: model.query(f"P({latent})"),
        lambda: model.do({latent: 0}),
        lambda: model.sample(1, variables=[latent]),
        lambda: model.table("Y"),
    ):
        with pytest.raises(cp.CausalError, match="latent"):
            route()


def test_the_napkin_gives_its_effect_but_not_its_joint(rng):
    truth = make_truth(rng, *NAPKIN)
    held = cp.fit(truth.text, truth.sample(500, rng)).do({"X": 0})
    assert list(held.sample(5, variables=["Y"])) == ["Y"]
    assert np.exp(held.log_prob(pd.DataFrame({"Y": [0]})))[0] == pytest.approx(held.query("P(Y=0)").value)
    with pytest.raises(cp.NotIdentifiableError):
        held.sample(5)


def test_a_query_too_wide_is_sampled_and_says_so(front_door, monkeypatch):
    truth, rows, _ = front_door
    monkeypatch.setattr(dense, "MAX_CELLS", 2)
    answer = given_model(truth).query("P(Y | do(X), M=1)")
    assert "sampled" in str(answer) and 0 < answer.standard_error.max() < 0.01
    assert np.all(np.abs(answer.value - truth.effect("Y", "X", "M")[:, 1]) < 6 * answer.standard_error)
    fitted = cp.fit(truth.text, rows).query("P(Y | do(X))")
    np.testing.assert_allclose(fitted.value, front_door[2].query("P(Y | do(X))", 0.9).value, atol=0.01)


def test_much_evidence_does_not_underflow(rng):
    model = given_model(long_chain(rng, 701))
    evidence = ", ".join(f"V{n:03}=1" for n in range(700))
    assert model.query(f"P(V700 | {evidence})").value.sum() == pytest.approx(1)


def test_tables_by_hand():
    tables = {"rain": {"no": 0.8, "yes": 0.2}, "wet": {"no": {False: 0.9, True: 0.1}, "yes": {True: 1.0}}}
    model = cp.CausalModel.from_tables("rain -> wet", tables)
    assert float(model.query("P(rain=yes | wet=True)")) == pytest.approx(0.2 / 0.28)
    again = cp.CausalModel.from_tables("rain -> wet", {name: model.table(name) for name in tables})
    assert again.table("wet").equals(model.table("wet"))
    with pytest.raises(cp.CausalError, match="probability zero"):
        model.do({"rain": "yes"}).query("P(rain | wet=False)")
    for bad, message in (({"wet": [0.5, 0.5]}, "shape"), ({"rain": {"no": 0.5, "yes": 0.2}}, "add up to 0.7")):
        with pytest.raises(cp.CausalError, match=message):
            cp.CausalModel.from_tables("rain -> wet", tables | bad)
