"""From a Gaussian node's moments to its parameters.

MLE is least squares, with σ² = RSS / n. The other two methods maximise the likelihood times

    σ^(−2k) · exp(−(rate + the squared errors of the pseudo-observations / 2) / σ²),

which gives the coefficients' posterior mean, and σ² = (posterior rate) / (n/2 + k). They differ
only in k. With f coefficients to learn, and the prior's shape:

    "bayes"   k = shape − 1               the posterior mean of σ²
    "map"     k = shape − 1 + f/2         the joint mode of the coefficients and τ = 1/σ²
"""

import copy
import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import advice, warn
from bnlearn_params.graph.time import First
from bnlearn_params.nodes.axes import Axes, Blocks
from bnlearn_params.nodes.columns import centres_and_scales
from bnlearn_params.nodes.estimator import CollapseError, Estimator, Marginals, Setup
from bnlearn_params.nodes.gaussian import after_em, fit_warnings
from bnlearn_params.nodes.gaussian.axes import RegressionAxes
from bnlearn_params.nodes.gaussian.default_prior import (
    LEAST_DF,
    default_prior,
    proper_prior,
    residuals_of,
    version_2_prior,
)
from bnlearn_params.nodes.gaussian.known import NONE_KNOWN
from bnlearn_params.nodes.gaussian.posterior import NormalGammaPosterior, RegressionPosterior
from bnlearn_params.nodes.gaussian.prior import (
    ConjugatePrior,
    NormalGamma,
    expert_prior,
    given_prior,
)
from bnlearn_params.nodes.gaussian.regression import (
    GaussianStatistics,
    is_exact_fit,
    line_of,
    squared_errors,
    theta_of,
)
from bnlearn_params.nodes.gaussian.regressors import Regressors, TermRegressors
from bnlearn_params.nodes.gaussian.spikes import are_spikes
from bnlearn_params.nodes.imagined import NetworkPrior
from bnlearn_params.nodes.regression_kind import warn_of_aliased_terms

_FAR_ORIGIN = 1e4
"""Past so many sds from zero, rounding an intercept shows in the objective."""
_FIRST_STEPS_A_TERM = 10
_NOISELESS = 1e-3
"""Noise whose sd is below this share of the column's has all but vanished."""
SETTLED_VARIANCE = 0.02
"""A prior that would move no variance by more than this share is not worth more EM."""
_MISLEADING_RATIO = 1.25
"""An old default prior draws a warning if it makes an sd so many times as wide as today's would."""


class GaussianEstimator(Estimator[GaussianStatistics]):
    """Estimates one regression for each configuration of the discrete parents.

    With terms there is one configuration, and the features stand for the continuous parents.

    Attributes
    ----------
    centres, scales
        The mean and sd of each continuous parent's column, and last of the node's.
    parents
        The number of continuous parents.
    exponent
        k in the formula above, for each configuration.
    known
        The entries that are fixed, which only a `PartlyFixedEstimator` has.
    corrected
        In a `widened` copy, the posterior under gaps or a survey's design.
    """

    known = NONE_KNOWN
    corrected: RegressionPosterior | None = None

    def __init__(self, regressors: Regressors, setup: Setup[GaussianStatistics]) -> None:
        self.regressors, self.graph, self.v = regressors, regressors.graph, regressors.v
        self._given_setup = setup
        self.setup = setup = replace(setup, available=regressors.with_units(setup.available))
        cases = setup.available.moments.n
        self.centres, self.scales = centres_and_scales(setup.available.columns)
        self.configurations, self.parents = len(cases), len(self.centres) - 1
        self.is_mle = setup.method == "mle" and not self._has_too_few_first_steps()
        self.has_default_prior = not self.is_mle and self.v not in setup.priors
        self.exponent = np.zeros(self.configurations) if self.is_mle else self.prior.shape - 1
        if setup.method == "map":
            self.exponent += self._exponent_of_coefficients()
        self.always_climbs = bool((np.abs(self.centres) < _FAR_ORIGIN * self.scales).all())
        # The objective has −log σ once for each value, and 2k times for the prior.
        log_sd_terms = setup.available.columns.n[-1] + 2 * self.exponent.sum()
        self.objective_offset = float(log_sd_terms * np.log(self.scales[-1]))

    def _exponent_of_coefficients(self) -> Floats | float:
        """Return what MAP adds to k."""
        return 0.0 if self._is_variance_component(self.setup.expected) else self._coefficients / 2

    def _has_too_few_first_steps(self) -> bool:
        """Whether this is the first step of so few sequences that MLE would leave it no variance.

        It then keeps the default prior. Where a member of the family is hidden, any one
        configuration can settle on a single case, so each needs a good many. But a user's start
        gives a hidden number units that the prior does not know.
        """
        has_units = self.setup.available.columns.n[-1] > 0 or self.setup.start is None
        if not (has_units and isinstance(self.graph.nodes[self.v], First)):
            return False
        if complete := self.setup.available.moments.n.sum():
            return bool(complete <= self.parents + 1)
        return self._has_few_sequences

    @property
    def _has_few_sequences(self) -> bool:
        return self.setup.sequences < _FIRST_STEPS_A_TERM * self.configurations * (self.parents + 1)

    @cached_property
    def prior(self) -> ConjugatePrior:
        """Under MLE this is the default, which serves only for EM's start and for no data."""
        prior, expected, stage = self._first_prior(), self.setup.expected, self.setup.stage
        if self._is_variance_component(expected):
            return after_em.flat_in_sd(prior, self._coefficients, stage)
        if self._clear_classes.any():
            return after_em.for_classes(prior, self._clear_classes, self._coefficients, stage)
        return prior

    @property
    def _coefficients(self) -> int:
        """f in the formula above."""
        return self.parents + 1 - self.known.coefficients

    def _is_variance_component(self, expected: GaussianStatistics | None) -> bool:
        if expected is None or not self.is_provisional:
            return False
        return after_em.is_variance_component(self.setup.available, expected)

    @cached_property
    def _clear_classes(self) -> Flags:
        if self.setup.expected is None or self.setup.method != "bayes" or not self.is_provisional:
            return np.zeros(self.configurations, np.bool_)
        return after_em.clear_classes(self.setup.available, self.setup.expected)

    def _first_prior(self) -> ConjugatePrior:
        if isinstance(given := self.setup.priors.get(self.v), NormalGamma):
            return given_prior(given, self.configurations, self.parents)
        if isinstance(given, NetworkPrior):
            line = line_of(given.parameters(self.graph, self.v), self.parents)
            return expert_prior(line, self.regressors.imagined(given))
        if self.setup.has_version_2_defaults:
            return version_2_prior(self.setup.available)
        return default_prior(self.setup.available, self.setup.expected)

    def _posterior(self, statistics: GaussianStatistics) -> NormalGammaPosterior:
        return NormalGammaPosterior(self.prior, statistics.moments, self.known)

    def _given(self, is_marked: Flags) -> str:
        """Describe the first marked configuration, for a message."""
        return self.regressors.given(int(is_marked.argmax()))

    # The estimate

    def maximise(self, statistics: GaussianStatistics, theta: Floats | None) -> Floats:
        is_empty = statistics.moments.n <= 1e-300
        if not self.is_mle or is_empty.all():
            return self._estimate_with_prior(statistics)
        moments = statistics.moments.with_total_where(is_empty)
        fit = self.known.regress(moments)
        has_collapsed = is_exact_fit(moments, fit, self.scales[-1])
        if self.known.sd is None and has_collapsed.any():
            raise CollapseError(
                f"{self.graph.name(self.v)} has no variance left{self._given(has_collapsed)}: it "
                "is constant, a function of its parents, or has too few cases there. The "
                f"likelihood has no maximum; use {advice('method=bayes', '--method bayes')}."
            )
        return theta_of(fit.intercept, fit.slopes, np.sqrt(fit.rss / moments.n))

    def _estimate_with_prior(self, statistics: GaussianStatistics) -> Floats:
        posterior = self._posterior(statistics)
        divisor = statistics.moments.n / 2 + self.exponent
        # Where too few cases leave no mean or mode, 1 / E τ stands in.
        variance = posterior.rate / np.where(divisor > 0, divisor, posterior.shape)
        return theta_of(posterior.fit.intercept, posterior.fit.slopes, np.sqrt(variance))

    def log_prior(self, theta: Floats) -> float:
        if self.is_mle:
            return 0.0
        line = line_of(theta, self.parents)
        squares = self.prior.rate + squared_errors(self.prior.moments, line) / 2
        return float(-(2 * self.exponent * np.log(line.sd) + squares / line.sd**2).sum())

    def gradient(self, statistics: GaussianStatistics, theta: Floats) -> Floats:
        """With the errors e of cases and pseudo-observations, it is Σ e (1, x) / σ², and for σ

        (Σ e² + 2 rate) / σ³ − (n + 2k) / σ.
        """
        line, moments = line_of(theta, self.parents), statistics.moments
        powers = moments.n + 2 * self.exponent
        rate: Floats | float = 0.0
        if not self.is_mle:
            moments, rate = moments + self.prior.moments, self.prior.rate
        means, scatter = moments.mean[:, :-1], moments.scatter[:, :-1]
        errors = moments.n * (moments.mean[:, -1] - line.intercept - (line.slopes * means).sum(1))
        about_mean = scatter[..., -1] - np.einsum("cij,cj->ci", scatter[..., :-1], line.slopes)
        by_slopes = (about_mean + errors[:, None] * means) / line.sd[:, None] ** 2
        by_sd = ((squared_errors(moments, line) + 2 * rate) / line.sd**2 - powers) / line.sd
        return theta_of(errors / line.sd**2, by_slopes, by_sd)

    # Warnings and notes

    def finish(self, statistics: GaussianStatistics, theta: Floats | None) -> Floats:
        theta = super().finish(statistics, theta)
        if self._clear_classes.any():  # whose prior is not the one that EM ran under
            theta = self.maximise(statistics, theta)
        if self.is_mle:
            moments = statistics.moments
            is_collinear = self.known.regress(moments).is_collinear
            fit_warnings.warn_if_mle_is_not_unique(self.regressors, moments.n > 0, is_collinear)
        elif self.has_default_prior and self.setup.has_version_2_defaults:
            self._warn_if_old_prior_misleads(statistics)
        elif self.has_default_prior:
            self._warn_if_prior_decides(statistics, theta)
        return theta

    def _warn_if_prior_decides(self, statistics: GaussianStatistics, theta: Floats) -> None:
        regressors = self.regressors
        residuals = residuals_of(statistics, self.scales[-1])
        if self.known.sd is None:
            fit_warnings.warn_if_borrowed_variance_is_too_wide(regressors, residuals)
        if self.parents and all(entry is None for entry in self.known):
            line = line_of(theta, self.parents)
            fit_warnings.warn_if_coefficients_are_shrunk(regressors, statistics, residuals, line)
            fit_warnings.warn_if_function_of_parents(regressors, statistics, residuals)
            has_cases = statistics.moments.n.any() and isinstance(regressors, TermRegressors)
            if has_cases and residuals.is_collinear.any():
                warn_of_aliased_terms(regressors.name)

    def _warn_if_old_prior_misleads(self, statistics: GaussianStatistics) -> None:
        current = replace(self._given_setup, has_version_2_defaults=False, expected=statistics)
        ratios = self._variance_ratios(statistics, current)
        worst = int(ratios.argmax())
        if ratios[worst] > _MISLEADING_RATIO**2:
            warn(
                "This model keeps the default prior that it was saved with, which makes the sd of "
                f"{self.graph.name(self.v)}{self.graph.given(self.v, worst)} "
                f"{math.sqrt(ratios[worst]):.2g} times too wide. Fit it again on all rows."
            )

    def notes(self, statistics: GaussianStatistics, theta: Floats) -> list[str]:
        """Name the configurations that have cases, but whose sd is largely a guess."""
        if not self.is_provisional or isinstance(self.graph.nodes[self.v], First):
            return []
        df = residuals_of(statistics, self.scales[-1]).informative_df
        is_guess = self._borrows_variance & (df < LEAST_DF) & (statistics.moments.n > 0)
        if not is_guess.any():
            return []
        others = np.count_nonzero(is_guess) - 1
        more = f" and in {others:,} more configurations" if others else ""
        return [
            f"The sd of {self.graph.name(self.v)}{self._given(is_guess)}{more} rests on the prior, "
            "as the cases are too few or too alike to show it. If you know it better, give "
            "priors.NormalGamma."
        ]

    # Correcting the default prior's guess after EM

    @cached_property
    def _borrows_variance(self) -> Flags:
        """The configurations whose complete cases are too few to give a variance on their own."""
        is_guessed = self.has_default_prior and self.known.sd is None
        if not is_guessed or self.setup.has_version_2_defaults:
            return np.zeros(self.configurations, np.bool_)
        return residuals_of(self.setup.available, self.scales[-1]).informative_df < LEAST_DF

    @property
    def is_provisional(self) -> bool:
        return bool(self._borrows_variance.any())

    def is_contradicted(self, expected: GaussianStatistics) -> bool:
        if not self.is_provisional:
            return False
        if self._is_variance_component(expected):
            return not self._is_variance_component(self.setup.expected)
        # Cases that EM has made up around few values, as over skipped steps, only repeat the
        # variance that they were made with. So the guess is weighed against the values alone.
        values, cases = self._given_setup.available.columns.n[-1], expected.moments.n.sum()
        informative = expected * (values / cases) if 0 < values < cases / 2 else expected
        ratios = self._variance_ratios(informative, replace(self._given_setup, expected=expected))
        return bool(ratios.max() > 1 + SETTLED_VARIANCE)

    def _variance_ratios(
        self, statistics: GaussianStatistics, other: Setup[GaussianStatistics]
    ) -> Floats:
        """Return each variance as estimated here, over its estimate under an `other` setup."""
        ours = self.maximise(statistics, None)
        theirs = type(self)(self.regressors, other).maximise(statistics, None)
        return (line_of(ours, self.parents).sd / line_of(theirs, self.parents).sd) ** 2

    # Steering EM

    @property
    def is_blind(self) -> bool:
        return not self.setup.available.moments.n.any()

    def is_spurious(self, statistics: GaussianStatistics, theta: Floats) -> bool:
        """A prior keeps a variance from vanishing, and so do a few complete cases."""
        if not self.is_mle:
            return False
        available, sds = self.setup.available, line_of(theta, self.parents).sd
        is_spike = are_spikes(statistics.moments.n, sds, self.parents)
        # A hidden chain's lone first step has no variance, so its reading is a spike if the noise
        # vanishes too.
        *are_parents_observed, is_observed = available.columns.n > 0
        if is_observed and not all(are_parents_observed) and self._has_few_sequences:
            is_spike |= sds < _NOISELESS * self.scales[-1]
        return bool((is_spike & (available.moments.n <= self.parents + 1)).any())

    def start(self, random: np.random.Generator, is_noisy: bool) -> Floats:
        if not (is_noisy or self.is_blind):
            return self._estimate_with_prior(self.setup.available)
        # In standard units: scattered means to tell the configurations apart, mild slopes, and
        # the sd of the whole column, so that every configuration can claim any case.
        point = random.standard_normal((self.configurations, self.parents + 2))
        point[:, 0] *= 0.7 if self.configurations > 1 else 0
        point[:, 1:-1] *= 0.5
        point[:, -1] = 0
        return self.from_free(point.ravel())

    def to_free(self, theta: Floats) -> Floats:
        """Return the intercept, the slopes and log sd, as if every column were standardised."""
        intercept, slopes, sd = line_of(theta, self.parents)
        unit = self.scales[-1]
        at_centre = intercept + slopes @ self.centres[:-1] - self.centres[-1]
        return theta_of(at_centre / unit, slopes * self.scales[:-1] / unit, np.log(sd / unit))

    def from_free(self, point: Floats) -> Floats:
        at_centre, slopes, log_sd = line_of(point, self.parents)
        unit = self.scales[-1]
        slopes = slopes * unit / self.scales[:-1]
        intercept = at_centre * unit + self.centres[-1] - slopes @ self.centres[:-1]
        return theta_of(intercept, slopes, unit * np.exp(np.clip(log_sd, -40, 40)))

    def free_gradient(self, statistics: GaussianStatistics, theta: Floats) -> Floats:
        """Apply the chain rule through `from_free`."""
        by_intercept, by_slopes, by_sd = line_of(self.gradient(statistics, theta), self.parents)
        unit, sd = self.scales[-1], line_of(theta, self.parents).sd
        by_slopes = (by_slopes - by_intercept[:, None] * self.centres[:-1]) / self.scales[:-1]
        return theta_of(by_intercept * unit, by_slopes * unit, by_sd * sd)

    # The posterior

    def draws(
        self, statistics: GaussianStatistics, theta: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        return self._posterior(statistics).draws(random, count)

    def axes(self, statistics: GaussianStatistics, theta: Floats) -> Axes[GaussianStatistics]:
        return RegressionAxes(self._posterior, statistics, theta)

    def widened(self, axes: Axes[GaussianStatistics], covariance: Blocks) -> "GaussianEstimator":
        assert isinstance(axes, RegressionAxes)
        widened = copy.copy(self)
        widened.corrected = axes.widened(covariance)
        return widened

    def marginals(self, statistics: GaussianStatistics, theta: Floats) -> Marginals:
        return self._summary(statistics).marginals()

    def _summary(self, statistics: GaussianStatistics) -> RegressionPosterior:
        """Return the posterior of each configuration on its own."""
        return self.corrected or self._posterior(statistics)

    def predictive(
        self, statistics: GaussianStatistics, rows: Rows, v: int
    ) -> tuple[Floats, Floats]:
        """Return the scale and degrees of freedom of Student's t, in rows that have all parents."""
        return self._summary(statistics).predictive(*self.regressors.points(rows, v))

    def log_evidence(self, statistics: GaussianStatistics) -> float:
        prior = (
            self.prior
            if self.v in self.setup.priors
            else proper_prior(self.regressors.with_units(statistics))
        )
        return NormalGammaPosterior(prior, statistics.moments).log_evidence()
