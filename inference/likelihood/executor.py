"""Run a plan: the log-likelihood of every lane, and its gradient."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Protocol

import joblib
import numpy as np

from causal_pp.inference import tuning
from causal_pp.inference.counts import Array
from causal_pp.inference.likelihood.block import Layout
from causal_pp.inference.likelihood.compiler import Instructions, compile_shard
from causal_pp.inference.likelihood.plan import Plan
from causal_pp.inference.likelihood.simd import kernel
from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_zeros


class Executor(Protocol):
    """A plan, bound to a layout. Parameters have the axes (parameter, lane)."""

    layout: Layout
    dtype: Any

    def weigh(self, weights: Array) -> None:
        """Set the rows' weights, as (row,) or (row, lane). They start as the block's counts."""

    def __call__(self, parameters: Array) -> tuple[Array, Array]:
        """The log-likelihood of each lane and its gradient, valid until the next call."""


@lru_cache(maxsize=1)
def _helpers(process: int) -> tuple[ThreadPoolExecutor, int]:
    """Threads do not survive a fork, so each process gets its own."""
    cores = joblib.cpu_count()
    return ThreadPoolExecutor(cores, thread_name_prefix="causal_pp"), cores


class _Shard:
    def __init__(self, program: Instructions, dtype: Any, tiny: float) -> None:
        self.program = program
        self.pool = aligned_zeros(program.pool_size, dtype)
        for at, values in program.constants:
            self.pool[at : at + len(values)] = values[:, None]
        self.weights = aligned_zeros(len(program.rows), dtype)
        self.logs = aligned_zeros(len(program.rows), dtype)
        self.total = np.zeros(LANES)
        self.arguments = (
            *(self.pool, program.stages, program.codes, program.index, program.tables),
            *(self.weights, self.logs, self.total, program.cleared, tiny),
        )


class KernelExecutor:
    """The Numba executor. Without `gradient` it only scores, and keeps zero probabilities exact."""

    def __init__(self, layout: Layout, plan: Plan, dtype: Any, gradient: bool = True) -> None:
        self.layout, self.dtype = layout, np.dtype(dtype)
        tiny = 0.0 if not gradient else 1e-36 if self.dtype == np.float32 else 1e-280
        width = LANES * self.dtype.itemsize
        self._shards = [_Shard(compile_shard(layout, pieces, width, gradient), dtype, tiny) for pieces in plan.shards]
        self._threaded = len(self._shards) > 1 and plan.work(layout.sizes) > tuning.WORK_WORTH_A_THREAD
        self._gradients = [shard.pool[layout.size : 2 * layout.size] for shard in self._shards]
        self.weigh(layout.block.rows.weights)

    def weigh(self, weights: Array) -> None:
        """Set the rows' weights, as (row,) or (row, lane)."""
        for shard in self._shards:
            shard.weights[:] = weights.reshape(len(weights), -1)[shard.program.rows]

    def _run_all(self, parameters: Array) -> None:
        """Each thread takes the next shard, so that one held up by a busy core leaves its work to the rest."""
        waiting = iter(self._shards)

        def work() -> None:
            for shard in waiting:
                kernel.run(parameters, *shard.arguments)

        if not self._threaded:
            return work()
        threads, cores = _helpers(os.getpid())
        others = [threads.submit(work) for _ in range(1, min(cores, len(self._shards)))]
        try:
            work()
        finally:
            list(waiting)  # After Ctrl-C, leave the helpers nothing more to start.
        for other in others:
            if not other.cancel():
                other.result()

    def __call__(self, parameters: Array) -> tuple[Array, Array]:
        """The log-likelihood of each lane and its gradient, valid until the next call."""
        self._run_all(parameters)
        total, gradient = self._shards[0].total, self._gradients[0]
        for number in range(1, len(self._shards)):
            total += self._shards[number].total
            gradient += self._gradients[number]
        return total, gradient

    def row_logs(self, parameters: Array) -> Array:
        """The log-probability of each of the block's rows, as (row, lane)."""
        self(parameters)
        logs = np.empty((len(self.layout.block.rows), LANES))
        for shard in self._shards:
            logs[shard.program.rows] = shard.logs
        return logs


def make_executor(layout: Layout, plan: Plan, dtype: Any, device: str | None) -> Executor:
    """The Numba executor, or the torch one on a named torch device."""
    if device is None:
        return KernelExecutor(layout, plan, dtype)
    from causal_pp.inference.likelihood.torch_executor import TorchExecutor

    return TorchExecutor(layout, plan, dtype, device)
