"""Evidence factors: all that differs from row to row, as tables over the row's discrete gaps.

Bucket elimination knows only tables, so everything else is first turned into one for each row:

    soft evidence    its likelihoods
    the targets      ones, which change nothing, and whose posterior is the answer
    a density        its value at the row's numbers, for each joint state of its discrete gaps
    a `Cluster`      the integral over some continuous gaps, for each such joint state

Elimination hands back the posterior over the same cells, times the row's weight. From that a
factor computes the expected statistics of its densities.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bnlearn_params import settings
from bnlearn_params.arrays import GAP, Codes, Flags, Floats, Ints, logarithm, ranges
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.density import DensityScope, LinearGaussian, Summary
from bnlearn_params.engines.factor_graph import FactorGraph
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.engines.gaussian.quadrature import GaussianSum
from bnlearn_params.engines.limits import CrowdedError, EntangledError
from bnlearn_params.engines.mixtures import Mixtures

_MOST_BATCH_CELLS = 2**24
_MOST_KEPT_POINTS = 2**23
_WORKING_COPIES = 8
"""How many arrays of an evidence factor's size are held at once, while it is solved."""


class Batch(NamedTuple):
    """Some `cases`, and `codes` for all the graph's variables, with the axes (variable, row)."""

    graph: FactorGraph
    cases: Rows
    codes: Codes


class Densities:
    """The densities under one value of the parameters. `of[v]` is that of variable v.

    Continuous variables are measured from `origins` near their means, so that 1e9 + 0.1 keeps its
    0.1. The flat array `residuals` starts with a zero. Then it has, for each `LinearGaussian`
    and each of its configurations, that row of `LinearGaussian.residuals` and log sd.
    `posteriors` keeps what each cluster has already computed under these values. If they
    are `is_rough`, clusters take `rough_rule_for`.
    """

    def __init__(self, graph: FactorGraph, densities: Sequence[Any], is_rough: bool) -> None:
        self.is_rough, self.room = is_rough, _MOST_KEPT_POINTS
        self.of = {d.variable: own for d, own in zip(graph.density_scopes, densities, strict=True)}
        self.posteriors: dict[EvidenceFactor, GaussianSum] = {}
        self.origins = np.zeros(len(graph))
        parts: list[Floats] = [np.zeros(1)]
        for d in graph.derived(_linear_densities):
            line = self.of[d.variable]
            if d.has_terms:  # whose first configuration is as near to the others as any
                line = line.at(np.zeros((len(d.discrete), 1), np.int64))
            means = line.intercept + line.slopes @ self.origins[list(d.real_parents)]
            # The narrowest configurations need the digits most, so the origin is nearest to them.
            weights = (line.sd.min() / line.sd) ** 2
            self.origins[d.variable] = means @ weights / weights.sum()
            if not d.has_terms:
                parts.append(self.residuals_of(d, line).ravel())
        self.residuals = np.concatenate(parts)

    def keep(self, factor: "EvidenceFactor", posterior: GaussianSum) -> None:
        """Keep a posterior that quadrature gave, while there is room."""
        if posterior.points.size <= self.room:
            self.posteriors[factor], self.room = posterior, self.room - posterior.points.size

    def residuals_of(self, d: DensityScope, line: LinearGaussian) -> Floats:
        return np.column_stack([line.residuals(self.origins[list(d.reals)]), np.log(line.sd)])


def _linear_densities(graph: FactorGraph) -> list[DensityScope]:
    """Return the linear Gaussian densities, parents first."""
    linear = {d.variable: d for d in graph.density_scopes if d.is_linear_gaussian}
    return [linear[v] for v in graph.scopes.order.tolist() if v in linear]


def residual_starts(graph: FactorGraph) -> dict[DensityScope, int]:
    """Return where each `LinearGaussian` starts in `Densities.residuals`."""
    starts, end = {}, 1
    for d in (d for d in graph.derived(_linear_densities) if not d.has_terms):
        starts[d] = end
        end += math.prod(graph.cards[list(d.discrete)].tolist()) * (len(d.reals) + 2)
    return starts


class Summaries:
    """The statistics that the evidence factors give each density, listed by its variable.

    Clusters are many and small, so their moments wait in `unpooled` as (configurations, n, mean,
    scatter), to be pooled in one call.
    """

    def __init__(self) -> None:
        self.parts: dict[int, list[Summary]] = defaultdict(list)
        self.unpooled: dict[int, list[tuple[Ints, Floats, Floats, Floats]]] = defaultdict(list)

    def totals(self, densities: Densities) -> dict[int, Summary]:
        for v, parts in self.unpooled.items():
            configurations, *moments = map(np.concatenate, zip(*parts, strict=True))
            self.parts[v].append(Moments(*moments).pooled(configurations, len(densities.of[v].sd)))
        return {v: reduce(operator.add, parts) for v, parts in self.parts.items()}


class EvidenceFactor:
    """One table for each of some rows, over those of the `scope` that are gaps in that row.

    `is_gap` has the axes (variable, row). Row `rows[k]` has `widths[k]` variables, which come next
    in `members`, and `sizes[k]` cells in C order. All the tables lie end to end in one flat array.
    They are ones, unless their `logs` are set or a subclass computes them.
    """

    logs: Floats | None = None
    hidden: Sequence[int] = ()
    """The continuous gaps that the factor integrates out."""

    def __init__(self, batch: Batch, rows: Ints, scope: Sequence[int], is_gap: Flags | bool = True):
        variables = np.array(scope, dtype=np.int64)
        is_member = np.full((len(scope), len(rows)), is_gap)
        self.rows, self.row_count, self.widths = rows, len(batch.cases), is_member.sum(axis=0)
        self.members = variables[is_member.T.nonzero()[1]]
        cards = np.where(is_member, batch.graph.cards[variables, None], 1)
        with np.errstate(over="ignore"):  # an infinite size is refused like any other large one
            self._sizes = cards.prod(axis=0, dtype=np.float64)
        self.sizes = cards.prod(axis=0)

    def __sizeof__(self) -> int:
        return sum(x.nbytes for x in vars(self).values() if isinstance(x, np.ndarray))

    def check_size(
        self, cases: Rows, holder: str, *, width: int = 1, points: int = 1, remedy: str = ""
    ) -> None:
        """Refuse if one row is too large, and ask for fewer rows if only all together are.

        Each cell stands for `width` numbers, and while its row is solved for `points` times that.
        The refusal calls the table a `holder`.
        """
        worst = int(self._sizes.argmax())
        largest = float(self._sizes[worst]) * width * points
        if (size := largest * _WORKING_COPIES) > settings.tree_cells:
            gaps = np.split(self.members, self.widths.cumsum())[worst].tolist()
            where = cases.where(self.rows[worst])
            raise EntangledError(holder, size, [*gaps, *self.hidden], [where], False, remedy)
        if self._sizes.sum() * width > max(largest, _MOST_BATCH_CELLS):
            raise CrowdedError

    def log_tables(self, densities: Densities) -> Floats:
        """Return the logarithms of all the rows' tables, end to end."""
        return np.zeros(self.sizes.sum()) if self.logs is None else self.logs

    def summarise(self, densities: Densities, posterior: Floats, into: Summaries) -> None:
        """Add the expected statistics of the factor's densities, if it has any."""

    def mixtures(self, densities: Densities, posterior: Floats, v: int) -> Iterator[Mixtures]:
        """Yield the distribution of a continuous variable, if this factor holds it as a gap."""
        yield from ()


def likelihood_factors(batch: Batch, targets: Sequence[int], wanted: Flags) -> list[EvidenceFactor]:
    """Return the factors of soft evidence, and of the observed targets, which become gaps.

    A target has to be a gap to have a posterior, so its state is kept as a likelihood of 0s and 1s.
    """
    graph, cases, codes = batch
    given = []
    for v in targets:
        rows = (codes[v] >= 0).nonzero()[0]
        given.append((v, rows, codes[v, rows, None] == np.arange(graph.cards[v])))
        codes[v] = GAP
    for v, likelihoods in cases.likelihoods.items():
        rows = ((likelihoods != 1).any(axis=1) & wanted[v]).nonzero()[0]
        given.append((v, rows, likelihoods[rows]))
    factors = []
    for v, rows, likelihoods in given:
        if len(rows):
            factors.append(EvidenceFactor(batch, rows, [v], graph.cards[v] > 1))
            factors[-1].logs = logarithm(likelihoods.astype(np.float64)).ravel()
    return factors


class DensityFactor(EvidenceFactor):
    """One density, in rows that have all its numbers. Each cell is one of the density's points.

    If the node's own number is a gap (`is_predicted`), its density integrates to 1. The tables are
    then ones, whose posterior weighs the node's distributions given each state of its parents.
    """

    def __init__(self, batch: Batch, rows: Ints, density: DensityScope, is_predicted: bool = False):
        graph, cases, codes = batch
        states = codes[np.array(density.discrete, dtype=np.int64)[:, None], rows]
        is_gap = states < 0
        super().__init__(batch, rows, density.discrete, is_gap)
        self.check_size(cases, "mixture", width=len(density.discrete) + len(density.reals))
        self.v, self.is_predicted = density.variable, is_predicted
        # Repeat each row for each of its cells, and read the cell's number as its gaps' states.
        owners = np.repeat(np.arange(len(rows)), self.sizes)
        cell, states = ranges(np.zeros_like(self.sizes), self.sizes), states.take(owners, axis=1)
        for axis in np.flatnonzero(is_gap.any(axis=1))[::-1]:
            is_open = is_gap[axis, owners]
            cell, state = np.divmod(cell, np.where(is_open, graph.cards[density.discrete[axis]], 1))
            states[axis] = np.where(is_open, state, states[axis])
        self.codes = graph.density_codes(density, states)
        reals = [cases.reals[u][rows][owners] for u in density.reals]
        self.reals = np.array(reals).reshape(len(reals), len(owners))

    def log_tables(self, densities: Densities) -> Floats:
        if self.is_predicted:
            return super().log_tables(densities)
        return np.asarray(densities.of[self.v].log_density(self.codes, self.reals))

    def summarise(self, densities: Densities, posterior: Floats, into: Summaries) -> None:
        if not self.is_predicted:
            summary = densities.of[self.v].summarise(self.codes, self.reals, posterior)
            into.parts[self.v].append(summary)

    def mixtures(self, densities: Densities, posterior: Floats, v: int) -> Iterator[Mixtures]:
        if self.is_predicted and v == self.v:
            frozen = densities.of[v].distribution(self.codes, self.reals)
            yield Mixtures.of(frozen, self.rows.repeat(self.sizes), posterior, self.row_count)
