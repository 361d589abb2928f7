"""The exact occupancy of a small discrete chain, by the forward recursion p_t = p_{t−1} A.

The chain's *state* is that of all nodes which bear on the target, but for the static ones that are
always observed. Subjects who agree in those are a *stratum*, and share one transition matrix A.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.arrays import Floats, Ints, flat_index, summed_by
from bnlearn_params.engines.choice import solvers_for
from bnlearn_params.engines.elimination.pruning import task_over_draws
from bnlearn_params.engines.sequences.windows import number_by_evidence
from bnlearn_params.engines.solver import Solver
from bnlearn_params.graph.graph import Graph
from bnlearn_params.inference.conditionals import conditional, values_of
from bnlearn_params.inference.occupancy.cohort import IMPOSSIBLE, Cohort, bearing_on
from bnlearn_params.inference.refusals import naming, warn_if_approximate
from bnlearn_params.inference.unrolling import unrolled
from bnlearn_params.model.assembly import Joint, assembly_of

_MOST_STATES = 64
_MOST_CELLS = 2**17
"""Past so many cells in the matrices of all strata, simulation is quicker."""


def _chain_nodes(graph: Graph, v: int, cohort: Cohort) -> list[int]:
    """Return the nodes that make the chain's state, with the target v last."""
    others = (u for u in bearing_on(graph, v) if u != v)
    return [*(u for u in others if u not in graph.static or cohort.has_gaps(u)), v]


def _strata(graph: Graph, v: int, cohort: Cohort) -> tuple[dict[int, NDArray[Any]], Ints]:
    """Return the static nodes' values in each stratum, and each subject's stratum."""
    rows, nodes = cohort.rows, set(bearing_on(graph, v)) - set(_chain_nodes(graph, v, cohort))
    stratum_of, examples = number_by_evidence(rows, sorted(nodes))
    return {u: values_of(rows, u, examples) for u in nodes}, stratum_of


def is_small_chain(graph: Graph, v: int, cohort: Cohort) -> bool:
    nodes = _chain_nodes(graph, v, cohort)
    states = math.prod(graph.shape(nodes))
    if not graph.continuous.isdisjoint(nodes) or states > _MOST_STATES:
        return False
    return bool((_strata(graph, v, cohort)[1].max() + 1) * states**2 <= _MOST_CELLS)


class Recursion:
    """Finds node v's `curves` under any θ. `mean` is the network about which θ is drawn."""

    def __init__(self, mean: Joint, v: int, cohort: Cohort, steps: int) -> None:
        self.assembly, self.cohort, self.steps, graph = mean.assembly, cohort, steps, mean.graph
        self.nodes, self.card = _chain_nodes(graph, v, cohort), graph.cards[v]
        self.states = math.prod(shape := graph.shape(self.nodes))
        self.entry = _Entry(mean, self.nodes, cohort)
        values, self.stratum_of = _strata(graph, v, cohort)
        # There is a point for each cell of the matrices, whose axes are (stratum, before, after).
        self.shape = self.stratum_of.max() + 1, self.states, self.states
        stratum, before, after = np.indices(self.shape).reshape(3, -1)
        self.before = dict(zip(self.nodes, np.unravel_index(before, shape), strict=True))
        self.points = {u: column[stratum] for u, column in values.items()}
        self.points |= zip(self.nodes, np.unravel_index(after, shape), strict=True)
        lagged = mean.assembly.slices.interface
        self.points |= {x: self.before[u] for u, x in lagged.items() if u in self.nodes}

    def _matrices(self, theta: Floats) -> Floats:
        """A cell is the product over the nodes of P(node | parents). A static one stays put."""
        count = math.prod(self.shape)
        cells, each = np.ones(count), np.arange(count)
        for u in self.nodes:
            if u in self.assembly.graph.static:
                cells *= self.before[u] == self.points[u]
            else:
                by_state = conditional(self.assembly, theta, u, self.points, count)
                cells *= by_state[each, self.points[u]]
        return cells.reshape(self.shape)

    def curves(self, theta: Floats) -> Floats:
        """Return the target's occupancy, with the axes (group, step, state)."""
        starts, by_group = self.entry.distributions(theta) * self.cohort.weights[:, None], []
        matrices = self._matrices(theta)
        reading = np.tile(np.eye(self.card), (self.states // self.card, 1))
        for members in self.cohort.groups:
            strata, numbers = np.unique(self.stratum_of[members], return_inverse=True)
            start = np.column_stack([summed_by(numbers, x) for x in starts[members].T])
            by_group.append(_forward(start, matrices[strata], reading, self.steps))
        return np.array(by_group)


def _forward(start: Floats, matrices: Floats, reading: Floats, steps: int) -> Floats:
    """Return Σ_c p_c A_cᵗ R over the strata c, for each t < `steps`, by (step, column of R).

    With t = a m + b for m near √steps, that is Σ_c (p_c A_c^{a m}) (A_cᵇ R). Each of the two
    factors is listed by doubling, and one matrix product joins them, so no loop runs over steps.
    """
    strata, states, width = *start.shape, reading.shape[1]
    near = np.broadcast_to(reading, (strata, states, width))  # A^b R, side by side
    while (near.shape[2] // width) ** 2 < steps:
        near, matrices = np.concatenate([near, matrices @ near], axis=2), matrices @ matrices
    far = start[:, None]  # p A^(a m), one below another
    while far.shape[1] * near.shape[2] < steps * width:
        far, matrices = np.concatenate([far, far @ matrices], axis=1), matrices @ matrices
    return np.tensordot(far, near, ([0, 2], [0, 1])).reshape(-1, width)[:steps]


class _Entry:
    """P(joint state of some nodes | first row, θ) for each subject."""

    def __init__(self, mean: Joint, nodes: list[int], cohort: Cohort) -> None:
        graph, self.places = unrolled(mean.graph, 1)
        self.assembly, rows, shape = assembly_of(graph), cohort.rows, graph.shape(nodes)
        self.solvers: list[Solver] = []
        if not any(map(cohort.has_gaps, nodes)):
            states = flat_index(map(rows.column, nodes), shape, len(rows))
            self.at_mean: Floats = np.eye(math.prod(shape))[states]
            return
        task_for = partial(task_over_draws, self.assembly.factors, targets=nodes)
        with naming(graph):
            self.solvers = [x for _, x in solvers_for(self.assembly.factors, rows, task_for)]
        warn_if_approximate(sum(solver.approximate_count for solver in self.solvers))
        self.at_mean = self._solved(mean.theta)
        rows.refuse(np.isnan(self.at_mean[:, 0]), IMPOSSIBLE)

    def _solved(self, theta: Floats) -> Floats:
        values = self.assembly.values(theta[self.places])
        with naming(self.assembly.graph):
            return np.concatenate([solver.answers(values).joint for solver in self.solvers])

    def distributions(self, theta: Floats) -> Floats:
        """Return them with the axes (subject, joint state)."""
        if not self.solvers:
            return self.at_mean
        # A probability with a tiny pseudo-count can be drawn as exactly 0, by underflow.
        solved = self._solved(theta)
        return np.where(np.isnan(solved), self.at_mean, solved)
