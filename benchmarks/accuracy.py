"""Bias, coverage and width of the estimators, on families of studies whose true answers are known."""

import argparse
import re
from functools import partial

import numpy as np
import pandas as pd
from joblib import parallel_config

import causal_pp as cp
from benchmarks.logistic import standardise
from causal_pp.checks.simulated_studies import run_studies
from tests.generators.families import FAMILIES

FIT_VARIANTS = {"default": {}, "EM4CI": dict(cp.EM4CI), "SVI": {"method": "svi"}}
ESTIMATORS = (*FIT_VARIANTS, "plug-in", "logistic")

LEAST_COVERAGE = 0.90
MEAN_COVERAGE = (0.93, 0.97)
MOST_BIAS = 1 / 3  # In standard errors.
MOST_WIDTH = 1.2  # In efficient widths.

COLUMNS = {
    "bias÷SE": "+.2f",
    "RMSE": ".4g",
    "coverage": ".1%",
    "width": ".4g",
    "÷efficient": ".2f",
    "unsupported": ".0%",
    "refused": ".0%",
    "seconds": ".3f",
}


def _fitted(design, options, rows, seed):
    return cp.fit(design.diagram, rows, seed=seed, progress=False, **design.options, **options).query(design.query)


def _plug_in(design, rows, seed):
    """On the complete rows, since the plug-in cannot use the others."""
    return cp.plug_in(design.diagram, rows, design.query, seed=seed, missing="drop", **design.options)


def estimators_for(design, names):
    """Those of the named estimators that apply to a design."""
    found = {name: partial(_fitted, design, options) for name, options in FIT_VARIANTS.items()}
    found["plug-in"] = partial(_plug_in, design)
    if design.adjust_for is not None:
        found["logistic"] = partial(standardise, design)
    return {name: found[name] for name in names if name in found}


def measure_design(design, names, repeats, seed):
    """A row of figures for each estimator."""
    calibration = run_studies(design.simulate, design.truth, estimators_for(design, names), repeats, seed)
    if not calibration.runs:
        return pd.DataFrame(columns=[*COLUMNS, "not finite"])
    measures = calibration.to_pandas()
    figures = {
        "bias÷SE": measures["bias"] / measures["standard_error"],
        "RMSE": measures["error"],
        "coverage": measures["coverage"],
        "width": measures["width"],
        "÷efficient": measures["width"] / design.efficient_width,
        "unsupported": measures["unsupported"],
        "refused": measures["refused"],
        "seconds": pd.Series({name: runs.seconds for name, runs in calibration.runs.items()}),
        "not finite": measures["not_finite"],
    }
    return pd.DataFrame(figures)


def averaged(tables):
    """The mean of each estimator's figures. Biases count by their size, so that they cannot cancel."""
    if len(tables) == 1:
        return tables[0]
    stacked = pd.concat([table for table in tables if len(table)] or tables)
    stacked["bias÷SE"] = stacked["bias÷SE"].abs()
    return stacked.groupby(level=0, sort=False).mean()


def missed_targets(figures):
    """The targets that one estimator misses in one family."""
    misses = {
        "bias": abs(figures["bias÷SE"]) >= MOST_BIAS,
        "coverage": figures["coverage"] < LEAST_COVERAGE,
        "width": figures["÷efficient"] > MOST_WIDTH,
        "refusals": figures["refused"] > 0,
    }
    return [target for target, is_missed in misses.items() if is_missed]


def print_line(family, half, estimator, cells, remark):
    print(f"{family:31}{half:10}{estimator:10}" + "".join(f"{cell:>12}" for cell in cells) + f"  {remark}", flush=True)


def formatted(figures):
    return ["-" if np.isnan(figures[name]) else format(figures[name], style) for name, style in COLUMNS.items()]


def print_family(family, table):
    for estimator, figures in table.iterrows():
        remarks = missed_targets(figures)
        if figures["not finite"] > 0:
            remarks.append(f"({figures['not finite']:.0%} not finite)")
        print_line(family.name, family.half, estimator, formatted(figures), " ".join(remarks))


def print_averages(half, tables):
    """Means over families. RMSE and width are left out, because the families' scales differ."""
    for estimator, figures in averaged(tables).iterrows():
        own = [table.loc[estimator] for table in tables if estimator in table.index]
        met = sum(not missed_targets(each) for each in own)
        remark = f"meets every target in {met} of {len(own)}"
        if not MEAN_COVERAGE[0] <= figures["coverage"] <= MEAN_COVERAGE[1]:
            remark += "; misses the mean coverage"
        print_line("average", half, estimator, formatted({**figures, "RMSE": np.nan, "width": np.nan}), remark)


def report(families, names, repeats, seed):
    print(
        f"{repeats} studies of each design. Targets: |bias| under {MOST_BIAS:.2f} standard errors, width at most "
        f"{MOST_WIDTH} efficient widths,\nand coverage of {LEAST_COVERAGE:.0%} in each family and "
        f"{MEAN_COVERAGE[0]:.0%} to {MEAN_COVERAGE[1]:.0%} on average. Monte Carlo errors are about "
        f"{repeats**-0.5:.2f} in bias÷SE and {np.sqrt(0.95 * 0.05 / repeats):.1%} in coverage.\n"
    )
    print_line("family", "half", "estimator", COLUMNS, "misses")
    halves = {}
    for family in families:
        table = averaged([measure_design(design, names, repeats, seed) for design in family.designs()])
        print_family(family, table)
        halves.setdefault(family.half, []).append(table)
    print()
    for half, tables in halves.items():
        print_averages(half, tables)
    if len(halves) > 1:
        print_averages("both", [table for tables in halves.values() for table in tables])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regular expression for the families' names")
    parser.add_argument("--repeats", type=int, default=200, metavar="N", help="studies of each design")
    parser.add_argument("--half", choices=["tuning", "held-out"])
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=["default", "plug-in", "logistic"])
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes, or -1 for one on each core")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    families = [family for family in FAMILIES if re.search(options.only, family.name)]
    if options.half:
        families = [family for family in families if family.half == options.half.replace("-", " ")]
    if not families:
        parser.error(f"No family matches. They are {', '.join(family.name for family in FAMILIES)}.")
    if options.repeats < 2:
        parser.error("A standard error needs two repeats or more.")
    with parallel_config(n_jobs=options.jobs):
        report(families, options.estimators, options.repeats, options.seed)


if __name__ == "__main__":
    main()
