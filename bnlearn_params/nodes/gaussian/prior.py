"""The normal-gamma prior of a Gaussian node, as the moments of imaginary cases."""

import math
import numbers
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.moments import Moments
from bnlearn_params.errors import BayesNetError, real_number, shown
from bnlearn_params.nodes.columns import centres_and_scales
from bnlearn_params.nodes.gaussian.regression import GaussianStatistics, regress
from bnlearn_params.nodes.local_model import Prior

_DEFAULT_SHAPE = 2.0
"""The least whole shape at which the variance has a mean. It is worth two cases."""
_DEFAULT_REACH = 10.0
"""The prior sd of a coefficient, in sds of the node per sd of the parent."""
_UNSEEN_SHARE = 0.005
"""The share of a column's variance guessed to be left once hidden parents are known."""


@dataclass(frozen=True)
class NormalGamma(Prior):
    """For a Gaussian node: the precision τ is Gamma(`shape`, `rate`).

    Given τ, each coefficient is normal with precision `weight` · τ: the intercept around `mean`,
    and the slopes around 0.
    """

    mean: float
    weight: float
    shape: float
    rate: float

    def __post_init__(self) -> None:
        if not isinstance(self.mean, numbers.Real) or not math.isfinite(self.mean):
            raise BayesNetError(f"mean must be a finite number, not {shown(self.mean)}.")
        object.__setattr__(self, "mean", float(self.mean))
        for name in ("weight", "shape", "rate"):
            if not (value := real_number(name, getattr(self, name))):
                raise BayesNetError(f"The {name} of NormalGamma must be above zero.")
            object.__setattr__(self, name, value)


class Conjugate(NamedTuple):
    """A normal-gamma distribution. Adding data to `moments` updates the coefficients."""

    moments: Moments
    shape: float
    rate: float


def _imagined(
    weight: float, mean: Floats, scales: Floats, slopes: Floats, configurations: int
) -> Moments:
    """Return cases that lie on a plane through `mean`, with the parents' sds at `scales`."""
    spread = np.column_stack([np.eye(len(slopes)), slopes]) * scales[:, None]
    parts = np.array([weight]), mean[None], weight * (spread.T @ spread)[None]
    return Moments(*(part.repeat(configurations, 0) for part in parts))


def conjugate_of(prior: NormalGamma, configurations: int, parents: int) -> Conjugate:
    zeros = np.zeros(parents)
    moments = _imagined(
        prior.weight, np.append(zeros, prior.mean), zeros + 1, zeros, configurations
    )
    return Conjugate(moments, prior.shape, prior.rate)


def default_conjugate(available: GaussianStatistics) -> Conjugate:
    """Return a weak prior around one regression for all configurations, in the columns' units."""
    moments, (centres, scales) = available.moments, centres_and_scales(available.columns)
    n, parents = float(moments.n.sum()), len(centres) - 1
    ridge = _imagined(_DEFAULT_REACH**-2, centres, scales[:-1], np.zeros(parents), 1)
    within = regress(Moments(ridge.n, ridge.mean, ridge.scatter + moments.scatter.sum(0)))
    freedom = max(n - np.count_nonzero(moments.n) - parents, 0)
    variance = float(within.residual[0] + scales[-1] ** 2) / (freedom + 1)
    if not n and available.columns.n[-1]:
        variance *= _UNSEEN_SHARE
    weight = variance / (_DEFAULT_REACH * scales[-1]) ** 2
    imagined = _imagined(weight, centres, scales[:-1], within.slopes[0], len(moments.n))
    # The rate also makes up for the squares that fitting the coefficients takes out of the
    # residual.
    return Conjugate(imagined, _DEFAULT_SHAPE, variance * (_DEFAULT_SHAPE + (parents + 1) / 2))
