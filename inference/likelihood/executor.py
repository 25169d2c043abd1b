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
from causal_pp.inference.likelihood.assembler import Instructions
from causal_pp.inference.likelihood.block import Layout
from causal_pp.inference.likelihood.compiler import compile_shard
from causal_pp.inference.likelihood.plan import Plan
from causal_pp.inference.likelihood.simd import kernel
from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_zeros

# The kernel's sums start from these, a little above the slow denormal numbers of each precision.
_TINY_SINGLE = 1e-36
_TINY_DOUBLE = 1e-280


class Executor(Protocol):
    """A plan, bound to a layout. Parameters have the axes (parameter, lane)."""

    layout: Layout
    dtype: Any

    def weigh(self, weights: Array) -> None:
        """Set the rows' weights, as (row,) or (row, lane). They start as the block's counts."""

    def __call__(self, parameters: Array) -> tuple[Array, Array]:
        """The log-likelihood of each lane and its gradient, valid until the next call."""


@lru_cache(maxsize=1)
def _thread_pool(process: int) -> tuple[ThreadPoolExecutor, int]:
    """A pool and its number of threads. Threads do not survive a fork, so each process gets its own."""
    cores = joblib.cpu_count()
    return ThreadPoolExecutor(cores, thread_name_prefix="causal_pp"), cores


def _tiny(dtype: Any, gradient: bool) -> float:
    if not gradient:
        return 0.0
    return _TINY_SINGLE if dtype == np.float32 else _TINY_DOUBLE


class _Shard:
    """A shard's instructions, with the memory that they run in."""

    def __init__(self, program: Instructions, parameter_count: int, dtype: Any, tiny: float) -> None:
        self.rows = program.rows
        pool = aligned_zeros(program.pool_size, dtype)
        for base, values in program.constants:
            pool[base : base + len(values)] = values[:, None]
        self.gradient = pool[parameter_count : 2 * parameter_count]  # (parameter, lane)
        self.weights = aligned_zeros(len(self.rows), dtype)  # (row, lane)
        self.logs = aligned_zeros(len(self.rows), dtype)  # (row, lane)
        self.total = np.zeros(LANES)
        self.kernel_arguments = (
            pool,
            program.stages,
            program.codes,
            program.index,
            program.tables,
            self.weights,
            self.logs,
            self.total,
            program.cleared,
            tiny,
        )


class KernelExecutor:
    """The Numba executor. Without `gradient` it only scores, and keeps zero probabilities exact."""

    def __init__(self, layout: Layout, plan: Plan, dtype: Any, gradient: bool = True) -> None:
        self.layout = layout
        self.dtype = np.dtype(dtype)
        width = LANES * self.dtype.itemsize
        self._shards: list[_Shard] = []
        for pieces in plan.shards:
            program = compile_shard(layout, pieces, width, gradient)
            self._shards.append(_Shard(program, layout.size, dtype, _tiny(self.dtype, gradient)))
        self._threaded = len(self._shards) > 1 and plan.work(layout.sizes) > tuning.WORK_WORTH_A_THREAD
        self.weigh(layout.block.rows.weights)

    def weigh(self, weights: Array) -> None:
        """Set the rows' weights, as (row,) or (row, lane)."""
        for shard in self._shards:
            shard.weights[:] = weights.reshape(len(weights), -1)[shard.rows]

    def _run_all(self, parameters: Array) -> None:
        """Each thread takes the next shard, so that one held up by a busy core leaves its work to the rest."""
        waiting = iter(self._shards)

        def work() -> None:
            for shard in waiting:
                kernel.run(parameters, *shard.kernel_arguments)

        if not self._threaded:
            work()
            return
        threads, cores = _thread_pool(os.getpid())
        others = [threads.submit(work) for _ in range(1, min(cores, len(self._shards)))]
        try:
            work()
        finally:
            list(waiting)  # After Ctrl-C, leave the other threads nothing more to start.
        for other in others:
            if not other.cancel():
                other.result()

    def __call__(self, parameters: Array) -> tuple[Array, Array]:
        """The log-likelihood of each lane and its gradient, valid until the next call."""
        self._run_all(parameters)
        first = self._shards[0]
        for shard in self._shards[1:]:
            first.total += shard.total
            first.gradient += shard.gradient
        return first.total, first.gradient

    def row_logs(self, parameters: Array) -> Array:
        """The log-probability of each of the block's rows, as (row, lane)."""
        self(parameters)
        logs = np.empty((len(self.layout.block.rows), LANES))
        for shard in self._shards:
            logs[shard.rows] = shard.logs
        return logs


def make_executor(layout: Layout, plan: Plan, dtype: Any, device: str | None) -> Executor:
    """The Numba executor, or the torch one on a named torch device."""
    if device is None:
        return KernelExecutor(layout, plan, dtype)
    from causal_pp.inference.likelihood.torch_executor import TorchExecutor

    return TorchExecutor(layout, plan, dtype, device)
