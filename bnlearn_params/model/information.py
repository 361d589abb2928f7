"""What a fit keeps of its rows, beyond their statistics, so that its error bars hold.

`learning/information.py` finds it from the rows. That costs more than the fit, so it is put off
until an interval is asked for, or the model is saved, pickled or updated.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bnlearn_params.arrays import Floats, Ints

MOST_AXES = 1500
"""The most parameters whose joint covariance is found. Each costs up to a pass over the rows."""


@dataclass(frozen=True, eq=False)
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
    cholesky
        The lower triangle L with L Lᵀ = Λ.
    freedom
        The degrees of freedom of a survey's variances: its clusters less its strata.
    unclustered
        The nodes of a survey whose variances cannot allow for its clusters.
    """

    centre: Floats
    places: Ints
    cholesky: Floats
    freedom: float = math.inf
    unclustered: tuple[int, ...] = ()

    @property
    def is_of_survey(self) -> bool:
        return self.freedom < math.inf


def factored(precision: Floats) -> Floats:
    """Return Cholesky's factor in the single precision of a model file, so saving changes nothing.

    Rounding the factor, unlike the matrix, cannot lose a small eigenvalue.
    """
    return np.linalg.cholesky(precision).astype(np.float32).astype(np.float64)


class Deferred:
    """Finds the `Information` on the first call, and then lets go of the rows that it needed.

    None stands for a fit whose statistics say all, or else all that is known.
    """

    def __init__(self, found: Information | Callable[[], Information | None] | None = None) -> None:
        self._found, self._lock = found, threading.Lock()

    def __call__(self) -> Information | None:
        with self._lock:  # rows that wait in a file allow one pass at a time
            if callable(self._found):
                self._found = self._found()
            return self._found

    def __reduce__(self) -> tuple[object, ...]:
        return Deferred, (self(),)
