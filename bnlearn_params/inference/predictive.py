"""The posterior predictive distribution given one case.

    P(x | case) = Σ_d P(case | θ_d) P(x | case, θ_d) / Σ_d P(case | θ_d)

The `joints` hold the draws θ_d. Each function plans one solver, runs it under every draw, and lets
`pooling.py` combine the answers. A single joint goes straight to `one_case.py`, which can prune
more, as it needs no P(case). The evidence is impossible only if every draw rules it out.
"""

from collections.abc import Sequence

import numpy as np

from bnlearn_params.arrays import Floats, Ints, summed_by
from bnlearn_params.engines.factor_graph import FactorGraph
from bnlearn_params.engines.mixtures import Mixtures
from bnlearn_params.engines.solver import Answers, Task
from bnlearn_params.inference import one_case, pooling
from bnlearn_params.inference.evidence import Evidence
from bnlearn_params.inference.refusals import naming
from bnlearn_params.model.assembly import Joint


def predictive_answer(
    joints: Sequence[Joint], targets: Sequence[int], case: Evidence
) -> one_case.Answer:
    """Return P(targets | case) for discrete targets, as `one_case.answer` does."""
    if len(joints) == 1:
        return one_case.answer(joints[0], targets, case)
    solver = one_case.query_solver(joints[0], targets, case, len(joints))
    with naming(joints[0].graph):
        if solver.approximate_count:  # only `answers` gives standard errors
            each = [solver.answers(joint.values) for joint in joints]
        else:
            each = [solver.answers_under(joint.values for joint in joints)]
    log_p = np.concatenate([answers.log_p for answers in each])
    case.check_possible(log_p.max())

    def pooled(parts: list[Floats]) -> Floats:
        return pooling.pooled_case(Answers(log_p, np.concatenate(parts)))

    # The draws share their random numbers, so their errors are not taken to average out.
    errors = [answers.errors for answers in each if answers.errors is not None]
    p = pooled([answers.joint for answers in each])
    return p, bool(solver.approximate_count), pooled(errors) if len(errors) == len(each) else None


def predictive_mixtures(
    joints: Sequence[Joint], nodes: Sequence[int], case: Evidence
) -> tuple[list[Mixtures], bool]:
    """Return the distributions of unobserved continuous nodes, and whether they are approximate."""
    if len(joints) == 1:
        return one_case.mixtures_of(joints[0], nodes, case)
    solver = one_case.query_solver(joints[0], nodes, case, len(joints))
    with naming(joints[0].graph):
        by_draw = [solver.mixtures(joint.values, nodes) for joint in joints]
    case.check_possible(max(log_p[0] for log_p, _ in by_draw))
    mixtures = [
        pooling.pooled_mixtures(pooling.DrawnMixtures(log_p, own[k]) for log_p, own in by_draw)
        for k in range(len(nodes))
    ]
    return mixtures, bool(solver.approximate_count)


def predictive_marginals(joints: Sequence[Joint], case: Evidence) -> Floats:
    """Return P(variable | case) for all variables. `scopes.state_start` says where each begins."""
    factors = joints[0].factors
    cells = _factor_marginals(joints, case)
    return summed_by(factors.derived(_own_states), cells, factors.scopes.state_start[-1])


def _factor_marginals(joints: Sequence[Joint], case: Evidence) -> Floats:
    """Return P(scope | case) for every factor, laid out as the factors' cells are."""
    first, factors = joints[0], joints[0].factors
    if len(joints) == 1:
        return one_case.factor_marginals(first, case)
    if not one_case.takes_whole_tree(factors, case.roles):
        by_factor = [predictive_answer(joints, scope, case)[0] for scope in factors.scope_of]
        return np.concatenate(by_factor)
    task = Task(factors.all_but(), gradients=True, passes=len(joints))
    solver, log_p = one_case.case_solver(first, case, task), []

    def under(joint: Joint) -> Answers:
        expectation = solver.expectation(joint.values, np.ones(1))
        log_p.append(expectation.log_likelihood)
        return Answers(np.array(log_p[-1:]), expectation.counts[None])

    with naming(first.graph):
        [cells] = pooling.pooled_answers(map(under, joints))
    case.check_possible(max(log_p))
    return np.asarray(cells)


def _own_states(factors: FactorGraph) -> Ints:
    """Return, for each cell, the place of its own variable's state among all states."""
    within_factor = np.arange(factors.size) - factors.per_cell(factors.offsets[:-1])
    state = within_factor % factors.per_cell(factors.cards)  # the own variable is the last axis
    return np.asarray(factors.per_cell(factors.scopes.state_start[:-1]) + state)
