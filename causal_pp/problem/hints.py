"""What the diagram and the labels tell a mechanism of its parents."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from causal_pp import defaults
from causal_pp.data.labels import Domain, Domains, sizes_of
from causal_pp.identification.graph import Graph
from causal_pp.inference import defaults as engine_defaults
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError
from causal_pp.inference.mechanisms.family import Hints


def _scale(domain: Domain) -> Array:
    try:
        return domain.numbers()
    except CausalError:
        return np.arange(len(domain), dtype=np.float64)


def hints_for(graph: Graph, domains: Domains, parents: Sequence[str]) -> Hints:
    """The hints for a family with these parents, of which the latents have no domain.

    No query is known yet, so each parent that others cause may be a treatment. The last few are scored.
    """
    shown = {name: position for position, name in enumerate(parents) if name in domains}
    scales = {}
    for name, position in shown.items():
        if len(domains[name]) >= engine_defaults.STATES_FOR_A_TREND and domains[name].has_order:
            scales[position] = _scale(domains[name])
    scored: dict[int, tuple[int, ...]] = {}
    for name in reversed(graph.ordered(shown) if len(shown) > 1 else ()):
        if not 1 < len(domains[name]) <= defaults.MOST_SCORED_STATES:
            continue
        causes = graph.ancestors([name, *graph.siblings[name]]) - graph.descendants([name])
        among = [cause for cause in shown if cause in causes]
        if volume(among, sizes_of({cause: domains[cause] for cause in among})) >= defaults.FEWEST_SCORED_CONTEXTS:
            scored[shown[name]] = tuple(shown[cause] for cause in among)
        if len(scored) == defaults.MOST_SCORES:
            break
    return Hints(scored, scales)
