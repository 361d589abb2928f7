"""Standard axes for a pooled node.

Given the shared effects, each configuration is a regression of its own, whose `RegressionAxes` are
u. The uncertainty of those effects gives u the covariance I + V Vᵀ. So u = (I + V Vᵀ)^½ H x, for
any orthogonal H. This H gathers the shared effects on a few axes. Spread over thousands, what gaps
hide of them would pass for negligible on each.
"""

from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.nodes.axes import Axes, Blocks
from bnlearn_params.nodes.gaussian.axes import RegressionAxes
from bnlearn_params.nodes.gaussian.posterior import RegressionPosterior
from bnlearn_params.nodes.gaussian.regression import GaussianStatistics

_MOST_SPREAD = 4
"""With no more axes than this for each shared effect, H is I."""
_NEGLIGIBLE_CHANGE = 1.001e-3
"""An axis whose variance is nearer to 1 is taken to be uncorrelated with the others."""


class _Update(NamedTuple):
    """The matrix I + left · rightᵀ, which is too large to write out."""

    left: Floats
    right: Floats

    def of(self, vectors: Floats) -> Floats:
        """Apply it to vectors, which lie along the last axis."""
        return np.asarray(vectors + vectors @ self.right @ self.left.T)

    @property
    def transposed(self) -> "_Update":
        return _Update(self.right, self.left)

    def after(self, first: "_Update") -> "_Update":
        left = np.hstack([self.left, self.of(first.left.T).T])
        return _Update(left, np.hstack([self.right, first.right]))

    def columns(self, places: Ints) -> Floats:
        columns = self.left @ self.right[places].T
        columns[places, np.arange(len(places))] += 1
        return columns


def _roots(loadings: Floats) -> tuple[_Update, _Update]:
    """Return the symmetric square root of I + V Vᵀ, and its inverse."""
    vectors, values, _ = np.linalg.svd(loadings, full_matrices=False)
    roots = np.hypot(1, values)
    return _Update(vectors * (roots - 1), vectors), _Update(vectors * (1 / roots - 1), vectors)


def _gathering(columns: Floats, allowed: Ints) -> _Update:
    """Return an orthogonal H, some of whose `allowed` columns span these independent ones.

    With P an orthonormal basis of them, E as many columns of I, and Y = P + E, the block reflector
    H = I − Y (Yᵀ E)⁻¹ Yᵀ takes E to −P. It is unique, so a saved covariance keeps its meaning.
    """
    count = columns.shape[1]
    if len(allowed) <= _MOST_SPREAD * count:
        return _Update(columns[:, :0], columns[:, :0])
    sums, triangle = np.linalg.qr(columns)
    sums *= np.sign(triangle.diagonal())
    places = allowed[np.arange(count) * len(allowed) // count]
    sums[places, np.arange(count)] += 1
    return _Update(-np.linalg.solve(sums[places], sums.T).T, sums)


class PooledAxes(Axes[GaussianStatistics]):
    """`loadings` is V, and `contrasts` are the columns that H gathers, both by (axis, effect).

    Its `information` is in blocks on u, which `diagonal` and `restricted` carry over to x.
    """

    def __init__(self, given_effects: RegressionAxes, loadings: Floats, contrasts: Floats) -> None:
        self.inner, self.loadings = given_effects, loadings
        self.centre, self.is_free = given_effects.centre, given_effects.is_free
        self.cases = given_effects.cases
        self.by_configuration = np.arange(len(self.centre)).reshape(len(given_effects.weight), -1)
        root, inverse_root = _roots(loadings)
        gathering = _gathering(contrasts, self.by_configuration[:, :-1].ravel())
        self.to_inner = root.after(gathering)
        self.from_inner = gathering.transposed.after(inverse_root)
        per_step = given_effects.steps[self.by_configuration, None] ** -2.0
        self.steps = self._diagonal(per_step * np.eye(per_step.shape[1])) ** -0.5

    def theta_at(self, x: Floats) -> Floats:
        return self.inner.theta_at(self.to_inner.of(x))

    def position(self, theta: Floats) -> Floats:
        return self.from_inner.of(self.inner.position(theta))

    def along(self, gradient: Floats, x: Floats | None = None) -> Floats:
        inner = self.inner.along(gradient, None if x is None else self.to_inner.of(x))
        return self.to_inner.transposed.of(inner)

    def information(self, statistics: GaussianStatistics) -> Floats:
        return self.inner.information(statistics)

    def _times(self, blocks: Floats, columns: Floats) -> Floats:
        return np.reshape(blocks @ columns[self.by_configuration], columns.shape)

    def _diagonal(self, blocks: Floats) -> Floats:
        """Return the diagonal of Mᵀ B M, where u = M x and B has these blocks."""
        left, right = self.to_inner
        moved = self._times(blocks, left)
        updates = ((2 * moved + right @ (left.T @ moved)) * right).sum(1)
        return np.asarray(super().diagonal(blocks) + updates)

    def diagonal(self, blocks: Floats) -> Floats:
        return 1 + self._diagonal(blocks - np.eye(blocks.shape[1]))

    def restricted(self, blocks: Floats, places: Ints) -> Floats:
        columns = self.to_inner.columns(places)
        changes = self._times(blocks - np.eye(blocks.shape[1]), columns)
        return np.eye(len(places)) + columns.T @ changes

    def draws(self, x: Floats, variances: Floats, random: np.random.Generator) -> Floats:
        """The coefficients are normal. Each rests on many σ, so none of those may scale it."""
        drawn = self.inner.draws(x, variances, random)
        coefficients = self.by_configuration[:, :-1].ravel()
        drawn[..., coefficients] = self.theta_at(x)[..., coefficients]
        return drawn

    def posterior(self, covariance: Blocks | None = None) -> RegressionPosterior:
        """Return each configuration's own posterior, where x has this covariance or else I."""
        shared = self.loadings[self.by_configuration]
        blocks = np.eye(shared.shape[1]) + shared @ shared.swapaxes(1, 2)
        if covariance:
            variances = covariance(np.arange(len(self.centre))[:, None]).ravel()
            places = np.flatnonzero(np.abs(variances - 1) > _NEGLIGIBLE_CHANGE)
            columns = self.to_inner.columns(places)
            changes = columns @ (covariance(places[None])[0] - np.eye(len(places)))
            blocks += changes[self.by_configuration] @ columns[self.by_configuration].swapaxes(1, 2)
        return self.inner.widened(lambda _: blocks)
