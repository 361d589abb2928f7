"""The mathematics of a kind of node: from θ to factors, and from rows to statistics.

    θ ── factors, density ──▶ engine ── counts, summary ──▶ expect ──▶ statistics
    rows ─────────────────── observe ────────────────────────────────▶ statistics

θ is one flat array. An `Estimator` goes back from statistics to θ, and a `Notation` shows θ to
users. `docs/architecture.md` walks through adding a kind.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Generic, cast

import numpy as np

from bnlearn_params.arrays import Codes, Flags, Floats, Ints
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.density import Density, DensityScope
from bnlearn_params.graph.graph import Graph
from bnlearn_params.nodes.estimator import Estimator, Prior, Setup
from bnlearn_params.nodes.notation import Notation
from bnlearn_params.nodes.parent_moments import ParentMoments
from bnlearn_params.nodes.statistics import S, weighted_logs
from bnlearn_params.nodes.updates import Update, holds_back


class LocalModel(ABC, Generic[S]):
    """P(node | parents) for one node, in `size` parameters. S is the type of its statistics.

    Derive from `TabularModel` if the factor is a table, and from `DensityModel` if it is computed
    row by row. Only the plain tables have several `nodes` in one model, for speed, and that is why
    some methods are told which node v is meant.
    """

    size: int
    free_parameters: int
    """`size`, less one for each sum that is fixed. AIC and BIC count these."""
    prior_types: tuple[type[Prior], ...] = ()
    """The priors that users may give it."""
    fixes_entries = False
    """Whether its estimator heeds `Setup.is_fixed`, so that users may fix just a part of it."""

    def __init__(self, graph: Graph, nodes: Sequence[int]) -> None:
        self.graph, self.nodes = graph, list(nodes)

    @abstractmethod
    def estimator(self, setup: Setup[S]) -> Estimator[S]: ...

    @abstractmethod
    def notation(self, v: int) -> Notation: ...

    def part(self, v: int) -> slice:
        """Return where node v's parameters lie in this model's θ."""
        return slice(0, self.size)

    def parameters_left(self, is_known: Flags) -> int:
        """Return the `free_parameters` once some places in θ are known, as fixed or as zero."""
        return max(self.free_parameters - int(is_known.sum()), 0)

    def by_state(self, v: int, u: int) -> Ints | None:
        """Return the places in θ of node v's parameters, with the axes (state of u, any).

        u is v or one of its parents. Gibbs sampling uses it to undo the label switching of a hidden
        u. Return None unless renaming u's states just moves the parameters.
        """
        return None

    def with_states_reordered(self, thetas: Floats, v: int, u: int, order: Ints) -> Floats | None:
        """Return draws of θ in which u's state k is what `order[k]` was, or None if none can be."""
        if (places := self.by_state(v, u)) is None:
            return None
        result = thetas.copy()
        result[:, places] = thetas[:, places[order]]
        return result

    # From θ to factors

    auxiliary: Sequence[int] = ()
    """The number of states of each variable that it adds to the factor graph."""
    density_scope: DensityScope | None = None
    """The variables of its density, if it has one."""

    def scopes(self, first_auxiliary: int) -> dict[int, tuple[int, ...]]:
        """Return, for each of its variables, the variables of that one's factor, itself last."""
        return {v: (*self.graph.parents[v], v) for v in self.nodes}

    @abstractmethod
    def factors(self, theta: Floats) -> Floats:
        """Return the cells of its factors, end to end in the order of their variables."""

    def density(self, theta: Floats) -> Density:
        """Return its density at θ. Only a model with a `density_scope` is asked."""
        raise NotImplementedError

    def drawing_density(self, theta: Floats) -> Density:
        """Return the density for a Gibbs sweep, whose summaries `complete` takes."""
        return self.density(theta)

    def table(self, theta: Floats, v: int) -> Floats:
        """Return P(v | parents) in full, for a family that is all discrete and not too large."""
        return self.factors(theta).reshape(self.graph.table_shape(v))

    def without_auxiliaries(self) -> "LocalModel[S]":
        """Return a model for the most probable completion, which must not maximise over those."""
        return self

    # From rows to statistics. `counts` has the cases in each cell of its factors.

    @abstractmethod
    def observe(self, rows: Rows, counts: Floats) -> S:
        """Return the statistics of the rows in which its family is fully observed."""

    def informative(self, rows: Rows) -> Flags | np.bool_:
        """Mark the rows that may say something about θ. Past an absorbing state, none does."""
        return np.True_

    @abstractmethod
    def settled(self, observed: S, counts: Floats) -> S:
        """Return the statistics that the E-step leaves out, as no iteration would change them.

        `observed` is what `observe` gave, and `counts` covers just the rows that are left out.
        """

    @abstractmethod
    def expect(self, counts: Floats, summary: Any, theta: Floats) -> S:
        """Return the E-step's statistics, from expected `counts` and its density's `summary`.

        The summary is None if it has no density, or if no row bore on it.
        """

    def complete(
        self, counts: Floats, summary: Any, theta: Floats, random: np.random.Generator
    ) -> S:
        """Do as `expect` does for drawn completions, and draw whatever they still leave hidden."""
        return self.expect(counts, summary, theta)

    @abstractmethod
    def log_likelihood(self, statistics: S, theta: Floats) -> float:
        """Return Σ weight · log P(node | parents) over the cases behind the statistics."""

    @abstractmethod
    def counts(self, statistics: S, v: int) -> Floats:
        """Return the cases behind node v, in the shape in which `Counts` shows them."""

    def cases(self, statistics: S, v: int) -> float:
        """Return the number of cases behind node v, or their summed weights."""
        return float(self.counts(statistics, v).sum())

    def support(self, statistics: S, v: int) -> Floats | None:
        """Return the cases by configuration of v's discrete parents, if each has its own θ."""
        return None

    def parent_moments(self, statistics: S, v: int) -> ParentMoments | None:
        """Return how v's parents go together in the cases, if the statistics show that."""
        return None

    # Statistics that depend on θ, as those of noisy-MAX do

    needs_passes = False
    """Whether even complete rows must be read again at each θ."""
    keeps_cases = False
    """Whether a fit keeps the family's distinct complete cases, for updates to read again."""
    reviews = False
    """Whether it wants to `review` its cases once EM has ended."""

    def review(self, codes: Codes, weights: Floats, theta: Floats) -> S:
        """Return statistics to add at the final θ. `codes` has the axes (family member, case)."""
        raise NotImplementedError

    # Updates

    def stale_nodes(self, update: Update[S]) -> list[int]:
        """Return the nodes whose update is poor, as EM filled in the old rows at another θ."""

        def of_filled_rows(theta: Floats) -> float:
            of_all_rows = self.log_likelihood(update.held, theta)
            return of_all_rows - self.log_likelihood(update.available, theta)

        loss = of_filled_rows(update.before) - of_filled_rows(update.after)
        return [
            v
            for v in self.nodes
            if holds_back(loss, self.filled_share(update, v), self.free_parameters)
        ]

    def filled_share(self, update: Update[S], v: int) -> float:
        """Return the share of all node v's cases that are old rows which EM filled in."""
        filled = self.cases(update.held, v) - self.cases(update.available, v)
        return filled / (self.cases(update.total, v) or 1)


AnyModel = LocalModel[Any]
"""A local model with statistics of any type."""


class TabularModel(LocalModel[Floats]):
    """A discrete family whose factor is its table, and whose statistics are that table's counts.

    A subclass gives `factors`, which builds the table from θ.
    """

    def observe(self, rows: Rows, counts: Floats) -> Floats:
        return counts

    def settled(self, observed: Floats, counts: Floats) -> Floats:
        return counts

    def expect(self, counts: Floats, summary: None, theta: Floats) -> Floats:
        return counts

    def log_likelihood(self, statistics: Floats, theta: Floats) -> float:
        return weighted_logs(statistics, self.factors(theta))

    def counts(self, statistics: Floats, v: int) -> Floats:
        return statistics.reshape(self.graph.table_shape(v))

    def parent_moments(self, statistics: Floats, v: int) -> ParentMoments | None:
        return ParentMoments.of_table(self.graph, v, self.counts(statistics, v))


class DensityModel(LocalModel[S]):
    """One node whose factor is computed for each row, by the density that a subclass gives.

    The defaults suit a density whose `summarise` gives the statistics, the same at any θ.
    If they depend on θ, as the gradient and Hessian of a regression do, set `needs_passes`.
    """

    density_scope: DensityScope

    def __init__(self, graph: Graph, v: int) -> None:
        super().__init__(graph, [v])
        self.v = v
        reals = tuple(u for u in (*graph.parents[v], v) if u in graph.continuous)
        self.density_scope = DensityScope(v, tuple(graph.discrete_family(v)), reals)

    def scopes(self, first_auxiliary: int) -> dict[int, tuple[int, ...]]:
        return {self.v: (self.v,)}

    def factors(self, theta: Floats) -> Floats:
        """Every variable has a stored factor, so this one's is all ones."""
        return np.ones(self.graph.cards[self.v])

    def check(self, rows: Rows) -> None:
        """Refuse, with `rows.refuse`, data that no θ allows, such as a negative count."""

    def observe(self, rows: Rows, counts: Floats) -> S:
        self.check(rows)
        return cast(S, self._summary(*self.complete_cases(rows)))

    def complete_cases(self, rows: Rows) -> tuple[Codes, Floats, Floats]:
        """Return the codes, the reals and the weights of the rows that observe the whole family."""
        scope = self.density_scope
        is_complete = rows.codes(np.array(scope.discrete + scope.reals)).min(axis=0) >= 0
        chosen = is_complete.nonzero()[0]
        codes = np.empty((len(scope.discrete), len(chosen)), self.graph.code_type)
        reals = np.empty((len(scope.reals), len(chosen)))
        for at, u in enumerate(scope.discrete):
            codes[at] = rows.column(u, chosen)
        for at, u in enumerate(scope.reals):
            reals[at] = rows.reals[u][chosen]
        return codes, reals, rows.row_weights()[chosen]

    def _summary(self, codes: Codes, reals: Floats, weights: Floats) -> Any:
        return self.density(np.ones(self.size)).summarise(codes, reals, weights)

    @cached_property
    def _of_no_rows(self) -> S:
        scope = self.density_scope
        codes = np.empty((len(scope.discrete), 0), self.graph.code_type)
        return cast(S, self._summary(codes, np.empty((len(scope.reals), 0)), np.empty(0)))

    def settled(self, observed: S, counts: Floats) -> S:
        """The E-step leaves out no row of a density, unless that is linear Gaussian."""
        return self._of_no_rows

    def expect(self, counts: Floats, summary: Any, theta: Floats) -> S:
        statistics: S = self._of_no_rows if summary is None else summary
        return statistics
