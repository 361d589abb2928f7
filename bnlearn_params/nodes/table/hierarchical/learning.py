"""The four steps from a layout's counts to its pseudo-counts, as `__init__.py` describes them."""

import functools

import numpy as np

from bnlearn_params.arrays import Flags, Floats, starts_of
from bnlearn_params.nodes.table.hierarchical import components
from bnlearn_params.nodes.table.hierarchical.batches import Batch, batches_of
from bnlearn_params.nodes.table.hierarchical.components import (
    EmptyRowPriors,
    ScoredRows,
    default_weights,
    posterior_weights,
    row_priors,
    with_more_variance,
)
from bnlearn_params.nodes.table.hierarchical.main_effects import MainEffects
from bnlearn_params.nodes.table.hierarchical.rows import Rows
from bnlearn_params.nodes.table.hierarchical.shared_factors import loadings
from bnlearn_params.nodes.table.hierarchical.trends import Regressions, Trend
from bnlearn_params.nodes.table.layout import TableLayout
from bnlearn_params.threads import run_all

DEFAULT_TABLES = 12.0
"""How many tables the default weights of the components count for, beside the network's own."""

_EM_ROUNDS = 3
"""Rounds in which the tables pool their choices of component."""
_MOST_CASES = 1e7
"""Larger rows are scaled down to this, since log Γ loses the digits that tell components apart."""
_CHUNK_CELLS = 2**13
"""The cells that are scored at once. Each takes one number for every component."""
_MOST_LOADINGS = 2**25
"""The cells × factors of shared uncertainty, 256 MB, that the tables divide by their sizes."""
_LOADINGS_OF_ANY_TABLE = 2**17
"""A table may always have these, so that a huge one does not take a small one's factors."""
_MOST_SHARING_STATES = 256
"""A node with more states shares no uncertainty, since a row costs the cube of their number."""


def _capped(counts: Floats) -> Floats:
    """Scale counts by (state, row) so that no row has more than `_MOST_CASES`."""
    capped: Floats = counts / np.maximum(counts.sum(0) / _MOST_CASES, 1)
    return capped


def _trends(is_untilted: bool) -> tuple[Trend, ...]:
    return components.UNTILTED_TRENDS if is_untilted else components.TRENDS


class _Learner:
    """The steps for one batch. Making one takes step 1, and `finish` the rest.

    `scores` is the log-likelihood of each component, with the axes (trend, spread, table).
    """

    def __init__(self, batch: Batch, counts: Floats, has_cases: Flags, is_untilted: bool) -> None:
        self.batch, self._has_cases, self._is_untilted = batch, has_cases, is_untilted
        self.occupied = self._rows(has_cases)
        self._counts = _capped(self.occupied.read(counts))
        trends = _trends(is_untilted)
        self._regressions = Regressions(self.occupied, self._counts, trends, not is_untilted)
        self._chunks = list(self.occupied.chunks(_CHUNK_CELLS))

        # Chunks are scored here and again in `finish`, since keeping them all would take too much
        # memory. Most batches have only one, which this cache saves from being scored twice.
        self._scored = functools.lru_cache(1)(self._score)
        self.scores = np.zeros((*default_weights(trends).shape[:2], len(batch.tables)))
        for scored in map(self._scored, range(len(self._chunks))):
            self.scores += scored.rows.reduce_by_table(np.add, scored.scores)

    def _rows(self, is_chosen: Flags) -> Rows:
        """Return those of the batch's rows that are marked in the layout."""
        numbers = [
            is_chosen[x.first_row : x.first_row + x.rows].nonzero()[0] for x in self.batch.tables
        ]
        tables = np.arange(len(numbers)).repeat(list(map(len, numbers)))
        return Rows(self.batch, tables, np.concatenate(numbers))

    def _score(self, number: int) -> ScoredRows:
        chunk = self._chunks[number]
        rows, counts = self.occupied.chosen(chunk), self._counts[:, chunk]
        left_out = counts * self._regressions.is_fitted[chunk]
        return ScoredRows(rows, counts, self._regressions.predict(rows, left_out))

    def _smoothed(self, priors: Floats) -> Floats:
        """Return α of the occupied rows before the tilt, given each table's prior weights."""
        alpha = np.empty_like(self._counts)
        log_posteriors = np.log(priors) + self.scores
        for number, chunk in enumerate(self._chunks):
            scored = self._scored(number)
            tables = scored.rows.tables
            # A row's own score is taken out, or its counts would be used twice.
            from_other_rows = log_posteriors.take(tables, axis=2) - scored.scores
            alpha[:, chunk] = scored.alpha(row_priors(from_other_rows, priors.take(tables, axis=2)))
        return alpha

    def finish(self, priors: Floats, alpha: Floats) -> Floats:
        """Write the batch's part of `alpha`. Return the occupied rows' α before it was widened."""
        tilted = final = self._smoothed(priors)
        effects = None
        if not self._is_untilted and len(self.occupied):
            effects = MainEffects(self.occupied, self._counts, tilted)
            tilted = effects.tilted(self.occupied, tilted)
            final = with_more_variance(self._counts, tilted, effects.variance(tilted))
        self._write_empty_rows(priors, effects, alpha)
        self.occupied.write(alpha, final)
        return tilted

    def _write_empty_rows(self, priors: Floats, effects: MainEffects | None, alpha: Floats) -> None:
        """Their Dirichlet is their prior, which has the trends' uncertainty in it already."""
        mixtures = EmptyRowPriors(row_priors(np.log(priors) + self.scores, priors))
        empty = self._rows(~self._has_cases)

        def write(chunk: slice) -> None:
            rows = empty.chosen(chunk)
            own = mixtures.alpha(rows, self._regressions.predict(rows))
            rows.write(alpha, own if effects is None else effects.tilted(rows, own))

        run_all(write, list(empty.chunks(4 * _CHUNK_CELLS)))


def _table_priors(scores: Floats, default: Floats) -> Floats:
    """Return each table's prior weights of the components, learned from the other tables.

    This is EM for the weights of a mixture. The E-step finds each table's posterior. The M-step
    averages those of all other tables with the default weights. Axes: (trend, spread, table).
    """
    priors = default
    for _ in range(_EM_ROUNDS):
        posteriors = posterior_weights(scores + np.log(priors))
        of_others = np.maximum(posteriors.sum(2, keepdims=True) - posteriors, 0)
        priors = (of_others + DEFAULT_TABLES * default) / (scores.shape[2] - 1 + DEFAULT_TABLES)
    return priors


def _learn(
    layout: TableLayout, counts: Floats, is_untilted: bool
) -> tuple[Floats, list[tuple[Rows, Floats]]]:
    """Return α for every cell, and each batch's occupied rows with their α before widening."""
    alpha = np.ones(layout.size)
    has_cases = np.zeros(len(layout.row_starts), np.bool_)
    has_cases[layout.row_starts.searchsorted(np.flatnonzero(counts > 0), "right") - 1] = True
    learners = [_Learner(batch, counts, has_cases, is_untilted) for batch in batches_of(layout)]
    if not learners:
        return alpha, []

    scores = np.dstack([learner.scores for learner in learners])
    priors, default = np.empty_like(scores), default_weights(_trends(is_untilted))
    # A table of one row says little about how rows differ, so such tables are pooled apart.
    has_one_row = np.array([table.rows == 1 for x in learners for table in x.batch.tables])
    for pool in (has_one_row, ~has_one_row):
        priors[..., pool] = _table_priors(scores[..., pool], default)

    firsts = starts_of(len(learner.batch.tables) for learner in learners)
    return alpha, [
        (learner.occupied, learner.finish(priors[..., firsts[k] : firsts[k + 1]], alpha))
        for k, learner in enumerate(learners)
    ]


def learned_pseudo_counts(layout: TableLayout, counts: Floats, is_untilted: bool = False) -> Floats:
    """Return α for every cell of `layout`. A node with one state has nothing to learn: α = 1."""
    return _learn(layout, counts, is_untilted)[0]


def shared_uncertainty(
    layout: TableLayout, counts: Floats, is_untilted: bool = False
) -> dict[int, Floats]:
    """Return, by node, how far α moves for one sd of each factor that the table's rows share.

    The factors are independent standard normals, and the axes are (row, state, factor). A table
    has 1 + features × (states − 1) of them, or fewer that approximate those if memory is short.
    Tables of one row, or of one or very many states, are left out.
    """
    alpha, before_widening = _learn(layout, counts, is_untilted)
    tilted, found = alpha.copy(), {}
    for rows, values in before_widening:
        rows.write(tilted, values)
        for table in rows.batch.tables:
            if table.rows > 1 and table.states <= _MOST_SHARING_STATES:
                own, before, after = (
                    flat[layout.part(table.v)].reshape(-1, table.states)
                    for flat in (counts, tilted, alpha)
                )
                most = max(_MOST_LOADINGS // layout.size, _LOADINGS_OF_ANY_TABLE // own.size, 1)
                found[table.v] = loadings(table.tilt_design, _capped(own.T).T, before, after, most)
    return found
