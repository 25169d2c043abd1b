"""Complete a diagram into a model of the data."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from causal_pp import defaults
from causal_pp.answers.margins import Margins
from causal_pp.answers.refutation import Refutation
from causal_pp.fitting.blocks import Blocks
from causal_pp.fitting.draws import LazyPosterior
from causal_pp.fitting.goodness import check_districts
from causal_pp.fitting.options import FitOptions
from causal_pp.fitting.parts import CountedPart, EnumeratedPart, FittedPart, TabledPart
from causal_pp.fitting.progress import progress_bar, run_jobs
from causal_pp.fitting.structure import choose_structure
from causal_pp.identification.graph import Graph
from causal_pp.inference.counts import Array, group
from causal_pp.inference.errors import listing
from causal_pp.inference.learning.search import em4ci, search_block
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.likelihood.block import Block, tied_families
from causal_pp.model.model import Model
from causal_pp.model.record import Diagnostics, FitRecord, effective_dimension
from causal_pp.problem.problem import Problem


def _ceiling(graph: Graph, block: Block) -> float:
    """The log-likelihood of the best distribution with the block's districts. No latent model passes it."""
    rows = block.rows
    if rows.incomplete or len(block.parents) > defaults.MOST_FAMILIES_WITH_A_CEILING:
        return math.inf

    def sum_of_n_log_n(scope: Sequence[str]) -> float:
        numbers, _ = group(rows.coded(scope), len(rows))
        counts = np.bincount(numbers, rows.weights)
        return float(counts @ np.log(counts))

    contexts = graph.effective_parents(block.parents.keys() & graph.parents.keys())
    return sum(sum_of_n_log_n((*context, name)) - sum_of_n_log_n(context) for name, context in contexts.items())


def _search(graph: Graph, blocks: Sequence[Block], settings: Settings, options: FitOptions) -> list[TabledPart]:
    """Fit the blocks that run on the kernel."""
    seeds = [[options.seed, number] for number in range(len(blocks))]
    if options.search == "shared":
        with progress_bar("Fitting", 1, "model", options.progress) as (_, tick):
            fits = em4ci(blocks, settings, seeds, tick)
    else:
        jobs = [(block, settings, seed, _ceiling(graph, block)) for block, seed in zip(blocks, seeds, strict=True)]
        fits = run_jobs(search_block, jobs, "Fitting", options.progress)
    return [TabledPart.of(block, fit, settings) for block, fit in zip(blocks, fits, strict=True)]


def _diagnostics(problem: Problem, parts: Sequence[FittedPart], method: str) -> Diagnostics:
    study, graph = problem.observational, problem.diagram.graph
    likelihood = sum(part.log_likelihood for part in parts)
    bic, penalty = -2 * likelihood, math.log(study.counts.total)
    for part in parts:
        dimension = effective_dimension(graph, part.block.parents, study.counts.sizes, part.dimension)
        bic += dimension * penalty
        if dimension == part.dimension:
            bic -= sum(fit.bic_saving(penalty) for fit in part.fits)
    trace = []
    for part in parts:
        district = listing(name for name in part.block.parents if name not in part.block.hidden)
        trace += [(district, rung, is_chosen) for rung, is_chosen in part.trace]
    kinds = {name: kind for part in parts for name, kind in part.kinds.items()}
    return Diagnostics(
        method=method,
        observations=int(study.counts.total),
        log_likelihood=likelihood,
        bic=bic,
        search_score=-2 * likelihood + sum(part.penalty for part in parts),
        converged=all(part.converged for part in parts),
        trace=tuple(trace),
        missing_cells=study.missing_cells,
        dropped=study.dropped,
        mechanisms={name: kinds[name] for name in problem.diagram.observed},
    )


def _stated_contexts(problem: Problem) -> dict[str, Array]:
    """For each variable with a prior of the user's, which of its contexts that covers."""
    covered = {}
    for name in problem.domains.keys() & problem.mechanisms.keys():
        stated = problem.mechanisms[name].stated_table()
        if stated is not None and stated.any():
            covered[name] = np.asarray(np.atleast_1d(stated).any(-1))
    return covered


def fit_model(problem: Problem, options: FitOptions, test_diagram: Callable[[], Sequence[Refutation]] = tuple) -> Model:
    """Complete the problem's diagram into a model of its observational study.

    `test_diagram` is called when an answer first needs to know what the data refute.
    """
    diagram, rows = problem.diagram, problem.observational.counts
    is_published = options.search == "shared"
    structure = choose_structure(problem, rows, not is_published, not options.searches_latents)
    blocks = Blocks(problem, structure, options.settings(problem.latent_states))
    for families in tied_families(structure.parents, diagram.hidden | rows.incomplete):
        blocks.add(Block.gather(families, rows), options.searches_latents)
    priors = {name: blocks.table_prior(block, name) for block in blocks.tabled for name in block.parents}
    settings = replace(blocks.settings, priors=priors)
    jobs = [(block, blocks, [options.seed, number, 3]) for number, block in enumerate(blocks.enumerated)]
    parts: list[FittedPart] = [CountedPart.of(block, blocks) for block in blocks.counted]
    parts += run_jobs(EnumeratedPart.of, jobs, "Fitting", options.progress) if jobs else []
    parts += _search(diagram.graph, blocks.tabled, settings, options)
    if options.method == "svi":
        from causal_pp.fitting.svi import refine

        parts = refine(parts, blocks, settings, options)
    network = structure.network({name: cpd for part in parts for name, cpd in part.cpds.items()})
    rows_of = {name: part.block.rows for part in parts for name in part.block.parents}.__getitem__
    shown = {name: tuple(p for p in structure.parents[name] if p in problem.domains) for name in diagram.observed}
    record = FitRecord(
        _diagnostics(problem, parts, options.method),
        LazyPosterior({}, parts, network, structure.copies, settings, options.seed, options.progress),
        _stated_contexts(problem),
        partial(Margins.count, diagram.graph, shown, rows_of, rows.total),
        partial(check_districts, diagram.graph, network, rows_of, rows.total),
        test_diagram,
    )
    return Model(diagram, problem.domains, network, record)
