"""Write docs/api.md from the docstrings."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import causal_pp as cp
from causal_pp.data.reading import DataOptions
from causal_pp.model.twin import TwinNetwork
from causal_pp.text.pictures import Picture

_INTERNAL = {"sections", "map", "combine", "require_variables", "require_population", "shown", "cells", "brief"}
_INTERNAL |= {
    "graph",
    "full_graph",
    "chart",
    "cell_name",
    "percent",
    "text_table",
    "fit",
    "table_prior",
    "stated_table",
}


def _markdown(thing):
    """NumPy's sections become bold titles, and their entries a list."""
    text = re.sub(r"^(\w+)\n-{3,}\n", r"**\1**\n\n", inspect.getdoc(thing) or "", flags=re.MULTILINE)
    return re.sub(r"^(\w[\w, ]*)\n {4}", r"- `\1`: ", text, flags=re.MULTILINE).replace("``", "`")


def _signature(function):
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return inspect.Signature([parameter for parameter in parameters if parameter.name != "self"])


def _members(name, kind):
    for member in sorted(set(dir(kind)) - set(dir(ValueError)) - set(dir(dict)) - _INTERNAL):
        value = inspect.getattr_static(kind, member)
        if member.startswith("_") or not isinstance(value, property | cached_property | staticmethod | type(_members)):
            continue
        function = getattr(kind, member)
        called = _signature(function) if inspect.isfunction(function) else ""
        yield f"### `{name}.{member}{called}`\n\n{_markdown(function)}"


def render():
    public = {name: getattr(cp, name) for name in cp.__all__ if name not in ("mechanisms", "queries", "EM4CI")}
    public |= {f"queries.{name}": getattr(cp.queries, name) for name in cp.queries.__all__}
    public |= {f"mechanisms.{name}": getattr(cp.mechanisms, name) for name in cp.mechanisms.__all__}
    public |= {kind.__name__: kind for kind in (DataOptions, TwinNetwork, Picture)}
    parts = ["# API reference\n\n`make docs` writes this page from the docstrings. `**options` are the `DataOptions`."]
    for name, thing in sorted(public.items(), key=lambda item: (inspect.isclass(item[1]), item[0])):
        called = (
            _signature(thing)
            if inspect.isfunction(thing) or thing is cp.Diagram or name.startswith("mechanisms.")
            else ""
        )
        parts += [
            f"## `{name}{called}`\n\n{_markdown(thing)}",
            *(_members(name, thing) if inspect.isclass(thing) else ()),
        ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render(), encoding="utf-8")
