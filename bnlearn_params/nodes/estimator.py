"""From a local model's statistics to its parameters θ: the M-step, the prior and the posterior."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, Literal, NamedTuple

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import BayesNetError, DataError
from bnlearn_params.nodes.axes import Axes, Blocks, NormalAxes
from bnlearn_params.nodes.freedom import UNLIMITED, Freedom, Limits, drawn_bounds, normal_bounds
from bnlearn_params.nodes.statistics import S
from bnlearn_params.nodes.table.constraints import Constraint

Stage = Literal["em", "summary", "sampling"]
"""What an estimator is for: to iterate, to sum up statistics that will not change, or to sample."""
_STEP = 1e-6
SUMMARY_DRAWS = 4000
"""How many draws summarise a posterior that has no closed form."""


class Prior:
    """What is believed of parameters before the data. This is the base of the priors.

    It serves for type annotations. `fit` takes any of its subclasses as `prior`.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> isinstance(bp.priors.BDeu(10), bp.priors.Prior)
    True
    """


class CollapseError(DataError):
    """A node's likelihood has no maximum, as its variance can shrink to nothing."""


@dataclass(frozen=True)
class Setup(Generic[S]):
    """All that an estimator is made from. Its arrays cover one local model's parameters."""

    method: str
    """One of "mle", "map" and "bayes"."""
    priors: Mapping[int, Prior]
    """By node, the priors that the user gave. Any other node takes its kind's default."""
    available: S
    """The statistics of the fully observed families, from which a default prior may be learned."""
    fixed: Collection[int] = ()
    """The nodes that keep their part of `given`."""
    given: Floats | None = None
    is_fixed: Flags | None = None
    """The places in θ that keep their values in `given`, if the node is fixed in part."""
    is_impossible: Flags | None = None
    """The probabilities in θ that are structural zeros, whatever the data and the prior say."""
    start: Floats | None = None
    """Where EM begins, if the user said. Its zeros stay zero unless the prior lifts them."""
    constraints: Sequence[Constraint] = ()
    stored: Floats | None = None
    """What `Estimator.stored` was in the fit that is being taken up again."""
    expected: S | None = None
    """The statistics of all rows as EM has filled them in, once it has run."""
    has_version_2_defaults: bool = False
    """Whether to keep the default prior of a model from a file of version 2."""
    has_untilted_prior: bool = False
    """Whether `priors.Hierarchical` keeps the rule of the earlier release that saved the model."""
    imitates_mle: bool = False
    """Whether this posterior is to give the confidence intervals of an MLE fit. The method is then
    "bayes", and the prior should be the one whose intervals are the classical ones."""
    sequences: float = math.inf
    """Over time, how many first steps there are, where a fit has counted them."""
    stage: Stage = "em"

    def takes_default_prior(self, v: int) -> bool:
        """Whether node v has the current default prior, which may be learned from the data."""
        is_classical = self.method == "mle" or self.imitates_mle
        return not (is_classical or v in self.priors or self.has_version_2_defaults)


class Marginals(NamedTuple):
    """The posterior of each parameter on its own. `bounds` takes a level and a `Freedom`.

    Where that is Student's t, its `scale` is the classical standard error, and is below its `std`.
    """

    mean: Floats
    std: Floats
    bounds: Callable[[float, Freedom], Floats]
    scale: Floats | None = None

    @staticmethod
    def of_normals(means: Floats, sds: Floats) -> "Marginals":
        return Marginals(means, sds, partial(normal_bounds, means, sds))

    @staticmethod
    def of_draws(draws: Floats, limits: Limits = UNLIMITED) -> "Marginals":
        return Marginals(draws.mean(0), draws.std(0), partial(drawn_bounds, draws, limits=limits))


class Estimator(ABC, Generic[S]):
    """A local model's method and prior. S is the type of its statistics.

    A new kind writes `maximise`, `log_prior`, `gradient`, `start`, `is_blind` and `draws`. The
    rest have defaults.
    """

    @abstractmethod
    def maximise(self, statistics: S, theta: Floats | None) -> Floats:
        """The M-step: return the θ that maximises the log-likelihood + `log_prior`.

        `theta` is EM's last one, for a method that iterates. It is None without EM.
        """

    @abstractmethod
    def log_prior(self, theta: Floats) -> float:
        """Return the term that the prior adds to EM's objective, up to a constant.

        It is 0 for "mle" and the log density for "map". For "bayes" it is the term under which
        `maximise` gives the posterior mean, such as Σ α log θ for a Dirichlet(α).
        """

    @abstractmethod
    def gradient(self, statistics: S, theta: Floats) -> Floats:
        """Return ∂/∂θ of what `maximise` maximises. The observed information is found from it."""

    @abstractmethod
    def start(self, random: np.random.Generator, is_noisy: bool) -> Floats:
        """Return a θ for EM to begin from. It must be random if `is_noisy` or `is_blind`."""

    @property
    @abstractmethod
    def is_blind(self) -> bool:
        """Whether some family is never fully observed, as below a hidden node.

        EM then makes several runs, and `start` must be random for each. From a start that treats
        a hidden parent's states alike, EM would never tell them apart.
        """

    def finish(self, statistics: S, theta: Floats | None) -> Floats:
        """Return the estimate, and give any warnings. `theta` is where EM ended, if it ran."""
        return self.maximise(statistics, None) if theta is None else theta

    def is_unbounded(self, statistics: S, theta: Floats) -> bool:
        """Whether the likelihood goes on rising for ever, so that MLE has no interval."""
        return False

    def notes(self, statistics: S, theta: Floats) -> list[str]:
        """Return lines for the fit's report."""
        return []

    # Steering EM

    always_climbs = True
    """Whether `maximise` is exact. If not, EM shortens a step that has lost ground."""
    objective_offset = 0.0
    """What to add to the objective to make its size independent of the columns' units."""

    def is_spurious(self, statistics: S, theta: Floats) -> bool:
        """Whether θ is a spike of the likelihood on a few cases, for a search to pass over."""
        return False

    def admitted(self, theta: Floats) -> Floats:
        """Return a user's start, moved as little as the prior and the constraints require."""
        return theta

    def resumed(self, theta: Floats) -> Floats:
        """Return where EM begins in an update of a model that has `theta`."""
        return theta

    def to_free(self, theta: Floats) -> Floats:
        """Return unconstrained coordinates, in which EM's steps can be extrapolated."""
        return theta

    def from_free(self, point: Floats) -> Floats:
        """Undo `to_free`. Every point must give valid parameters, and several may be stacked."""
        return point

    def free_gradient(self, statistics: S, theta: Floats) -> Floats:
        """Return the `gradient` in free coordinates. This default differences `from_free`."""
        point, steps = self.to_free(theta), _STEP * np.eye(len(theta))
        moves = self.from_free(point + steps) - self.from_free(point - steps)
        return moves.reshape(steps.shape) @ self.gradient(statistics, theta) / (2 * _STEP)

    # Priors that are learned from the data

    stored: Floats | None = None
    """Numbers of the prior that are saved with the model, and come back as `Setup.stored`."""

    @property
    def is_provisional(self) -> bool:
        """Whether the prior rests on a guess, for want of complete rows, that EM may correct."""
        return False

    def is_contradicted(self, expected: S) -> bool:
        """Whether to learn the prior again from EM's `expected` statistics, and go on with EM."""
        return False

    # The posterior

    def draws(
        self, statistics: S, theta: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        """Return draws from the posterior, or from a quick approximation: (draw, parameter)."""
        raise BayesNetError("This kind of node has no posterior to draw from.")

    def exact_draws(
        self, statistics: S, theta: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        """Do as `draws` does; but where that is an approximation, run a Markov chain."""
        return self.draws(statistics, theta, random, count)

    def draw(self, statistics: S, theta: Floats, random: np.random.Generator) -> Floats:
        """Take one Gibbs step: an exact draw, or a move from `theta` that keeps the posterior."""
        drawn: Floats = self.draws(statistics, theta, random, 1)[0]
        return drawn

    def marginals(self, statistics: S, theta: Floats) -> Marginals:
        """Summarise each parameter's posterior. Override it where there is a closed form."""
        draws = self.draws(statistics, theta, np.random.default_rng(0), SUMMARY_DRAWS)
        return Marginals.of_draws(draws)

    def axes(self, statistics: S, theta: Floats) -> Axes[S] | None:
        """Return the standard axes of a posterior whose mean is θ, or None if nothing can vary."""
        return NormalAxes(self, statistics, theta) if len(theta) else None

    def widened(self, axes: Axes[S], covariance: Blocks) -> "Estimator[S] | None":
        """Return an estimator whose `marginals` and `predictive` are under a covariance of `axes`.

        Where there is no closed form, return None, and draws will serve.
        """
        return None

    def predictive(self, statistics: S, rows: Rows, v: int) -> tuple[Floats, Floats]:
        """Return the scale and freedom of Student's t by row. Only a linear Gaussian is asked.

        v says whose parents to read, of the nodes that share these parameters.
        """
        raise NotImplementedError

    def log_evidence(self, statistics: S) -> float | None:
        """Return log P(data) with θ integrated out, if it has a closed form."""
        return None


class Frozen(Estimator[S]):
    """Keeps a node's parameters as they were given."""

    is_blind = False

    def __init__(self, theta: Floats) -> None:
        self.theta = theta

    def maximise(self, statistics: S, theta: Floats | None) -> Floats:
        return self.theta

    def log_prior(self, theta: Floats) -> float:
        return 0.0

    def gradient(self, statistics: S, theta: Floats) -> Floats:
        return np.zeros(len(theta))

    def free_gradient(self, statistics: S, theta: Floats) -> Floats:
        return np.zeros(len(theta))

    def axes(self, statistics: S, theta: Floats) -> None:
        return None

    def start(self, random: np.random.Generator, is_noisy: bool) -> Floats:
        return self.theta

    def admitted(self, theta: Floats) -> Floats:
        return self.theta

    def from_free(self, point: Floats) -> Floats:
        return self.theta

    def draws(
        self, statistics: S, theta: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        return np.tile(self.theta, (count, 1))
