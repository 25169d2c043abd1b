"""A network as an ordinary Pyro program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.ops.indexing import Vindex

from causal_pp.inference.mechanisms.cpd import Cpd, DenseCpd
from causal_pp.inference.network import Network

Coupler = Callable[[str, list[Any], torch.Tensor], torch.Tensor]  # A site's name, parents and logits, to new logits.


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """A parameter store and random states of our own. The user's are back afterwards."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with pyro.get_param_store().scope(), torch.random.fork_rng(devices=devices):
        torch.default_generator.manual_seed(seed)
        yield


def _logits_at(logits: torch.Tensor, member: torch.Tensor | None, parents: Sequence[Any]) -> torch.Tensor:
    """The rows of a (member, parents..., variable) table. Batch and enumeration axes broadcast."""
    indices = [torch.as_tensor(parent).long() for parent in parents]
    return Vindex(logits)[(member if len(logits) > 1 else 0, *indices, slice(None))]


def _looked_up(cpd: Cpd, parents: Sequence[Any]) -> torch.Tensor:
    """The same for a CPD that stores no table. All members of a mixture share such a one."""
    columns = np.broadcast_arrays(*(torch.as_tensor(parent).long().numpy() for parent in parents))
    probabilities, contexts = cpd.look_up([column.ravel() for column in columns], columns[0].size)
    return torch.tensor(probabilities[0, contexts]).log().reshape(*columns[0].shape, -1)


def _site(name: str, logits: torch.Tensor) -> torch.Tensor:
    """One categorical site. Logits keep zeros, which `probs` would clamp."""
    return pyro.sample(name, dist.Categorical(logits=logits))


class ForwardProgram:
    """A program that draws one row, with a site for each variable under its own name."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._logits = {
            name: torch.tensor(cpd.table).log() for name, cpd in network.cpds.items() if isinstance(cpd, DenseCpd)
        }

    def run(self, order: Iterable[str], held: Mapping[str, Any], couple: Coupler | None = None) -> dict[str, Any]:
        """Draw the sites in this order, beside some `held` values that get no site."""
        network, member = self.network, None
        if len(network.weights) > 1:
            member = _site(network.member_name, torch.tensor(network.weights).log())
        values = dict(held)
        for name in order:
            parents = [values[parent] for parent in network.parents[name]]
            if name in self._logits:
                logits = _logits_at(self._logits[name], member, parents)
            else:
                logits = _looked_up(network.cpds[name], parents)
            values[name] = _site(name, couple(name, parents, logits) if couple else logits)
        return values


def make_program(network: Network) -> Callable[[], dict[str, torch.Tensor]]:
    """A network's program, as a plain function."""
    forward = ForwardProgram(network)
    # pyro.markov frees the enumeration axes of sites that are further back than any parent.
    place = {name: number for number, name in enumerate(network.parents)}
    history = max((place[name] - place[p] for name, parents in network.parents.items() for p in parents), default=1)

    def program() -> dict[str, torch.Tensor]:
        return forward.run(pyro.markov(network.parents, history=history), {})

    return program
