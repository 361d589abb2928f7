"""Keeping an expert's zeros through EM, unless the cases show that they are wrong.

Such a cell has the pseudo-count α = 0, the limit of a Dirichlet whose posterior stays at zero
while every case is possible there. EM knows only that α adds nothing. Left alone, it would fill
gaps with cases that the expert rules out, and then take those for evidence against the expert.
"""

from dataclasses import replace

import numpy as np

from bnlearn_params.learning.expert import Expert
from bnlearn_params.learning.problem import Problem
from bnlearn_params.model.estimators import Estimators
from bnlearn_params.model.knowledge import Places


def holding_expert_zeros(problem: Problem) -> Problem:
    """Return the problem in which the zeros that no complete family contradicts are structural.

    If some case with gaps would then be impossible, there is no telling which zero is at fault,
    and all are left free. Finding that out takes one pass.
    """
    estimators = problem.estimators
    if not (zeros := _unchallenged_zeros(problem)):
        return problem
    holding = replace(problem, estimators=with_impossible(estimators, zeros))
    start = holding.estimators.start(np.random.default_rng(0), False)
    return holding if np.isfinite(holding.evaluate(start).objective) else problem


def with_impossible(estimators: Estimators, zeros: Places) -> Estimators:
    if zeros == estimators.config.impossible:
        return estimators
    return replace(estimators, config=replace(estimators.config, impossible=zeros))


def _unchallenged_zeros(problem: Problem) -> Places:
    """Return them with the structural zeros that there were; or nothing if they add none.

    A user's own start decides for itself which zeros stay, and so do constraints on a node.
    """
    estimators = problem.estimators
    assembly, config, tables = estimators.assembly, estimators.config, estimators.of_tables
    if tables.fallback is None or estimators.em_start is not None:
        return ()
    counts = estimators.available.of_tables + problem.settled.of_tables
    is_zero = (tables.fallback == 0) & (tables.beta == 0) & (counts == 0)  # the expert's tables
    constrained = (assembly.graph.position(c.node) for c in config.constraints)
    left_alone = {u for v in (*config.fixed, *constrained) for u in assembly.graph.tied_with(v)}
    found = {
        v: tuple(np.flatnonzero(is_zero[assembly.part(v)]).tolist())
        for v, prior in estimators.priors.items()
        if isinstance(prior, Expert) and assembly.is_table(v) and v not in left_alone
    }
    before = dict(config.impossible)
    added = {v: tuple(sorted({*own, *before.get(v, ())})) for v, own in found.items() if own}
    after = tuple(sorted((before | added).items()))
    return () if after == config.impossible else after
