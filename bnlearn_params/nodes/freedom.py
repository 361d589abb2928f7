"""Intervals whose variance is itself an estimate, as a survey's is from its clusters.

With ν degrees of freedom, a normal interval must be as wide as Student's. That is done by leaving a
smaller tail on each side, so that a skewed distribution is widened in its own shape.
"""

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import tail_probability

Freedom = Floats | None
"""The degrees of freedom of each of some variances, or None if they are known."""
Limits = tuple[float, float]
UNLIMITED, OF_PROBABILITY = (-np.inf, np.inf), (0.0, 1.0)

_LEAST_DRAWN_TAIL = 0.025
"""Too few draws lie further out than this to show a quantile that widening asks for."""


def tails(level: float, freedom: Freedom) -> Floats | float:
    """Return the probability to leave on each side of some intervals."""
    tail = tail_probability(level)
    if freedom is None:
        return tail
    from scipy.special import ndtr, stdtrit

    return np.asarray(np.maximum(ndtr(stdtrit(freedom, tail)), 1e-15))


def normal_bounds(means: Floats, sds: Floats, level: float, freedom: Freedom) -> Floats:
    from scipy.special import ndtri

    radii = -ndtri(tails(level, freedom)) * sds
    return np.array([means - radii, means + radii])


def drawn_bounds(
    draws: Floats, level: float, freedom: Freedom, limits: Limits = UNLIMITED
) -> Floats:
    """Return the lower and upper bounds of some quantities, given by (draw, quantity).

    To widen them, their distances from the median are stretched as a normal's would be, but not
    past the `limits` of what the quantities can be.
    """
    tail = tail_probability(level)
    if freedom is None:
        return np.quantile(draws, [tail, 1 - tail], axis=0)
    from scipy.special import ndtri

    shown = max(tail, _LEAST_DRAWN_TAIL)
    lower, median, upper = np.quantile(draws, [shown, 0.5, 1 - shown], axis=0)
    stretch = ndtri(tails(level, freedom)) / ndtri(shown)
    return np.asarray(np.clip(median + stretch * (np.array([lower, upper]) - median), *limits))


def pooled_freedom(freedom: Freedom, shares: Floats) -> Freedom:
    """Return the freedom of answers whose variances come from the parameters in these `shares`.

    The shares have the axes (answer, parameter), and any scale. As all parameters are estimated
    from the same clusters, their freedoms do not add. The result is their harmonic mean.
    """
    if freedom is None:
        return None
    weights = shares + 1e-300
    return np.asarray(weights.sum(1) / (weights @ (1 / freedom)))
