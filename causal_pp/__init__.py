"""Causal questions on categorical data with hidden confounders.

Names load on first use, so that a command that needs no data starts without NumPy or pandas.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from causal_pp import queries as queries
    from causal_pp.answers.answer import Answer as Answer
    from causal_pp.checks.cross_check import CrossCheck as CrossCheck
    from causal_pp.checks.cross_check import cross_check as cross_check
    from causal_pp.checks.diagram_check import DiagramCheck as DiagramCheck
    from causal_pp.checks.diagram_check import check_diagram as check_diagram
    from causal_pp.estimators.bounds.result import Bounds as Bounds
    from causal_pp.estimators.bounds.table import bounds as bounds
    from causal_pp.estimators.finite_id import FiniteID as FiniteID
    from causal_pp.estimators.finite_id import finite_id as finite_id
    from causal_pp.estimators.plug_in import plug_in as plug_in
    from causal_pp.fitting.fit import fit as fit
    from causal_pp.fitting.options import EM4CI as EM4CI
    from causal_pp.formats.saved import load as load
    from causal_pp.identification.diagram import Diagram as Diagram
    from causal_pp.identification.estimand import Estimand as Estimand
    from causal_pp.identification.estimand import NotIdentifiableError as NotIdentifiableError
    from causal_pp.identification.estimand import identify as identify
    from causal_pp.identification.identify import Hedge as Hedge
    from causal_pp.identification.query import Query as Query
    from causal_pp.inference.errors import CausalError as CausalError
    from causal_pp.inference.errors import TooLargeError as TooLargeError
    from causal_pp.model.model import CausalModel as CausalModel
    from causal_pp.reports.report import Report as Report
    from causal_pp.reports.report import estimate as estimate

_MODULES = {
    "answers.answer": ["Answer"],
    "estimators.bounds.table": ["bounds"],
    "estimators.bounds.result": ["Bounds"],
    "checks.cross_check": ["CrossCheck", "cross_check"],
    "checks.diagram_check": ["DiagramCheck", "check_diagram"],
    "estimators.finite_id": ["FiniteID", "finite_id"],
    "estimators.plug_in": ["plug_in"],
    "fitting.fit": ["fit"],
    "fitting.options": ["EM4CI"],
    "formats.saved": ["load"],
    "identification.diagram": ["Diagram"],
    "identification.estimand": ["Estimand", "NotIdentifiableError", "identify"],
    "identification.identify": ["Hedge"],
    "identification.query": ["Query"],
    "inference.errors": ["CausalError", "TooLargeError"],
    "model.model": ["CausalModel"],
    "reports.report": ["Report", "estimate"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = [*_HOMES, "queries"]


def __getattr__(name: str) -> Any:
    if name == "queries":
        return importlib.import_module("causal_pp.queries")
    if name not in _HOMES:
        raise AttributeError(f"module 'causal_pp' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"causal_pp.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
