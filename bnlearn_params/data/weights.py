"""Row weights: from a column or an array, as numbers or as typed text."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.data.guard import tidy
from bnlearn_params.data.raw import RawBlock
from bnlearn_params.errors import DataError, shown
from bnlearn_params.graph.layout import Floats

_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def is_column_name(weights: Any) -> bool:
    return isinstance(weights, str | tuple) or not hasattr(weights, "__len__")


def read_weights(values: pd.Series, block: RawBlock, decimal_mark: str = ".") -> Floats:
    """Return checked weights. `decimal_mark` is the one that the file's style suggests."""
    if values.dtype.kind in "biuf":
        numbers = values.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        codes, labels = pd.factorize(values)
        texts = [tidy(str(label)) for label in labels]
        _check_marks(texts, codes, block, decimal_mark)
        numbers = np.array([*map(_number, texts), np.nan])[codes]
    valid = (numbers >= 0) & (numbers < np.inf)
    if not valid.all():
        row = int(valid.argmin())
        raise DataError(
            f"In {block.where(row)}, the weight is {shown(str(values.iloc[row]))}. "
            "Weights must be finite numbers, not negative, with no thousands separators."
        )
    return np.require(numbers, requirements=["C", "W"])  # type: ignore[no-any-return]


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan


def _check_marks(texts: list[str], codes: Any, block: RawBlock, decimal_mark: str) -> None:
    """Refuse a mark that could as well separate thousands as decimals."""
    other = "," if decimal_mark == "." else "."
    marked = [at for at, text in enumerate(texts) if other in text]
    if marked and all(_THOUSANDS.fullmatch(texts[at]) for at in marked):
        raise DataError(
            f"In {block.where(int((codes == marked[0]).argmax()))}, the weight "
            f"{shown(texts[marked[0]])} is ambiguous: {other!r} could mark decimals or thousands. "
            f"Write weights with no thousands separator, and {decimal_mark!r} for decimals."
        )


def weight_series(weights: Any, data: Any) -> pd.Series:
    """Return an array of weights in row order. A Series is matched to a frame by its index."""
    if np.ndim(weights) != 1:
        raise DataError("weights must be a column name or an array with one number per row.")
    if not isinstance(weights, pd.Series):
        return pd.Series(np.asarray(weights), copy=False)
    if not isinstance(data, pd.DataFrame) or weights.index.equals(data.index):
        return weights
    if not weights.index.is_unique or not data.index.isin(weights.index).all():
        raise DataError(
            "The index of the weights does not match the data's. "
            "To match them by position, pass weights.to_numpy()."
        )
    return weights.reindex(data.index)


def with_weights(blocks: Iterator[RawBlock], weights: pd.Series) -> Iterator[RawBlock]:
    """Deal an array of weights out to consecutive blocks."""
    rows = 0
    for block in blocks:
        start, rows = rows, rows + len(block.index)
        if rows <= len(weights):
            block.weights = read_weights(weights.iloc[start:rows], block)
            yield block
    if rows != len(weights):
        raise DataError(f"There are {len(weights):,} weights for {rows:,} rows; give one per row.")
