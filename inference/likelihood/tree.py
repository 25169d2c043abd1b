"""The likelihood of some rows, as a tree of pairwise contractions over their unknown variables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array


@dataclass(frozen=True, eq=False)
class PlanNode:
    """A tensor over unknown variables, for each distinct value of the columns below it.

    A leaf is a table (`family`), the evidence in an incomplete column (`evidence`), or the number
    1. `numbers` gives each row's distinct value and `examples` a row for each. They are None where
    the node is computed row by row. `depth` counts the probabilities multiplied into a shared node.
    """

    axes: tuple[str, ...]
    numbers: Array | None
    examples: Array | None
    depth: int = 1
    operands: tuple[int, ...] = ()
    family: str | None = None
    evidence: str | None = None


@dataclass(frozen=True, eq=False)
class Piece:
    """Some of a block's rows, and their tree. Operands precede results, and the root is last."""

    rows: Array
    nodes: tuple[PlanNode, ...]

    def joined_cells(self, node: PlanNode, sizes: Mapping[str, int]) -> int:
        """The cells in the product of a node's operands, before any axis is summed out."""
        axes: set[str] = set()
        for operand in node.operands:
            axes.update(self.nodes[operand].axes)
        return volume(axes, sizes)

    def work(self, sizes: Mapping[str, int]) -> int:
        """The vector multiply-adds of one forward pass."""
        work = 0
        for node in self.nodes:
            if node.operands:
                rows = self.rows if node.examples is None else node.examples
                work += len(rows) * self.joined_cells(node, sizes)
        return work

    def intermediate_cells(self, sizes: Mapping[str, int]) -> int:
        """The cells that one row's intermediate results take."""
        return sum(volume(node.axes, sizes) for node in self.nodes if node.operands)

    def shared_cells(self, sizes: Mapping[str, int]) -> int:
        """The cells that the shared results take, over all their distinct values."""
        cells = 0
        for node in self.nodes:
            if node.operands and node.examples is not None:
                cells += len(node.examples) * volume(node.axes, sizes)
        return cells
