"""The estimator of a Gaussian node that keeps some entries, such as known means.

With f coefficients left to learn from n cases, the default prior gives the classical intervals:
Student's t on n − f degrees of freedom, or the normal if the sd is known.
"""

from dataclasses import replace

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.density import LinearGaussian
from bnlearn_params.nodes.estimator import Setup
from bnlearn_params.nodes.gaussian.estimator import GaussianEstimator
from bnlearn_params.nodes.gaussian.known import Known
from bnlearn_params.nodes.gaussian.prior import ConjugatePrior, NormalGamma, cases_on_plane
from bnlearn_params.nodes.gaussian.regression import GaussianStatistics, line_of, theta_of
from bnlearn_params.nodes.gaussian.regressors import Regressors


class PartlyFixedEstimator(GaussianEstimator):
    """Least squares and the posterior allow for what is `known` already. This adds the rest."""

    def __init__(self, regressors: Regressors, setup: Setup[GaussianStatistics]) -> None:
        assert setup.given is not None
        assert setup.is_fixed is not None
        self.given, self.is_fixed = setup.given, setup.is_fixed
        self.known = Known.of(self.given, self.is_fixed, setup.available.moments.mean.shape[1] - 1)
        super().__init__(regressors, setup)

    def _first_prior(self) -> ConjugatePrior:
        """Return the prior given the known coefficients, each of which frees a degree of freedom.

        But what a user's `NormalGamma` says of them is dropped: that its `mean` is far from a known
        intercept is no sign of a large variance.
        """
        prior = super()._first_prior()
        if not isinstance(self.setup.priors.get(self.v), NormalGamma):
            return prior._replace(shape=prior.shape + self.known.coefficients / 2)
        moments = prior.moments
        parents = replace(moments, mean=moments.mean[:, :-1], scatter=moments.scatter[:, :-1, :-1])
        line = LinearGaussian(moments.mean[:, -1], np.zeros_like(parents.mean), prior.rate)
        return prior._replace(moments=cases_on_plane(parents, self.known.put_into(line)))

    def _held(self, theta: Floats) -> Floats:
        return np.where(self.is_fixed, self.given, theta)

    def maximise(self, statistics: GaussianStatistics, theta: Floats | None) -> Floats:
        return self._held(super().maximise(statistics, theta))

    def gradient(self, statistics: GaussianStatistics, theta: Floats) -> Floats:
        return super().gradient(statistics, theta) * ~self.is_fixed

    def is_spurious(self, statistics: GaussianStatistics, theta: Floats) -> bool:
        return self.known.sd is None and super().is_spurious(statistics, theta)

    def start(self, random: np.random.Generator, is_noisy: bool) -> Floats:
        return self.admitted(super().start(random, is_noisy))

    def admitted(self, theta: Floats) -> Floats:
        """New slopes turn the plane about the parents' centre, so that it stays near the data."""
        line = line_of(theta, self.parents)
        slopes = self.known.put_into(line).slopes
        intercept = line.intercept + (line.slopes - slopes) @ self.centres[:-1]
        return self._held(theta_of(intercept, slopes, line.sd))

    def to_free(self, theta: Floats) -> Floats:
        """A known entry has the coordinate 0, so that no step of EM seems to move it."""
        return super().to_free(theta) * ~self.is_fixed

    def from_free(self, point: Floats) -> Floats:
        return self.admitted(super().from_free(point))

    def free_gradient(self, statistics: GaussianStatistics, theta: Floats) -> Floats:
        return super().free_gradient(statistics, theta) * ~self.is_fixed
