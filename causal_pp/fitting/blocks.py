"""How each block is fitted: by counting, on a list of its completions, or on the kernel's whole tables."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from causal_pp import defaults, limits
from causal_pp.fitting.structure import Structure
from causal_pp.inference import defaults as engine_defaults
from causal_pp.inference import limits as engine_limits
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import TooLargeError, listing
from causal_pp.inference.learning.search import searched_latents
from causal_pp.inference.learning.settings import Settings
from causal_pp.inference.likelihood.block import Block, Parents, variables_of
from causal_pp.inference.likelihood.completions import completions_per_row
from causal_pp.inference.likelihood.plan import require_feasible
from causal_pp.inference.mechanisms.automatic import Automatic, is_thin_throughout
from causal_pp.inference.mechanisms.family import Family, Hints
from causal_pp.inference.mechanisms.mechanism import Kind, Mechanism, TablePrior
from causal_pp.inference.mechanisms.noisy_or import NoisyOr
from causal_pp.inference.mechanisms.regression import Regression
from causal_pp.inference.mechanisms.table import Table
from causal_pp.problem.hints import hints_for
from causal_pp.problem.problem import Problem


@dataclass(frozen=True, eq=False)
class Blocks:
    """A structure's blocks, by their route, with each variable's mechanism.

    `counted` blocks are one fully observed family each. `enumerated` ones come with the most
    completions that a row may get.
    """

    problem: Problem
    structure: Structure
    settings: Settings
    counted: list[Block] = field(default_factory=list)
    enumerated: dict[Block, int] = field(default_factory=dict)
    tabled: list[Block] = field(default_factory=list)

    def mechanism(self, name: str) -> Mechanism:
        """The user's choice, or else the default."""
        if name in self.problem.mechanisms:
            return self.problem.mechanisms[name]
        if name not in self.problem.domains and not self.structure.parents[name]:
            return Table(defaults.PRIOR_PER_LATENT_STATE)
        return Automatic(in_background=self.is_background(name))

    def is_background(self, name: str) -> bool:
        """Whether it is a dependent covariate of a table too large to write out. Queries average over those."""
        if name not in self.structure.joined:
            return False
        children = self.problem.diagram.graph.children[name]
        return any(self._contexts(child) > defaults.CELLS_WORTH_WRITING_OUT for child in children)

    def _contexts(self, name: str) -> int:
        domains = self.problem.domains
        return math.prod(len(domains[parent]) for parent in self.structure.parents[name] if parent in domains)

    def hints(self, name: str) -> Hints:
        """What a variable's mechanism is told of its parents."""
        hints = hints_for(self.problem.diagram.graph, self.problem.domains, self.structure.parents[name])
        stated = self.mechanism(name).stated_table()
        if stated is None or not stated.any():
            return replace(hints, scored={}) if name in self.structure.joined else hints
        _require_small_tables({name: self.structure.parents[name]}, self.sizes([name, *self.structure.parents[name]]))
        return replace(hints, whole=True)

    def sizes(self, names: Iterable[str]) -> dict[str, int]:
        """Numbers of states, with each latent at the user's cardinality or at the first one tried."""
        domains, settings = self.problem.domains, self.settings
        return {
            name: len(domains[name]) if name in domains else settings.fixed_sizes.get(name, settings.min_states)
            for name in names
        }

    def shown_family(self, block: Block, name: str, with_hints: bool = False) -> Family:
        """A family without its latents, on the rows that show it."""
        parents = [parent for parent in block.parents[name] if parent not in block.hidden]
        hints = hints_for(self.problem.diagram.graph, self.problem.domains, parents) if with_hints else Hints()
        return Family.shown_in(block.rows, parents, name, hints)

    def table_prior(self, block: Block, name: str) -> TablePrior:
        """A variable's mechanism in the kernel's form."""
        mechanism = self.mechanism(name)
        if name in block.hidden:
            stated = mechanism.stated_table()
            if stated is None:  # A latent's own pseudo-counts keep its states in use.
                return TablePrior.stated(Kind.TABLE, np.array(defaults.PRIOR_PER_LATENT_STATE))
            if isinstance(mechanism, Automatic) and mechanism.prior is not None:
                mechanism = Table(np.nan_to_num(mechanism.prior, nan=defaults.PRIOR_PER_LATENT_STATE))
            shown = Family([], np.zeros((1, 1)))
        else:
            shown = self.shown_family(block, name, self._contexts(name) > engine_defaults.FEW_CONTEXTS)
        shape = tuple(1 if v in block.hidden else block.rows.sizes[v] for v in (*block.parents[name], name))
        prior = mechanism.table_prior(shown, shape)
        assert prior is not None
        return prior

    def _prefers_a_regression(self, block: Block, name: str) -> bool:
        if name in block.hidden or not isinstance(self.mechanism(name), Automatic):
            return False
        if block.hidden and self._contexts(name) < defaults.CONTEXTS_FOR_LATENT_REGRESSION:
            return False
        return is_thin_throughout(self.shown_family(block, name))

    def add(self, block: Block, searches_latents: bool) -> None:
        """Choose a block's route. `searches_latents` says that the user asked for a search, which needs the kernel."""
        if not block.unknown:
            self.counted.append(block)
            return
        sizes = self.sizes(variables_of(block.parents))
        no_tables = [name for name in block.parents if isinstance(self.mechanism(name), Regression | NoisyOr)]
        preferred = any(self._prefers_a_regression(block, name) for name in block.parents)
        if no_tables or (preferred and not (searches_latents and block.hidden)):
            ways = completions_per_row(block, sizes)
            most, latent_states = _most_completions(ways), volume(block.hidden, sizes)
            is_possible = float(np.minimum(ways, most).sum()) * latent_states <= engine_limits.COMPLETIONS
            is_cheap = latent_states <= defaults.MOST_ENUMERATED_LATENT_STATES
            is_mostly_exact = np.mean(ways > most) <= defaults.MOST_SAMPLED_ROWS
            has_no_choice = bool(no_tables) or _table_cells(block.parents, sizes) > limits.MODEL_CELLS
            if is_possible and (has_no_choice or (is_cheap and is_mostly_exact)):
                self.enumerated[block] = most
                return
        if no_tables:
            raise TooLargeError(
                f"The mechanism of {listing(no_tables)} needs every combination of {listing(sorted(block.unknown))} "
                f"in each row, and the limit is {engine_limits.COMPLETIONS:,} in all. Use fewer <-> edges or "
                "latent_states, or leave it to the default."
            )
        _require_small_tables(block.parents, sizes)
        cardinalities = {name: size or sizes[name] for name, size in searched_latents(block, self.settings).items()}
        require_feasible(block, cardinalities, engine_limits.USUAL_PASSES)
        self.tabled.append(block)


def _most_completions(ways: Array) -> int:
    """The most completions for one row that keep the whole list within its budget."""
    budget = max(defaults.FEW_COMPLETIONS, defaults.COMPLETIONS_PER_ROW * len(ways))
    most = defaults.FEWEST_SAMPLED_COMPLETIONS
    while most < ways.max() and np.minimum(ways, 2 * most).sum() <= budget:
        most *= 2
    return most


def _table_cells(families: Parents, sizes: Mapping[str, int]) -> int:
    return sum(volume((*parents, name), sizes) for name, parents in families.items())


def _require_small_tables(families: Parents, sizes: Mapping[str, int]) -> None:
    cells = _table_cells(families, sizes)
    if cells > limits.MODEL_CELLS:
        name = max(families, key=lambda name: volume((*families[name], name), sizes))
        raise TooLargeError(
            f"The district of {name} needs whole tables, of {cells:.3g} cells, and the limit is "
            f"{limits.MODEL_CELLS:,}. Its parents are {listing(families[name])}. Give it fewer or coarser parents, "
            "fewer <-> edges, fewer latent_states or no prior, or use cp.plug_in, which stores only the contexts seen."
        )
