"""The count tables that a fitted model keeps, to judge the support of any later query."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causal_pp import defaults
from causal_pp.identification.graph import Graph
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Counts
from causal_pp.inference.likelihood.block import Parents


class NotKept(Exception):
    """No kept table shows these variables together."""


@dataclass(frozen=True, eq=False)
class Margins:
    """For each variable, the counts of itself with its context.

    The context is its effective parents, where they have no more combinations than the data have
    rows. Otherwise it is `long`, and is cut down to those among its ancestors, or else to its parents.
    """

    tables: Mapping[str, Counts]
    long: frozenset[str]

    @classmethod
    def count(cls, graph: Graph, parents: Parents, rows_of: Callable[[str], Counts], total: float) -> Margins:
        """Count them from each variable's block's rows. `parents` are the observed ones that the fit used."""
        tables, long = {}, set()
        for district in graph.districts(graph.parents):
            for name, effective in graph.effective_parents(district).items():
                rows = rows_of(name)
                most = max(total, defaults.ALWAYS_SHORT)
                context = effective
                if not set(effective) <= set(parents[name]) and volume(effective, rows.sizes) > most:
                    long.add(name)
                    context = _among_ancestors(graph, name)
                    if volume(context, rows.sizes) > most:
                        context = ()
                tables[name] = rows.distinct([*graph.ordered({*context, *parents[name]}), name])
        return cls(tables, frozenset(long))

    @cached_property
    def _showing(self) -> dict[str, list[Counts]]:
        showing: dict[str, list[Counts]] = {name: [] for name in self.tables}
        for table in self.tables.values():
            for name in table.columns:
                showing[name].append(table)
        return showing

    def describe(self, rows: Counts) -> bool:
        """Whether these are the margins of those rows."""
        return all(
            np.array_equal(own.weights, rows.distinct(list(own.columns)).weights) for own in self.tables.values()
        )

    def showing(self, variables: Sequence[str]) -> Counts:
        """A table with a column for each of these variables."""
        for table in self._showing[variables[-1]]:
            if all(name in table.columns for name in variables):
                return table
        raise NotKept

    def rows_for(self, variables: Sequence[str]) -> Counts:
        """The counts of the rows that show all these variables."""
        return self.showing(variables).complete(variables)


def _among_ancestors(graph: Graph, name: str) -> tuple[str, ...]:
    """A variable's effective parents in the graph of its own ancestors, which is all that an effect on it needs."""
    district = graph.district([name], graph.ancestors([name]))
    return tuple(other for other in graph.with_parents(district) if other != name)
