"""Two kinds of node that the package has never heard of, as models for adding one.

`test_every_verb.py` runs every verb on them, and `nodes/test_own_kind.py` checks their numbers.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import bnlearn_params as bp
from bnlearn_params.engines.density import ContinuousDensity
from bnlearn_params.nodes.estimator import Estimator
from bnlearn_params.nodes.local_model import DensityModel, TabularModel
from bnlearn_params.nodes.notation import ArrayNotation
from bnlearn_params.nodes.table.estimator import DirichletEstimator
from bnlearn_params.nodes.table.layout import RowLayout
from bnlearn_params.nodes.table.model import TableNotation

# A Poisson leaf. θ has one rate for each configuration of the parents. The statistics are an array
# with the axes (sum, configuration), and the sums are Σ w, Σ w·y and Σ w·log y! over the cases.


@dataclass(frozen=True)
class Poisson(bp.kinds.Kind):
    """A count, with a rate for each configuration of its discrete parents."""

    is_continuous = True
    saved_as = "poisson"

    def local_model(self, graph, v):
        return PoissonModel(graph, v)


class PoissonModel(DensityModel):
    def __init__(self, graph, v):
        super().__init__(graph, v)
        self.shape = graph.shape(graph.parents[v])
        self.size = self.free_parameters = math.prod(self.shape)

    def check(self, rows):
        y = np.nan_to_num(rows.reals[self.v])  # a gap is NaN
        rows.refuse((y < 0) | (y % 1 != 0), f"{self.graph.name(self.v)} is not a count.")

    def density(self, theta):
        return PoissonDensity(theta.reshape(self.shape))

    def log_likelihood(self, statistics, theta):
        cases, events, log_factorials = statistics
        return float(np.sum(special.xlogy(events, theta) - cases * theta - log_factorials))

    def counts(self, statistics, v):
        return statistics[0].reshape(self.shape)

    def estimator(self, setup):
        return GammaEstimator(setup)

    def notation(self, v):
        return ArrayNotation(self.graph, v, "rate", bounds=(0, math.inf))


@dataclass
class PoissonDensity(ContinuousDensity):
    rates: np.ndarray
    """One axis for each parent."""

    def configurations(self, codes):
        """Return the flat index into `rates` of each point."""
        index = np.ravel_multi_index(tuple(codes), self.rates.shape)
        return np.broadcast_to(index, codes.shape[1])  # with no parents it is one number

    def distribution(self, codes, reals):
        return stats.poisson(self.rates.ravel()[self.configurations(codes)])

    def summarise(self, codes, reals, weights):
        at, [y] = self.configurations(codes), reals
        terms = weights, weights * y, weights * special.gammaln(y + 1)
        return np.array([np.bincount(at, term, self.rates.size) for term in terms], dtype=float)


class GammaEstimator(Estimator):
    """Under the prior Gamma(a, b), a rate's posterior is Gamma(a + Σ w·y, b + Σ w)."""

    SHAPE, RATE = 2.0, 1.0

    def __init__(self, setup):
        self.available = setup.available
        # The events and the cases that each method adds: none, the mode's, or the mean's.
        self.events = {"mle": 0, "map": self.SHAPE - 1, "bayes": self.SHAPE}[setup.method]
        self.cases = 0 if setup.method == "mle" else self.RATE

    def maximise(self, statistics, theta):
        cases, events = statistics[0] + self.cases, statistics[1] + self.events
        return np.divide(events, cases, out=np.ones(len(cases)), where=cases > 0)

    def log_prior(self, theta):
        return float(np.sum(special.xlogy(self.events, theta) - self.cases * theta))

    def gradient(self, statistics, theta):
        return (statistics[1] + self.events) / theta - (statistics[0] + self.cases)

    def start(self, random, is_noisy):
        cases, events, _ = self.available
        guess = (events + 1) / (cases + 1)
        return guess * random.lognormal(size=len(guess)) if is_noisy or self.is_blind else guess

    @property
    def is_blind(self):
        return not self.available[0].any()

    def draws(self, statistics, theta, random, count):
        cases, events, _ = statistics
        return random.gamma(self.SHAPE + events, 1 / (self.RATE + cases), (count, len(cases)))

    def to_free(self, theta):
        return np.sqrt(theta)

    def from_free(self, point):
        return point**2


# A table that several nodes share. θ and the statistics are laid out as the table is.


@dataclass(frozen=True)
class SharedTable(bp.kinds.Kind):
    """One table for all the nodes of a `group`, under Laplace's prior."""

    group: str = ""
    saved_as = "shared table"

    def local_model(self, graph, v):
        return SharedTableModel(graph, v)

    def sharing_key(self, graph, v):
        # A first step lacks the parents from the step before, so it has a table of its own.
        return self.group, len(graph.parents[v])


class SharedTableModel(TabularModel):
    def __init__(self, graph, v):
        super().__init__(graph, [v])
        rows = math.prod(graph.shape(graph.parents[v]))
        self.layout = RowLayout(np.full(rows, graph.cards[v]))
        self.size, self.free_parameters = self.layout.size, self.layout.size - rows

    def factors(self, theta):
        return theta

    def estimator(self, setup):
        alpha = None if setup.method == "mle" else np.ones(self.size)
        return DirichletEstimator(self.layout, setup, alpha)

    def notation(self, v):
        return TableNotation(self.graph, v)
