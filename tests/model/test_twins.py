"""Twin networks of structural models."""

import numpy as np
import pytest

import causal_pp as cp
from tests.generators.questions import question_text, random_question
from tests.generators.structural import as_model, make_scm, random_scm


def test_twin_networks_equal_abduction_action_and_prediction():
    rng = np.random.default_rng(0)
    for _ in range(300):
        scm = random_scm(rng)
        model, question = as_model(scm), random_question(rng, scm)
        if (expected := scm.probability(*question)) is None:
            with pytest.raises(cp.CausalError, match="probability zero"):
                model.query(question_text(*question))
        else:
            assert float(model.query(question_text(*question))) == pytest.approx(expected, abs=1e-12)


def test_the_named_questions(rng):
    scm = make_scm(rng, [("X", "M"), ("M", "Y"), ("X", "Y")], [], "XMY", noise=7)
    model, p = as_model(scm), scm.probability
    untreated, treated = ([("Y", {"X": x}, 1)] for x in (0, 1))
    expected = {
        cp.queries.ate("X", "Y"): p(treated) - p(untreated),
        cp.queries.ett("X", "Y"): p(treated, [("X", {}, 1)]) - p(untreated, [("X", {}, 1)]),
        cp.queries.pn("X", "Y"): p([("Y", {"X": 0}, 0)], [("X", {}, 1), ("Y", {}, 1)]),
        cp.queries.ps("X", "Y"): p(treated, [("X", {}, 0), ("Y", {}, 0)]),
        cp.queries.pns("X", "Y"): p([*treated, ("Y", {"X": 0}, 0)]),
        cp.queries.nde("X", "Y", "M"): p([("Y", {"X": 1, "M": {"X": 0}}, 1)]) - p(untreated),
        cp.queries.nie("X", "Y", "M", event=1): p([("Y", {"X": 0, "M": {"X": 1}}, 1)]) - p(untreated),
    }
    for query, value in expected.items():
        assert float(model.query(query)) == pytest.approx(value, abs=1e-12)
    fitted = cp.fit(scm.text, scm.exact_counts(total=10**6), weights="count")
    direct = fitted.query(cp.queries.nde("X", "Y", "M"))
    assert direct.lower < expected[cp.queries.nde("X", "Y", "M")] < direct.upper < direct.lower + 0.01


def test_the_twin_network_has_only_the_nodes_that_differ():
    model = cp.CausalModel.from_functions(
        exogenous={"U": {0: 0.3, 1: 0.7}}, mechanisms={"W": lambda U: U, "X": lambda W: W, "Y": lambda X, U: X ^ U}
    )
    assert list(model.twin("P(Y[X=0]=1 | Y=0)").nodes) == ["U", "W", "X", "Y", "Y[X=0]"]
    with pytest.raises(cp.CausalError, match="probability zero"):
        model.twin("P(Y[X=0]=1 | Y=1)").sample(5)
    with pytest.raises(cp.CausalError, match="takes 'V', which is no variable"):
        cp.CausalModel.from_functions({"U": {0: 1.0}}, {"X": lambda V: V})
