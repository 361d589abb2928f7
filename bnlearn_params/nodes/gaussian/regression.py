"""Least squares from centred moments, for all configurations of the discrete parents at once.

The last variable of the moments is the node y, and the others are its continuous parents x. S is
their scatter matrix, with the blocks Sxx, Sxy and Syy. Every array's first axis, `c` in the
subscripts of `einsum`, is the configuration.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints
from bnlearn_params.engines.density import LinearGaussian
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.nodes.columns import moments_as_numbers, moments_from

_RANK_TOLERANCE = 1e-12
"""An eigenvalue of the parents' correlation matrix counts as zero below this."""
_LEAST_VARIANCE = 1e-14
"""A residual variance below this share of the node's own is rounding error."""


@dataclass(frozen=True)
class GaussianStatistics:
    """The sufficient statistics of a Gaussian node.

    `moments` are those of (x, y) in each configuration. `columns` has those of each continuous
    column alone, over all its observed values, from which the default prior takes its units.
    """

    moments: Moments
    columns: Moments

    def __add__(self, other: "GaussianStatistics") -> "GaussianStatistics":
        return GaussianStatistics(self.moments + other.moments, self.columns + other.columns)

    def __mul__(self, factor: float) -> "GaussianStatistics":
        return GaussianStatistics(self.moments * factor, self.columns * factor)

    def as_numbers(self) -> Floats:
        return np.concatenate([moments_as_numbers(self.columns), moments_as_numbers(self.moments)])

    def with_numbers(self, numbers: Floats) -> "GaussianStatistics":
        configurations, width = self.moments.mean.shape
        reals = len(self.columns.n)
        columns, moments = np.split(numbers, [3 * reals])  # each has an n, a mean and a scatter
        return GaussianStatistics(
            moments_from(moments, configurations, width), moments_from(columns, reals, 1)
        )


class Regression(NamedTuple):
    """A least-squares fit in each configuration."""

    intercept: Floats
    slopes: Floats  # (configuration, parent)
    rss: Floats  # the residual sum of squares
    whitening: Floats  # W with W Wᵀ = Sxx⁻¹: (configuration, parent, principal direction)
    rank: Ints  # of Sxx

    @property
    def is_collinear(self) -> Flags:
        return np.less(self.rank, self.slopes.shape[1])


def regress(moments: Moments) -> Regression:
    """Solve the normal equations: slopes = Sxx⁻¹ Sxy, and RSS = Syy − Syx Sxx⁻¹ Sxy.

    Sxx is inverted through the eigenvectors of the parents' correlation matrix, so that its rank
    does not depend on their units. Directions in which they do not vary are dropped. Collinear
    parents thus get the slopes of least norm, in standard units.
    """
    sxx, sxy = moments.scatter[:, :-1, :-1], moments.scatter[:, :-1, -1]
    if not sxy.shape[1]:  # just a mean, which EM asks for so often that the short cut shows
        rss = np.maximum(moments.scatter[:, 0, 0], 0)
        return Regression(moments.mean[:, 0], sxy, rss, sxx, np.zeros(len(rss), np.int64))
    norms = np.sqrt(np.maximum(np.diagonal(sxx, axis1=1, axis2=2), 0))
    norms = np.where(norms > 0, norms, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(sxx / norms[:, :, None] / norms[:, None, :])
    is_kept = eigenvalues > _RANK_TOLERANCE
    inverse_roots = is_kept / np.sqrt(np.where(is_kept, eigenvalues, 1))
    whitening = eigenvectors / norms[:, :, None] * inverse_roots[:, None]

    whitened = np.einsum("cij,ci->cj", whitening, sxy)
    slopes = np.einsum("cij,cj->ci", whitening, whitened)
    rss = np.maximum(moments.scatter[:, -1, -1] - (whitened**2).sum(1), 0)
    intercept = moments.mean[:, -1] - (slopes * moments.mean[:, :-1]).sum(1)
    return Regression(intercept, slopes, rss, whitening, is_kept.sum(1))


def is_exact_fit(moments: Moments, fit: Regression, column_sd: float) -> Flags:
    """Mark the configurations in which least squares leaves nothing but rounding error."""
    # RSS is a difference from Syy, whose rounding it inherits. Where y is all but constant, the
    # whole column sets the scale. And no residual is finer than the last digit of y itself.
    syy = np.maximum(moments.scatter[:, -1, -1], 1e-10 * moments.n * column_sd**2)
    last_digits = moments.n * np.spacing(moments.mean[:, -1]) ** 2
    rounding: Floats = np.maximum(_LEAST_VARIANCE * syy, last_digits)
    return fit.rss <= rounding


def squared_errors(moments: Moments, line: LinearGaussian) -> Floats:
    """Return Σ w (y − intercept − slopes · x)², as aᵀ S a + n · bias² with a = (−slopes, 1)."""
    if not line.slopes.shape[1]:
        return moments.scatter[:, 0, 0] + moments.n * (moments.mean[:, 0] - line.intercept) ** 2
    a = np.column_stack([-line.slopes, np.ones(len(line.sd))])
    bias = (a * moments.mean).sum(1) - line.intercept
    errors: Floats = np.einsum("ci,cij,cj->c", a, moments.scatter, a) + moments.n * bias**2
    return errors


def line_of(theta: Floats, parents: int) -> LinearGaussian:
    """Read θ, which has for each configuration the intercept, the slopes and the sd."""
    rows = theta.reshape(-1, parents + 2)
    return LinearGaussian(rows[:, 0], rows[:, 1:-1], rows[:, -1])


def theta_of(intercept: Floats, slopes: Floats, sd: Floats) -> Floats:
    """Undo `line_of`. The arrays may have an axis of draws in front."""
    rows = np.concatenate([intercept[..., None], slopes, sd[..., None]], axis=-1)
    return rows.reshape(*rows.shape[:-2], -1)
