"""The mechanisms that a user can choose, and the one that is chosen by default."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import causal_pp as cp
from causal_pp.mechanisms import NoisyOr, Regression, Table
from tests.generators import families
from tests.generators.designs import RISK, every_combination
from tests.oracle import Truth

CAUSES = ("A", "B", "C")
CONTEXTS = every_combination([2, 2, 3])
# An indicator for each state of a cause but its first.
PRESENT = np.column_stack([CONTEXTS[:, 0], CONTEXTS[:, 1], CONTEXTS[:, 2] == 1, CONTEXTS[:, 2] == 2])


def binary(chance):
    chance = np.asarray(chance, dtype=np.float64)
    return np.stack([1 - chance, chance], axis=-1)


def noisy_or(present, strengths, leak):
    return binary(1 - (1 - leak) * np.prod((1 - np.asarray(strengths)) ** present, axis=1))


OUTCOMES = {
    "table": (Table(), np.random.default_rng(0).dirichlet([3, 3, 3], 12)),
    "regression": (Regression(), softmax(PRESENT @ [[0, 1, -1], [0, -0.8, 0.5], [0, 1, 0], [0, -0.5, 1]], axis=1)),
    "noisy-or": (NoisyOr(), noisy_or(PRESENT, [0.6, 0.3, 0.5, 0.2], leak=0.1)),
}


def three_causes(outcome):
    tables = {"A": binary(0.4), "B": binary(0.5), "C": np.array([0.4, 0.3, 0.3]), "Y": outcome.reshape(2, 2, 3, -1)}
    return Truth(dict.fromkeys(CAUSES, ()) | {"Y": CAUSES}, tables, (), "{A B C} -> Y")


def flat(text):
    return " ".join(str(text).split())


@pytest.mark.parametrize("blanks", [False, True])
@pytest.mark.parametrize("kind", OUTCOMES)
def test_a_mechanism_recovers_a_truth_of_its_own_kind(kind, blanks, rng):
    mechanism, outcome = OUTCOMES[kind]
    truth = three_causes(outcome)
    rows = truth.sample(60_000, rng)
    if blanks:  # They depend on the outcome, so that the complete rows mislead.
        rows["A"] = rows["A"].mask(rng.random(len(rows)) < np.where(rows["Y"] == 1, 0.5, 0.05))
    model = cp.fit(truth.text, rows, mechanisms={"Y": mechanism})
    assert model.mechanisms == dict.fromkeys(CAUSES, "table") | {"Y": kind}
    assert model.converged
    # The thinnest context has 3,600 rows, and so a standard error under 0.009.
    np.testing.assert_allclose(model.table("Y"), outcome, atol=0.03)
    answer, exact = model.query(RISK.replace("X", "A")), truth.effect("Y", "A")[1, 1]
    assert 0.005 < answer.upper - answer.lower < 0.025
    assert answer.value == pytest.approx(exact, abs=answer.upper - answer.lower)


@pytest.mark.parametrize("kind", OUTCOMES)
def test_a_mechanism_may_have_a_latent_parent(kind):
    present = every_combination([2, 2])
    outcome = noisy_or(present, [0.4, 0.7], 0.05) if kind == "noisy-or" else binary(expit(present @ [1.5, 2.5] - 2))
    parents = {"U": (), "X": ("U",), "M": ("X",), "Y": ("M", "U")}
    tables = {"U": binary(0.4), "X": binary([0.15, 0.85]), "M": binary([0.2, 0.8]), "Y": outcome.reshape(2, 2, 2)}
    truth = Truth(parents, tables, ("U",), "U [latent]; U -> {X Y}; X -> M -> Y")
    chosen = {"Y": OUTCOMES[kind][0]}
    model = cp.fit(truth.text, truth.exact_counts(10**6), weights="count", mechanisms=chosen, latent_states=2)
    answer = model.query("P(Y | do(X))")
    assert model.mechanisms["Y"] == kind
    assert np.abs(truth.effect("Y", [], "X") - truth.effect("Y", "X")).max() > 0.1
    np.testing.assert_allclose(answer.value, truth.effect("Y", "X"), atol=0.005)
    assert np.all((answer.upper - answer.lower > 0.001) & (answer.upper - answer.lower < 0.02))


@pytest.mark.parametrize(
    ("kind", "mechanism"), [("regression", Regression(interactions=False)), ("noisy-or", NoisyOr())]
)
def test_a_chosen_form_fills_a_context_without_rows(kind, mechanism):
    _, outcome = OUTCOMES[kind]
    counts = three_causes(outcome).exact_counts(10**7).query("not (A == 1 and B == 1 and C == 2)")
    model = cp.fit("A -> B -> C; A -> C; {A B C} -> Y", counts, weights="count", mechanisms={"Y": mechanism})
    np.testing.assert_allclose(model.table("Y"), outcome, atol=0.003)


def test_a_noisy_or_takes_forty_causes(rng):
    names, strengths = [f"C{number}" for number in range(40)], rng.uniform(0.05, 0.5, 40)
    present = (rng.random((10_000, 40)) < 0.05).astype(int)
    rows = pd.DataFrame(present, columns=names)
    rows["Y"] = (rng.random(len(rows)) < noisy_or(present, strengths, 0.05)[:, 1]).astype(int)
    model = cp.fit(f"{{{' '.join(names)}}} -> Y", rows, mechanisms={"Y": NoisyOr()})
    exact = 1 - 0.95 * (1 - strengths[0]) * np.prod(1 - 0.05 * strengths[1:])
    assert float(model.query("P(Y=1 | do(C0=1))")) == pytest.approx(exact, abs=3.5 * np.sqrt(0.25 / 500))


@pytest.mark.parametrize(
    ("mechanism", "expected"),
    [(None, [0.1, 0.9, 0.9, 0.1]), (Regression(), [0.1, 0.9, 0.9, 0.1]), (Regression(interactions=False), 0.5)],
)
def test_only_an_additive_regression_misses_an_exclusive_or(mechanism, expected):
    tables = {"A": binary(0.5), "B": binary(0.5), "Y": binary([[0.1, 0.9], [0.9, 0.1]])}
    truth = Truth({"A": (), "B": (), "Y": ("A", "B")}, tables, (), "{A B} -> Y")
    chosen = {"Y": mechanism} if mechanism else None
    model = cp.fit(truth.text, truth.exact_counts(10**5), weights="count", mechanisms=chosen)
    np.testing.assert_allclose(model.table("Y")[1], expected, atol=0.005)


def test_the_default_becomes_the_full_table_as_rows_grow(rng):
    names = tuple("ABCDE")
    tables = {name: binary(0.5) for name in names} | {"Y": binary(rng.uniform(0.1, 0.9, [2] * 5))}
    truth = Truth(dict.fromkeys(names, ()) | {"Y": names}, tables, (), "{A B C D E} -> Y")
    assert cp.fit(truth.text, truth.sample(100, rng)).mechanisms["Y"].startswith("regression")
    full = cp.fit(truth.text, truth.exact_counts(10**8), weights="count")
    assert full.mechanisms["Y"] == "table"
    np.testing.assert_allclose(full.table("Y"), tables["Y"].reshape(32, 2), atol=1e-5)


@pytest.mark.parametrize(("prior", "risk"), [(0, 1 / 4), (2, 3 / 8), ([5, 1], 2 / 10)])
def test_a_tables_prior_is_added_to_its_counts(prior, risk):
    rows = pd.DataFrame({"X": [0, 0, 1, 1, 1, 1], "Y": [0, 1, 0, 0, 0, 1]})
    assert float(cp.fit("X -> Y", rows, mechanisms={"Y": Table(prior)}).query(RISK)) == pytest.approx(risk)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mechanisms": {"C": NoisyOr()}}, "two states, and 'C' has 3"),
        ({"mechanisms": {"Y": "regression"}}, "Give cp.mechanisms"),
        ({"mechanisms": {"Y": Regression}}, "Give cp.mechanisms"),
        ({"mechanisms": Regression()}, "must be a dict"),
        ({"mechanisms": {"y": Table()}}, "names 'y'"),
        ({"mechanisms": {"Y": Table([1, 1, 1])}}, "3 numbers, and 'Y' has 2 states"),
        ({"mechanisms": {"Y": Table()}, "prior": {"Y": 1}}, "more than one"),
        ({"mechanisms": {"A": Table()}, "known": {"A": [0.5, 0.5]}}, "more than one"),
    ],
)
def test_a_mechanism_that_does_not_suit_its_variable_is_refused(options, message, rng):
    truth = three_causes(OUTCOMES["noisy-or"][1])
    with pytest.raises(cp.CausalError, match=message):
        cp.fit(truth.text, truth.sample(100, rng), **options)


@pytest.mark.parametrize("prior", [-1, np.nan, np.inf, "flat", [1, -1]])
def test_what_is_no_prior_is_refused(prior):
    with pytest.raises(cp.CausalError, match="pseudo-counts from 0 up"):
        Table(prior)


def test_interactions_are_on_or_off():
    with pytest.raises(cp.CausalError, match="interactions"):
        Regression(interactions="pairs")


def test_a_noisy_or_does_not_guess_which_state_means_absent():
    rows = pd.DataFrame({"X": ["flu", "well"] * 10, "Y": ["no", "yes", "yes", "no"] * 5})
    with pytest.raises(cp.CausalError, match="first state means absent"):
        cp.fit("X -> Y", rows, mechanisms={"Y": NoisyOr()})
    assert cp.fit("X -> Y", rows, mechanisms={"Y": NoisyOr()}, states={"X": ["well", "flu"]}).converged


def test_reports_name_every_mechanism(rng):
    truth = three_causes(OUTCOMES["noisy-or"][1])
    rows = truth.sample(500, rng)
    options = {"mechanisms": {"Y": NoisyOr()}, "known": {"A": [0.6, 0.4]}, "prior": {"B": 2}}
    kinds = {"A": "known table", "B": "table under your prior", "C": "table", "Y": "noisy-or"}
    model = cp.fit(truth.text, rows, **options)
    report = cp.estimate(truth.text, rows, "P(Y=1 | do(C=1))", **options)
    for name, kind in kinds.items():
        for text in (model, report, report.to_html()):
            assert f"{kind} for {name}" in flat(text)
    assert json.loads(json.dumps(model.to_dict()))["mechanisms"] == kinds
    assert json.loads(json.dumps(report.to_dict()))["fit"]["mechanisms"] == kinds


def test_a_front_door_with_many_covariates_needs_no_latent(rng):
    (design,) = families.front_door_with_covariates()
    model = cp.fit(design.diagram, design.simulate(rng), **design.options)
    answer = model.query(design.query)
    assert model.mechanisms["Y"].startswith("regression")
    assert model.trace.empty
    assert float(answer) == pytest.approx(design.truth, abs=3.5 * np.sqrt(design.variance))
    assert 0.7 < (answer.upper - answer.lower) / design.efficient_width < 1.4
    assert list(model.sample(3)) == list(model.diagram.observed)
    with pytest.raises(cp.CausalError, match="as_fitted"):
        model.to_scm("independent")


@pytest.mark.parametrize("edges", ["X -> M -> Y", "X -> M -> Y; X -> Y"])
def test_a_chain_answers_what_the_latent_would_and_no_more(edges, rng):
    names = tuple(f"Z{number}" for number in range(6))
    parents = dict.fromkeys(("U", *names), ()) | {"X": (*names, "U"), "M": ("X",), "Y": (*names, "M", "U")}
    tables = {name: binary(rng.uniform(0.2, 0.8, [2] * len(own))) for name, own in parents.items()}
    truth = Truth(parents, tables, ("U",), f"{edges}; X <-> Y; {{{' '.join(names)}}} -> {{X Y}}")
    model = cp.fit(truth.text, truth.exact_counts(), weights="count")
    assert model.trace.empty
    np.testing.assert_allclose(model.query("P(Y | do(M), X)").value, truth.effect("Y", "M", "X"), atol=1e-5)
    if "X -> Y" in edges:
        with pytest.raises(cp.NotIdentifiableError):
            model.query("P(Y | do(X))")
    else:
        answer = model.query("P(Y | do(X), Z0)")
        np.testing.assert_allclose(answer.value, truth.effect("Y", "X", ["Z0"]), atol=1e-5)
