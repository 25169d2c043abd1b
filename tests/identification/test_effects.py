"""ID and IDC, against brute force."""

import json

import numpy as np
import pytest

import causal_pp as cp
from causal_pp.identification.expression import Term, variable_of
from tests.generators.questions import effect_text, random_effect
from tests.generators.truths import random_truth


def formula_value(product, truth, values):
    """Evaluate a formula by plain recursion on the exact observational distribution."""
    joint, cache = truth.joint(truth.observed), {}

    def margin(atoms, at):
        key = frozenset((variable_of(atom), at[atom]) for atom in atoms)
        if key not in cache:
            cache[key] = joint[tuple(dict(key).get(name, slice(None)) for name in truth.observed)].sum()
        return cache[key]

    def of_factor(factor, at):
        if isinstance(factor, Term):
            return margin(factor.heads + factor.given, at) / margin(factor.given, at)
        cells = np.ndindex(*(truth.size(variable_of(atom)) for atom in factor.over))
        return sum(of_product(factor.body, at | dict(zip(factor.over, cell, strict=True))) for cell in cells)

    def of_product(part, at):
        return np.prod([of_factor(f, at) for f in part.above]) / np.prod([of_factor(f, at) for f in part.below])

    return of_product(product, {atom: values[variable_of(atom)] for atom in product.atoms})


def test_estimands_equal_brute_force_on_random_diagrams():
    rng, identified = np.random.default_rng(0), 0
    for _ in range(500):
        truth = random_truth(
            rng, int(rng.integers(4, 8)), confounders=int(rng.integers(1, 6)), density=0.5, states=(2, 2, 3)
        )
        do, outcomes, given, text = random_effect(rng, truth)
        try:
            estimand = cp.identify(truth.text, text)
        except cp.NotIdentifiableError as error:
            assert set(error.hedge.subforest) < set(error.hedge.forest)
            assert set(error.hedge.forest) - set(error.hedge.subforest) & {*do, *given}
            continue
        identified += 1
        expected, values = (
            truth.effect(outcomes, do, given),
            {v: int(rng.integers(truth.size(v))) for v in truth.observed},
        )
        cell = tuple(values[name] for name in (*do, *given, *outcomes))
        assert formula_value(estimand.derivations[0].expression, truth, values) == pytest.approx(
            expected[cell], abs=1e-9
        )
        counts = truth.exact_counts(10**14)
        answer = cp.plug_in(truth.text, counts, text, weights="count", interval=None)
        if len(counts) == truth.joint(truth.observed).size and counts["count"].min() > 10**6:
            np.testing.assert_allclose(answer.value, expected, atol=1e-7)
    assert 250 < identified < 480


def test_conditional_verdicts_are_those_of_idc():
    def is_identifiable(diagram, *parts):
        try:
            return bool(cp.identify(diagram, effect_text(*parts)))
        except cp.NotIdentifiableError:
            return False

    rng = np.random.default_rng(1)
    for _ in range(300):
        truth = random_truth(rng, 6, confounders=4, density=0.5)
        diagram, (do, outcomes, given, _) = cp.Diagram(truth.text), random_effect(rng, truth)
        acted, seen = list(do), list(given)
        while movable := [z for z in seen if diagram.rule_applies(2, outcomes, z, do=acted, given=set(seen) - {z})]:
            acted.append(seen.pop(seen.index(movable[0])))
        assert is_identifiable(diagram, do, outcomes, given) == is_identifiable(diagram, acted, outcomes + seen, [])


def test_a_hedge_is_explained_in_the_users_names():
    with pytest.raises(cp.NotIdentifiableError, match=r"hidden causes join drug to cure.*bounds") as caught:
        cp.identify("lot -> drug -> cure; drug <-> cure", "P(cure | do(drug))")
    assert caught.value.hedge == cp.Hedge(("drug", "cure"), ("cure",))


def test_a_long_chain_needs_no_recursion():
    diagram = cp.Diagram(" -> ".join(f"V{n}" for n in range(2001)) + "; V0 <-> V2 <-> V4")
    assert "P(V2000 | V1999)" in cp.identify(diagram, "P(V2000 | do(V0))").formula


def test_reference_effects(reference):
    for case in json.loads((reference / "identification/effects.json").read_text()):
        diagram = cp.Diagram(case["directed"], case["bidirected"], nodes=case["do"] + case["outcome"])
        try:
            verdict = bool(cp.identify(diagram, effect_text(case["do"], case["outcome"], case["given"])))
        except cp.NotIdentifiableError:
            verdict = False
        assert verdict == case["identifiable"], case["name"]
