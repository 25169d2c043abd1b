"""Charts of answers, bounds, the search and the cross-check."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from causal_pp import limits
from causal_pp.answers.answer import Answer, Result
from causal_pp.inference.errors import CausalError
from causal_pp.text.pictures import Picture

if TYPE_CHECKING:
    from causal_pp.checks.cross_check import CrossCheck
    from causal_pp.model.record import Diagnostics

_BLUE, _PALE, _GREY, _ORANGE = "#1f5f99", "#a9c8e4", "#9aa3ab", "#d97b1c"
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
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer's own fonts draw an SVG's text.
        figure.savefig(content, format=file_type, dpi=150, metadata={"Date": None} if file_type == "svg" else None)
    return content.getvalue()


def _chart(title: str, height: float, draw: Callable[[Any], None]) -> Chart:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(6.6, height), layout="constrained")
        axes = figure.subplots()
        draw(axes)
        figure.suptitle(textwrap.shorten(title, 85, placeholder=" …"), fontsize=10)
        if labels := axes.get_legend_handles_labels()[1]:
            figure.legend(loc="outside lower center", ncols=min(len(labels), 3), frameon=False)
    return Chart(partial(_render, figure), figure)


def _label_cells(axes: Any, result: Result) -> int:
    names = [
        ", ".join(f"{a}={label}" for a, label in zip(result.axes, labels, strict=True))
        for labels in result.cells(limits.CELLS_CHARTED)
    ]
    axes.set_yticks(range(len(names)), [name if len(name) < 45 else f"{name[:44]}…" for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="x", color="#e6e6e6")
    axes.set_axisbelow(True)
    if len(names) < np.size(result.lower):
        axes.set_xlabel(f"the first {len(names)} of {np.size(result.lower):,} cells")
    if result.query.operator:
        axes.axvline(float(result.query.operator == "/"), color="black", linewidth=0.7)
    return len(names)


def _bars(axes: Any, ends: Any, shown: Any, label: str, **style: Any) -> None:
    lower, upper = (np.ravel(end)[: len(shown)] for end in ends)
    if (rows := np.flatnonzero(shown & np.isfinite(lower) & np.isfinite(upper))).size:
        axes.hlines(rows, lower[rows], upper[rows], label=label, **style)


def plot_result(result: Any) -> Chart:
    """Each cell's value with its interval, or its bounds."""

    def draw(axes: Any) -> None:
        count = _label_cells(axes, result)
        rows, ends, percent = np.arange(count), (result.lower, result.upper), f"{100 * (result.level or 0):g}%"
        if isinstance(result, Answer):
            supported = ~np.ravel(result.unsupported)[:count]
            _bars(axes, ends, supported, f"{percent} interval", color=_BLUE, linewidth=2)
            _bars(axes, ends, ~supported, "unsupported by the data", color=_GREY, linewidth=2, linestyle="dashed")
            axes.plot(np.ravel(result.value)[:count][supported], rows[supported], "o", color=_BLUE)
            return
        sample = (result.sample_lower, result.sample_upper)
        if result.level:
            _bars(axes, ends, rows >= 0, f"with {percent} uncertainty", color=_BLUE, linewidth=1.2)
        _bars(axes, sample, rows >= 0, f"{result.kind} bounds", color=_PALE, linewidth=10)
        for end in sample:
            axes.plot(np.ravel(end)[:count], rows, "|", color=_BLUE, markersize=11)
        if result.inner:
            _bars(axes, result.inner, rows >= 0, "fitted models reach", color=_ORANGE, linewidth=3)

    return _chart(str(result.query), 1.2 + 0.28 * min(np.size(result.lower), limits.CELLS_CHARTED), draw)


def plot_cross_check(check: CrossCheck) -> Chart:
    """Each estimator's value in each cell, over the model's interval."""

    def draw(axes: Any) -> None:
        answer, count = check.answer, _label_cells(axes, check.answer)
        lower, upper = (
            np.nan_to_num(np.ravel(end)[:count], nan=np.nan, posinf=np.nan, neginf=np.nan)
            for end in (answer.lower, answer.upper)
        )
        axes.barh(np.arange(count), upper - lower, 0.72, lower, label="the model's interval", color="#e3ebf3")
        axes.use_sticky_edges = False
        offsets = np.linspace(-0.26, 0.26, len(check.values))
        for name, offset, marker in zip(check.values, offsets, "oxsD+", strict=False):
            axes.plot(check.shown(name)[:count], np.arange(count) + offset, marker, label=name, markersize=4.5)

    return _chart(str(check.answer.query), 1.4 + 0.48 * min(np.size(check.answer.value), limits.CELLS_CHARTED), draw)


def plot_search(diagnostics: Diagnostics) -> Chart:
    """BIC against cardinality, for the districts that were searched most."""
    frame = diagnostics.trace_frame()
    frame = frame[frame["latent_states"].map(bool).astype(bool)]
    if frame.empty:
        raise CausalError("This model has no latents, so there was no search to plot.")
    frame = frame.assign(states=[np.mean(list(sizes.values())) for sizes in frame["latent_states"]])

    def draw(axes: Any) -> None:
        for district in frame["district"].value_counts().index[: limits.DISTRICTS_CHARTED]:
            trials = frame[frame["district"] == district].sort_values("states")
            excess = trials["bic"] - trials["bic"].min()
            axes.plot(
                trials["states"],
                excess,
                "o-",
                markersize=4,
                label=" " + textwrap.shorten(district, 30, placeholder=" …"),
            )
            axes.plot(
                trials["states"][trials["chosen"]], excess[trials["chosen"]], "ko", markersize=10, fillstyle="none"
            )
        axes.set(xlabel="mean states per latent", ylabel="BIC above the best")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    return _chart("BIC against cardinality, by district (the choice is ringed)", 3.2, draw)
