"""The plug-in estimator: the estimand, evaluated on the data's own frequencies."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from causal_pp import defaults
from causal_pp.answers.answer import Answer
from causal_pp.answers.cells import Grid, equality_factors, fixed_states
from causal_pp.answers.intervals import Support, TermEstimate, assemble
from causal_pp.answers.support import own_outcomes, support_from_rows
from causal_pp.data.labels import with_own_labels
from causal_pp.identification.empirical import Empirical
from causal_pp.identification.estimand import Derivation, Factorisation
from causal_pp.identification.expression import Product, variable_of
from causal_pp.identification.query import Query
from causal_pp.identification.verdict import estimand_of
from causal_pp.inference import limits as engine_limits
from causal_pp.inference.bootstrap import affordable_draws
from causal_pp.inference.contraction import dense
from causal_pp.inference.contraction.order import find_order
from causal_pp.inference.contraction.sparse import Sparse, densify
from causal_pp.inference.counts import Array
from causal_pp.problem.problem import Problem
from causal_pp.text.diagram import Diagram


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PlugInAnswer(Answer):
    """An `Answer`, with upper bounds on the widths that set the cost of each estimator."""

    treewidth: int
    hypertree_width: int
    model_treewidth: int


@dataclass(frozen=True)
class PlugInTerms:
    """The plug-in's estimate of each term of a query, and the widths of the joins that gave them."""

    estimates: Sequence[TermEstimate]
    treewidth: int
    hypertree_width: int


class _PlannedTerm:
    """One term on the tape: its numerator, and the total that this is divided by."""

    def __init__(self, derivation: Derivation, grid: Grid, empirical: Empirical) -> None:
        self.derivation = derivation
        self.grid = grid
        self.empirical = empirical
        self.fixed = fixed_states(derivation.worlds, grid.domains)
        outcomes = own_outcomes(derivation)
        self.is_renormalised = len(outcomes) == len(derivation.worlds.outcomes)
        if self.is_renormalised:
            # The outcomes can range over their states, and their total is the mass on seen contexts.
            stated = {symbol: self.fixed[symbol] for symbol in outcomes if symbol in self.fixed}
            empirical.hold({atom: state for atom, state in self.fixed.items() if atom not in stated})
            joint = self._contract(derivation.numerator, [*grid.symbols, *stated], derivation.textbook)
            self.total = empirical.tape.marginal(joint, joint.columns.keys() - outcomes)
            self.numerator = empirical.tape.restrict(joint, stated)
        else:
            empirical.hold(self.fixed)
            self.numerator = self._contract(derivation.numerator, grid.symbols, derivation.textbook)
            self.total = self._contract(derivation.denominator, grid.symbols)
        empirical.hold({})

    def _contract(self, part: Factorisation, keep: Sequence[Any], formula: Product | None = None) -> Sparse:
        if formula:
            return self.empirical.tape.contract(self.empirical.factors(formula), set(keep))
        factors = []
        for component in part.components:
            factors += self.empirical.component(component)
        return self.empirical.tape.contract(factors, set(keep))

    def probabilities(self, values: Mapping[Sparse, Array]) -> Array:
        """The term's (lane, *answer) values, from the (entry, lane) values of its numerator and total."""
        symbols = self.grid.symbols
        domains = self.grid.domains
        numerator = densify(self.numerator, values[self.numerator], symbols)
        total = densify(self.total, values[self.total], symbols)
        uniform = 1 / math.prod(len(domains[symbol.variable]) for symbol in self.grid.outcomes)
        result = np.where(total > 0, numerator / np.where(total > 0, total, 1), uniform).clip(0, 1)
        for factor in equality_factors(self.derivation.numerator.graph.equalities, self.fixed, domains):
            result = result * dense.aligned(factor, symbols)
        return self.grid.to_answer(result)

    def draws(self, values: Mapping[Sparse, Array], drawn: Mapping[Sparse, Array], rng: np.random.Generator) -> Array:
        """The term's (draw, *answer) values, from the (entry, lane) values on the data and in the bootstrap.

        A pseudo-row can lead to a context that no row shows, such as a mediator's state that never occurred.
        Renormalising would drop that weight, and the doubt with it. So it goes to an extreme at random.
        """
        draws = self.probabilities(drawn)
        if not self.is_renormalised:
            return draws
        axes = [symbol for symbol in self.grid.symbols if symbol not in self.grid.outcomes]
        total = densify(self.total, values[self.total], axes)
        mean_total = densify(self.total, drawn[self.total], axes).mean(0)
        lost = np.maximum(total - mean_total, 0) / np.maximum(total, 1e-300)
        shape = (len(draws), *lost.shape[1:])
        # Half a pseudo-event is a gamma variable of shape 1/2, and either extreme gets one in turn.
        odds = 4 * lost * rng.standard_gamma(0.5, shape)
        shares = self.grid.spread(odds / (1 + odds), axes)
        extremes = self.grid.spread(rng.choice(self.grid.limits, shape), axes)
        return (1 - shares) * draws + shares * extremes

    def support(self) -> Support:
        """The weight that the term's formula puts on contexts without rows."""
        return support_from_rows(self.derivation, self.grid, self.empirical, self.derivation.textbook)


def model_treewidth(diagram: Diagram) -> int:
    """An upper bound on the treewidth of the network with its latents."""
    parents = diagram.full_graph.parents
    families = [(*own, name) for name, own in parents.items()]
    return find_order([(), *families], (), dict.fromkeys(parents, 2)).width


def _variables_used(derivation: Derivation) -> set[str]:
    """The variables in the expressions that the plug-in evaluates for one term."""
    if derivation.textbook:
        products = [derivation.textbook]
    else:
        products = [part.expression for part in derivation.numerator.components + derivation.denominator.components]
    used: set[str] = set()
    for product in products:
        for term in product.terms():
            used.update(map(variable_of, term.atoms))
    return used


def _number_of_draws(entries: int, supports: Sequence[Support]) -> int:
    if all(np.min(support.unseen) > defaults.UNSEEN_THAT_HIDES_NOISE for support in supports):
        return defaults.FEWEST_DRAWS
    return affordable_draws(
        defaults.VALUES_IN_PLUG_IN_DRAWS, entries, defaults.FEWEST_DRAWS, defaults.MOST_PLUG_IN_DRAWS
    )


def plug_in_terms(problem: Problem, query: Query, with_draws: bool, seed: int, most_entries: int) -> PlugInTerms:
    """Each term's value on the frequencies of the observational study, with its support.

    Parameters
    ----------
    problem, query
        The diagram with its rows, which must be complete, and an identifiable query.
    with_draws
        Whether to run the bootstrap, which `identification.frequencies` explains.
    seed
        Of the bootstrap.
    most_entries
        A larger join raises `TooLargeError`.
    """
    study = problem.observational
    study.require_complete("The plug-in estimator")
    estimand = estimand_of(problem.diagram, with_own_labels(query, study.domains))
    used = set().union(*map(_variables_used, estimand.derivations))
    rows = study.counts.distinct(problem.diagram.graph.ordered(used))
    smoothed = used if len(used) <= defaults.MOST_SMOOTHED_VARIABLES else query.variables
    empirical = Empirical(lambda _: rows, smoothed if with_draws else (), query.variables)
    empirical.tape.most_entries = most_entries

    terms = []
    targets = []
    for derivation in estimand.derivations:
        term = _PlannedTerm(derivation, Grid(estimand.query, derivation.term, study.domains), empirical)
        terms.append(term)
        targets += [term.numerator, term.total]
    # Read these first, because measuring the support adds to the tape.
    treewidth, hypertree_width = empirical.tape.widths
    entries = empirical.tape.entries
    supports = [term.support() for term in terms]

    values = dict(zip(targets, empirical.values(targets), strict=True))
    rng = np.random.default_rng(seed)
    drawn = {}
    if with_draws:
        lanes = empirical.bootstrap(targets, _number_of_draws(entries, supports), rng)
        drawn = dict(zip(targets, lanes, strict=True))
    estimates = []
    for term, support in zip(terms, supports, strict=True):
        (value,) = term.probabilities(values)
        draws = term.draws(values, drawn, rng) if with_draws else None
        estimates.append(TermEstimate(term.grid, value, draws, support, renormalised=term.is_renormalised))
    return PlugInTerms(estimates, treewidth, hypertree_width)


def answer_from_terms(problem: Problem, terms: PlugInTerms, level: float | None) -> PlugInAnswer:
    """The plug-in's answer at an interval's `level`, with notes on its cost and on what it leaves out."""
    width = model_treewidth(problem.diagram)
    notes = [
        f"The estimand has treewidth {terms.treewidth} and hypertree width {terms.hypertree_width}. The "
        f"model has treewidth {width}."
    ]
    unseen = max(float(np.max(estimate.support.unseen)) for estimate in terms.estimates)
    if unseen:
        notes.append(f"Renormalised over the seen contexts, which leaves out up to {unseen:.1%} of the weight.")
    answer = assemble(terms.estimates, level, [*notes, *problem.observational.notes])
    parts = {field.name: getattr(answer, field.name) for field in fields(answer)}
    return PlugInAnswer(
        **parts, treewidth=terms.treewidth, hypertree_width=terms.hypertree_width, model_treewidth=width
    )


def plug_in_answer(
    problem: Problem, query: Query, level: float | None, seed: int, most_entries: int = engine_limits.JOIN_ENTRIES
) -> PlugInAnswer:
    """The estimand's value on the frequencies of the observational study.

    Parameters
    ----------
    problem, query, seed, most_entries
        As for `plug_in_terms`.
    level
        The interval's level, or None for no interval.
    """
    return answer_from_terms(problem, plug_in_terms(problem, query, bool(level), seed, most_entries), level)
