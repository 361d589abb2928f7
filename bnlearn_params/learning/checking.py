"""Checking each row of each table against cases that it was not fitted on."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params import settings
from bnlearn_params.arrays import Floats, flat_index
from bnlearn_params.data.intake import scored_blocks
from bnlearn_params.learning.over_time import with_lags
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.fitted import experience_of
from bnlearn_params.model.network import Network, joint_of

_COLUMNS = ["node", "given", "cases", "state", "expected", "observed", "deviance", "p_value"]


def _row_checks(joint: Joint, v: int, counts: Floats, sizes: Floats) -> Iterator[tuple[Any, ...]]:
    from scipy.special import chdtrc, xlogy

    graph, table = joint.graph, joint.assembly.table(joint.theta, v).reshape(counts.shape)
    for row in np.flatnonzero(counts.any(axis=1)).tolist():
        n, p = counts[row].sum(), table[row]
        shares = counts[row] / n
        deviance = max(2 * float((xlogy(counts[row], shares) - xlogy(counts[row], p)).sum()), 0)
        # The row's own doubt widens the scatter of new cases, as in a Dirichlet-multinomial.
        widening = 1 + (n - 1) / (sizes[row] + 1)
        p_value = chdtrc(max(np.count_nonzero(p) - 1, 1), deviance / widening)
        worst = int(np.abs(shares - p).argmax())
        furthest = graph.states(v).labels[worst], p[worst], shares[worst]
        yield graph.nodes[v], graph.conditions(v, row), n, *furthest, deviance, p_value


def check_tables(
    model: Network, data: Any, *, weights: Any = None, unknown: str = "error"
) -> pd.DataFrame:
    """Compare each table row with the held-out cases that are complete for it, worst first.

    `state` is the one that is furthest off, with its `expected` and `observed` share. `deviance` is
    2 Σ n log(observed / expected), and `p_value` allows for the cases that the row was fitted on.
    Among many rows, some small p-values come by chance. Families with numbers are left out.
    """
    joint, found = joint_of(model), defaultdict[int, Any](float)
    graph = joint.graph
    tables = [
        v
        for v, parents in enumerate(graph.parents)
        if graph.continuous.isdisjoint([*parents, v])
        and joint.assembly.free_parameters(v) > 0
        and math.prod(graph.shape([*parents, v])) <= settings.table_cells
    ]
    for rows, _ in scored_blocks(graph, data, unknown, weights=weights):
        rows = with_lags(graph, rows) if graph.is_dynamic else rows
        for v in tables:
            family = [*graph.parents[v], v]
            codes, shape = rows.codes(np.array(family)), graph.shape(family)
            whole = codes.min(axis=0) >= 0
            cells = flat_index(codes[:, whole], shape, int(whole.sum()))
            found[v] += np.bincount(cells, rows.row_weights()[whole], math.prod(shape))
    checks: list[tuple[Any, ...]] = []
    for v, counts in found.items():
        counts, sizes = counts.reshape(-1, graph.cards[v]), experience_of(model, v)
        checks += _row_checks(
            joint, v, counts, np.full(len(counts), np.inf) if sizes is None else sizes
        )
    return pd.DataFrame(checks, columns=_COLUMNS).sort_values(
        ["p_value", "deviance"], ascending=[True, False], ignore_index=True
    )
