"""The algebra of expressions keeps the studies apart."""

import pytest

from causal_pp.identification.expression import Product, Sum, Term, substitute, sum_out
from causal_pp.identification.printing import LATEX, TEXT, Printer


def chain(first_study, second_study):
    """P(M | X) P(Y | M, X), each term from its own study."""
    return Product((Term(("M",), ("X",), first_study), Term(("Y",), ("M", "X"), second_study)))


def written(product, style=TEXT):
    return Printer(style, ["X", "M", "Y"]).product(product)


def test_a_term_is_observational_by_default():
    assert Term(("Y",)).study == 0


def test_only_terms_of_one_study_cancel():
    observed = Term(("Y",), ("X",))
    in_trial = Term(("Y",), ("X",), study=1)
    assert Product((in_trial,)) / Product((in_trial,)) == Product()
    assert Product((in_trial,)) / Product((observed,)) == Product((in_trial,), (observed,))


@pytest.mark.parametrize("study", [0, 2])
def test_the_chain_rule_keeps_the_study(study):
    assert sum_out(["M"], chain(study, study)) == Product((Term(("Y",), ("X",), study),))


@pytest.mark.parametrize("studies", [(0, 1), (1, 0), (1, 2)])
def test_the_chain_rule_does_not_merge_studies(studies):
    product = chain(*studies)
    assert sum_out(["M"], product) == Product((Sum(("M",), product),))


def test_renaming_keeps_the_study():
    renamed = substitute(sum_out(["M"], chain(0, 1)), {"X": "W"})
    assert list(renamed.terms()) == [Term(("M",), ("W",)), Term(("Y",), ("M", "W"), study=1)]


def test_only_terms_of_one_study_are_joined_in_print():
    assert written(chain(1, 1)) == "P_1(M, Y | X)"
    assert written(chain(0, 1)) == "P(M | X) P_1(Y | M, X)"


def test_latex_lowers_the_whole_number_of_a_study():
    assert written(chain(1, 12), LATEX) == r"P_1(M \mid X)\, P_{12}(Y \mid M, X)"
