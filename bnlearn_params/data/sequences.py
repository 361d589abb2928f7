"""Long data: one row for each subject and time."""

import math
import re
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import pandas as pd

from bnlearn_params.errors import DataError, shown
from bnlearn_params.graph.labels import Label, as_number


@dataclass(frozen=True, eq=False)
class Sequences:
    """Data in which `id` names each row's subject and `time` its time. Rows may come in any order.

    With no `id` there is one subject, and with no `time` a subject's rows are in order. Times are
    numbers or dates. With a `step`, such as 1, "7D" or "1MS", a skipped step is an unobserved one.
    Without it, uneven times are an error. Results keep the data's rows and index.
    """

    data: Any
    _: KW_ONLY
    id: Label | None = None
    time: Label | None = None
    step: Any = None

    def __post_init__(self) -> None:
        if self.step is not None and self.time is None:
            raise DataError("A step needs a time column.")
        if self.step is not None:
            read_step(self.step)


def table_of(data: Any) -> Any:
    return data.data if isinstance(data, Sequences) else data


class Step(NamedTuple):
    """`size` is in the `unit` "number", "microsecond" or "month"."""

    size: float
    unit: str


def read_step(step: Any) -> Step:
    found = Step(0, "")
    if (number := as_number(step)) is not None:
        found = Step(float(number), "number")
    else:
        with suppress(ValueError, TypeError):
            found = _dated_step(step)
    if not 0 < found.size < math.inf:
        raise DataError(
            'step must be a positive number, or a span such as "1D", "1W", "1MS" or "1YS"; not '
            f"{shown(step)}."
        )
    return found


def _dated_step(step: Any) -> Step:
    with suppress(ValueError, TypeError):
        return Step(pd.Timedelta(step) / pd.Timedelta(1, "us"), "microsecond")
    offset = pd.tseries.frequencies.to_offset(step)
    months = {"Month": 1, "Quarter": 3, "Year": 12}.get(
        re.sub("Begin|End", "", type(offset).__name__), 0
    )
    return Step(offset.n * months, "month")
