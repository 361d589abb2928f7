"""The posterior of a Gaussian node: Bayesian linear regression with a conjugate prior.

Pool the prior's pseudo-observations with the n cases, and fit least squares to them all. Let m be
their total weight, (x̄, ȳ) their mean and Sxx the parents' scatter. Then

    τ = 1/σ²              ~ Gamma(shape₀ + n/2, rate₀ + RSS/2)
    slopes | τ            ~ Normal(least squares, Sxx⁻¹ / τ)
    the mean at x̄ | τ     ~ Normal(ȳ, 1 / (m τ)), independently of the slopes.

Where the intercept is known (`known.py`), m is infinite and (x̄, ȳ) is (0, intercept). Known slopes
have 0 in place of Sxx⁻¹.

Configurations of the discrete parents are independent, and are the first axis of every array.
"""

import math
from dataclasses import dataclass

import numpy as np

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.nodes.estimator import Marginals
from bnlearn_params.nodes.freedom import Freedom, tails
from bnlearn_params.nodes.gaussian.known import NONE_KNOWN, Known
from bnlearn_params.nodes.gaussian.prior import ConjugatePrior
from bnlearn_params.nodes.gaussian.regression import Regression, theta_of


@dataclass
class RegressionPosterior:
    """The distribution above. `weight` is m, and `mean` is (x̄, ȳ).

    A `known_sd` takes the place of the gamma, and makes each of Student's t a normal.
    """

    weight: Floats
    mean: Floats
    fit: Regression
    shape: Floats
    rate: Floats
    known_sd: Floats | None = None

    @property
    def _student(self) -> tuple[Floats, Floats]:
        """The squared scale and the degrees of freedom of σ times a standard normal."""
        if self.known_sd is None:
            return self.rate / self.shape, 2 * self.shape
        return self.known_sd**2, np.full(len(self.shape), np.inf)

    def _leverage(self, at: Ints, x: Floats) -> Floats:
        """Return h = 1/m + (x − x̄)ᵀ Sxx⁻¹ (x − x̄). The node's mean at x has the variance h σ².

        `x` has the axes (point, parent), and `at` is each point's configuration.
        """
        centred = x - self.mean[at, :-1]
        if len(self.weight) == 1:  # with many terms, a matrix for each point would be too much
            whitened = centred @ self.fit.whitening[0]
        else:
            whitened = np.einsum("rij,ri->rj", self.fit.whitening[at], centred)
        leverage: Floats = 1 / self.weight[at] + (whitened**2).sum(1)
        return leverage

    def predictive(self, at: Ints, x: Floats) -> tuple[Floats, Floats]:
        """Return the scale and the degrees of freedom of Student's t for a new case at each x."""
        squared_scale, df = self._student
        return np.sqrt(squared_scale[at] * (1 + self._leverage(at, x))), df[at]

    def draws(self, random: np.random.Generator, count: int) -> Floats:
        """Draw σ, and then the coefficients given σ. Axes: (draw, parameter)."""
        mean = self.mean
        if self.known_sd is None:
            gammas = random.standard_gamma(self.shape, (count, len(mean)))
            sd = np.sqrt(self.rate / np.maximum(gammas, 1e-200))  # a tiny shape can draw exactly 0
        else:
            sd = np.tile(self.known_sd, (count, 1))
        noise = random.standard_normal((count, *mean.shape)) * sd[..., None]
        slopes = self.fit.slopes + np.einsum("cij,dcj->dci", self.fit.whitening, noise[..., 1:])
        at_centre = mean[:, -1] + noise[..., 0] / np.sqrt(self.weight)
        return theta_of(at_centre - (slopes * mean[:, :-1]).sum(-1), slopes, sd)

    def _moments_of_sd(self) -> tuple[Floats, Floats, Floats]:
        """Return E σ², E σ and the sd of σ.

        E σ² = rate / (shape − 1) and E σ = √rate · Γ(shape − ½) / Γ(shape), or else ∞.
        """
        from scipy.special import poch

        if self.known_sd is not None:
            return self.known_sd**2, self.known_sd, np.zeros(len(self.known_sd))
        shape, rate = self.shape, self.rate
        with np.errstate(divide="ignore", invalid="ignore"):
            mean_variance = rate / np.maximum(shape - 1, 0)
            mean_sd = np.where(shape > 0.5, np.sqrt(rate) * poch(shape, -0.5), np.inf)
            sd_of_sd = np.where(shape > 1, np.sqrt(mean_variance - mean_sd**2), np.inf)
        return mean_variance, mean_sd, sd_of_sd

    def marginals(self) -> Marginals:
        """Each coefficient is Student's t with 2 · shape degrees of freedom; 1/σ² is a gamma."""
        from scipy.special import gammainccinv, stdtrit

        fit, (squared_scale, df) = self.fit, self._student
        coefficients = np.column_stack([fit.intercept, fit.slopes])
        # Each coefficient's sd where σ = 1. The intercept is the node's mean at x = 0.
        at_zero = self._leverage(np.arange(len(df)), np.zeros_like(fit.slopes))
        unit_sds = np.sqrt(np.column_stack([at_zero, (fit.whitening**2).sum(2)]))
        mean_variance, mean_sd, sd_of_sd = self._moments_of_sd()
        sds = unit_sds * np.where(unit_sds > 0, np.sqrt(mean_variance)[:, None], 0)
        std = np.column_stack([sds, sd_of_sd])

        def quantile(levels: Floats) -> Floats:
            t = stdtrit(df[:, None], levels[:, :-1]) * np.sqrt(squared_scale)[:, None]
            if (sd := self.known_sd) is None:  # a high σ is a low τ
                sd = np.sqrt(self.rate / gammainccinv(self.shape, levels[:, -1]))
            return np.column_stack([coefficients + unit_sds * t, sd]).ravel()

        def bounds(level: float, freedom: Freedom) -> Floats:
            each = np.broadcast_to(tails(level, freedom), std.size).reshape(std.shape)
            return np.array([quantile(each), quantile(1 - each)])

        means = np.column_stack([coefficients, mean_sd]).ravel()
        scales = np.column_stack([unit_sds * np.sqrt(squared_scale)[:, None], sd_of_sd])
        return Marginals(means, std.ravel(), bounds, scales.ravel())


class NormalGammaPosterior(RegressionPosterior):
    """A prior updated by the moments of some `cases`. `moments` has both together."""

    def __init__(self, prior: ConjugatePrior, cases: Moments, known: Known = NONE_KNOWN) -> None:
        self.prior, self.cases, self.known = prior, cases, known
        self.moments = moments = cases + prior.moments
        fit, pivot = known.regress(moments), known.about_pivot(moments).mean
        weight = moments.n if known.intercept is None else np.full(len(moments.n), np.inf)
        shape, rate = prior.shape + cases.n / 2, prior.rate + fit.rss / 2
        super().__init__(weight, pivot, fit, shape, rate, known.sd)

    def log_evidence(self) -> float:
        """Return the log marginal likelihood: Σ log Z(posterior) − log Z(prior) − n/2 · log 2π."""
        terms = _log_normaliser(self.moments, self.shape, self.rate) - _log_normaliser(*self.prior)
        return float((terms - self.cases.n / 2 * math.log(math.tau)).sum())


def _log_normaliser(moments: Moments, shape: Floats, rate: Floats) -> Floats:
    """Return log Z, where Z = Γ(shape) / (rate^shape · √det XᵀX) and det XᵀX = m · det Sxx."""
    from scipy.special import gammaln

    log_determinant = np.log(moments.n) + np.linalg.slogdet(moments.scatter[:, :-1, :-1])[1]
    return np.asarray(gammaln(shape) - shape * np.log(rate) - log_determinant / 2)
