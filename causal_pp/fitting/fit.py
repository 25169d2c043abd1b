"""`fit`: complete a diagram into a model of the data."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from causal_pp import limits
from causal_pp.answers.margins import Margins
from causal_pp.data.dataset import DataOptions, Dataset, read_data
from causal_pp.fitting.draws import Posterior
from causal_pp.fitting.goodness import check_districts
from causal_pp.fitting.options import as_seed, make_settings, require_count
from causal_pp.fitting.progress import progress_bar, run_jobs
from causal_pp.identification.diagram import Diagram, as_diagram
from causal_pp.identification.graph import Graph
from causal_pp.inference import defaults as engine_defaults
from causal_pp.inference import limits as engine_limits
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array, Counts, group
from causal_pp.inference.errors import CausalError, TooLargeError, listing, require_choice
from causal_pp.inference.learning.learner import Settings
from causal_pp.inference.learning.posterior import closed_form, prior_mean
from causal_pp.inference.learning.search import PENALTIES, BlockFit, em4ci, search_block, searched_latents
from causal_pp.inference.likelihood.block import Block, Layout, tied_families
from causal_pp.inference.likelihood.plan import require_feasible
from causal_pp.inference.likelihood.simd.lanes import LANES, in_all_lanes
from causal_pp.inference.network import Network
from causal_pp.model.model import CausalModel
from causal_pp.model.record import Diagnostics, FitRecord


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
        unseen = prior_mean(settings.pseudo_counts(child, child in block.hidden), layout.sizes[child])
        tables[child] = (
            settings.known[child][None] if child in settings.known else layout.expand(child, members, unseen)
        )
    return tables


def _diagnostics(
    method: str, dataset: Dataset, fits: Mapping[Block, BlockFit], rest: tuple[float, float], converged: bool
) -> Diagnostics:
    likelihood = rest[0] + sum(found.best.log_likelihood for found in fits.values())
    penalty = rest[1] + sum(found.best.penalty for found in fits.values())
    trace = tuple(
        (listing(name for name in block.parents if name not in block.hidden), trial, trial.sizes == found.best.sizes)
        for block, found in fits.items()
        for trial in found.trace
    )
    converged = converged and all(found.best.converged and found.complete for found in fits.values())
    figures = (int(dataset.counts.total), likelihood, -2 * likelihood + penalty, converged)
    return Diagnostics(method, *figures, trace, dataset.missing_cells, dataset.dropped)


def _closed_forms(blocks: Sequence[Block], settings: Settings) -> tuple[dict[str, Array], tuple[float, float]]:
    """The tables of the families with nothing to sum out, their log-likelihood and their penalty."""
    tables, likelihood, penalty = {}, 0.0, 0.0
    for block in blocks:
        (child,) = block.parents
        tables[child], own = closed_form(block, settings)
        likelihood += own
        if settings.penalty == "tables" and child not in settings.known:
            penalty += tables[child][..., 1:].size * math.log(block.rows.total)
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


def fit(
    diagram: Diagram | str,
    data: Any,
    *,
    seed: int | None = 0,
    method: str = "em",
    latent_states: int | Mapping[str, int] | None = None,
    prior: float | Mapping[str, Any] | None = None,
    known: Mapping[str, Any] | None = None,
    restarts: int = LANES,
    average: bool = True,
    search: str = "district",
    penalty: str = "balanced",
    min_states: int = engine_defaults.USUAL_STATES,
    max_states: int = 64,
    max_iterations: int = 5000,
    guide: Any = None,
    optimizer: Any = None,
    batch_size: int | None = None,
    device: str | None = None,
    progress: bool | None = None,
    **options: Unpack[DataOptions],
) -> CausalModel:
    """Fit a model with latents that explains the data. The same seed gives the same model.

    Parameters
    ----------
    method
        ``"em"``, or ``"svi"`` to go on from EM's search with Pyro's SVI.
    latent_states
        A cardinality for all latents, or for some by name. BIC chooses the rest.
    prior
        Dirichlet pseudo-counts: one number for every cell, or for each named variable a number,
        one number per state, or a whole table. 0 is maximum likelihood.
    known
        Tables to hold fixed, by variable.
    restarts, average
        How many random starts to run, and whether to mix all that fit as well as the best.
    search, penalty, min_states, max_states
        Whether cardinalities are chosen by ``"district"`` or ``"shared"``, what BIC counts
        (``"balanced"``, ``"latents"`` or ``"tables"``), and the range searched.
    max_iterations
        The most steps of one run of EM or SVI.
    guide, optimizer, batch_size
        For SVI: a function from the Pyro model to its guide, such as ``AutoNormal``, a Pyro
        optimiser, and the distinct rows of a district in one step.
    device
        A torch device, such as ``"cuda"``, to use in place of the CPU kernel.
    progress
        Whether long fits show a bar. By default they do on a terminal and in a notebook.
    """
    diagram, seed = as_diagram(diagram), as_seed(seed)
    diagram.require_population()
    require_choice("method", method, ("em", "svi"))
    require_choice("search", search, ("district", "shared"))
    require_choice("penalty", penalty, PENALTIES)
    if method != "svi" and any(option is not None for option in (guide, optimizer, batch_size)):
        raise CausalError("guide=, optimizer= and batch_size= apply only with method='svi'.")
    if device is not None:
        from causal_pp.inference.likelihood.torch_executor import find_device

        find_device(device)
    dataset = read_data(data, diagram.observed, **options)
    settings = make_settings(
        diagram,
        dataset.domains,
        latent_states,
        prior,
        known,
        restarts=require_count("restarts", restarts),
        max_iterations=require_count("max_iterations", max_iterations),
        min_states=min(require_count("min_states", min_states), require_count("max_states", max_states)),
        max_states=max_states,
        penalty=penalty,
        average=average,
        device=device,
    )
    blocks = _blocks(diagram, dataset.counts, settings)
    tables, closed_scores = _closed_forms([block for block in blocks if not block.unknown], settings)
    fits = _search(diagram.graph, [block for block in blocks if block.unknown], settings, seed, search, progress)
    for block, found in fits.items():
        tables |= _member_tables(block, found, settings)
    converged = True
    if method == "svi":
        from causal_pp.fitting.svi import refine

        refined = refine(blocks, fits, settings, seed, guide, optimizer, batch_size, progress)
        tables, fits, converged = tables | refined.tables, refined.fits, refined.converged
    members = max(len(table) for table in tables.values())
    parents = {name: family for name, family in diagram.full_graph.parents.items() if name in tables}
    network = Network(parents, tables, np.full(members, 1 / members))
    rows_of, total = {name: block.rows for block in blocks for name in block.parents}.__getitem__, dataset.counts.total
    cells = sum(table[0].size for table in tables.values())
    record = FitRecord(
        _diagnostics(method, dataset, fits, closed_scores, converged),
        Posterior({}, [(block, fits.get(block)) for block in blocks], settings, seed, cells, progress),
        partial(Margins.count, diagram.graph, rows_of, total),
        partial(check_districts, diagram.graph, network, rows_of, total),
    )
    return CausalModel(diagram, dataset.domains, network, record)
