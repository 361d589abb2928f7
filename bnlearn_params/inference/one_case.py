"""Solving one case, whose evidence has been read. All verbs on single cases stand on this.

Each function that solves raises `ImpossibleEvidenceError` if the evidence has probability zero.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints
from bnlearn_params.engines.choice import solver_for
from bnlearn_params.engines.elimination.pruning import query_task, task_over_draws
from bnlearn_params.engines.factor_graph import FactorGraph
from bnlearn_params.engines.junction_tree.plan import make_plan
from bnlearn_params.engines.junction_tree.single_row import SINGLE_ROW
from bnlearn_params.engines.limits import EntangledError
from bnlearn_params.engines.mixtures import Mixtures
from bnlearn_params.engines.solver import Answers, Expectation, Solver, Task
from bnlearn_params.errors import DataError
from bnlearn_params.graph.graph import Graph
from bnlearn_params.inference.evidence import Evidence
from bnlearn_params.inference.own_units import in_own_units
from bnlearn_params.inference.refusals import naming, warn_if_approximate
from bnlearn_params.model.assembly import Joint

_MOST_WHOLE_TREE_WORK = 50_000_000
"""Past this many multiplications, one pruned query for each factor tends to beat the whole tree."""

Answer = tuple[Floats, bool, Floats | None]
"""Probabilities, whether they are approximate, and their standard errors if they were sampled."""


def case_solver(joint: Joint, case: Evidence, task: Task) -> Solver:
    with naming(joint.graph):
        return solver_for(joint.factors, case.row, case.roles, task)


def query_solver(joint: Joint, targets: Sequence[int], case: Evidence, draws: int = 1) -> Solver:
    """Return a solver for P(targets | case), to be run with so many values of θ."""
    graph, v = joint.graph, targets[0]
    if v in graph.continuous and case.roles[v]:
        raise DataError(
            f"The continuous target {graph.name(v)} is in the evidence, so it has no distribution."
        )
    if draws > 1:
        return case_solver(joint, case, task_over_draws(joint.factors, case.roles, targets, draws))
    return case_solver(joint, case, query_task(joint.factors, case.roles, targets, joint.has_zeros))


def answer(joint: Joint, targets: Sequence[int], case: Evidence) -> Answer:
    """Return P(targets | case) for discrete targets.

    For one small query, the Python around a solver costs more than its arithmetic. Once such
    queries have taken as long as compiling would, a single compiled call answers them.
    """
    if not SINGLE_ROW.pays():
        with SINGLE_ROW.uncompiled():
            return _solved(joint, targets, case)
    p = joint.single_row_queries.answer(case.row, case.roles, targets)
    return _solved(joint, targets, case) if p is None else (p, False, None)


def _solved(joint: Joint, targets: Sequence[int], case: Evidence) -> Answer:
    solver = query_solver(joint, targets, case)
    with naming(joint.graph):
        log_p, p, errors = solver.answers(joint.values)
    case.check_possible(log_p[0])
    return p[0], bool(solver.approximate_count), None if errors is None else errors[0]


def probabilities(joint: Joint, targets: Sequence[int], case: Evidence) -> Floats:
    """Return P(targets | case), flat, with the last target changing fastest."""
    return answer(joint, targets, case)[0]


def mixtures_of(joint: Joint, nodes: Sequence[int], case: Evidence) -> tuple[list[Mixtures], bool]:
    """Return the distributions of unobserved continuous nodes, and whether they are approximate."""
    solver = query_solver(joint, nodes, case)
    with naming(joint.graph):
        log_p, mixtures = solver.mixtures(joint.values, nodes)
    case.check_possible(log_p[0])
    return mixtures, bool(solver.approximate_count)


def answers_by_draw(graph: Graph, thetas: Floats, targets: list[int], case: Evidence) -> Answers:
    """Return log P(case) and P(targets | case) under each θ, with the axes (draw, joint state).

    A continuous target has one column, for its mean. A draw that rules the case out gives NaN, and
    the case is impossible only if all do.
    """
    first = Joint(graph, thetas[0])
    solver = query_solver(first, targets, case, len(thetas))
    warn_if_approximate(solver.approximate_count)
    values = map(first.assembly.values, thetas)
    with naming(graph):
        if targets[0] in graph.continuous:
            own_units = partial(in_own_units, graph, targets[0])
            solved = (solver.mixtures(draw, targets) for draw in values)
            pairs = np.array([(log_p[0], own_units(x).mean()[0]) for log_p, [x] in solved])
            answers = Answers(pairs[:, 0], pairs[:, 1:])
        else:
            answers = solver.answers_under(values)
    case.check_possible(answers.log_p.max())
    return answers


def expected(joint: Joint, case: Evidence, factors: Flags) -> Expectation:
    """Return P(scope | case) for some factors, with the statistics of their densities."""
    solver = case_solver(joint, case, Task(factors, gradients=True))
    with naming(joint.graph):
        expectation = solver.expectation(joint.values, np.ones(1))
    case.check_possible(expectation.log_likelihood)
    return expectation


def factor_marginals(joint: Joint, case: Evidence) -> Floats:
    """Return P(scope | case) for every factor, laid out as the factors' cells are."""
    factors = joint.factors
    if takes_whole_tree(factors, case.roles):
        return expected(joint, case, factors.all_but()).counts
    return np.concatenate([probabilities(joint, scope, case) for scope in factors.scope_of])


def takes_whole_tree(factors: FactorGraph, roles: Ints) -> bool:
    """Whether all marginals are to come from one pass, and not from a query for each factor."""
    if factors.density_scopes:
        return True
    try:
        plan = make_plan(factors, roles, factors.all_but(), gradients=True)
    except EntangledError:
        return False
    return plan.work <= _MOST_WHOLE_TREE_WORK
