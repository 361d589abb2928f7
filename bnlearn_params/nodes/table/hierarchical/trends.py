"""Predicting each row of a table from its other rows.

The prediction is a multinomial logistic regression on the features of `design.py`:

    m(row) = softmax(intercept + Σ over parents of the effect of that parent's state).

Each feature has one coefficient for every state of the node, and a `Trend` gives them normal
priors. Newton's method finds the posterior mode, and the Laplace approximation its covariance. The
Hessian's terms between states are replaced by a diagonal bound, so that each state has a small
system of its own. All trends are fitted at once, to all tables of a batch.
"""

import functools
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.nodes.table.hierarchical import batches
from bnlearn_params.nodes.table.hierarchical.batches import Stack, still_moving
from bnlearn_params.nodes.table.hierarchical.design import Design
from bnlearn_params.nodes.table.hierarchical.rows import DesignMatrix, Rows

_MOST_ROWS = 10_000
"""A table with more occupied rows is fitted on evenly spaced ones."""
_MOST_STEPS = 30
"""Newton's method gives up after these."""
_LONGEST_STEP = 3.0
"""A step is shortened so that it moves no logit further, as a full one could overshoot."""
_TOLERANCE = 0.3
"""The last step is the first that moves no logit further. A prior's mean needs few digits."""
_CONJUGATE_STEPS = 5
"""The iterations of conjugate gradients for one step of Newton's method."""


class Trend(NamedTuple):
    """The priors of one regression."""

    intercept_sd: float
    effect_sd: float
    correlation: float
    """Between the effects of neighbouring states, where a parent's states have an order."""
    most_cases: float
    """The most cases that one row counts for, however many it has."""
    weight: float = 1.0
    """The prior weight of this trend among the others."""


class Prediction(NamedTuple):
    """What each trend expects of some rows."""

    means: Floats
    """Probabilities, with the axes (trend, state, row)."""
    uncertainty: Floats
    """The variance of the mean as a share of the most it could be, Σ m (1 − m); (trend, row)."""


@functools.lru_cache(512)
def _prior_precision(design: Design, trends: tuple[Trend, ...], size: int) -> Floats:
    """Return the priors' precisions, by (pair of features, trend, 1), padded to `size` features.

    The effects of states i and j of an ordered parent have the correlation ρ^|i − j|.
    """
    covariances = np.tile(np.eye(size), (len(trends), 1, 1))
    for covariance, trend in zip(covariances, trends, strict=True):
        covariance[0, 0] = trend.intercept_sd**2
        for k, first in zip(design.predictors, design.decoding[2, 1:], strict=True):
            features = first + np.arange(design.cards[k])
            rho = trend.correlation if design.is_ordered[k] and len(features) > 2 else 0.0
            distances = np.abs(features[:, None] - features)
            covariance[np.ix_(features, features)] = trend.effect_sd**2 * rho**distances
    return np.linalg.inv(covariances).reshape(len(trends), -1).T[..., None].copy()


def curvature_bound(means: Floats, is_exact: Flags) -> Floats:
    """Return a diagonal that stands in for diag(m) − m mᵀ, the curvature of one case.

    In the rows of two states, 2 m (1 − m) `is_exact`. With more, it would be up to twice too large
    in even rows, so it is capped at m.
    """
    bound: Floats = means * np.minimum(2 - 2 * means, 1.0 + is_exact)
    return bound


def _effective_cases(totals: Floats, trends: tuple[Trend, ...]) -> Floats:
    """Return how many independent cases the n of each row are worth, by (trend, 1, row).

    The cases of a row share its deviation from the trend. If that is Dirichlet with the strength
    s, they are worth n (s + 1) / (n + s), which rises to `most_cases` = s + 1.
    """
    most = np.array([trend.most_cases for trend in trends])[:, None, None]
    cases: Floats = totals * most / (totals + most - 1)
    return cases


class _Hessian(NamedTuple):
    """H = Xᵀ diag(curvature) X + precision, the Hessian of the negative log posterior."""

    x: DesignMatrix
    curvature: Floats
    precision: Floats

    def matrices(self) -> Floats:
        """Return H, with the axes (pair of features, trend, state)."""
        matrices = self.x.cross_products(self.curvature)
        matrices += self.precision
        return matrices

    def solve(self, target: Floats, start: Floats, stacks: list[Stack]) -> Floats:
        """Return H⁻¹ target in these stacks, and `start` in the others: (feature, trend, state)."""
        solution = start.copy()
        is_small = all(stack.size <= batches.MOST_SOLVED_EXACTLY for stack in stacks)
        matrices = self.matrices() if is_small else None
        for stack in stacks:
            if matrices is None:
                self._conjugate_gradients(stack, stack.vectors(target), stack.vectors(solution))
            else:
                stack.solve(matrices, target, out=solution)
        return solution

    def _conjugate_gradients(self, stack: Stack, target: Floats, solution: Floats) -> None:
        """Improve a stack's `solution` in place, without forming H. Its diagonal preconditions."""
        precision = stack.matrices(self.precision)[:, :, 0].copy()
        flat = self.x.totals(self.curvature)
        diagonal = stack.vectors(flat) + precision.diagonal(0, 2, 3)[:, :, None]

        def times_hessian(vector: Floats) -> Floats:
            stack.vectors(flat)[...] = vector
            of_rows = self.x.totals(self.x.linear_forms(flat) * self.curvature)
            return stack.vectors(of_rows) + vector @ precision

        residual = np.ascontiguousarray(target - times_hessian(solution.copy()))
        direction = residual / diagonal
        norm = (residual * direction).sum(3, keepdims=True)
        for _ in range(_CONJUGATE_STEPS):
            image = times_hessian(direction)
            length = norm / ((direction * image).sum(3, keepdims=True) + 1e-300)
            solution += length * direction
            residual -= length * image
            last_norm, norm = norm, (residual**2 / diagonal).sum(3, keepdims=True)
            direction = residual / diagonal + norm / (last_norm + 1e-300) * direction


def _evenly_spaced(rows: Rows) -> Flags:
    """Mark at most `_MOST_ROWS` of each table's rows."""
    counts = np.bincount(rows.tables)
    ranks = np.arange(len(rows)) - (counts.cumsum() - counts)[rows.tables]
    is_marked: Flags = ranks % (counts // _MOST_ROWS + 1)[rows.tables] == 0
    return is_marked


class Regressions:
    """Every trend, fitted to the `occupied` rows of a batch, whose counts are by (state, row).

    `is_fitted` marks the rows that took part. `is_exact` allows the exact `curvature_bound`.
    """

    def __init__(
        self, occupied: Rows, counts: Floats, trends: tuple[Trend, ...], is_exact: bool
    ) -> None:
        self._trends, self._is_exact = trends, is_exact
        self.is_fitted = _evenly_spaced(occupied)
        self._coefficients, hessian = self._mode(
            occupied.chosen(self.is_fitted), counts[:, self.is_fitted]
        )
        self._covariance = occupied.batch.trend_space.invert(hessian.matrices())

    def _mode(self, rows: Rows, counts: Floats) -> tuple[Floats, _Hessian]:
        """Return the mode by (feature, trend, state), and the Hessian there.

        Newton's method is iteratively reweighted least squares. With the curvature W, the next
        coefficients are H⁻¹ Xᵀ (W · logits + observed − expected).
        """
        x, space, trends = rows.trend_matrix, rows.batch.trend_space, self._trends
        sizes = zip(space.designs, space.sizes.tolist(), strict=True)
        precision = np.concatenate([_prior_precision(own, trends, size) for own, size in sizes])
        totals = counts.sum(0)
        cases, shares = _effective_cases(totals, trends), counts / totals
        is_exact = (rows.cards == 2) & self._is_exact

        coefficients = np.zeros((len(space.owners), len(trends), len(counts)))
        logits = np.zeros((len(trends), *counts.shape))
        means: Floats = rows.is_state / rows.cards
        moving = space.stacks
        for _ in range(_MOST_STEPS):
            curvature = cases * curvature_bound(means, is_exact)
            target = x.totals(curvature * logits + cases * (shares - means))
            solution = _Hessian(x, curvature, precision).solve(target, coefficients, moving)
            step = space.centred(solution - coefficients)

            change = x.linear_forms(step)
            longest = rows.reduce_by_table(np.maximum, np.abs(change).max(1))  # (trend, table)
            if longest.max() > _LONGEST_STEP:
                length = 1 / np.maximum(longest / _LONGEST_STEP, 1)
                step *= length.T[space.owners, :, None]
                change *= length[:, None, rows.tables]
            coefficients += step
            logits += change
            means = rows.softmax(logits)
            if not (moving := still_moving(moving, longest.max(0) > _TOLERANCE)):
                break
        return coefficients, _Hessian(x, cases * curvature_bound(means, is_exact), precision)

    def predict(self, rows: Rows, left_out: Floats | None = None) -> Prediction:
        """Predict some rows.

        `left_out` has the counts that each row gave to the fit, if any. One step of Newton's
        method takes them out again, which approximates a fit without that row. With h the variance
        of a logit, and g and c the gradient and curvature of the row's log-likelihood, the logit
        moves by −g h / (1 − c h). The notes on approximate leave-one-out cross-validation at
        github.com/tomshlomo/blog derive this.
        """
        logits = rows.trend_matrix.linear_forms(self._coefficients)
        variance = rows.trend_matrix.quadratic_forms(self._covariance)
        means = rows.softmax(logits)
        if left_out is not None:
            totals = left_out.sum(0)
            cases = _effective_cases(totals, self._trends)
            curvature = cases * curvature_bound(means, (rows.cards == 2) & self._is_exact)
            variance /= np.maximum(1 - curvature * variance, 1e-9)
            observed = left_out / np.where(totals > 0, totals, 1)
            means = rows.softmax(logits - variance * cases * (observed - means))
        # Logits are centred over the r states, which takes a share 1 / r off their variance v.
        variance *= rows.cards / (rows.cards - 1)
        # A Beta of mean m whose logit has the variance v has a strength near 1 / (v m (1 − m)),
        # and its own variance is m (1 − m) / (strength + 1).
        most = means * (1 - means)
        variance *= most
        of_means = most * variance / (1 + variance)
        means += 1e-12 * rows.is_state
        return Prediction(means, of_means.sum(1) / (most.sum(1) + 1e-300))
