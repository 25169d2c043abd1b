"""The twin network of a counterfactual query: as a picture, as a Pyro program, and as samples."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causal_pp import defaults, limits
from causal_pp.answers.cells import fixed_states
from causal_pp.identification.actions import LeaveFree
from causal_pp.identification.counterfactual_graph import FIXED, FREE, Symbol, WorldNode, make_cg, parallel_worlds
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Event, Probability, Query
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, TooLargeError, listing
from causal_pp.inference.network import Network
from causal_pp.model.model import Model
from causal_pp.model.querying import answer_query
from causal_pp.problem.arguments import as_seed, require_count
from causal_pp.text.diagram import Diagram
from causal_pp.text.pictures import Picture


def _joint_term(query: Query, as_written: Query) -> Probability:
    """One term with the outcomes of all the query's terms."""
    first = query.terms[0]
    outcomes: dict[Event, None] = {}
    for term in query.terms:
        if term.do != first.do or term.conditions != first.conditions:
            raise CausalError(
                f"The terms of {as_written} have different conditions or do(). Build a twin network for each."
            )
        outcomes |= dict.fromkeys(term.outcomes)
    joint = Probability(tuple(outcomes), first.conditions, first.do)
    if free := [action.variable for action in joint.actions if isinstance(action, LeaveFree)]:
        raise CausalError(f"A twin network needs a value for every intervention, and {listing(free)} has none.")
    return joint


def _node_name(node: WorldNode) -> str:
    return f"{node.variable}[{node.world}]" if node.world else node.variable


def _noise_name(variable: str) -> str:
    return f"noise({variable})"


class TwinNetwork:
    """The worlds of a query on a structural model, with one node wherever they agree.

    A node of the factual world bears its variable's name, and another one a name such as
    ``Y[X=0]``. `nodes` maps each name to its parents' names.
    """

    def __init__(self, model: Model, query: Query) -> None:
        if not model.premises.fix_all_counterfactuals:
            raise CausalError(
                "Tables do not fix counterfactuals. Call to_scm first, or build the model with from_functions."
            )
        self.model = model
        self.query = model.resolve(query)
        term = _joint_term(self.query, as_written=query)
        worlds = parallel_worlds(Graph.directed(model.untruncated.parents), term)
        self._nodes, _, merged_into = make_cg(worlds.nodes, ())
        self._fixed = fixed_states(worlds, model.domains)

        self._names: dict[Any, str] = {node.value: _node_name(node) for node in self._nodes}
        for symbol in self._fixed:
            if isinstance(symbol, Symbol):
                self._names[symbol] = f"do({symbol.variable}={symbol.tag})"

        self._columns: dict[str, Symbol] = {}  # The value behind each column of a sample.
        for event, (value, _) in zip(term.events, worlds.conditions + worlds.outcomes, strict=True):
            heading = str(Event(event.variable, None, event.world))
            self._columns[heading] = merged_into.get(value, value)

        self._evidence: list[tuple[Symbol, int]] = []  # Values, with the states that they must have.
        for value, target in worlds.conditions:
            if target.kind != FREE:
                self._evidence.append((merged_into.get(value, value), self._fixed[target]))

    @cached_property
    def nodes(self) -> dict[str, tuple[str, ...]]:
        """Each node's parents, in topological order."""
        parents = {}
        for node in self._nodes:
            parents[self._names[node.value]] = tuple(self._names[parent] for parent in node.parents)
        return parents

    @cached_property
    def _noisy(self) -> dict[str, str]:
        """The variable behind each node that shares noise with a copy in another world."""
        copies = Counter(node.variable for node in self._nodes)
        cpds = self.model.untruncated.cpds
        noisy = {}
        for node in self._nodes:
            if copies[node.variable] > 1 and not cpds[node.variable].is_function:
                noisy[self._names[node.value]] = node.variable
        return noisy

    def _run(self) -> dict[str, Any]:
        """Draw all worlds in Pyro. Returns the value of each node and of each intervention."""
        import pyro
        import torch

        from causal_pp.model.pyro_program import ForwardProgram

        original = self.model.untruncated
        cpds = {self._names[node.value]: original.cpds[node.variable] for node in self._nodes}
        noise: dict[str, Any] = {}

        def couple(name: str, parents: list[Any], logits: Any) -> Any:
            """The state that the variable's shared uniform numbers pick, as a point mass."""
            if name not in self._noisy:
                return logits
            variable = self._noisy[name]
            # An independent coupling has a number for each context, and a monotone one the same for all.
            noise_shape = cpds[name].shape[:-1] if self.model.coupling == "independent" else ()
            if variable not in noise:
                uniform = pyro.distributions.Uniform(torch.zeros(noise_shape, dtype=torch.float64), 1.0)
                noise[variable] = pyro.sample(_noise_name(variable), uniform.to_event(len(noise_shape)))
            number = noise[variable]
            if noise_shape:
                number = pyro.ops.indexing.Vindex(number)[..., *parents]
            thresholds = logits.exp().cumsum(-1)[..., :-1]
            state = (thresholds <= number[..., None]).sum(-1)
            return torch.nn.functional.one_hot(state, logits.shape[-1]).double().log()

        held = {self._names[symbol]: torch.tensor(state) for symbol, state in self._fixed.items()}
        program = ForwardProgram(Network(self.nodes, cpds, original.weights))
        return program.run(self.nodes, held, couple)

    @property
    def pyro_model(self) -> Callable[[], dict[str, Any]]:
        """A Pyro program of all worlds with shared noise, valued by state index, without the evidence."""

        def program() -> dict[str, Any]:
            values = self._run()
            return {name: values[name] for name in self.nodes}

        return program

    def sample(self, n: int, seed: int | None = 0) -> pd.DataFrame:
        """Draw the query's variables in their worlds, for units that meet its evidence.

        Parameters
        ----------
        n
            How many units.
        seed
            The same seed gives the same rows. None takes a fresh one.
        """
        from causal_pp.model.pyro_program import isolated

        n = require_count("n", n)
        rounds = []
        tried = found = 0
        with isolated(as_seed(seed)):
            while found < n:
                self._require_likely_evidence(n, tried, found)
                units = defaults.SPARE_UNITS * (n - found) * (tried + 1) / (found + 1)
                units = int(np.clip(units, defaults.FEWEST_UNITS_AT_ONCE, defaults.MOST_UNITS_AT_ONCE))
                accepted = self._accepted(units)
                rounds.append(accepted)
                tried += units
                found += accepted.shape[1]
        states = np.concatenate(rounds, axis=1)[:, :n]
        labels = {}
        for (heading, symbol), column in zip(self._columns.items(), states, strict=True):
            labels[heading] = self.model.domains[symbol.variable].index.take(column)
        return pd.DataFrame(labels)

    def _require_likely_evidence(self, wanted: int, tried: int, found: int) -> None:
        """Refuse to go on if, at the rate so far, too many units would be rejected."""
        needed = wanted * tried / found if found else tried
        if needed > limits.REJECTED_UNITS:
            raise TooLargeError(
                f"The evidence of {self.query} is too rare to sample by rejection. model.query is exact."
            )
        if tried and not found:
            answer_query(self.model, self.query, None)  # Refuses evidence of probability zero.

    def _accepted(self, units: int) -> Array:
        """Draw so many units. Returns the (column, unit) states of those that meet the evidence."""
        import pyro

        with pyro.plate("units", units):
            drawn = self._run()

        def states_of(symbol: Symbol) -> Array:
            return np.broadcast_to(drawn[self._names[symbol]].numpy(), units)

        meets_evidence = np.ones(units, dtype=bool)
        for symbol, state in self._evidence:
            meets_evidence &= states_of(symbol) == state
        return np.array([states_of(symbol)[meets_evidence] for symbol in self._columns.values()])

    @cached_property
    def diagram(self) -> Diagram:
        """The network as a diagram. Interventions are its exposures, and shared noise is latent."""
        edges = []
        for name, parents in self.nodes.items():
            edges += [(parent, name) for parent in parents]
        interventions = [parent for parent, _ in edges if parent not in self.nodes]
        latent = [self._names[node.value] for node in self._nodes if node.variable in self.model.diagram.hidden]
        for name, variable in self._noisy.items():
            edges.append((_noise_name(variable), name))
            latent.append(_noise_name(variable))
        outcomes = [self._names[symbol] for symbol in self._columns.values() if symbol.kind != FIXED]
        return Diagram(edges, nodes=self.nodes, latent=latent, exposure=interventions, outcome=outcomes)

    def draw(self) -> Picture:
        """A picture of the network."""
        return self.diagram.draw()

    def _repr_svg_(self) -> str | None:
        return self.diagram._repr_svg_()

    def __repr__(self) -> str:
        return f"<TwinNetwork of {self.query}: {listing(self.nodes, 12)}>"
