"""Giving a sampler's draws the uncertainty that the rows of a learned prior share.

The sampler holds the prior's pseudo-counts at their estimate. Each row's draws are then right on
their own, but the rows are drawn apart, so that an average over many of them looks certain. Here
each row's draws are put in another order. Their normal scores z become

    √(1 − the row's shared share of its variance) · z + L f,

where f are the shared factors and L their loadings (`model/covariance.py`), and the draws are
sorted to match. That changes no row's own distribution.
"""

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.model.covariance import own_shares
from bnlearn_params.model.estimators import Estimators
from bnlearn_params.nodes.table.axes import RowAxes, in_rank_order
from bnlearn_params.nodes.table.layout import RowLayout


def with_shared_trends(
    estimators: Estimators, thetas: Floats, cases: float, random: np.random.Generator
) -> Floats:
    """Return the draws, whose last axis is θ, reordered within each table that has a learned prior.

    Reordering loosens a row's ties to other rows. So a table is left alone if constraints tie it,
    or if gaps do, as they have cost it over half of all the `cases`.
    """
    tables, estimator = estimators.assembly.tables, estimators.of_tables
    constrained = {tables.graph.position(c.node) for c in estimators.config.constraints}
    result = thetas.reshape(-1, thetas.shape[-1]).copy()
    for v, by_factor in tables.shared_uncertainty(estimator.setup).items():
        draws = result[:, tables.part(v)]
        totals = _totals(draws.reshape(len(draws), *by_factor.shape[:2]))
        if constrained.isdisjoint([v, tables.graph.sources[v]]) and totals.sum() >= cases / 2:
            draws[:] = _reordered(draws, by_factor, totals, random)
    return result.reshape(thetas.shape)


def _totals(draws: Floats) -> Floats:
    """Return what each row is worth: the total of the Dirichlet with the variance of its draws."""
    mean, variances = draws.mean(0), np.maximum(draws.var(0).sum(1), 1e-300)
    return np.asarray(np.maximum((mean * (1 - mean)).sum(1) / variances - 1, 0.01))


def _reordered(
    draws: Floats, by_factor: Floats, by_row: Floats, random: np.random.Generator
) -> Floats:
    """`draws` has the axes (draw, cell), and the moves of α `by_factor` (row, state, factor)."""
    from scipy.special import ndtri

    rows, states, factors = by_factor.shape
    layout, mean = RowLayout(np.full(rows, states)), draws.mean(0)
    totals = layout.spread(by_row)
    axes = RowAxes(layout, np.asarray, totals * mean, mean)
    loadings = axes.loadings(slice(0, layout.size), by_factor, totals)

    log_odds = axes.log_odds(draws)
    scores = ndtri((np.arange(len(draws)) + 0.5) / len(draws))
    own = in_rank_order(np.broadcast_to(scores[:, None], log_odds.shape), log_odds)
    shared = random.standard_normal((len(draws), factors)) @ loadings.reshape(-1, factors).T
    kept = np.sqrt(own_shares(loadings, np.ones(layout.size), axes.is_free))
    return axes.from_log_odds(
        in_rank_order(log_odds, own * kept[axes.is_free] + shared[:, axes.is_free])
    )
