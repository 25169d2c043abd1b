"""The test of a diagram's independences, and the answers that its refutations bear on."""

import dataclasses
import itertools
import json

import numpy as np
import pandas as pd
import pytest

import causal_pp as cp
from causal_pp.answers.refutation import Refutation, notes_for
from causal_pp.checks.diagram_check import check_independences
from causal_pp.problem.reading import read_problem
from tests.generators.questions import EFFECT
from tests.generators.truths import random_truth

THIRTY = [f"Z{number}" for number in range(30)]


def coins(rng, names, alike=(), rows=600):
    """Fair coins. Those in `alike` mostly show the same side, and the others are independent."""
    frame = pd.DataFrame(rng.integers(2, size=(rows, len(names))), columns=list(names))
    common = rng.integers(2, size=rows)
    for name in alike:
        frame[name] = frame[name].mask(rng.random(rows) < 0.7, common)
    return frame


def pairs_of(tests):
    return [{test.a, test.b} for test in tests]


def test_true_diagrams_are_seldom_rejected(rng):
    rejected = []
    for rows in [200, 5000] * 40:
        truth = random_truth(rng, 7, states=(2, 3, 4), alpha=0.5)
        rejected.append(cp.check_diagram(truth.text, truth.sample(rows, rng)).passed is False)
    assert np.mean(rejected) < 0.1


def test_a_missing_edge_is_named(front_door):
    _, rows, _ = front_door
    assert list(map(str, cp.check_diagram("X -> M -> Y", rows).rejected)) == ["X ⊥ Y | M"]
    assert list(map(str, cp.check_diagram("X <-> Y <-> M", rows).rejected)) == ["X ⊥ M"]
    assert cp.check_diagram("X -> M -> Y; X <-> Y", rows).passed is None
    assert "data contradict the diagram" in str(cp.estimate("X -> M -> Y", rows, EFFECT))


def test_each_pair_without_an_edge_is_tested_once(rng):
    check = cp.check_diagram("A -> B -> C -> D; E", coins(rng, "ABCDE"), query="P(D | do(B))")
    assert sorted(test.a + test.b for test in check.tests) == ["AC", "AD", "AE", "BD", "BE", "CE", "DE"]
    assert check.exhaustive


@pytest.mark.parametrize(
    ("diagram", "query", "is_exempt"),
    [
        ("{A B} -> {X Y}; X -> Y", None, True),
        ("{A B} -> {X Y}; X -> Y", "P(Y | do(X))", True),
        ("{A B} -> {X Y}; X -> Y", "P(Y | do(A))", False),
        ("{A B} -> {X Y}; X -> Y", "P(Y[B=1] | B=0)", False),
        ("{A B} -> {X Y}; X -> Y; A [exposure]", None, False),
        ("{A B} -> {X Y}; X -> Y; A [exposure]", "P(Y | do(X))", True),
        ("{A B X} -> Y", None, False),
        ("{A B X} -> Y; X [exposure]", None, True),
        ("A -> X -> Y; B -> Y", "P(Y | do(X))", False),
    ],
)
def test_dependent_covariates_are_no_rejection_unless_one_is_a_treatment(rng, diagram, query, is_exempt):
    check = cp.check_diagram(diagram, coins(rng, "ABXY", alike="AB"), query=query)
    assert pairs_of(check.dependent_covariates) == ([{"A", "B"}] if is_exempt else [])
    assert pairs_of(check.rejected) == ([] if is_exempt else [{"A", "B"}])
    assert ("Some covariates are associated" in str(check)) == is_exempt


def test_a_query_must_name_the_diagrams_variables(rng):
    with pytest.raises(cp.CausalError, match="not in the diagram"):
        cp.check_diagram("X -> Y", coins(rng, "XY"), query="P(Y | do(T))")


def test_dependent_covariates_do_not_refute_the_claims_about_their_children(rng):
    check = cp.check_diagram("A -> W; {A B} -> {X Y}; X -> Y", coins(rng, "AWBXY", alike="AB").eval("W = A"))
    assert pairs_of(check.dependent_covariates) == [{"A", "B"}]
    assert not check.rejected


def test_exempt_pairs_use_neither_the_budget_nor_the_level(rng):
    diagram = f"{{{' '.join(THIRTY)}}} -> {{X Y}}; X -> Y; T -> X; Z0 -> W"
    rows = coins(rng, [*THIRTY, *"TXYW"], alike=[*THIRTY, "T"])
    check = check_independences(read_problem(diagram, rows), most=70, query=cp.Query("P(Y | do(T))"))
    assert check.exhaustive
    assert len(check.dependent_covariates) == 70
    assert sum("T" in pair for pair in pairs_of(check.rejected)) == 30
    clearest = check.rejected[0]
    assert clearest.adjusted / clearest.p_value == pytest.approx(len(check.tests))


@pytest.mark.parametrize("query", [None, cp.Query("P(Y | do(X))")])
def test_thirty_covariates_do_not_hide_a_refuted_pair_with_the_outcome(rng, query):
    diagram = f"{{{' '.join(THIRTY)}}} -> W; X -> M -> Y"
    rows = coins(rng, [*THIRTY, *"WXMY"], alike="XY")
    check = check_independences(read_problem(diagram, rows), most=50, query=query)
    assert pairs_of(check.rejected) == [{"X", "Y"}]
    assert len(check.tests) + check.untested == 50
    assert not check.exhaustive


def test_a_distant_pair_with_the_querys_variables_comes_before_nearer_ones(rng):
    names = ["X", *THIRTY, "Y"]
    problem = read_problem(cp.Diagram(list(itertools.pairwise(names))), coins(rng, names, alike="XY"))
    assert not check_independences(problem, most=100).rejected
    assert pairs_of(check_independences(problem, most=100, query=cp.Query("P(Y | do(X))")).rejected) == [{"X", "Y"}]


@pytest.mark.parametrize("first_query", [None, "P(Y | do(X))", "P(Y | do(A))"])
def test_refutations_serve_any_later_query_and_survive_json(rng, first_query):
    diagram = cp.Diagram("{A B} -> {X Y}; X -> Y")
    (refutation,) = cp.check_diagram(diagram, coins(rng, "ABXY", alike="AB"), query=first_query).refutations
    assert Refutation(**json.loads(json.dumps(dataclasses.asdict(refutation)))) == refutation
    assert refutation.bears_on(diagram.graph, cp.Query("P(Y | do(B))"))
    assert not refutation.bears_on(diagram.graph, cp.Query("P(Y | do(X))"))


@pytest.mark.parametrize(
    ("diagram", "variables", "query", "bears"),
    [
        ("X -> M -> Y", "XY", "P(Y | do(X))", True),
        ("X -> M -> Y", "XY", "P(M | do(X))", False),
        ("X -> M -> Y -> D", "MD", "P(Y | do(X))", False),
        ("X -> M -> Y -> D", "MD", "P(Y | do(X), D)", True),
        ("A -> B -> X -> Y", "AX", "P(Y | do(X))", False),
        ("A -> B -> X -> Y", "AX", "P(Y[X=1] | X=0)", True),
        ("A -> B -> X -> Y", "AX", "P(Y | do(X=1)) - P(Y)", True),
        ("A -> B -> X -> Y; A <-> Y", "AX", "P(Y | do(X))", True),
        ("X -> Y; W", "YW", "P(Y | do(X))", True),
        ("X -> Y; A; B", "AB", "P(Y | do(X))", False),
        ("X -> Y -> D; Y <-> D", "YD", "P(Y | do(X))", True),
        ("X -> Y", "X", "P(Y | do(X))", False),
        ("X -> Y", "Y", "P(Y | do(X))", True),
    ],
)
def test_a_refutation_bears_on_the_answers_that_rely_on_it(diagram, variables, query, bears):
    assert Refutation(tuple(variables), "").bears_on(cp.Diagram(diagram).graph, cp.Query(query)) == bears


def test_notes_are_few_and_relevant():
    graph = cp.Diagram("A -> B -> C -> D -> E").graph
    refutations = [Refutation(tuple(pair), pair) for pair in ("CE", "AC", "AD", "BD")]
    assert notes_for(refutations, graph, cp.Query("P(B | do(A))")) == []
    first, second, meaning = notes_for(refutations, graph, cp.Query("P(D | do(A))"))
    assert (first, second) == ("AC", "AD")
    assert "3 claims" in meaning
