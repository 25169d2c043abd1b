"""The torch executor on a device, beside the CPU kernel on the same machine."""

import argparse

import joblib
import numpy as np
import torch

import causal_pp as cp
from benchmarks.em4ci import timed
from tests.generators.graphs import chain
from tests.generators.truths import study


def main(device):
    print(
        torch.cuda.get_device_name(device) if device.startswith("cuda") else device, "and", joblib.cpu_count(), "cores"
    )
    for length, rows, method in (
        (5, 100, "em"),
        (21, 10_000, "em"),
        (99, 10_000, "em"),
        (21, 300_000, "em"),
        (21, 10_000, "svi"),
    ):
        diagram, frame = study(chain(length), rows, (4,))
        values = []
        for where in (None, device):
            model, fit = timed(lambda d=diagram, f=frame, m=method, w=where: cp.fit(d, f, method=m, device=w))
            answer, interval = timed(lambda m=model, n=length: m.query(f"P(V{n - 1:04} | do(V0000))"))
            values.append(answer.value)
            print(
                f"{length}-chain, {rows:,} rows, {method}, {where or 'kernel'}: fit {fit:.2f} "
                f"s, interval {interval:.2f} s"
            )
        print(f"  the answers differ by {np.abs(np.subtract(*values)).max():.1e}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cuda")
    main(parser.parse_args().device)
