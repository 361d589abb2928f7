"""The normal posterior of a pooled node's coefficients, given all variances.

With g ~ Normal(0, G) and d_c ~ Normal(0, D), both diagonal, these are Henderson's mixed-model
equations. Configuration c has the information A_c = XᵀX / σ_c² and the score h_c = Xᵀy / σ_c².
Each d_c is eliminated on its own, through K_c = (A_c + D⁻¹)⁻¹, which leaves for g

    precision = G⁻¹ + Σ Z_cᵀ D⁻¹ K_c A_c Z_c,        precision · ĝ = Σ Z_cᵀ D⁻¹ K_c h_c,

and then d̂_c = K_c (h_c − A_c Z_c ĝ). Arrays have the axes (configuration, coefficient, effect), or
the first of those. Everything is in standard units.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.engines.density import LinearGaussian
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.nodes.gaussian.regression import squared_errors


def standardised(moments: Moments, centres: Floats, scales: Floats) -> Moments:
    mean = np.where(moments.n[:, None] > 0, (moments.mean - centres) / scales, 0)
    return Moments(moments.n, mean, moments.scatter / np.outer(scales, scales))


def residual_squares(moments: Moments, coefficients: Floats) -> Floats:
    line = LinearGaussian(coefficients[:, 0], coefficients[:, 1:], np.ones(len(coefficients)))
    return np.maximum(squared_errors(moments, line), 0)


def _flat(array: Floats) -> Floats:
    """Merge the axes of the configuration and the coefficient."""
    return array.reshape(-1, *array.shape[2:])


@dataclass(frozen=True)
class CoefficientPrior:
    """Z, and the diagonals of G and D."""

    matrix: Floats
    of_effects: Floats
    of_remainders: Floats

    def within(self, is_kept: Flags) -> "CoefficientPrior":
        return replace(self, matrix=self.matrix[is_kept])

    @cached_property
    def _projection(self) -> Floats:
        """The map from flat coefficients b to the effects that are likeliest given them."""
        weighted = _flat(self.matrix / self.of_remainders[:, None]).T
        precision = weighted @ _flat(self.matrix) + np.diag(1 / self.of_effects)
        return np.linalg.solve(precision, weighted)

    def log_density(self, coefficients: Floats) -> tuple[float, Floats]:
        """Return log p(b) up to a constant, with g integrated out, and its gradient."""
        effects = self._projection @ coefficients.ravel()
        remainders = coefficients - self.matrix @ effects
        squares = (remainders**2 / self.of_remainders).sum() + (effects**2 / self.of_effects).sum()
        return -float(squares) / 2, -remainders / self.of_remainders


class CoefficientPosterior:
    """The posterior above, for cases with these `moments` and the `variances` σ_c².

    Attributes
    ----------
    effects, remainders, mean
        ĝ, d̂ and Z ĝ + d̂.
    root
        R with R Rᵀ = Cov(g).
    """

    def __init__(self, prior: CoefficientPrior, moments: Moments, variances: Floats) -> None:
        self.prior, width = prior, moments.mean.shape[1]
        # The products of (1, x, y) with each other, of which all but the last row is (A, h).
        means = np.column_stack([np.ones(len(moments.n)), moments.mean])
        products = moments.n[:, None, None] * means[:, :, None] * means[:, None]
        products[:, 1:, 1:] += moments.scatter
        products /= variances[:, None, None]
        self.information, score = products[:, :width, :width], products[:, :width, width:]

        self.own_covariance = np.linalg.inv(self.information + np.diag(1 / prior.of_remainders))
        self.gain = self.own_covariance @ self.information
        alone = (self.own_covariance @ score)[..., 0]
        weighted = _flat(prior.matrix / prior.of_remainders[:, None]).T
        precision = weighted @ _flat(self.gain @ prior.matrix) + np.diag(1 / prior.of_effects)
        self.root = np.linalg.inv(np.linalg.cholesky((precision + precision.T) / 2)).T
        self.effects = self.root @ (self.root.T @ (weighted @ alone.ravel()))
        shared = prior.matrix @ self.effects
        self.remainders = alone - (self.gain @ shared[..., None])[..., 0]
        self.mean = shared + self.remainders

    def determined(self) -> tuple[Floats, Floats]:
        """Return how many parameters the data determines: by effect and remainder, and by
        configuration.

        The first is MacKay's γ = 1 − posterior variance / prior variance, where the remainders of
        one coefficient are summed. The second is the trace of the hat matrix, tr(A_c Cov(b_c)).
        """
        prior = self.prior
        shared = (_flat(prior.matrix) @ self.root).reshape(prior.matrix.shape)
        taken_up = self.gain @ shared  # the part of a change in Z g that d makes up for
        of_effects = 1 - (self.root**2).sum(1) / prior.of_effects
        of_remainders = (
            np.einsum("cjj->j", self.gain) - (taken_up**2).sum((0, 2)) / prior.of_remainders
        )
        left = shared - taken_up
        covariance = self.own_covariance + left @ left.swapaxes(1, 2)
        by_configuration = (self.information * covariance).sum((1, 2))
        return np.maximum(np.append(of_effects, of_remainders), 0), by_configuration

    def draw(self, random: np.random.Generator) -> Floats:
        """Draw g, and then each d_c given it."""
        shared = self.prior.matrix @ (self.root @ random.standard_normal(len(self.root)))
        noise = random.standard_normal((*self.mean.shape, 1))
        own = np.linalg.cholesky(self.own_covariance) @ noise - self.gain @ shared[..., None]
        return np.asarray(self.mean + shared + own[..., 0])
