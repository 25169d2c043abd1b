"""The usual causal questions, each as a `Query`."""

from __future__ import annotations

from typing import Any

from causal_pp.identification.actions import Hold, TakeFrom, World
from causal_pp.identification.query import Event, Probability, Query

__all__ = ["ate", "ett", "nde", "nie", "pn", "pns", "ps"]


def _held(treatment: str, label: Any) -> World:
    return (Hold(treatment, str(label)),)


def _response(
    outcome: str, label: Any, *, world: World = (), given: tuple[Event, ...] = (), do: World = ()
) -> Probability:
    """The probability of an outcome's label, or the outcome's mean if the label is None."""
    if label is None:
        return Probability((Event(outcome, None, world),), given, do, mean=True)
    return Probability((Event(outcome, str(label), world),), given, do)


def ate(treatment: str, outcome: str, treated: Any = 1, control: Any = 0, event: Any = None) -> Query:
    """The average treatment effect: E[Y | do(X=1)] - E[Y | do(X=0)].

    Parameters
    ----------
    treatment, outcome
        The names of X and Y.
    treated, control
        The treatment's labels that stand for 1 and 0.
    event
        A label of the outcome, to compare its probabilities. None compares the outcome's means.
    """
    if_treated = _response(outcome, event, do=_held(treatment, treated))
    if_control = _response(outcome, event, do=_held(treatment, control))
    return Query(if_treated, if_control, operator="-")


def ett(treatment: str, outcome: str, treated: Any = 1, control: Any = 0, event: Any = None) -> Query:
    """The effect of treatment on the treated: E[Y[X=1] | X=1] - E[Y[X=0] | X=1].

    Parameters
    ----------
    treatment, outcome
        The names of X and Y.
    treated, control
        The treatment's labels that stand for 1 and 0.
    event
        A label of the outcome, to compare its probabilities. None compares the outcome's means.
    """
    was_treated = (Event(treatment, str(treated)),)
    if_treated = _response(outcome, event, world=_held(treatment, treated), given=was_treated)
    if_control = _response(outcome, event, world=_held(treatment, control), given=was_treated)
    return Query(if_treated, if_control, operator="-")


def pn(treatment: str, outcome: str, treated: Any = 1, control: Any = 0, event: Any = 1, non_event: Any = 0) -> Query:
    """The probability of necessity: P(Y[X=0]=0 | X=1, Y=1).

    Parameters
    ----------
    treatment, outcome
        The names of X and Y.
    treated, control
        The treatment's labels that stand for 1 and 0.
    event, non_event
        The outcome's labels that stand for 1 and 0.
    """
    facts = (Event(treatment, str(treated)), Event(outcome, str(event)))
    return Query(_response(outcome, non_event, world=_held(treatment, control), given=facts))


def ps(treatment: str, outcome: str, treated: Any = 1, control: Any = 0, event: Any = 1, non_event: Any = 0) -> Query:
    """The probability of sufficiency: P(Y[X=1]=1 | X=0, Y=0).

    Parameters
    ----------
    treatment, outcome
        The names of X and Y.
    treated, control
        The treatment's labels that stand for 1 and 0.
    event, non_event
        The outcome's labels that stand for 1 and 0.
    """
    return pn(treatment, outcome, treated=control, control=treated, event=non_event, non_event=event)


def pns(treatment: str, outcome: str, treated: Any = 1, control: Any = 0, event: Any = 1, non_event: Any = 0) -> Query:
    """The probability of necessity and sufficiency: P(Y[X=1]=1, Y[X=0]=0).

    Parameters
    ----------
    treatment, outcome
        The names of X and Y.
    treated, control
        The treatment's labels that stand for 1 and 0.
    event, non_event
        The outcome's labels that stand for 1 and 0.
    """
    if_treated = Event(outcome, str(event), _held(treatment, treated))
    if_control = Event(outcome, str(non_event), _held(treatment, control))
    return Query(Probability((if_treated, if_control)))


def nde(treatment: str, outcome: str, mediator: str, treated: Any = 1, control: Any = 0, event: Any = None) -> Query:
    """The natural direct effect: E[Y[X=1, M=M[X=0]]] - E[Y[X=0]].

    Parameters
    ----------
    treatment, outcome
        The names of X and Y.
    mediator
        The name of M.
    treated, control
        The treatment's labels that stand for 1 and 0.
    event
        A label of the outcome, to compare its probabilities. None compares the outcome's means.
    """
    control_world = _held(treatment, control)
    crossed_world = (Hold(treatment, str(treated)), TakeFrom(mediator, control_world))
    if_crossed = _response(outcome, event, world=crossed_world)
    if_control = _response(outcome, event, world=control_world)
    return Query(if_crossed, if_control, operator="-")


def nie(treatment: str, outcome: str, mediator: str, treated: Any = 1, control: Any = 0, event: Any = None) -> Query:
    """The natural indirect effect: E[Y[X=0, M=M[X=1]]] - E[Y[X=0]].

    Parameters
    ----------
    treatment, outcome
        The names of X and Y.
    mediator
        The name of M.
    treated, control
        The treatment's labels that stand for 1 and 0.
    event
        A label of the outcome, to compare its probabilities. None compares the outcome's means.
    """
    treated_world = _held(treatment, treated)
    crossed_world = (Hold(treatment, str(control)), TakeFrom(mediator, treated_world))
    if_crossed = _response(outcome, event, world=crossed_world)
    if_control = _response(outcome, event, world=_held(treatment, control))
    return Query(if_crossed, if_control, operator="-")
