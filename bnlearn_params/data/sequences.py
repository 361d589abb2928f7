"""`Sequences`: a table in long format, with the names of its columns of subjects and times."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from bnlearn_params.data.steps import read_step
from bnlearn_params.errors import DataError, advice, shown
from bnlearn_params.graph.labels import Label

AnyTable: TypeAlias = Any
"""The user's own table, file or iterable. It is `Any` so that its methods can still be called."""


@dataclass(frozen=True, eq=False)
class Sequences:
    """Data over time, with one row for each subject and time.

    A network with edges across time needs its data in this form. Rows may come in any order, and
    from several sources. Results keep the data's rows and index. A weight belongs to a whole
    sequence, so it must be the same in all of a subject's rows.

    Parameters
    ----------
    data : table of cases
        A frame, a path, a `DataFile`, or an iterable of frames or paths.
    id : label, optional
        The column that names each row's subject. Without it, all rows are one sequence.
    time : label, optional
        The column of times, which are numbers, dates (as text, in ISO form) or durations. Without
        it, each subject's rows are taken to be in order, one step apart.
    step : number, str, timedelta or pandas offset, optional
        The length of one time step: a number, a span such as ``"7D"``, or an offset such as
        ``"1MS"`` (months) or ``"B"`` (business days). With it, a step that a subject skips is
        unobserved. Without it, uneven times are an error.
    snap : bool, default False
        Round each time to the nearest step, for visits at irregular times. Numbers and durations
        are rounded to a multiple of `step`, and dates to a whole number of steps after the
        subject's first date. It is an error if two rows of a subject land on the same step; choose
        a shorter step then. That costs little time, and for a discrete node it approximates a
        Markov model in continuous time.

    Raises
    ------
    DataError
        If `step` is not a step forwards, or is given without `time`, or `snap` has no `step`.

    Examples
    --------
    Ann misses week 3, so only three pairs of rows are one step apart.

    >>> import bnlearn_params as bp
    >>> visits = {
    ...     "patient": ["Ann", "Ann", "Ann", "Bob", "Bob", "Bob"],
    ...     "week": [1, 2, 4, 1, 2, 3],
    ...     "state": ["ill", "well", "well", "ill", "ill", "well"],
    ... }
    >>> data = bp.Sequences(visits, id="patient", time="week", step=1)
    >>> model = bp.fit("[state|state(t-1)]", data, missing="available")
    >>> model.counts["state"].tolist()  # from ill or well, to ill or well
    [[1.0, 2.0], [0.0, 0.0]]
    """

    data: AnyTable
    _: KW_ONLY
    id: Label | None = None
    time: Label | None = None
    step: object = None
    snap: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.snap, bool | np.bool_):
            raise DataError(f"snap must be True or False, not {shown(self.snap)}.")
        if self.snap and self.step is None:
            raise DataError(f"{advice('snap', '--snap')} needs a step to move the times to.")
        if self.step is not None:
            if self.time is None:
                raise DataError("A step needs a time column.")
            read_step(self.step)  # to refuse a bad step before any data is read


def table_of(data: object) -> AnyTable:
    """Return the table inside `Sequences`, and any other data as it is."""
    return data.data if isinstance(data, Sequences) else data
