import json

import numpy as np
import pytest

import causal_pp as cp
from causal_pp.identification.expression import Term, variable_of
from tests.oracle import random_truth

NAPKIN = "W -> R -> X -> Y; W <-> X; W <-> Y"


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


def random_effect(rng, truth):
    names = rng.permutation(truth.observed).tolist()
    treatments, outcomes, conditions = rng.integers(1, 3), rng.integers(1, 3), rng.integers(0, 3)
    do, y, given = names[:treatments], names[treatments:][:outcomes], names[treatments + outcomes :][:conditions]
    return do, y, given, effect_text(do, y, given)


def effect_text(do, outcomes, given):
    return f"P({', '.join(outcomes)} | {', '.join(['do(' + ', '.join(do) + ')', *given])})"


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


@pytest.mark.parametrize(
    ("diagram", "formula", "criterion"),
    [
        ("Z -> X -> Y; Z -> Y", "Σ_{Z} P(Z) P(Y | X, Z)", "back-door"),
        ("X -> M -> Y; X <-> Y", "Σ_{M} P(M | X) Σ_{X'} P(X') P(Y | X', M)", "front-door"),
        (NAPKIN, "[Σ_{W} P(W) P(X, Y | W, R)] / [Σ_{W} P(W) P(X | W, R)], for any R", None),
    ],
)
def test_textbook_formulas_print_as_in_a_textbook(diagram, formula, criterion):
    estimand = cp.identify(diagram, "P(Y | do(X))")
    assert (estimand.formula, estimand.criterion) == (formula, criterion)
    assert (criterion or "") in str(estimand)


def test_latex_keeps_names_as_text():
    estimand = cp.identify(
        cp.Diagram([("a_b$", "Y"), ("\\input{x}", "a_b$"), ("\\input{x}", "Y")]), 'P(Y | do("a_b$"=1))'
    )
    assert r"\text{a\_b\$}=1" in estimand.latex() and r"\input" not in estimand.latex()
    assert cp.identify(NAPKIN, "P(Y | do(X))").latex().startswith(r"\frac{\sum_{W}")


def test_a_hedge_is_explained_in_the_users_names():
    with pytest.raises(cp.NotIdentifiableError, match=r"hidden causes join drug to cure.*bounds") as caught:
        cp.identify("lot -> drug -> cure; drug <-> cure", "P(cure | do(drug))")
    assert caught.value.hedge == cp.Hedge(("drug", "cure"), ("cure",))


def test_a_long_chain_needs_no_recursion():
    diagram = cp.Diagram(" -> ".join(f"V{n}" for n in range(2001)) + "; V0 <-> V2 <-> V4")
    assert "P(V2000 | V1999)" in cp.identify(diagram, "P(V2000 | do(V0))").formula


def test_the_query_may_be_left_to_the_diagram():
    assert str(cp.identify("X [exposure]; Y [outcome]; X -> Y").query) == "P(Y | do(X))"
    with pytest.raises(cp.CausalError, match="exposure"):
        cp.identify("X -> Y")


@pytest.mark.parametrize(
    "text",
    [
        "P(Y=yes, W | do(X=1, M=low), Z)",
        "E[Y | do(X=-1.5)] / E[Y | do(X=20-29)]",
        'P("a b"="c, d" | do(do))',
        "P(Y[X=1, M=M[X=0]]=1) - P(Y[X=0]=1 | P=E)",
    ],
)
def test_queries_print_as_they_parse(text):
    assert str(cp.Query(text)) == text


def test_axes_are_treatments_conditions_and_outcomes():
    assert list(cp.Query("P(B, A | Z, do(X, W=1, V))").axes) == ["X", "V", "Z", "B", "A"]
    assert list(cp.Query("P(Y[X] | X)").axes) == ["do(X)", "X", "Y"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("P(cancr | do(X))", "Did you mean 'cancer'"),
        ("P(U | do(X))", "latent"),
        ("P(cancer | do(X)", "ends too early"),
        ("P(X | do(X))", "both sets and observes"),
        ("P(cancer | do(X=0, X=1))", "twice"),
        ("E[cancer=1]", "without a value"),
        ("P(cancer[X=cancer[X=0]])", "its own value"),
    ],
)
def test_bad_queries_are_refused(text, message):
    with pytest.raises(cp.CausalError, match=message):
        cp.identify("U [latent]; U -> X -> cancer", text)


def test_reference_effects(reference):
    for case in json.loads((reference / "identification/effects.json").read_text()):
        diagram = cp.Diagram(case["directed"], case["bidirected"], nodes=case["do"] + case["outcome"])
        try:
            verdict = bool(cp.identify(diagram, effect_text(case["do"], case["outcome"], case["given"])))
        except cp.NotIdentifiableError:
            verdict = False
        assert verdict == case["identifiable"], case["name"]
