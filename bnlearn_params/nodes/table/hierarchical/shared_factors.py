"""How the rows of one table move together, because their priors share the main effects δ.

`main_effects.py` defines δ, the features x, the prior means m and the weights c. In a basis of
contrasts between the states, Laplace's approximation gives δ the precision

    H = Σ c (x xᵀ) ⊗ (diag m − m mᵀ) + I / DOUBT_SD².

With H = L Lᵀ, δ's error is L⁻ᵀ times independent standard normal *factors*. One more factor
stands for the doubt that smoothing was right at all. It is the step H⁻¹ score towards the
regression that hardly smooths, so it adds the square of an answer's likely bias to its variance.
"""

from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats, Ints, normalised, spans
from bnlearn_params.nodes.table.hierarchical.design import Design, design_of, sums_by_place
from bnlearn_params.nodes.table.hierarchical.main_effects import DOUBT_SD, prior_shares

_MOST_COEFFICIENTS = 1000
"""Past this size of H, the parents with the most states lose their factors."""
_CHUNK_NUMBERS = 2**20
"""About how many numbers are worked on at once, to bound the memory."""


class _TableRows(NamedTuple):
    """Some rows of the table: their `Design.features`, their counts and their s·m(δ)."""

    features: Ints
    counts: Floats
    alpha: Floats

    @property
    def prior_shares(self) -> Floats:
        return prior_shares(self.counts.sum(1), self.alpha.sum(1))

    @property
    def weights(self) -> Floats:
        """c = N s / (N + s), the number of independent cases that each row is worth."""
        weights: Floats = self.counts.sum(1) * self.prior_shares
        return weights


def _affordable(design: Design, states: int) -> Design:
    """Return the design without the parents that make H too large."""
    while design.predictors and design.size * (states - 1) > _MOST_COEFFICIENTS:
        design = design_of(design.cards, design.is_ordered, max(design.predictor_cards) - 1)
    return design


def _precision(rows: _TableRows, size: int, contrasts: Floats) -> Floats:
    """Return H. Its rows and columns run over (feature, contrast)."""
    width, means, weights = contrasts.shape[1], normalised(rows.alpha), rows.weights
    sums = np.zeros((size**2, width**2))
    length = max(_CHUNK_NUMBERS // (contrasts.size * rows.features.shape[1]), 1)
    for start, stop in spans(len(means), length):
        m, features = means[start:stop], rows.features[start:stop]
        slopes = m[..., None] * (contrasts - (m @ contrasts)[:, None])
        curvature = weights[start:stop, None] * (contrasts.T @ slopes).reshape(len(m), -1)
        for feature in features.T:
            sums += sums_by_place(feature[:, None] * size + features, curvature, size**2)
    information = sums.reshape(size, size, width, width).swapaxes(1, 2).reshape(size * width, -1)
    return information + np.eye(size * width) / DOUBT_SD**2


def _mixing(factors: int, most: int) -> Floats:
    """Return a matrix S of at most `most` columns, for which S Sᵀ is I or else is I on average.

    A random projection keeps every variance roughly, where dropping factors would lose some
    altogether. With k columns, a variance is off by a share of about √(2 / k).
    """
    if factors <= most:
        return np.eye(factors)
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(factors, most)))[0]
    mixing: Floats = directions * np.sqrt(factors / most)
    return mixing


def _moves_of_delta(rows: _TableRows, size: int, most_factors: int) -> Floats:
    """Return how far δ moves for one sd of each factor, by (feature, state, factor)."""
    from scipy.linalg import cho_solve, solve_triangular

    states = rows.counts.shape[1]
    contrasts = np.linalg.eigh(np.eye(states) - 1 / states)[1][:, 1:]
    lower = np.linalg.cholesky(_precision(rows, size, contrasts))
    residuals = rows.weights[:, None] * (normalised(rows.counts) - normalised(rows.alpha))
    score = sums_by_place(rows.features, residuals @ contrasts, size).ravel()
    mixing = _mixing(len(lower) + 1, most_factors)
    moves = solve_triangular(lower.T, mixing[1:])
    moves += np.outer(cho_solve((lower, True), score), mixing[0])
    by_state: Floats = contrasts @ moves.reshape(size, states - 1, -1)
    return by_state


def _within_dirichlet(moves: Floats, posterior: Floats) -> Floats:
    """Scale down the rows that share more variance, in any direction, than their Dirichlet has.

    Dividing by √(a T / (T + 1)) whitens Dirichlet(a) of the total T, so the worst ratio of the two
    variances is the largest eigenvalue of the whitened covariance. The trace bounds it cheaply.
    """
    total = posterior.sum(1, keepdims=True)
    whitened = moves / np.sqrt(posterior * total / (total + 1))[..., None]
    suspects = np.flatnonzero(np.einsum("rkf,rkf->r", whitened, whitened) > 1)
    ratios = np.linalg.eigvalsh(whitened[suspects] @ whitened[suspects].swapaxes(1, 2))[:, -1]
    moves[suspects] /= np.sqrt(np.maximum(ratios, 1))[:, None, None]
    return moves


def _moves_of_alpha(rows: _TableRows, moves_of_delta: Floats, posterior: Floats) -> Floats:
    """Return the moves of α that move the rows' means as δ does, by (row, state, factor)."""
    means, total = normalised(rows.alpha), posterior.sum(1, keepdims=True)
    moves: Floats = moves_of_delta[rows.features].sum(1)
    moves -= means[:, None] @ moves
    moves *= (means * total * rows.prior_shares[:, None])[..., None]
    return _within_dirichlet(moves, posterior)


def loadings(design: Design, counts: Floats, tilted: Floats, alpha: Floats, most: int) -> Floats:
    """Return how far α moves for one sd of each of at most `most` factors.

    `tilted` is s·m(δ), and `alpha` is the same after widening. They and the `counts` have the axes
    (row, state), and the result has (row, state, factor).
    """
    design = _affordable(design, counts.shape[1])

    def some(rows: Ints) -> _TableRows:
        return _TableRows(design.features(rows), counts[rows], tilted[rows])

    of_delta = _moves_of_delta(some(np.flatnonzero(counts.any(1))), design.size, most)
    moves = np.empty((*counts.shape, of_delta.shape[2]))
    length = max(_CHUNK_NUMBERS // (of_delta[0].size * (1 + len(design.predictors))), 1)
    for start, stop in spans(len(counts), length):
        rows = np.arange(start, stop)
        moves[rows] = _moves_of_alpha(some(rows), of_delta, counts[rows] + alpha[rows])
    return moves
