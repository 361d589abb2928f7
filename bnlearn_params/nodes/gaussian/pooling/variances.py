"""The prior that a pooled node's variances share: ν s² / σ_c² ~ χ²(ν).

Its weight ν is learned from how far the configurations' own variances differ, as in Smyth (2004),
"Linear models and empirical Bayes methods for assessing differential expression in microarray
experiments". A sample variance with df degrees of freedom, over s², then has the distribution
F(df, ν). A configuration that lies far out in that distribution takes no part, and keeps its own.
"""

from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.nodes.gaussian.default_prior import LEAST_DF, Residuals

_WEIGHTS = 2.0 ** np.arange(-2, 11, 0.25)
"""The values of ν that are tried."""
_USUAL_WEIGHT = 16.0
"""The prior median of ν, at which the sds differ by about a fifth. 1/√ν is half-Cauchy."""
_FEW, _CAUTIOUS_QUANTILE = 16, 0.1
"""Intervals take ν as known, yet so few configurations hardly determine it. At its posterior
median, an sd that differs from the others by a fifth would be missed half of the time."""
_OUTLIER_LEVEL = 0.01
_STEPS = 30


def common_variance(weights: Floats, rss: Floats, df: Floats) -> Floats:
    """Return the likeliest s² for each ν: the root of Σ (ν + df) RSS / (ν s² + RSS) = Σ df."""
    nu, variance = weights[:, None], np.full(len(weights), rss.sum() / df.sum())
    for _ in range(_STEPS):
        variance *= ((nu + df) * rss / (nu * variance[:, None] + rss)).sum(1) / df.sum()
    return variance


def _weight_and_variance(rss: Floats, df: Floats, quantile: float) -> tuple[float, float]:
    """Return a quantile of the posterior of ν, and the s² that goes with it."""
    from scipy.special import betaln

    variances, nu = common_variance(_WEIGHTS, rss, df), _WEIGHTS[:, None]
    ratios = rss / (nu * variances[:, None])
    terms = df / 2 * np.log(ratios) - (nu + df) / 2 * np.log1p(ratios) - betaln(df / 2, nu / 2)
    logs = terms.sum(1) - np.log(np.cosh(np.log(_WEIGHTS / _USUAL_WEIGHT) / 2))
    shares = np.exp(logs - logs.max())
    cumulative = (shares.cumsum() - shares / 2) / shares.sum()
    weight, variance = (np.interp(quantile, cumulative, np.log(x)) for x in (_WEIGHTS, variances))
    return float(np.exp(weight)), float(np.exp(variance))


class Likeness(NamedTuple):
    """ν, with marks on the configurations that share the prior, and on those that fit exactly."""

    weight: float
    is_alike: Flags
    is_exact: Flags

    @staticmethod
    def of(residuals: Residuals) -> "Likeness":
        """Learn it from least squares in each configuration, which no shrinkage has touched."""
        from scipy.special import fdtr

        rss, df = residuals.rss, residuals.informative_df
        is_exact = (df == 0) & (residuals.df >= LEAST_DF)  # a few cases may tie by chance
        is_alike, tested = ~is_exact, np.flatnonzero(df >= 1)
        while len(tested):
            weight, variance = _weight_and_variance(rss[tested], df[tested], 0.5)
            below = fdtr(df[tested], weight, rss[tested] / df[tested] / variance)
            is_far = 2 * np.minimum(below, 1 - below) * len(tested) < _OUTLIER_LEVEL
            if not is_far.any():
                if len(tested) <= _FEW:
                    weight, _ = _weight_and_variance(rss[tested], df[tested], _CAUTIOUS_QUANTILE)
                return Likeness(weight, is_alike, is_exact)
            is_alike[tested[is_far]], tested = False, tested[~is_far]
        return Likeness(_USUAL_WEIGHT, is_alike, is_exact)

    def prior(self, rss: Floats, df: Floats, of_remainders: float) -> tuple[Floats, Floats]:
        """Return each configuration's prior degrees of freedom and sum of squares.

        `rss` and `df` are what the pooled fit leaves. s² is itself an estimate, so it counts for no
        more than they do. What is still short of `LEAST_DF` is borrowed at the mean variance.

        Where hardly two cases share a configuration, its remainder cannot be told from their noise,
        and would take it all. So what the fit as a whole lacks is at the variance `of_remainders`.
        """
        lacking, alike = max(LEAST_DF - df.sum(), 0), self.is_alike & (df > 0)
        mean_variance = (rss.sum() + lacking * of_remainders) / (df.sum() + lacking)
        weights, variance = np.zeros(len(df)), 0.0
        if (total := df[alike].sum()) >= 1 and rss[alike].any():
            weight = 1 / (1 / self.weight + 1 / total)
            [variance] = common_variance(np.array([weight]), rss[alike], df[alike])
            weights = weight * self.is_alike
        borrowed = np.maximum(LEAST_DF - weights - df * ~self.is_exact, 0)
        return weights + borrowed, weights * variance + borrowed * mean_variance
