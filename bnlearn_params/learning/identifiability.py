"""Whether data of any size could determine the parameters around hidden nodes.

The rank of the Jacobian from θ to the distribution of the observed nodes is a model's *effective
dimension* (Geiger, Heckerman and Meek 1996, as used by Zhang and Kočka 2004, "Effective dimensions
of hierarchical latent class models"). It is the same at almost every θ. Where it is below the
number of free parameters, a whole surface of values fits any data equally well.
"""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bnlearn_params.arrays import GAP, Floats
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.choice import solvers_for
from bnlearn_params.engines.solver import Task
from bnlearn_params.errors import TooLargeError, listed, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.inference.sampling import sampled_rows
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.estimators import Estimators, FitConfig
from bnlearn_params.model.fitted import Fit
from bnlearn_params.model.network import joint_of
from bnlearn_params.model.posterior import Model

_MOST_PARAMETERS = 120
"""Past this the rank is not computed, and only the number of observable cells bounds it."""
_ROWS_A_PARAMETER = 20
_STEP = 1e-4
_LEAST_SINGULAR_VALUE = 1e-7


def _test_rows(
    joint: Joint, hidden: Collection[int], count: int, random: np.random.Generator
) -> Rows:
    """Return rows with states drawn evenly, so that every row of every table is met."""
    graph, rows = joint.graph, sampled_rows(joint, count, random)
    uniforms = random.random((len(graph.nodes), count))
    rows.columns = codes = (uniforms * np.array(graph.cards)[:, None]).astype(graph.code_type)
    codes[list(hidden)] = GAP
    rows.reals |= {v: np.full(count, np.nan) for v in graph.continuous.intersection(hidden)}
    return rows


def _rank(estimators: Estimators, hidden: Collection[int], family: list[int], free: int) -> int:
    """Return the rank of the Jacobian of log P(observed row), at random parameters.

    It is taken by central differences along random directions, of which there are two more than
    the `free` parameters. Its axes are (direction, row).
    """
    assembly, random = estimators.assembly, np.random.default_rng(0)
    between = (estimators.start(random, True) + estimators.start(random, True)) / 2
    point = estimators.to_free(between)
    joint = Joint(assembly.graph, estimators.from_free(point))
    rows = _test_rows(joint, hidden, _ROWS_A_PARAMETER * free + 50, random)
    task = Task(assembly.factors_of(family), passes=2 * free)
    solvers = [solver for _, solver in solvers_for(assembly.factors, rows, lambda roles: task)]

    def logs(moved: Floats) -> Floats:
        values = assembly.values(estimators.from_free(moved))
        return np.concatenate([solver.answers(values).log_p for solver in solvers])

    is_moved = np.zeros(assembly.size)
    for v in family:
        is_moved[assembly.part(v)] = 1
    directions = random.standard_normal((free + 2, assembly.size))
    steps = _STEP * is_moved * directions / math.sqrt(is_moved.sum())
    with np.errstate(invalid="ignore"):
        jacobian = np.nan_to_num([logs(point + step) - logs(point - step) for step in steps])
    values = np.linalg.svd(jacobian, compute_uv=False)
    return int((values > _LEAST_SINGULAR_VALUE * values[0]).sum())


def _mixture_labels(graph: Graph, config: FitConfig) -> set[int]:
    """Return the discrete parents of observed Gaussians whose continuous parents are observed too.

    A finite mixture of normal regressions is identified up to its labels (Teicher 1963), so such a
    parent is as good as observed. A numerical rank would miss that from three components on.
    """
    hidden = set(config.hidden)
    mixtures = graph.continuous - hidden - set(config.fixed)
    return {
        u
        for v in mixtures
        if hidden.isdisjoint(graph.continuous_parents(v))
        for u in graph.discrete_parents(v)
    }


def warn_if_unidentified(fit: Fit, start: Model | None) -> None:
    """Compare the free parameters of the hidden nodes' families with what the data can tell.

    Time, constraints and the zeros of EM's `start` can each identify more, so they are not judged.
    """
    graph, assembly, config = fit.joint.graph, fit.joint.assembly, fit.config
    if graph.is_dynamic or config.constraints or (start and (joint_of(start).theta == 0).any()):
        return
    hidden = set(config.hidden) - _mixture_labels(graph, config)
    family = [v for v, parents in enumerate(graph.parents) if hidden.intersection([*parents, v])]
    family = sorted({u for v in family for u in assembly.sharers_of(v)})
    learned = assembly.distinct(v for v in family if v not in config.fixed)
    free = sum(assembly.free_parameters(v) for v in learned)
    if not free:
        return
    observed = {u for v in family for u in (*graph.parents[v], v)} - hidden
    known: float = math.inf if observed & graph.continuous else math.prod(graph.shape(observed)) - 1
    if free <= min(_MOST_PARAMETERS, known):
        plain = replace(config, method="mle", prior=None)
        estimators = Estimators(assembly, plain, fit.available, fit.joint.theta)
        with suppress(TooLargeError):
            known = _rank(estimators, hidden, family, free)
    # The origin and the unit of a hidden number are a matter of convention.
    if known < free - 2 * len(graph.continuous.intersection(hidden, learned)):
        warn(
            "The data cannot identify the parameters around the hidden "
            f"{listed(graph.nodes[v] for v in sorted(hidden))}: there are {free:,}, and no amount "
            f"of data determines more than {known:,}. Answers about hidden nodes then rest on the "
            "prior and on EM's start. Give them fewer states or more observed children, or fix a "
            "table."
        )
