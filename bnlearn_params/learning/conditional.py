"""A target's conditional log-likelihood and its gradient, from two passes of the engine."""

import numpy as np

from bnlearn_params.graph.layout import Codes, Floats, Ints
from bnlearn_params.inference import engine
from bnlearn_params.inference.batches import roles_of
from bnlearn_params.inference.plan import make_plan, query_tables
from bnlearn_params.inference.roles import OBSERVED, UNOBSERVED
from bnlearn_params.learning.shards import distinct_rows
from bnlearn_params.model.network import Network


class Conditional:
    """Σ weight · log P(target | the rest of the row), for tables θ = softmax(log θ₀ + shift).

    The shift covers only `cells`: those of the tables that bear on the target.
    """

    def __init__(self, start: Network, codes: Codes, weights: Floats, target: int) -> None:
        """`codes` has the axes (node, row), and the target is observed in every row."""
        self.layout = layout = start.structure._layout
        self.codes, self.weights = distinct_rows(codes, weights)
        roles = roles_of(self.codes)
        roles[target] = UNOBSERVED
        tables = query_tables(layout, roles, [target], np.zeros(len(roles), dtype=np.bool_))
        self.plans = []
        for role in (OBSERVED, UNOBSERVED):
            roles[target] = role
            self.plans.append(make_plan(layout, roles, tables, rows=len(weights), gradients=True))
        self.cells = self.plans[0].table_cells
        self.start = start._theta
        with np.errstate(divide="ignore"):
            self.logits = np.log(self.start)

    def theta(self, shift: Floats) -> Floats:
        logits, theta = self.logits.copy(), self.start.copy()
        logits[self.cells] += shift
        theta[self.cells] = self.layout.softmax(logits)[self.cells]
        return theta

    def __call__(self, shift: Floats, rows: Ints | None = None) -> tuple[float, Floats]:
        """Return the value and gradient, Δn − θ·ΣΔn.

        Δn is the expected counts with the target observed less those with it hidden.
        """
        codes = self.codes if rows is None else self.codes.take(rows, axis=1)
        weights = self.weights if rows is None else self.weights[rows]
        theta = self.theta(shift)
        given = engine.parameters(self.layout, theta)
        (log_joint, with_target), (log_rest, without) = (
            engine.expected_counts(plan, given, codes[plan.columns], weights) for plan in self.plans
        )
        if log_joint.min() == -np.inf:
            return -np.inf, np.zeros(len(shift))
        change = np.zeros(self.layout.size)
        change[self.cells] = with_target - without
        gradient = change - theta * self.layout.spread(self.layout.row_sums(change))
        return float((weights * (log_joint - log_rest)).sum()), gradient[self.cells]
