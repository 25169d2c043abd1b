"""The least variance that a regular estimator can have, times the rows. Nothing here calls the package.

That bound is the variance of the efficient influence function: the derivative of the target with
respect to the probability of each possible row.
"""

import numpy as np


def variance_with_blanks(joint, influence, patterns):
    """The bound when cells are missing at random.

    `joint` and the complete-data `influence` have one axis for each variable. `patterns` yields the
    axes that are blank together, with the chance of that: a number, or an array over the other axes.
    The bound is influence' I⁻¹ influence, where I is the Fisher information on the joint's cells.
    """
    information = np.zeros((joint.size, joint.size))
    numbers = np.arange(joint.size).reshape(joint.shape)
    for blank, chance in patterns:
        shown = [axis for axis in range(joint.ndim) if axis not in blank]
        groups = int(np.prod([joint.shape[axis] for axis in shown]))
        alike = numbers.transpose([*shown, *blank]).reshape(groups, -1)  # (row as seen, cell that it may be)
        chances = np.broadcast_to(chance, joint.shape).ravel()[alike[:, 0]]
        weights = chances / joint.ravel()[alike].sum(axis=1)
        information[alike[:, :, None], alike[:, None, :]] += weights[:, None, None]
    return influence.ravel() @ np.linalg.solve(information, influence.ravel())


class _Projection:
    """A truth's diagram over its observed variables, each named by its axis. Hidden causes must be roots."""

    def __init__(self, truth):
        self.axis = {name: place for place, name in enumerate(truth.observed)}
        self.parents = [{self.axis[p] for p in truth.parents[name] if p in self.axis} for name in self.axis]
        self.siblings = [set() for _ in self.axis]
        for cause in truth.hidden:
            children = {place for name, place in self.axis.items() if cause in truth.parents[name]}
            for child in children:
                self.siblings[child] |= children

    @staticmethod
    def _reach(start, neighbours, within):
        found = set(start)
        for _ in within:
            found |= within & set().union(*(neighbours[node] for node in found))
        return found

    def ancestors(self, nodes, within):
        return self._reach(nodes, self.parents, within)

    def district(self, nodes, within):
        return self._reach(nodes, self.siblings, within)

    def context(self, node):
        """The earlier variables that screen a variable off from the other earlier ones."""
        district = self.district({node}, set(range(node + 1)))
        return district.union(*(self.parents[member] for member in district)) - {node}


def _summed(array, axes):
    for axis in axes:
        array = array.sum(axis, keepdims=True)
    return array


def _district_factor(graph, wanted, scope, factor):
    """Tian's IDENTIFY: Q[wanted] from `factor`, which is Q[scope]."""
    for _ in range(len(scope) + 1):
        if scope == wanted:
            return factor
        ancestors = graph.ancestors(wanted, scope)
        margin = _summed(factor, scope - ancestors)
        scope, factor = graph.district(wanted, ancestors), 1
        for node in sorted(ancestors, reverse=True):
            earlier = _summed(margin, [node])
            if node in scope:
                factor = factor * margin / earlier
            margin = earlier
    raise ValueError("The effect is not identifiable.")


def _estimand(graph, joint, treatment, outcome):
    """P(outcome | do(treatment)) as a function of the observed joint, with the axes (treatment, outcome)."""
    everything = set(range(joint.ndim))
    needed = graph.ancestors({outcome}, everything - {treatment})
    product = joint.new_ones(joint.shape)
    for district in {frozenset(graph.district({node}, needed)) for node in needed}:
        product = product * _district_factor(graph, set(district), everything, joint)
    effect = _summed(product, needed - {outcome})
    # The formula may keep variables on which its value does not depend. They are averaged out.
    effect = _summed(effect * _summed(joint, needed | {treatment}), everything - needed - {treatment})
    return effect.reshape(joint.shape[treatment], joint.shape[outcome])


def delta_method(truth, treatment, outcome, weights):
    """The value and the bound of Σ weights · P(outcome | do(treatment)), for (treatment, outcome) weights.

    The estimand's influence function is projected on the distributions that have the diagram's
    conditional independences. Constraints of the Verma kind may make the true bound smaller still.
    """
    import torch

    graph, joint = _Projection(truth), truth.joint(truth.observed)
    probabilities = torch.tensor(joint, requires_grad=True)
    effect = _estimand(graph, probabilities / probabilities.sum(), graph.axis[treatment], graph.axis[outcome])
    value = (effect * torch.tensor(weights)).sum()
    value.backward()
    influence = probabilities.grad.numpy()

    def expected_given(kept):
        others = tuple(axis for axis in range(joint.ndim) if axis not in kept)
        return (joint * influence).sum(others, keepdims=True) / joint.sum(others, keepdims=True)

    efficient = 0
    for node in range(joint.ndim):
        context = graph.context(node)
        efficient = efficient + expected_given(context | {node}) - expected_given(context)
    return value.item(), float((joint * efficient**2).sum())
