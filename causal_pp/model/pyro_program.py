"""A network as an ordinary Pyro program."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.ops.indexing import Vindex

from causal_pp.inference.network import Network


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """A parameter store and random states of our own. The user's are back afterwards."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with pyro.get_param_store().scope(), torch.random.fork_rng(devices=devices):
        torch.default_generator.manual_seed(seed)
        yield


def site(name: str, logits: torch.Tensor) -> torch.Tensor:
    """One categorical site. Logits keep zeros, which `probs` would clamp."""
    return pyro.sample(name, dist.Categorical(logits=logits))


def choose_member(network: Network) -> torch.Tensor | None:
    """The site that picks one of a mixture's members, if it has several."""
    return site(network.member_name, torch.tensor(network.weights).log()) if len(network.weights) > 1 else None


def look_up(table: torch.Tensor, member: torch.Tensor | None, parents: Sequence[Any]) -> torch.Tensor:
    """The rows of a (member, parents..., variable) table. Batch and enumeration axes broadcast."""
    indices = [torch.as_tensor(parent).long() for parent in parents]
    return Vindex(table)[(member if len(table) > 1 else 0, *indices, slice(None))]


def make_program(network: Network) -> Callable[[], dict[str, torch.Tensor]]:
    """A program that draws one row, with a site for each variable under its own name."""
    logits = {name: torch.tensor(table).log() for name, table in network.tables.items()}
    # pyro.markov frees the enumeration axes of sites that are further back than any parent.
    place = {name: number for number, name in enumerate(network.parents)}
    history = max((place[name] - place[p] for name, parents in network.parents.items() for p in parents), default=1)

    def program() -> dict[str, torch.Tensor]:
        member = choose_member(network)
        values: dict[str, torch.Tensor] = {}
        for name in pyro.markov(network.parents, history=history):
            values[name] = site(name, look_up(logits[name], member, [values[p] for p in network.parents[name]]))
        return values

    return program
