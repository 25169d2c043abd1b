"""The problem that every estimator is given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from causal_pp.data.labels import Domains
from causal_pp.data.study import Study
from causal_pp.identification.diagram import Edge
from causal_pp.inference.mechanisms.mechanism import Mechanism
from causal_pp.text.diagram import Diagram


@dataclass(frozen=True, eq=False)
class Problem:
    """A diagram, the studies of its population, and what the user assumes beyond the diagram.

    The first study is observational, and shows every observed variable. `mechanisms` holds those
    that the user chose, and `latent_states` the cardinalities that the user fixed. Along each
    `monotone` edge, raising the cause never lowers the effect.
    """

    diagram: Diagram
    studies: tuple[Study, ...]
    mechanisms: Mapping[str, Mechanism] = field(default_factory=dict)
    latent_states: Mapping[str, int] = field(default_factory=dict)
    monotone: tuple[Edge, ...] = ()

    @property
    def observational(self) -> Study:
        """The study in which nothing was set."""
        return self.studies[0]

    @property
    def experiments(self) -> tuple[Study, ...]:
        """The other studies."""
        return self.studies[1:]

    @property
    def domains(self) -> Domains:
        """The states of the observed variables, which all studies share."""
        return self.observational.domains
