"""The same plan in torch, with autograd for the gradient: the kernel's oracle, and the GPU path."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError
from causal_pp.inference.likelihood.block import Layout
from causal_pp.inference.likelihood.plan import Piece, Plan, PlanNode
from causal_pp.inference.likelihood.simd.lanes import LANES

_CELLS_PER_BATCH = {"cpu": 1 << 20, "cuda": 1 << 25}


def find_device(name: str) -> torch.device:
    """The torch device of this name, if this machine has it."""
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise CausalError(
            f"device={name!r} is not available: {str(error).splitlines()[0]}. Leave it out to use the CPU kernel."
        ) from None


def _spread(values: torch.Tensor, axes: tuple[str, ...], joined: list[str]) -> torch.Tensor:
    """Arrange (row, axes..., lane) to broadcast over (row, joined..., lane)."""
    ordered = values.permute(0, *(1 + axes.index(axis) for axis in joined if axis in axes), -1)
    return ordered[(slice(None), *(slice(None) if axis in axes else None for axis in joined))]


class TorchExecutor:
    """Runs every node row by row, in batches of rows, and rescales after every contraction."""

    def __init__(self, layout: Layout, plan: Plan, dtype: Any, device: str) -> None:
        self.layout, self.dtype, self.device = layout, np.dtype(dtype), find_device(device)
        block = layout.block
        self._columns = {name: self._tensor(codes).long() for name, codes in block.rows.columns.items()}
        self._contexts = {child: self._tensor(block.seen_contexts[child][1]) for child in block.parents}
        self._batches = [(piece, rows) for piece in plan.pieces for rows in self._split(piece)]
        self.weigh(block.rows.weights)

    def _tensor(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, device=self.device)

    def _split(self, piece: Piece) -> tuple[torch.Tensor, ...]:
        scopes = [{axis for n in node.operands for axis in piece.nodes[n].axes} for node in piece.nodes]
        cells = sum(volume(scope, self.layout.sizes) for scope in scopes)
        return self._tensor(piece.rows).split(max(_CELLS_PER_BATCH.get(self.device.type, 1 << 20) // cells, 1))

    def weigh(self, weights: Array) -> None:
        """Set the rows' weights, as (row,) or (row, lane)."""
        self._weights = self._tensor(weights.reshape(len(weights), -1).astype(np.float64))

    def _leaf(self, node: PlanNode, parameters: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        if node.family is not None:
            table = parameters[self.layout.spans[node.family]].view(*self.layout.shapes[node.family], LANES)
            free = self.layout.block.free_axes(node.family)
            shown = [name for name in free if name not in node.axes]
            table = table.permute(0, *(1 + free.index(name) for name in (*shown, *node.axes)), -1)
            index = self._contexts[node.family][rows]
            for name in shown:
                index = index * self.layout.sizes[name] + self._columns[name][rows]
            return table.flatten(0, len(shown)).index_select(0, index)
        if node.evidence is None:
            return parameters.new_ones(len(rows), 1)
        codes = self._columns[node.evidence][rows, None]
        states = torch.arange(self.layout.sizes[node.evidence], device=self.device)
        return ((codes == states) | (codes < 0)).to(parameters.dtype)[..., None]

    def _row_logs(self, piece: Piece, parameters: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        values: list[torch.Tensor] = []
        logs = torch.zeros(len(rows), LANES, dtype=torch.float64, device=self.device)
        for node in piece.nodes:
            if not node.operands:
                values.append(self._leaf(node, parameters, rows))
                continue
            joined = list(dict.fromkeys(node.axes + sum((piece.nodes[n].axes for n in node.operands), ())))
            left, right = (_spread(values[n], piece.nodes[n].axes, joined) for n in node.operands)
            product = left * right
            kept = product.shape[1 : 1 + len(node.axes)]
            result = product.reshape(len(rows), kept.numel(), -1, product.shape[-1]).sum(2)
            peak = result.detach().amax(1, keepdim=True).clamp_min(1e-30)
            logs += peak[:, 0].log()
            values.append((result / peak).view(len(rows), *kept, -1))
        return logs + values[-1].clamp_min(1e-30).log()

    def __call__(self, parameters: Array) -> tuple[Array, Array]:
        """The log-likelihood of each lane, and its gradient."""
        leaf = self._tensor(parameters).requires_grad_()
        total = torch.zeros(LANES, dtype=torch.float64, device=self.device)
        with torch.enable_grad():
            for piece, rows in self._batches:
                part = (self._row_logs(piece, leaf, rows) * self._weights[rows]).sum(0)
                part.sum().backward()
                total += part.detach()
        assert leaf.grad is not None
        return total.cpu().numpy(), leaf.grad.cpu().numpy()
