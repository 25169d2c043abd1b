"""The syntax of queries, and their axes."""

import pytest

import causal_pp as cp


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
