"""The interface between the verbs and the engines.

A verb describes what it wants in a `Task`, and `choice.py` gives it a `Solver` for each batch of
rows. The solver plans once, and can then be run with any parameter `Values`, as EM and posterior
draws need.

A *case* is what is independent of the rest of the data: a row, or over time a whole sequence.
Weights and numbers of completions are given for each case. Answers come back for each row.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bnlearn_params.arrays import Codes, Flags, Floats, Ints, starts_of
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.factor_graph import FactorGraph, Values
from bnlearn_params.engines.mixtures import Mixtures


@dataclass(frozen=True)
class Task:
    """What a solver will be asked, so that it can plan no more than that.

    Attributes
    ----------
    factors
        Marks the factors to multiply. The sequence engine marks its own, step by step.
    targets
        The variables whose joint distribution is wanted. Over time there is at most one.
    gradients
        Whether `Solver.expectation` will be called.
    prunes
        Whether a variable on which nothing observed depends may be left out, row by row.
    settled
        Whether the caller counts the fully observed families itself, as EM does once for all its
        iterations. See `Solver.observed_counts`.
    has_zeros
        Marks the factors that can make a row impossible. If it is given, the parts of a row that
        do not bear on the targets may be skipped unless they have such a factor. Then log P is
        not exact, and cannot weigh one set of values against another.
    passes
        About how often the solver will be run, which says how much planning is worth while.
    ahead
        Over time, what the target is given: with None the whole sequence (smoothing), and with 0
        the rows so far (filtering). With k > 0 it lies k steps after those rows (forecasting).
    is_smooth
        Whether the caller differentiates or optimises the answers, which a sample would spoil.
    """

    factors: Flags
    targets: Sequence[int] = ()
    gradients: bool = False
    prunes: bool = False
    settled: bool = False
    has_zeros: Flags | None = None
    passes: int = 1
    ahead: int | None = None
    is_smooth: bool = False


class CompletionRule(NamedTuple):
    """How to fill the gaps of some cases.

    With `maximise`, each case gets its one most probable completion. Otherwise case c gets the
    random completions from `starts[c]` up to `starts[c + 1]`. Their random numbers come from the
    `seed`, and from their own number, which counts from `first`.
    """

    starts: Ints
    maximise: bool
    seed: np.uint64
    first: int


def most_probably(rows: int) -> CompletionRule:
    return CompletionRule(np.arange(rows + 1), True, np.uint64(0), 0)


def at_random(repeats: Ints, seed: np.uint64, first: int = 0) -> CompletionRule:
    """Return the rule that draws `repeats[c]` completions of each case c."""
    return CompletionRule(starts_of(repeats), False, seed, first)


@dataclass(frozen=True)
class Expectation:
    """The result of an E-step. Those of several blocks of rows add.

    Attributes
    ----------
    counts
        The expected count of each cell θ of the factors. That is also θ · ∂/∂θ of the
        log-likelihood, so an E-step gives its gradient too.
    summaries
        The expected statistics of each density, by its variable, in a type of the density's own.
    log_likelihood
        Σ weight · log P(case).
    approximate_rows
        How many rows were solved by sampling or by quadrature.
    weight
        The weight of the cases, which a `Shard` records so that EM notices if data goes missing.
    """

    counts: Floats
    summaries: dict[int, Any] = field(default_factory=dict)
    log_likelihood: float = 0.0
    approximate_rows: int = 0
    weight: float = 0.0

    def __add__(self, other: "Expectation") -> "Expectation":
        summaries = self.summaries | other.summaries
        for v in self.summaries.keys() & other.summaries.keys():
            summaries[v] = self.summaries[v] + other.summaries[v]
        return Expectation(
            self.counts + other.counts,
            summaries,
            self.log_likelihood + other.log_likelihood,
            self.approximate_rows + other.approximate_rows,
            self.weight + other.weight,
        )


class Answers(NamedTuple):
    """What `Solver.answers` finds for each row.

    Attributes
    ----------
    log_p
        log P(evidence), where the evidence is all that the row's answer is given. Over time and
        with no target, it is log P(row | the earlier rows).
    joint
        P(targets | evidence), with the axes (row, joint state). An impossible row has NaN.
    errors
        The standard errors of `joint`, if any row was solved by sampling.
    """

    log_p: Floats
    joint: Floats
    errors: Floats | None = None


class DiscreteRows(NamedTuple):
    """Rows whose whole evidence is `codes`, with the axes (variable, row), and their `factors`.

    If they are `settled`, a factor is not counted in the rows where it has no gap.
    """

    codes: Codes
    factors: Ints
    settled: bool


class Solver(ABC):
    """A batch of cases, planned once for one task, to be run with any values."""

    graph: FactorGraph
    approximate_count = 0
    """How many rows are solved by sampling or by quadrature."""
    is_sampled = False
    """Whether a whole row is sampled, which is too slow to repeat for many draws."""

    @abstractmethod
    def answers(self, values: Values) -> Answers:
        """Return each row's likelihood, and the distribution of the discrete targets."""

    def answers_under(self, draws: Iterable[Values]) -> Answers:
        """Return the answers for a solver's only row, with one row for each set of values."""
        log_p, joint, _ = zip(*map(self.answers, draws), strict=True)
        return Answers(np.concatenate(log_p), np.concatenate(joint))

    def mixtures(self, values: Values, variables: Sequence[int]) -> tuple[Floats, list[Mixtures]]:
        """Return log P(evidence), and each continuous variable's distribution where it is a gap.

        A task that has a density is always given to an engine that has this method.
        """
        raise NotImplementedError

    @abstractmethod
    def expectation(self, values: Values, weights: Floats) -> Expectation:
        """Return the expected statistics and the log-likelihood of the weighted cases."""

    def restricted(self, v: int, row: int) -> "tuple[Solver, Ints | slice] | None":
        """Return a solver for the cases whose expected counts depend on a row of factor v.

        The second result picks their weights. None means that there is no such case. A solver that
        cannot tell returns itself, for the other cases only cost time.
        """
        return self, slice(None)

    def discrete_rows(self) -> DiscreteRows | None:
        """Return the rows that `drawn` completes, unless they have more than codes to them."""
        return None

    def observed_counts(self, weights: Floats) -> Floats:
        """Return the counts that `expectation` and `drawn` leave out if the task is `settled`."""
        return np.zeros(self.graph.size)

    @abstractmethod
    def completions(self, values: Values, rule: CompletionRule, /) -> tuple[Floats, Rows]:
        """Return, for each row, a log P that is −inf if its case is impossible; and completions.

        The completed cases come one after another. Those of an impossible case mean nothing, and
        the most probable completion leaves the continuous variables unfilled.
        """

    @abstractmethod
    def drawn(self, values: Values, rule: CompletionRule, /) -> Expectation:
        """Return the statistics of random completions, for a sweep of Gibbs sampling.

        Their `log_likelihood` is −inf if a case is impossible, and otherwise means nothing.
        """
