"""The conditional linear Gaussian node.

Given the configuration c of its discrete parents and the values x of its continuous ones,

    y ~ Normal(intercept_c + slopes_c · x, sd_c²).

θ has the axes (configuration, term), where the terms are the intercept, the slopes and the sd. The
sufficient statistics are the moments of (x, y) in each configuration.
"""

import math

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Flags, Floats, Ints, flat_index
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.factor_graph import LinearGaussian
from bnlearn_params.engines.gaussian.moments import Moments, of_columns, of_points
from bnlearn_params.errors import StructureError
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.nodes.columns import column_moments
from bnlearn_params.nodes.estimator import Estimator, Setup
from bnlearn_params.nodes.gaussian.estimator import GaussianEstimator
from bnlearn_params.nodes.gaussian.known import Known
from bnlearn_params.nodes.gaussian.partly_fixed import PartlyFixedEstimator
from bnlearn_params.nodes.gaussian.pooling.design import is_pooled
from bnlearn_params.nodes.gaussian.pooling.estimator import PooledEstimator
from bnlearn_params.nodes.gaussian.prior import NormalGamma
from bnlearn_params.nodes.gaussian.regression import GaussianStatistics, line_of, squared_errors
from bnlearn_params.nodes.gaussian.regressors import Regressors
from bnlearn_params.nodes.imagined import NetworkPrior
from bnlearn_params.nodes.local_model import DensityModel
from bnlearn_params.nodes.notation import Entry, Notation
from bnlearn_params.nodes.parent_moments import ParentMoments
from bnlearn_params.nodes.table.layout import check_table_size


class RegressionModel(DensityModel[GaussianStatistics]):
    """A Gaussian node with terms or without: a linear regression in each of `configurations`.

    `reals` lists the continuous parents and then the node. `width` counts the regressors and the
    node.
    """

    prior_types = NormalGamma, NetworkPrior
    fixes_entries = True

    def __init__(self, graph: Graph, v: int, configurations: int, width: int) -> None:
        super().__init__(graph, v)
        self.density_scope = self.density_scope._replace(is_linear_gaussian=True)
        self.discrete, self.reals = self.density_scope.discrete, self.density_scope.reals
        self.configurations, self.width = configurations, width
        self.size = self.free_parameters = configurations * (width + 1)

    def known(self, given: Floats, is_fixed: Flags) -> Known:
        """Return the entries that are fixed, with a slope for each continuous parent."""
        return Known.of(given, is_fixed, self.width - 1)

    def settled(self, observed: GaussianStatistics, counts: Floats) -> GaussianStatistics:
        return observed

    def expect(self, counts: Floats, summary: Moments | None, theta: Floats) -> GaussianStatistics:
        """The columns' own moments are of observed values alone, so the E-step adds none."""
        moments = summary or Moments.zeros(self.configurations, self.width)
        return GaussianStatistics(moments, Moments.zeros(len(self.reals), 1))

    def log_likelihood(self, statistics: GaussianStatistics, theta: Floats) -> float:
        """Return −Σ over configurations of n log(sd √2π) + RSS / (2 sd²)."""
        line, moments = line_of(theta, self.width - 1), statistics.moments
        normalisers = moments.n * np.log(line.sd * math.sqrt(math.tau))
        return float(-(normalisers + squared_errors(moments, line) / line.sd**2 / 2).sum())


class GaussianModel(RegressionModel):
    """A Gaussian node with no terms."""

    def __init__(self, graph: Graph, v: int) -> None:
        self.shape = graph.shape(graph.discrete_parents(v))
        super().__init__(graph, v, math.prod(self.shape), len(graph.continuous_parents(v)) + 1)
        check_table_size(graph.nodes[v], (*self.shape, self.width**2))

    def estimator(self, setup: Setup[GaussianStatistics]) -> Estimator[GaussianStatistics]:
        regressors = Regressors(self.graph, self.v)
        if setup.is_fixed is not None:
            return PartlyFixedEstimator(regressors, setup)
        if setup.takes_default_prior(self.v) and is_pooled(self.shape, setup.available):
            return PooledEstimator(regressors, setup)
        return GaussianEstimator(regressors, setup)

    def notation(self, v: int) -> "GaussianNotation":
        return GaussianNotation(self.graph, v)

    def density(self, theta: Floats) -> LinearGaussian:
        return line_of(theta, self.width - 1)

    def observe(self, rows: Rows, counts: Floats) -> GaussianStatistics:
        family = self.discrete + self.reals
        if any(rows.columns[u].min(initial=0) < 0 for u in family):
            complete = (rows.codes(np.array(family)).min(axis=0) >= 0).nonzero()[0]
            moments = self._moments(rows, complete)
            return GaussianStatistics(moments, column_moments(rows, self.reals))
        # With no gaps, each column's own moments follow from the family's, and need no pass.
        pooled = moments = self._moments(rows, slice(None))
        if self.configurations > 1:
            pooled = moments.total()
        squares = pooled.scatter[0].diagonal()[:, None, None]
        columns = Moments(pooled.n.repeat(self.width), pooled.mean.T, squares)
        return GaussianStatistics(moments, columns)

    def _moments(self, rows: Rows, chosen: Ints | slice) -> Moments:
        """Return the moments of the `reals` by configuration, in rows that observe the family."""
        values = [rows.reals[u][chosen] for u in self.reals]
        if self.configurations == 1 and rows.weights is None:
            return of_columns(values)
        codes = (rows.column(u, chosen) for u in self.discrete)
        configuration = flat_index(codes, self.shape, len(values[0]))
        return of_points(values, configuration, rows.row_weights()[chosen], self.configurations)

    def counts(self, statistics: GaussianStatistics, v: int) -> Floats:
        return statistics.moments.n.reshape(self.shape)

    def support(self, statistics: GaussianStatistics, v: int) -> Floats:
        return statistics.moments.n

    def parent_moments(self, statistics: GaussianStatistics, v: int) -> ParentMoments | None:
        return ParentMoments.of_configurations(self.graph, v, statistics.moments)

    def by_state(self, v: int, u: int) -> Ints:
        places = np.arange(self.size).reshape(*self.shape, -1)
        return np.moveaxis(places, self.discrete.index(u), 0).reshape(self.graph.cards[u], -1)


def require_positive_sd(graph: Graph, v: int, sd: Floats) -> None:
    if (least := sd.min()) <= 0:
        raise StructureError(f"The sd of {graph.name(v)} must be above zero, not {least:g}.")


class GaussianNotation(Notation):
    def __init__(self, graph: Graph, v: int) -> None:
        super().__init__(graph, v)
        self.discrete = graph.discrete_parents(v)
        self.continuous = graph.continuous_parents(v)
        self.shape = graph.shape(self.discrete)

    def read(self, entry: object) -> Floats:
        names = ["intercept", "coefficients", "sd"]
        intercept, coefficients, sd = self.fields(entry, names, optional="coefficients")
        slopes = self.by_parent(self.continuous, coefficients, "coefficients")
        terms = [
            self.finite_array(intercept, self.shape, "intercept"),
            *(self.finite_array(slope, self.shape, "coefficients") for slope in slopes),
            self.finite_array(sd, self.shape, "sd"),
        ]
        require_positive_sd(self.graph, self.v, terms[-1])
        return np.stack(terms, axis=-1).ravel()

    def entry(self, values: Floats) -> Entry:
        intercept, *slopes, sd = np.moveaxis(values.reshape(*self.shape, -1), -1, 0)
        parents = (self.graph.nodes[u] for u in self.continuous)
        coefficients = dict(zip(parents, slopes, strict=True))
        return {"intercept": intercept, "coefficients": coefficients, "sd": sd}

    def _terms(self) -> list[Label]:
        return ["(intercept)", *map(self.graph.name_on_scale, self.continuous), "(sd)"]

    def labels(self) -> pd.Index:
        terms = label_index(self._terms(), "parameter")
        if not self.discrete:
            return terms
        return pd.MultiIndex.from_product([*map(self.graph.pandas_index, self.discrete), terms])

    def frame(self, values: Floats) -> pd.DataFrame:
        terms = label_index(self._terms())
        return pd.DataFrame(values.reshape(-1, len(terms)), self.graph.row_index(self.v), terms)

    def realigned(self, entry: Entry, alignment: Alignment) -> Entry:
        def moved(array: Floats) -> Floats:
            return alignment.table(np.asarray(array), self.v)

        coefficients = {parent: moved(slope) for parent, slope in entry["coefficients"].items()}
        intercept, sd = moved(entry["intercept"]), moved(entry["sd"])
        return {"intercept": intercept, "coefficients": coefficients, "sd": sd}
