"""One standing plan that answers every simple query of a small network.

Planning a pruned tree for each query costs more than running a small network's whole tree.
"""

import math

import numpy as np

from bnlearn_params import settings
from bnlearn_params.arrays import Floats
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.factor_graph import PARTLY_OBSERVED, FactorGraph
from bnlearn_params.engines.outcomes import EntangledError
from bnlearn_params.engines.tree import run
from bnlearn_params.engines.tree.plan import Plan, make_plan
from bnlearn_params.engines.tree.plan_format import TINY
from bnlearn_params.engines.tree.solver import inputs_of

_MOST_VARIABLES = 100
_MOST_WORK = 8000


def _standing_plan(graph: FactorGraph) -> Plan | None:
    """Return the plan, in which any variable may be observed."""
    if graph.densities or len(graph) > _MOST_VARIABLES or graph.size > _MOST_WORK // 2:
        return None
    roles = np.full(len(graph), PARTLY_OBSERVED, dtype=np.int64)
    try:
        plan = make_plan(graph, roles, graph.all_but(), gradients=True)
    except EntangledError:
        return None
    return plan if plan.work <= _MOST_WORK else None


def standing_answer(graph: FactorGraph, cells: Floats, row: Rows, v: int) -> Floats | None:
    """Return P(v | row), or None if the query needs a plan of its own."""
    if row.likelihoods or len(row.columns) < len(graph):
        return None
    plan = graph.derived(_standing_plan)
    if plan is None or plan.cells > settings.tree_cells:
        return None
    p, counts = run.lone_counts(plan, inputs_of(graph, cells, row.codes(plan.columns), {}))
    if not p[0] >= TINY:
        return None
    margin: Floats = np.add.reduce(
        counts[graph.offsets[v] : graph.offsets[v + 1]].reshape(-1, graph.cards[v])
    )
    return margin / math.fsum(margin.tolist())
