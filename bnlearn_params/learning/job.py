"""One run of learning, from blocks or counts to a fitted network. Arguments are already checked."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from bnlearn_params import settings
from bnlearn_params.data.blocks import Blocks
from bnlearn_params.data.encoding import Block
from bnlearn_params.data.tally import Tally, tally
from bnlearn_params.errors import DataError, ImpossibleEvidenceError, shown
from bnlearn_params.graph.alignment import aligned
from bnlearn_params.graph.layout import Flags, Floats
from bnlearn_params.graph.structure import Structure
from bnlearn_params.inference.batches import block_log_likelihood
from bnlearn_params.learning.em import Problem, run_em
from bnlearn_params.learning.estimation import Estimator
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.learning.pseudo_counts import empty_row_tables, pseudo_counts
from bnlearn_params.learning.shards import Shard, Summary, prepare
from bnlearn_params.model.counts import Counts
from bnlearn_params.model.fitted import FittedNetwork, Recipe
from bnlearn_params.model.priors import Expert, PseudoCounts
from bnlearn_params.model.report import FitReport, Trace


class ImpossibleRowError(DataError, ImpossibleEvidenceError):
    """A row of training data that the fixed tables, or the zeros of EM's start, rule out."""


def require_rows(total: Tally) -> Tally:
    if not total.rows:
        raise DataError("The data has no rows.")
    return total


def complete_tally(structure: Structure, remedy: str, block: Block) -> Tally:
    """Count a block that must have no gaps."""
    result = tally(block)
    if result.gaps.any():
        v = int(np.flatnonzero(result.gaps)[0])
        where = block.raw.where(int((block.columns[v] < 0).argmax()))
        raise DataError(f"In {where}, column {shown(structure.nodes[v])} has a gap. {remedy}")
    return result


@dataclass(frozen=True)
class Job:
    """`given` holds the fixed tables. For an update it is the old model, and `held` its report."""

    structure: Structure
    recipe: Recipe
    given: Floats | None = None
    options: EMOptions = field(default_factory=EMOptions)
    held: FitReport | None = None
    progress: bool | None = None

    def from_blocks(self, blocks: Blocks[Block]) -> FittedNetwork:
        reader = partial(_read, self.structure, self.recipe.missing, self._support)
        if self.recipe.missing != "em":
            return self.from_tally(self._with_rows(blocks.total(reader)))
        summary, shards = blocks.split(partial(_prepare, self.structure, reader), settings.em_bytes)
        total = self._with_rows(summary.available)
        old = 0.0 if self.held is None else self.held._counts._flat
        available = total.counts + old
        estimator = self._estimator(available)
        if not summary.parts:
            return self._model(estimator, summary.settled + old, total, Trace())
        problem = Problem(estimator, shards, summary.settled + old, available)
        start = self._start
        if self.held is not None and self.given is not None:
            # The old model tells hidden states apart; its zeros must not bind the new rows.
            start = self.structure._layout.normalised(available + self.given + 1e-3)
        counts, trace = run_em(problem, self.options, start, self.progress)
        return self._model(estimator, counts, total, trace)

    def from_tally(self, total: Tally) -> FittedNetwork:
        counts = total.counts if self.held is None else total.counts + self.held._counts._flat
        return self._model(self._estimator(counts), counts, total, Trace())

    def _with_rows(self, total: Tally) -> Tally:
        """Allow an empty frame only where an old model or given numbers leave something to fit."""
        is_informed = isinstance(self.recipe.prior, Expert | PseudoCounts) or self.held is not None
        return total if is_informed else require_rows(total)

    @cached_property
    def _start(self) -> Floats | None:
        start = self.options.start
        if start is None or self.recipe.missing != "em":
            return None
        return aligned(start._theta, start.structure, self.structure, "the start")

    @cached_property
    def _is_fixed(self) -> Flags | None:
        if not self.recipe.fixed:
            return None
        nodes = np.arange(len(self.structure.nodes))
        return self.structure._layout.per_cell(np.isin(nodes, self.recipe.fixed))

    @property
    def _support(self) -> Floats | None:
        """Tables that are zero exactly where the result must be, or None if that is nowhere."""
        layout = self.structure._layout
        if self._start is None and self._is_fixed is None:
            return None
        allowed = np.ones(layout.size, dtype=np.bool_)
        if self._start is not None:
            allowed = (self._start > 0) | (self._estimator(np.zeros(layout.size)).exponents() > 0)
        if self._is_fixed is not None and self.given is not None:
            allowed = np.where(self._is_fixed, self.given > 0, allowed)
        return None if allowed.all() else layout.normalised(allowed.astype(np.float64))

    def _estimator(self, counts: Floats) -> Estimator:
        prior = self.recipe.prior
        if not np.isfinite(counts.sum()):
            raise DataError("The weights are so large that their sum overflows. Scale them down.")
        alpha = None if prior is None else pseudo_counts(prior, self.structure, counts)
        fallback = empty_row_tables(prior, self.structure)
        if fallback is None and self._start is not None:
            fallback = (self._start > 0).astype(np.float64)
        layout, method = self.structure._layout, self.recipe.method
        return Estimator(layout, method, alpha, fallback, self._is_fixed, self.given)

    def _model(self, estimator: Estimator, flat: Floats, new: Tally, trace: Trace) -> FittedNetwork:
        rows, gaps, empty_rows = new.rows, new.gaps, new.empty_rows
        if held := self.held:
            rows, gaps = rows + held.rows, gaps + held._counts._gaps
            empty_rows += held.empty_rows
        report = FitReport(Counts._from_flat(self.structure, flat, rows, gaps), trace, empty_rows)
        return FittedNetwork(estimator(flat), estimator.alpha, self.recipe, report)


def _read(structure: Structure, missing: str, support: Floats | None, block: Block) -> Tally:
    if support is not None:
        _check_possible(block, support)
    if missing == "error":
        return complete_tally(structure, 'Use missing="em" or missing="available".', block)
    return tally(block)


def _prepare(structure: Structure, reader: partial[Tally], block: Block) -> tuple[Summary, Shard]:
    return prepare(structure, block, reader(block))


def _check_possible(block: Block, support: Floats) -> None:
    impossible = block_log_likelihood(block, support) == -np.inf
    if block.weights is not None:
        impossible &= block.weights > 0
    if impossible.any():
        raise ImpossibleRowError(
            f"The case in {block.raw.where(int(impossible.argmax()))} is impossible under the "
            "fixed tables or the zeros of EM's start. Correct the row, or free those tables."
        )
