"""Random effects and counterfactuals, and their text.

An event is (variable, world, state). A world maps each variable that is set to a state, or to the
world whose value it takes.
"""

EFFECT = "P(Y | do(X))"


def effect_text(do, outcomes, given):
    """P(outcomes | do(do), given)."""
    conditions = [f"do({', '.join(do)})", *given]
    return f"P({', '.join(outcomes)} | {', '.join(conditions)})"


def random_effect(rng, truth):
    """The (treatments, outcomes, conditions, text) of a random effect."""
    names = rng.permutation(truth.observed).tolist()
    treatments_end = rng.integers(1, 3)
    outcomes_end = treatments_end + rng.integers(1, 3)
    conditions_end = outcomes_end + rng.integers(0, 3)
    do = names[:treatments_end]
    outcomes = names[treatments_end:outcomes_end]
    given = names[outcomes_end:conditions_end]
    return do, outcomes, given, effect_text(do, outcomes, given)


def _random_world(rng, scm, may_nest):
    world = {}
    for name in rng.choice(scm.nodes[:-1], rng.integers(0, 3), replace=False).tolist():
        inner = {}
        if may_nest and rng.random() < 0.2:
            inner = _random_world(rng, scm, may_nest=False)
        world[name] = inner or int(rng.integers(scm.sizes[name]))
    return world


def _random_events(rng, scm, count):
    events = []
    for name in rng.choice(scm.nodes, count).tolist():
        world = _random_world(rng, scm, may_nest=True)
        events.append((name, world, int(rng.integers(scm.sizes[name]))))
    return events


def random_question(rng, scm):
    """Random (events, given), of which at least one event lies in a world that is not the factual one."""
    while True:
        outcomes = _random_events(rng, scm, rng.integers(1, 3))
        given = _random_events(rng, scm, rng.integers(0, 3))
        if any(world for _, world, _ in outcomes):
            return outcomes, given


def _subscript(world):
    if not world:
        return ""
    settings = []
    for name, value in world.items():
        if isinstance(value, dict):
            settings.append(f"{name}={name}{_subscript(value)}")
        else:
            settings.append(f"{name}={value}")
    return f"[{', '.join(settings)}]"


def _events_text(events):
    return ", ".join(f"{name}{_subscript(world)}={state}" for name, world, state in events)


def question_text(events, given=()):
    """P(events | given)."""
    if given:
        return f"P({_events_text(events)} | {_events_text(given)})"
    return f"P({_events_text(events)})"
