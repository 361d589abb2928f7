"""Error bars for probabilities, by the delta method.

A probability is replaced by its tangent at the posterior mean, so its variance is gᵀ Σ g for the
gradient g and the covariance Σ, both in the fit's standard axes. Its interval is that of the Beta
distribution with its mean and that variance. For complete data this is the method of Van Allen,
Greiner and Hooper (2001), "Bayesian Error-Bars for Belief Net Inference",
http://papersdb.cs.ualberta.ca/~papersdb/view_publication.php?pub_id=115.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.elimination.pruning import query_factors, query_task
from bnlearn_params.inference.evidence import Evidence
from bnlearn_params.inference.one_case import case_solver, expected
from bnlearn_params.inference.refusals import naming, warn_if_approximate
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.uncertainty import Uncertainty
from bnlearn_params.nodes.freedom import Freedom, tails
from bnlearn_params.nodes.table.dirichlet import beta_interval

_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
"""The points on a circle at which `difference_bounds` looks for the extremes."""


def probabilities_if_set(joint: Joint, target: int, case: Evidence, cause: int) -> Floats:
    """Return P(target | case), where the cause was set to its finding and so has no factor."""
    task = query_task(joint.factors, case.roles, [target], joint.has_zeros)
    factors = task.factors & joint.assembly.factors_but([cause])
    solver = case_solver(joint, case, replace(task, factors=factors))
    with naming(joint.graph):
        log_p, [p], _ = solver.answers(joint.values)
    case.check_possible(log_p[0])
    warn_if_approximate(solver.approximate_count)
    return np.asarray(p)


def gradients(
    uncertainty: Uncertainty,
    targets: list[int],
    case: Evidence,
    p: Floats,
    causes: Sequence[int] = (),
) -> Floats:
    """Return the gradients of p = P(targets | case) at the centre, by (joint state, axis).

    The gradient of log P(case) is the expected score of its completions. Since p is
    P(x, case) / P(case), its gradient is p · (the score given x and the case − that given the
    case). Any `causes` were set to their findings.
    """
    joint, assembly = uncertainty.centre, uncertainty.assembly
    factors = query_factors(joint.factors, case.roles, targets)
    if causes:
        factors = factors & assembly.factors_but(causes)

    def by_theta(given: Evidence) -> Floats:
        statistics = assembly.expect(expected(joint, given, factors), joint.theta)
        return uncertainty.estimators.gradient(statistics, joint.theta)

    result, given_case, likeliest = np.zeros((len(p), assembly.size)), by_theta(case), p.argmax()
    for state in p.nonzero()[0]:
        if state != likeliest:
            given = case.observing(targets, np.unravel_index(state, joint.graph.shape(targets)))
            result[state] = p[state] * (by_theta(given) - given_case)
    result[likeliest] = -result.sum(0)  # as the probabilities sum to 1
    return uncertainty.axes.along(result)


def _beta_size(p: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Return p's sd, and the n at which Beta(n p, n (1 − p)) has it. A certain p has n = 0."""
    # The variance is p (1 − p) / (n + 1), whose bound a first-order estimate can overshoot.
    variance = np.minimum(variance, 0.999 * p * (1 - p))
    is_certain = variance <= 1e-18 * p * (1 - p)
    n = np.where(is_certain, 0, p * (1 - p) / np.where(is_certain, 1, variance) - 1)
    return np.sqrt(variance), n


def beta_columns(p: Floats, variance: Floats, level: float, freedom: Freedom) -> Floats:
    """Return some probabilities, their sds, and their lower and upper bounds."""
    sd, n = _beta_size(p, variance)
    bounds = beta_interval(p * n, (1 - p) * n, level, freedom)
    return np.array([p, sd, *np.where(n > 0, bounds, p)])


def difference_bounds(p: Floats, covariance: Floats, level: float, freedom: Freedom) -> Floats:
    """Return the lower and the upper bound of p[1] − p[0], given their 2 × 2 covariance.

    Each has its Beta distribution, and is the image of a standard normal z. The two z have the
    correlation of the probabilities. The bounds are the extremes of the difference on the ellipse
    of z that is 1.96 sds out, for a level of 95%. With many cases that is the normal interval. With
    few events it is skewed as they are, and two probabilities that move as one have no difference.
    """
    from scipy.special import betaincinv, ndtr, ndtri

    sd, n = _beta_size(p, covariance.diagonal())
    scale = np.sqrt(covariance.diagonal().prod())
    correlation = float(np.clip(covariance[0, 1] / scale, -1, 1)) if scale else 0.0
    # z = root @ (a point on the unit circle). The first point is the extreme of the tangent.
    root = np.array([[1, 0], [correlation, np.sqrt(1 - correlation**2)]])
    direction = sd[1] * root[1] - sd[0] * root[0]
    angles = _ANGLES + np.arctan2(direction[1], direction[0])
    z = -ndtri(tails(level, freedom)) * root @ [np.cos(angles), np.sin(angles)]
    a, b = (np.where(n > 0, side * n, 1)[:, None] for side in (p, 1 - p))
    first, second = np.where(n[:, None] > 0, betaincinv(a, b, ndtr(z)), p[:, None])
    return np.array([(second - first).min(), (second - first).max()])
