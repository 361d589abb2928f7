"""Guessing each row of a table from its other rows, by logistic regression on the parents.

A row's logits are an intercept plus one effect for each parent's state, all under normal priors.
Tables with equally many parents and states are fitted together. Arrays end with (trend, state).
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats, Ints, normalised, softmax, spans, strides_of

_MOST_STATES = 100
"""A parent with more states has no effects, whose cost grows as their cube."""
_MOST_ROWS = 10_000
_MOST_STEPS = 30
_LONGEST_STEP = 2.0
_TOLERANCE = 0.02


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
        strides, first, columns = strides_of(self.cards), 1, [0 * rows]
        for k in self.effective:
            columns.append(first + rows // strides[k] % self.cards[k])
            first += self.cards[k]
        return np.stack(columns, axis=1)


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
    """Bound the softmax's curvature state by state. For two states the bound is exact."""
    return means * np.minimum(2 * (1 - means), 1)


def _cases(totals: Floats, trends: Sequence[Trend]) -> Floats:
    """Return what n cases in one row say about the trend: n (s + 1) / (n + s) of them."""
    most = np.array([trend.most_cases for trend in trends])
    return totals[..., None] * most / (totals[..., None] + most - 1)  # type: ignore[no-any-return]


class Regressions:
    """Each trend's posterior mode and Laplace covariance, for some tables' counts (row, state)."""

    def __init__(
        self, shapes: Sequence[Shape], tables: Sequence[Floats], trends: tuple[Trend, ...]
    ) -> None:
        self.trends, self.size = trends, max(shape.size for shape in shapes)
        occupied = [np.flatnonzero(table.any(axis=1)) for table in tables]
        self.fitted = [rows[:: len(rows) // _MOST_ROWS + 1] for rows in occupied]
        longest = max(map(len, self.fitted))
        design, counts = (
            np.zeros((len(tables), longest, self.size)),
            np.zeros((len(tables), longest, tables[0].shape[1])),
        )
        for t, (shape, table, rows) in enumerate(zip(shapes, tables, self.fitted, strict=True)):
            design[t, np.arange(len(rows))[:, None], shape.features(rows)] = 1
            counts[t, : len(rows)] = table[rows]
        weights, covariance = self._newton(
            design, counts, np.array([_precision(x, trends, self.size) for x in shapes])
        )
        self.weights = weights.transpose(0, 3, 1, 2).reshape(
            len(tables) * self.size, len(trends), -1
        )
        self.covariance = covariance.transpose(0, 3, 4, 1, 2).reshape(
            len(tables) * self.size**2, len(trends), -1
        )

    def _newton(self, design: Floats, counts: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """Return weights (table, trend, state, feature), and their covariance for each state."""
        cases = _cases(counts.sum(2), self.trends).swapaxes(1, 2)[:, :, None]
        shares, rows = normalised(counts).swapaxes(1, 2)[:, None], design[:, None]
        weights = np.zeros((len(design), len(self.trends), counts.shape[2], self.size))
        for number in range(_MOST_STEPS):
            means = softmax((weights @ rows.swapaxes(2, 3)).swapaxes(2, 3)).swapaxes(2, 3)
            gradient = (cases * (shares - means)) @ rows - weights @ precision
            if number < 4 or number % 4 == 0:
                covariance = self._covariance(design, cases * _curvature(means), precision)
            step = (covariance @ gradient[..., None])[..., 0]
            longest = np.abs(step @ rows.swapaxes(2, 3)).max(axis=(2, 3), keepdims=True, initial=0)
            weights += step / np.maximum(longest / _LONGEST_STEP, 1) * (longest > _TOLERANCE)
            weights -= weights.mean(axis=2, keepdims=True)
            if longest.max() <= _TOLERANCE:
                break
        return weights, self._covariance(design, cases * _curvature(means), precision)

    def _covariance(self, design: Floats, bends: Floats, precision: Floats) -> Floats:
        tables, rows, size = design.shape
        information = np.zeros((tables, bends.shape[1] * bends.shape[2], size**2))
        for start, stop in spans(rows, max(2**21 // size**2 // tables, 1)):
            pairs = design[:, start:stop, :, None] * design[:, start:stop, None]
            information += bends[..., start:stop].reshape(tables, -1, stop - start) @ pairs.reshape(
                tables, stop - start, -1
            )
        return np.linalg.inv(
            information.reshape(*bends.shape[:3], size, size) + precision[:, :, None]
        )

    def guesses(self, tables: Ints, features: Ints, counts: Floats | None) -> tuple[Floats, Floats]:
        """Return some rows' mean under each trend, and the share of their variance that is doubt
        about it.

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
