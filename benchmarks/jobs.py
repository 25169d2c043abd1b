"""The jobs of the speed benchmark. Each is a function that prepares its input and returns what to time."""

import itertools
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import causal_pp as cp
from benchmarks import peers
from tests.generators import families, graphs, studies
from tests.generators.designs import DIFFERENCE
from tests.generators.graphs import chain, small_districts, ten_children
from tests.generators.questions import EFFECT
from tests.generators.structural import logic_chain
from tests.generators.truths import study

SCRATCH = Path(os.environ.get("CAUSAL_PP_SCRATCH") or tempfile.gettempdir())


def simulated(family):
    (design,) = family()
    return design.diagram, design.simulate(np.random.default_rng(0))


FAMILIES = {
    "10 confounders, 20,000 rows": (partial(simulated, families.no_effect), DIFFERENCE),
    "30 dependent confounders, 5,000 rows": (partial(simulated, families.thirty_confounders), DIFFERENCE),
    "front-door, 10,000 rows": (partial(study, graphs.FRONT_DOOR, 10_000), EFFECT),
    "front-door, 60 states, 100,000 rows": (partial(study, graphs.FRONT_DOOR, 100_000, (60,)), EFFECT),
    "latents with ten children, 10,000 rows": (partial(study, ten_children(), 10_000, (3,)), "P(V0028 | do(V0003))"),
    "100 variables in small districts, 10,000 rows": (
        partial(study, small_districts(100), 10_000),
        "P(V0099 | do(V0090))",
    ),
    "1,000 variables in small districts, 10,000 rows": (
        partial(study, small_districts(1000), 10_000),
        "P(V0999 | do(V0990))",
    ),
    "21-chain, 10,000 rows": (partial(study, chain(21), 10_000, (4,)), "P(V0020 | do(V0000))"),
    "21-chain, 100,000 rows": (partial(study, chain(21), 100_000, (4,)), "P(V0020 | do(V0000))"),
    "201-chain, 10,000 rows": (partial(study, chain(201), 10_000, (4,)), "P(V0200 | do(V0000))"),
    "21-chain, 10,000 rows, 5% of cells missing": (
        partial(study, chain(21), 10_000, (4,), 0.05),
        "P(V0020 | do(V0000))",
    ),
}
FRONT_DOOR, CHAIN = FAMILIES["front-door, 10,000 rows"][0], FAMILIES["21-chain, 10,000 rows"][0]


def calling(function, make, *arguments, **options):
    return partial(function, *make(), *arguments, **options)


def first_query(model, query, interval=None):
    """Forget the model's answers and the package's plans, so that every run is a first one."""
    from causal_pp.identification import estimand
    from causal_pp.identification import query as queries
    from causal_pp.inference.contraction import order

    for cached in (order._best_order, queries._parse, estimand._derive):
        cached.cache_clear()
    if interval:
        model.core.record.posterior.cpds.clear()
    return cp.CausalModel(model.core).query(query, interval)


def on_model(make, use):
    diagram, frame = make()
    return partial(use, cp.fit(diagram, frame), frame)


def command(*arguments, cold=False):
    diagram, frame = FRONT_DOOR()
    diagram.write(SCRATCH / "d.dagitty")
    frame.to_csv(SCRATCH / "d.csv", index=False)
    cp.fit(diagram, frame).save(SCRATCH / "d.model")

    def run():
        cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=SCRATCH)} if cold else {}
        words = [sys.executable, "-m", "causal_pp", *arguments]
        subprocess.run(words, cwd=SCRATCH, env=os.environ | cache, check=True, capture_output=True)

    return run


def large_file():
    from pyarrow import csv, table

    diagram, frame = study(small_districts(20), 100_000)
    rows = table(frame.replace({0: "no", 1: "yes"}).astype(str))
    with csv.CSVWriter(
        SCRATCH / "large.csv", rows.schema, write_options=csv.WriteOptions(quoting_style="none")
    ) as writer:
        for _ in range(100):
            writer.write(rows)
    return partial(cp.fit, diagram, SCRATCH / "large.csv")


def identify(graph):
    directed, confounded, nodes = graph
    pairs = [pair for group in confounded for pair in itertools.pairwise(group)]
    return partial(
        lambda: (
            cp.identification.estimand._derive.cache_clear(),
            cp.identify(cp.Diagram(directed, pairs), f"P({nodes[-1]} | do({nodes[0]}))"),
        )
    )


def finite_id(use):
    diagram, frame = study(small_districts(1000), 100_000)
    build = partial(cp.finite_id, diagram, frame, do={"V0500": 1})
    return build if use is None else partial(use, build(), frame)


def counterfactual():
    return partial(first_query, logic_chain(100), "P(V99[V0=0]=1 | V0=1, V50=1, V99=0)")


def network_query(path, run):
    """The effect of the last variable's middle ancestor on it."""
    model = cp.CausalModel.read(path)
    outcome = max(model.diagram.observed, key=lambda name: len(model.diagram.ancestors(name)))
    causes = model.diagram.ancestors(outcome)
    treatment = causes[(len(causes) - 1) // 2]
    return run(model, treatment, outcome) if run else partial(first_query, model, f'P("{outcome}" | do("{treatment}"))')


def network_rows(path, job):
    model = cp.CausalModel.read(path)
    return job(model, model.sample(20_000))


def all_jobs(networks):
    """(job, who, prepare) for every timing."""
    for name, (make, query) in FAMILIES.items():
        yield f"fit: {name}", "causal_pp", partial(calling, cp.fit, make)
        if make in (FRONT_DOOR, CHAIN):
            for who, peer in (
                ("one Pyro step", peers.pyro_step),
                ("pgmpy", peers.pgmpy_fit),
                ("pyAgrum", peers.pyagrum_fit),
            ):
                yield f"fit: {name}", who, partial(lambda peer, make: peer(*make()), peer, make)
        yield (
            f"query with its interval: {name}",
            "causal_pp",
            partial(on_model, make, lambda m, _, q=query: first_query(m, q, 0.95)),
        )
        yield f"estimate: {name}", "causal_pp", partial(calling, cp.estimate, make, query)
    for name, make, query in (("front-door", FRONT_DOOR, EFFECT), ("21-chain", CHAIN, "P(V0020 | do(V0000))")):
        ours = {
            "fit by SVI": partial(calling, cp.fit, make, method="svi"),
            "plug_in": partial(calling, cp.plug_in, make, query),
            "check_diagram": partial(calling, cp.check_diagram, make),
            "cross_check": partial(on_model, make, partial(cp.cross_check, query=query)),
            "sample 100,000": partial(on_model, make, lambda model, _: model.sample(100_000)),
            "log_prob of 10,000": partial(on_model, make, cp.CausalModel.log_prob),
            "save and load": partial(
                on_model, make, lambda model, _: (model.save(SCRATCH / "m"), cp.load(SCRATCH / "m"))
            ),
        }
        yield from ((f"{job}: {name}", "causal_pp", prepare) for job, prepare in ours.items())
    three_states = partial(study, graphs.INSTRUMENT, 10_000, (3,))
    ours = {
        "repeated query: 99-chain": partial(
            on_model, partial(study, chain(99), 1000, (4,)), lambda m, _: m.query("P(V0098 | do(V0000))", None)
        ),
        "fit: CSV of 10 million rows and 20 variables": large_file,
        "identify: 1,001-chain": partial(identify, chain(1001)),
        "identify: 1,000 variables in small districts": partial(identify, small_districts(1000)),
        "finite_id: tables for 1,000 variables, 100,000 rows": partial(finite_id, None),
        "finite_id: 100,000 samples": partial(finite_id, lambda tables, _: tables.sample(100_000)),
        "finite_id: 100,000 evaluations": partial(finite_id, lambda tables, frame: tables.log_prob(frame)),
        "counterfactual: 200 nodes": counterfactual,
        "bounds: Lipid": lambda: partial(
            cp.bounds, studies.INSTRUMENT_DIAGRAM, studies.LIPID, studies.ACE, weights="count"
        ),
        "bounds: Tian and Pearl's PN": lambda: partial(
            cp.bounds,
            "drug -> death; drug <-> death",
            studies.DRUG_SURVEY,
            cp.queries.pn("drug", "death"),
            weights="count",
            experiments=[(["drug"], studies.DRUG_TRIAL)],
        ),
        "bounds: three-state instrument, nine cells": partial(calling, cp.bounds, three_states, EFFECT),
        "bounds: the same with uncertainty": partial(calling, cp.bounds, three_states, EFFECT, interval=0.95),
        "command: estimate, compiling the kernel": partial(
            command, "estimate", "d.dagitty", "d.csv", EFFECT, cold=True
        ),
    }
    asked = ("d.dagitty", "d.csv", EFFECT)
    commands = dict.fromkeys(("estimate", "check", "bounds", "plug-in"), asked) | {
        "identify": ("d.dagitty", EFFECT),
        "finite-id": (*asked[:2], "--do", "X=1"),
        "check-diagram": asked[:2],
        "fit": (*asked[:2], "-o", "out.model"),
        "query": ("d.model", EFFECT),
        "sample": ("d.model", "-n", "10000"),
        "draw": ("d.dagitty", "-o", "d.svg"),
    }
    ours |= {f"command: {name}": partial(command, name, *arguments) for name, arguments in commands.items()}
    yield from ((job, "causal_pp", prepare) for job, prepare in ours.items())
    for path in networks:
        name = path.name.split(".")[0]
        for who, run in (("causal_pp", None), ("pgmpy", peers.pgmpy_query), ("pyAgrum", peers.pyagrum_query)):
            yield f"first query: {name}", who, partial(network_query, path, run)
        if name in ("alarm", "andes", "barley"):
            rates = {
                ("sample", "causal_pp"): lambda model, frame: partial(model.sample, len(frame)),
                ("sample", "pgmpy"): lambda model, frame: peers.pgmpy_sample(model, len(frame)),
                ("log_prob", "causal_pp"): lambda model, frame: partial(model.log_prob, frame),
                ("log_prob", "pgmpy, 20 rows"): peers.pgmpy_log_prob,
            }
            yield from (
                (f"{job} of 20,000: {name}", who, partial(network_rows, path, run)) for (job, who), run in rates.items()
            )
