"""Every argument of the command, described once for all the subcommands that take it."""

from __future__ import annotations

import argparse
from typing import Any


def _assignment(text: str) -> tuple[str, list[str]]:
    name, sign, values = text.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), values.split(",")


def _level(text: str) -> float | None:
    return None if text.lower() == "none" else float(text)


def _repeatable(metavar: Any, help: str, **more: Any) -> dict[str, Any]:
    return {"action": "append", "default": [], "metavar": metavar, "help": f"{help}; may be repeated", **more}


_ARGUMENTS: dict[str, dict[str, Any]] = {
    "diagram": {"help": "a dagitty, DOT or GML file, or the diagram's text"},
    "data": {"help": "a CSV, TSV or Parquet file"},
    "model": {"help": "a saved model, or a BIF, XMLBIF, XDSL or NET file"},
    "query": {"nargs": "?", "help": "by default, the effect of the diagram's exposure on its outcome"},
    "--weights": {"metavar": "COLUMN", "help": "a column of counts"},
    "--states": _repeatable("NAME=A,B", "a variable's labels, in order", type=_assignment),
    "--bins": _repeatable("NAME=N", "cut a numeric column into N bins, or at edges such as 40,60", type=_assignment),
    "--missing": {"choices": ["drop"], "help": "drop incomplete rows instead of summing their cells out"},
    "--missing-label": _repeatable("LABEL", "one more label that means a missing cell"),
    "--case": {"choices": ["merge", "keep"], "help": "what to do with labels that differ only in case"},
    "--method": {"choices": ["em", "svi"], "help": "how to fit (default: em)"},
    "--latent-states": {"type": int, "metavar": "K", "help": "the latents' cardinality (default: by a search)"},
    "--restarts": {"type": int, "metavar": "N", "help": "random starts of EM (default: 16)"},
    "--device": {"help": "a torch device, such as cuda"},
    "--seed": {"type": int, "default": 0, "help": "the same seed gives the same result (default: 0)"},
    "--interval": {"type": _level, "default": 0.95, "metavar": "LEVEL", "help": "a level, or none (default: 0.95)"},
    "--experiment": _repeatable(("VARIABLES", "FILE"), "a trial that randomised these variables", nargs=2),
    "--monotone": _repeatable(("CAUSE", "EFFECT"), "raising the cause never lowers the effect", nargs=2),
    "--do": _repeatable("NAME=LABEL", "an intervention", type=_assignment),
    "--outcome": _repeatable("NAME", "build tables only for this variable's ancestors"),
    "--variables": _repeatable("NAME", "a variable to draw (default: all)"),
    "--latent": _repeatable("NAME", "a hidden variable of a network file"),
    "--rows": {"type": int, "metavar": "N", "help": "how many rows to draw"},
    "--output": {"metavar": "FILE", "help": "the file to write"},
    "--html": {"metavar": "FILE", "help": "also write the report as one self-contained page"},
    "--latex": {"action": "store_true", "help": "print the estimand as LaTeX"},
    "--json": {"action": "store_true", "help": "print one JSON object"},
}
_SHORT_FLAGS = {"--output": "-o", "--rows": "-n"}


def add_argument(parser: argparse.ArgumentParser, name: str, required: bool) -> None:
    """Let a subcommand take one of the arguments."""
    options = dict(_ARGUMENTS[name])
    if required:
        options["required"] = True
    if name in _SHORT_FLAGS:
        parser.add_argument(_SHORT_FLAGS[name], name, **options)
    else:
        parser.add_argument(name, **options)
