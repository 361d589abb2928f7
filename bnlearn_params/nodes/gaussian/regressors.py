"""What the axes of a Gaussian node's moments stand for, which is all that differs with terms."""

import numpy as np

from bnlearn_params.arrays import Floats, Ints, flat_index
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.gaussian.moments import Moments, of_matrix
from bnlearn_params.graph.graph import Graph
from bnlearn_params.nodes.columns import centres_and_scales
from bnlearn_params.nodes.features import Features
from bnlearn_params.nodes.gaussian.regression import GaussianStatistics
from bnlearn_params.nodes.imagined import NetworkPrior


class Regressors:
    """With no terms, they are the continuous parents, in each configuration of the others."""

    noun = "continuous parents"

    def __init__(self, graph: Graph, v: int) -> None:
        self.graph, self.v, self.name = graph, v, graph.name(v)

    def given(self, configuration: int) -> str:
        """Return the words that follow the node's name in a message, as " given a='x'"."""
        return self.graph.given(self.v, configuration)

    def with_units(self, statistics: GaussianStatistics) -> GaussianStatistics:
        """Return the statistics with one of the `columns` for each regressor, and the node's."""
        return statistics

    def points(self, rows: Rows, v: int) -> tuple[Ints, Floats]:
        """Return each row's configuration, and its regressors by (row, regressor).

        v says whose parents to read, of the nodes that share these parameters.
        """
        discrete = self.graph.discrete_parents(v)
        at = flat_index(map(rows.column, discrete), self.graph.shape(discrete), len(rows))
        return at, self._reals(rows, v).T

    def _reals(self, rows: Rows, v: int) -> Floats:
        reals = [rows.reals[u] for u in self.graph.continuous_parents(v)]
        return np.reshape(reals, (len(reals), len(rows)))

    def imagined(self, prior: NetworkPrior) -> Moments:
        """Return their moments in the cases that an expert's prior stands for."""
        return prior.parent_moments(self.graph, self.v)

    def with_slope(self, slopes: Floats, real: int, slope: float) -> Floats:
        """Return new slopes, in which a continuous parent has this one whatever the states."""
        return np.where(np.arange(slopes.shape[1]) == real, slope, slopes)


class TermRegressors(Regressors):
    """With terms, they are the features, and there is a single configuration."""

    noun = "terms"

    def __init__(self, features: Features) -> None:
        super().__init__(features.graph, features.v)
        self.features = features

    def given(self, configuration: int) -> str:
        return ""

    def with_units(self, statistics: GaussianStatistics) -> GaussianStatistics:
        """A feature gets the mean and variance that it would have if all states were as common."""
        features, columns = self.features, statistics.columns
        centres, scales = centres_and_scales(columns)
        shares, means = features.shares, features.of_reals(centres, 1)
        variances = shares * (features.of_reals(scales, 0) ** 2 + (1 - shares) * means**2)
        n = features.of_reals(columns.n, 1)
        scatter = np.append(variances * np.where(n > 0, n, 1), columns.scatter[-1])
        mean = np.append(shares * means, centres[-1])
        own = Moments(np.append(n, columns.n[-1]), mean[:, None], scatter[:, None, None])
        return GaussianStatistics(statistics.moments, own)

    def points(self, rows: Rows, v: int) -> tuple[Ints, Floats]:
        codes = rows.codes(np.array(self.graph.discrete_parents(v), np.int64))
        return np.zeros(len(rows), np.int64), self.features.matrix(codes, self._reals(rows, v)).T

    def imagined(self, prior: NetworkPrior) -> Moments:
        cases = prior.parent_cases(self.graph, self.v).topped_up(self.features.cards)
        return of_matrix(self.features.matrix(cases.codes, cases.reals), cases.weights)

    def with_slope(self, slopes: Floats, real: int, slope: float) -> Floats:
        """The first term that has the parent spans all cells, so the later ones can be 0."""
        features = self.features
        result = np.where(features.real_of == real, 0, slopes)
        pairs = zip(features.terms, features.parts, strict=True)
        result[:, next(part for term, part in pairs if term.real == real)] = slope
        return result
