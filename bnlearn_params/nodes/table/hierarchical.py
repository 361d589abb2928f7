"""The pseudo-counts of `priors.Hierarchical`, learned from each node's own counts.

A row's prior is a mixture over the guesses of `backoff` and the kinds of `components`. The table's
other rows weigh the components by their marginal likelihood, and the row's own counts n then
update the weights. α is chosen so that Dirichlet(n + α) has the mixture's posterior mean and, as
nearly as α > 0 allows, its spread. `docs/estimators.md` says how the constants were chosen.
"""

import functools
import math
from collections import defaultdict

import numpy as np

from bnlearn_params.arrays import Floats, spans
from bnlearn_params.nodes.table.backoff import guesses
from bnlearn_params.nodes.table.layout import TableLayout
from bnlearn_params.nodes.table.row_priors import KINDS

# The chance that a row is unlike the rest of its table.
_ODD_ROW = 0.04
# The guesses come from the same rows that judge them, so their evidence is discounted.
_TEMPERING = 0.8
# Past this many cases log Γ has lost the digits that tell components apart, and the prior its say.
_MOST_CASES = 1e7
_BATCH_CELLS = 2**13


def learned_pseudo_counts(layout: TableLayout, counts: Floats) -> Floats:
    by_shape = defaultdict(list)
    for v, shape in enumerate(layout.shapes):
        by_shape[(*(card for card in shape[:-1] if card > 1), shape[-1])].append(v)
    alpha = np.ones(layout.size)
    for shape, nodes in by_shape.items():
        size = math.prod(shape)
        for start, stop in spans(len(nodes), max(_BATCH_CELLS // size, 1)) if shape[-1] > 1 else ():
            cells = layout.offsets[nodes[start:stop], None] + np.arange(size)
            alpha[cells] = _learn(counts[cells].reshape(-1, *shape)).reshape(cells.shape)
    return alpha


class _Rows:
    """Some rows of some tables, and how well each component fits them.

    `likelihood` and `evidence` have the axes (guess, component, table, row).
    """

    def __init__(self, counts: Floats, means: Floats, prior: Floats) -> None:
        self.shape, self.prior = counts.shape, prior
        self.counts = counts.reshape(-1, counts.shape[-1])
        means = means.reshape(len(means), *self.counts.shape)
        self.kinds = [kind(self.counts, means) for kind in KINDS]
        self.cuts = np.cumsum([0] + [len(kind.sizes) for kind in self.kinds]).tolist()
        logs = self._joined([kind.log_likelihood for kind in self.kinds])
        self.likelihood = np.exp(logs - logs.max((0, 1))).reshape(*logs.shape[:2], *self.shape[:2])
        odd = _ODD_ROW * (prior * self.likelihood).sum((0, 1))
        self.evidence = _TEMPERING * np.log((1 - _ODD_ROW) * self.likelihood + odd)

    def _joined(self, parts: list[Floats]) -> Floats:
        result = np.empty((*self.prior.shape[:2], len(self.counts)))
        for part, start, stop in zip(parts, self.cuts, self.cuts[1:], strict=False):
            result[:, start:stop] = part
        return result

    def alpha(self, table_evidence: Floats) -> Floats:
        others = table_evidence - self.evidence
        others = self.prior * np.exp(others - others.max((0, 1)))
        before = (1 - _ODD_ROW) * others / others.sum((0, 1)) + _ODD_ROW * self.prior
        weights = (before * self.likelihood).reshape(*before.shape[:2], -1)
        weights /= weights.sum((0, 1))
        # Σ w (n + α) / T, where T = Σ(n + α), is proportional to n + Σ u α / Σ u for u = w / T.
        totals = self.counts.sum(1) + self._joined([kind.sizes for kind in self.kinds])
        shares = weights / totals
        pulls = zip(self.kinds, self.cuts, self.cuts[1:], strict=False)
        alpha = sum(kind.pull(shares[:, start:stop]) for kind, start, stop in pulls)
        squares = self._joined([kind.squares for kind in self.kinds])
        second_moment = (shares * (squares + totals) / (totals + 1)).sum((0, 1))
        widened = _widened(self.counts, alpha / shares.sum((0, 1))[:, None], second_moment)
        return widened.reshape(self.shape)


def _widened(counts: Floats, alpha: Floats, second_moment: Floats) -> Floats:
    """Lower α, at the same mean μ, toward the size T at which Σ E[θ²] = 1 − (1 − Σμ²) T/(T + 1).

    Components that disagree leave a row less certain than any one of them would.
    """
    posterior = counts + alpha
    size = posterior.sum(1)
    variance = second_moment - (posterior**2).sum(1) / size**2
    matched = (1 - second_moment) / np.maximum(variance, 1e-12)
    shrink = np.clip(1 - matched / size, 0, 0.999 * (alpha / posterior).min(1))
    return alpha - shrink[:, None] * posterior  # type: ignore[no-any-return]


@functools.lru_cache(256)
def _component_prior(log_priors: tuple[float, ...], states: int) -> Floats:
    weights = np.hstack([kind.prior(len(log_priors), states) for kind in KINDS])
    weights *= np.exp(log_priors)[:, None]
    return (weights / weights.sum())[..., None, None]  # type: ignore[no-any-return]


def _learn(tables: Floats) -> Floats:
    """Return α, with the axes (table, row, state), for tables of one shape."""
    tables = tables / np.maximum(tables.sum(-1, keepdims=True) / _MOST_CASES, 1)
    means, log_priors = guesses(tables)
    counts = tables.reshape(len(tables), -1, tables.shape[-1])
    means = means.reshape(len(means), *counts.shape)
    prior = _component_prior(tuple(log_priors), counts.shape[-1])
    runs = spans(counts.shape[1], max(_BATCH_CELLS // counts.shape[-1], 1))

    @functools.lru_cache(1)  # most tables are one run, which is then fitted once
    def rows(start: int, stop: int) -> _Rows:
        return _Rows(counts[:, start:stop], means[:, :, start:stop], prior)

    evidence = np.sum([rows(*run).evidence.sum(-1, keepdims=True) for run in runs], axis=0)
    return np.concatenate([rows(*run).alpha(evidence) for run in runs], axis=1)
