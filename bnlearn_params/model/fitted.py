"""A network together with what it was learned from."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import BayesNetError, advice, warn
from bnlearn_params.graph.labels import Label
from bnlearn_params.markup import Support
from bnlearn_params.model.assembly import Joint, Statistics
from bnlearn_params.model.cases import Cases
from bnlearn_params.model.caveats import caveats_of
from bnlearn_params.model.counts import Counts, SufficientStatistics, counts_of
from bnlearn_params.model.dependence import Dependence, dependences_with_gaps
from bnlearn_params.model.estimators import Estimators, FitConfig, Priors
from bnlearn_params.model.information import Deferred
from bnlearn_params.model.network import Network
from bnlearn_params.model.report import FitHistory, FitReport, support_of
from bnlearn_params.model.uncertainty import Uncertainty
from bnlearn_params.nodes.estimator import Estimator
from bnlearn_params.nodes.regression_kind import terms_of
from bnlearn_params.nodes.statistics import LocalStatistics
from bnlearn_params.nodes.table.cpt import CPT
from bnlearn_params.nodes.table.dirichlet import Dirichlet
from bnlearn_params.nodes.views import CPD, Posterior, RegressionCPD


@dataclass(frozen=True)
class Fit:
    """A `FittedNetwork` as the package sees it: all that a posterior or an update starts from.

    Attributes
    ----------
    sufficient
        The statistics that gave θ. After EM they are expected ones.
    available
        The statistics of the fully observed families alone.
    stored
        Each estimator's `stored` numbers, such as the pseudo-counts of the tables.
    cases
        The distinct complete cases of each node whose statistics depend on its parameters.
    information
        Returns what gaps, or a survey's design, do to the error bars.
    """

    joint: Joint
    config: FitConfig
    sufficient: SufficientStatistics
    available: Statistics
    stored: tuple[Floats | None, ...]
    history: FitHistory
    cases: Mapping[int, Cases] = field(default_factory=dict)
    information: Deferred = field(default_factory=Deferred)

    def __getstate__(self) -> dict[str, object]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @property
    def fingerprint(self) -> int:
        """A checksum that tells this fit from others, and survives the model file."""
        return zlib.crc32(self.joint.theta.tobytes() + str(self.sufficient.rows).encode())

    @property
    def has_posterior(self) -> bool:
        return self.config.method in ("map", "bayes")

    @property
    def has_intervals(self) -> bool:
        """An MLE fit has them too, as confidence intervals."""
        return self.config.method != "discriminative"

    @property
    def interval_name(self) -> str:
        return "confidence" if self.config.method == "mle" else "credible"

    def _no_posterior(self) -> BayesNetError:
        other = ""
        if self.has_intervals:
            other = (
                " credible_interval and effect give its confidence intervals, and so does the cpd "
                "of a node with terms."
            )
        return BayesNetError(
            f"A model fitted by {self.config.method!r} has no posterior. Fit it with "
            + advice("method='bayes'." + other, "--method bayes.")
        )

    @cached_property
    def estimators(self) -> Estimators:
        """The estimators that made the fit."""
        if not self.has_intervals:
            raise self._no_posterior()
        expected = self.sufficient.statistics if self.sufficient.expected else None
        arguments = self.joint.assembly, self.config, self.available, self.joint.theta
        return Estimators(*arguments, restored=self.stored, expected=expected, stage="summary")

    @cached_property
    def reference(self) -> Estimators:
        """The estimators whose posterior gives the fit's intervals."""
        return self.estimators.reference()

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self, self.information())

    @cached_property
    def dependences_with_gaps(self) -> list[Dependence]:
        return dependences_with_gaps(self)

    def estimator_of(self, v: int) -> Estimator[Any]:
        return self.estimators.each[self.joint.assembly.owner[v]]

    def statistics_of(self, v: int) -> LocalStatistics:
        """Return the statistics of node v's model, which may serve other nodes too."""
        statistics: LocalStatistics = self.sufficient.statistics[self.joint.assembly.owner[v]]
        return statistics

    def cases_of(self, v: int) -> float:
        """Return the number of cases behind node v's parameters, with those that EM filled in."""
        return self.joint.assembly.model_of(v).cases(self.statistics_of(v), v)

    def complete_cases_of(self, v: int) -> float:
        assembly = self.joint.assembly
        return assembly.model_of(v).cases(self.available[assembly.owner[v]], v)

    def support(self, v: int) -> Support | None:
        """Return what is behind node v's rows, if they have parameters of their own."""
        graph, zeros = self.joint.graph, self.config.impossible
        return support_of(graph, self.sufficient, self.available, zeros, v)

    def supports(self) -> dict[int, Support]:
        found = ((v, self.support(v)) for v in sorted(self.joint.assembly.owner))
        return {v: support for v, support in found if support is not None}

    def table_counts(self, v: int) -> Floats | None:
        """Return the counts behind node v, if it is a plain table that was learned."""
        assembly = self.joint.assembly
        if v in self.config.fixed or not assembly.is_table(v):
            return None
        return assembly.tables.counts(self.sufficient.statistics.of_tables, v)

    def experience(self, v: int) -> Floats | None:
        """Return the effective cases and the pseudo-counts in each row of a learned table."""
        if self.table_counts(v) is None or not self.has_intervals:
            return None
        pseudo_counts = 0 if self.stored[0] is None else self.stored[0]
        counts = self.sufficient.statistics.of_tables + pseudo_counts
        cases = self.joint.assembly.tables.support(counts, v)
        if not self.information():
            return cases
        return np.maximum(cases - self.uncertainty.overstated_cases(v), 0)

    def posterior(self, v: int) -> Dirichlet | Posterior:
        graph = self.joint.graph
        if v in self.config.fixed:
            raise BayesNetError(f"The table of {graph.name(v)} was fixed, so it has no posterior.")
        if not self.has_posterior:
            raise self._no_posterior()
        return self.uncertainty.of_node(v)

    def warn_if_poor(self, v: int) -> None:
        """Give the caveats of the intervals of node v's parameters."""
        for message in caveats_of(self, [*self.joint.graph.parents[v], v]):
            warn(message)

    def coefficients(self, v: int) -> Posterior:
        """Return what gives the intervals of a regression table, under MLE too."""
        posterior = self.uncertainty.of_node(v)
        assert isinstance(posterior, Posterior)
        self.warn_if_poor(v)
        return posterior


class FittedNetwork(Network):
    """A `Network` that remembers its counts and its prior, as `fit` and `update` return it.

    Attributes
    ----------
    method : str
        How it was fitted: "mle", "map", "bayes" or "discriminative".
    prior : Prior, dict or None
        The prior that it was fitted with.
    counts : Counts
        The counts behind its parameters. After EM they are expected counts. Tied nodes each show
        the sum of theirs.
    report : FitReport
        The data behind it, and how the fit went.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> asia = bp.example("asia")
    >>> model = bp.fit(asia.structure, bp.sample(asia, 500, seed=0))
    >>> model.method, model.report.rows, float(model.counts["smoke"].sum())
    ('bayes', 500, 500.0)
    """

    def __init__(self, fit: Fit) -> None:
        self._joint, self._fit = fit.joint, fit

    @property
    def counts(self) -> Counts:
        sufficient = self._fit.sufficient
        if self._fit.history.design:  # a survey's counts, like EM's, are not those of real cases
            sufficient = replace(sufficient, expected=True)
        return counts_of(self._joint.graph, sufficient)

    @property
    def prior(self) -> Priors:
        return self._fit.config.prior

    @property
    def method(self) -> str:
        return self._fit.config.method

    @property
    def report(self) -> FitReport:
        fit = self._fit
        return FitReport(fit.joint.graph, fit.sufficient, fit.history, fit.supports)

    def cpt(self, node: Label) -> CPT:
        """Return P(node | parents) as a full table, which shows the cases behind its rows.

        After EM, a notebook also shows how many of them were seen in full, and not filled in.

        Parameters
        ----------
        node : label
            A node of any kind whose family is discrete.

        Returns
        -------
        CPT
        """
        graph, v = self._joint.graph, self._joint.graph.position(node)
        support = None if self._fit.table_counts(v) is None else self._fit.support(v)
        return CPT(graph, v, super().cpt(node).values, support)

    def cpd(self, node: Label) -> CPD:
        """Return a node's distribution given its parents, in the parameters of its kind.

        Parameters
        ----------
        node : label
            The node's name.

        Returns
        -------
        CPD
            For a node with `terms`, its `to_frame(level=0.95)` is a regression table.

        Examples
        --------
        >>> import bnlearn_params as bp
        >>> line = bp.Structure("[arm][y|arm]", kinds={"y": bp.kinds.Gaussian(terms="additive")})
        >>> cases = {"arm": ["a", "a", "a", "b", "b", "b"], "y": [1.0, 2, 3, 6, 7, 8]}
        >>> bp.fit(line, cases, method="mle").cpd("y").to_frame().loc["arm=b"].round(2).to_dict()
        {'estimate': 5.0, 'std_error': 0.82, 'lower': 2.73, 'upper': 7.27}
        """
        fit, v = self._fit, self._joint.graph.position(node)
        if terms_of(fit.joint.graph, v) is None or v in fit.config.fixed or not fit.has_intervals:
            return super().cpd(node)
        model, theta = fit.joint.assembly.local(fit.joint.theta, v)
        return RegressionCPD(model, v, theta, partial(fit.coefficients, v), fit.interval_name)

    def posterior(self, node: Label) -> Any:
        """Return the posterior of a node's parameters. An MLE fit has none.

        It allows for gaps, hidden nodes and a survey's design.

        Parameters
        ----------
        node : label
            Any node that was not fixed.

        Returns
        -------
        Dirichlet or Posterior
            A `Dirichlet` for a plain table with no constraints, and else a `Posterior`.

        Examples
        --------
        >>> import bnlearn_params as bp
        >>> import pandas as pd
        >>> tosses = pd.DataFrame({"coin": ["heads", "heads", "tails"]})
        >>> model = bp.fit("[coin]", tosses, prior=bp.priors.Symmetric(1))
        >>> model.posterior("coin").mean.tolist()
        [0.6, 0.4]
        """
        v = self._joint.graph.position(node)
        posterior = self._fit.posterior(v)
        self._fit.warn_if_poor(v)
        return posterior

    def _knowledge(self) -> FitConfig:
        return self._fit.config

    def _summary(self) -> str:
        prior = "" if self.prior is None else f" with {self.prior!r}"
        return f"{super()._summary()}; {self.method}{prior} on {self._fit.sufficient.rows:,} rows"


def fit_of(value: object) -> Fit:
    """Return what is inside a user's fitted model, or refuse something else."""
    if not isinstance(value, FittedNetwork):
        raise BayesNetError(
            f"This needs a fitted model, with its counts, not a {type(value).__name__}. Get one "
            "from fit or load. To keep all of one in a file, save it as .json."
        )
    return value._fit


def experience_of(network: Network, v: int) -> Floats | None:
    """Return `Fit.experience`, or None for a network that is no fit."""
    return fit_of(network).experience(v) if isinstance(network, FittedNetwork) else None
