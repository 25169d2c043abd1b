"""Run independent jobs through joblib, with a progress bar where someone is watching."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import joblib

from causal_pp import tuning

Tick = Callable[[], Any] | None


def _is_watched() -> bool:
    """Whether this is a notebook, or writes to a terminal."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    if get_ipython is not None and hasattr(get_ipython(), "kernel"):
        return True
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress_bar(description: str, total: int, unit: str, show: bool | None) -> Iterator[tuple[Tick, Tick]]:
    """Yields a function to call when a job is done, and one to call while it runs. Both may be None."""
    if show is None:
        show = _is_watched()
    if not show:
        yield None, None
        return
    from tqdm import tqdm

    with tqdm(
        desc=description, total=total, unit=unit, delay=tuning.SECONDS_BEFORE_A_BAR, leave=False, miniters=0
    ) as bar:
        rounds = 0

        def tick() -> None:
            nonlocal rounds
            rounds += 1
            bar.set_postfix_str(f"round {rounds}", refresh=False)
            bar.update(0)

        yield bar.update, tick


def is_parallel() -> bool:
    """Whether the user has asked joblib for more than one worker."""
    return joblib.effective_n_jobs(None) != 1


def run_jobs(
    function: Callable[..., Any], jobs: Sequence[Sequence[Any]], description: str, show: bool | None
) -> list[Any]:
    """`function(*job, tick)` for each job, in order. `joblib.parallel_config` says where they run."""
    if is_parallel():
        return joblib.Parallel()(joblib.delayed(function)(*job) for job in jobs)
    with progress_bar(description, len(jobs), "district", show) as (done, tick):
        stopped = threading.Event()

        def tick_or_stop() -> None:
            if stopped.is_set():
                raise CancelledError
            if tick:
                tick()

        def run(job: Sequence[Any]) -> Any:
            result = function(*job, tick_or_stop)
            if done:
                done()
            return result

        if len(jobs) < tuning.FEWEST_JOBS_FOR_THREADS:
            return list(map(run, jobs))
        with ThreadPoolExecutor(min(joblib.cpu_count(), tuning.MOST_THREADS)) as threads:
            try:
                return list(threads.map(run, jobs))
            finally:
                stopped.set()  # Ctrl-C and errors reach only this thread.
