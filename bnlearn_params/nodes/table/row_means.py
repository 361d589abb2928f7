"""Predicting each row of a table from its other rows, for the prior of `hierarchical.py`.

The prediction is a multinomial logistic regression on the parents, with no interactions:

    m(row) = softmax(intercept + Σ over parents of the effect of that parent's state).

The intercept and the effects are the *features*, and each has one coefficient for every state of
the node. A `Trend` gives them normal priors. Newton's method finds the posterior mode, and the
Laplace approximation its covariance. The Hessian's terms between states are replaced by a diagonal
bound, so that each state has a small system of its own.

Many tables and all trends are fitted at once. During the fit, arrays have the axes
(table, trend, state) and then row or feature.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats, Ints, normalised, softmax, spans, starts_of, strides_of

_MOST_STATES = 100
"""A parent with more states gets no effects, since the cost grows as the cube of their number."""
_MOST_ROWS = 10_000
"""A table with more occupied rows is fitted on evenly spaced ones."""
_MOST_STEPS = 30
"""Newton's method gives up after these."""
_LONGEST_STEP = 3.0
"""A step is shortened so that it moves no logit further, as a full one could overshoot."""
_TOLERANCE = 0.3
"""The last step is the first that moves no logit further. A prior's mean needs few digits."""
_MOST_SOLVED_EXACTLY = 24
"""With more features than this, conjugate gradients find a step faster than a direct solve."""
_CONJUGATE_STEPS = 5
"""The iterations of conjugate gradients for one step of Newton's method."""
_MOST_PRODUCTS = 2**21
"""How many products of two features are held at once, to bound the memory."""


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


class Design(NamedTuple):
    """The number of states of each of a table's parents, and whether they have an order."""

    cards: tuple[int, ...]
    is_ordered: tuple[bool, ...]
    most_states: int = _MOST_STATES

    @property
    def predictors(self) -> list[int]:
        """The places of the parents that get effects."""
        return [k for k, card in enumerate(self.cards) if 1 < card <= self.most_states]

    @property
    def predictor_cards(self) -> list[int]:
        return [self.cards[k] for k in self.predictors]

    @property
    def size(self) -> int:
        """The number of features: the intercept, then each state of each predictor."""
        return 1 + sum(self.predictor_cards)

    def features(self, rows: Ints) -> Ints:
        """Return the features that apply to some rows, with the axes (row, 1 + predictor)."""
        strides, cards, first_features = _decoding(self)
        features: Ints = rows[:, None] // strides % cards + first_features
        return features


class Prediction(NamedTuple):
    """What each trend expects of some rows."""

    means: Floats
    """Probabilities, with the axes (row, trend, state)."""
    uncertainty: Floats
    """The variance of the mean as a share of the most it could be, Σ m (1 − m); (row, trend)."""


@functools.lru_cache(512)
def _decoding(design: Design) -> Ints:
    """Return the stride, number of states and first feature of the intercept and each predictor."""
    strides = strides_of(design.cards)
    cards = [1, *design.predictor_cards]
    return np.array([[1, *(strides[k] for k in design.predictors)], cards, starts_of(cards)[:-1]])


@functools.lru_cache(512)
def _prior_precision(design: Design, trends: tuple[Trend, ...], size: int) -> Floats:
    """Return the priors' precisions, with the axes (trend, feature, feature), padded to `size`.

    The effects of states i and j of an ordered parent have the correlation ρ^|i − j|.
    """
    covariances = np.tile(np.eye(size), (len(trends), 1, 1))
    for covariance, trend in zip(covariances, trends, strict=True):
        covariance[0, 0] = trend.intercept_sd**2
        for k, first in zip(design.predictors, _decoding(design)[2, 1:], strict=True):
            features = first + np.arange(design.cards[k])
            rho = trend.correlation if design.is_ordered[k] and len(features) > 2 else 0.0
            distances = np.abs(features[:, None] - features)
            covariance[np.ix_(features, features)] = trend.effect_sd**2 * rho**distances
    return np.linalg.inv(covariances)


def curvature_bound(means: Floats, is_exact: bool) -> Floats:
    """Return a diagonal that stands in for diag(m) − m mᵀ, the curvature of one case.

    For two states, 2 m (1 − m) `is_exact`. For more, it would be up to twice too large in even
    rows, so it is capped at m.
    """
    return means * np.minimum(2 * (1 - means), 2 if is_exact else 1)


def _effective_cases(totals: Floats, trends: Sequence[Trend]) -> Floats:
    """Return how many independent cases the n of one row are worth, on a new last axis of trends.

    The cases of a row share its deviation from the trend. If that is Dirichlet with the strength
    s, they are worth n (s + 1) / (n + s), which rises to `most_cases` = s + 1.
    """
    most = np.array([trend.most_cases for trend in trends])
    cases: Floats = totals[..., None] * most / (totals[..., None] + most - 1)
    return cases


class _Hessian(NamedTuple):
    """H = Xᵀ diag(curvature) X + precision, the Hessian of the negative log posterior."""

    indicators: Floats
    """X, which is 1 where a feature applies to a row. Axes: (table, row, feature)."""
    curvature: Floats
    """Axes: (table, trend, state, row)."""
    precision: Floats
    """The prior's. Axes: (table, trend, feature, feature)."""

    def matrices(self) -> Floats:
        """Return H, with the axes (table, trend, state, feature, feature)."""
        tables, rows, size = self.indicators.shape
        _, trends, states, _ = self.curvature.shape
        curvature = self.curvature.reshape(tables, trends * states, rows)
        sums = np.zeros((tables, trends * states, size**2))
        for start, stop in spans(rows, max(_MOST_PRODUCTS // size**2 // tables, 1)):
            block = self.indicators[:, start:stop]
            products = block[..., None] * block[:, :, None]
            sums += curvature[..., start:stop] @ products.reshape(tables, stop - start, -1)
        return sums.reshape(tables, trends, states, size, size) + self.precision[:, :, None]

    def newton_step(self, gradient: Floats) -> Floats:
        """Return H⁻¹ gradient, centred over the states as the mode is."""
        if self.indicators.shape[2] > _MOST_SOLVED_EXACTLY:
            step = self._conjugate_gradients(gradient)
        else:
            step = np.linalg.solve(self.matrices(), gradient[..., None])[..., 0]
        step -= step.sum(2, keepdims=True) / step.shape[2]
        return step

    def _conjugate_gradients(self, gradient: Floats) -> Floats:
        """Solve H step = gradient roughly, without forming H. Its diagonal preconditions it."""
        x = self.indicators[:, None]
        diagonal = self.curvature @ x + self.precision.diagonal(0, 2, 3)[:, :, None]
        step = np.zeros_like(gradient)
        residual = gradient
        direction = residual / diagonal
        norm = (residual * direction).sum(3, keepdims=True)
        for _ in range(_CONJUGATE_STEPS):
            image = (direction @ x.swapaxes(2, 3) * self.curvature) @ x + direction @ self.precision
            length = norm / ((direction * image).sum(3, keepdims=True) + 1e-300)
            step = step + length * direction
            residual = residual - length * image
            last_norm, norm = norm, (residual**2 / diagonal).sum(3, keepdims=True)
            direction = residual / diagonal + norm / (last_norm + 1e-300) * direction
        return step


def _laplace(
    indicators: Floats, counts: Floats, precision: Floats, trends: Sequence[Trend], is_exact: bool
) -> tuple[Floats, Floats]:
    """Return the posterior mode by (table, trend, state, feature), and each state's covariance.

    `counts` has the axes (table, row, state), and the other arrays those of `_Hessian`.
    """
    cases = _effective_cases(counts.sum(2), trends).swapaxes(1, 2)[:, :, None]
    observed = cases * normalised(counts).swapaxes(1, 2)[:, None]
    x = indicators[:, None]
    x_transposed = x.swapaxes(2, 3).copy()
    coefficients = np.zeros((*observed.shape[:3], indicators.shape[2]))
    logits = np.zeros_like(observed)
    # At the start all states have the same mean, so one Hessian serves them all.
    means = np.full((1, 1, 1, 1), 1 / counts.shape[2])
    hessian = _Hessian(indicators, cases * curvature_bound(means, is_exact), precision)
    for _ in range(_MOST_STEPS):
        step = hessian.newton_step((observed - cases * means) @ x - coefficients @ precision)
        change = step @ x_transposed
        longest = np.abs(change).max(axis=(2, 3), keepdims=True, initial=0)
        length = 1 / np.maximum(longest / _LONGEST_STEP, 1)
        coefficients += length * step
        logits += length * change
        means = np.exp(logits - logits.max(2, keepdims=True))
        means /= means.sum(2, keepdims=True)
        hessian = _Hessian(indicators, cases * curvature_bound(means, is_exact), precision)
        if longest.max() <= _TOLERANCE:
            break
    return coefficients, np.linalg.inv(hessian.matrices())


class Regressions:
    """Every trend, fitted to each of some tables of counts (row, state).

    The tables must have equally many states and predictors. `fitted_rows` lists for each table
    the rows that took part in its fit. `is_exact` chooses the `curvature_bound`.
    """

    def __init__(
        self,
        designs: Sequence[Design],
        tables: Sequence[Floats],
        trends: tuple[Trend, ...],
        is_exact: bool,
    ) -> None:
        self.trends, self._is_exact = trends, is_exact
        self.size = max(design.size for design in designs)
        occupied = [np.flatnonzero(table.any(axis=1)) for table in tables]
        self.fitted_rows = [rows[:: len(rows) // _MOST_ROWS + 1] for rows in occupied]

        # Tables are padded to one size with empty rows and unused features, which change nothing.
        longest = max(map(len, self.fitted_rows))
        states = tables[0].shape[1]
        indicators = np.zeros((len(tables), longest, self.size))
        counts = np.zeros((len(tables), longest, states))
        for t, rows in enumerate(self.fitted_rows):
            indicators[t, np.arange(len(rows))[:, None], designs[t].features(rows)] = 1
            counts[t, : len(rows)] = tables[t][rows]
        precision = np.array([_prior_precision(design, trends, self.size) for design in designs])

        # `predict` looks numbers up by table and feature, so those become one leading axis.
        self._coefficients, self._covariance = (
            np.moveaxis(array, (1, 2), (-2, -1)).copy().reshape(-1, len(trends), states)
            for array in _laplace(indicators, counts, precision, trends, is_exact)
        )

    def _logits(self, tables: Ints, features: Ints) -> tuple[Floats, Floats]:
        """Return the mode and the variance of some rows' logits, by (row, trend, state)."""
        places = (tables[:, None] * self.size + features).T
        logits = functools.reduce(np.add, (self._coefficients.take(at, axis=0) for at in places))
        variance = np.zeros_like(logits)
        for i, j in itertools.combinations_with_replacement(range(len(places)), 2):
            covariance = self._covariance.take(places[i] * self.size + features[:, j], axis=0)
            variance += covariance if i == j else 2 * covariance
        return logits, variance

    def predict(self, tables: Ints, features: Ints, left_out: Floats | None) -> Prediction:
        """Predict some rows, given each one's table and its `Design.features`.

        `left_out` has the counts that each row gave to the fit, if any. One step of Newton's
        method takes them out again, which approximates a fit without that row. With h the variance
        of a logit, and g and c the gradient and curvature of the row's log-likelihood, the logit
        moves by −g h / (1 − c h). The notes on approximate leave-one-out cross-validation at
        github.com/tomshlomo/blog derive this.
        """
        logits, variance = self._logits(tables, features)
        means, states = softmax(logits), logits.shape[2]
        if left_out is not None:
            cases = _effective_cases(left_out.sum(1), self.trends)[..., None]
            curvature = cases * curvature_bound(means, self._is_exact)
            variance = variance / np.maximum(1 - curvature * variance, 1e-9)
            means = softmax(logits - variance * cases * (normalised(left_out)[:, None] - means))
        # Logits are centred over the r states, which takes a share 1 / r off their variance v.
        variance = variance * states / (states - 1)
        # A Beta of mean m whose logit has the variance v has a strength near 1 / (v m (1 − m)),
        # and its own variance is m (1 − m) / (strength + 1).
        most = means * (1 - means)
        of_means = most * (1 - 1 / (1 + variance * most))
        return Prediction(means + 1e-12, of_means.sum(-1) / (most.sum(-1) + 1e-300))
