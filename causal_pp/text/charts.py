"""Charts, from plain numbers and labels. matplotlib loads when the first is drawn."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from causal_pp import limits
from causal_pp.text.pictures import Picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE = "#1f5f99"
PALE = "#a9c8e4"
GREY = "#9aa3ab"
ORANGE = "#d97b1c"
_MARKERS = "oxsD+^v*"
_STYLE: Any = {
    "text.parse_math": False,  # A dollar sign in a label stays one.
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "causal_pp",
}


@dataclass(frozen=True, repr=False)
class Chart(Picture):
    """A picture, with the matplotlib figure behind it."""

    figure: Figure


def _render(figure: Figure, file_type: str) -> bytes:
    import matplotlib

    metadata = {"Date": None} if file_type == "svg" else None  # Equal charts then give equal files.
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer's own fonts draw an SVG's text.
        figure.savefig(content, format=file_type, dpi=150, metadata=metadata)
    return content.getvalue()


def make_chart(title: str, height: float, draw: Callable[[Any], None]) -> Chart:
    """A chart of this height in inches, which `draw` fills through matplotlib's axes."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(6.6, height), layout="constrained")
        axes = figure.subplots()
        draw(axes)
        figure.suptitle(textwrap.shorten(title, limits.TITLE_CHARACTERS, placeholder=" …"), fontsize=10)
        _, labels = axes.get_legend_handles_labels()
        if labels:
            columns = min(len(labels), limits.LEGEND_COLUMNS)
            figure.legend(loc="outside lower center", ncols=columns, frameon=False)
    return Chart(partial(_render, figure), figure)


def _shortened(name: str) -> str:
    if len(name) < limits.ROW_NAME_CHARACTERS:
        return name
    return name[: limits.ROW_NAME_CHARACTERS - 1] + "…"


class Rows:
    """A chart's axes with one labelled row for each quantity. Arrays are flattened, and cut to the rows shown."""

    def __init__(self, axes: Any, names: Sequence[str]) -> None:
        self.axes = axes
        self.places = np.arange(len(names))
        axes.set_yticks(self.places, [_shortened(name) for name in names])
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.grid(axis="x", color="#e6e6e6")
        axes.set_axisbelow(True)

    def _shown(self, values: Any) -> Any:
        shown = np.ravel(values)[: len(self.places)].astype(np.float64)
        return np.where(np.isfinite(shown), shown, np.nan)

    def reference(self, value: float) -> None:
        """A vertical line, such as that of no effect."""
        self.axes.axvline(value, color="black", linewidth=0.7)

    def bars(self, lower: Any, upper: Any, label: str, **style: Any) -> None:
        """A range in each row where both ends are finite."""
        lower = self._shown(lower)
        upper = self._shown(upper)
        rows = np.flatnonzero(~np.isnan(upper - lower))
        if len(rows):
            self.axes.hlines(rows, lower[rows], upper[rows], label=label, **style)

    def points(self, values: Any, marker: str, offset: float = 0.0, **style: Any) -> None:
        """A mark in each row where the value is finite."""
        self.axes.plot(self._shown(values), self.places + offset, marker, **style)

    def side_by_side(self, series: Mapping[str, Any]) -> None:
        """Several named values in each row, each with its own marker."""
        offsets = np.linspace(-0.26, 0.26, len(series))
        for (name, values), offset, marker in zip(series.items(), offsets, _MARKERS, strict=False):
            self.points(values, marker, offset, label=name, markersize=4.5)
