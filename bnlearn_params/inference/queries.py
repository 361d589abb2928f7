"""Exact answers for one case."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.errors import StructureError, TooLargeError, shown
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import Floats, check_table_size
from bnlearn_params.graph.structure import Structure
from bnlearn_params.inference import engine
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, read_evidence
from bnlearn_params.inference.plan import Plan, make_plan, query_tables
from bnlearn_params.model.network import Network, require_network

# Past this many multiplications, one pruned query per node tends to beat the whole tree.
_WHOLE_TREE_WORK = 50_000_000


def read_targets(structure: Structure, target: Any) -> tuple[list[int], pd.Index]:
    """Return the targets' positions and the index of their states; a list gives a MultiIndex."""
    is_one = isinstance(target, str) or not hasattr(target, "__iter__")
    if is_one or structure._node_index.exact_matches(target):
        v = structure._position(target)
        return [v], structure._pandas_index(v)
    targets = structure._positions(target)
    if not targets or len(set(targets)) < len(targets):
        raise StructureError(f"Give one or more different nodes as targets, not {shown(target)}.")
    check_table_size(tuple(target), structure._layout.cards[targets].tolist())
    return targets, structure._product_index(targets)


def query_plan(network: Network, targets: list[int], evidence: Evidence, rows: int = 1) -> Plan:
    layout, roles = network.structure._layout, evidence.roles_keeping(targets)
    tables = query_tables(layout, roles, targets, network._has_zeros)
    return make_plan(layout, roles, tables, tuple(targets), rows=rows)


def joint(network: Network, targets: list[int], evidence: Evidence) -> Floats:
    """Return P(targets | evidence), flat, with the last target changing fastest."""
    plan = query_plan(network, targets, evidence)
    given = engine.parameters(network.structure._layout, network._theta, evidence.likelihood)
    log_p, result = engine.posteriors(plan, given, evidence.codes_for(plan))
    evidence.check_possible(log_p)
    return result[0]  # type: ignore[no-any-return]


def family_marginals(network: Network, evidence: Evidence) -> Floats:
    """Return P(node, parents | evidence) for every node, as flat tables."""
    layout = network.structure._layout
    try:
        everything = np.ones(len(network.nodes), dtype=np.bool_)
        plan = make_plan(layout, evidence.roles, everything, gradients=True)
    except TooLargeError:
        plan = None
    if plan is None or plan.work > _WHOLE_TREE_WORK:
        return np.concatenate([joint(network, list(f), evidence) for f in layout.families])
    given = engine.parameters(layout, network._theta, evidence.likelihood)
    log_p, counts = engine.expected_counts(plan, given, evidence.codes_for(plan), np.ones(1))
    evidence.check_possible(log_p)
    return counts


def _series(values: Floats, index: pd.Index) -> pd.Series:
    return pd.Series(values, index, name="probability", copy=False)


def query(network: Network, target: Any, evidence: EvidenceLike = None) -> pd.Series:
    """Return P(target | evidence) by state. A list of targets gives their joint distribution.

    Each evidence value is a state, a set of states (one of these) or `{state: likelihood}`.
    """
    structure = require_network(network).structure
    targets, index = read_targets(structure, target)
    case = read_evidence(structure, evidence)
    if len(case.given) or len(targets) > 1:
        return _series(joint(network, targets, case), index)
    if targets[0] not in network._known_margins:
        network._known_margins[targets[0]] = joint(network, targets, case)
    return _series(network._known_margins[targets[0]].copy(), index)


def marginals(network: Network, evidence: EvidenceLike = None) -> dict[Label, pd.Series]:
    """Return P(node | evidence) for every node, observed ones included."""
    structure = require_network(network).structure
    layout = structure._layout
    flat = family_marginals(network, read_evidence(structure, evidence))
    result = {}
    for v, node in enumerate(structure.nodes):
        margin = layout.table(flat, v).reshape(-1, layout.cards[v]).sum(0)
        result[node] = _series(margin / math.fsum(margin), structure._pandas_index(v))
    return result


def most_probable(network: Network, evidence: EvidenceLike = None) -> dict[Label, Label]:
    """Return the jointly most probable state of every node, observed ones included."""
    structure = require_network(network).structure
    layout, case = structure._layout, read_evidence(structure, evidence)
    plan = make_plan(layout, case.roles, np.ones(len(structure.nodes), dtype=np.bool_))
    given = engine.parameters(layout, network._theta, case.likelihood)
    log_p, cells = engine.completions(plan, given, case.codes_for(plan))
    case.check_possible(log_p)
    codes = engine.states_of(layout, plan, cells)[:, 0]
    return {
        node: network.states(node)[code] for node, code in zip(network.nodes, codes, strict=True)
    }
