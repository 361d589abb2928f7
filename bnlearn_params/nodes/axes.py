"""Standard axes: coordinates x for one local model's θ, in which its posterior is easy to correct.

At x = 0 the model has its posterior mean. The axes are such that, if its statistics were those of
complete and independent cases, x would have the covariance I. Gaps and a survey's design change
that covariance, and `model/covariance.py` holds what they make of it. Only the axes know what kind
of node they belong to: they turn a corrected covariance back into draws of the right shape, such as
a skewed Beta for a rare event, or Student's t for a mean from few cases.

x is laid out as θ is. A parameter that is fixed, or that the others determine, has a *dead* axis.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints
from bnlearn_params.nodes.statistics import S

if TYPE_CHECKING:
    from bnlearn_params.nodes.estimator import Estimator

SMALL_STEP = 1e-6
"""The relative change in θ over which a derivative is taken as a forward difference."""
_CENTRAL_STEP = 1e-4
"""The same for a central difference, in free coordinates."""
_CASE_CURVATURE = 0.1
"""Roughly what one case tells of a free coordinate. Of a logit it tells p (1 − p), at most 1/4."""

Blocks = Callable[[Ints], Floats]
"""Picks blocks of a covariance: from axes by (block, member), to (block, member, member)."""


class Axes(ABC, Generic[S]):
    """The standard axes of one local model, whose statistics have the type S.

    Attributes
    ----------
    centre
        θ at x = 0.
    is_free
        Marks the axes that are not dead.
    cases
        For each axis, about how many cases lie behind it, with those that the prior is worth.
    steps
        For each axis, the x that changes θ by a `SMALL_STEP`.
    """

    centre: Floats
    is_free: Flags
    cases: Floats
    steps: Floats

    @abstractmethod
    def theta_at(self, x: Floats) -> Floats:
        """Return θ at x, which may have other axes in front."""

    @abstractmethod
    def position(self, theta: Floats) -> Floats:
        """Undo `theta_at`."""

    @abstractmethod
    def along(self, gradient: Floats, x: Floats | None = None) -> Floats:
        """Turn ∂f/∂θ into ∂f/∂x by the chain rule, at the centre or at one x.

        At the centre, the gradient may have other axes in front.
        """

    @abstractmethod
    def information(self, statistics: S) -> Floats:
        """Return the information about x in some complete cases and the prior together.

        It is block-diagonal, and the result has the axes (block, member, member). For the
        statistics that the axes were made from, it is the identity.
        """

    def prior_variance(self, nothing: S) -> Floats:
        """Return what the prior adds to the variance of the score, in blocks as above.

        `nothing` is the statistics of no rows. A survey's sandwich has this in its middle.
        """
        return self.information(nothing)

    def diagonal(self, blocks: Floats) -> Floats:
        """Return the diagonal of a matrix that is given as `information` gives it."""
        return np.diagonal(blocks, axis1=1, axis2=2).ravel()

    def restricted(self, blocks: Floats, places: Ints) -> Floats:
        """Return some rows and columns of such a matrix."""
        block, member = np.divmod(places, blocks.shape[1])
        in_one_block = block[:, None] == block
        return np.asarray(blocks[block[:, None], member[:, None], member] * in_one_block)

    def student_parts(self, gradient: Floats) -> Floats:
        """Cut a linear function of x into independent parts, each with Student's distribution.

        Return a row of their variances, and one of their degrees of freedom.
        """
        return np.array([[gradient @ gradient], [np.inf]])

    def for_parameters(self, by_axis: Floats) -> Floats:
        """Turn some measure of each axis into one of each parameter, which is mostly the same."""
        return by_axis

    def draws(self, x: Floats, variances: Floats, random: np.random.Generator) -> Floats:
        """Turn normal variates x, by (draw, axis), into draws of θ. `variances` are those of x."""
        return self.theta_at(x)


def symmetric_roots(matrices: Floats, least: float) -> tuple[Floats, Floats]:
    """Return the square roots of some symmetric matrices, and the inverses of those.

    Eigenvalues are raised to `least`. Unlike eigenvectors, whose signs depend on the processor,
    these roots are unique, so a saved covariance means the same wherever it is loaded.
    """
    values, vectors = np.linalg.eigh(matrices)
    roots = np.sqrt(np.maximum(values, least))[..., None, :]
    transposed = vectors.swapaxes(-1, -2)
    return (vectors * roots) @ transposed, (vectors / roots) @ transposed


class NormalAxes(Axes[S]):
    """Laplace's approximation: a normal posterior in an estimator's free coordinates.

    With W the curvature there, the point at x is that of the centre + W^(−1/2) x. This serves any
    kind whose `gradient` is known.

    A node that is fixed in part can move only along the rows of a `basis` B. They are orthonormal,
    or zero for a dead axis, and (B W Bᵀ)^(−1/2) B then takes the place of W^(−1/2).
    """

    def __init__(
        self, estimator: "Estimator[S]", statistics: S, theta: Floats, basis: Floats | None = None
    ) -> None:
        self.estimator, self.centre, self.point = estimator, theta, estimator.to_free(theta)
        basis = np.eye(len(theta)) if basis is None else basis
        self.is_free = np.asarray(basis.any(axis=1))
        curvature = basis @ self._curvature(statistics) @ basis.T + np.diag(~self.is_free)
        root, inverse_root = symmetric_roots(curvature, least=1e-12)
        is_live = self.is_free[:, None]
        self.root, self.inverse_root = is_live * (root @ basis), is_live * (inverse_root @ basis)
        precisions = 1 / (inverse_root**2).sum(0)
        self.cases, self.steps = precisions / _CASE_CURVATURE, SMALL_STEP * np.sqrt(precisions)

    def _jacobian(self, point: Floats) -> Floats:
        """Return ∂θ/∂point, with the axes (free coordinate, parameter)."""
        steps, from_free = _CENTRAL_STEP * np.eye(len(point)), self.estimator.from_free
        return (from_free(point + steps) - from_free(point - steps)) / (2 * _CENTRAL_STEP)

    def _curvature(self, statistics: S) -> Floats:
        """Return the negative Hessian of the log posterior in free coordinates, by differences."""
        estimator = self.estimator

        def gradient(point: Floats) -> Floats:
            return estimator.gradient(statistics, estimator.from_free(point))

        # The term with the second derivative of θ is left out, since it vanishes at a maximum.
        steps = _CENTRAL_STEP * np.eye(len(self.point))
        changes = np.array([gradient(self.point - h) - gradient(self.point + h) for h in steps])
        curvature: Floats = changes @ self._jacobian(self.point).T / (2 * _CENTRAL_STEP)
        return (curvature + curvature.T) / 2

    def theta_at(self, x: Floats) -> Floats:
        return self.estimator.from_free(self.point + x @ self.inverse_root)

    def position(self, theta: Floats) -> Floats:
        return (self.estimator.to_free(theta) - self.point) @ self.root.T

    def along(self, gradient: Floats, x: Floats | None = None) -> Floats:
        point = self.point if x is None else self.point + x @ self.inverse_root
        return gradient @ self._jacobian(point).T @ self.inverse_root.T

    def information(self, statistics: S) -> Floats:
        of_live_axes = self.inverse_root @ self._curvature(statistics) @ self.inverse_root.T
        return np.asarray(of_live_axes + np.diag(~self.is_free))[None]
