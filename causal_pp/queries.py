"""The usual causal questions, each as a `Query`.

`treated` and `control` are the treatment's two labels, and `event` is the outcome's label of
interest. Where `event` is None, the question is about the outcome's mean.
"""

from __future__ import annotations

from typing import Any

from causal_pp.identification.actions import Hold, TakeFrom, World
from causal_pp.identification.query import Event, Probability, Query

__all__ = ["ate", "ett", "nde", "nie", "pn", "pns", "ps"]


def _world(treatment: str, label: Any) -> World:
    return (Hold(treatment, str(label)),)


def _outcome(outcome: str, event: Any, world: World, *given: Event, do: World = ()) -> Probability:
    return Probability((Event(outcome, None if event is None else str(event), world),), given, do, mean=event is None)


def ate(treatment: str, outcome: str, treated: Any = 1, control: Any = 0, event: Any = None) -> Query:
    """The average treatment effect: E[Y | do(X=1)] - E[Y | do(X=0)]."""
    return Query(*(_outcome(outcome, event, (), do=_world(treatment, x)) for x in (treated, control)), operator="-")


def ett(treatment: str, outcome: str, treated: Any = 1, control: Any = 0, event: Any = None) -> Query:
    """The effect of treatment on the treated: E[Y[X=1] | X=1] - E[Y[X=0] | X=1]."""
    given = Event(treatment, str(treated))
    return Query(*(_outcome(outcome, event, _world(treatment, x), given) for x in (treated, control)), operator="-")


def pn(treatment: str, outcome: str, treated: Any = 1, control: Any = 0, event: Any = 1, non_event: Any = 0) -> Query:
    """The probability of necessity: P(Y[X=0]=0 | X=1, Y=1)."""
    given = Event(treatment, str(treated)), Event(outcome, str(event))
    return Query(_outcome(outcome, non_event, _world(treatment, control), *given))


def ps(treatment: str, outcome: str, treated: Any = 1, control: Any = 0, event: Any = 1, non_event: Any = 0) -> Query:
    """The probability of sufficiency: P(Y[X=1]=1 | X=0, Y=0)."""
    return pn(treatment, outcome, treated=control, control=treated, event=non_event, non_event=event)


def pns(treatment: str, outcome: str, treated: Any = 1, control: Any = 0, event: Any = 1, non_event: Any = 0) -> Query:
    """The probability of necessity and sufficiency: P(Y[X=1]=1, Y[X=0]=0)."""
    pairs = (event, treated), (non_event, control)
    return Query(Probability(tuple(Event(outcome, str(y), _world(treatment, x)) for y, x in pairs)))


def _mediated(
    treatment: str, outcome: str, mediator: str, direct: Any, indirect: Any, control: Any, event: Any
) -> Query:
    crossed = (*_world(treatment, direct), TakeFrom(mediator, _world(treatment, indirect)))
    return Query(_outcome(outcome, event, crossed), _outcome(outcome, event, _world(treatment, control)), operator="-")


def nde(treatment: str, outcome: str, mediator: str, treated: Any = 1, control: Any = 0, event: Any = None) -> Query:
    """The natural direct effect: E[Y[X=1, M=M[X=0]]] - E[Y[X=0]]."""
    return _mediated(treatment, outcome, mediator, treated, control, control, event)


def nie(treatment: str, outcome: str, mediator: str, treated: Any = 1, control: Any = 0, event: Any = None) -> Query:
    """The natural indirect effect: E[Y[X=0, M=M[X=1]]] - E[Y[X=0]]."""
    return _mediated(treatment, outcome, mediator, control, treated, control, event)
