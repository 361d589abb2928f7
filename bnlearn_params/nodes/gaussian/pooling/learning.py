"""Empirical Bayes for a pooled node: the variance τ² of each component, and the prior of each σ².

A component's effects have the sum of squares S, and the data determines γ of them. The marginal
likelihood peaks where τ² = S / γ (MacKay 1992, "Bayesian interpolation"), which is restricted
maximum likelihood. Most components have too few effects for that, so those of one *family* share
a prior with the scale T: each T² / τ² is χ²(1). Its long tail lets one interaction stand out from
many that are absent. T is half-Cauchy, so that it is never estimated as zero. The mode of the
logarithms is found by iterating, for a family of m components,

    τ² ← (S + T²) / (γ + 1),        T² ← (m + 1) / (Σ 1/τ² + 2 / (T² + T₀²)).
"""

from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats, summed_by
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.nodes.gaussian.pooling.coefficients import (
    CoefficientPosterior,
    CoefficientPrior,
    residual_squares,
)
from bnlearn_params.nodes.gaussian.pooling.design import WIDE, Design
from bnlearn_params.nodes.gaussian.pooling.variances import Likeness

_WIDE_SD = 10.0
"""The prior sd of an additive effect, in sds of the node or in the largest such effect."""
_FLAT = 1e8
"""The variance under which that largest effect is found."""
_USUAL_SCALE = 0.3
"""T₀, in residual sds."""
_TOLERANCE = 5e-3
_MOST_STEPS = 60


class VariancePrior(NamedTuple):
    """For each configuration: the prior's degrees of freedom and sum of squares, how many of its
    coefficients the data determines, and the posterior mean of its σ²."""

    df: Floats
    squares: Floats
    determined: Floats
    variances: Floats


def coefficient_prior(design: Design, by_component: Floats) -> CoefficientPrior:
    variances = by_component[design.component_of]
    return CoefficientPrior(design.matrix, *np.split(variances, [design.matrix.shape[2]]))


def _variance_step(
    likeness: Likeness, moments: Moments, posterior: CoefficientPosterior, determined: Floats
) -> VariancePrior:
    rss, df = residual_squares(moments, posterior.mean), np.maximum(moments.n - determined, 0)
    prior_df, squares = likeness.prior(rss, df, float(posterior.prior.of_remainders.min()))
    return VariancePrior(prior_df, squares, determined, (squares + rss) / (prior_df + df - 2))


def variance_prior(prior: CoefficientPrior, likeness: Likeness, moments: Moments) -> VariancePrior:
    """Return the prior of the variances, under one of the coefficients that is already learned."""
    variances: Floats = np.ones(len(moments.n))
    for _ in range(_MOST_STEPS):
        posterior = CoefficientPosterior(prior, moments, variances)
        found = _variance_step(likeness, moments, posterior, posterior.determined()[1])
        if _has_settled(variances, found.variances):
            break
        variances = found.variances
    return found


def _has_settled(before: Floats, after: Floats) -> bool:
    return bool(np.abs(np.log(after / before)).max() < _TOLERANCE)


class _Scales:
    """The variance of each component, and T² for each family, as they are being learned."""

    def __init__(self, design: Design, wide: float) -> None:
        self.design, self.is_learned = design, design.families != WIDE
        _, self.family_of = np.unique(design.families[self.is_learned], return_inverse=True)
        # From above, the iteration finds the mode at which a real interaction shows.
        self.variances = np.where(self.is_learned, 1.0, wide)
        self.of_families: Floats = np.ones(self.family_of.max() + 1)

    def step(self, posterior: CoefficientPosterior, determined: Floats, usual: float) -> None:
        """Take a step of the iteration, after one that moves each family as a whole.

        Both have the same fixed point. The components hold each other back, so without the first
        it would take hundreds of steps. It scales T² and every τ² by one factor, which leaves their
        ratios alone. Setting the derivative along that line to zero gives, as MacKay's step does,

            factor = (Σ S / τ² + 1) / (Σ γ + 2 T² / (T² + T₀²)).

        `usual` is T₀².
        """
        squares = np.append(posterior.effects**2, (posterior.remainders**2).sum(0))
        squares, determined = (
            summed_by(self.design.component_of, x)[self.is_learned] for x in (squares, determined)
        )
        own, shared, family = self.variances[self.is_learned], self.of_families, self.family_of
        up = summed_by(family, squares / own) + 1
        down = summed_by(family, determined) + 2 * shared / (shared + usual)
        shared = shared * up / down
        own = (squares + shared[family]) / (determined + 1)
        precisions = summed_by(family, 1 / own) + 2 / (shared + usual)
        self.variances[self.is_learned] = own
        self.of_families = (np.bincount(family) + 1) / precisions


def _wide_variance(design: Design, moments: Moments) -> float:
    """No fixed prior is wide for every design: a year and its square have huge coefficients."""
    flat = coefficient_prior(
        design, np.where(design.families == WIDE, _FLAT / moments.n.sum(), 1e-6)
    )
    posterior = CoefficientPosterior(flat, moments, np.ones(len(moments.n)))
    return float(_WIDE_SD * max(np.abs(posterior.mean).max(), 1)) ** 2


def component_variances(design: Design, likeness: Likeness, moments: Moments) -> Floats:
    """Learn the variances of the components from complete cases, in standard units."""
    seen = moments.n > 0  # the other configurations have no say, and may be many
    own, cases = design._replace(matrix=design.matrix[seen]), moments.within(seen)
    likeness = Likeness(likeness.weight, likeness.is_alike[seen], likeness.is_exact[seen])
    scales = _Scales(own, _wide_variance(own, cases))
    variances: Floats = np.ones(len(cases.n))
    for _ in range(_MOST_STEPS):
        before = np.append(scales.variances, variances)
        posterior = CoefficientPosterior(coefficient_prior(own, scales.variances), cases, variances)
        by_effect, by_configuration = posterior.determined()
        variances = _variance_step(likeness, cases, posterior, by_configuration).variances
        typical = cases.n.sum() / (cases.n / variances).sum()
        scales.step(posterior, by_effect, _USUAL_SCALE**2 * typical)
        if _has_settled(before, np.append(scales.variances, variances)):
            break
    return scales.variances
