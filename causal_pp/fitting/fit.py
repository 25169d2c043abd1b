"""Complete a diagram into a model of the data."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from causal_pp import limits
from causal_pp.answers.margins import Margins
from causal_pp.data.study import Study
from causal_pp.fitting.draws import LazyPosterior
from causal_pp.fitting.goodness import check_districts
from causal_pp.fitting.options import FitOptions
from causal_pp.fitting.progress import progress_bar, run_jobs
from causal_pp.identification.graph import Graph
from causal_pp.inference import limits as engine_limits
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array, Counts, group
from causal_pp.inference.errors import TooLargeError, listing
from causal_pp.inference.learning.posterior import closed_form
from causal_pp.inference.learning.search import BlockFit, em4ci, search_block, searched_latents
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.likelihood.block import Block, Layout, tied_families
from causal_pp.inference.likelihood.plan import require_feasible
from causal_pp.inference.likelihood.simd.lanes import in_all_lanes
from causal_pp.inference.mechanisms.cpd import DenseCpd
from causal_pp.inference.mechanisms.table import Table, prior_mean
from causal_pp.inference.network import Network
from causal_pp.model.model import Model
from causal_pp.model.record import Diagnostics, FitRecord
from causal_pp.problem.problem import Problem
from causal_pp.text.diagram import Diagram


def _require_small_tables(parents: Mapping[str, tuple[str, ...]], counts: Counts, settings: Settings) -> None:
    sizes = {name: counts.sizes.get(name) or settings.fixed_sizes.get(name, settings.min_states) for name in parents}
    cells = {name: volume((*family, name), sizes) for name, family in parents.items()}
    if sum(cells.values()) > limits.MODEL_CELLS:
        name = max(cells, key=cells.__getitem__)
        raise TooLargeError(
            f"The model's tables would have {sum(cells.values()):,} cells, and the limit is "
            f"{limits.MODEL_CELLS:,}. The largest "
            f"is in the district of {name}, whose parents are {listing(parents[name])}. Give "
            "it fewer or coarser parents, "
            "fewer <-> edges or fewer latent_states, or use cp.plug_in, which stores only the contexts seen."
        )


def _blocks(diagram: Diagram, counts: Counts, settings: Settings) -> list[Block]:
    graph = diagram.full_graph
    needed = graph.ancestors(diagram.observed)
    parents = {name: family for name, family in graph.parents.items() if name in needed}
    _require_small_tables(parents, counts, settings)
    blocks = [Block.gather(families, counts) for families in tied_families(parents, diagram.hidden | counts.incomplete)]
    for block in blocks:
        if block.unknown:
            require_feasible(
                block,
                {v: k or settings.min_states for v, k in searched_latents(block, settings).items()},
                engine_limits.USUAL_PASSES,
            )
    return blocks


def _ceiling(graph: Graph, block: Block) -> float:
    """The log-likelihood of the best distribution with the block's districts. No latent model passes it."""
    rows = block.rows
    if rows.incomplete or len(block.parents) > 40:
        return math.inf
    total = 0.0
    for name, context in graph.effective_parents(block.parents.keys() & graph.parents.keys()).items():
        for scope, sign in (((*context, name), 1), (context, -1)):
            counts = np.bincount(group(rows.coded(scope), len(rows))[0], rows.weights)
            total += sign * float(counts @ np.log(counts))
    return total


def _member_tables(block: Block, found: BlockFit, settings: Settings) -> dict[str, Array]:
    layout = Layout(block, found.best.sizes)
    members = in_all_lanes(found.members) if found.members.shape[1] > 1 else found.members
    tables = {}
    for child in block.parents:
        mechanism = settings.mechanisms[child]
        if mechanism.fixed_table is None:
            unseen = prior_mean(mechanism.pseudo_counts(), layout.sizes[child])
            tables[child] = layout.expand(child, members, unseen)
        else:
            tables[child] = mechanism.fixed_table[None]
    return tables


def _diagnostics(
    method: str, study: Study, fits: Mapping[Block, BlockFit], rest: tuple[float, float], converged: bool
) -> Diagnostics:
    likelihood = rest[0] + sum(found.best.log_likelihood for found in fits.values())
    penalty = rest[1] + sum(found.best.penalty for found in fits.values())
    trace = tuple(
        (listing(name for name in block.parents if name not in block.hidden), trial, trial.sizes == found.best.sizes)
        for block, found in fits.items()
        for trial in found.trace
    )
    converged = converged and all(found.best.converged and found.complete for found in fits.values())
    figures = (int(study.counts.total), likelihood, -2 * likelihood + penalty, converged)
    return Diagnostics(method, *figures, trace, study.missing_cells, study.dropped)


def _closed_forms(blocks: Sequence[Block], settings: Settings) -> tuple[dict[str, Array], tuple[float, float]]:
    """The tables of the families with nothing to sum out, their log-likelihood and their penalty."""
    tables, likelihood, penalty = {}, 0.0, 0.0
    for block in blocks:
        (child,) = block.parents
        tables[child], own = closed_form(block, settings)
        likelihood += own
        if settings.penalty == "tables":
            penalty += settings.mechanisms[child].dimension(tables[child].shape[1:]) * math.log(block.rows.total)
    return tables, (likelihood, penalty)


def _search(
    graph: Graph, blocks: Sequence[Block], settings: Settings, seed: int, search: str, progress: bool | None
) -> dict[Block, BlockFit]:
    seeds = [[seed, number] for number in range(len(blocks))]
    if search == "shared":
        with progress_bar("Fitting", 1, "model", progress) as (_, tick):
            found = em4ci(blocks, settings, seeds, tick)
    else:
        jobs = [(block, settings, own, _ceiling(graph, block)) for block, own in zip(blocks, seeds, strict=True)]
        found = run_jobs(search_block, jobs, "Fitting", progress)
    return dict(zip(blocks, found, strict=True))


def fit_model(problem: Problem, options: FitOptions) -> Model:
    """Complete the problem's diagram into a model of its observational study."""
    diagram, study, seed, progress = problem.diagram, problem.observational, options.seed, options.progress
    usual = {name: Table(is_hidden=name in diagram.hidden) for name in diagram.full_graph.parents}
    settings = options.settings({**usual, **problem.mechanisms}, problem.latent_states)
    blocks = _blocks(diagram, study.counts, settings)
    tables, closed_scores = _closed_forms([block for block in blocks if not block.unknown], settings)
    fits = _search(
        diagram.graph, [block for block in blocks if block.unknown], settings, seed, options.search, progress
    )
    for block, found in fits.items():
        tables |= _member_tables(block, found, settings)
    converged = True
    if options.method == "svi":
        from causal_pp.fitting.svi import refine

        refined = refine(blocks, fits, settings, options)
        tables, fits, converged = tables | refined.tables, refined.fits, refined.converged
    members = max(len(table) for table in tables.values())
    parents = {name: family for name, family in diagram.full_graph.parents.items() if name in tables}
    network = Network(parents, {name: DenseCpd(table) for name, table in tables.items()}, np.full(members, 1 / members))
    rows_of, total = {name: block.rows for block in blocks for name in block.parents}.__getitem__, study.counts.total
    cells = sum(table[0].size for table in tables.values())
    record = FitRecord(
        _diagnostics(options.method, study, fits, closed_scores, converged),
        LazyPosterior({}, [(block, fits.get(block)) for block in blocks], settings, seed, cells, progress),
        partial(Margins.count, diagram.graph, rows_of, total),
        partial(check_districts, diagram.graph, network, rows_of, total),
    )
    return Model(diagram, study.domains, network, record)
