"""Prediction intervals for the value of a continuous node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.data.request import Data
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.sampling.variates import generator
from bnlearn_params.errors import StructureError, tail_probability
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.time import First
from bnlearn_params.inference.non_normal_roots import non_normal_roots
from bnlearn_params.inference.pooling import pooled_mixtures
from bnlearn_params.inference.prediction import Scoring, batch_mixtures, over_blocks
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.estimators import Estimators
from bnlearn_params.model.fitted import Fit
from bnlearn_params.model.posterior import Model, ParameterPosterior, posterior_of

COLUMNS = ["mean", "std", "lower", "upper"]
_DRAWS = 200
"""How many draws from a Bayes fit's posterior stand for the uncertainty of its parameters."""
_FEWER_DRAWS = (8, 40)
"""The numbers of them that are tried first."""
_TOLERANCE = 0.005
"""The error that fewer draws may put into a bound, in sds. It moves a 2.5% tail by about 0.03%."""
_WORST_STEP = 20
"""One step of a sequence may have so many times that error. See `_added`."""
_BATCH_PAIRS = 400_000
"""The most pairs of a row and a draw whose mixtures are held at once."""


def _intervals(
    joints: Sequence[Joint], rows: Rows, v: int, scoring: Scoring, tail: float
) -> Floats:
    """Return the `COLUMNS` of the joints' pooled distribution, with the axes (row, column)."""
    result = np.empty((len(rows), len(COLUMNS)))
    for span, by_draw in batch_mixtures(joints, rows, v, scoring, _BATCH_PAIRS // len(joints)):
        pooled = pooled_mixtures(by_draw)
        bounds = pooled.quantile(tail), pooled.quantile(1 - tail)
        result[span] = np.column_stack([pooled.mean(), np.sqrt(pooled.variance()), *bounds])
    return result


def _bayes_fit(posterior: ParameterPosterior) -> Fit | None:
    """Return the fit, if it is one whose `predictive` leaves out an uncertainty that it claims."""
    return posterior.fit if posterior.fit and posterior.fit.config.method == "bayes" else None


def _is_a_regression(graph: Graph, rows: Rows, v: int) -> Flags:
    """Mark the rows that have all of v's parents, and nothing that depends on v."""
    if graph.is_dynamic:
        return np.zeros(len(rows), np.bool_)
    result = np.ones(len(rows), np.bool_)
    for u in graph.descendants(v):
        result &= (rows.columns[u] < 0) & (u not in rows.likelihoods)
    for u in graph.parents[v]:
        result &= rows.columns[u] >= 0
    return result


def _student_intervals(fit: Fit, rows: Rows, v: int, means: Floats, tail: float) -> Floats:
    """Return the `COLUMNS` of a Bayesian linear regression, whose predictive is Student's t.

    With ν degrees of freedom its variance is scale² · ν / (ν − 2), and infinite for ν ≤ 2.
    """
    from scipy.special import stdtrit

    scale, freedom = fit.uncertainty.predictive(rows, v)
    std = np.where(freedom > 2, scale / np.sqrt(np.maximum(1 - 2 / freedom, 1e-300)), np.inf)
    radius = scale * stdtrit(freedom, 1 - tail)
    return np.column_stack([means, std, means - radius, means + radius])


@dataclass(frozen=True)
class _DrawnIntervals:
    """Widens the intervals at a fit's estimate by the uncertainty of its parameters."""

    fit: Fit
    v: int
    ahead: int | None
    tail: float
    is_gaussian: bool

    def from_enough(self, thetas: Floats, rows: Rows, at_estimate: Floats) -> Floats:
        """Return the `COLUMNS`, for each case from as few of the draws as will do.

        What the parameters add to an interval is, to second order, a variance over the draws. D of
        them find it to a share √(2 / D) of itself, so where it is small a few draws are enough.
        """
        result, remaining = at_estimate.copy(), np.arange(len(rows))
        errors = np.zeros(len(rows))
        for count in _FEWER_DRAWS:
            if len(tried := remaining[errors[remaining] * math.sqrt(2 / count) <= _TOLERANCE]):
                own, few = rows.take(tried), _moment_matched(self.fit.estimators, thetas, count)
                result[tried] = self.under(few, own, at_estimate[tried])
                errors[tried] = _added(own, at_estimate[tried], result[tried])
                remaining = remaining[errors[remaining] * math.sqrt(2 / count) > _TOLERANCE]
        if len(remaining):
            result[remaining] = self.under(thetas, rows.take(remaining), at_estimate[remaining])
        return result

    def under(self, thetas: Floats, rows: Rows, at_estimate: Floats) -> Floats:
        """Return the `COLUMNS` with the estimate's mean, and the spread of some draws."""
        joints = [Joint(self.fit.joint.graph, theta) for theta in thetas]
        # The fit's own mean does not learn from the row, so its spread must not either.
        alike = Scoring(ahead=self.ahead, weighs_draws=False, own_units=False)
        result = _intervals(joints, rows, self.v, alike, self.tail)
        if self.is_gaussian:  # other bounds could leave the support if they were moved
            result[:, 2:] = result[:, 2:] - result[:, :1] + at_estimate[:, :1]
        result[:, 0] = at_estimate[:, 0]
        return result


def _with_mean_first_step(mean: Joint, thetas: Floats) -> Floats:
    """Return the draws with the posterior mean in place of the tables of the first time step.

    A sequence's probability is linear in each of them, so the mean is exact. Drawn, they would ask
    for many draws however long the training sequences were, as each has only one first step.
    """
    result = thetas.copy()
    for v, node in enumerate(mean.graph.nodes):
        if isinstance(node, First) and mean.assembly.is_table(v):
            result[:, mean.assembly.part(v)] = mean.theta[mean.assembly.part(v)]
    return result


def _moment_matched(estimators: Estimators, thetas: Floats, count: int) -> Floats:
    """Return the first `count` draws, moved so that each parameter has the mean and sd of all.

    That takes the first-order error out of an average over them. It is done in the unconstrained
    coordinates, where every point is valid.
    """
    points = np.array([estimators.to_free(theta) for theta in thetas])
    few, sds = points[:count] - points[:count].mean(0), points[:count].std(0)
    matched = points.mean(0) + few * (points.std(0) / np.where(sds > 0, sds, 1))
    return np.array([estimators.from_free(point) for point in matched])


def _added(rows: Rows, at_estimate: Floats, drawn: Floats) -> Floats:
    """Return how far the draws move each row's sd or bounds, in sds.

    The steps of a sequence share their draws, so they all get the root mean square, or a share of
    the largest if that is more. An impossible row has 0.
    """
    moved = np.abs(drawn - at_estimate).max(axis=1) / at_estimate[:, 1]
    moved = np.where(np.isnan(at_estimate[:, 0]), 0, np.nan_to_num(moved, nan=1).clip(0, 1))
    if rows.is_first is None:
        return moved
    firsts = np.flatnonzero(rows.is_first)
    lengths = np.diff(firsts, append=len(rows))
    typical = np.sqrt(np.add.reduceat(moved**2, firsts) / lengths)
    return np.maximum(typical, np.maximum.reduceat(moved, firsts) / _WORST_STEP).repeat(lengths)


def _widened(
    posterior: ParameterPosterior,
    rows: Rows,
    v: int,
    ahead: int | None,
    tail: float,
    at_estimate: Floats,
) -> Floats:
    """Add the uncertainty of a Bayes fit's parameters to the `COLUMNS`, on the engines' scale."""
    assert posterior.fit
    fit, result = posterior.fit, at_estimate.copy()
    graph, scopes = posterior.graph, fit.joint.factors.density_scopes
    is_gaussian = any(d.variable == v and d.is_linear_gaussian for d in scopes)
    is_exact = _is_a_regression(graph, rows, v) & is_gaussian & (v not in posterior.fixed)
    if len(exact := is_exact.nonzero()[0]):
        result[exact] = _student_intervals(fit, rows.take(exact), v, result[exact, 0], tail)
    if len(rest := (~is_exact).nonzero()[0]):
        drawn = _DrawnIntervals(fit, v, ahead, tail, is_gaussian)
        thetas = _with_mean_first_step(fit.joint, posterior.draws(generator(0), _DRAWS))
        result[rest] = drawn.from_enough(thetas, rows.take(rest), result[rest])
    return result


def _widened_on_scale(
    posterior: ParameterPosterior,
    rows: Rows,
    v: int,
    ahead: int | None,
    tail: float,
    at_estimate: Floats,
) -> Floats:
    """Do the same for a transformed node, whose bounds are those of its transformed value.

    The inverse of Student's t may have no mean or sd at all. So the mean stays that of the
    estimate, and the sd grows by the factor that it does on the transformed scale.
    """
    on_scale = _intervals(
        posterior.predictive, rows, v, Scoring(ahead=ahead, own_units=False), tail
    )
    wide = _widened(posterior, rows, v, ahead, tail, on_scale)
    sds = at_estimate[:, 1] * wide[:, 1] / on_scale[:, 1]
    return np.column_stack([at_estimate[:, 0], sds, posterior.graph.in_own_units(v, wide[:, 2:])])


def block_intervals(
    model: Model, rows: Rows, v: int, scoring: Scoring, tail: float
) -> pd.DataFrame:
    """Return the intervals of one block, each of which leaves the probability `tail` each side."""
    posterior = posterior_of(model)
    result = _intervals(posterior.predictive, rows, v, scoring, tail)
    if _bayes_fit(posterior) and v in posterior.graph.transforms:
        result = _widened_on_scale(posterior, rows, v, scoring.ahead, tail, result)
    elif _bayes_fit(posterior):
        result = _widened(posterior, rows, v, scoring.ahead, tail, result)
    scoring.impossible.add(rows, np.isnan(result[:, 0]))
    return pd.DataFrame(result, rows.index, COLUMNS)


def predict_interval(
    network: Model,
    data: Data,
    target: Label,
    *,
    level: float = 0.95,
    ahead: int | None = None,
    unknown: str = "error",
) -> pd.DataFrame:
    """Return a continuous node's mean in each row, with an interval for its value.

    This is a prediction interval. For a fit with ``method="bayes"``, or for posterior draws, it
    includes the uncertainty of the parameters. For a Gaussian node of such a fit it is the exact
    Student's t interval, in rows that observe all of the node's parents and none of its
    descendants.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. The answers of draws are averaged, each weighted by P(row | draw).
    data : DataFrame, path, DataFile or Sequences
        The rows, in any form that `fit` reads. Gaps, and nodes with no column, are summed out.
    target : label
        The continuous node to predict. Its own cell is ignored; over time, only in the step that
        is asked about.
    level : float, default 0.95
        The probability that the value lies in the interval.
    ahead : int, optional
        Only for a network over time. By default the target is given its whole sequence
        (smoothing), and with 0 the rows so far (filtering). With k > 0 the answer is about the
        step that lies k after each row, given the rows so far (forecasting).
    unknown : {"error", "gap"}, default "error"
        What to do with a label that is not one of its node's states. With "gap" it counts as
        unobserved, and one warning says how many there were.

    Returns
    -------
    DataFrame
        The columns `mean`, `std`, and the `lower` and `upper` ends of the central interval. A row
        that the network holds impossible has NaN, with a warning.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> structure = bp.Structure("[x][y|x]", kinds=dict.fromkeys("xy", bp.kinds.Gaussian()))
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [0.1, 2.2, 3.9, 6.1, 7.7]})
    >>> model = bp.fit(structure, data, method="mle")
    >>> bp.predict_interval(model, pd.DataFrame({"x": [2.5]}), "y").round(1)
       mean  std  lower  upper
    0   5.0  0.1    4.7    5.2
    """
    posterior, tail = posterior_of(network), tail_probability(level)
    graph = posterior.graph
    if (v := graph.position(target)) not in graph.continuous:
        raise StructureError(
            f"{graph.name(v)} is discrete. Use predict_proba, or credible_interval."
        )
    if _bayes_fit(posterior):
        posterior.warn_if_poor([v])
    answer = partial(block_intervals, network, tail=tail)
    return over_blocks(
        answer, graph, data, v, unknown=unknown, ahead=ahead, roots=non_normal_roots(posterior)
    )
