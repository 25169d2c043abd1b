"""Estimands as text and as LaTeX."""

import pytest

import causal_pp as cp

NAPKIN_DIAGRAM = "W -> R -> X -> Y; W <-> X; W <-> Y"


@pytest.mark.parametrize(
    ("diagram", "formula", "criterion"),
    [
        ("Z -> X -> Y; Z -> Y", "Σ_{Z} P(Z) P(Y | X, Z)", "back-door"),
        ("X -> M -> Y; X <-> Y", "Σ_{M} P(M | X) Σ_{X'} P(X') P(Y | X', M)", "front-door"),
        (NAPKIN_DIAGRAM, "[Σ_{W} P(W) P(X, Y | W, R)] / [Σ_{W} P(W) P(X | W, R)], for any R", None),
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
    assert cp.identify(NAPKIN_DIAGRAM, "P(Y | do(X))").latex().startswith(r"\frac{\sum_{W}")
