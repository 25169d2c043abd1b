"""The command's arguments, and its one place for printing and for errors."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

import causal_pp as cp
from causal_pp.cli import commands


def _assignment(text: str) -> tuple[str, list[str]]:
    name, sign, values = text.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), values.split(",")


def _level(text: str) -> float | None:
    return None if text.lower() == "none" else float(text)


def _many(metavar: Any, help: str, **more: Any) -> dict[str, Any]:
    return {"action": "append", "default": [], "metavar": metavar, "help": f"{help}; may be repeated", **more}


_ARGUMENTS: dict[str, dict[str, Any]] = {
    "diagram": {"help": "a dagitty, DOT or GML file, or the diagram's text"},
    "data": {"help": "a CSV, TSV or Parquet file"},
    "model": {"help": "a saved model, or a BIF, XMLBIF, XDSL or NET file"},
    "query": {"nargs": "?", "help": "by default, the effect of the diagram's exposure on its outcome"},
    "--weights": {"metavar": "COLUMN", "help": "a column of counts"},
    "--states": _many("NAME=A,B", "a variable's labels, in order", type=_assignment),
    "--bins": _many("NAME=N", "cut a numeric column into N bins, or at edges such as 40,60", type=_assignment),
    "--missing": {"choices": ["drop"], "help": "drop incomplete rows instead of summing their cells out"},
    "--missing-label": _many("LABEL", "one more label that means a missing cell"),
    "--case": {"choices": ["merge", "keep"], "help": "what to do with labels that differ only in case"},
    "--method": {"choices": ["em", "svi"], "help": "how to fit (default: em)"},
    "--latent-states": {"type": int, "metavar": "K", "help": "the latents' cardinality (default: by BIC)"},
    "--restarts": {"type": int, "metavar": "N", "help": "random starts of EM (default: 16)"},
    "--device": {"help": "a torch device, such as cuda"},
    "--seed": {"type": int, "default": 0, "help": "the same seed gives the same result (default: 0)"},
    "--interval": {"type": _level, "default": 0.95, "metavar": "LEVEL", "help": "a level, or none (default: 0.95)"},
    "--experiment": _many(("VARIABLES", "FILE"), "a trial that randomised these variables", nargs=2),
    "--monotone": _many(("CAUSE", "EFFECT"), "raising the cause never lowers the effect", nargs=2),
    "--do": _many("NAME=LABEL", "an intervention", type=_assignment),
    "--outcome": _many("NAME", "build tables only for this variable's ancestors"),
    "--variables": _many("NAME", "a variable to draw (default: all)"),
    "--latent": _many("NAME", "a hidden variable of a network file"),
    "--rows": {"type": int, "metavar": "N", "help": "how many rows to draw"},
    "--output": {"metavar": "FILE", "help": "the file to write"},
    "--html": {"metavar": "FILE", "help": "also write the report as one self-contained page"},
    "--latex": {"action": "store_true", "help": "print the estimand as LaTeX"},
    "--json": {"action": "store_true", "help": "print one JSON object"},
}
_SHORT = {"--output": "-o", "--rows": "-n"}
_DATA = "--weights --states --bins --missing --missing-label --case"
_FIT = f"{_DATA} --method --latent-states --restarts --device --seed"
_QUESTION = 'study.dagitty study.csv "P(Y | do(X))"'
# Each subcommand's arguments, of which those marked ! are required, and its example.
_COMMANDS = {
    "estimate": (
        f"diagram data query {_FIT} --interval --experiment --monotone --html --json",
        f"{_QUESTION} --html report.html",
    ),
    "identify": ("diagram query --latex --json", '"X -> M -> Y; X <-> Y" "P(Y | do(X))"'),
    "check": (f"diagram data query {_FIT} --json", _QUESTION),
    "bounds": (
        f"diagram data query {_DATA} --seed --interval --experiment --monotone --json",
        f"{_QUESTION} --monotone Z X",
    ),
    "plug-in": (f"diagram data query {_DATA} --seed --interval --json", _QUESTION),
    "finite-id": (
        f"diagram data {_DATA} --do! --outcome --rows --seed --output",
        "study.dagitty study.csv --do X=1 -n 1000 -o rows.csv",
    ),
    "check-diagram": (f"diagram data {_DATA} --json", "study.dagitty study.csv"),
    "fit": (f"diagram data {_FIT} --output! --json", "study.dagitty study.csv -o study.model"),
    "query": ("model query --latent --interval --json", 'study.model "P(Y | do(X))"'),
    "sample": ("model --rows! --do --variables --latent --seed --output", "study.model -n 1000 --do X=1 -o rows.csv"),
    "draw": ("diagram query --output!", 'study.dagitty "P(Y | do(X))" -o diagram.svg'),
}


def _parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    layout: Any = {"formatter_class": argparse.RawDescriptionHelpFormatter}
    summary = "Causal questions on categorical data with hidden confounders."
    parser = argparse.ArgumentParser(
        "causal-pp", description=summary, epilog=f"example:\n  causal-pp estimate {_QUESTION}", **layout
    )
    parser.add_argument("--version", action="version", version=f"causal-pp {cp.__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (arguments, example) in _COMMANDS.items():
        run = getattr(commands, name.replace("-", "_"))
        own = subparsers.add_parser(
            name, help=run.__doc__, description=run.__doc__, epilog=f"example:\n  causal-pp {name} {example}", **layout
        )
        own.set_defaults(run=run, json=False)
        for argument in arguments.split():
            flag, required = argument.rstrip("!"), {"required": True} if argument.endswith("!") else {}
            own.add_argument(*([_SHORT[flag]] if flag in _SHORT else []), flag, **_ARGUMENTS[flag], **required)  # type: ignore[arg-type]
    return parser, subparsers.choices


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. Returns 0, or 2 for a mistake in the input."""
    words, (parser, subparsers) = list(sys.argv[1:] if arguments is None else arguments), _parser()
    # Only intermixed parsing lets an option stand before the optional query, and it takes no subparsers.
    args = (
        subparsers[words[0]].parse_intermixed_args(words[1:])
        if words and words[0] in subparsers
        else parser.parse_args(words)
    )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        commands.protect_inputs(args)
        text, plain = args.run(args)
        if text is not None:
            print(json.dumps(plain, allow_nan=False) if args.json else text, flush=True)
    except cp.CausalError as error:
        print(f"causal-pp: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # A reader such as head has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
