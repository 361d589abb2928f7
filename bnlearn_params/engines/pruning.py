"""Which factors a job needs."""

from collections.abc import Sequence

import numpy as np

from bnlearn_params.arrays import Flags, Ints
from bnlearn_params.engines import order_kernels
from bnlearn_params.engines.factor_graph import OBSERVED, UNOBSERVED, FactorGraph


def free_variables(graph: FactorGraph, roles: Ints) -> Flags:
    return (roles != OBSERVED) & graph.has_choice  # type: ignore[no-any-return]


def factor_groups(graph: FactorGraph, roles: Ints, wanted: Flags) -> Ints:
    """Number the groups of factors that are independent given the observed variables.

    A factor gets −1 if it is fully observed or not wanted. `wanted` gains its ancestors.
    """
    groups = np.empty(len(roles), dtype=np.int64)
    order_kernels.group_factors(graph.families, free_variables(graph, roles), wanted, groups)
    return groups


def evidence_factors(graph: FactorGraph, roles: Ints) -> Flags:
    """Return the factors that P(evidence) depends on: the evidence and its ancestors."""
    wanted: Flags = roles != UNOBSERVED
    factor_groups(graph, roles, wanted)
    return wanted


def query_factors(
    graph: FactorGraph, roles: Ints, targets: Sequence[int], has_zeros: Flags | None = None
) -> Flags:
    """Return the factors that P(targets | evidence) depends on, or that can rule it out."""
    wanted = roles != UNOBSERVED
    factors = np.zeros(len(roles), dtype=np.bool_)
    for v in targets:
        wanted[v] = factors[v] = True
    groups = factor_groups(graph, roles, wanted)
    for group in {groups[v] for v in targets} - {-1}:
        factors |= groups == group
    if has_zeros is not None:
        order_kernels.add_checks(graph.families, roles, has_zeros, factors)
    return factors
