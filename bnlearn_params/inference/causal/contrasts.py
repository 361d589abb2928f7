"""Comparing a target under two settings: the scales, and intervals by the delta method.

The two answers have a covariance from their gradients. Each is taken as the image of a standard
normal z, under a map that keeps it in its range, and the two z have the answers' correlation. The
bounds of a contrast are its extremes on the ellipse of z that is 1.96 sds out, for a level of 95%.

With many cases that is the normal interval. With few events it is skewed as they are, and two
answers that move as one have no contrast. For a ratio of normal means it is Fieller's interval.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.inference.delta_method import beta_size

_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)

Marginal = Callable[[Floats, Floats, Floats], Floats]
"""From means and sds by answer, and z by (answer, point), to the answers at those points."""


class Scale(NamedTuple):
    """A contrast that is the difference of a `link` of the answers, or else its exponential.

    `slope` is the link's derivative.
    """

    link: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    is_ratio: bool

    def between(self, first: Floats, second: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            change = self.link(second) - self.link(first)
        return np.exp(change) if self.is_ratio else change

    def tangent(self, means: Floats) -> Floats:
        """Return the gradient of the links' difference in the two answers, or 0 at a bound."""
        with np.errstate(divide="ignore"):
            return np.nan_to_num(self.slope(means), posinf=0) * [-1, 1]


SCALES = {
    "difference": Scale(lambda x: x, np.ones_like, is_ratio=False),
    "ratio": Scale(np.log, np.reciprocal, is_ratio=True),
    "odds_ratio": Scale(lambda p: np.log(p / (1 - p)), lambda p: 1 / (p * (1 - p)), is_ratio=True),
}


def normal(means: Floats, sds: Floats, z: Floats) -> Floats:
    return means[:, None] + sds[:, None] * z


def log_normal(means: Floats, sds: Floats, z: Floats) -> Floats:
    return np.exp(normal(np.log(means), sds / means, z))


def logit_normal(p: Floats, sds: Floats, z: Floats) -> Floats:
    from scipy.special import expit, logit

    return np.asarray(expit(normal(logit(p), sds / np.maximum(p * (1 - p), 1e-300), z)))


def beta(p: Floats, sds: Floats, z: Floats) -> Floats:
    from scipy.special import betaincinv, ndtr

    _, n = beta_size(p, sds**2)
    a, b = (np.where(n > 0, side * n, 1)[:, None] for side in (p, 1 - p))
    return np.where(n[:, None] > 0, betaincinv(a, b, ndtr(z)), p[:, None])


def contrast_bounds(
    means: Floats, covariance: Floats, radius: float, scale: Scale, marginal: Marginal
) -> Floats:
    """Return the bounds of the second answer against the first, on the ellipse of this radius."""
    sds = np.sqrt(covariance.diagonal())
    correlation = float(np.clip(covariance[0, 1] / sds.prod(), -1, 1)) if sds.prod() else 0.0
    # z = root @ (a point on the circle). The first point is the extreme of the tangent.
    root = np.array([[1, 0], [correlation, np.sqrt(1 - correlation**2)]])
    direction = scale.tangent(means) * sds @ root
    angles = _ANGLES + np.arctan2(direction[1], direction[0])
    answers = marginal(means, sds, radius * root @ [np.cos(angles), np.sin(angles)])
    if not scale.is_ratio or answers.min() > 0:
        contrasts = scale.between(*answers)
    elif answers[0].min() > 0:
        contrasts = answers[1] / answers[0]
    else:  # the first may be zero, so the ratio may be anything
        return np.array([0.0 if answers.min() == 0 else -np.inf, np.inf])
    return np.array([contrasts.min(), contrasts.max()])
