"""What a cell's content means apart from any state: a gap, or a number."""

import math
import numbers
import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnlearn_params.arrays import Floats
from bnlearn_params.data.guard import tidy
from bnlearn_params.data.raw import Column, RawBlock, Style
from bnlearn_params.errors import DataError, shown
from bnlearn_params.graph.labels import label_index, loose_key

SPREADSHEET_ERRORS = frozenset(
    {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
)
GAP_TEXTS = frozenset({"", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "?", "*"})

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(
    r"([+-]?[1-9]\d{0,2})([.,' \xa0\u202f])(\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?"
)


def is_gap(label: Any, extra: tuple[Any, ...] = ()) -> bool:
    """Whether a label that is not a declared state marks a missing value."""
    if isinstance(label, str):
        if label.strip() in GAP_TEXTS or label in SPREADSHEET_ERRORS:
            return True
    elif pd.isna(label) is True:
        return True
    return any(loose_key(label) == loose_key(marker) for marker in extra)


def _number(label: Any) -> float:
    """Return the number that a label is or spells, or NaN."""
    if not isinstance(label, str):
        is_real = isinstance(label, numbers.Real | Decimal) and not isinstance(label, bool)
        return float(label) if is_real else math.nan
    text = tidy(label).replace("\u2212", "-")
    if (match := _GROUPED.fullmatch(text)) and not _THOUSANDS.fullmatch(text):
        text = f"{match[1]}{match[3].replace(match[2], '')}.{match[4] or 0}"
    try:
        return math.nan if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return math.nan


def label_numbers(column: Column, raw: RawBlock, what: str) -> Floats:
    """Return the number of each of a column's labels, or NaN. `what` names the column.

    A mark that could as well separate thousands as decimals is refused.
    """
    mark = raw.style.decimal_mark
    other = "," if mark == "." else "."
    texts = {at: tidy(x) for at, x in enumerate(column.labels) if isinstance(x, str) and other in x}
    values = np.array([_number(label) for label in column.labels], dtype=np.float64)
    marked = [at for at in texts if not np.isnan(values[at])]
    if marked and all(_THOUSANDS.fullmatch(texts[at]) for at in marked):
        raise DataError(
            f"In {raw.origin.where(int((column.codes == marked[0]).argmax()))}, {what} "
            f"{shown(texts[marked[0]])} is ambiguous: {other!r} could mark decimals or thousands. "
            f"Write numbers with no thousands separator, and {mark!r} for decimals."
        )
    return values


def without_markers(values: Floats, style: Style) -> Floats:
    """Blank the numbers that the user has named as gaps."""
    markers = [number for number in map(_number, style.extra_gaps) if not math.isnan(number)]
    return np.where(np.isin(values, markers), np.nan, values) if markers else values


def cell_values(column: Column, raw: RawBlock) -> NDArray[np.object_]:
    """Return a column that is no node's as objects, with None for a gap."""
    labels = [tidy(x) if raw.style.is_text and isinstance(x, str) else x for x in column.labels]
    known = label_index([*(None if is_gap(x, raw.style.extra_gaps) else x for x in labels), None])
    return known.to_numpy(dtype=object)[column.codes]  # type: ignore[no-any-return]
