"""How a model describes itself."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from causal_pp import limits
from causal_pp.identification.identify import Hedge
from causal_pp.inference.errors import listing
from causal_pp.inference.mechanisms.mechanism import Kind
from causal_pp.model.model import Model
from causal_pp.model.record import FitRecord
from causal_pp.text.diagram import Diagram
from causal_pp.text.display import Image, Part, Section
from causal_pp.text.pictures import Picture


def diagram_image(diagram: Diagram, hedge: Hedge | None = None) -> list[Part]:
    """The diagram's picture, if it is small enough to read."""

    def draw() -> Picture:
        return diagram.draw(hedge)

    is_small = len(diagram.nodes) <= limits.NODES_SHOWN and len(diagram.directed + diagram.bidirected) <= 300
    return [Image(draw, "The causal diagram")] if is_small else []


def goodness_text(record: FitRecord) -> str:
    """The verdict on whether the model reproduces the data."""
    failed = [check for check in record.goodness if check.reproduced is False]
    if failed:
        where = listing((f"{{{listing(c.variables, 5)}}} at {c.worst} (p = {c.p_value:.1g})" for c in failed), 4)
        return f"The model does NOT reproduce the data in the districts {where}. Answers that use them may be biased."
    untested = sum(check.reproduced is None for check in record.goodness)
    if untested == len(record.goodness):
        return "Whether the model reproduces the data was not tested, because of missing cells or too few rows."
    if untested:
        return (
            f"The model reproduces the data in {len(record.goodness) - untested} of {len(record.goodness)} districts. "
            "The others have missing cells or too few rows to test."
        )
    return "The model reproduces the data in every district."


def mechanisms_text(model: Model) -> str:
    """Which mechanism each variable got, and which covariates were found to be dependent."""
    by_kind = defaultdict(list)
    for name, kind in model.record.diagnostics.mechanisms.items():
        by_kind[kind].append(name)
    kinds = "; ".join(f"{kind} for {listing(names, 12)}" for kind, names in by_kind.items())
    text = f"Mechanisms: {kinds}."
    if Kind.WITH_PRIOR in by_kind:
        text += " A table under your prior learns nothing from other contexts, so the prior decides its thin ones."
    if joined := model.joined_covariates:
        text += (
            f" The covariates {listing(joined, 12)} are dependent, so their joint distribution is taken from the data."
        )
    return text


def fit_lines(model: Model, record: FitRecord) -> list[Part]:
    """The figures of a fit."""
    figures, members = record.diagnostics, len(model.untruncated.weights)
    latents = listing(f"{name}: {size}" for name, size in model.latent_states.items())
    about_latents = f"Latent states: {latents}." if latents else "No latents."
    if not model.untruncated.copies.keys().isdisjoint(model.latent_states):
        about_latents += " natural(X) is the value that X would take by itself. It stands for X's hidden causes."
    if latents and members > 1:
        about_latents += f" A mixture of {members} members."
    return [
        f"{figures.method.upper()} on {figures.observations:,} rows: log-likelihood {figures.log_likelihood:,.1f}, "
        f"BIC {figures.bic:,.1f}, {'converged' if figures.converged else 'NOT converged'}.",
        about_latents,
        mechanisms_text(model),
        goodness_text(record),
    ]


def describe(model: Model) -> list[Section]:
    """A model's variables, interventions, fit and assumptions."""
    parts = [*diagram_image(model.diagram), f"Variables: {listing(model.diagram.observed, 12)}."]
    if model.interventions:
        parts.append(f"Under do({listing(f'{name}={label}' for name, label in model.interventions.items())}).")
    if model.fitted:
        parts += [*fit_lines(model, model.fitted), *model.fitted.diagnostics.notes]
    elif model.diagram.latent:
        parts.append(f"Latent: {listing(model.diagram.latent)}.")
    return [Section("Fitted causal model" if model.fitted else "Given causal model", [*parts, *model.assumptions])]


def fit_figures(model: Model) -> dict[str, Any]:
    """The figures of a fit as plain values, for JSON."""
    figures = {name: value for name, value in vars(model.record.diagnostics).items() if name != "trace"}
    return figures | {"latent_states": model.latent_states, "districts": list(map(vars, model.record.goodness))}
