"""A complete model, and the checks on every route out of it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causal_pp.data.labels import Domains, Label, to_frame, with_own_labels
from causal_pp.identification.actions import Hold
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Event, Probability, Query
from causal_pp.identification.verdict import Premises, judge
from causal_pp.inference.counts import Array, Counts
from causal_pp.inference.errors import CausalError, TooLargeError, listing, require_choice, suggestion
from causal_pp.inference.mechanisms.cpd import point_mass
from causal_pp.inference.network import Network
from causal_pp.model.coupling import COUPLINGS
from causal_pp.model.record import FitRecord
from causal_pp.problem.arguments import sample_size
from causal_pp.text.diagram import Diagram


@dataclass(frozen=True, eq=False)
class Model:
    """A network over a diagram's variables and latents, with what `do` and `to_scm` added.

    `domains` has the labels of every variable whose states mean something. `fitted` is None for a
    model that is given as the truth.
    """

    diagram: Diagram
    domains: Domains
    untruncated: Network
    fitted: FitRecord | None = None
    interventions: Mapping[str, Label] = field(default_factory=dict)
    coupling: str | None = None

    @cached_property
    def network(self) -> Network:
        """The network in which each intervention has replaced a mechanism."""
        held = {}
        for name, label in self.interventions.items():
            held[name] = point_mass(self.domains[name].state(label), len(self.domains[name]))
        return self.untruncated.replaced(held)

    @property
    def premises(self) -> Premises:
        """What a verdict may take from this model."""
        network = self.untruncated
        return Premises(
            Graph.directed(network.parents),
            is_function=lambda name: network.cpds[name].is_function,
            true_tables=self.fitted is None,
            coupling=self.coupling,
        )

    @property
    def states(self) -> dict[str, list[Label]]:
        """Each variable's labels, in the order of the state indices."""
        return {name: list(domain.labels) for name, domain in self.domains.items()}

    @property
    def latent_states(self) -> dict[str, int]:
        """Each latent's cardinality. A natural value is a latent where it stands for a hidden cause."""
        siblings, copies = self.diagram.graph.siblings, self.untruncated.copies
        return {
            name: size
            for name, size in self.untruncated.sizes.items()
            if name in self.diagram.hidden or (name in copies and siblings[copies[name]])
        }

    @property
    def joined_covariates(self) -> tuple[str, ...]:
        """The covariates that were given a joint distribution, though the diagram has no edge between them."""
        graph, copies = self.diagram.graph, self.untruncated.copies
        joined: set[str] = set()
        for name, parents in self.untruncated.parents.items():
            if not copies.keys().isdisjoint(parents):
                joined.update(
                    copies.get(other, other) for other in (name, *parents) if other == name or other in copies
                )
        return graph.ordered(name for name in joined if not graph.siblings[name])

    @property
    def has_fitted_latents(self) -> bool:
        """Whether the fit had to choose one of many ways in which hidden causes could act."""
        return self.fitted is not None and bool(self.latent_states or any(self.diagram.graph.siblings.values()))

    @property
    def record(self) -> FitRecord:
        """The record of the fit."""
        if self.fitted is None:
            raise CausalError("This model was given, not fitted, so it has no figures of a fit.")
        return self.fitted

    @property
    def assumptions(self) -> list[str]:
        """What `to_scm` added to the diagram and the data."""
        if not self.coupling:
            return []
        latents = ", and that the latents are as fitted" if self.has_fitted_latents else ""
        return [
            f"This assumes the {self.coupling} coupling of each variable's "
            f"responses{latents}. No data can confirm that."
        ]

    def require_names(self, names: Iterable[str]) -> None:
        """Refuse a name that is unknown, or whose states mean nothing."""
        for name in names:
            if name in self.domains:
                continue
            if name in self.untruncated.parents or name in self.diagram.hidden:
                raise CausalError(
                    f"{name!r} is a fitted latent. Its states mean nothing, so it cannot be set or returned."
                )
            raise CausalError(f"{name!r} is not in the model. {suggestion(name, self.domains)}")

    def _under_interventions(self, term: Probability) -> Probability:
        """A term of the truncated model, as a term of the whole one. The term's own actions win."""
        own = {action.variable for action in term.do}
        holds = {name: Hold(name, str(label)) for name, label in self.interventions.items() if name not in own}

        def placed(event: Event) -> Event:
            if event.variable in holds and not event.world:
                return replace(event, world=(holds[event.variable],))
            return event

        outcomes, conditions = tuple(map(placed, term.outcomes)), tuple(map(placed, term.conditions))
        return Probability(outcomes, conditions, (*holds.values(), *term.do), term.mean)

    def resolve(self, query: Query) -> Query:
        """Check a query's names and labels, and add the model's own interventions."""
        query.require_variables(self.domains, self.diagram.hidden - self.domains.keys())
        query = with_own_labels(query, self.domains)
        return query.map(self._under_interventions) if self.interventions else query

    def require_joint(self, names: Collection[str]) -> None:
        """Refuse a joint distribution under the model's interventions, unless the model determines it."""
        events = tuple(Event(name) for name in names if name not in self.interventions)
        if self.interventions and events:
            joint = Query(self._under_interventions(Probability(events)))
            judge(self.diagram, joint, self.premises).require_number()

    def do(self, interventions: Mapping[str, Any]) -> Model:
        """The model with these variables held at these labels."""
        if not isinstance(interventions, Mapping):
            raise CausalError(f"do() takes a dict such as {{'X': 1}}, not {interventions!r}.")
        self.require_names(interventions)
        labels = {name: self.domains[name].own_label(label) for name, label in interventions.items()}
        return replace(self, interventions={**self.interventions, **labels})

    def coupled(self, coupling: str | None, latents: str | None) -> Model:
        """The structural model under a coupling."""
        require_choice("coupling", coupling, COUPLINGS)
        require_choice("latents", latents, (None, "as_fitted"))
        if self.has_fitted_latents and latents is None:
            raise CausalError(
                f"The latents {listing(self.latent_states or sorted(self.diagram.hidden))} are one of many "
                "choices that fit the data, and "
                "counterfactuals depend on the choice. Pass latents='as_fitted' to assume them, or use cp.bounds."
            )
        if coupling == "monotone":
            holders = {name: copy for copy, name in self.untruncated.copies.items()}
            for name, domain in self.domains.items():
                holder = holders.get(name, name)
                if self.diagram.full_graph.parents[name] and not self.untruncated.cpds[holder].is_function:
                    domain.require_order("The monotone coupling")
        return replace(self, coupling=coupling)

    def sample(self, length: int, seed: int, names: Sequence[str]) -> pd.DataFrame:
        """Rows of these variables, as labels."""
        self.require_names(names)
        self.require_joint(names)
        network = self.network.ancestral(names)
        columns = network.sample(sample_size(length, len(network.parents)), np.random.default_rng(seed))
        return to_frame({name: columns[name] for name in names}, self.domains)

    def log_prob(self, rows: Counts) -> Array:
        """The log-probability of each row. A variable that is set needs no column."""
        self.require_joint(rows.columns)
        columns = {}
        for name, label in self.interventions.items():
            columns[name] = np.full(len(rows), self.domains[name].state(label), np.int16)
        columns |= rows.columns
        try:
            return self.network.log_prob(Counts(columns, rows.sizes, rows.weights))
        except TooLargeError as error:
            unknown = [name for name in self.diagram.observed if name in rows.incomplete or name not in columns]
            if not unknown:
                raise
            raise TooLargeError(
                f"These rows leave too much to sum out: they lack values of {listing(unknown)}. {error}"
            ) from None
