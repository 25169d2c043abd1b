"""The plug-in estimator: the estimand, evaluated on the data's own frequencies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from causal_pp import defaults
from causal_pp.answers.answer import Answer
from causal_pp.answers.cells import Grid, equality_factors, fixed_states
from causal_pp.answers.intervals import TermEstimate, assemble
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
from causal_pp.inference.contraction.order import find_order, volume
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


class _PlannedTerm:
    """One term on the tape: its numerator, and what that is divided by."""

    def __init__(self, derivation: Derivation, grid: Grid, empirical: Empirical) -> None:
        self.grid, self.empirical, self.derivation = grid, empirical, derivation
        tape, self.fixed = empirical.tape, fixed_states(derivation.worlds, grid.domains)
        self.outcomes = own_outcomes(derivation)
        # Where the outcomes can range over their states, their total is the mass on seen contexts.
        self.renormalised = len(self.outcomes) == len(derivation.worlds.outcomes)
        ranging = {s: self.fixed[s] for s in self.outcomes if s in self.fixed and self.renormalised}
        empirical.hold({atom: state for atom, state in self.fixed.items() if atom not in ranging})
        joint = self._contract(derivation.numerator, [*grid.symbols, *ranging], derivation.textbook)
        if self.renormalised:
            total = tape.marginal(joint, joint.columns.keys() - self.outcomes)
        else:
            total = self._contract(derivation.denominator, grid.symbols)
        self.targets = [tape.restrict(joint, ranging), total]

    def _contract(self, part: Factorisation, keep: Sequence[Any], formula: Product | None = None) -> Sparse:
        if formula:
            return self.empirical.tape.contract(self.empirical.factors(formula), set(keep))
        factors = [factor for component in part.components for factor in self.empirical.component(component)]
        return self.empirical.tape.contract(factors, set(keep))

    def probabilities(self, values: Sequence[Array]) -> Array:
        """The (lane, *answer) values, from those of the targets."""
        symbols, domains = self.grid.symbols, self.grid.domains
        joint, total = (densify(t, v, symbols) for t, v in zip(self.targets, values, strict=True))
        uniform = 1 / volume((s.variable for s in self.grid.outcomes), {v: len(d) for v, d in domains.items()})
        result = np.where(total > 0, joint / np.where(total > 0, total, 1), uniform).clip(0, 1)
        for factor in equality_factors(self.derivation.numerator.network.equalities, self.fixed, domains):
            result = result * dense.aligned(factor, symbols)
        return self.grid.to_answer(result)


def model_treewidth(diagram: Diagram) -> int:
    """An upper bound on the treewidth of the network with its latents."""
    parents = diagram.full_graph.parents
    return find_order([(), *((*family, v) for v, family in parents.items())], (), dict.fromkeys(parents, 2)).width


def _products(derivation: Derivation) -> list[Product]:
    """The expressions that the plug-in evaluates for one term."""
    parts = derivation.numerator.components + derivation.denominator.components
    return [derivation.textbook] if derivation.textbook else [component.expression for component in parts]


def plug_in_answer(
    problem: Problem, query: Query, level: float | None, seed: int, most_entries: int = engine_limits.JOIN_ENTRIES
) -> PlugInAnswer:
    """The estimand's value on the frequencies of the observational study."""
    diagram, study = problem.diagram, problem.observational
    study.require_complete("The plug-in estimator")
    estimand = estimand_of(diagram, with_own_labels(query, study.domains))
    used = {
        variable_of(atom) for d in estimand.derivations for p in _products(d) for t in p.terms() for atom in t.atoms
    }
    rows = study.counts.distinct(diagram.graph.ordered(used))
    smoothed = used if len(used) <= defaults.MOST_SMOOTHED_VARIABLES else query.variables
    empirical = Empirical(lambda _: rows, smoothed if level else ())
    empirical.tape.most_entries = most_entries
    terms = [_PlannedTerm(d, Grid(estimand.query, d.term, study.domains), empirical) for d in estimand.derivations]
    targets = [target for term in terms for target in term.targets]
    treewidth, hypertree_width = empirical.tape.widths
    values, draws = empirical.values(targets), None
    if level:
        count = affordable_draws(
            defaults.VALUES_IN_PLUG_IN_DRAWS, empirical.tape.entries, defaults.FEWEST_DRAWS, defaults.MOST_PLUG_IN_DRAWS
        )
        draws = empirical.bootstrap(targets, count, np.random.default_rng(seed))
    empirical.hold({})
    estimates = [
        TermEstimate(
            term.grid,
            term.probabilities(values[2 * n : 2 * n + 2])[0],
            term.probabilities(draws[2 * n : 2 * n + 2]) if draws else None,
            support_from_rows(term.derivation, term.grid, empirical, term.derivation.textbook),
            renormalised=True,
        )
        for n, term in enumerate(terms)
    ]
    width = model_treewidth(diagram)
    notes = [
        f"The estimand has treewidth {treewidth} and hypertree width {hypertree_width}. The "
        f"model has treewidth {width}."
    ]
    unseen = max(float(np.max(estimate.support.unseen)) for estimate in estimates)
    if unseen:
        notes.append(f"Renormalised over the seen contexts, which leaves out up to {unseen:.1%} of the weight.")
    answer = assemble(estimates, level, [*notes, *study.notes])
    parts = {field.name: getattr(answer, field.name) for field in fields(answer)}
    return PlugInAnswer(**parts, treewidth=treewidth, hypertree_width=hypertree_width, model_treewidth=width)
