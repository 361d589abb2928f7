"""Corrections to the tables that other programs write."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.arrays import Flags, Floats

_Number = TypeVar("_Number", bound=np.generic)

# How far under zero 1 − (the rest of a row) can come in a program that uses single precision.
_SINGLE_PRECISION_ERROR = 1e-6


def without_rounding_errors(probabilities: Floats) -> Floats:
    """Set to 0 the probabilities that are negative only by a writer's rounding."""
    is_rounding_error = (probabilities < 0) & (probabilities >= -_SINGLE_PRECISION_ERROR)
    return np.where(is_rounding_error, 0.0, probabilities)


def unset_rows(table: Floats) -> Flags:
    """Mark the rows, on the first axis, that are not filled in.

    Readers give NaN for a cell that is missing. Programs also write placeholders: Hugin starts a
    table with 1 in every cell, others with 0, and JavaBayes with −1.
    """
    is_placeholder = (table == table[:, :1]).all(axis=1) & np.isin(table[:, 0], (-1, 0, 1))
    is_certain = table.shape[1] == 1 and table[:, 0] == 1
    return np.asarray(np.isnan(table).any(axis=1) | (is_placeholder & ~np.asarray(is_certain)))


def from_agrum_order(numbers: NDArray[_Number], shape: tuple[int, ...]) -> NDArray[_Number]:
    """Arrange a table that aGrUM wrote as XDSL or UAI, against those formats' own order.

    The child changes fastest there too, but then the first parent rather than the last.
    """
    axes = [*reversed(range(len(shape) - 1)), -1]  # the parents in reverse, then the child
    return numbers.reshape([shape[axis] for axis in axes]).transpose(axes)
