"""How much of an answer rests on contexts that no row shows.

Identification assumes that every context of the estimand can occur. Here the estimand is read as a
plan that draws each of its values in turn from the data's own conditionals, and the weight that
arrives at a context without rows is added up.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from causal_pp import limits
from causal_pp.answers.cells import Grid, fixed_states
from causal_pp.answers.intervals import Support
from causal_pp.data.labels import Domains
from causal_pp.identification.counterfactual_graph import SUMMED, Symbol
from causal_pp.identification.empirical import Empirical, conditionals, flat_expression
from causal_pp.identification.estimand import Derivation
from causal_pp.identification.expression import Atom, Product, Sides, Sum, Term, fold, variable_of
from causal_pp.identification.identify import Component
from causal_pp.inference.contraction.beam import AnyStep, BeamStep, Gap, unseen_weight
from causal_pp.inference.contraction.sparse import Sparse
from causal_pp.inference.counts import Coded
from causal_pp.inference.errors import listing
from causal_pp.inference.mechanisms.cpd import all_contexts
from causal_pp.inference.network import Network


class DrawingPlan:
    """Collects the steps that draw an estimand's values."""

    def __init__(self, empirical: Empirical) -> None:
        self.empirical = empirical
        self.steps: list[AnyStep] = []
        self._copies = itertools.count()

    def _fresh(self, variables: Sequence[Atom]) -> dict[Atom, Atom]:
        tag = f"#{next(self._copies)}"
        return {atom: Symbol(variable_of(atom), SUMMED, tag) for atom in variables}

    def _add(self, table: Sparse, heads: Sequence[Atom], given: Sequence[Atom]) -> None:
        (values,) = self.empirical.values([table])
        entries = np.flatnonzero(values[:, 0])
        by_variable = table.at(entries, map(variable_of, (*given, *heads)))
        columns = {atom: by_variable[variable_of(atom)] for atom in (*given, *heads)}
        self.steps.append(BeamStep(tuple(heads), tuple(given), columns, values[entries, 0]))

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

    def add_meeting(self, variable: str, other: Symbol) -> None:
        """Draw a variable afresh, and require that some row shows its value beside another."""
        natural = self._fresh([variable])[variable]
        self._add_term(Term((natural,)))
        counts, _ = self.empirical.table((variable, other.variable), 1)
        columns = {natural: counts.columns[variable], other: counts.columns[other.variable]}
        self.steps.append(BeamStep((), (natural, other), columns, np.ones(counts.length)))

    def _add_district(self, component: Component) -> None:
        """Draw the terms of a component's c-factor on their own, since a ratio hides the weight that its sums lose."""
        factor = component.factor
        widest = {term.heads: term for term in sorted(factor.expression.terms(), key=lambda term: term.size)}
        drawn = [variable_of(head) for heads in widest for head in heads]
        given = {atom for term in widest.values() for atom in term.given}
        undrawn = factor.graph.ordered(map(variable_of, given.difference(drawn, component.binding)))
        names = component.binding | self._fresh([*drawn, *undrawn])
        if undrawn:
            self._add_term(Term(undrawn).renamed(names))
        for term in widest.values():
            self._add_term(term.renamed(names))

    def add_component(self, component: Component) -> None:
        """Add an identified component."""
        factor = component.factor
        if not factor.expression.has_ratio:
            self.add_product(flat_expression(component))
            return
        self._add_district(component)
        for conditional in conditionals(factor.graph, factor.members):
            given = [component.binding[name] for name in conditional.context]
            self._add(self.empirical.normalised(conditional), [component.binding[conditional.variable]], given)


def _named(gaps: Sequence[Gap], domains: Domains, copies: Mapping[str, str]) -> tuple[str, ...]:
    """The heaviest gaps, in the user's labels: fewer if they are long."""
    names = {}
    for gap in gaps:
        states = {copies.get(variable_of(atom), variable_of(atom)): state for atom, state in gap.context.items()}
        parts = [f"{name}={domains[name].labels[state]}" for name, state in states.items() if name in domains]
        names[listing(parts, 10)] = len(parts)
    are_long = max(names.values(), default=0) > 5
    return tuple(names)[: limits.CONTEXTS_NAMED // 2 if are_long else limits.CONTEXTS_NAMED]


def own_outcomes(derivation: Derivation) -> list[Symbol]:
    """The outcomes' symbols that stand for nothing else, so that they can range over all states."""
    worlds = derivation.worlds
    if derivation.numerator.graph.impossible:
        return []
    stated = [target for _, target in worlds.outcomes + worlds.conditions]
    others = {parent for node in worlds.nodes for parent in node.parents}
    others.update(symbol for pair in derivation.numerator.graph.equalities for symbol in pair)
    drawn = {node.value for node in derivation.numerator.graph.nodes} - others
    return [target for _, target in worlds.outcomes if stated.count(target) == 1 and target in drawn]


def measure_support(
    derivation: Derivation,
    grid: Grid,
    steps: Sequence[AnyStep],
    network: Network | None = None,
    structural: bool = False,
) -> Support:
    """Run some steps for every cell of a term's treatments and conditions. They may name a `network`'s latents."""
    outcomes = own_outcomes(derivation)
    axes = [symbol for symbol in grid.symbols if symbol not in outcomes]
    shape = [grid.sizes[symbol] for symbol in axes]
    cells = math.prod(shape)
    starts: dict[Any, Coded] = {}
    for symbol, states in zip(axes, all_contexts(shape), strict=True):
        starts[symbol] = (states, grid.sizes[symbol])
    for atom, state in fixed_states(derivation.worlds, grid.domains).items():
        if atom not in outcomes:
            starts[atom] = (np.full(cells, state), len(grid.domains[variable_of(atom)]))
    order = network.parents if network else derivation.diagram.graph.parents
    position = {name: place for place, name in enumerate(order)}

    def last_parent(step: AnyStep) -> int:
        return max((position[variable_of(atom)] for atom in step.given), default=-1)

    unseen, gaps = unseen_weight(sorted(steps, key=last_parent), starts, cells)
    contexts = _named(gaps, grid.domains, network.copies if network else {})
    return Support(grid.spread(unseen.reshape(1, *shape).round(12), axes)[0], contexts, structural)


def support_from_rows(
    derivation: Derivation, grid: Grid, empirical: Empirical, formula: Product | None = None
) -> Support:
    """The support of a term's components, or of another formula for it."""
    plan = DrawingPlan(empirical)
    if formula:
        plan.add_product(formula)
    else:
        for component in derivation.numerator.components:
            plan.add_component(component)
    return measure_support(derivation, grid, plan.steps)
