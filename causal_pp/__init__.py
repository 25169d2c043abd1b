"""Causal questions on categorical data with hidden confounders.

Names load on first use, so that a command that needs no data starts without NumPy or pandas.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from causal_pp.version import __version__ as __version__

if TYPE_CHECKING:
    from causal_pp import mechanisms as mechanisms
    from causal_pp import queries as queries
    from causal_pp.answers.answer import Answer as Answer
    from causal_pp.api.bounds import bounds as bounds
    from causal_pp.api.calibrate import calibrate as calibrate
    from causal_pp.api.check_diagram import check_diagram as check_diagram
    from causal_pp.api.compare import compare as compare
    from causal_pp.api.cross_check import cross_check as cross_check
    from causal_pp.api.estimate import estimate as estimate
    from causal_pp.api.finite_id import finite_id as finite_id
    from causal_pp.api.fit import fit as fit
    from causal_pp.api.identify import identify as identify
    from causal_pp.api.model import CausalModel as CausalModel
    from causal_pp.api.model import load as load
    from causal_pp.api.plug_in import plug_in as plug_in
    from causal_pp.checks.calibration import Calibration as Calibration
    from causal_pp.checks.comparison import Comparison as Comparison
    from causal_pp.checks.cross_check_result import CrossCheck as CrossCheck
    from causal_pp.checks.diagram_check import DiagramCheck as DiagramCheck
    from causal_pp.estimators.bounds.result import Bounds as Bounds
    from causal_pp.estimators.finite_id import FiniteID as FiniteID
    from causal_pp.fitting.options import EM4CI as EM4CI
    from causal_pp.identification.estimand import Estimand as Estimand
    from causal_pp.identification.estimand import NotIdentifiableError as NotIdentifiableError
    from causal_pp.identification.identify import Hedge as Hedge
    from causal_pp.identification.query import Query as Query
    from causal_pp.inference.errors import CausalError as CausalError
    from causal_pp.inference.errors import TooLargeError as TooLargeError
    from causal_pp.reports.report import Report as Report
    from causal_pp.text.diagram import Diagram as Diagram

_MODULES = {
    "answers.answer": ["Answer"],
    "api.bounds": ["bounds"],
    "api.calibrate": ["calibrate"],
    "api.check_diagram": ["check_diagram"],
    "api.compare": ["compare"],
    "api.cross_check": ["cross_check"],
    "api.estimate": ["estimate"],
    "api.finite_id": ["finite_id"],
    "api.fit": ["fit"],
    "api.identify": ["identify"],
    "api.model": ["CausalModel", "load"],
    "api.plug_in": ["plug_in"],
    "checks.calibration": ["Calibration"],
    "checks.comparison": ["Comparison"],
    "checks.cross_check_result": ["CrossCheck"],
    "checks.diagram_check": ["DiagramCheck"],
    "estimators.bounds.result": ["Bounds"],
    "estimators.finite_id": ["FiniteID"],
    "fitting.options": ["EM4CI"],
    "identification.estimand": ["Estimand", "NotIdentifiableError"],
    "identification.identify": ["Hedge"],
    "identification.query": ["Query"],
    "inference.errors": ["CausalError", "TooLargeError"],
    "reports.report": ["Report"],
    "text.diagram": ["Diagram"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = [*_HOMES, "mechanisms", "queries"]


def __getattr__(name: str) -> Any:
    if name in ("mechanisms", "queries"):
        return importlib.import_module(f"causal_pp.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'causal_pp' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"causal_pp.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
