"""The chart of the search over cardinalities."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np

from causal_pp import limits
from causal_pp.inference.errors import CausalError
from causal_pp.model.record import Diagnostics
from causal_pp.text.charts import Chart, make_chart


def plot_search(diagnostics: Diagnostics) -> Chart:
    """The search's score against cardinality, for the districts that were searched most."""
    frame = diagnostics.trace_frame()
    frame = frame[frame["latent_states"].map(bool).astype(bool)]
    if frame.empty:
        raise CausalError("This model has no latents, so there was no search to plot.")
    frame = frame.assign(states=[np.mean(list(sizes.values())) for sizes in frame["latent_states"]])

    def draw(axes: Any) -> None:
        for district in frame["district"].value_counts().index[: limits.DISTRICTS_CHARTED]:
            trials = frame[frame["district"] == district].sort_values("states")
            excess = trials["score"] - trials["score"].min()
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
        axes.set(xlabel="mean states per latent", ylabel="score above the best")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)

    return make_chart("The search's score against cardinality, by district (the choice is ringed)", 3.2, draw)
