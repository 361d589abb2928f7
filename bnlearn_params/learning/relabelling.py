"""Undoing label switching: giving a latent node's states the same meaning in every draw.

Two states are *exchangeable* if swapping them leaves the posterior as it is. Chains may then
disagree on their names, and the draws' mean is meaningless. Labels, priors, constraints, zeros and
fixed values can each tell some states from the rest, so exchangeability is tested and not deduced.

Each draw is permuted to lie nearest to a reference, as in the pivotal reordering of Marin and
Robert (2007) that R's label.switching package describes. The first reference is the user's start
or the last draw, and the later ones are the mean of the draws as they then stand.
"""

from collections.abc import Iterator

import numpy as np

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.graph.labels import Label
from bnlearn_params.learning.problem import Problem
from bnlearn_params.learning.search.latent import latent_nodes
from bnlearn_params.model.renaming import Renaming

_ROUNDS = 4
_PROBES = 8
"""On so many draws a swap must keep to all that is known."""
_ROUNDING = 1e-9


def align_labels(problem: Problem, thetas: Floats, start: Floats | None) -> list[Label]:
    """Permute states in `thetas`, and return the hidden nodes whose labels may still differ."""
    assembly, hidden = problem.estimators.assembly, problem.estimators.config.hidden
    flat, aligned = thetas.reshape(-1, thetas.shape[-1]), set()
    renamings = []
    for h in sorted({*hidden, *latent_nodes(problem, None)} - assembly.graph.continuous):
        renaming = Renaming(assembly, h)
        if renaming.is_possible and renaming.features().size:
            groups = _exchangeable(problem, renaming, flat)
            renamings += [(renaming, group) for group in groups if len(group) > 1]
            aligned |= {h} if len(groups) == 1 else set()
    reference = flat[-1].copy() if start is None else start
    for _ in range(_ROUNDS):
        for renaming, group in renamings:
            _permute(flat, renaming, group, reference)
        reference = flat.mean(axis=0)
    if start is not None or problem.estimators.config.restricts_parameters:
        return []
    return [assembly.graph.nodes[h] for h in hidden if h not in aligned]


def _exchangeable(problem: Problem, renaming: Renaming, flat: Floats) -> list[list[int]]:
    """Sort the states into groups, within which any permutation keeps the posterior."""
    estimators, probes = problem.estimators, flat[:: -max(len(flat) // _PROBES, 1)][:_PROBES]
    # A draw may have underflowed to 0, where the objective has no value.
    inside = (probes[0] + estimators.start(np.random.default_rng(0), True)) / 2
    point = problem.evaluate(inside)

    def can_swap(i: int, j: int) -> bool:
        swapped = renaming.swapped(np.vstack([inside, probes]), i, j)
        if not all(np.allclose(estimators.admitted(x), x, 0, 1e-5) for x in swapped):
            return False
        change = problem.evaluate(swapped[0]).objective - point.objective
        return abs(change) <= _ROUNDING * (problem.scale(point) + 1)

    groups: list[list[int]] = []
    for state in range(renaming.states):
        if group := next((own for own in groups if can_swap(own[0], state)), None):
            group.append(state)
        else:
            groups.append([state])
    return groups


def _permute(flat: Floats, renaming: Renaming, group: list[int], reference: Floats) -> None:
    """Permute a group of states in each draw."""
    orders = np.tile(np.arange(renaming.states), (len(flat), 1))
    nearest = list(_nearest_orders(flat, renaming.features()[group], reference))
    orders[:, group] = np.array(group)[nearest]
    distinct, which = np.unique(orders, axis=0, return_inverse=True)
    for number, order in enumerate(distinct):
        flat[which.ravel() == number] = renaming.applied(flat[which.ravel() == number], order)


def _nearest_orders(flat: Floats, places: Ints, reference: Floats) -> Iterator[Ints]:
    """Yield for each draw the states that match the reference's, from an assignment problem.

    Each parameter is measured in its sds within a state, so those that tell states apart count
    most. The permutation that is nearest to the reference has the largest inner product with it.
    """
    from scipy.optimize import linear_sum_assignment

    values = flat[:, places]  # axes: (draw, state, parameter)
    variances = values.var(axis=0).mean(axis=0)
    scaled_reference = reference[places] / np.where(variances > 0, variances, np.inf)
    for products in (values - values.mean((0, 1))) @ scaled_reference.T:
        yield linear_sum_assignment(products.T, maximize=True)[1]
