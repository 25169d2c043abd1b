"""What each subcommand does. Each returns its text, and its object for `--json`."""

from __future__ import annotations

import os
import sys
import zipfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import causal_pp as cp
from causal_pp.identification.verdict import Standing, judge
from causal_pp.problem.question import read_question
from causal_pp.text.diagram import as_diagram
from causal_pp.text.files import write_file

Output = tuple[Any, dict[str, Any]]
_FIT_OPTIONS = ("seed", "method", "latent_states", "restarts", "device")


def _bins(specifications: list[tuple[str, list[str]]]) -> dict[str, Any]:
    try:
        return {
            name: int(values[0]) if len(values) == 1 else [float(v) for v in values if v]
            for name, values in specifications
        }
    except ValueError:
        raise cp.CausalError("--bins takes a number of bins or their edges, as in age=4 or age=40,60.") from None


def _data_options(args: Namespace) -> dict[str, Any]:
    if args.missing and args.missing_label:
        raise cp.CausalError("Give --missing drop or --missing-label, not both.")
    options = {"weights": args.weights, "states": dict(args.states), "bins": _bins(args.bins), "case": args.case}
    return options | {"missing": args.missing or args.missing_label}


def _fit_options(args: Namespace) -> dict[str, Any]:
    return _data_options(args) | {name: getattr(args, name) for name in _FIT_OPTIONS if getattr(args, name) is not None}


def _assumptions(args: Namespace) -> dict[str, Any]:
    return {"experiments": [(names.split(","), path) for names, path in args.experiment], "monotone": args.monotone}


def _interventions(args: Namespace) -> dict[str, str]:
    return {name: ",".join(parts) for name, parts in args.do}


def _open_model(args: Namespace) -> cp.CausalModel:
    if Path(args.model).suffix.lower() in (
        ".bif",
        ".xml",
        ".xmlbif",
        ".bifxml",
        ".xdsl",
        ".net",
        ".gz",
    ) and not zipfile.is_zipfile(args.model):
        return cp.CausalModel.read(args.model, args.latent)
    return cp.load(args.model)


def protect_inputs(args: Namespace) -> None:
    """Refuse to write over a file that the command reads."""
    inputs = [getattr(args, name, None) for name in ("diagram", "data", "model")] + [
        p for _, p in getattr(args, "experiment", ())
    ]
    for output in (getattr(args, name, None) for name in ("output", "html")):
        if (
            output
            and os.path.exists(output)
            and any(p and os.path.exists(p) and os.path.samefile(p, output) for p in inputs)
        ):
            raise cp.CausalError(f"{output} is an input of this command. Write to another file.")


def _write_rows(frame: Any, output: str | None) -> Output:
    if output is None:
        frame.to_csv(sys.stdout, index=False)
        return None, {}
    text = frame.to_csv(index=False, sep="\t" if output.lower().endswith(".tsv") else ",")
    write_file(output, frame.to_parquet(index=False) if output.lower().endswith(".parquet") else text.encode())
    return f"Wrote {len(frame):,} rows to {output}.", {}


def estimate(args: Namespace) -> Output:
    """Verify, fit, answer and check, or else bound."""
    report = cp.estimate(
        args.diagram, args.data, args.query, interval=args.interval, **_assumptions(args), **_fit_options(args)
    )
    if args.html:
        report.to_html(args.html)
    return report, report.to_dict() if args.json else {}


def identify(args: Namespace) -> Output:
    """Give the estimand, or the obstacle."""
    verdict = judge(*read_question(args.diagram, args.query))
    if estimand := verdict.estimand:
        text = (
            estimand.latex()
            if args.latex
            else f"Identifiable ({estimand.reason}).\n{verdict.query} = {estimand.formula}"
        )
    else:
        assert verdict.obstacle is not None
        text = f"{verdict.obstacle.obstacle}\ncausal-pp bounds gives the range that the data allow."
    return text, verdict.to_dict() if args.json else {}


def check(args: Namespace) -> Output:
    """Cross-check a fresh fit, or a saved model."""
    if zipfile.is_zipfile(args.diagram):
        model = cp.load(args.diagram)
    else:
        cp.identify(args.diagram, args.query)
        model = cp.fit(args.diagram, args.data, **_fit_options(args))
    result = cp.cross_check(model, args.data, args.query, seed=args.seed, **_data_options(args))
    return result, {"identifiable": True} | result.answer.to_dict() | result.to_dict()


def _answered(result: Any, identifiable: bool = True) -> Output:
    return result, {"identifiable": identifiable} | result.to_dict()


def plug_in(args: Namespace) -> Output:
    """Evaluate the estimand on the data's frequencies."""
    return _answered(
        cp.plug_in(args.diagram, args.data, args.query, interval=args.interval, seed=args.seed, **_data_options(args))
    )


def bounds(args: Namespace) -> Output:
    """Bound a query."""
    diagram = as_diagram(args.diagram)
    result = cp.bounds(
        diagram,
        args.data,
        args.query,
        interval=args.interval,
        seed=args.seed,
        **_assumptions(args),
        **_data_options(args),
    )
    return _answered(result, judge(diagram, result.query).standing is Standing.IDENTIFIED)


def finite_id(args: Namespace) -> Output:
    """Build FiniteID's tables, and describe or sample them."""
    tables = cp.finite_id(
        args.diagram, args.data, _interventions(args), outcome=args.outcome or None, **_data_options(args)
    )
    if args.rows is not None:
        return _write_rows(tables.sample(args.rows, args.seed), args.output)
    frames = (f"Table of {name}\n{frame.to_string(max_rows=20)}" for name, frame in tables.tables.items())
    return "\n\n".join([str(tables), *frames]), {}


def check_diagram(args: Namespace) -> Output:
    """Test the diagram's independences."""
    result = cp.check_diagram(args.diagram, args.data, **_data_options(args))
    return result, result.to_dict()


def fit(args: Namespace) -> Output:
    """Fit a model and save it."""
    model = cp.fit(args.diagram, args.data, **_fit_options(args))
    model.save(args.output)
    return f"{model}\n\nSaved to {args.output}.", model.to_dict()


def query(args: Namespace) -> Output:
    """Ask a saved model or a network file."""
    return _answered(_open_model(args).query(args.query, args.interval))


def sample(args: Namespace) -> Output:
    """Draw rows from a saved model or a network file."""
    model = _open_model(args).do(_interventions(args))
    return _write_rows(model.sample(args.rows, args.seed, args.variables or None), args.output)


def draw(args: Namespace) -> Output:
    """Draw a diagram, or convert it."""
    diagram, hedge = as_diagram(args.diagram), None
    try:
        if args.query:
            cp.identify(diagram, args.query)
    except cp.NotIdentifiableError as error:
        hedge = error.hedge
    if Path(args.output).suffix.lower() in (".dot", ".gv", ".gml", ".dagitty"):
        diagram.write(args.output)
    else:
        diagram.draw(hedge).save(args.output)
    return f"Wrote {args.output}.", {}
