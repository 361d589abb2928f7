"""What a fit keeps of its rows, beyond their statistics, so that its error bars hold.

`learning/error_bars.py` finds it from the rows. That costs more than the fit, so it is put off
until an interval is asked for, or the model is saved, pickled or updated.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from bnlearn_params.arrays import Floats, Ints

MOST_AXES = 1500
"""The most parameters whose joint covariance is found. Each costs up to a pass over the rows."""
_FEWEST_IMPLICIT_AXES = 100
"""With fewer, the whole matrix is cheap enough to be found at once."""
_AXES_A_PRODUCT = 6
"""A product takes about as long as finding so many columns, each of which reads only some rows."""
_RESIDUAL = 1e-5
"""Where conjugate gradients stop. The error of a variance is about the square of this."""


class Design(NamedTuple):
    """What a survey's intervals need beside their covariance.

    `freedom` has the degrees of freedom of each parameter's variance, laid out as θ is. The nodes
    that are `unclustered` have variances that cannot allow for the clusters.
    """

    freedom: Floats
    is_clustered: bool
    unclustered: tuple[int, ...]


class RowsAtHand(Protocol):
    """The rows of a fit, from which Λ can still be found."""

    def cholesky(self) -> Floats:
        """Return what `factored` makes of Λ, for up to a pass over the rows for each axis."""

    def times(self, vector: Floats) -> Floats:
        """Return Λ v, for one pass."""


class Information:
    """The inverse Λ of the covariance of some standard axes (`nodes/axes.py`).

    After gaps, Λ is the observed information. After a survey, it is the inverse of the sandwich.
    Any other axis is given just the information of its fully observed families.

    Attributes
    ----------
    centre
        The posterior mean, around which the axes lie. For a Bayes fit it is the fit's own θ.
    places
        The axes that Λ covers, in order.
    """

    def __init__(
        self,
        centre: Floats,
        places: Ints,
        source: Floats | RowsAtHand,
        design: Design | None = None,
    ) -> None:
        self.centre, self.places, self.design = centre, places, design
        self._source, self._lock = source, threading.Lock()
        is_large = len(places) >= _FEWEST_IMPLICIT_AXES
        self._products_left = len(places) // _AXES_A_PRODUCT if is_large else 0

    def __reduce__(self) -> tuple[object, ...]:
        return Information, (self.centre, self.places, self.cholesky, self.design)

    @property
    def cholesky(self) -> Floats:
        """The lower triangle L with L Lᵀ = Λ. Once it is found, the rows are let go."""
        with self._lock:  # rows that wait in a file allow one pass at a time
            if not isinstance(self._source, np.ndarray):
                self._source = self._source.cholesky()
            return self._source

    @property
    def precision(self) -> Floats:
        """Λ itself."""
        return self.cholesky @ self.cholesky.T

    def solved_from_rows(self, vectors: Floats) -> Floats | None:
        """Return Λ⁻¹ v for each of some vectors without the matrix, or None if that would not pay.

        Conjugate gradients take some ten passes for a vector. Once those have cost as much as the
        matrix, it is better to find that. The two ways agree to about five digits.
        """
        with self._lock:
            rows, size = self._source, len(self.places)
            if isinstance(rows, np.ndarray) or not self._products_left:
                return None
            from scipy.sparse.linalg import LinearOperator, cg

            def times(vector: Floats) -> Floats:
                self._products_left -= 1
                return rows.times(vector)

            operator, solutions = LinearOperator((size, size), times, dtype=np.float64), []
            for vector in vectors:
                if not (most := self._products_left):
                    return None
                solution, has_failed = cg(operator, vector, rtol=_RESIDUAL, maxiter=most)
                if has_failed:
                    return None
                solutions.append(solution)
            return np.array(solutions)


def factored(precision: Floats) -> Floats:
    """Return Cholesky's factor in the single precision of a model file, so saving changes nothing.

    Rounding the factor, unlike the matrix, cannot lose a small eigenvalue.
    """
    return np.linalg.cholesky(precision).astype(np.float32).astype(np.float64)


class Deferred:
    """Finds the `Information` on the first call.

    None stands for a fit whose statistics say all, or else all that is known.
    """

    def __init__(self, found: Information | Callable[[], Information | None] | None = None) -> None:
        self._found, self._lock = found, threading.Lock()

    def __call__(self) -> Information | None:
        with self._lock:
            if callable(self._found):
                self._found = self._found()
            return self._found

    def __reduce__(self) -> tuple[object, ...]:
        return Deferred, (self(),)
