"""`cp.CausalModel` and `cp.load`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Unpack

import pandas as pd

from causal_pp import tuning
from causal_pp.answers.answer import Answer
from causal_pp.data.labels import Label
from causal_pp.data.reading import DataOptions, read_rows
from causal_pp.formats import saved
from causal_pp.identification.diagram import Names, as_names
from causal_pp.identification.query import Query
from causal_pp.inference.counts import Array
from causal_pp.model.functions import tabulate_functions
from causal_pp.model.given import given_model, model_from_tables
from causal_pp.model.model import Model
from causal_pp.model.querying import answer_query, table_of
from causal_pp.model.twin import TwinNetwork
from causal_pp.problem.arguments import as_seed, check_level
from causal_pp.problem.question import question_for
from causal_pp.reports.description import describe, fit_figures
from causal_pp.reports.search_chart import plot_search
from causal_pp.text.diagram import Diagram, as_diagram
from causal_pp.text.display import Displayed, Section
from causal_pp.text.files import FilePath
from causal_pp.text.pictures import Picture


class CausalModel(Displayed):
    """A causal network with a table for every variable. It never changes: `do` returns another.

    A fitted model is one of many that explain the data, so it answers only what they all agree on.
    A model from `from_tables`, `from_pgmpy`, `read` or `from_functions` is taken as the truth.
    """

    def __init__(self, core: Model) -> None:
        self.core = core
        self._answers: dict[tuple[Query, float | None], Answer] = {}

    @staticmethod
    def from_tables(
        diagram: Diagram | str, tables: Mapping[str, Any], states: Mapping[str, Iterable[Any]] | None = None
    ) -> CausalModel:
        """Build a model by hand.

        Parameters
        ----------
        diagram
            A diagram without ``<->`` edges. Latents must be declared by name.
        tables
            One for every node. A table is an array with the axes (parents..., variable), the parents
            in the order of their edges, or a dict from the parents' labels to ``{label: probability}``.
        states
            Labels in order, for variables whose tables do not show them.
        """
        return CausalModel(model_from_tables(as_diagram(diagram), tables, states or {}))

    @staticmethod
    def from_functions(
        exogenous: Mapping[str, Any],
        mechanisms: Mapping[str, Callable[..., Any]],
        states: Mapping[str, Iterable[Any]] | None = None,
    ) -> CausalModel:
        """Build a structural model, on which every counterfactual is exact.

        Parameters
        ----------
        exogenous
            ``{value: probability}`` for each source of noise.
        mechanisms
            A function for each other variable. Its parameters name the variable's parents.
        states
            Labels in order. By default, a variable's states are the values that its function can give.
        """
        return CausalModel(given_model(*tabulate_functions(exogenous, mechanisms, states or {})))

    @staticmethod
    def from_pgmpy(network: Any, latent: Names | None = None) -> CausalModel:
        """Take a pgmpy network as the truth.

        Parameters
        ----------
        network
            A `DiscreteBayesianNetwork` with a table for every node.
        latent
            What is hidden. By default, the network's own latents.
        """
        from causal_pp.formats.networks import from_pgmpy

        return CausalModel(from_pgmpy(network, latent))

    @staticmethod
    def read(path: FilePath, latent: Names | None = None) -> CausalModel:
        """Open a network file, and take it as the truth.

        Parameters
        ----------
        path
            A BIF, XMLBIF, XDSL or NET file, which may be gzipped.
        latent
            What is hidden, which these formats do not record.
        """
        from causal_pp.formats.networks import read_network

        return CausalModel(read_network(path, latent))

    def to_pgmpy(self) -> Any:
        """The model as a pgmpy network. A mixture's member is one more latent root."""
        from causal_pp.formats.networks import to_pgmpy

        return to_pgmpy(self.core)

    def write(self, path: FilePath) -> None:
        """Export the tables alone.

        Parameters
        ----------
        path
            Its ending chooses BIF, XMLBIF, XDSL or NET.
        """
        from causal_pp.formats.networks import write_network

        write_network(self.to_pgmpy(), path)

    def save(self, path: FilePath) -> None:
        """Save the whole model, for `cp.load` to open.

        Parameters
        ----------
        path
            The file to write. A failure leaves what was there.
        """
        saved.save(self.core, path)

    @property
    def diagram(self) -> Diagram:
        """The diagram that the model follows."""
        return self.core.diagram

    @property
    def interventions(self) -> Mapping[str, Label]:
        """The labels at which `do` holds variables."""
        return self.core.interventions

    @property
    def states(self) -> dict[str, list[Label]]:
        """Each variable's labels, in the order of the state indices."""
        return self.core.states

    @property
    def latent_states(self) -> dict[str, int]:
        """Each latent's cardinality."""
        return self.core.latent_states

    @property
    def assumptions(self) -> list[str]:
        """What `to_scm` added to the diagram and the data."""
        return self.core.assumptions

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of the data under the best member."""
        return self.core.record.diagnostics.log_likelihood

    @property
    def bic(self) -> float:
        """-2 log-likelihood + log n for each free parameter. Of diagrams on the same rows, the lowest is best.

        A regression is scored by its main effects alone, if that is better.
        """
        return self.core.record.diagnostics.bic

    @property
    def search_score(self) -> float:
        """What the search over cardinalities minimised, with its own `penalty`. It does not compare diagrams."""
        return self.core.record.diagnostics.search_score

    @property
    def mechanisms(self) -> dict[str, str]:
        """The kind of mechanism that each observed variable got."""
        return {name: str(kind) for name, kind in self.core.record.diagnostics.mechanisms.items()}

    @property
    def converged(self) -> bool:
        """Whether the chosen fits, and the search, ended before any limit."""
        return self.core.record.diagnostics.converged

    @property
    def trace(self) -> pd.DataFrame:
        """The search over cardinalities, one row for each trial."""
        return self.core.record.diagnostics.trace_frame()

    def check_fit(self) -> pd.DataFrame:
        """Whether the model reproduces the observed distribution, one row for each district."""
        return pd.DataFrame([vars(check) for check in self.core.record.goodness])

    def table(self, variable: str) -> pd.DataFrame:
        """A table, with a row for each value of the parents.

        Parameters
        ----------
        variable
            One that has no fitted latent among its parents.
        """
        return table_of(self.core, variable)

    def query(self, query: str | Query | None = None, interval: float | None = 0.95) -> Answer:
        """Answer a query by exact elimination.

        Parameters
        ----------
        query
            Text such as ``"P(Y | do(X))"``. By default, the effect of the diagram's exposure on its outcome.
        interval
            The interval's level, or None for no interval.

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
            self._answers[key] = answer_query(self.core, *key)
        return self._answers[key]

    def do(self, interventions: Mapping[str, Any]) -> CausalModel:
        """The truncated model.

        Parameters
        ----------
        interventions
            The label at which to hold each variable.
        """
        return CausalModel(self.core.do(interventions))

    def sample(self, n: int, seed: int | None = 0, variables: Names | None = None) -> pd.DataFrame:
        """Draw rows.

        Parameters
        ----------
        n
            How many.
        seed
            The same seed gives the same rows. None takes a fresh one.
        variables
            The columns to draw. By default, all observed variables.
        """
        names = self.diagram.observed if variables is None else as_names(variables)
        return self.core.sample(n, as_seed(seed), names)

    def log_prob(self, rows: Any, **options: Unpack[DataOptions]) -> Array:
        """The log-probability of each row.

        Parameters
        ----------
        rows
            A frame or a file. Variables without a column, and missing cells, are summed out.
        """
        return self.core.log_prob(read_rows(rows, self.core.domains, **options))

    @cached_property
    def pyro_model(self) -> Callable[[], dict[str, Any]]:
        """A plain Pyro program that draws one row, with a site for each variable, valued by state index."""
        from causal_pp.model.pyro_program import make_program

        self.core.require_joint(self.diagram.observed)
        return make_program(self.core.network)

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
        return CausalModel(self.core.coupled(coupling, latents))

    def twin(self, query: str | Query) -> TwinNetwork:
        """The twin network of a structural model.

        Parameters
        ----------
        query
            A counterfactual, with a value for every intervention.
        """
        return TwinNetwork(self.core, Query(query))

    def plot_search(self) -> Picture:
        """A chart of the search's score against cardinality."""
        return plot_search(self.core.record.diagnostics)

    def to_dict(self) -> dict[str, Any]:
        """The figures of the fit as plain values, for JSON."""
        return fit_figures(self.core)

    def sections(self) -> list[Section]:
        return describe(self.core)


def load(path: FilePath) -> CausalModel:
    """Open a saved model. It gives the same values, draws and refusals as when it was saved.

    Parameters
    ----------
    path
        A file that `CausalModel.save` wrote, in this release or an earlier one.
    """
    return CausalModel(saved.load(path))
