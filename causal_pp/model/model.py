"""`CausalModel`: a complete network, and the checks on every route out of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from causal_pp import limits, tuning
from causal_pp.answers.answer import Answer
from causal_pp.answers.intervals import check_level
from causal_pp.data.dataset import DataOptions, read_rows
from causal_pp.data.labels import Domain, Domains, Label, to_frame
from causal_pp.data.tables import as_array, as_distribution, as_frame, labels_in
from causal_pp.fitting.options import as_seed, require_count
from causal_pp.identification.diagram import Diagram, Names, as_diagram, as_names
from causal_pp.identification.estimand import identify, question_for
from causal_pp.identification.query import Event, Probability, Query
from causal_pp.inference.counts import Array, Counts
from causal_pp.inference.errors import CausalError, TooLargeError, listing, require_choice, suggestion
from causal_pp.inference.network import Network
from causal_pp.model.coupling import COUPLINGS
from causal_pp.model.evaluation import is_deterministic
from causal_pp.model.functions import tabulate_functions
from causal_pp.model.querying import answer_query, under_interventions
from causal_pp.model.record import Diagnostics, FitRecord
from causal_pp.text.display import Displayed, Section
from causal_pp.text.files import FilePath
from causal_pp.text.pictures import Picture

if TYPE_CHECKING:
    from causal_pp.model.twin import TwinNetwork


def sample_size(n: Any, variables: int) -> int:
    """A checked number of rows to draw."""
    if require_count("n", n, 0) * variables > limits.SAMPLED_CELLS:
        raise TooLargeError(
            f"{n:,} rows of {variables} variables are over {limits.SAMPLED_CELLS:,} cells. Draw them in parts."
        )
    return int(n)


@dataclass(frozen=True, eq=False, repr=False)
class CausalModel(Displayed):
    """A causal network with a table for every variable. It never changes: `do` returns another.

    A fitted model is one of many that explain the data, so it answers only what they all agree on.
    A model from `from_tables`, `from_pgmpy`, `read` or `from_functions` is taken as the truth.
    """

    diagram: Diagram
    domains: Domains
    untruncated: Network
    fitted: FitRecord | None = None
    interventions: Mapping[str, Label] = field(default_factory=dict)
    coupling: str | None = None
    _answers: dict[Any, Answer] = field(default_factory=dict, init=False)

    @staticmethod
    def _given(diagram: Diagram, domains: Domains, tables: Mapping[str, Array]) -> CausalModel:
        parents = diagram.full_graph.parents
        return CausalModel(diagram, domains, Network(parents, {v: tables[v][None] for v in parents}, np.ones(1)))

    @staticmethod
    def from_tables(
        diagram: Diagram | str, tables: Mapping[str, Any], states: Mapping[str, Iterable[Any]] | None = None
    ) -> CausalModel:
        """Build a model by hand, with a table for every node, latents included.

        A table is an array with the axes (parents..., variable), the parents in the order of their
        edges, or a dict from the parents' labels to ``{label: probability}``.
        """
        diagram, states = as_diagram(diagram), states or {}
        diagram.require_population()
        if diagram.bidirected:
            a, b = diagram.bidirected[0]
            raise CausalError(
                f"The edge {a} <-> {b} has no table. Name its cause, as in 'U [latent]; U -> {{{a} {b}}}'."
            )
        for name in (name for name in (*tables, *states) if name not in diagram.nodes):
            raise CausalError(f"{name!r} is not in the diagram. {suggestion(name, diagram.nodes)}")
        if absent := [name for name in diagram.nodes if name not in tables]:
            raise CausalError(f"There is no table for {listing(absent)}. Give one for every node.")
        parents = diagram.full_graph.parents
        domains = {
            v: Domain.declared(v, states[v] if v in states else labels_in(v, tables[v], parents[v])) for v in parents
        }
        arrays = {v: as_distribution(v, as_array(v, tables[v], parents[v], domains)) for v in parents}
        return CausalModel._given(diagram, domains, arrays)

    @staticmethod
    def from_functions(
        exogenous: Mapping[str, Any],
        mechanisms: Mapping[str, Callable[..., Any]],
        states: Mapping[str, Iterable[Any]] | None = None,
    ) -> CausalModel:
        """Build a structural model, on which every counterfactual is exact.

        `exogenous` maps names to ``{value: probability}``. A mechanism's parameters name its
        parents. A variable's states are the values that its mechanism can give, or those in `states`.
        """
        return CausalModel._given(*tabulate_functions(exogenous, mechanisms, states or {}))

    @staticmethod
    def from_pgmpy(network: Any, latent: Names | None = None) -> CausalModel:
        """Take a pgmpy network as the truth. `latent` names what is hidden, by default the network's own latents."""
        from causal_pp.formats.networks import from_pgmpy

        return from_pgmpy(network, latent)

    @staticmethod
    def read(path: FilePath, latent: Names | None = None) -> CausalModel:
        """Open a BIF, XMLBIF, XDSL or NET file, which may be gzipped, and take it as the truth."""
        from causal_pp.formats.networks import read_network

        return read_network(path, latent)

    def to_pgmpy(self) -> Any:
        """The model as a pgmpy network. A mixture's member is one more latent root."""
        from causal_pp.formats.networks import to_pgmpy

        self._require_joint(self.diagram.observed)
        return to_pgmpy(self)

    def write(self, path: FilePath) -> None:
        """Export as BIF, XMLBIF, XDSL or NET, by the name's ending. These keep the tables alone."""
        from causal_pp.formats.networks import write_network

        write_network(self.to_pgmpy(), path)

    def save(self, path: FilePath) -> None:
        """Save the whole model in one file, which `cp.load` opens."""
        from causal_pp.formats.saved import save

        save(self, path)

    @cached_property
    def network(self) -> Network:
        """The network under the model's interventions."""
        return self.untruncated.truncated({v: self.domains[v].state(label) for v, label in self.interventions.items()})

    @property
    def states(self) -> dict[str, list[Label]]:
        """Each variable's labels, in the order of the state indices."""
        return {name: list(domain.labels) for name, domain in self.domains.items()}

    @property
    def latent_states(self) -> dict[str, int]:
        """Each latent's cardinality."""
        return {name: size for name, size in self.untruncated.sizes.items() if name in self.diagram.hidden}

    @property
    def _record(self) -> FitRecord:
        if self.fitted is None:
            raise CausalError("This model was given, not fitted, so it has no figures of a fit.")
        return self.fitted

    @property
    def _diagnostics(self) -> Diagnostics:
        return self._record.diagnostics

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of the data under the best member."""
        return self._diagnostics.log_likelihood

    @property
    def bic(self) -> float:
        """The best member's BIC. Lower is better."""
        return self._diagnostics.bic

    @property
    def converged(self) -> bool:
        """Whether the chosen fits, and the search, ended before any limit."""
        return self._diagnostics.converged

    @property
    def trace(self) -> pd.DataFrame:
        """The search over cardinalities, one row for each trial."""
        return self._diagnostics.trace_frame()

    def check_fit(self) -> pd.DataFrame:
        """Whether the model reproduces the observed distribution, one row for each district."""
        return pd.DataFrame([vars(check) for check in self._record.goodness])

    @property
    def assumptions(self) -> list[str]:
        """What `to_scm` added to the diagram and the data."""
        if not self.coupling:
            return []
        latents = ", and that the latents are as fitted" if self.fitted and self.latent_states else ""
        return [
            f"This assumes the {self.coupling} coupling of each variable's "
            f"responses{latents}. No data can confirm that."
        ]

    def _require_names(self, names: Iterable[str]) -> None:
        for name in (name for name in names if name not in self.domains):
            if name in self.diagram.hidden:
                raise CausalError(
                    f"{name!r} is a fitted latent. Its states mean nothing, so it cannot be set or returned."
                )
            raise CausalError(f"{name!r} is not in the model. {suggestion(name, self.domains)}")

    def _require_joint(self, names: Collection[str]) -> None:
        """Refuse a joint distribution that the data do not determine."""
        events = tuple(Event(name) for name in names if name not in self.interventions)
        if self.fitted and self.interventions and events and not self.coupling:
            identify(self.diagram, Query(under_interventions(self, Probability(events))))

    def table(self, variable: str) -> pd.DataFrame:
        """A variable's table, with a row for each value of its parents."""
        self._require_names([variable])
        parents = self.network.parents[variable]
        if self.fitted and self.diagram.hidden.intersection(parents):
            raise CausalError(
                f"The table of {variable!r} depends on fitted latents, so it means nothing alone. Use query."
            )
        table = self.network.tables[variable].mean(0)
        return as_frame(table, [self.domains[parent].index for parent in parents], self.domains[variable].index)

    def query(self, query: str | Query | None = None, interval: float | None = 0.95) -> Answer:
        """Answer a query by exact elimination, with its interval unless `interval` is None.

        Raises
        ------
        NotIdentifiableError
            If the model is fitted and the data do not determine the answer, or if the query is a
            counterfactual that the tables do not determine.
        """
        check_level(interval)
        key = (question_for(self.diagram, query), interval)
        if key not in self._answers:
            if len(self._answers) >= tuning.ANSWERS_KEPT:
                self._answers.clear()
            self._answers[key] = answer_query(self, *key)
        return self._answers[key]

    def do(self, interventions: Mapping[str, Any]) -> CausalModel:
        """The truncated model, in which these variables are held at these labels."""
        if not isinstance(interventions, Mapping):
            raise CausalError(f"do() takes a dict such as {{'X': 1}}, not {interventions!r}.")
        self._require_names(interventions)
        labels = {v: self.domains[v].labels[self.domains[v].state(label)] for v, label in interventions.items()}
        return replace(self, interventions={**self.interventions, **labels})

    def sample(self, n: int, seed: int | None = 0, variables: Names | None = None) -> pd.DataFrame:
        """Draw rows of the observed variables, or of those named."""
        names = self.diagram.observed if variables is None else as_names(variables)
        self._require_names(names)
        self._require_joint(names)
        network = self.network.ancestral(names)
        columns = network.sample(sample_size(n, len(network.parents)), np.random.default_rng(as_seed(seed)))
        return to_frame({name: columns[name] for name in names}, self.domains)

    def log_prob(self, rows: Any, **options: Unpack[DataOptions]) -> Array:
        """The log-probability of each row. Variables without a column, and missing cells, are summed out."""
        counts = read_rows(rows, self.domains, **options)
        self._require_joint(counts.columns)
        held = {
            v: np.full(len(counts), self.domains[v].state(label), np.int16) for v, label in self.interventions.items()
        }
        return self.network.log_prob(Counts(held | dict(counts.columns), counts.sizes, counts.weights))

    @cached_property
    def pyro_model(self) -> Callable[[], dict[str, Any]]:
        """A plain Pyro program that draws one row, with a site for each variable, valued by state index."""
        from causal_pp.model.pyro_program import make_program

        self._require_joint(self.diagram.observed)
        return make_program(self.network)

    def to_scm(self, coupling: str | None = None, latents: str | None = None) -> CausalModel:
        """A structural model, which answers every counterfactual under the assumptions given here.

        Parameters
        ----------
        coupling
            ``"monotone"``: a unit keeps its rank among the states, in their declared order, in every
            world. ``"independent"``: its responses to different values of the parents are independent.
        latents
            ``"as_fitted"``, to accept the fitted latents as the true ones.
        """
        require_choice("coupling", coupling, COUPLINGS)
        require_choice("latents", latents, (None, "as_fitted"))
        if self.fitted and self.latent_states and latents is None:
            raise CausalError(
                f"The latents {listing(self.latent_states)} are one of many choices that fit the data, and "
                "counterfactuals depend on the choice. Pass latents='as_fitted' to assume them, or use cp.bounds."
            )
        for name, domain in self.domains.items():
            if (
                coupling == "monotone"
                and self.untruncated.parents[name]
                and not is_deterministic(self.untruncated.tables[name])
            ):
                domain.require_order("The monotone coupling")
        return replace(self, coupling=coupling)

    def twin(self, query: str | Query) -> TwinNetwork:
        """The twin network of a counterfactual query on a structural model."""
        from causal_pp.model.twin import TwinNetwork

        parents = self.untruncated.parents
        if not self.coupling and (
            self.fitted or not all(is_deterministic(t) for v, t in self.untruncated.tables.items() if parents[v])
        ):
            raise CausalError(
                "Tables do not fix counterfactuals. Call to_scm first, or build the model with from_functions."
            )
        return TwinNetwork(self, Query(query))

    def plot_search(self) -> Picture:
        """A chart of BIC against cardinality."""
        from causal_pp.reports.charts import plot_search

        return plot_search(self._diagnostics)

    def to_dict(self) -> dict[str, Any]:
        """The figures of the fit as plain values, for JSON."""
        figures = {name: value for name, value in vars(self._diagnostics).items() if name != "trace"}
        return figures | {"latent_states": self.latent_states, "districts": list(map(vars, self._record.goodness))}

    def sections(self) -> list[Section]:
        from causal_pp.model.description import describe

        return describe(self)
