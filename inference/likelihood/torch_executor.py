"""The same plan in torch, with autograd for the gradient: the kernel's oracle, and the GPU path."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from causal_pp.inference import tuning
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError
from causal_pp.inference.likelihood.block import Layout
from causal_pp.inference.likelihood.plan import Plan
from causal_pp.inference.likelihood.simd.lanes import LANES
from causal_pp.inference.likelihood.tree import Piece, PlanNode

_TINY = 1e-30  # The floor of what is divided by or has its log taken. It is normal in single precision.


def find_device(name: str) -> torch.device:
    """The torch device of this name, if this machine has it."""
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise CausalError(f"device={name!r} is not available: {reason}. Leave it out to use the CPU kernel.") from None


def _spread(values: torch.Tensor, axes: tuple[str, ...], joined: list[str]) -> torch.Tensor:
    """Arrange (row, axes..., lane) to broadcast over (row, joined..., lane)."""
    order = [1 + axes.index(axis) for axis in joined if axis in axes]
    index = [slice(None) if axis in axes else None for axis in joined]
    return values.permute(0, *order, -1)[:, *index]


class TorchExecutor:
    """Runs every node row by row, in batches of rows, and rescales after every contraction."""

    def __init__(self, layout: Layout, plan: Plan, dtype: Any, device: str) -> None:
        self.layout = layout
        self.dtype = np.dtype(dtype)
        self.device = find_device(device)
        block = layout.block
        self._columns = {name: self._tensor(codes).long() for name, codes in block.rows.columns.items()}
        self._contexts = {}
        for child, (_, context_of_row) in block.seen_contexts.items():
            self._contexts[child] = self._tensor(context_of_row)
        self._batches = []
        for piece in plan.pieces:
            for rows in self._tensor(piece.rows).split(self._rows_per_batch(piece)):
                self._batches.append((piece, rows))
        self.weigh(block.rows.weights)

    def _tensor(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, device=self.device)

    def _rows_per_batch(self, piece: Piece) -> int:
        room = tuning.CUDA_CELLS_PER_BATCH if self.device.type == "cuda" else tuning.TORCH_CELLS_PER_BATCH
        cells_per_row = sum(piece.joined_cells(node, self.layout.sizes) for node in piece.nodes)
        return max(room // cells_per_row, 1)

    def weigh(self, weights: Array) -> None:
        """Set the rows' weights, as (row,) or (row, lane)."""
        self._weights = self._tensor(weights.reshape(len(weights), -1).astype(np.float64))

    def _table(self, family: str, axes: tuple[str, ...], parameters: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """A family's table at the values that each row shows, as (row, axes..., lane)."""
        stored_axes = self.layout.block.free_axes(family)
        shown = [name for name in stored_axes if name not in axes]
        order = [1 + stored_axes.index(name) for name in (*shown, *axes)]
        table = parameters[self.layout.spans[family]].view(*self.layout.shapes[family], LANES)
        table = table.permute(0, *order, -1)  # (context, shown..., axes..., lane)
        index = self._contexts[family][rows]
        for name in shown:
            index = index * self.layout.sizes[name] + self._columns[name][rows]
        return table.flatten(0, len(shown)).index_select(0, index)

    def _leaf(self, node: PlanNode, parameters: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """A leaf's (row, axes..., lane) values. Those that are not parameters have one lane."""
        if node.family is not None:
            return self._table(node.family, node.axes, parameters, rows)
        if node.evidence is None:
            return parameters.new_ones(len(rows), 1)
        codes = self._columns[node.evidence][rows, None]
        states = torch.arange(self.layout.sizes[node.evidence], device=self.device)
        is_possible = (codes == states) | (codes < 0)
        return is_possible.to(parameters.dtype)[..., None]

    def _row_logs(self, piece: Piece, parameters: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """The (row, lane) log-probabilities."""
        values: list[torch.Tensor] = []  # Of each node, as (row, axes..., lane).
        logs = torch.zeros(len(rows), LANES, dtype=torch.float64, device=self.device)
        for node in piece.nodes:
            if not node.operands:
                values.append(self._leaf(node, parameters, rows))
                continue
            left, right = node.operands
            left_axes = piece.nodes[left].axes
            right_axes = piece.nodes[right].axes
            joined = list(dict.fromkeys(node.axes + left_axes + right_axes))  # The kept axes come first.
            product = _spread(values[left], left_axes, joined) * _spread(values[right], right_axes, joined)
            kept_shape = product.shape[1 : 1 + len(node.axes)]
            lanes = product.shape[-1]
            result = product.reshape(len(rows), kept_shape.numel(), -1, lanes).sum(2)  # (row, cell, lane)
            peak = result.detach().amax(1, keepdim=True).clamp_min(_TINY)
            logs += peak[:, 0].log()
            values.append((result / peak).view(len(rows), *kept_shape, lanes))
        return logs + values[-1].clamp_min(_TINY).log()

    def __call__(self, parameters: Array) -> tuple[Array, Array]:
        """The log-likelihood of each lane, and its gradient."""
        tracked = self._tensor(parameters).requires_grad_()
        total = torch.zeros(LANES, dtype=torch.float64, device=self.device)
        with torch.enable_grad():
            for piece, rows in self._batches:
                batch_total = (self._row_logs(piece, tracked, rows) * self._weights[rows]).sum(0)
                batch_total.sum().backward()
                total += batch_total.detach()
        assert tracked.grad is not None
        return total.cpu().numpy(), tracked.grad.cpu().numpy()
