"""P(node | parents) at chosen values of the parents, for a discrete node of any kind."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.data.rows import Rows
from bnlearn_params.model.assembly import Assembly


def values_of(rows: Rows, v: int, chosen: Ints) -> NDArray[Any]:
    """Return node v's numbers, or else its codes, in some rows, as `conditional` takes them."""
    return rows.reals[v][chosen] if v in rows.reals else rows.column(v, chosen)


def conditional(
    assembly: Assembly, theta: Floats, v: int, points: Mapping[int, NDArray[Any]], count: int
) -> Floats:
    """Return P(v | parents) at `count` points, with the axes (point, state).

    `points` has each parent's codes, or its numbers on the engines' scale, under the user's node
    that it stands for or under its own number, which comes first.
    """
    graph, (model, own) = assembly.graph, assembly.local(theta, v)
    values = {u: points[u if u in points else graph.sources[u]] for u in graph.parents[v]}
    if (scope := model.density_scope) is None:
        rows = assembly.table(theta, v)[tuple(values.values())]
        return np.broadcast_to(rows, (count, graph.cards[v]))
    codes = np.array([*(values[u] for u in scope.discrete[:-1]), np.zeros(count, np.int64)])
    reals = np.array([values[u] for u in scope.reals]).reshape(-1, count)
    density, logs = model.density(own), np.empty((count, graph.cards[v]))
    for state in range(graph.cards[v]):
        codes[-1] = state
        logs[:, state] = density.log_density(codes, reals)
    return np.exp(logs)
