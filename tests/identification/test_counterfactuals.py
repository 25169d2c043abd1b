"""Which counterfactuals the observed distribution determines."""

import json

import numpy as np
import pytest

import causal_pp as cp
from tests.generators.questions import question_text, random_question
from tests.generators.structural import random_scm


def test_what_we_call_identifiable_equals_the_truth():
    rng, identified = np.random.default_rng(1), 0
    for _ in range(700):
        scm = random_scm(rng)
        question = random_question(rng, scm)
        if (expected := scm.probability(*question)) is None:
            continue
        try:
            answer = cp.plug_in(scm.text, scm.exact_counts(), question_text(*question), weights="count", interval=None)
        except cp.NotIdentifiableError:
            continue
        identified += 1
        assert float(answer) == pytest.approx(expected, abs=1e-7), (scm.text, question)
        if identified % 6 == 0:
            model = cp.fit(scm.text, scm.exact_counts(total=10**8), weights="count")
            assert float(model.query(question_text(*question))) == pytest.approx(expected, abs=0.005)
    assert identified > 200


def test_a_conflict_between_worlds_is_named(front_door):
    _, _, model = front_door
    with pytest.raises(cp.NotIdentifiableError, match=r"worlds conflict.*bounds.*to_scm") as caught:
        model.query("P(M[X=0]=0 | X=1, M=1)")
    assert caught.value.hedge is None
    assert float(model.query("P(M[X=1]=1 | X=1, M=1)")) == 1
    with pytest.raises(cp.NotIdentifiableError):
        model.query("P(M[X]=1 | X=1, M=1)")


def test_reference_counterfactuals(reference):
    for case in json.loads((reference / "identification/counterfactuals.json").read_text()):
        text = question_text(*([(e["var"], e["do"], e["value"]) for e in case[part]] for part in ("event", "given")))
        diagram, from_observations = (
            cp.Diagram(case["directed"], case["bidirected"]),
            case.get("identifiable_from_observations"),
        )
        if not case["identifiable"] or from_observations is False:
            with pytest.raises(cp.CausalError if case.get("undefined") else cp.NotIdentifiableError):
                cp.identify(diagram, text)
        elif from_observations or "value" in case:
            assert cp.identify(diagram, text).formula.startswith(str(case.get("value", "")))
