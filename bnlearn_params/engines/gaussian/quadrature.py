"""Quadrature against a standard normal: E f(z) ≈ Σ_k w_k f(z_k).

In one or two dimensions the points are an even grid, with weights in proportion to the normal
density. That is the trapezoidal rule, whose error for an analytic f falls exponentially as the grid
is refined (Trefethen and Weideman 2014, "The exponentially convergent trapezoidal rule",
doi:10.1137/130932132). In more dimensions a grid is too large, and Sobol' points stand in.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats, log_sum_exp

_GRIDS = {1: (161, 8.0), 2: (49, 6.0)}
"""By dimension: the points along each axis, and how many sds they reach from the centre."""
_SOBOL_POINTS = 8192


class Rule(NamedTuple):
    """`points` has the axes (point, dimension). `step` is a grid's spacing, or else 0."""

    points: Floats
    log_weights: Floats
    step: float


class GaussianSum(NamedTuple):
    """The posterior of some continuous variables, for each row and discrete configuration.

    It is Σ_k weights_k Normal(points_k, root · rootᵀ), and `log_p` is the log of the constant that
    normalised it. An exact Gaussian has one point. Otherwise the points are those of a `Rule` with
    this `step`, which `grid` maps to the variables, and `root` covers the remaining directions.
    """

    log_p: Floats  # (row, configuration)
    points: Floats  # (row, configuration, point, variable)
    weights: Floats  # (row, configuration, point)
    root: Floats  # (configuration, variable, remaining direction)
    grid: Floats  # (configuration, variable, dimension of the rule)
    step: float = 0.0


def sigma_points(root: Floats) -> Floats:
    """Return steps of equal weight that have the mean 0 and the covariance root · rootᵀ.

    There is a pair along each column of the root. Its axes are (any, variable, direction), and
    those of the result (any, step, variable).
    """
    axes = root.swapaxes(1, 2) * math.sqrt(root.shape[2])
    if not axes.size:
        return np.zeros((len(root), 1, root.shape[1]))
    return np.concatenate([axes, -axes], axis=1)


@functools.cache
def rule_for(dimensions: int) -> Rule:
    if not dimensions:
        return Rule(np.zeros((1, 0)), np.zeros(1), 0.0)
    if dimensions in _GRIDS:
        count, reach = _GRIDS[dimensions]
        axis = np.linspace(-reach, reach, count)
        points = np.stack(np.meshgrid(*[axis] * dimensions), axis=-1).reshape(-1, dimensions)
        points = points[(points**2).sum(1) <= reach**2]
        logs = -0.5 * (points**2).sum(1)
        return Rule(points, logs - log_sum_exp(logs), float(axis[1] - axis[0]))
    from scipy.special import ndtri
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(dimensions, rng=0).random(_SOBOL_POINTS // 2))
    points = np.concatenate([half, -half])
    # Mirroring and whitening make the rule exact for the mean and the covariance.
    points = points @ np.linalg.inv(np.linalg.cholesky(points.T @ points / len(points))).T
    return Rule(points, np.full(len(points), -math.log(len(points))), 0.0)
