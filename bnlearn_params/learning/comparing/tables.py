"""Comparing a plain table, and testing the counts behind the new one against the old.

Each state of a row gets a two-sided test of its count x among the row's n cases:

- Against numbers p that are simply stated, it is the exact binomial test, twice the smaller of
  P(X ≥ x) and P(X ≤ x). Those tails are incomplete beta functions, so counts may be fractions.
- Against an estimate from N earlier cases, it is the G test of the 2 × 2 table, with Yates's
  correction, which brings it close to Fisher's exact test.

Both keep their level for rare states, where χ² on the whole row would not.
"""

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.learning.comparing.rows import (
    Pair,
    RowChanges,
    conditions,
    most_moved,
    smallest_of,
)
from bnlearn_params.learning.expert import Expert
from bnlearn_params.markup import LEAST_CASES
from bnlearn_params.model.fitted import Fit, FittedNetwork, experience_of

_ROUNDING = 1e-9


def compare_table(pair: Pair, v: int) -> RowChanges:
    """Node v is a plain table in the new model, and may be of any discrete kind in the old."""
    graph, ours, theirs = pair.new.graph, pair.new.mean, pair.old.mean
    width = graph.cards[v]
    new = ours.assembly.table(ours.theta, v).reshape(-1, width)
    old = _aligned(pair, v, theirs.assembly.table(theirs.theta, pair.alignment.node(v)))
    cases = p_values = np.full(len(new), np.nan)
    if fit := pair.new.fit:
        counts = _counts(fit, v).reshape(new.shape)
        cases = counts.sum(axis=1)
        p_values = _p_values(pair, v, _own_counts(pair, v, counts) * _worth(fit, v, cases), old)
    labels, distances = list(graph.states(v).labels), np.abs(new - old).sum(axis=1) / 2
    chosen = most_moved(new - old)
    return RowChanges(conditions(graph, v), cases, distances, labels, old, new, chosen, p_values)


def _aligned(pair: Pair, v: int, table: Floats) -> Floats:
    return pair.alignment.table(table, v).reshape(-1, pair.new.graph.cards[v])


def _counts(fit: Fit, v: int) -> Floats:
    return fit.joint.assembly.tables.counts(fit.sufficient.statistics.of_tables, v)


def _own_counts(pair: Pair, v: int, counts: Floats) -> Floats:
    """Take off the old model's counts, if the new one is an update that has them among its own."""
    old, new, u = pair.old.fit, pair.new.fit, pair.alignment.node(v)
    if not (old and new and old.joint.assembly.is_table(u) and _may_follow(old, new)):
        return counts
    earlier = _aligned(pair, v, _counts(old, u)) * new.history.decay / old.history.decay
    if (earlier > counts * (1 + _ROUNDING) + _ROUNDING).any():
        return counts
    return np.maximum(counts - earlier, 0)


def _may_follow(old: Fit, new: Fit) -> bool:
    """Whether `new` may be an update of `old`. Of a file's experience, the history is not known."""
    prior, first_rows = new.config.prior, old.history.first_rows or old.sufficient.rows
    is_from_file = isinstance(prior, Expert) and prior.ess == 0
    return old.history.decay > 0 and (is_from_file or new.history.first_rows == first_rows)


def _worth(fit: Fit, v: int, cases: Floats) -> Floats:
    """Return what a case of each row is worth, where gaps or a survey make that less than 1."""
    if v in fit.config.fixed or not fit.has_intervals or not fit.information():
        return np.ones((len(cases), 1))
    lost = fit.uncertainty.overstated_cases(v) / np.where(cases > 0, cases, 1)
    return np.clip(1 - lost, 0, 1)[:, None]


def _p_values(pair: Pair, v: int, counts: Floats, old: Floats) -> Floats:
    """Return a p-value for each row that has cases. Arrays have the axes (row, state)."""
    p_values = np.full(len(old), np.nan)
    n = counts.sum(axis=1, keepdims=True)
    earlier = _earlier_cases(pair, v)
    rows = (n[:, 0] >= LEAST_CASES) & (earlier > 0)
    x, n, p, earlier = counts[rows], n[rows], old[rows], earlier[rows, None]
    is_stated = np.isinf(earlier)
    two_samples = _g_test(x, n, p, np.where(is_stated, 1, earlier))
    each = np.where(is_stated, _binomial_test(x, n, p), two_samples)
    p_values[rows] = smallest_of(each, 1 if old.shape[1] == 2 else old.shape[1])
    return p_values


def _earlier_cases(pair: Pair, v: int) -> Floats:
    """Return N for each row: the cases that the old numbers are worth, or inf if stated."""
    graph, u, fit = pair.old.graph, pair.alignment.node(v), pair.old.fit
    shape = graph.shape(graph.parents[u])
    cases = np.full(shape, np.inf)
    if pair.is_old_uncertain and u not in pair.old.fixed:
        experience = experience_of(FittedNetwork(fit), u) if fit else None
        cases = _worth_of_draws(pair, u) if experience is None else experience
        cases = np.where(cases > 0, cases, np.inf)  # a file's row with no experience is stated
    return pair.alignment.by_row(cases.reshape(shape), v).ravel()


def _worth_of_draws(pair: Pair, u: int) -> Floats:
    """Return the N of the Dirichlet that has the draws' spread: Σ Var p = Σ p (1 − p) / (N + 1)."""
    assembly, width = pair.old.mean.assembly, pair.old.graph.cards[u]
    total, squares = np.zeros(1), np.zeros(1)
    for theta in pair.old_draws:
        table = assembly.table(theta, u).reshape(-1, width)
        total, squares = total + table, squares + table**2
    mean = total / len(pair.old_draws)
    variance = np.maximum(squares / len(pair.old_draws) - mean**2, 0).sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        cases: Floats = (mean * (1 - mean)).sum(axis=1) / variance - 1
    return np.nan_to_num(cases, nan=0, posinf=0)


def _binomial_test(x: Floats, n: Floats, p: Floats) -> Floats:
    from scipy.special import betainc

    # EM and priors leave a fraction of a case in a cell, which is no sighting of that state.
    others, p = np.maximum(n - x, 0), p.clip(0, 1)
    at_least = np.where(x >= LEAST_CASES, betainc(np.maximum(x, LEAST_CASES), others + 1, p), 1)
    at_most = betainc(np.maximum(others, LEAST_CASES), x + 1, 1 - p)
    return np.asarray(2 * np.minimum(at_least, np.where(others >= LEAST_CASES, at_most, 1)))


def _g_test(x: Floats, n: Floats, p: Floats, earlier: Floats) -> Floats:
    from scipy.special import chdtrc, rel_entr

    pooled = ((x + earlier * p) / (n + earlier)).clip(0, 1)
    expected = np.array([n * pooled, n * (1 - pooled), earlier * pooled, earlier * (1 - pooled)])
    excess = x - n * pooled
    excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    observed = expected + np.array([excess, -excess, -excess, excess])
    return np.asarray(chdtrc(1, np.maximum(2 * rel_entr(observed.clip(0), expected).sum(0), 0)))
