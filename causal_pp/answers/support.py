"""How much of an answer rests on contexts that no row shows.

Identification assumes that every context of the estimand can occur. Here the estimand is read as a
recipe that draws each of its values in turn from the data's own conditionals, and the weight that
arrives at a context without rows is added up.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from causal_pp import limits
from causal_pp.answers.cells import Grid, fixed_states
from causal_pp.answers.intervals import Support
from causal_pp.identification.counterfactual_graph import SUMMED, Symbol
from causal_pp.identification.empirical import Empirical, conditionals, flat_expression
from causal_pp.identification.estimand import Derivation
from causal_pp.identification.expression import Atom, Product, Sides, Sum, Term, fold, variable_of
from causal_pp.identification.identify import Component
from causal_pp.inference.contraction.beam import BeamStep, Gap, unseen_weight
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.contraction.sparse import Sparse
from causal_pp.inference.counts import group
from causal_pp.inference.errors import listing
from causal_pp.inference.sweep import needed_for


class DrawingPlan:
    """Collects the steps that draw an estimand's values."""

    def __init__(self, empirical: Empirical) -> None:
        self.empirical = empirical
        self.steps: list[BeamStep] = []
        self._copies = itertools.count()

    def _fresh(self, variables: Sequence[Atom]) -> dict[Atom, Atom]:
        tag = f"#{next(self._copies)}"
        return {atom: Symbol(variable_of(atom), SUMMED, tag) for atom in variables}

    def _add(self, table: Sparse, heads: Sequence[Atom], given: Sequence[Atom]) -> None:
        values = self.empirical.values([table])[0][:, 0]
        rows = np.flatnonzero(values)
        columns = {atom: table.at(rows, [variable_of(atom)])[variable_of(atom)] for atom in (*given, *heads)}
        self.steps.append(BeamStep(tuple(heads), tuple(given), columns, values[rows]))

    def _add_term(self, term: Term) -> None:
        _, table = self.empirical.table(term.variables, len(term.heads))
        self._add(table, term.heads, term.given)

    def _inside_sum(self, total: Sum, body: Sides[list[Term]]) -> list[Term]:
        names = self._fresh(total.over)
        return [term.renamed(names) for terms in body.above for term in terms]

    def add_product(self, product: Product) -> None:
        """Add an expression without ratios. Each sum draws values of its own."""
        for terms in fold(product, lambda term: [term], self._inside_sum).above:
            for term in terms:
                self._add_term(term)

    def add_component(self, component: Component) -> None:
        """Add an identified component."""
        factor = component.factor
        if not factor.expression.has_ratio:
            self.add_product(flat_expression(component))
            return
        # A ratio hides the weight that its two sums lose, so the district is also drawn on its own.
        terms = {term.heads: term for term in sorted(factor.expression.terms(), key=lambda term: term.size)}
        drawn = [variable_of(head) for heads in terms for head in heads]
        outside = {a for term in terms.values() for a in term.given}.difference(drawn, component.binding)
        free = factor.graph.ordered(map(variable_of, outside))
        names = component.binding | self._fresh([*drawn, *free])
        if free:
            self._add_term(Term(free).renamed(names))
        for term in terms.values():
            self._add_term(term.renamed(names))
        for conditional in conditionals(factor.graph, factor.members):
            given = [component.binding[name] for name in conditional.context]
            self._add(self.empirical.normalised(conditional), [component.binding[conditional.variable]], given)


def _has_gaps(step: BeamStep, evidence: Mapping[Any, Any]) -> bool:
    known = [*step.given, *(head for head in step.heads if head in evidence)]
    _, examples = group([step.columns[axis] for axis in known], len(step.probabilities))
    return len(examples) < volume(known, {axis: size for axis, (_, size) in step.columns.items()})


def _relevant(steps: Sequence[BeamStep], evidence: Mapping[Any, Any]) -> list[BeamStep]:
    """The steps that have gaps, with those that lead to them or weigh evidence."""
    gappy = {step for step in steps if _has_gaps(step, evidence)}
    if not gappy:
        return []
    return needed_for([*evidence, *gappy], steps, gives=lambda step: (step, *step.heads), uses=lambda step: step.given)


def _named(gaps: Sequence[Gap], grid: Grid) -> Iterator[str]:
    for gap in gaps:
        states = {variable_of(atom): state for atom, state in gap.context.items()}
        yield listing((f"{v}={grid.domains[v].labels[state]}" for v, state in states.items() if v in grid.domains), 10)


def own_outcomes(derivation: Derivation) -> list[Symbol]:
    """The outcomes' symbols that stand for nothing else, so that they can range over all states."""
    worlds = derivation.worlds
    if derivation.numerator.network.impossible:
        return []
    stated = [target for _, target in worlds.outcomes + worlds.conditions]
    others = {parent for node in worlds.nodes for parent in node.parents}
    others.update(symbol for pair in derivation.numerator.network.equalities for symbol in pair)
    drawn = {node.value for node in derivation.numerator.network.nodes} - others
    return [target for _, target in worlds.outcomes if stated.count(target) == 1 and target in drawn]


def measure_support(derivation: Derivation, grid: Grid, recipe: DrawingPlan, structural: bool = False) -> Support:
    """Run a recipe for every cell of a term's treatments and conditions."""
    outcomes = own_outcomes(derivation)
    axes = [symbol for symbol in grid.symbols if symbol not in outcomes]
    shape = [grid.sizes[symbol] for symbol in axes]
    cells = volume(axes, grid.sizes)
    starts: dict[Any, Any] = dict(zip(axes, zip(np.indices(shape).reshape(-1, cells), shape, strict=True), strict=True))
    for atom, state in fixed_states(derivation.worlds, grid.domains).items():
        if atom not in outcomes:
            starts[atom] = (np.full(cells, state), len(grid.domains[variable_of(atom)]))
    position = derivation.diagram.full_graph.position
    steps = sorted(recipe.steps, key=lambda step: max((position[variable_of(a)] for a in step.given), default=-1))
    unseen, gaps = unseen_weight(_relevant(steps, starts), starts, cells)
    contexts = tuple(
        itertools.islice(
            dict.fromkeys(_named(gaps, grid)), limits.CONTEXTS_NAMED if gaps and len(gaps[0].context) < 6 else 2
        )
    )
    return Support(grid.spread(unseen.reshape(1, *shape).round(12), axes)[0], contexts, structural)


def support_from_rows(
    derivation: Derivation, grid: Grid, empirical: Empirical, formula: Product | None = None
) -> Support:
    """The support of a term's components, or of another formula for it."""
    recipe = DrawingPlan(empirical)
    if formula:
        recipe.add_product(formula)
    for component in () if formula else derivation.numerator.components:
        recipe.add_component(component)
    return measure_support(derivation, grid, recipe)
