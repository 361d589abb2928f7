"""Guessing each row of a table from its other rows, by logistic regression on the parents.

A row's logits are an intercept plus one effect for each parent's state, all under normal priors.
Tables with equally many parents and states are fitted together. Arrays end with (trend, state).
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats, Ints, normalised, softmax, spans, starts_of, strides_of

_MOST_STATES = 100
"""A parent with more states has no effects, whose cost grows as their cube."""
_MOST_ROWS = 10_000
_MOST_STEPS = 30
_LONGEST_STEP = 3.0
_TOLERANCE = 0.3  # of a logit; the step that is this short is still taken
_MOST_SOLVED_EXACTLY = 24
_INNER_STEPS = 5


class Trend(NamedTuple):
    """The sd of the intercept and of an effect, the correlation of the effects of neighbours in a
    declared order, and the most cases that one row counts for."""

    intercept_sd: float
    effect_sd: float
    correlation: float
    most_cases: float
    weight: float = 1.0


class Shape(NamedTuple):
    """The states of a table's parents, and whether their order is declared."""

    cards: tuple[int, ...]
    ordered: tuple[bool, ...]

    @property
    def effective(self) -> list[int]:
        return [k for k, card in enumerate(self.cards) if 1 < card <= _MOST_STATES]

    @property
    def size(self) -> int:
        return 1 + sum(self.cards[k] for k in self.effective)

    def features(self, rows: Ints) -> Ints:
        """Return which intercept and effects each row has, with the axes (row, 1 + parent)."""
        strides, cards, firsts = _places(self)
        return rows[:, None] // strides % cards + firsts  # type: ignore[no-any-return]


@functools.lru_cache(512)
def _places(shape: Shape) -> Ints:
    """Return the intercept's and each parent's stride, number of states and first feature."""
    strides, cards = strides_of(shape.cards), [1, *(shape.cards[k] for k in shape.effective)]
    return np.array([[1, *(strides[k] for k in shape.effective)], cards, starts_of(cards)[:-1]])


@functools.lru_cache(512)
def _precision(shape: Shape, trends: tuple[Trend, ...], size: int) -> Floats:
    """Return the priors' precisions, with the axes (trend, feature, feature), padded to `size`."""
    result = np.tile(np.eye(size), (len(trends), 1, 1))
    for covariance, trend in zip(result, trends, strict=True):
        covariance[0, 0], first = trend.intercept_sd**2, 1
        for k in shape.effective:
            codes = np.arange(shape.cards[k])
            correlation = trend.correlation * (shape.ordered[k] and len(codes) > 2)
            covariance[np.ix_(first + codes, first + codes)] = (
                trend.effect_sd** 2 * correlation ** np.abs(codes[:, None] - codes)
            )
            first += len(codes)
    return np.linalg.inv(result)


def _curvature(means: Floats) -> Floats:
    """Bound the softmax's curvature state by state."""
    return means * np.minimum(2 * (1 - means), 1)


def _cases(totals: Floats, trends: Sequence[Trend]) -> Floats:
    """Return what n cases in one row say about the trend: n (s + 1) / (n + s) of them."""
    most = np.array([trend.most_cases for trend in trends])
    return totals[..., None] * most / (totals[..., None] + most - 1)  # type: ignore[no-any-return]


def _information(design: Floats, bends: Floats, precision: Floats) -> Floats:
    """Return Xᵀ diag(bends) X + precision: a matrix for each (table, trend, state)."""
    tables, rows, size = design.shape
    flat = bends.reshape(tables, bends.shape[1] * bends.shape[2], rows)
    result = np.zeros((*flat.shape[:2], size**2))
    for start, stop in spans(rows, max(2**21 // size**2 // tables, 1)):
        pairs = design[:, start:stop, :, None] * design[:, start:stop, None]
        result += flat[..., start:stop] @ pairs.reshape(tables, stop - start, -1)
    return result.reshape(*bends.shape[:3], size, size) + precision[:, :, None]


def _conjugate_gradients(
    rows: Floats, bends: Floats, precision: Floats, gradient: Floats
) -> Floats:
    """Solve roughly for Newton's step, without forming the information."""
    diagonal = bends @ rows + precision.diagonal(0, 2, 3)[:, :, None]
    step, residual, direction = np.zeros_like(gradient), gradient, gradient / diagonal
    size = (residual * direction).sum(3, keepdims=True)
    for _ in range(_INNER_STEPS):
        image = (direction @ rows.swapaxes(2, 3) * bends) @ rows + direction @ precision
        length = size / ((direction * image).sum(3, keepdims=True) + 1e-300)
        step, residual = step + length * direction, residual - length * image
        size, before = (residual**2 / diagonal).sum(3, keepdims=True), size
        direction = residual / diagonal + size / (before + 1e-300) * direction
    return step


def _step(design: Floats, bends: Floats, precision: Floats, gradient: Floats) -> Floats:
    """Return Newton's step, centred over the states as the mode is."""
    if design.shape[2] > _MOST_SOLVED_EXACTLY:
        step = _conjugate_gradients(design[:, None], bends, precision, gradient)
    else:
        step = np.linalg.solve(_information(design, bends, precision), gradient[..., None])[..., 0]
    return step - step.sum(2, keepdims=True) / step.shape[2]  # type: ignore[no-any-return]


class Regressions:
    """Each trend's posterior mode and Laplace covariance, for some tables' counts (row, state)."""

    def __init__(
        self, shapes: Sequence[Shape], tables: Sequence[Floats], trends: tuple[Trend, ...]
    ) -> None:
        self.trends, self.size = trends, max(shape.size for shape in shapes)
        occupied = [np.flatnonzero(table.any(axis=1)) for table in tables]
        self.fitted = [rows[:: len(rows) // _MOST_ROWS + 1] for rows in occupied]
        longest = max(map(len, self.fitted))
        design = np.zeros((len(tables), longest, self.size))
        counts = np.zeros((len(tables), longest, tables[0].shape[1]))
        for t, (shape, table, rows) in enumerate(zip(shapes, tables, self.fitted, strict=True)):
            design[t, np.arange(len(rows))[:, None], shape.features(rows)] = 1
            counts[t, : len(rows)] = table[rows]
        weights, covariance = self._newton(
            design, counts, np.array([_precision(x, trends, self.size) for x in shapes])
        )
        flat = -1, *weights.shape[1:3]
        self.weights = np.moveaxis(weights, (1, 2), (-2, -1)).copy().reshape(flat)
        self.covariance = np.moveaxis(covariance, (1, 2), (-2, -1)).copy().reshape(flat)

    def _newton(self, design: Floats, counts: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """Return weights (table, trend, state, feature), and their covariance for each state."""
        cases = _cases(counts.sum(2), self.trends).swapaxes(1, 2)[:, :, None]
        wanted, rows = cases * normalised(counts).swapaxes(1, 2)[:, None], design[:, None]
        columns = rows.swapaxes(2, 3).copy()
        weights = np.zeros((len(design), len(self.trends), counts.shape[2], self.size))
        logits, is_done = np.zeros_like(wanted), False
        for number in range(_MOST_STEPS + 1):
            means = np.exp(logits - logits.max(2, keepdims=True))
            means /= means.sum(2, keepdims=True)
            bends = cases * _curvature(means if number else means[:, :, :1])  # at first, all alike
            if is_done:
                break
            gradient = (wanted - cases * means) @ rows - weights @ precision
            step = _step(design, bends, precision, gradient)
            change = step @ columns
            longest = np.abs(change).max(axis=(2, 3), keepdims=True, initial=0)
            length = 1 / np.maximum(longest / _LONGEST_STEP, 1)
            weights += length * step
            logits += length * change
            is_done = bool(longest.max() <= _TOLERANCE)
        return weights, np.linalg.inv(_information(design, bends, precision))

    def guesses(self, tables: Ints, features: Ints, counts: Floats | None) -> tuple[Floats, Floats]:
        """Return some rows' mean under each trend, and the share of their variance that is doubt.

        The `counts` that a row gave to the fit are taken out again, by one step of Newton's method.
        """
        places = (tables[:, None] * self.size + features).T
        logits: Any = sum(self.weights.take(own, axis=0) for own in places)
        variance = np.zeros_like(logits)
        for i, j in itertools.combinations_with_replacement(range(len(places)), 2):
            variance += (2 - (i == j)) * self.covariance.take(
                places[i] * self.size + features[:, j], axis=0
            )
        means = softmax(logits)
        if counts is not None:
            cases = _cases(counts.sum(1), self.trends)[..., None]
            variance = variance / np.maximum(1 - cases * _curvature(means) * variance, 1e-9)
            means = softmax(logits - variance * cases * (normalised(counts)[:, None] - means))
        # A gamma with that variance in its logarithm has its mean at the mode, and the shape 1 /
        # variance.
        spread, variance = means * (1 - means), variance * means.shape[-1] / (means.shape[-1] - 1)
        doubt = (spread * (1 - 1 / (1 + variance * spread))).sum(-1) / (spread.sum(-1) + 1e-300)
        return means + 1e-12, doubt
