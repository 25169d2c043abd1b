"""`cross_check`: a model's answer beside those of estimators that share none of its fitting.

The plug-in is the reference, because it assumes nothing beyond the diagram. The model and FiniteID's
evaluator are judged by it, and each sampler by its own exact twin. `checks.gaps` has the tolerances.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from causal_pp import defaults, limits
from causal_pp.answers.answer import Answer, number
from causal_pp.answers.cells import Grid
from causal_pp.answers.intervals import combine_errors
from causal_pp.checks import gaps
from causal_pp.checks.cross_check_result import CrossCheck
from causal_pp.checks.simulation import Distance, OutOfReach, Sampled, Simulation
from causal_pp.estimators.plug_in import answer_from_terms, plug_in_terms
from causal_pp.fitting.goodness import check_districts
from causal_pp.identification.covariates import covariate_pairs
from causal_pp.identification.verdict import estimand_of
from causal_pp.inference.counts import Array, Counts, match
from causal_pp.inference.errors import TooLargeError, listing
from causal_pp.model.model import Model
from causal_pp.model.record import DistrictCheck
from causal_pp.problem.problem import Problem

MODEL = "model"
PYRO = "Pyro samples"
PLUG_IN = "plug-in"
EVALUATOR = "FiniteID evaluator"
SAMPLER = "FiniteID sampler"
DISTANCE = "total variation"
FIT = "test of the fit"

Found = TypeVar("Found")


def _fills_a_few_blanks(rows: Counts, table: Counts) -> bool:
    """Whether some complete rows could be those behind a count table, but for a few blanks in the table."""
    names = list(table.columns)
    known = table.complete(names)
    if table.total != rows.total or rows.total - known.total > defaults.BLANKS_PER_ROOT_OF_ROWS * rows.total**0.5:
        return False
    own, other, bound = match(known.coded(names), len(known), rows.coded(names), len(rows))
    return bool(np.all(np.bincount(own, known.weights, bound) <= np.bincount(other, rows.weights, bound)))


class _Checker:
    """Runs each estimator that is within reach, and collects what disagrees. Arrays have the answer's axes."""

    def __init__(self, model: Model, problem: Problem, answer: Answer, seed: int) -> None:
        self.model = model
        self.problem = problem
        self.study = problem.observational
        self.answer = answer
        self.query = answer.query
        self.seed = seed
        self.derivations = estimand_of(model.diagram, answer.query).derivations
        self.grids = [Grid(answer.query, term, model.domains) for term in answer.query.terms]

        self.values: dict[str, Array] = {MODEL: np.where(answer.unsupported, np.nan, answer.value)}
        self.errors: dict[str, Array] = {}
        if answer.standard_error is not None:
            self.errors[MODEL] = np.where(answer.unsupported, np.nan, answer.standard_error)
        self.skipped: dict[str, str] = {}
        self.faults: list[str] = []
        self.plug_in: Answer | None = None
        self.reference: gaps.Reference | None = None

    def attempt(self, name: str, run: Callable[[], Found]) -> Found | None:
        """What `run` finds, or else None, with the reason noted under an estimator's name."""
        if name != PYRO and self.study.missing_cells:
            self.skipped[name] = "the other estimators need complete rows, and cells are missing"
            return None
        try:
            return run()
        except TooLargeError:
            self.skipped[name] = "its tables would be too large"
        except OutOfReach as reason:
            self.skipped[name] = str(reason)
        return None

    def each_term(self, name: str, run: Callable[[Simulation], Found]) -> list[Found] | None:
        """Attempt something on every term of the query."""
        return self.attempt(name, lambda: [run(simulation) for simulation in self.simulations])

    @cached_property
    def simulations(self) -> list[Simulation]:
        """One for each term. Their seeds differ, so that their Monte Carlo errors are independent."""
        simulations = []
        for place, (derivation, grid) in enumerate(zip(self.derivations, self.grids, strict=True)):
            simulations.append(
                Simulation(derivation, grid, self.model.untruncated, self.study.counts, self.seed ^ place)
            )
        return simulations

    @cached_property
    def variables(self) -> set[str]:
        """Those that the query's terms draw."""
        used: set[str] = set()
        for derivation in self.derivations:
            used.update(node.variable for node in derivation.numerator.graph.nodes)
        return used

    def at(self, where: Array) -> str:
        """Some cells' names, as the end of a clause. It is empty for a single quantity."""
        if not self.answer.axes:
            return ""
        labels = self.answer.cells()
        names = [f"({self.answer.cell_name(labels[place])})" for place in np.flatnonzero(where)]
        return f" at {listing(names, 4)}"

    def leave_out(self, name: str, where: Array, why: str) -> None:
        """Take an estimator out of some cells. The reason keeps the figures that it gave there."""
        if not where.any():
            return
        figures = listing(map(number, self.values[name][where]), 4)
        reason = f"{why}, and it gives {figures}{self.at(where)}"
        self.skipped[name] = f"{self.skipped[name]}; {reason}" if name in self.skipped else reason
        self.blank(name, where)

    def blank(self, name: str, where: Array) -> None:
        """Put NaN in some of an estimator's cells, and drop it if none is left."""
        self.values[name] = np.where(where, np.nan, self.values[name])
        if name in self.errors:
            self.errors[name] = np.where(np.isnan(self.values[name]), np.nan, self.errors[name])
        if np.isnan(self.values[name]).all():
            del self.values[name]
            self.errors.pop(name, None)

    def add_samples(self, name: str, run: Callable[[Simulation], Sampled], twin: str, wanted: Array) -> None:
        """A sampler must match its exact twin in the `wanted` cells, up to its Monte Carlo error."""
        terms = self.each_term(name, run)
        if terms is None:
            return
        values = [term.value for term in terms]
        self.values[name] = np.where(wanted, self.query.combine(values), np.nan)
        errors = [term.error(extra_events=0.5) for term in terms]
        self.errors[name] = np.asarray(combine_errors(self.query, values, errors))

        strays = np.zeros(wanted.shape, dtype=bool)
        if twin in self.values:
            strays = gaps.strays_from(self.values[twin], self.errors.get(twin, 0.0), self.query, terms)
        if strays.any():
            verb = "differ" if name == PYRO else "differs"
            self.faults.append(f"the {name} {verb} from the {twin}{self.at(strays)}")
        if twin in self.values:
            is_rough = gaps.look_different(self.values[name], self.values[twin], self.grids) & ~strays
            self.leave_out(name, is_rough, "too few of its samples bear on the query")
        if name in self.values:
            self.blank(name, ~wanted)
        if name not in self.values:
            self.skipped.setdefault(name, "none of its samples bear on the query")

    def shares_its_noise(self) -> bool:
        """Whether the model was fitted on these rows, so that its errors and the plug-in's go together."""
        if self.model.fitted is None:
            return False
        return all(_fills_a_few_blanks(self.study.counts, table) for table in self.model.fitted.margins.tables.values())

    def add_plug_in(self) -> None:
        """The model must lie within the plug-in's tolerance. On other rows than its own, its noise adds to that."""
        most = limits.CROSS_CHECK_JOIN_ENTRIES
        terms = self.attempt(PLUG_IN, lambda: plug_in_terms(self.problem, self.query, True, self.seed, most))
        if terms is None:
            return
        self.plug_in = answer_from_terms(self.problem, terms, 0.95)
        self.reference = gaps.Reference.of(terms.estimates)
        self.values[PLUG_IN] = np.asarray(self.plug_in.value)

        value = self.values[MODEL]
        factor = gaps.deviations(defaults.CROSS_CHECK_FALSE_ALARMS, value.size)
        sampled = factor * self.errors.get(MODEL, np.zeros(()))
        noise = np.zeros(())
        if self.answer.level:
            stretch = factor / gaps.deviations(1 - self.answer.level, 1)
            noise = stretch * gaps.reach_towards(self.values[PLUG_IN], value, self.answer)
        if self.shares_its_noise():
            tolerance = self.reference.tolerance(value, own_reach=sampled, shared_reach=noise)
        else:
            tolerance = self.reference.tolerance(value, own_reach=np.hypot(sampled, noise))
        gap = self.reference.gap(value)
        apart = gap > tolerance
        if apart.any():
            self.faults.append(
                f"the model differs from the plug-in by up to {number(gap[apart].max())}{self.at(apart)}"
            )
        unsupported = np.asarray(self.plug_in.unsupported) & ~apart
        if unsupported.any():
            unseen = np.asarray(self.plug_in.unseen)[unsupported].max()
            self.leave_out(PLUG_IN, unsupported, f"up to {unseen:.1%} of its weight is on unseen contexts")

    def judge_evaluator(self, terms: Sequence[Array], shares: Sequence[Array], is_thin: Array) -> Array:
        """Compare FiniteID's value with the plug-in's. Returns where its pseudo-rows make it too thin for that."""
        if self.reference is None:
            return is_thin
        value = self.values[EVALUATOR]
        reference = np.asarray(self.reference.sampling.value)
        gap = self.reference.gap(value)
        tolerance = self.reference.tolerance(value)
        pull = gaps.reach_towards(reference, value, gaps.possible_values(self.grids, terms, shares))
        apart = (gap > tolerance + pull) & ~is_thin
        if apart.any() and covariate_pairs(self.model.diagram.graph.ancestral(self.variables)):
            # A missing edge between two covariates is no claim, but FiniteID's tables take it for one.
            self.leave_out(EVALUATOR, apart, "its tables take the covariates to be independent")
        elif apart.any():
            self.faults.append(
                f"the {EVALUATOR} differs from the plug-in by up to {number(gap[apart].max())}{self.at(apart)}"
            )
        # Even a small share is too much where it could be the cause of a gap that stands out from the noise.
        stands_out = (np.minimum(gap, pull) > tolerance / 2) | gaps.look_different(value, reference, self.grids)
        is_pulled = stands_out & (pull > gap / 2) & ~apart & ~np.asarray(self.reference.worst.unsupported)
        return is_thin | is_pulled

    def add_finite_id(self) -> Distance | None:
        """Run FiniteID's evaluator and sampler where its tables are not thin, and measure its distance."""
        shares = self.each_term(EVALUATOR, Simulation.uninformed_share)
        if shares is None:
            self.skipped[SAMPLER] = self.skipped[DISTANCE] = self.skipped[EVALUATOR]
            return None
        share = np.max(shares, axis=0)
        is_thin = np.asarray(share > defaults.MOST_UNSEEN)
        terms = self.each_term(EVALUATOR, Simulation.evaluator)
        if terms is not None:
            self.values[EVALUATOR] = np.asarray(self.query.combine(terms))
            is_thin = np.asarray(self.judge_evaluator(terms, shares, is_thin))
        if is_thin.any():
            most = np.asarray(share)[is_thin].max()
            why = f"its tables are thin, with up to {most:.1%} of the weight on added pseudo-rows"
            if EVALUATOR in self.values:
                self.leave_out(EVALUATOR, is_thin, why)
            else:
                self.skipped[EVALUATOR] = why

        wanted = ~is_thin
        if terms is not None:
            wanted = ~np.isnan(self.values.get(EVALUATOR, np.full(is_thin.shape, np.nan)))
        if not wanted.all():
            self.skipped[SAMPLER] = self.skipped[DISTANCE] = self.skipped[EVALUATOR]
        if wanted.any():
            self.add_samples(SAMPLER, Simulation.sampler, EVALUATOR, wanted)
        distances = self.each_term(DISTANCE, Simulation.total_variation) if wanted.all() else None
        return max(distances) if distances else None

    def district_checks(self) -> Sequence[DistrictCheck]:
        """Whether the model reproduces these rows, for each district. A fit has tested its own rows already."""
        record = self.model.fitted
        counts = self.study.counts
        if record and record.margins.describe(counts):
            return record.goodness
        if not self.variables:
            return ()
        graph = self.model.diagram.graph.ancestral(self.variables)
        network = self.model.untruncated.ancestral(graph.parents)
        fitted_on = record.diagnostics.observations if record else math.inf
        return check_districts(graph, network, lambda _: counts, counts.total, fitted_on)

    def add_misfits(self) -> None:
        """The districts that the query uses and the model does not reproduce are faults."""
        for check in self.attempt(FIT, self.district_checks) or ():
            if check.reproduced is False and self.variables.intersection(check.variables):
                district = listing(check.variables, 5)
                self.faults.append(f"the model does not reproduce {check.worst} in the district {{{district}}}")

    def verdict(self) -> tuple[bool | None, str]:
        """`agrees`, and its reason."""
        if self.faults:
            return False, "; ".join(self.faults)
        if self.plug_in is None:
            return None, self.skipped[PLUG_IN]
        if np.all(self.plug_in.unsupported):
            unseen = np.max(self.plug_in.unseen)
            return None, f"the plug-in has too little support, with up to {unseen:.1%} of its weight on unseen contexts"
        if np.all(self.answer.unsupported):
            return None, "the data do not support the model's own answer"
        is_vague = gaps.is_vague(self.plug_in, self.grids) | gaps.is_vague(self.answer, self.grids)
        if is_vague.all():
            return None, "the model or the plug-in is too uncertain for a comparison"

        numbers = list(self.values.values())
        least = np.fmin.reduce(numbers)
        greatest = np.fmax.reduce(numbers)
        differ = gaps.look_different(least, greatest, self.grids)
        if differ.any():
            gap = number(np.asarray(greatest - least)[differ].max())
            return None, f"the estimators differ by up to {gap}{self.at(differ)}, which sampling noise could explain"
        reason = "their differences are within sampling noise"
        if is_vague.any():
            reason += f". The model or the plug-in is too uncertain to tell{self.at(is_vague)}"
        return True, reason

    def run(self) -> CrossCheck:
        is_supported = ~np.isnan(self.values[MODEL])
        if is_supported.any():
            self.add_samples(PYRO, Simulation.pyro_samples, MODEL, is_supported)
        else:
            self.skipped[PYRO] = "the model has no supported value to compare them with"
        self.add_plug_in()
        distance = self.add_finite_id()
        self.add_misfits()
        agrees, reason = self.verdict()
        return CrossCheck(
            answer=self.answer,
            values=self.values,
            skipped=self.skipped,
            agrees=agrees,
            reason=reason,
            plug_in=self.plug_in,
            total_variation=distance.value if distance else None,
            total_variation_error=distance.error if distance else None,
            errors=self.errors,
        )


def check_answer(model: Model, problem: Problem, answer: Answer, seed: int) -> CrossCheck:
    """Check a model's answer on a problem's rows.

    Parameters
    ----------
    model, answer
        The model, and its answer with a 95% interval.
    problem
        The rows: those that the model was fitted on, or others from the same population.
    seed
        Of the samplers and the plug-in's bootstrap.
    """
    with np.errstate(divide="ignore", invalid="ignore"):  # A ratio may be infinite, and a cell without a number NaN.
        return _Checker(model, problem, answer, seed).run()
