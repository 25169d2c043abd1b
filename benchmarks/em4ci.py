"""The EM4CI benchmark (Raichev, Tian, Ihler and Dechter): error and time beside the published figures."""

import argparse
import json
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

import causal_pp as cp
from benchmarks import peers

LARGE = ("25_chain_10000", "99_chain_10000", "45_cone_10000", "65_diamond_10000")


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def study(folder, case):
    return cp.Diagram.read(folder / case["diagram"]), pd.read_csv(
        folder / case["data"], sep=None, engine="python", dtype=str, keep_default_na=False
    )


def model_row(folder, case):
    *treatments, outcome = case["axes"]
    truth, published = np.array(case["truth"]), case.get("published", {})
    model, fit_time = timed(lambda: cp.fit(folder / case["diagram"], folder / case["data"], states=case["states"]))
    _, query_time = timed(lambda: model.query(case["query"], interval=None))
    answer, interval_time = timed(lambda: model.query(case["query"]))
    baselines = {"P(Y)": f"P({outcome})", "P(Y|X)": f"P({outcome} | {', '.join(treatments)})"}
    row = {"error": np.abs(answer.value - truth).mean(), "published": published.get("em4ci_mad")}
    for name, query in baselines.items():
        value = cp.plug_in(model.diagram, folder / case["data"], query, states=case["states"], interval=None).value
        row[name] = np.abs(value - truth).mean()
    row |= {
        "covered": ((answer.lower <= truth) & (truth <= answer.upper)).mean(),
        "unsupported": answer.unsupported.mean(),
    }
    return row | {
        "fit s": fit_time,
        "query s": query_time,
        "interval s": interval_time,
        "published s": published.get("em4ci_seconds"),
    }


def plug_in_row(folder, case):
    answer, seconds = timed(
        lambda: cp.plug_in(folder / case["diagram"], folder / case["data"], case["query"], states=case["states"])
    )
    published = case.get("published", {}).get("plug_in_mad")
    return {"plug-in": np.abs(answer.value - case["truth"]).mean(), "its published": published, "plug-in s": seconds}


def main(folder):
    cases = {case["name"]: case for case in json.loads((folder / "cases.json").read_text())}
    model_row(folder, cases["25_chain_1000"])  # Compile the kernel, or load it.
    table = pd.DataFrame({name: model_row(folder, case) for name, case in cases.items()}).T.astype(float)
    memory = peak_gigabytes()
    table = table.join(pd.DataFrame({name: plug_in_row(folder, case) for name, case in cases.items()}).T.astype(float))
    print(table.round(4).to_string(na_rep=""))
    synthetic = table[[case["family"] == "synthetic" for case in cases.values()]]
    seconds = [column for column in table if column.endswith(" s")]
    print(f"\nThe {len(synthetic)} synthetic cases. Means:", synthetic.drop(columns=seconds).mean().round(4).to_dict())
    print("Total seconds:", synthetic[seconds].sum().round(1).to_dict())
    print(f"Peak memory: {memory:.2f} GB after the models, {peak_gigabytes():.2f} GB after the plug-in\n")
    ratios = []
    for name in LARGE:
        diagram, frame = study(folder, cases[name])
        step = peers.pyro_step(diagram, frame)
        step()
        one, fit = (
            np.median([timed(job)[1] for _ in range(3)]) for job in (step, lambda d=diagram, f=frame: cp.fit(d, f))
        )
        ratios.append(fit / one)
        print(f"{name}: the whole fit takes {fit:.2f} s, one Pyro step {one:.2f} s, so {ratios[-1]:.1f} steps")
    print(f"Geometric mean: {np.exp(np.log(ratios).mean()):.1f} steps")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds the benchmark's cases.json")
    main(parser.parse_args().folder)
