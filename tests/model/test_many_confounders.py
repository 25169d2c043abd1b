"""A model whose tables are too large to write out is still a whole model."""

import copy
import pickle

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from scipy.special import expit

import causal_pp as cp
from causal_pp.mechanisms import Regression
from tests.generators.designs import DIFFERENCE, RISK, Population

ROWS = 4000
NAMES = [f"Z{number}" for number in range(30)]
DIAGRAM = f"{{{' '.join(NAMES)}}} -> {{X Y}}; X -> Y"


@pytest.fixture(scope="module")
def population():
    """Thirty dependent confounders of two or three states. The treatment does far more where Z0 is 1."""
    rng, units = np.random.default_rng(0), 50_000
    levels = 0.6 * rng.normal(size=(units, 1)) + 0.8 * rng.normal(size=(units, 30))
    covariates = np.column_stack([np.digitize(levels[:, n], [-0.5, 0.5] if n % 2 else [0]) for n in range(30)])
    score = 0.07 * (covariates - covariates.mean(0)).sum(1)
    first = covariates[:, 0]
    return Population(covariates, expit(score + first - 0.5), expit(score - 1), expit(score - 1 + 1.6 * first))


@pytest.fixture(scope="module")
def rows(population):
    return population.sample(ROWS, np.random.default_rng(1))


@pytest.fixture(scope="module")
def model(rows):
    return cp.fit(DIAGRAM, rows)


def assert_holds(answer, truth, widest):
    """The answer is within 3.5 of its own standard errors of the truth, and does not owe that to a wide interval."""
    width = answer.upper - answer.lower
    assert 0 < width < widest
    assert float(answer) == pytest.approx(truth, abs=0.9 * width)


def test_the_effect_is_right_and_efficient(model, population, rows):
    design = population.design(DIFFERENCE, ROWS)
    assert_holds(model.query(DIFFERENCE), design.truth, widest=1.25 * design.efficient_width)
    assert np.diff(rows.groupby("X")["Y"].mean()).item() > design.truth + 2 * design.efficient_width
    assert model.mechanisms["Y"].startswith("regression")


@pytest.mark.parametrize("state", [0, 1])
def test_a_condition_on_a_covariate_moves_the_others_too(state, model, population):
    truth = population.risks[population.covariates[:, 0] == state, 1].mean()
    assert_holds(model.query(f"P(Y=1 | do(X=1), Z0={state})"), truth, widest=0.1)


def test_the_effect_on_the_treated_weighs_by_the_propensity(model, population):
    truth = np.average(population.risks[:, 0], weights=population.arms[:, 1])
    assert_holds(model.query("P(Y[X=0]=1 | X=1)"), truth, widest=0.09)


def test_answers_obey_the_law_of_total_probability(model):
    within = model.query("P(Y=1 | do(X=1), Z1)", interval=None).value
    assert within @ model.query("P(Z1)", interval=None).value == pytest.approx(model.query(RISK).value, abs=0.002)


def test_a_covariate_can_be_set(model, population):
    score = 0.07 * (population.covariates - population.covariates.mean(0)).sum(1)
    truth = expit(score + 0.07 * (1 - population.covariates[:, 0]) + 0.6).mean()
    assert_holds(model.query("P(Y=1 | do(X=1, Z0=1))"), truth, widest=0.1)


def test_samples_keep_the_dependence_of_the_rows(model, rows):
    drawn = model.sample(20_000)
    assert sorted(drawn) == sorted(rows)
    np.testing.assert_allclose(drawn[rows.columns].mean(), rows.mean(), atol=0.025)
    assert drawn[NAMES].sum(axis=1).std() == pytest.approx(rows[NAMES].sum(axis=1).std(), rel=0.1)


def test_do_the_query_and_the_pyro_program_agree(model):
    risk, treated = float(model.query(RISK)), model.do({"X": 1})
    assert float(treated.query("P(Y=1)", interval=None)) == pytest.approx(risk)
    assert treated.sample(20_000)["Y"].mean() == pytest.approx(risk, abs=0.015)
    pyro.set_rng_seed(0)
    with pyro.plate("rows", 10_000):
        outcomes = pyro.do(model.pyro_model, {"X": torch.tensor(1)})()["Y"]
    assert outcomes.double().mean().item() == pytest.approx(risk, abs=0.02)


def test_log_prob_is_the_fits_likelihood_and_the_programs(model, rows):
    logs = model.log_prob(rows)
    assert logs.sum() == pytest.approx(model.log_likelihood)
    row = {name: torch.tensor(state) for name, state in rows.iloc[0].items()}
    natural = {f"natural({name})": state for name, state in row.items()}
    trace = pyro.poutine.trace(pyro.condition(model.pyro_model, row | natural)).get_trace()
    assert trace.log_prob_sum().item() == pytest.approx(logs[0])


@pytest.mark.parametrize("name", ["Z2", "X", "Y"])
def test_log_prob_sums_out_a_blank_and_an_absent_column(name, model, rows):
    few = rows[:5]
    summed = np.logaddexp(*(model.log_prob(few.assign(**{name: state})) for state in (0, 1)))
    np.testing.assert_allclose(model.log_prob(few.drop(columns=name)), summed)
    blanked = few.assign(**{name: few[name].mask(few.index < 2)})
    np.testing.assert_allclose(model.log_prob(blanked), [*summed[:2], *model.log_prob(few)[2:]])


def test_a_saved_model_and_a_copy_give_the_same_answers(rows, tmp_path):
    model = cp.fit(DIAGRAM, rows[:300])
    copies = pickle.loads(pickle.dumps(model)), copy.deepcopy(model)  # These have still to make their draws.
    model.save(tmp_path / "m")
    for other in (cp.load(tmp_path / "m"), *copies):
        for query in (DIFFERENCE, "P(Y[X=0]=1 | X=1)"):
            pd.testing.assert_frame_equal(other.query(query).to_pandas(), model.query(query).to_pandas(), atol=1e-6)
        pd.testing.assert_frame_equal(other.sample(20), model.sample(20))
        np.testing.assert_allclose(other.log_prob(rows[:20]), model.log_prob(rows[:20]))
        assert (str(other), other.mechanisms) == (str(model), model.mechanisms)


def test_a_regression_on_rows_with_blanks_can_be_pickled(rows):
    few = rows[:300].assign(Z0=rows["Z0"].mask(rows.index < 10))
    model = cp.fit("{Z0 Z1} -> {X Y}; X -> Y", few, mechanisms={"Y": Regression()})
    assert pickle.loads(pickle.dumps(model)).query(RISK).to_dict() == model.query(RISK).to_dict()


def test_blank_cells_are_summed_out(population, rows, rng):
    blanked = rows.assign(Z0=rows["Z0"].mask(rng.random(ROWS) < np.where(rows["Y"], 0.2, 0.02)))
    design = population.design(DIFFERENCE, ROWS)
    assert_holds(cp.fit(DIAGRAM, blanked).query(DIFFERENCE), design.truth, widest=1.4 * design.efficient_width)


@pytest.mark.parametrize(
    "job",
    [
        lambda model: model.table("Y"),
        lambda model: model.to_pgmpy(),
        lambda model: model.query(f"P(Y | {', '.join(NAMES)})"),
    ],
    ids=["table", "pgmpy", "query"],
)
def test_what_needs_a_whole_table_is_refused_with_the_limit(job, model):
    with pytest.raises(cp.TooLargeError, match="limit"):
        job(model)


def test_log_prob_names_the_columns_that_it_cannot_sum_out(rows):
    model = cp.fit(f"{{{' '.join(NAMES)}}} -> Y", rows[:200].apply(np.random.default_rng(0).permutation))
    with pytest.raises(cp.TooLargeError, match="lack values of Z1, Z2"):
        model.log_prob(rows[["Z0", "Y"]][:3])


@pytest.mark.parametrize("prior", [1, {(0,) * 31: {0: 1, 1: 1}}], ids=["every cell", "one context"])
def test_a_prior_on_too_large_a_table_is_refused_with_the_variable(prior, rows):
    with pytest.raises(cp.TooLargeError, match=r"Y'? needs (its )?whole table"):
        cp.fit(DIAGRAM, rows[:200], prior={"Y": prior})


def test_a_regression_in_too_large_a_district_is_refused_with_the_variable(rows):
    diagram = "; ".join(f"{name} <-> Y" for name in NAMES)
    with pytest.raises(cp.TooLargeError, match="mechanism of Y"):
        cp.fit(diagram, rows[:200], mechanisms={"Y": Regression()})
