"""Read what the user says of single variables: known tables, priors and cardinalities."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from causal_pp import limits
from causal_pp.data.labels import Domains, folded
from causal_pp.data.tables import as_array, as_distribution
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError, TooLargeError, suggestion
from causal_pp.inference.mechanisms.automatic import Automatic
from causal_pp.inference.mechanisms.mechanism import Mechanism
from causal_pp.inference.mechanisms.noisy_or import NoisyOr
from causal_pp.inference.mechanisms.table import Known, Table
from causal_pp.problem.arguments import require_count
from causal_pp.text.diagram import Diagram

_ABSENT_FIRST = {("no", "yes"), ("absent", "present"), ("negative", "positive"), ("off", "on"), ("n", "y")}


def _by_variable(option: str, given: Any, choices: Collection[str]) -> Mapping[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise CausalError(f"{option}= must be a dict with an entry for each variable that it concerns.")
    for name in given:
        if name not in choices:
            raise CausalError(f"{option}= names {name!r}, which it cannot apply to. {suggestion(name, choices)}")
    return given


class _TableReader:
    """Reads whole tables. One that spans a latent also fixes its cardinality."""

    def __init__(self, diagram: Diagram, domains: Domains, latent_states: Any) -> None:
        self.parents = diagram.full_graph.parents
        self.domains = domains
        hidden = [name for name in self.parents if name in diagram.hidden]
        if latent_states is not None and not isinstance(latent_states, Mapping):
            latent_states = dict.fromkeys(hidden, require_count("latent_states", latent_states))
        self.cardinalities = {
            name: require_count("latent_states", size)
            for name, size in _by_variable("latent_states", latent_states, hidden).items()
        }

    def whole(self, name: str, table: Any, left_out: float = 0.0) -> Array:
        cells = math.prod(len(self.domains[v]) for v in (*self.parents[name], name) if v in self.domains)
        if cells > limits.MODEL_CELLS:
            raise TooLargeError(
                f"What is stated for {name!r} needs its whole table, of {cells:.3g} cells, and the limit is "
                f"{limits.MODEL_CELLS:,}. Give it fewer or coarser parents, or leave it to the default."
            )
        array = as_array(name, table, self.parents[name], self.domains, left_out)
        for variable, size in zip((*self.parents[name], name), array.shape, strict=True):
            if variable not in self.domains and self.cardinalities.setdefault(variable, size) != size:
                raise CausalError(
                    f"The table of {name!r} gives {variable!r} {size} states, "
                    f"and it has {self.cardinalities[variable]} elsewhere."
                )
        return array

    def prior(self, name: str, given: Any) -> Mechanism:
        """A table under this prior. Contexts that a dict or a frame leaves out keep the default."""
        is_labelled = isinstance(given, Mapping | pd.DataFrame)
        if not is_labelled and (np.ndim(given) == 0 or (name in self.domains and np.ndim(given) == 1)):
            return self.checked(name, Table(given))
        array = self.whole(name, given, left_out=np.nan if is_labelled else 0.0)
        if is_labelled and np.isnan(array).any():
            return Automatic(prior=array)
        return Table(array)

    def checked(self, name: str, mechanism: Any) -> Mechanism:
        """A mechanism that the user chose, if it suits its variable."""
        if not isinstance(mechanism, Mechanism):
            raise CausalError(
                f"mechanisms= gives {name!r} {mechanism!r}. Give cp.mechanisms.Table(), Regression() or NoisyOr()."
            )
        if isinstance(mechanism, NoisyOr):
            self._check_noisy_or(name)
        stated = mechanism.stated_table()
        if stated is not None and stated.ndim > 1:
            self.whole(name, stated)
        elif stated is not None and stated.ndim == 1:
            states = (
                len(self.domains[name]) if name in self.domains else self.cardinalities.setdefault(name, len(stated))
            )
            if len(stated) != states:
                raise CausalError(f"The prior of {name!r} has {len(stated)} numbers, and {name!r} has {states} states.")
        return mechanism

    def _check_noisy_or(self, name: str) -> None:
        states = len(self.domains[name]) if name in self.domains else self.cardinalities.setdefault(name, 2)
        if states != 2:
            raise CausalError(f"NoisyOr needs a variable with two states, and {name!r} has {states}.")
        for variable in (*self.parents[name], name):
            if variable in self.domains and tuple(map(folded, self.domains[variable].labels)) not in _ABSENT_FIRST:
                self.domains[variable].require_order("NoisyOr, whose first state means absent,")


def read_mechanisms(
    diagram: Diagram, domains: Domains, latent_states: Any, prior: Any, known: Any, mechanisms: Any = None
) -> tuple[dict[str, Mechanism], dict[str, int]]:
    """The mechanisms that the user chose, and the cardinalities that the user fixed."""
    reader = _TableReader(diagram, domains, latent_states)
    chosen: dict[str, Mechanism] = {}
    if isinstance(prior, numbers.Real):
        everywhere, prior = Table(prior), None
    else:
        everywhere = None

    def choose(name: str, mechanism: Mechanism) -> None:
        if name in chosen:
            raise CausalError(f"{name!r} is named in more than one of mechanisms=, prior= and known=. Name it in one.")
        chosen[name] = mechanism

    for name, mechanism in _by_variable("mechanisms", mechanisms, reader.parents).items():
        choose(name, reader.checked(name, mechanism))
    for name, given in _by_variable("prior", prior, reader.parents).items():
        choose(name, reader.prior(name, given))
    for name, table in _by_variable("known", known, reader.parents).items():
        choose(name, Known(as_distribution(name, reader.whole(name, table))))
    if everywhere is not None:
        chosen = dict.fromkeys(reader.parents, everywhere) | chosen
    return chosen, reader.cardinalities
