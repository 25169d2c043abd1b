"""Variants of the fit on generated models, exact counts, a missing mediator, and FiniteID's rate."""

import argparse
import itertools

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

import causal_pp as cp
from tests.generators.graphs import paired_districts
from tests.generators.strong_models import strong_front_door, strong_model
from tests.generators.truths import given_model, make_truth

ROWS = (500, 5000)


def one_strong_model(seed, with_svi):
    rng = np.random.default_rng([1, seed])
    truth, x, y = strong_model(rng)
    query, effect, records = f"P({y} | do({x}))", truth.effect([y], [x]), []
    for count in ROWS:
        study, states = (truth.text, truth.sample(count, rng)), {"states": truth.states}
        model, forced = cp.fit(*study, **states), cp.fit(*study, latent_states=1, **states)
        answers = {"default": model.query(query), "plug-in": cp.plug_in(*study, query, **states)}
        if with_svi:
            answers["SVI"] = cp.fit(*study, method="svi", **states).query(query)
        variants = {"EM4CI": cp.EM4CI, "best restart": {"average": False}, "from 2 states": {"min_states": 2}}
        variants |= {f"penalty={name}": {"penalty": name, "min_states": 2} for name in ("latents", "tables")}
        values = {name: cp.fit(*study, **more, **states).query(query, None).value for name, more in variants.items()}
        values |= {"P(Y)": truth.joint([y]), "P(Y | X)": truth.effect([y], [], [x])}
        supported = not answers["plug-in"].unsupported.any()
        for name, value in ({name: answer.value for name, answer in answers.items()} | values).items():
            record = {"rows": count, "estimator": name, "supported": supported, "error": np.abs(value - effect).mean()}
            if answer := answers.get(name):
                covered = (answer.lower <= effect) & (effect <= answer.upper)
                record |= {"coverage": covered.mean(), "width": (answer.upper - answer.lower).mean()}
            records.append(record)
        is_off = np.abs(forced.query(query, None).value - effect).max() >= 0.05
        for name, checked in {"default fit": model, "one latent state, off by 0.05": forced}.items():
            if count == max(ROWS) and (checked is model or is_off):
                records.append({"checked": name, "agrees": str(cp.cross_check(checked, study[1], query).agrees)})
    return records


def strong_models(count, with_svi):
    frame = pd.DataFrame(itertools.chain(*Parallel()(delayed(one_strong_model)(n, with_svi) for n in range(count))))
    errors = frame.pivot_table("error", "estimator", "rows", margins=True).iloc[:-1]
    print(f"Mean absolute error on {count} strongly confounded models")
    print(errors.assign(**{"÷ EM4CI": errors["All"] / errors.loc["EM4CI", "All"]}).round(4), end="\n\n")
    intervals = frame.dropna(subset="coverage")
    for keys in (["estimator", "rows", "supported"], ["estimator"]):
        table = intervals.groupby(keys)[["coverage", "width", "error"]].mean()
        print(table.assign(**{"width ÷ error": table["width"] / table["error"]}).round(3), end="\n\n")
    print(pd.crosstab(frame["checked"], frame["agrees"], normalize="index").round(3), end="\n\n")


def one_exact_model(seed):
    rng = np.random.default_rng([2, seed])
    truth, x, y = strong_model(rng, alphas=(0.5, 1.0))
    model = cp.fit(truth.text, truth.exact_counts(), weights="count", states=truth.states)
    return np.abs(model.query(f"P({y} | do({x}))", None).value - truth.effect([y], [x])).max(), model.converged


def exact_counts(count):
    errors, converged = np.array(Parallel()(delayed(one_exact_model)(seed) for seed in range(count))).T
    print(f"Exact counts of 10^9 on {count} models: the worst cell is off by {errors.max():.5f}, ", end="")
    print(f"{(errors > 0.005).sum()} models are past 0.005, and {converged.sum():.0f} fits converged\n")


def missing_mediator(repeats=40):
    rng = np.random.default_rng(3)
    truth = strong_front_door(rng)
    effect, rate = truth.effect("Y", "X")[1, 1], min(0.25 / truth.joint("Y")[1], 0.95)
    results = {"summed out": [], "dropped": []}
    for _ in range(repeats):
        rows = truth.sample(5000, rng)
        rows["M"] = rows["M"].mask((rows["Y"] == 1) & (rng.random(len(rows)) < rate))
        for name, missing in (("summed out", None), ("dropped", "drop")):
            results[name].append(cp.fit(truth.text, rows, missing=missing).query("P(Y=1 | do(X=1))", None).value)
    means = ", ".join(f"{name} {np.mean(v):.4f} ± {np.std(v) / repeats**0.5:.4f}" for name, v in results.items())
    print(f"With {rows['M'].isna().mean():.0%} of the mediator missing, the truth is {effect:.4f}: {means}\n")


def finite_id_rate(counts=(1000, 10_000, 100_000)):
    rng, table = np.random.default_rng(4), {}
    for size in (10, 50, 200):
        truth = make_truth(rng, *paired_districts(size), states=(2,), alpha=3)
        held = given_model(truth).do({"V0000": 1})
        probe = held.sample(20_000)
        logs, distances = held.log_prob(probe), []
        for count in counts:
            fits = (cp.finite_id(truth.text, truth.sample(count, rng), do={"V0000": 1}) for _ in range(5))
            distances.append(np.mean([-np.expm1((tables.log_prob(probe) - logs).clip(max=0)) for tables in fits]))
        table[size] = dict(zip(counts, distances, strict=True)) | {
            "slope": np.polyfit(np.log(counts), np.log(distances), 1)[0]
        }
    print("FiniteID's total variation error, by variables and rows. A slope of -0.5 is 1/√m")
    print(pd.DataFrame(table).T.round(4))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--no-svi", action="store_true")
    arguments = parser.parse_args()
    with parallel_config(n_jobs=-1):
        strong_models(arguments.models, not arguments.no_svi)
        exact_counts(arguments.models // 2)
    missing_mediator()
    finite_id_rate()
