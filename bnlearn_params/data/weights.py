"""Reading and checking row weights, which come as a column of the data or as a separate array."""

from collections.abc import Hashable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnlearn_params.arrays import Floats
from bnlearn_params.data.cells import label_numbers
from bnlearn_params.data.raw import Column, RawBlock
from bnlearn_params.errors import DataError, shown

Weights = Hashable | ArrayLike
"""What `weights=` accepts: a column's name, one number for each row, a `Survey`, or None."""


@dataclass(frozen=True, eq=False)
class Survey:
    """The sampling design of a survey: weights, clusters and strata. Pass it as `weights=`.

    A plain column or array given as `weights=` holds frequencies, so a weight of 3 is three cases.
    Sampling weights only say how much of the population each row represents, and multiplying them
    all by a constant changes nothing. They are rescaled to sum to Kish's effective sample size,
    (Σw)² / Σw², which sets how much the data counts against the prior. Standard errors and
    intervals allow for the design, by Taylor linearisation (the sandwich estimator).

    Each argument is the name of a column, or an array with one value for each row.

    Parameters
    ----------
    weights : label or array, optional
        The sampling weights. By default they are equal. To analyse a subpopulation, keep all the
        rows and give those outside it the weight 0.
    cluster : label or array, optional
        Each row's primary sampling unit, such as its school. Rows of one cluster may be
        correlated. The same label in two strata means two clusters.
    strata : label or array, optional
        Each row's stratum. Strata are parts of the population that were sampled independently.

    Examples
    --------
    The pupils of a school are alike here, so 200 of them say little more than the 20 schools do:

    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> pupils = pd.DataFrame({"school": range(20), "smokes": ["no", "yes"] * 10}).loc[
    ...     lambda schools: schools.index.repeat(10)
    ... ]
    >>> for weights in (None, bp.Survey(cluster="school")):
    ...     model = bp.fit("[smokes]", pupils, weights=weights)
    ...     print(bp.credible_interval(model, "smokes").loc["yes", "std"].round(2))
    0.03
    0.11
    """

    weights: Weights = None
    _: KW_ONLY
    cluster: Hashable | ArrayLike = None
    strata: Hashable | ArrayLike = None


class Weighting(NamedTuple):
    """How many `rows` had weights, the `total` of those, and whether all `are_whole` numbers."""

    rows: int = 0
    total: float = 0.0
    are_whole: bool = True

    @staticmethod
    def of(weights: Floats | None) -> "Weighting":
        if weights is None or (weights == 1).all():
            return UNWEIGHTED
        are_whole = bool((np.floor(weights) == weights).all())
        return Weighting(len(weights), float(weights.sum()), are_whole)

    def merged(self, other: "Weighting") -> "Weighting":
        are_whole = self.are_whole and other.are_whole
        return Weighting(self.rows + other.rows, self.total + other.total, are_whole)


UNWEIGHTED = Weighting()


def is_column_name(weights: object) -> bool:
    """Whether an argument names a column, and is no array. A tuple is a name, as in pandas."""
    return isinstance(weights, str | tuple) or not hasattr(weights, "__len__")


def read_weights(values: pd.Series, block: RawBlock) -> Floats:
    """Return the weights of a block's rows, from numbers or text, as checked floats."""
    if values.dtype.kind in "biuf":  # booleans, integers or floats
        numbers = values.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        codes, labels = pd.factorize(values)
        column = Column(list(map(str, labels)), codes)
        numbers = np.append(label_numbers(column, block, "the weight"), np.nan)[codes]
    is_valid = (numbers >= 0) & (numbers < np.inf)
    if not is_valid.all():
        row = int(is_valid.argmin())
        fault = f"In {block.origin.where(row)}, the weight is {shown(str(values.iloc[row]))}."
        raise DataError(f"{fault} Weights must be finite numbers, and not negative.")
    # Kernels are compiled for contiguous, writeable arrays, and pandas may return a read-only view.
    return np.require(numbers, np.float64, ["C", "W"])


def in_row_order(values: Any, data: object, noun: str = "weights") -> pd.Series:
    """Return an array with one value for each row. A Series is matched to a frame by its index."""
    if np.ndim(values) != 1:
        raise DataError(f"{noun} must be a column name or an array with one value per row.")
    if not isinstance(values, pd.Series):
        return pd.Series(np.asarray(values), copy=False)
    if not isinstance(data, pd.DataFrame) or values.index.equals(data.index):
        return values
    if not values.index.is_unique or not data.index.isin(values.index).all():
        remedy = "To match them by position, pass their to_numpy()."
        raise DataError(f"The index of the {noun} does not match the data's. {remedy}")
    return values.reindex(data.index)


def with_weights(blocks: Iterator[RawBlock], weights: pd.Series) -> Iterator[RawBlock]:
    """Deal an array of weights out to consecutive blocks."""
    rows = 0
    for block in blocks:
        start, rows = rows, rows + len(block)
        # If the weights run out, go on counting rows for the message.
        if rows <= len(weights):
            block.weigh(read_weights(weights.iloc[start:rows], block))
            yield block
    if rows != len(weights):
        raise DataError(f"There are {len(weights):,} weights for {rows:,} rows; give one per row.")
