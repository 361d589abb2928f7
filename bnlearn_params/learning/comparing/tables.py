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
from bnlearn_params.learning.expert import is_from_experience
from bnlearn_params.markup import LEAST_CASES
from bnlearn_params.model.fitted import Fit

_TINY = 1e-9
"""Stands in for a number of cases of 0, as a divisor."""


def compare_table(pair: Pair, v: int) -> RowChanges:
    """Node v is a plain table in the new model, and may be of any discrete kind in the old."""
    graph, ours, theirs = pair.new.graph, pair.new.mean, pair.old.mean
    width = graph.cards[v]
    new = ours.assembly.table(ours.theta, v).reshape(-1, width)
    old = _aligned(pair, v, theirs.assembly.table(theirs.theta, pair.alignment.node(v)))
    cases = p_values = np.full(len(new), np.nan)
    if fit := pair.new.fit:
        cases = _counts(fit, v).reshape(new.shape).sum(axis=1)
        p_values = _p_values(pair, fit, v, old)
    labels, distances = list(graph.states(v).labels), np.abs(new - old).sum(axis=1) / 2
    chosen = most_moved(new - old)
    return RowChanges(conditions(graph, v), cases, distances, labels, old, new, chosen, p_values)


def _aligned(pair: Pair, v: int, table: Floats) -> Floats:
    return pair.alignment.table(table, v).reshape(-1, pair.new.graph.cards[v])


def _counts(fit: Fit, v: int) -> Floats:
    return fit.joint.assembly.tables.counts(fit.sufficient.statistics.of_tables, v)


def _p_values(pair: Pair, fit: Fit, v: int, old: Floats) -> Floats:
    """Return a p-value for each row that has cases. Arrays have the axes (row, state)."""
    x, n = _effective_counts(fit, v, _added_counts(pair, fit, v), old)
    p, earlier = _resolvable(fit, v, old, x, n), _earlier_cases(pair, v)[:, None]
    is_stated = np.isinf(earlier)
    two_samples = _g_test(x, n, p, np.where(is_stated, 1, earlier))
    each = np.where(is_stated, _binomial_test(x, n, p), two_samples)
    p_values = smallest_of(each, 1 if old.shape[1] == 2 else old.shape[1])
    return np.where(n.max(axis=1) >= LEAST_CASES, p_values, np.nan)


def _added_counts(pair: Pair, fit: Fit, v: int) -> Floats:
    """Return the new model's counts, less any that it has from being an update of the old."""
    counts = _counts(fit, v).reshape(-1, fit.joint.graph.cards[v])
    if not pair.weight_of_old or pair.old.fit is None:
        return counts
    earlier = _aligned(pair, v, _counts(pair.old.fit, pair.alignment.node(v)))
    return np.maximum(counts - pair.weight_of_old * earlier, 0)


def _effective_counts(fit: Fit, v: int, counts: Floats, old: Floats) -> tuple[Floats, Floats]:
    """Return x and n for each cell, without the cases that gaps or a survey's design overstate.

    Those may be taken off in proportion to the counts, which suits a design. Or they may follow
    the fitted row, as EM filled them in, which also undoes a prior's pull on them. Whichever leaves
    x nearer to the old numbers is the safe one.
    """
    cases = counts.sum(axis=1, keepdims=True)
    if v in fit.config.fixed or not fit.has_intervals or not fit.information():
        return counts, np.maximum(cases, _TINY)
    all_cases = _counts(fit, v).reshape(counts.shape).sum(axis=1, keepdims=True)
    overstated = fit.uncertainty.overstated_cases_by_cell(v)
    lost_share = (overstated / np.maximum(all_cases, _TINY)).clip(0, 1)
    n = np.maximum(cases * (1 - lost_share), _TINY)
    fitted = fit.joint.assembly.table(fit.joint.theta, v).reshape(counts.shape)
    scaled, unfilled = counts * (1 - lost_share), (counts - cases * lost_share * fitted).clip(0, n)
    return np.where(np.abs(scaled - n * old) < np.abs(unfilled - n * old), scaled, unfilled), n


def _resolvable(fit: Fit, v: int, old: Floats, x: Floats, n: Floats) -> Floats:
    """Raise the old probability of a rare state that no case is known to show, to that of one case.

    Otherwise what EM or a file's prior has put in a cell would prove a zero wrong.
    """
    if is_from_experience(fit.config.prior) and not fit.history.ancestors:
        is_seen = np.zeros(old.shape, np.bool_)
    elif fit.sufficient.expected:
        is_seen = (
            fit.joint.assembly.tables.counts(fit.available.of_tables, v).reshape(old.shape) > 0
        )
    else:
        return old
    raised = np.maximum(old, np.where(is_seen, 0, np.minimum(x, 1) / n))
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))


def _earlier_cases(pair: Pair, v: int) -> Floats:
    """Return N for each row: the cases that the old numbers are worth, or inf if stated."""
    graph, u, fit = pair.old.graph, pair.alignment.node(v), pair.old.fit
    cases = np.full(graph.shape(graph.parents[u]), np.inf)
    if pair.is_old_uncertain(v):
        experience = fit.experience(u) if fit else None
        cases = _worth_of_draws(pair, u) if experience is None else experience
        cases = np.where(cases > 0, cases, np.inf)  # a file's row with no experience is stated
    return pair.alignment.by_row(cases, v)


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
