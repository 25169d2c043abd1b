"""Bound one cell of a query: by a linear program where one is affordable, and else in closed form."""

from __future__ import annotations

from collections.abc import Sequence

from causal_pp.data.labels import Domains
from causal_pp.estimators.bounds.evidence import StudyRanges
from causal_pp.estimators.bounds.natural import natural_range
from causal_pp.estimators.bounds.program import CellBounds, LinearPrograms
from causal_pp.estimators.bounds.ranges import ROUNDING, Range, Scale, contrast
from causal_pp.estimators.bounds.responses import Monotone
from causal_pp.identification.query import Query
from causal_pp.text.diagram import Diagram


class CellBounder:
    """Bounds the cells of one query. The observational study comes first in `studies`."""

    def __init__(self, diagram: Diagram, domains: Domains, studies: Sequence[StudyRanges], monotone: Monotone) -> None:
        self.domains = domains
        self.studies = studies
        self.programs = LinearPrograms(diagram, domains, studies, monotone)

    def widest(self, cell: Query) -> Range:
        """What a cell lies within whatever the data, in one lane."""
        any_score = Range.constant(0.0, 1.0)
        terms = [Scale.of(term, self.domains).apply(any_score) for term in cell.terms]
        return contrast(cell.operator, terms)

    def bound(self, cell: Query) -> CellBounds:
        """The least and the greatest value of one cell in each lane."""
        solved = self.programs.bound(cell)
        if solved is not None and solved.sharp:
            return solved

        terms = [natural_range(term, self.studies, self.domains) for term in cell.terms]
        natural = contrast(cell.operator, terms)
        if solved is None:
            is_point = natural.high[0] - natural.low[0] < ROUNDING
            return CellBounds(natural, sharp=bool(is_point))
        if self.programs.breaches:  # Only the program's bounds are at the nearest compatible distribution.
            return solved

        # Both are valid, so keep the one that is tighter on the sample, at each end.
        low, high = solved.ends
        if natural.low[0] > low[0] + ROUNDING:
            low = natural.low
        if natural.high[0] < high[0] - ROUNDING:
            high = natural.high
        return CellBounds(Range(low, high), sharp=False)
