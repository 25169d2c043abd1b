"""The command's entry point: it picks the subcommand, and is the one place for printing and for errors."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import causal_pp as cp
from causal_pp.cli import commands
from causal_pp.cli.arguments import add_argument


class _Command(NamedTuple):
    run: Callable[[argparse.Namespace], commands.Output]  # Its docstring is the subcommand's help.
    arguments: str  # Their names, between spaces.
    example: str
    required: tuple[str, ...] = ()


_DATA = "--weights --states --bins --missing --missing-label --case"
_FIT = f"{_DATA} --method --latent-states --restarts --device --seed"
_QUESTION = 'study.dagitty study.csv "P(Y | do(X))"'
_COMMANDS = {
    "estimate": _Command(
        commands.estimate,
        arguments=f"diagram data query {_FIT} --interval --experiment --monotone --html --json",
        example=f"{_QUESTION} --html report.html",
    ),
    "identify": _Command(
        commands.identify,
        arguments="diagram query --latex --json",
        example='"X -> M -> Y; X <-> Y" "P(Y | do(X))"',
    ),
    "check": _Command(
        commands.check,
        arguments=f"diagram data query {_FIT} --json",
        example=_QUESTION,
    ),
    "bounds": _Command(
        commands.bounds,
        arguments=f"diagram data query {_DATA} --seed --interval --experiment --monotone --json",
        example=f"{_QUESTION} --monotone Z X",
    ),
    "plug-in": _Command(
        commands.plug_in,
        arguments=f"diagram data query {_DATA} --seed --interval --json",
        example=_QUESTION,
    ),
    "finite-id": _Command(
        commands.finite_id,
        arguments=f"diagram data {_DATA} --do --outcome --rows --seed --output",
        example="study.dagitty study.csv --do X=1 -n 1000 -o rows.csv",
        required=("--do",),
    ),
    "check-diagram": _Command(
        commands.check_diagram,
        arguments=f"diagram data {_DATA} --json",
        example="study.dagitty study.csv",
    ),
    "fit": _Command(
        commands.fit,
        arguments=f"diagram data {_FIT} --output --json",
        example="study.dagitty study.csv -o study.model",
        required=("--output",),
    ),
    "query": _Command(
        commands.query,
        arguments="model query --latent --interval --json",
        example='study.model "P(Y | do(X))"',
    ),
    "sample": _Command(
        commands.sample,
        arguments="model --rows --do --variables --latent --seed --output",
        example="study.model -n 1000 --do X=1 -o rows.csv",
        required=("--rows",),
    ),
    "draw": _Command(
        commands.draw,
        arguments="diagram query --output",
        example='study.dagitty "P(Y | do(X))" -o diagram.svg',
        required=("--output",),
    ),
}


def _parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "causal-pp",
        description="Causal questions on categorical data with hidden confounders.",
        epilog=f"example:\n  causal-pp estimate {_QUESTION}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"causal-pp {cp.__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=command.run.__doc__,
            description=command.run.__doc__,
            epilog=f"example:\n  causal-pp {name} {command.example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        subparser.set_defaults(run=command.run, json=False)
        for argument in command.arguments.split():
            add_argument(subparser, argument, required=argument in command.required)

    match words:
        case [name, *rest] if name in _COMMANDS:
            # Only intermixed parsing lets an option stand before the optional query, and it takes no subparsers.
            return subparsers.choices[name].parse_intermixed_args(rest)
    return parser.parse_args(words)


def _print(output: commands.Output, as_json: bool) -> None:
    if output.text is None:
        return
    if as_json:
        print(json.dumps(output.plain, allow_nan=False), flush=True)
    else:
        print(output.text, flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. Returns 0, or 2 for a mistake in the input."""
    if arguments is None:
        arguments = sys.argv[1:]
    args = _parse_arguments(list(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show Σ.
    try:
        commands.protect_inputs(args)
        _print(args.run(args), as_json=args.json)
    except cp.CausalError as error:
        print(f"causal-pp: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # A reader such as head has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
