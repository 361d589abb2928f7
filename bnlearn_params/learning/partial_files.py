"""What a fit makes of the decisions and the stand-ins that `load` gives with ``partial=True``."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import advice, listed, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.counts import SufficientStatistics
from bnlearn_params.model.estimators import FitConfig


def warn_of_unobserved_decisions(
    graph: Graph, config: FitConfig, sufficient: SufficientStatistics
) -> None:
    """EM fills a decision's gaps from its uniform table, which is no one's real policy."""
    unobserved = (v for v in sorted(graph.decisions) if sufficient.gaps[v] or v in config.hidden)
    names = [graph.nodes[v] for v in unobserved if not graph.is_idle_decision(v)]
    if names and config.missing == "em":
        way = advice('missing="available"', "--missing available")
        warn(
            f"Some cases lack the decisions {listed(names)}, whose choices are then taken as "
            "equally likely. If they were not, that biases the nodes that depend on them. Fill "
            f"those gaps, or use {way}."
        )


def without_idle_decisions(graph: Graph, rows: Rows) -> Rows:
    """Take a decision that has no column and no children as set by hand, so that it is no gap."""
    idle = [v for v in rows.absent if graph.is_idle_decision(v)]
    if not idle:
        return rows
    first_state = np.zeros(len(rows), graph.code_type)
    columns = [first_state if v in idle else column for v, column in enumerate(rows.columns)]
    absent = [v for v in rows.absent if v not in idle]
    return replace(rows, columns=columns, absent=absent, set_by_hand=(*rows.set_by_hand, *idle))


def warn_of_fixed_stand_ins(network: Joint, fixed: Iterable[int]) -> None:
    if names := listed(network.graph.nodes[v] for v in fixed if v in network.unset):
        warn(
            f"{names} is not filled in, so fixing it keeps stand-in numbers that no one has "
            "stated. Leave it out of the fixed nodes, to learn it."
        )
