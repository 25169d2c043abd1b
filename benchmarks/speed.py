"""Time every public call and subcommand, with its peak memory, beside the peers that can do the job.

Each timing has a process of its own. It is the median of several runs after a first one, or that
first run alone where it is slow.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.jobs import CHAIN, all_jobs


def measure(run):
    times = []
    while not times or (len(times) < 30 and sum(times) < 0.7) or (len(times) == 1 and times[0] < 4):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def in_own_process(number, cap, scratch):
    words = [sys.executable, "-m", "benchmarks.speed", *sys.argv[1:], "--job", str(number)]
    try:
        done = subprocess.run(
            words, env=os.environ | {"CAUSAL_PP_SCRATCH": scratch}, capture_output=True, text=True, timeout=cap
        )
    except subprocess.TimeoutExpired:
        return f"over {cap} s"
    if done.returncode:
        return f"failed: {done.stderr.strip().splitlines()[-1][:200]}"
    seconds, gigabytes = json.loads(done.stdout.splitlines()[-1])
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms", gigabytes


def kernel_rate():
    """The kernel's multiply-adds per second, beside those of a large matrix product."""
    from causal_pp.inference.counts import Counts
    from causal_pp.inference.likelihood.block import Block, Layout, tied_families
    from causal_pp.inference.likelihood.executor import KernelExecutor
    from causal_pp.inference.likelihood.plan import plan_block
    from causal_pp.inference.likelihood.simd.lanes import LANES, aligned_copy

    diagram, frame = CHAIN()
    counts = Counts({name: frame[name].to_numpy() for name in frame}, dict.fromkeys(frame, 4), np.ones(len(frame)))
    block = Block.gather(max(tied_families(diagram.full_graph.parents, diagram.hidden), key=len), counts)
    for states in (4, 8):
        layout = Layout(block, dict.fromkeys(block.hidden, states))
        plan, point = (
            plan_block(block, layout.sizes),
            aligned_copy(layout.normalised(np.ones(layout.size)[:, None]), np.float32),
        )
        executor = KernelExecutor(layout, plan, np.float32)
        rate = 3 * LANES * plan.work(layout.sizes) / measure(lambda run=executor, at=point: run(at))
        print(f"kernel on the 21-chain, {states} latent states: {rate / 1e9:.0f} G multiply-adds a second")
    matrix = np.ones((3000, 3000), dtype=np.float32)
    print(
        "single-precision matrix product: "
        f"{3000**3 / measure(lambda: matrix @ matrix) / 1e9:.0f} G multiply-adds a second"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=Path, help="a folder of BIF files, for the jobs on standard networks")
    parser.add_argument("--only", default="", help="a pattern for the jobs or tools to run")
    parser.add_argument("--cap", type=int, default=40, help="seconds for each peer")
    parser.add_argument("--job", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    jobs = list(all_jobs(sorted(arguments.networks.glob("*.bif*")) if arguments.networks else []))
    if arguments.job is not None:
        seconds = measure(jobs[arguments.job][2]())
        whose = resource.RUSAGE_CHILDREN if jobs[arguments.job][0].startswith("command") else resource.RUSAGE_SELF
        print(json.dumps([seconds, resource.getrusage(whose).ru_maxrss / 1e6]))
        return
    if not arguments.networks:
        print("Skipping the jobs on standard networks: they need --networks FOLDER.")
    with tempfile.TemporaryDirectory() as scratch:
        for number, (job, who, _) in enumerate(jobs):
            if re.search(arguments.only, f"{job} {who}"):
                result = in_own_process(number, 600 if who == "causal_pp" else arguments.cap, scratch)
                shown = result if isinstance(result, str) else f"{result[0]:>9} {result[1]:5.2f} GB"
                print(f"{job:<76} {who:<14} {shown}", flush=True)
    if re.search(arguments.only, "kernel"):
        kernel_rate()


if __name__ == "__main__":
    main()
