"""The check of one node: a residual for each case, summed by group and tested.

=================  ================================  =========================================
Check              Is for                            A case's residual
=================  ================================  =========================================
TableCheck         a plain table                     its state's indicator − the table's row
DiscreteCheck      any other discrete node           its state's indicator − P(node | parents)
GaussianCheck      a linear Gaussian node            z and |z| − E|z|, for z = (y − mean) / sd
QuantileCheck      any other continuous node         the same, for the quantile residual z
=================  ================================  =========================================
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import (
    Codes,
    Flags,
    Floats,
    Ints,
    flat_index,
    spans,
    starts_of,
    summed_by,
)
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.density import ConditionalGaussian, ContinuousDensity, DensityScope
from bnlearn_params.engines.sampling.variates import generator
from bnlearn_params.graph.labels import Label
from bnlearn_params.inference.conditionals import conditional, values_of
from bnlearn_params.inference.sampling import sampled_rows
from bnlearn_params.learning.checking.completing import Completions
from bnlearn_params.learning.checking.groups import GroupKey, Groups, positions_by_value
from bnlearn_params.learning.checking.score_test import (
    ResidualSums,
    ScoreTest,
    missing_information,
    score_test,
)
from bnlearn_params.model.assembly import maximising_assembly
from bnlearn_params.model.draws import thinned
from bnlearn_params.model.posterior import ParameterPosterior

_CELLS_A_BATCH = 2**22
_TYPICAL_CASES = 4000
# A table's missing information is a matrix over pairs of states for each row, which limits both.
_MOST_DRAWN_STATES = 128
_MOST_MATRIX_CELLS = 2**25
_MOST_RANDOMISATIONS = 2**20
# So many draws of θ give a variance to within 7%, on so many cases of each group in each block.
_DRAWS_FOR_SPREAD = 400
_CASES_FOR_SPREAD = 64
_MEAN_DEVIATION = math.sqrt(2 / math.pi)
"""E|z| for a standard normal z. The variance of |z| is 1 less the square of this."""


class Finding(NamedTuple):
    """What is furthest off in a group, as `check_tables` shows it.

    `deviance` is χ² with `freedom` degrees of freedom, if the model's parameters are right.
    """

    state: Label
    expected: float
    observed: float
    deviance: float
    freedom: int


class Misfit(NamedTuple):
    """A group and its finding. `row` is its configuration of the parents, if it is one.

    `worth` is the number of training cases that would leave the group's distribution as uncertain
    as it is over the draws of θ. It is infinite for a single θ.
    """

    row: int | None
    given: str
    cases: float
    finding: Finding
    worth: float


class NodeCheck(ABC):
    """Gathers the sums for node v from blocks of completed rows, and then tests them.

    Attributes
    ----------
    joint, thetas
        The network that is tested, and the draws whose mean it is, with the axes (draw, parameter).
    cases, complete_cases
        The cases that have counted so far, and those of them that had no gap in the family.
    takes_draws, has_left_out
        Whether cases with a gap in the family count; and if not, whether there were any.
    """

    takes_draws = True
    has_left_out = False

    def __init__(self, posterior: ParameterPosterior, v: int) -> None:
        self.joint, self.thetas = posterior.mean, posterior.thetas
        self.graph, self.v = posterior.graph, v
        self.family = [*self.graph.parents[v], v]
        self.cases = self.complete_cases = 0.0

    def add(self, block: Completions) -> None:
        is_complete = np.asarray(block.observed[self.family].all(axis=0))[block.row_of]
        is_used = block.informed[self.v][block.row_of]
        for u in self.family:  # a row that could not be completed still has its gaps
            is_used &= block.draws.columns[u] >= 0
        if not self.takes_draws:
            self.has_left_out |= bool((is_used & ~is_complete).any())
            is_used &= is_complete
        if len(chosen := is_used.nonzero()[0]):
            weights = (block.weights / block.repeats)[block.row_of[chosen]]
            is_drawn = ~is_complete[chosen]
            self.cases += weights.sum()
            self.complete_cases += weights[~is_drawn].sum()
            self._add(block, chosen, weights, is_drawn)

    @abstractmethod
    def _add(self, block: Completions, chosen: Ints, weights: Floats, is_drawn: Flags) -> None:
        """Take in the `chosen` draws, each with its weight and whether its family had a gap."""

    @abstractmethod
    def misfits(self) -> Iterator[Misfit]:
        """Yield the result for each group that had cases."""


class TableCheck(NodeCheck):
    """A plain table, row by row. `table` and `counts` have the axes (configuration, state).

    All sums but the missing information follow from the counts, so a complete case is only counted.
    """

    def __init__(self, posterior: ParameterPosterior, v: int) -> None:
        super().__init__(posterior, v)
        self.states = states = self.graph.cards[v]
        self.table = self.joint.assembly.table(self.joint.theta, v).reshape(-1, states)
        self.counts = np.zeros(self.table.shape)
        self.missing: dict[int, Floats] = defaultdict(lambda: np.zeros((states, states)))
        matrix_cells = self.table.size * states
        self.takes_draws = states <= _MOST_DRAWN_STATES and matrix_cells <= _MOST_MATRIX_CELLS

    def _add(self, block: Completions, chosen: Ints, weights: Floats, is_drawn: Flags) -> None:
        codes = (block.draws.column(u, chosen) for u in self.family)
        cells = flat_index(codes, self.graph.shape(self.family), len(chosen))
        self.counts += summed_by(cells, weights, self.table.size).reshape(self.table.shape)
        configurations, states = np.divmod(cells[is_drawn], self.states)
        row_of = block.row_of[chosen[is_drawn]]
        for j, places in positions_by_value(configurations):
            s = _indicators(states[places], self.states) - self.table[j]
            self.missing[j] += missing_information(s, row_of[places], block.weights, block.repeats)

    def misfits(self) -> Iterator[Misfit]:
        labels = self.graph.states(self.v).labels
        spread = self.thetas[:, self.joint.assembly.part(self.v)].var(0).reshape(self.table.shape)
        for j in np.flatnonzero(self.counts.any(axis=1)).tolist():
            counts, p = self.counts[j], self.table[j]
            n, test = counts.sum(), None
            # With no gaps, or with a state that the model rules out, the G statistic needs no help.
            if j in self.missing and not counts[p == 0].any():
                s = np.eye(len(p)) - p  # row k is the residual of a case in state k
                variance, scatter = n * (s.T * p) @ s, (s.T * counts) @ s
                test = score_test(ResidualSums(counts - n * p, variance, scatter, self.missing[j]))
            finding = _g_test(labels, n, p, counts / n, test)
            worth = _dirichlet_worth(p @ (1 - p), spread[j].sum())
            yield Misfit(j, self.graph.conditions(self.v, j), n, finding, worth)


class _GroupedCheck(NodeCheck):
    """A node whose distribution may differ from case to case within a group.

    For each group, `sums` has its cases, the sums of their summands, and those of their residuals.
    If θ has several draws, `by_theta` has the sums of summands under each. Axes: (draw, summand).
    """

    def __init__(self, posterior: ParameterPosterior, v: int, typical: Rows | None) -> None:
        super().__init__(posterior, v)
        self.groups = Groups(self.graph, v, typical)
        self.by_theta: dict[GroupKey, Floats] = {}
        self.sums: dict[GroupKey, tuple[float, Floats, ResidualSums]] = {}

    def _add(self, block: Completions, chosen: Ints, weights: Floats, is_drawn: Flags) -> None:
        residuals, summands = self._residuals_and_summands(self.joint.theta, block.draws, chosen)
        groups = dict(self.groups.split(block.draws, chosen, weights))
        if len(self.thetas) > 1:
            self._add_under_each_theta(block.draws, chosen, weights, groups)
        for key, places in groups.items():
            s, own, w = residuals[places], summands[places], weights[places]
            row_of = block.row_of[chosen[places]]
            missing = missing_information(s, row_of, block.weights, block.repeats)
            sums = ResidualSums(w @ s, self._variance(own, w), (s.T * w) @ s, missing)
            cases, totals = w.sum(), w @ own
            if key in self.sums:
                old_cases, old_totals, old_sums = self.sums[key]
                cases, totals, sums = old_cases + cases, old_totals + totals, old_sums + sums
            self.sums[key] = cases, totals, sums

    def _add_under_each_theta(
        self, draws: Rows, chosen: Ints, weights: Floats, groups: dict[GroupKey, Ints]
    ) -> None:
        """Add to `by_theta`. Only its spread matters, so a few cases stand for each group."""
        few = [places[:: -(-len(places) // _CASES_FOR_SPREAD)] for places in groups.values()]
        starts, places = starts_of(map(len, few))[:-1], np.concatenate(few)
        w, sums = weights[places], []
        for theta in thinned(self.thetas, _DRAWS_FOR_SPREAD):
            _, summands = self._residuals_and_summands(theta, draws, chosen[places])
            sums.append(np.add.reduceat(w[:, None] * summands, starts))
        means = np.array(sums) / np.add.reduceat(w, starts)[:, None]  # (draw, group, summand)
        for k, (key, own) in enumerate(groups.items()):
            self.by_theta[key] = self.by_theta.get(key, 0) + weights[own].sum() * means[:, k]

    def misfits(self) -> Iterator[Misfit]:
        for key, (n, totals, sums) in sorted(self.sums.items()):
            row = key[1] if key[0] == self.v else None
            finding, worth = self._finding(n, totals / n, sums), math.inf
            if key in self.by_theta:
                worth = self._worth(self.by_theta[key] / n, sums.variance / n)
            yield Misfit(row, self.groups.given(key), n, finding, worth)

    @abstractmethod
    def _worth(self, means: Floats, variance: Floats) -> float:
        """Return `Misfit.worth`, from the summands' means by draw and a residual's variance."""

    @abstractmethod
    def _residuals_and_summands(
        self, theta: Floats, draws: Rows, chosen: Ints
    ) -> tuple[Floats, Floats]:
        """Return the residuals, and the numbers whose means describe a group. Axes: (case, any)."""

    @abstractmethod
    def _variance(self, summands: Floats, weights: Floats) -> Floats:
        """Return the variance that the model gives to Σ weight · residual."""

    @abstractmethod
    def _finding(self, n: float, means: Floats, sums: ResidualSums) -> Finding:
        """Test a group of n cases, given the means of their summands."""


class DiscreteCheck(_GroupedCheck):
    """A discrete node that is no plain table.

    A case's summands are P(state | parents) for each state, and last whether its own is impossible.
    """

    def _worth(self, means: Floats, variance: Floats) -> float:
        return _dirichlet_worth(variance.trace(), means[:, :-1].var(0).sum())

    def _probabilities(self, theta: Floats, draws: Rows, chosen: Ints) -> Floats:
        """Return P(node | parents), with the axes (case, state)."""
        # The draws have no auxiliary variables, so take the form of the model that has none.
        assembly, states = self.graph.derived(maximising_assembly), self.graph.cards[self.v]
        p = np.empty((len(chosen), states))
        for start, stop in spans(len(chosen), _CELLS_A_BATCH // (len(self.family) + states)):
            batch = chosen[start:stop]
            points = {u: values_of(draws, u, batch) for u in self.graph.parents[self.v]}
            p[start:stop] = conditional(assembly, theta, self.v, points, len(batch))
        return p

    def _residuals_and_summands(
        self, theta: Floats, draws: Rows, chosen: Ints
    ) -> tuple[Floats, Floats]:
        p = self._probabilities(theta, draws, chosen)
        indicators = _indicators(draws.column(self.v, chosen), p.shape[1])
        is_impossible = (indicators * p).sum(1) == 0
        return indicators - p, np.column_stack([p, is_impossible])

    def _variance(self, summands: Floats, weights: Floats) -> Floats:
        """Return Σ weight · (diag(p) − p pᵀ)."""
        p = summands[:, :-1]
        products = (p.T * weights) @ p
        np.fill_diagonal(products, 0)
        # p (1 − p) is taken as p times the other states' sum, which keeps its digits near 1.
        return np.asarray(np.diag(products.sum(1)) - products)

    def _finding(self, n: float, means: Floats, sums: ResidualSums) -> Finding:
        labels, p, impossible_share = self.graph.states(self.v).labels, means[:-1], means[-1]
        shares = np.maximum(p + sums.total / n, 0)
        if impossible_share:
            return _g_test(labels, n, p, shares, None)._replace(deviance=math.inf)
        return _g_test(labels, n, p, shares, score_test(sums))


class _NormalScoreCheck(_GroupedCheck):
    """A continuous node, through a score z that is standard normal if the model is right.

    The residual is (z, |z| − E|z|), which tests the mean and the sd. The sum of |z| is nearly as
    telling as that of z², and much closer to normal in a small group. The summands are the mean
    and the sd that the model gives to the case, its value, and whether that value is impossible.
    """

    @abstractmethod
    def _scores(self, theta: Floats, draws: Rows, chosen: Ints) -> tuple[Floats, Floats, Floats]:
        """Return each case's z, which is NaN if it is impossible, and its model's mean and sd."""

    def _residuals_and_summands(
        self, theta: Floats, draws: Rows, chosen: Ints
    ) -> tuple[Floats, Floats]:
        z, means, sds = self._scores(theta, draws, chosen)
        is_impossible = np.isnan(z)
        z[is_impossible] = 0
        residuals = np.column_stack([z, np.abs(z) - _MEAN_DEVIATION])
        return residuals, np.column_stack([means, sds, draws.reals[self.v][chosen], is_impossible])

    def _variance(self, summands: Floats, weights: Floats) -> Floats:
        return np.diag([1, 1 - _MEAN_DEVIATION**2]) * float(weights.sum())

    def _worth(self, means: Floats, variance: Floats) -> float:
        """N cases leave Var(mean) = sd² / N and Var(sd) = sd² / 2N. Take the smaller N."""
        mean, sd = means[:, 0], means[:, 1]
        spread = max(mean.var(), 2 * sd.var())
        return float(sd.mean() ** 2 / spread) if spread else math.inf

    def _finding(self, n: float, means: Floats, sums: ResidualSums) -> Finding:
        """Blame the mean or the sd, whichever explains more of the loss in log-likelihood.

        If z has the mean `offset` and the variance `ratio`, twice that loss per case is
        offset² + (ratio − 1 − log ratio).
        """
        mean, sd, completed_mean, impossible_share = means
        deviance, freedom, shift = score_test(sums)
        if impossible_share:
            return Finding("impossible", 0.0, impossible_share, math.inf, freedom)
        # Draws from the model dilute a change: var(completed z) − 1 = share · (ratio − 1), where
        # `share` is the part of the information on the spread that the gaps do not hide.
        offset, completed_offset = shift[0] / n, sums.total[0] / n
        share = 1 - sums.missing[1, 1] / max(sums.scatter[1, 1], sums.variance[1, 1])
        completed_ratio = sums.scatter[0, 0] / n - completed_offset**2
        ratio = max(1 + (completed_ratio - 1) / max(share, 1e-9), 0)
        if n < 2 or offset**2 >= ratio - 1 - math.log(ratio or 1e-300):
            observed = completed_mean + (offset - completed_offset) * sd
            return Finding("mean", mean, observed, deviance, freedom)
        return Finding("sd", sd, sd * math.sqrt(ratio), deviance, freedom)


class GaussianCheck(_NormalScoreCheck):
    """A linear Gaussian node, whose z is its standardised residual."""

    def _scores(self, theta: Floats, draws: Rows, chosen: Ints) -> tuple[Floats, Floats, Floats]:
        model, theta = self.joint.assembly.local(theta, self.v)
        density, scope = model.density(theta), model.density_scope
        assert scope is not None
        assert isinstance(density, ConditionalGaussian)
        codes, reals = _points(scope, draws, chosen)
        codes = self.joint.factors.density_codes(scope, codes)
        means, sds = density.means(codes, reals), density.sds(codes)
        return (draws.reals[self.v][chosen] - means) / sds, means, sds


class QuantileCheck(_NormalScoreCheck):
    """Any other continuous node, by randomised quantile residuals.

        z = Φ⁻¹(F(y) − u · P(y)),    u ~ Uniform(0, 1)

    F is the node's cdf given its parents. P(y) is the jump of F at y, which only a count has.
    The method is Dunn and Smyth's (1996), as R's `topmodels::qresiduals` describes it.
    """

    def __init__(self, posterior: ParameterPosterior, v: int, typical: Rows | None) -> None:
        super().__init__(posterior, v, typical)
        self.random = generator(v)

    def _add(self, block: Completions, chosen: Ints, weights: Floats, is_drawn: Flags) -> None:
        """Give a row that stands for w cases w variates u, as its cases would each have had one.

        A row with gaps has several draws already, and each of those gets one variate.
        """
        share = min(_MOST_RANDOMISATIONS / block.weights.sum(), 1)
        is_repeated = (block.repeats == 1) & (block.weights > 1)
        by_row = np.where(is_repeated, np.maximum(np.ceil(share * block.weights), 2), 1).astype(int)
        copies = by_row[block.row_of[chosen]]
        block, weights = block._replace(repeats=block.repeats * by_row), weights / copies
        super()._add(block, chosen.repeat(copies), weights.repeat(copies), is_drawn.repeat(copies))

    def _scores(self, theta: Floats, draws: Rows, chosen: Ints) -> tuple[Floats, Floats, Floats]:
        from scipy.special import ndtri  # Φ⁻¹

        model, theta = self.joint.assembly.local(theta, self.v)
        density, scope = model.density(theta), model.density_scope
        assert scope is not None
        assert isinstance(density, ContinuousDensity)
        codes, reals = _points(scope, draws, chosen)
        frozen, log_p = density.distribution(codes, reals), density.log_density(codes, reals)
        jump = np.exp(log_p) * self.random.random(len(chosen)) if hasattr(frozen.dist, "pmf") else 0
        below, above = frozen.cdf(reals[-1]) - jump, frozen.sf(reals[-1]) + jump
        # The smaller tail keeps its digits, where the larger would round to 1.
        lower_z = ndtri(np.maximum(np.minimum(below, above), np.finfo(float).tiny))
        z = np.where(log_p == -np.inf, np.nan, np.where(below < above, lower_z, -lower_z))
        return z, np.broadcast_to(frozen.mean(), z.shape), np.broadcast_to(frozen.std(), z.shape)


def _dirichlet_worth(variance: float, spread: float) -> float:
    """Return the N at which Σ Var(p) = Σ p (1 − p) / (N + 1), given those two sums over states."""
    return float(max(variance / spread - 1, 0)) if spread else math.inf


def _points(scope: DensityScope, draws: Rows, chosen: Ints) -> tuple[Codes, Floats]:
    """Return the chosen draws as a density takes them. Axes of both: (variable, case)."""
    reals = np.reshape([draws.reals[u][chosen] for u in scope.reals], (-1, len(chosen)))
    return draws.codes(np.array(scope.discrete, np.int64), chosen), reals


def _indicators(states: Codes, count: int) -> Floats:
    """Return the one-hot coding of states, with the axes (case, state)."""
    return np.asarray(np.equal.outer(states, np.arange(count)), np.float64)


def _g_test(
    labels: Sequence[Label], n: float, p: Floats, shares: Floats, test: ScoreTest | None
) -> Finding:
    """Compare the shares of the states among n cases with p, by G = 2 n Σ share · log(share / p).

    A score `test` allows for gaps. But its statistic is Pearson's X² where there are none, and so
    overstates a rare state. It is therefore scaled by G / X² at its own estimate of the shares,
    which makes it G in that case.
    """
    from scipy.special import rel_entr

    if test is not None:
        # The estimate is p + step, cut short where a share would fall below zero.
        step = test.shift / n
        reach = np.divide(p, -step, out=np.ones(len(p)), where=(step < -p) & (p > 0)).min()
        shares = np.maximum(p + reach * step, 0) * (p > 0)
    g_per_case = max(2 * float((rel_entr(shares, p) - shares + p).sum()), 0)
    deviance, freedom = n * g_per_case, int(np.count_nonzero(p)) - 1
    if test is not None:
        pearson_per_case = float(((shares - p)[p > 0] ** 2 / p[p > 0]).sum())
        scale = g_per_case / pearson_per_case if pearson_per_case > 1e-12 else 1
        deviance, freedom = test.statistic * scale, test.freedom
    # Two states are always equally far off, and then the one that has gained is named.
    worst = int((np.abs(shares - p) + 1e-6 * (shares - p)).argmax())
    return Finding(labels[worst], p[worst], shares[worst], deviance, max(freedom, 1))


def checks_of(posterior: ParameterPosterior) -> list[NodeCheck]:
    """Return a check for each node that has parameters. Nodes that share theirs get one each."""
    graph, assembly, typical = posterior.graph, posterior.mean.assembly, None
    if graph.continuous and not graph.is_dynamic:
        typical = sampled_rows(posterior.mean, _TYPICAL_CASES, 0)

    def check_of(v: int) -> NodeCheck:
        if assembly.is_table(v):
            return TableCheck(posterior, v)
        scope = assembly.model_of(v).density_scope
        if scope is None or not scope.is_continuous:
            return DiscreteCheck(posterior, v, typical)
        return (GaussianCheck if scope.is_linear_gaussian else QuantileCheck)(posterior, v, typical)

    chance_nodes = (v for v in range(len(graph.nodes)) if v not in graph.decisions)
    return [check_of(v) for v in chance_nodes if assembly.free_parameters(v)]
