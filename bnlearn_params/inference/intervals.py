"""How uncertain an answer is, because the parameters are.

`credible_interval`, `effect` and `sensitivity` each have two methods. One solves the case under
each of the `parameter_draws`. The other is the delta method (`delta_method.py`), which is faster.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats, logarithm, softmax
from bnlearn_params.engines.sampling.variates import Seed, generator
from bnlearn_params.engines.solver import Answers
from bnlearn_params.errors import tail_probability
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import label_index
from bnlearn_params.inference.delta_method import Linearisation, beta_columns, gradients, linearised
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, evidence_in, findings_of
from bnlearn_params.inference.non_normal_roots import warn_of_non_normal_roots
from bnlearn_params.inference.one_case import answers_by_draw, probabilities, query_solver
from bnlearn_params.inference.pooling import pooled_case
from bnlearn_params.inference.refusals import warn_if_approximate
from bnlearn_params.inference.surrogate import answers_by_line
from bnlearn_params.inference.targets import Targets, read_targets
from bnlearn_params.inference.unrolling import up_to_last_step
from bnlearn_params.model.posterior import Model, ParameterPosterior, uncertain_posterior_of

_COLUMNS = pd.Index(["probability", "std", "lower", "upper"])
_WEIGHT_ERROR = 0.05


def credible_interval(
    model_or_draws: Model,
    target: Targets,
    evidence: EvidenceLike = None,
    *,
    level: float = 0.95,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Return the answer to a query with error bars, which come from the parameters' posterior.

    If every node of a fit is a probability table, the variance comes from the delta method, and the
    interval from the Beta distribution with that mean and variance. Most other models, and those
    over time, answer the query under each of many draws of the parameters, and the interval is read
    off those answers. They too use the delta method where draws would be slow or unreliable.

    Either way, the interval allows for missing values, hidden nodes and a survey's design. A
    maximum likelihood fit gives a confidence interval.

    Parameters
    ----------
    model_or_draws : FittedNetwork or PosteriorDraws
        A fit, the result of `sample_posterior`, or what `unroll` makes of either.
    target : label or list of labels
        As for `query`. Over time, a node that is not static is named (node, t), with t from 0.
    evidence : mapping, optional
        {node: finding}, as for `query`.
    level : float, default 0.95
        The probability of the central interval.
    seed : int or None, default 0
        Seeds the draws, where a fit has to make some.

    Returns
    -------
    DataFrame
        For each state, the posterior predictive `probability`, with its `std`, `lower` and `upper`.
        Those three describe P(target | evidence, θ) over the posterior of θ, which this evidence
        does not update. A continuous target gives one row, for its `mean`. For an MLE fit, the
        first column is its own estimate, and the columns are headed "confidence interval".
        `attrs["interval"]` is "credible" or "confidence".

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> tosses = {"coin": ["heads"] * 6 + ["tails"] * 2}
    >>> model = bp.fit(bp.Structure("[coin]"), tosses, prior=bp.priors.Symmetric(1))
    >>> bp.credible_interval(model, "coin").loc["heads"].round(3).to_dict()
    {'probability': 0.7, 'std': 0.138, 'lower': 0.4, 'upper': 0.925}
    """
    tail_probability(level)  # so that a wrong level is refused before any work
    # Over time, one target is a pair (node, t), and several may be a tuple of such pairs.
    is_several = isinstance(target, list) or (
        isinstance(target, tuple) and isinstance(target[-1] if target else None, tuple | str)
    )
    names = [*(target if is_several else [target]), *dict(findings_of(evidence))]
    posterior = up_to_last_step(uncertain_posterior_of(model_or_draws), names)
    graph = posterior.graph
    targets, index = read_targets(graph, target)
    case = evidence_in(posterior.mean, evidence)
    columns = _columns(posterior, targets, case, level, seed)
    if posterior.interval_name == "confidence":
        columns[0] = answers_by_draw(graph, posterior.thetas, targets, case).joint[0]
        columns[2:] = reaching(columns[2:], columns[0])
    warn_of_non_normal_roots(posterior, targets, case.row)
    posterior.warn_if_poor([*targets, *case.roles.nonzero()[0].tolist()])
    if index is None:
        index = label_index([graph.nodes[targets[0]]])
        return labelled(pd.DataFrame(columns.T, index, ["mean", *_COLUMNS[1:]]), posterior)
    return labelled(pd.DataFrame(columns.T, index, _COLUMNS.view(), copy=False), posterior)


def _for_delta_method(
    posterior: ParameterPosterior, targets: list[int], case: Evidence
) -> Linearisation | None:
    """Return what the delta method needs, if it can serve, and draws would be slow or wrong."""
    if targets[0] in posterior.graph.continuous or not (linear := linearised(posterior)):
        return None
    if posterior.is_unrolled:
        # Many steps bend an answer away from its tangent, so draws are kept where they are quick.
        approximate = query_solver(posterior.mean, targets, case).approximate_count
        warn_if_approximate(approximate)
        return linear if approximate else None
    if posterior.mean.assembly.has_only_tables or linear.uncertainty.has_weak_direction:
        return linear
    if is_sampled := query_solver(posterior.mean, targets, case).is_sampled:
        warn_if_approximate(1)
    return linear if is_sampled else None


def _columns(
    posterior: ParameterPosterior, targets: list[int], case: Evidence, level: float, seed: Seed
) -> Floats:
    """Return the `_COLUMNS`, with the axes (column, joint state)."""
    if linear := _for_delta_method(posterior, targets, case):
        uncertainty, p = linear.uncertainty, probabilities(linear.centre, targets, case)
        by_state = gradients(linear, targets, case, p)
        variances = uncertainty.covariance.variances_of(by_state)
        return beta_columns(p, variances, level, uncertainty.freedom_of(by_state))
    draws = parameter_draws(posterior, seed)
    # Plain tables are quick to solve, and stored draws are answered exactly.
    is_exact = posterior.mean.assembly.has_only_tables or draws is posterior.thetas
    by_draw = (answers_by_draw if is_exact else _answers_by_line)(
        posterior.graph, draws, targets, case
    )
    is_possible = by_draw.log_p > -np.inf
    answers = by_draw.joint[is_possible]
    bounds = posterior.bounds(draws[is_possible], answers, level)
    if targets[0] not in posterior.graph.continuous:
        bounds = bounds.clip(0, 1)
    return np.array([pooled_case(by_draw), answers.std(0), *bounds])


def _answers_by_line(graph: Graph, thetas: Floats, targets: list[int], case: Evidence) -> Answers:
    """Do as `answers_by_draw` does, by a line in a mean or in logits, if one fits."""
    solve = partial(answers_by_draw, graph, targets=targets, case=case)
    return by_line(solve, thetas, graph.shape(targets), targets[0] in graph.continuous)


def by_line(
    solve: Callable[[Floats], Answers], thetas: Floats, shape: Sequence[int], is_number: bool
) -> Answers:
    """Return what `solve` gives for all the draws, from a line through a few if one fits."""

    def on_line(some: Floats) -> Floats:
        log_p, answers, _ = solve(some)
        return np.column_stack([log_p, answers if is_number else _logits(answers)])

    # log P(case) only weighs the draws in their mean, for which a small error does not matter.
    slack = np.append(_WEIGHT_ERROR, np.zeros(math.prod(shape)))
    log_p, answers = np.split(answers_by_line(on_line, thetas, slack), [1], axis=1)
    return Answers(log_p[:, 0], answers if is_number else softmax(answers))


def _logits(p: Floats) -> Floats:
    """Return logarithms that are centred over the states, in each draw that has no zero."""
    logs = logarithm(p)
    logs -= np.nan_to_num(logs.mean(1, keepdims=True), neginf=0)
    return logs


def reaching(bounds: Floats, estimate: Floats) -> Floats:
    """Stretch lower and upper bounds to hold an MLE, which with no events lies below Jeffreys'."""
    return np.array([np.minimum(bounds[0], estimate), np.maximum(bounds[1], estimate)])


def labelled(frame: pd.DataFrame, posterior: ParameterPosterior) -> pd.DataFrame:
    """Say what sort of interval a frame has, and in its heading too if that is the unusual sort."""
    if posterior.has_uncertainty:
        frame.attrs["interval"] = posterior.interval_name
    if posterior.interval_name == "confidence":
        frame.columns = frame.columns.rename("confidence interval")
    return frame


def parameter_draws(posterior: ParameterPosterior, seed: Seed, count: int = 1000) -> Floats:
    """Return stored draws, or as many of `count` new ones as memory allows."""
    return posterior.draws(generator(seed), posterior.affordable_draws(count))
