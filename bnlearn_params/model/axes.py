"""The standard axes (`nodes/axes.py`) of all local models, laid end to end as θ is."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.model.assembly import Statistics
from bnlearn_params.model.estimators import Estimators
from bnlearn_params.nodes.axes import Axes

AnyAxes = Axes[Any]


class NetworkAxes:
    """Coordinates x around the `centre`, in which the `statistics` would give the covariance I.

    The attributes and methods are those of `Axes`. `each` has the axes of each model of the
    assembly, or None for one that cannot vary. `places` always means some of the axes, in order.
    """

    def __init__(self, estimators: Estimators, statistics: Statistics, centre: Floats) -> None:
        self.estimators, self.assembly, self.centre = estimators, estimators.assembly, centre
        triples = zip(estimators.each, statistics, self.assembly.parts, strict=True)
        self.each = [estimator.axes(own, centre[part]) for estimator, own, part in triples]
        self.size = len(centre)
        self.is_free = self._joined(lambda axes, k, part: axes.is_free * 1.0) > 0
        self.cases = self._joined(lambda axes, k, part: axes.cases)
        self.steps = self._joined(lambda axes, k, part: axes.steps)

    def __iter__(self) -> Iterator[tuple[AnyAxes, int, slice]]:
        """Yield the axes of each model that has any, with its number and its part of θ."""
        for k, axes in enumerate(self.each):
            if axes is not None:
                yield axes, k, self.assembly.parts[k]

    def _joined(
        self, of_model: Callable[[AnyAxes, int, slice], Floats], front: tuple[int, ...] = ()
    ) -> Floats:
        """Lay the models' results end to end, with zeros for those that have no axes."""
        result = np.zeros((*front, self.size))
        for axes, k, part in self:
            result[..., part] = of_model(axes, k, part)
        return result

    def theta_at(self, x: Floats) -> Floats:
        theta = np.broadcast_to(self.centre, x.shape).copy()
        for axes, _, part in self:
            if x[..., part].any():
                theta[..., part] = axes.theta_at(x[..., part])
        return theta

    def stepped(self, places: Ints) -> Floats:
        """Return θ after a small step along each of some axes, by (place, parameter)."""
        x = np.zeros((len(places), self.size))
        x[np.arange(len(places)), places] = self.steps[places]
        return self.theta_at(x)

    def position(self, theta: Floats) -> Floats:
        return self._joined(lambda axes, k, part: axes.position(theta[part]))

    def along(self, gradient: Floats, x: Floats | None = None) -> Floats:
        def of_model(axes: AnyAxes, k: int, part: slice) -> Floats:
            return axes.along(gradient[..., part], None if x is None else x[part])

        return self._joined(of_model, gradient.shape[:-1])

    def score(self, statistics: Statistics) -> Floats:
        """Return the gradient in x, at the centre, of the log-likelihood plus the log prior."""
        return self.along(self.estimators.gradient(statistics, self.centre))

    def information(self, statistics: Statistics, places: Ints) -> Floats:
        """Return the information in some complete cases and the prior, as a matrix."""
        return self._matrix(lambda axes, k: axes.information(statistics[k]), places)

    def prior_variance(self, places: Ints) -> Floats:
        return self._matrix(lambda axes, k: axes.prior_variance(self.assembly.nothing[k]), places)

    def _matrix(self, blocks_of: Callable[[AnyAxes, int], Floats], places: Ints) -> Floats:
        """Lay the models' blocks along a diagonal, and keep some of its rows and columns."""
        matrix = np.zeros((len(places), len(places)))
        for axes, k, part in self:
            own = slice(*places.searchsorted([part.start, part.stop]))
            matrix[own, own] = axes.restricted(blocks_of(axes, k), places[own] - part.start)
        return matrix

    def shares(self, statistics: Statistics) -> Floats:
        """Return the diagonal of `information` for all axes, with 1 where a model has none."""
        shares = np.ones(self.size)
        for axes, k, part in self:
            shares[part] = axes.diagonal(axes.information(statistics[k]))
        return shares
