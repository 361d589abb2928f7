"""The Gaussian node with terms: one linear regression on the features f of its parents.

    y ~ Normal(intercept + coefficients · f, sd²)

θ is the intercept, the coefficients and the sd, and the sufficient statistics are the moments of
(f, y). Both are laid out as those of a node with no terms whose parents were f, so the same
estimators serve. No feature has two continuous parents, so the node is linear Gaussian still.
"""

import math

import numpy as np
import pandas as pd

from bnlearn_params.arrays import HALF_LOG_TAU, Codes, Flags, Floats, Ints
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.density import ConditionalGaussian, LinearGaussian
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import label_index
from bnlearn_params.nodes.columns import column_moments
from bnlearn_params.nodes.estimator import Setup
from bnlearn_params.nodes.features import Features
from bnlearn_params.nodes.gaussian.estimator import GaussianEstimator
from bnlearn_params.nodes.gaussian.known import Known
from bnlearn_params.nodes.gaussian.model import (
    GaussianNotation,
    RegressionModel,
    require_positive_sd,
)
from bnlearn_params.nodes.gaussian.partly_fixed import PartlyFixedEstimator
from bnlearn_params.nodes.gaussian.regression import GaussianStatistics, theta_of
from bnlearn_params.nodes.gaussian.regressors import TermRegressors
from bnlearn_params.nodes.local_model import AnyModel
from bnlearn_params.nodes.notation import Entry
from bnlearn_params.nodes.parent_moments import ParentMoments
from bnlearn_params.nodes.regression_kind import TermsNotation, features_of
from bnlearn_params.nodes.table.layout import check_table_size


class TermsDensity(ConditionalGaussian):
    """Its `codes` have a row for each discrete parent."""

    def __init__(self, features: Features, theta: Floats) -> None:
        self.features, self.intercept, self.sd = features, theta[0], theta[-1:]
        self.tables = features.tables(theta[1:-1, None])

    @property
    def directions(self) -> Floats:
        return self.features.directions(self.tables) / self.sd

    def intercepts(self, codes: Codes) -> Floats:
        return np.asarray(self.intercept + self.features.predictors(self.tables, codes, None)[0])

    def at(self, codes: Codes) -> LinearGaussian:
        slopes = self.features.slopes(self.tables, codes)
        return LinearGaussian(self.intercepts(codes), slopes, self.sds(codes))

    def means(self, codes: Codes, reals: Floats) -> Floats:
        return np.asarray(self.intercept + self.features.predictors(self.tables, codes, reals)[0])

    def log_density(self, codes: Codes, reals: Floats) -> Floats:
        residuals = (reals[-1] - self.means(codes, reals)) / self.sd
        return np.asarray(-0.5 * residuals**2 - np.log(self.sd) - HALF_LOG_TAU)

    def summarise(self, codes: Codes, reals: Floats, weights: Floats) -> Moments:
        return self.features.moments(codes, reals, weights)


class TermsModel(RegressionModel):
    def __init__(self, graph: Graph, v: int) -> None:
        self.features = features = features_of(graph, v)
        features.require_at_most(features.size + 2, "Gaussian")
        super().__init__(graph, v, 1, features.size + 1)
        self.density_scope = features.scope(self.density_scope, 1)

    def estimator(self, setup: Setup[GaussianStatistics]) -> GaussianEstimator:
        cls = GaussianEstimator if setup.is_fixed is None else PartlyFixedEstimator
        return cls(TermRegressors(self.features), setup)

    def notation(self, v: int) -> "GaussianTermsNotation":
        return GaussianTermsNotation(self.features)

    def density(self, theta: Floats) -> TermsDensity:
        return TermsDensity(self.features, theta)

    def known(self, given: Floats, is_fixed: Flags) -> Known:
        """A parent's slope is its mean over all configurations."""
        known, features = super().known(given, is_fixed), self.features
        if known.slopes is None:
            return known
        by_parent = features.shares * (features.real_of == np.arange(features.reals)[:, None])
        return known._replace(slopes=known.slopes @ by_parent.T)

    def observe(self, rows: Rows, counts: Floats) -> GaussianStatistics:
        moments = self.features.moments(*self.complete_cases(rows))
        return GaussianStatistics(moments, column_moments(rows, self.reals))

    def counts(self, statistics: GaussianStatistics, v: int) -> Floats:
        return statistics.moments.n.reshape(())

    def parent_moments(self, statistics: GaussianStatistics, v: int) -> ParentMoments:
        return ParentMoments.of_features(self.features, statistics.moments)

    def with_states_reordered(self, thetas: Floats, v: int, u: int, order: Ints) -> Floats:
        matrix = self.features.reordering(self.discrete.index(u), order)
        return np.column_stack([thetas[:, :-1] @ matrix.T, thetas[:, -1]])


def by_configuration(model: AnyModel, theta: Floats) -> Entry:
    """Return a Gaussian node's entry as it would be with no terms, for other programs."""
    graph, [v] = model.graph, model.nodes
    if isinstance(model, TermsModel):
        cards = model.features.cards
        check_table_size(graph.nodes[v], (*cards, len(model.reals)))
        codes = np.indices(cards).reshape(len(cards), math.prod(cards))
        theta = theta_of(*model.density(theta).at(codes))
    return GaussianNotation(graph, v).entry(theta)


class GaussianTermsNotation(TermsNotation):
    def read(self, entry: object) -> Floats:
        names = ["intercept", "coefficients", "sd"]
        intercept, coefficients, written_sd = self.fields(entry, names, optional="coefficients")
        require_positive_sd(self.graph, self.v, sd := self.finite_array(written_sd, (), "sd"))
        intercept = self.finite_array(intercept, (), "intercept")
        return np.concatenate([intercept, self.read_coefficients(coefficients), sd], axis=None)

    def entry(self, values: Floats) -> Entry:
        coefficients = self.coefficients(values[1:-1])
        return {"intercept": values[0], "coefficients": coefficients, "sd": values[-1]}

    def labels(self) -> pd.Index:
        is_transformed = self.v in self.graph.transforms
        title = self.graph.name_on_scale(self.v) if is_transformed else "parameter"
        return label_index(["(intercept)", *self.features.names(), "(sd)"], title)

    def realigned(self, entry: Entry, alignment: Alignment) -> Entry:
        source = features_of(alignment.source, alignment.node(self.v))
        values = GaussianTermsNotation(source).read(entry)
        if (matrix := self.features.realigning(source, alignment)) is not None:
            values[:-1] = matrix @ values[:-1]
        return self.entry(values)
