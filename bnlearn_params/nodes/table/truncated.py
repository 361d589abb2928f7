"""Gibbs sampling from a table's Dirichlet posterior, truncated to the region of its constraints.

A move takes two cells i and j of a row, and keeps their sum. Given all other cells, the share
θ_i / (θ_i + θ_j) is Beta(α_i, α_j), and the constraints confine it to an interval. A sweep makes
that move for every pair of states in every row. `tables` has the axes (chain, row, state).
"""

import itertools
import math

import numpy as np

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.nodes.table.region import Region, dominance_slack

_CHAINS = 100
"""The chains that run side by side. Many short ones take fewer calls of NumPy than a long one."""
_WARMUP = 40
"""The sweeps that are discarded."""


def _truncated_beta(a: Floats, b: Floats, low: Floats, high: Floats, uniform: Floats) -> Floats:
    """Turn uniform variates U into draws from Beta(a, b) between `low` and `high`.

    This is inverse transform sampling, F⁻¹(F(low) + U (F(high) − F(low))), as in
    stats.stackexchange.com/questions/274512. The draw is NaN where the interval's mass underflows.
    """
    from scipy.special import betainc, betaincinv

    # F has no digits left near 1, so in the upper tail draw 1 − x from Beta(b, a).
    is_mirrored = low > a / (a + b)
    a, b = np.where(is_mirrored, b, a), np.where(is_mirrored, a, b)
    below = betainc(a, b, np.where(is_mirrored, 1 - high, low))
    above = betainc(a, b, np.where(is_mirrored, 1 - low, high))
    drawn = betaincinv(a, b, below + (above - below) * uniform)
    drawn = np.clip(np.where(is_mirrored, 1 - drawn, drawn), low, high)
    return np.where(above > below, drawn, np.nan)


def _limits(region: Region, tables: Floats, rows: Ints, i: int, j: int) -> tuple[Floats, Floats]:
    """Return how low and how high cell i may go, by (chain, row), if cell j > i makes up for it."""
    # The move shifts the row's cumulative sums from i to j − 1, each by as much as cell i.
    slack = dominance_slack(tables, region.earlier, region.later)[..., i:j].min(axis=2)
    may_fall, may_rise = np.full((2, tables.shape[1], len(tables)), np.inf)
    np.minimum.at(may_fall, region.earlier, slack.T)
    np.minimum.at(may_rise, region.later, slack.T)
    cell = tables[:, rows, i]
    total = cell + tables[:, rows, j]
    low = np.maximum(region.low[rows, i], total - region.high[rows, j])
    high = np.minimum(region.high[rows, i], total - region.low[rows, j])
    return np.maximum(low, cell - may_fall[rows].T), np.minimum(high, cell + may_rise[rows].T)


def sweep(region: Region, alpha: Floats, tables: Floats, random: np.random.Generator) -> Floats:
    """Return the next state of some chains. `alpha` has the axes (row, state)."""
    tables = tables.copy()
    alpha = np.maximum(alpha, 1e-10)
    # A dominance links rows that differ by one step of one parent. Coloured as a chessboard, no
    # two rows of a colour are linked, so they can all move at once.
    colours = np.indices(region.rows.shape).sum(0).ravel() % 2
    for i, j in itertools.combinations(range(alpha.shape[1]), 2):
        for rows in (np.flatnonzero(colours == 0), np.flatnonzero(colours == 1)):
            low, high = _limits(region, tables, rows, i, j)
            cell = tables[:, rows, i]
            total = cell + tables[:, rows, j]
            least, most, share = np.clip([low, high, cell] / np.where(total > 0, total, 1), 0, 1)
            uniform = random.random(low.shape)
            drawn = _truncated_beta(alpha[rows, i], alpha[rows, j], least, most, uniform)
            moved = np.clip(total * np.where(np.isnan(drawn), share, drawn), low, high)
            tables[:, rows, i] = np.where(low < high, moved, cell)
            tables[:, rows, j] = np.where(low < high, total - moved, tables[:, rows, j])
    return tables


def truncated_draws(
    region: Region, alpha: Floats, start: Floats, random: np.random.Generator, count: int
) -> Floats:
    """Return draws with the axes (draw, row, state), from chains that all begin at `start`."""
    tables = np.tile(start, (min(count, _CHAINS), 1, 1))
    for _ in range(_WARMUP):
        tables = sweep(region, alpha, tables, random)
    draws = []
    for _ in range(math.ceil(count / _CHAINS)):
        tables = sweep(region, alpha, tables, random)
        draws.append(tables)
    return np.concatenate(draws)[:count]
