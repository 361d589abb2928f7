"""The conditional log-likelihood of a target, and its gradient, from two E-steps."""

import operator
from functools import reduce

import numpy as np

from bnlearn_params.arrays import Floats, Ints, logarithm
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.choice import solvers_for
from bnlearn_params.engines.e_step import distinct_rows
from bnlearn_params.engines.elimination.pruning import query_factors
from bnlearn_params.engines.factor_graph import UNOBSERVED, Values
from bnlearn_params.engines.solver import Expectation, Solver, Task
from bnlearn_params.inference.refusals import naming
from bnlearn_params.model.assembly import Joint

_PASSES = 64
"""About how often an optimiser runs each solver, which says how much planning is worth while."""


class ConditionalLikelihood:
    """L(δ) = Σ weight · log P(y | x), for the tables θ = softmax(log θ₀ + δ).

    y is the target, which every row must observe, and x is the rest of the row. Since
    log P(y | x) = log P(y, x) − log P(x), L is a difference of two ordinary log-likelihoods. The
    gradient of each in log θ is its expected counts. So for state k in row j of a table:

        ∂L/∂δ_jk = Δn_jk − θ_jk · Σ_k' Δn_jk',    Δn = E[counts | y, x] − E[counts | x]

    Attributes
    ----------
    cells
        The places in θ that the shift δ covers: those of the plain tables that bear on the target.
        Nodes of other kinds, and so all nodes that share parameters, stay at θ₀.
    rows, weights
        The data, in which equal rows are merged if they hold only states.
    """

    def __init__(self, start: Joint, rows: Rows, target: int) -> None:
        if not rows.reals and not rows.likelihoods:
            codes, weights = distinct_rows(rows.codes(), rows.weights)
            rows = Rows(codes, weights=weights)
        self.start, self.target = start, target
        self.rows, self.weights = rows, rows.row_weights()
        # A factor that a query on the target does not need cancels between the two likelihoods.
        roles = start.factors.roles(rows)
        roles[target] = UNOBSERVED
        is_needed = query_factors(start.factors, roles, [target])
        self.task = Task(is_needed, gradients=True, passes=_PASSES, is_smooth=True)
        # The plain tables come first in θ, so a place in their layout is also a place in θ.
        self.layout = start.assembly.tables.layout
        self.cells = self.layout.per_cell(is_needed[self.layout.nodes]).nonzero()[0]
        self.logits = logarithm(start.theta[: self.layout.size])
        self.solvers = self._solvers(rows)

    def _solvers(self, rows: Rows) -> list[list[tuple[slice, Solver]]]:
        """Return the solvers for P(y, x), and those for P(x)."""
        factors, both = self.start.factors, (rows, rows.without(self.target))
        with naming(self.start.graph):
            return [list(solvers_for(factors, own, lambda roles: self.task)) for own in both]

    def theta(self, shift: Floats) -> Floats:
        logits, theta = self.logits.copy(), self.start.theta.copy()
        logits[self.cells] += shift
        theta[self.cells] = self.layout.softmax(logits)[self.cells]
        return theta

    def __call__(self, shift: Floats, batch: Ints | None = None) -> tuple[float, Floats]:
        """Return L and its gradient, summed over all rows or over those of a mini-batch."""
        solvers, weights = self.solvers, self.weights
        if batch is not None:
            solvers, weights = self._solvers(self.rows.take(batch)), weights[batch]
        theta, assembly, layout = self.theta(shift), self.start.assembly, self.layout
        values = assembly.values(theta)
        with_target, without = (_e_step(batches, values, weights) for batches in solvers)
        if with_target.log_likelihood == -np.inf:
            return -np.inf, np.zeros(len(shift))
        change = assembly.counts_by_model(with_target.counts - without.counts)[0]
        gradient = change - theta[: layout.size] * layout.spread(layout.row_sums(change))
        return with_target.log_likelihood - without.log_likelihood, gradient[self.cells]


def _e_step(batches: list[tuple[slice, Solver]], values: Values, weights: Floats) -> Expectation:
    parts = (solver.expectation(values, weights[span]) for span, solver in batches)
    return reduce(operator.add, parts)
