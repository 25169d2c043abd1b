"""The twin network of a counterfactual query: as a picture, as a Pyro program, and as samples."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causal_pp import limits
from causal_pp.answers.cells import fixed_states
from causal_pp.identification.actions import LeaveFree
from causal_pp.identification.counterfactual_graph import FIXED, FREE, Symbol, WorldNode, make_cg, parallel_worlds
from causal_pp.identification.graph import Graph
from causal_pp.identification.query import Event, Query
from causal_pp.inference.errors import CausalError, TooLargeError, listing
from causal_pp.inference.network import Network
from causal_pp.model.model import Model
from causal_pp.model.querying import answer_query
from causal_pp.problem.arguments import as_seed, require_count
from causal_pp.text.diagram import Diagram
from causal_pp.text.pictures import Picture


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
        self.model, self.query = model, model.resolve(query)
        terms, graph = self.query.terms, Graph.directed(model.untruncated.parents)
        if any(term.do != terms[0].do or term.conditions != terms[0].conditions for term in terms):
            raise CausalError(f"The terms of {query} have different conditions or do(). Build a twin network for each.")
        outcomes = tuple(dict.fromkeys(event for term in terms for event in term.outcomes))
        term = type(terms[0])(outcomes, terms[0].conditions, terms[0].do)
        if free := [action.variable for action in term.actions if isinstance(action, LeaveFree)]:
            raise CausalError(f"A twin network needs a value for every intervention, and {listing(free)} has none.")
        worlds = parallel_worlds(graph, term)
        self._nodes, _, alias = make_cg(worlds.nodes, ())
        self._fixed = fixed_states(worlds, model.domains)
        self._names: dict[Any, str] = {node.value: self._name(node) for node in self._nodes}
        self._names |= {s: f"do({s.variable}={s.tag})" for s in self._fixed if isinstance(s, Symbol)}
        self._columns = {
            str(Event(event.variable, None, event.world)): alias.get(value, value)
            for event, (value, _) in zip(term.events, worlds.conditions + worlds.outcomes, strict=True)
        }
        self._evidence = [
            (alias.get(value, value), self._fixed[to]) for value, to in worlds.conditions if to.kind != FREE
        ]

    @staticmethod
    def _name(node: WorldNode) -> str:
        return f"{node.variable}[{node.world}]" if node.world else node.variable

    @cached_property
    def nodes(self) -> dict[str, tuple[str, ...]]:
        """Each node's parents, in topological order."""
        return {self._names[node.value]: tuple(self._names[p] for p in node.parents) for node in self._nodes}

    @cached_property
    def _noisy(self) -> dict[str, str]:
        """The variable behind each node that shares noise with a copy in another world."""
        copies = Counter(node.variable for node in self._nodes)
        cpds = self.model.untruncated.cpds
        return {
            self._names[node.value]: node.variable
            for node in self._nodes
            if copies[node.variable] > 1 and not cpds[node.variable].is_function
        }

    def _run(self) -> dict[str, Any]:
        """Draw all worlds in Pyro. Returns the value of each node and of each intervention."""
        import pyro
        import torch

        from causal_pp.model.pyro_program import ForwardProgram

        whole = self.model.untruncated
        cpds = {self._names[node.value]: whole.cpds[node.variable] for node in self._nodes}
        noise: dict[str, Any] = {}

        def couple(name: str, parents: list[Any], logits: Any) -> Any:
            """The state that the variable's shared uniform numbers pick, as a point mass."""
            if name not in self._noisy:
                return logits
            variable = self._noisy[name]
            contexts = cpds[name].shape[:-1] if self.model.coupling == "independent" else ()
            if variable not in noise:
                uniform = pyro.distributions.Uniform(torch.zeros(contexts, dtype=torch.float64), 1.0)
                noise[variable] = pyro.sample(f"noise({variable})", uniform.to_event(len(contexts)))
            own = pyro.ops.indexing.Vindex(noise[variable])[(..., *parents)] if contexts else noise[variable]
            state = (logits.exp().cumsum(-1)[..., :-1] <= own[..., None]).sum(-1)
            return torch.nn.functional.one_hot(state, logits.shape[-1]).double().log()

        held = {self._names[symbol]: torch.tensor(state) for symbol, state in self._fixed.items()}
        return ForwardProgram(Network(self.nodes, cpds, whole.weights)).run(self.nodes, held, couple)

    @property
    def pyro_model(self) -> Callable[[], dict[str, Any]]:
        """A Pyro program of all worlds with shared noise, valued by state index, without the evidence."""

        def program() -> dict[str, Any]:
            values = self._run()
            return {name: values[name] for name in self.nodes}

        return program

    def sample(self, n: int, seed: int | None = 0) -> pd.DataFrame:
        """Draw the query's variables in their worlds, for units that meet its evidence."""
        import pyro

        from causal_pp.model.pyro_program import isolated

        n, tried = require_count("n", n), 0
        kept: list[Any] = []
        with isolated(as_seed(seed)):
            while (found := sum(part.shape[1] for part in kept)) < n:
                if tried > limits.REJECTED_UNITS or (found and n * tried / found > limits.REJECTED_UNITS):
                    raise TooLargeError(
                        f"The evidence of {self.query} is too rare to sample by rejection. model.query is exact."
                    )
                if tried and not found:
                    answer_query(self.model, self.query, None)  # Refuses evidence of probability zero.
                size = int(np.clip(1.2 * (n - found) * (tried + 1) / (found + 1), 1000, 200_000))
                with pyro.plate("units", size):
                    drawn = self._run()
                values = {symbol: np.broadcast_to(drawn[name].numpy(), size) for symbol, name in self._names.items()}
                meets = np.all(
                    [np.ones(size, dtype=bool), *(values[s] == state for s, state in self._evidence)], axis=0
                )
                kept.append(np.array([values[symbol][meets] for symbol in self._columns.values()]))
                tried += size
        columns = zip(self._columns.items(), np.concatenate(kept, axis=1)[:, :n], strict=True)
        return pd.DataFrame({name: self.model.domains[s.variable].index.take(codes) for (name, s), codes in columns})

    @cached_property
    def diagram(self) -> Diagram:
        """The network as a diagram. Interventions are its exposures, and shared noise is latent."""
        edges = [(parent, name) for name, parents in self.nodes.items() for parent in parents]
        noise = [(f"noise({variable})", name) for name, variable in self._noisy.items()]
        hidden = [self._names[node.value] for node in self._nodes if node.variable in self.model.diagram.hidden]
        return Diagram(
            edges + noise,
            nodes=self.nodes,
            latent=[*hidden, *(source for source, _ in noise)],
            exposure=[parent for parent, _ in edges if parent not in self.nodes],
            outcome=[self._names[symbol] for symbol in self._columns.values() if symbol.kind != FIXED],
        )

    def draw(self) -> Picture:
        """A picture of the network."""
        return self.diagram.draw()

    def _repr_svg_(self) -> str | None:
        return self.diagram._repr_svg_()

    def __repr__(self) -> str:
        return f"<TwinNetwork of {self.query}: {listing(self.nodes, 12)}>"
