"""Warnings for where a Gaussian node's cases do not decide its estimate.

Each names just one configuration of the discrete parents, though more may be affected.
"""

import numpy as np

from bnlearn_params.arrays import Flags
from bnlearn_params.engines.density import LinearGaussian
from bnlearn_params.errors import advice, warn
from bnlearn_params.nodes.gaussian.default_prior import LEAST_DF, Residuals, pooled_variance
from bnlearn_params.nodes.gaussian.regression import GaussianStatistics, squared_errors
from bnlearn_params.nodes.gaussian.regressors import Regressors

_MOST_SHRINKAGE = 2.0
"""How far the prior may move the coefficients, in standard errors of least squares."""
_SIGNIFICANCE_LEVEL = 0.01


def warn_if_mle_is_not_unique(
    regressors: Regressors, has_cases: Flags, is_collinear: Flags
) -> None:
    name = regressors.name
    if not has_cases.all():
        given = regressors.given(int(has_cases.argmin()))
        warn(f"{name} has no cases{given}, so it takes the regression of all rows there.")
    if (is_open := is_collinear & has_cases).any():
        warn(
            f"The {regressors.noun} of {name} are constant or collinear"
            f"{regressors.given(int(is_open.argmax()))}. The least slopes that fit were taken."
        )


def warn_if_coefficients_are_shrunk(
    regressors: Regressors,
    statistics: GaussianStatistics,
    residuals: Residuals,
    line: LinearGaussian,
) -> None:
    """Warn where the fitted `line` is far from least squares.

    A line that is z standard errors away has a squared error of RSS + z² s², with s² = RSS / ν.
    """
    excess = squared_errors(statistics.moments, line) - residuals.rss
    df = residuals.informative_df
    is_shrunk = (df >= LEAST_DF) & (excess * df > _MOST_SHRINKAGE**2 * residuals.rss)
    if is_shrunk.any():
        given = regressors.given(int(is_shrunk.argmax()))
        warn(
            f"The default prior holds the coefficients of {regressors.name}{given} far from least "
            "squares, as its parents vary too little there, or too much alike. Centre a column "
            "before you square or multiply it, leave out a parent, or use "
            f"{advice('method=mle', '--method mle')}."
        )


def warn_if_function_of_parents(
    regressors: Regressors, statistics: GaussianStatistics, residuals: Residuals
) -> None:
    """Warn where many cases vary, and yet leave no residual that can be told from rounding."""
    moments = statistics.moments
    least_sd = 1e3 * np.spacing(moments.mean[:, -1])  # more than the last three digits must vary
    varies = moments.scatter[:, -1, -1] > moments.n * least_sd**2
    is_exact = varies & (residuals.df >= LEAST_DF) & (residuals.informative_df == 0)
    if is_exact.any():
        given = regressors.given(int(is_exact.argmax()))
        warn(
            f"{regressors.name}{given} is a linear function of its "
            "parents to about seven digits, so its sd is only the prior's guess. If the column was "
            "computed from them, leave it out; or else give priors.NormalGamma."
        )


def warn_if_borrowed_variance_is_too_wide(regressors: Regressors, residuals: Residuals) -> None:
    """Warn where a few cases lie too close together to have the pooled variance s² that they get.

    This tests RSS / s² against the lower tail of χ²(ν), with Bonferroni's correction.
    """
    df = residuals.informative_df
    scarce = np.flatnonzero((df >= 1) & (df < LEAST_DF))
    if not len(scarce):
        return
    from scipy.special import chdtr

    p_values = chdtr(df[scarce], residuals.rss[scarce] / pooled_variance(residuals, fallback=0))
    if p_values.min() * len(scarce) < _SIGNIFICANCE_LEVEL:
        given = regressors.given(int(scarce[p_values.argmin()]))
        warn(
            f"{regressors.name}{given} has too few cases "
            "for an sd of its own, and borrows one from the other configurations. Its cases lie "
            "much closer together, so that sd may be far too large. If so, give priors.NormalGamma."
        )
