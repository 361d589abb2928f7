"""The estimator of a pooled node.

Its objective is that of `GaussianEstimator` with no pseudo-observations, plus the log density of
the coefficients' joint normal prior. The prior of a σ² has ν degrees of freedom, less those that
the configuration's coefficients take up, so that the joint mode has the posterior mean of σ².
"""

import copy
from functools import cached_property, partial

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.errors import FormatError
from bnlearn_params.nodes.axes import Axes, Blocks
from bnlearn_params.nodes.columns import centres_and_scales
from bnlearn_params.nodes.estimator import Setup
from bnlearn_params.nodes.gaussian.axes import RegressionAxes
from bnlearn_params.nodes.gaussian.default_prior import residuals_of
from bnlearn_params.nodes.gaussian.estimator import SETTLED_VARIANCE, GaussianEstimator
from bnlearn_params.nodes.gaussian.pooling.axes import PooledAxes
from bnlearn_params.nodes.gaussian.pooling.coefficients import (
    CoefficientPosterior,
    residual_squares,
    standardised,
)
from bnlearn_params.nodes.gaussian.pooling.design import design_of
from bnlearn_params.nodes.gaussian.pooling.learning import (
    VariancePrior,
    coefficient_prior,
    component_variances,
    variance_prior,
)
from bnlearn_params.nodes.gaussian.pooling.variances import Likeness
from bnlearn_params.nodes.gaussian.posterior import NormalGammaPosterior, RegressionPosterior
from bnlearn_params.nodes.gaussian.prior import ConjugatePrior
from bnlearn_params.nodes.gaussian.regression import GaussianStatistics, theta_of
from bnlearn_params.nodes.gaussian.regressors import Regressors

_TOLERANCE = 1e-10
_MOST_STEPS = 200
_LEAST_DIVISOR = 0.25
"""The least n/2 + k. Only a configuration that has lost cases since its prior was set has less."""


class PooledEstimator(GaussianEstimator):
    """The prior of the coefficients is learned from the complete families.

    That of the variances is worth many cases, so once EM has run it is set from all of them.
    """

    def __init__(self, regressors: Regressors, setup: Setup[GaussianStatistics]) -> None:
        graph, available = regressors.graph, setup.available
        self.centres, self.scales = centres_and_scales(available.columns)
        moments = self._standard(available)
        self.design = design_of(graph.shape(graph.discrete_parents(regressors.v)), moments)
        self.likeness = Likeness.of(residuals_of(available, self.scales[-1]))
        self.stored = setup.stored
        if self.stored is None:
            self.stored = component_variances(self.design, self.likeness, moments)
        elif len(self.stored) != len(self.design.families) or self.stored.min() <= 0:
            raise FormatError(f"The saved prior of {regressors.name} is damaged. Fit it again.")
        self.of_coefficients = coefficient_prior(self.design, self.stored)
        self.of_variances = self._variance_prior(setup.expected or available)
        super().__init__(regressors, setup)

    def _standard(self, statistics: GaussianStatistics) -> Moments:
        return standardised(statistics.moments, self.centres, self.scales)

    def _variance_prior(self, statistics: GaussianStatistics) -> VariancePrior:
        return variance_prior(self.of_coefficients, self.likeness, self._standard(statistics))

    @cached_property
    def prior(self) -> ConjugatePrior:
        df, squares, determined, _ = self.of_variances
        nothing = Moments.zeros(self.configurations, self.parents + 1)
        return ConjugatePrior(nothing, (df - determined) / 2, squares * self.scales[-1] ** 2 / 2)

    def _exponent_of_coefficients(self) -> Floats:
        return self.of_variances.determined / 2

    def _split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients and the variances, in standard units."""
        point = self.to_free(theta).reshape(self.configurations, -1)
        return point[:, :-1], np.exp(2 * point[:, -1])

    def _joined(self, coefficients: Floats, variances: Floats) -> Floats:
        return self.from_free(np.column_stack([coefficients, np.log(variances) / 2]).ravel())

    def _by_theta(self, by_coefficients: Floats) -> Floats:
        """Turn gradients in the standard coefficients into those in θ. Axes may be in front."""
        of_intercept, of_slopes = by_coefficients[..., :1], by_coefficients[..., 1:]
        by_slopes = of_intercept * self.centres[:-1] + of_slopes * self.scales[:-1]
        by_intercept, unit = of_intercept[..., 0], float(self.scales[-1])
        return theta_of(by_intercept, by_slopes, np.zeros_like(by_intercept)) / unit

    # The estimate

    def maximise(self, statistics: GaussianStatistics, theta: Floats | None) -> Floats:
        """Maximise over the coefficients and over the variances in turn."""
        moments = self._standard(statistics)
        variances = self.of_variances.variances if theta is None else self._split(theta)[1]
        divisors = 2 * np.maximum(moments.n / 2 + self.exponent, _LEAST_DIVISOR)
        for _ in range(_MOST_STEPS):
            mean = CoefficientPosterior(self.of_coefficients, moments, variances).mean
            before = variances
            variances = (self.of_variances.squares + residual_squares(moments, mean)) / divisors
            if np.abs(variances / before - 1).max() < _TOLERANCE:
                break
        return self._joined(mean, variances)

    def _estimate_with_prior(self, statistics: GaussianStatistics) -> Floats:
        return self.maximise(statistics, None)

    def log_prior(self, theta: Floats) -> float:
        return super().log_prior(theta) + self.of_coefficients.log_density(self._split(theta)[0])[0]

    def gradient(self, statistics: GaussianStatistics, theta: Floats) -> Floats:
        _, of_prior = self.of_coefficients.log_density(self._split(theta)[0])
        return super().gradient(statistics, theta) + self._by_theta(of_prior)

    def finish(self, statistics: GaussianStatistics, theta: Floats | None) -> Floats:
        # After EM, the prior of the variances is set once more, so the estimate must follow it.
        if theta is None or self.is_provisional:
            return self.maximise(statistics, theta)
        return theta

    def notes(self, statistics: GaussianStatistics, theta: Floats) -> list[str]:
        determined, size = self.of_variances.determined.sum(), self.design.matrix[..., 0].size
        return [
            f"The {self.configurations:,} regressions of {self.regressors.name} are shrunk toward "
            f"the additive one. Their {size:,} coefficients count as about {determined:,.0f}."
        ]

    @property
    def is_provisional(self) -> bool:
        """Whether some rows have the node, but not its whole family."""
        available = self.setup.available
        return bool(available.columns.n[-1] > available.moments.n.sum() * (1 + 1e-9))

    def is_contradicted(self, expected: GaussianStatistics) -> bool:
        if not self.is_provisional or self.setup.expected is None:
            return self.is_provisional
        ratios = self._variance_prior(expected).variances / self.of_variances.variances
        return bool(abs(np.log(ratios).mean()) > SETTLED_VARIANCE)

    # The posterior

    def _given_effects(self, theta: Floats, statistics: GaussianStatistics) -> NormalGammaPosterior:
        """Return a posterior with the spread that is left given the shared effects and each σ.

        The prior of the remainders is then worth σ² / D cases at the parents' centre.
        """
        worth = self._split(theta)[1][:, None] / self.of_coefficients.of_remainders
        squares = np.column_stack([worth[:, 1:] * self.scales[:-1] ** 2, 0 * worth[:, 0]])
        centres = np.tile(self.centres, (self.configurations, 1))
        pseudo = Moments(worth[:, 0], centres, squares[:, None] * np.eye(self.parents + 1))
        return NormalGammaPosterior(self.prior._replace(moments=pseudo), statistics.moments)

    def axes(self, statistics: GaussianStatistics, theta: Floats) -> PooledAxes:
        prior = self.of_coefficients
        inner = RegressionAxes(partial(self._given_effects, theta), statistics, theta)
        root = CoefficientPosterior(prior, self._standard(statistics), self._split(theta)[1]).root
        # A change in an effect shifts the score by D⁻¹ Z, and each configuration moves by that.
        scores = np.moveaxis(prior.matrix / prior.of_remainders[:, None], 2, 0)
        moves = inner.along(self._by_theta(scores)).T
        return PooledAxes(inner, moves @ root, moves[:, self.design.is_contrast])

    def _summary(self, statistics: GaussianStatistics) -> RegressionPosterior:
        return self.corrected or self.axes(statistics, self.maximise(statistics, None)).posterior()

    def widened(self, axes: Axes[GaussianStatistics], covariance: Blocks) -> "PooledEstimator":
        assert isinstance(axes, PooledAxes)
        widened = copy.copy(self)
        widened.corrected = axes.posterior(covariance)
        return widened

    def draws(
        self, statistics: GaussianStatistics, theta: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        """Draw the coefficients from their normal at the estimated variances."""
        axes = self.axes(statistics, self.maximise(statistics, theta))
        return axes.draws(random.standard_normal((count, len(theta))), np.ones(len(theta)), random)

    def draw(
        self, statistics: GaussianStatistics, theta: Floats, random: np.random.Generator
    ) -> Floats:
        """Draw the coefficients given the variances, and then the variances given those."""
        moments, prior = self._standard(statistics), self.of_variances
        posterior = CoefficientPosterior(self.of_coefficients, moments, self._split(theta)[1])
        coefficients = posterior.draw(random)
        squares = prior.squares + residual_squares(moments, coefficients)
        return self._joined(coefficients, squares / random.chisquare(prior.df + moments.n))
