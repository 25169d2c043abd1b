"""What each subcommand does. Each returns its text, and its object for `--json`."""

from __future__ import annotations

import os
import sys
import zipfile
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import causal_pp as cp
from causal_pp import limits
from causal_pp.identification.verdict import Standing, judge
from causal_pp.problem.question import read_question
from causal_pp.text.diagram import as_diagram
from causal_pp.text.files import write_file

_FIT_OPTIONS = ("seed", "method", "latent_states", "restarts", "device")
_NETWORK_SUFFIXES = (".bif", ".xml", ".xmlbif", ".bifxml", ".xdsl", ".net", ".gz")
_DIAGRAM_SUFFIXES = (".dot", ".gv", ".gml", ".dagitty")


class Output(NamedTuple):
    """What to print, or None for nothing, and the object that `--json` prints in its place."""

    text: Any
    plain: dict[str, Any] | None = None


def _count_or_edges(values: list[str]) -> int | list[float]:
    try:
        if len(values) == 1:
            return int(values[0])
        return [float(value) for value in values if value]  # A trailing comma marks a single edge.
    except ValueError:
        raise cp.CausalError("--bins takes a number of bins or their edges, as in age=4 or age=40,60.") from None


def _data_options(args: Namespace) -> dict[str, Any]:
    if args.missing and args.missing_label:
        raise cp.CausalError("Give --missing drop or --missing-label, not both.")
    return {
        "weights": args.weights,
        "states": dict(args.states),
        "bins": {name: _count_or_edges(values) for name, values in args.bins},
        "case": args.case,
        "missing": args.missing or args.missing_label,
    }


def _fit_options(args: Namespace) -> dict[str, Any]:
    options = _data_options(args)
    for name in _FIT_OPTIONS:
        value = getattr(args, name)
        if value is not None:
            options[name] = value
    return options


def _assumptions(args: Namespace) -> dict[str, Any]:
    experiments = [(names.split(","), path) for names, path in args.experiment]
    return {"experiments": experiments, "monotone": args.monotone}


def _interventions(args: Namespace) -> dict[str, str]:
    # Every NAME=VALUE is split at its commas, but here they belong to the label.
    return {name: ",".join(parts) for name, parts in args.do}


def _open_model(args: Namespace) -> cp.CausalModel:
    is_network = Path(args.model).suffix.lower() in _NETWORK_SUFFIXES
    if is_network and not zipfile.is_zipfile(args.model):  # A saved model is a zip file, whatever its name.
        return cp.CausalModel.read(args.model, args.latent)
    return cp.load(args.model)


def _existing_files(paths: list[str | None]) -> list[str]:
    return [path for path in paths if path and os.path.exists(path)]


def protect_inputs(args: Namespace) -> None:
    """Refuse to write over a file that the command reads."""
    inputs = [getattr(args, name, None) for name in ("diagram", "data", "model")]
    inputs += [path for _, path in getattr(args, "experiment", ())]
    outputs = [getattr(args, name, None) for name in ("output", "html")]
    for output in _existing_files(outputs):
        if any(os.path.samefile(path, output) for path in _existing_files(inputs)):
            raise cp.CausalError(f"{output} is an input of this command. Write to another file.")


def _write_rows(frame: Any, path: str | None) -> Output:
    if path is None:
        frame.to_csv(sys.stdout, index=False)
        return Output(None)
    if path.lower().endswith(".parquet"):
        content = frame.to_parquet(index=False)
    else:
        separator = "\t" if path.lower().endswith(".tsv") else ","
        content = frame.to_csv(index=False, sep=separator).encode()
    write_file(path, content)
    return Output(f"Wrote {len(frame):,} rows to {path}.")


def _answered(result: Any, identifiable: bool = True) -> Output:
    return Output(result, {"identifiable": identifiable} | result.to_dict())


def estimate(args: Namespace) -> Output:
    """Verify, fit, answer and check, or else bound."""
    options = _assumptions(args) | _fit_options(args)
    report = cp.estimate(args.diagram, args.data, args.query, interval=args.interval, **options)
    if args.html:
        report.to_html(args.html)
    return Output(report, report.to_dict() if args.json else None)


def identify(args: Namespace) -> Output:
    """Give the estimand, or the obstacle."""
    diagram, question = read_question(args.diagram, args.query)
    verdict = judge(diagram, question)
    if verdict.estimand is None:
        assert verdict.obstacle is not None
        text = f"{verdict.obstacle.obstacle}\ncausal-pp bounds gives the range that the data allow."
    elif args.latex:
        text = verdict.estimand.latex()
    else:
        text = f"Identifiable ({verdict.estimand.reason}).\n{verdict.query} = {verdict.estimand.formula}"
    return Output(text, verdict.to_dict() if args.json else None)


def check(args: Namespace) -> Output:
    """Cross-check a fresh fit, or a saved model."""
    if zipfile.is_zipfile(args.diagram):
        model = cp.load(args.diagram)
    else:
        cp.identify(args.diagram, args.query)  # Refuses a query before a fit is spent on it.
        model = cp.fit(args.diagram, args.data, **_fit_options(args))
    result = cp.cross_check(model, args.data, args.query, seed=args.seed, **_data_options(args))
    return Output(result, {"identifiable": True} | result.answer.to_dict() | result.to_dict())


def plug_in(args: Namespace) -> Output:
    """Evaluate the estimand on the data's frequencies."""
    options = _data_options(args)
    answer = cp.plug_in(args.diagram, args.data, args.query, interval=args.interval, seed=args.seed, **options)
    return _answered(answer)


def bounds(args: Namespace) -> Output:
    """Bound a query."""
    diagram = as_diagram(args.diagram)
    options = _assumptions(args) | _data_options(args)
    result = cp.bounds(diagram, args.data, args.query, interval=args.interval, seed=args.seed, **options)
    verdict = judge(diagram, result.query)
    return _answered(result, identifiable=verdict.standing is Standing.IDENTIFIED)


def finite_id(args: Namespace) -> Output:
    """Build FiniteID's tables, and describe or sample them."""
    options = _data_options(args)
    result = cp.finite_id(args.diagram, args.data, _interventions(args), outcome=args.outcome or None, **options)
    if args.rows is not None:
        return _write_rows(result.sample(args.rows, args.seed), args.output)
    blocks = [str(result)]
    for name, frame in result.tables.items():
        table = frame.to_string(max_rows=limits.FINITE_ID_ROWS_PRINTED)
        blocks.append(f"Table of {name}\n{table}")
    return Output("\n\n".join(blocks))


def check_diagram(args: Namespace) -> Output:
    """Test the diagram's independences."""
    result = cp.check_diagram(args.diagram, args.data, **_data_options(args))
    return Output(result, result.to_dict())


def fit(args: Namespace) -> Output:
    """Fit a model and save it."""
    model = cp.fit(args.diagram, args.data, **_fit_options(args))
    model.save(args.output)
    return Output(f"{model}\n\nSaved to {args.output}.", model.to_dict())


def query(args: Namespace) -> Output:
    """Ask a saved model or a network file."""
    model = _open_model(args)
    return _answered(model.query(args.query, args.interval))


def sample(args: Namespace) -> Output:
    """Draw rows from a saved model or a network file."""
    model = _open_model(args).do(_interventions(args))
    rows = model.sample(args.rows, args.seed, args.variables or None)
    return _write_rows(rows, args.output)


def draw(args: Namespace) -> Output:
    """Draw a diagram, or convert it."""
    diagram = as_diagram(args.diagram)
    hedge = None
    if args.query:
        try:
            cp.identify(diagram, args.query)
        except cp.NotIdentifiableError as error:
            hedge = error.hedge
    if Path(args.output).suffix.lower() in _DIAGRAM_SUFFIXES:
        diagram.write(args.output)
    else:
        diagram.draw(hedge).save(args.output)
    return Output(f"Wrote {args.output}.")
