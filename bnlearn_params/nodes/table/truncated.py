"""Draws from Dirichlet rows that are confined to a region, by Gibbs sampling."""

import itertools
import math

import numpy as np

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.nodes.table.region import Region

_CHAINS = 100
_WARMUP = 40


def _truncated_beta(
    a: Floats, b: Floats, low: Floats, high: Floats, now: Floats, random: np.random.Generator
) -> Floats:
    """Invert the distribution function from its nearer tail, or stay at `now` on underflow."""
    from scipy.special import betainc, betaincinv

    flips = low > a / (a + b)
    a, b, start, stop = (
        np.where(flips, x, y) for x, y in ((b, a), (a, b), (1 - high, low), (1 - low, high))
    )
    below, above = betainc(a, b, start), betainc(a, b, stop)
    drawn = betaincinv(a, b, below + (above - below) * random.random(low.shape))
    return np.where(above > below, np.clip(np.where(flips, 1 - drawn, drawn), low, high), now)


def _move(
    region: Region,
    alpha: Floats,
    tables: Floats,
    rows: Ints,
    i: int,
    j: int,
    random: np.random.Generator,
) -> None:
    """Draw again how cells i < j share their sum, in rows of which no two are neighbours."""
    room = (tables[:, region.earlier] - tables[:, region.later]).cumsum(2)[..., i:j].min(axis=2)
    may_fall, may_rise = np.full((2, tables.shape[1], len(tables)), np.inf)
    np.minimum.at(may_fall, region.earlier, room.T)
    np.minimum.at(may_rise, region.later, room.T)
    x, total = tables[:, rows, i], tables[:, rows, i] + tables[:, rows, j]
    low = np.maximum(
        np.maximum(region.low[rows, i], total - region.high[rows, j]), x - may_fall[rows].T
    )
    high = np.minimum(
        np.minimum(region.high[rows, i], total - region.low[rows, j]), x + may_rise[rows].T
    )
    scale = np.where(total > 0, total, 1)
    least, most, now = (np.clip(end / scale, 0, 1) for end in (low, high, x))
    drawn = total * _truncated_beta(alpha[rows, i], alpha[rows, j], least, most, now, random)
    tables[:, rows, i] = np.where(low < high, np.clip(drawn, low, high), x)
    tables[:, rows, j] = np.where(low < high, total - tables[:, rows, i], tables[:, rows, j])


def sweep(region: Region, alpha: Floats, tables: Floats, random: np.random.Generator) -> Floats:
    """Return the next state of some chains. `tables` has the axes (chain, row, state)."""
    colours, tables = np.indices(region.rows.shape).sum(0).ravel() % 2, tables.copy()
    for i, j in itertools.combinations(range(alpha.shape[1]), 2):
        for colour in (0, 1):
            _move(
                region,
                np.maximum(alpha, 1e-10),
                tables,
                np.flatnonzero(colours == colour),
                i,
                j,
                random,
            )
    return tables


def truncated_draws(
    region: Region, alpha: Floats, start: Floats, random: np.random.Generator, count: int
) -> Floats:
    """Return draws with the axes (draw, row, state), from chains that all begin at `start`."""
    tables, kept = np.tile(start, (min(count, _CHAINS), 1, 1)), []
    for _ in range(_WARMUP + math.ceil(count / _CHAINS)):
        kept.append(tables := sweep(region, alpha, tables, random))
        if len(kept) > math.ceil(count / _CHAINS):
            kept.pop(0)
    return np.concatenate(kept)[:count]
