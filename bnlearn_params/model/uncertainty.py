"""The posterior of a fit, from which all of its error bars come.

It is each local model's own posterior, corrected by a `Covariance` for gaps, for a survey's design
and for a learned prior. Where there is nothing to correct, a model's estimator answers alone.

An MLE fit has no posterior. Its confidence intervals are those of a *reference* posterior, under
the priors that give the classical ones: Jeffreys' interval for a proportion, Student's for a
regression, and Wald's for a logistic node.
"""

from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import tail_probability
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.axes import NetworkAxes
from bnlearn_params.model.covariance import Covariance, Loadings
from bnlearn_params.model.information import Information
from bnlearn_params.nodes.estimator import SUMMARY_DRAWS, Estimator, Marginals
from bnlearn_params.nodes.freedom import OF_PROBABILITY, UNLIMITED, Freedom, pooled_freedom
from bnlearn_params.nodes.table.axes import RowAxes, effective_totals
from bnlearn_params.nodes.table.dirichlet import Dirichlet
from bnlearn_params.nodes.views import Posterior

if TYPE_CHECKING:
    from bnlearn_params.model.fitted import Fit

_WEAK_VARIANCE = 10.0
"""An axis is weak if gaps multiply its variance by more than this."""
_FEWEST_RANKED = 200
"""The copula of `RowAxes` works by ranks, so at least so many draws are made together."""


class Uncertainty:
    """What is uncertain of a fit's θ. Each part is found when it is first needed.

    Attributes
    ----------
    centre
        The network of posterior means. For a MAP or an MLE fit it is not the fit's own.
    freedom
        In a survey, the degrees of freedom of each parameter's variance.
    """

    def __init__(self, fit: "Fit", information: Information | None) -> None:
        self.fit, self.information, self.assembly = fit, information, fit.joint.assembly
        self.estimators, self.statistics = fit.reference, fit.sufficient.statistics
        self.freedom = information.design.freedom if information and information.design else None
        self.centre = fit.joint
        if information:
            self.centre = Joint(fit.joint.graph, information.centre)
        elif fit.config.method != "bayes":
            means = self.estimators.maximise(self.statistics, fit.joint.theta)
            self.centre = Joint(fit.joint.graph, means)

    @cached_property
    def axes(self) -> NetworkAxes:
        return NetworkAxes(self.estimators, self.statistics, self.centre.theta)

    @cached_property
    def without_trends(self) -> Covariance:
        """The covariance without a learned prior's shared part, which no single row needs."""
        known = np.ones(self.axes.size)
        if self.information:
            known = np.minimum(self.axes.shares(self.fit.available), 1)
        return Covariance(self.axes, self.information, known)

    @cached_property
    def covariance(self) -> Covariance:
        return self.without_trends.with_loadings(self._loadings())

    @property
    def is_linearisable(self) -> bool:
        """Whether the `covariance` is all there is to know, so that the delta method can serve.

        It knows nothing of constraints, nor of a noisy-MAX node whose own estimator answers.
        """
        has_effects = any(model.auxiliary for model in self.assembly.models)
        return not self.fit.config.constraints and (bool(self.information) or not has_effects)

    @property
    def has_weak_direction(self) -> bool:
        """Whether the gaps hide nearly all that is known of some parameter.

        The posterior may then be a long curved ridge, which draws leave and the delta method keeps
        to. This needs the whole matrix, as draws do.
        """
        return bool(self.information) and self.without_trends.variances.max() > _WEAK_VARIANCE

    def freedom_of(self, gradients: Floats) -> Freedom:
        """Return that of linear functions of x, given by (function, axis)."""
        if self.freedom is None:
            return None
        return pooled_freedom(self.freedom, gradients**2 * self.without_trends.variances)

    def radius(self, gradient: Floats, level: float, *, is_number: bool) -> float:
        """Return how many of its sds the interval of a linear function reaches to either side.

        A mean whose sd is estimated has Student's t. Its freedom is Welch and Satterthwaite's,
        from the squared scales s² of its independent parts: (Σ s²)² / Σ (s⁴ / freedom).
        """
        from scipy.special import ndtri, stdtrit

        of_design, shrinkage, freedom = self.freedom_of(gradient[None]), 1.0, np.inf
        if is_number and gradient.any():
            parts = [own.student_parts(gradient[part]) for own, _, part in self.axes]
            variances, each = np.concatenate(parts, axis=1)
            squares = variances * (1 - 2 / each)
            shrinkage, shares = squares.sum() / variances.sum(), squares / squares.sum()
            freedom = 1 / max((shares**2 / each).sum(), 1e-300)
        if of_design is not None:
            freedom = min(freedom, of_design[0])
        tail = tail_probability(level)
        return -float((stdtrit(freedom, tail) if freedom < 1e9 else ndtri(tail)) * shrinkage**0.5)

    # Plain tables

    @property
    def _table_axes(self) -> RowAxes[Floats]:
        axes = self.axes.each[0]
        assert isinstance(axes, RowAxes)
        return axes

    @cached_property
    def _effective_totals(self) -> Floats:
        """For each cell of the tables, the total of the Dirichlet that stands in for its row."""
        axes, variances = self._table_axes, self.without_trends.variances[self.assembly.parts[0]]
        return effective_totals(axes.totals, axes.row_means(variances))

    @cached_property
    def _cell_totals(self) -> Floats:
        """The same for the Beta that has each cell's own variance."""
        axes, covariance, part = self._table_axes, self.without_trends, self.assembly.parts[0]
        variances, is_dense = covariance.variances[part], covariance.is_dense[part]
        return effective_totals(
            axes.totals, axes.cell_variances(variances, is_dense, covariance.blocks)
        )

    def _loadings(self) -> dict[int, Loadings]:
        """Return how each learned prior's shared factors shift the score of its table."""
        tables, loadings = self.assembly.tables, {}
        for v, by_factor in tables.shared_uncertainty(self.estimators.of_tables.setup).items():
            part = tables.part(v)
            # A survey's sandwich has the shared part in it already.
            if self.freedom is not None and self.without_trends.is_dense[part].any():
                continue
            axes, variances = self._table_axes, self.without_trends.sparse_variances[part]
            totals = effective_totals(axes.totals[part], variances)
            loadings[v] = Loadings(part, axes.loadings(part, by_factor, totals))
        return loadings

    def overstated_cases(self, v: int) -> Floats:
        """Return for each row of a plain table by how much its count exceeds its effective one."""
        cells = self.assembly.part(v)
        excess = self._table_axes.totals[cells] - self._effective_totals[cells]
        return excess[:: self.assembly.graph.cards[v]]

    def overstated_cases_by_cell(self, v: int) -> Floats:
        """Return the same as each cell's own variance has it, with the axes (row, state)."""
        cells = self.assembly.part(v)
        excess = self._table_axes.totals[cells] - self._cell_totals[cells]
        return excess.reshape(-1, self.assembly.graph.cards[v])

    # Draws

    def draws(self, random: np.random.Generator, count: int) -> Floats:
        """Return draws of θ, with the axes (draw, parameter)."""
        return self._draws(self.covariance, range(len(self.assembly.models)), random, count)

    def _draws(
        self, covariance: Covariance, models: range, random: np.random.Generator, count: int
    ) -> Floats:
        """Return draws of the parameters of some consecutive models."""

        @cache
        def normals() -> tuple[Floats, Floats]:
            """All models share one draw of x, which is how they keep their correlations."""
            return covariance.normals(random, max(count, _FEWEST_RANKED))

        drawn = []
        for k in models:
            axes, part = self.axes.each[k], self.assembly.parts[k]
            has_trends = self.assembly.models[k] is self.assembly.tables and covariance.loadings
            if axes is None or (covariance.is_identity(part) and not has_trends):
                estimator, theta = self.estimators.each[k], self.fit.joint.theta[part]
                drawn.append(estimator.draws(self.statistics[k], theta, random, count))
            else:
                x, variances = normals()
                drawn.append(axes.draws(x[:, part], variances[part], random)[:count])
        return np.concatenate(drawn, axis=1)

    # One node

    def _estimator(self, k: int) -> Estimator[Any] | None:
        """Return an estimator that summarises model k's posterior, or None if that takes draws."""
        estimator, part = self.estimators.each[k], self.assembly.parts[k]
        if not self.information or (axes := self.axes.each[k]) is None:
            return estimator
        if self.without_trends.is_identity(part):
            return estimator
        return estimator.widened(
            axes, lambda places: self.without_trends.blocks(places + part.start)
        )

    def of_node(self, v: int) -> Dirichlet | Posterior:
        fit, graph, k = self.fit, self.assembly.graph, self.assembly.owner[v]
        counts = fit.table_counts(v)
        if counts is not None and all(graph.position(c.node) != v for c in fit.config.constraints):
            return self._dirichlet(v, counts)
        model, theta = self.assembly.local(fit.joint.theta, v)
        if estimator := self._estimator(k):
            marginals = estimator.marginals(self.statistics[k], theta)
        else:
            random = np.random.default_rng(0)
            draws = self._draws(self.without_trends, range(k, k + 1), random, SUMMARY_DRAWS)
            limits = OF_PROBABILITY if isinstance(self.axes.each[k], RowAxes) else UNLIMITED
            marginals = Marginals.of_draws(draws, limits)
        freedom = None if self.freedom is None else self.freedom[self.assembly.parts[k]]
        return Posterior(model, v, marginals, freedom)

    def _dirichlet(self, v: int, counts: Floats) -> Dirichlet:
        graph, table = self.assembly.graph, partial(self.assembly.tables.layout.table, v=v)
        if not self.information or self.without_trends.is_identity(self.assembly.part(v)):
            alpha = self.estimators.of_tables.concentration(self.statistics.of_tables)
            return Dirichlet(graph, v, counts, table(alpha))
        alpha, totals = table(self.centre.theta) * table(self._effective_totals), self._cell_totals
        freedom = None if self.freedom is None else table(self.freedom)
        return Dirichlet(graph, v, counts, alpha, cell_totals=table(totals), freedom=freedom)

    def predictive(self, rows: Rows, v: int) -> tuple[Floats, Floats]:
        """Return the scale and the freedom of Student's t for a Gaussian node, in each row."""
        k = self.assembly.owner[v]
        estimator = self._estimator(k)
        assert estimator is not None
        return estimator.predictive(self.statistics[k], rows, v)
