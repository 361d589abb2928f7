"""Putting the rows of long data in order, by subject and time, with a row for each skipped step."""

import math
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnlearn_params import settings
from bnlearn_params.arrays import Flags, Floats, Ints
from bnlearn_params.data.blocks import Blocks, LocalBlocks
from bnlearn_params.data.cells import cell_values, label_numbers
from bnlearn_params.data.cluster import DaskBlocks, is_dask_frame
from bnlearn_params.data.raw import Column, Numbers, RawBlock
from bnlearn_params.data.request import TIMES, WEIGHTS
from bnlearn_params.data.rows import Rows, joined_rows
from bnlearn_params.data.sequences import Sequences, Step, read_step
from bnlearn_params.errors import DataError, TooLargeError, advice, shown
from bnlearn_params.graph.labels import Label, plain


class Stamped(NamedTuple):
    """Rows with their subjects and times. Dates are in microseconds or months, and NaN is a gap."""

    rows: Rows
    ids: NDArray[np.object_]
    times: Floats | None
    are_dates: bool = False

    def __sizeof__(self) -> int:
        return sys.getsizeof(self.rows) + 16 * len(self.ids)

    def take(self, chosen: Ints) -> "Stamped":
        return Stamped(
            self.rows.take(chosen),
            self.ids[chosen],
            None if self.times is None else self.times[chosen],
            self.are_dates,
        )


def require_sequences(data: Any) -> Sequences:
    if not isinstance(data, Sequences):
        raise DataError(
            "This network has edges across time, so its data must say whose each row is, and when. "
            + advice("Pass Sequences(data, id=..., time=...).", "Give --id and --time.")
        )
    return data


def stamp_columns(sequences: Sequences) -> list[tuple[Label, str]]:
    """Return the columns to ask for, last among a request's others."""
    pairs = (sequences.id, "the subjects"), (sequences.time, TIMES)
    return [(name, purpose) for name, purpose in pairs if name is not None]


def _times(column: Column | Numbers, raw: RawBlock, step: Step | None) -> tuple[Floats, bool]:
    if isinstance(column, Numbers):
        return column.values.astype(np.float64), False
    labels = cell_values(column._replace(codes=np.arange(len(column.labels))), raw)
    numbers = label_numbers(column, raw, "the time")
    if (np.isfinite(numbers) | pd.isna(labels)).all():
        return np.append(numbers, np.nan)[column.codes], False
    dates = pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=True)
    if (is_bad := np.append(dates.isna() & ~pd.isna(labels), False)[column.codes]).any():
        row = int(is_bad.argmax())
        raise DataError(
            f"In {raw.origin.where(row)}, the time {shown(labels[column.codes[row]])} is neither "
            "a number nor a date such as 2024-01-31. Other ways to write a date are ambiguous."
        )
    zone = getattr(next((x for x in labels if x is not None), None), "tzinfo", None)
    if zone and step and step.size % 86_400e6 < 13:
        dates = dates.tz_convert(zone)  # whole days and months follow the clock on the wall
    dates = dates.tz_localize(None)
    is_monthly = step is not None and step.unit == "month"
    values = (
        dates.year * 12 + dates.month
        if is_monthly
        else (dates - pd.Timestamp(0)) / pd.Timedelta(1, "us")
    )
    return np.append(np.asarray(values, dtype=np.float64), np.nan)[column.codes], True


def stamped(sequences: Sequences, rows: Rows, raw: RawBlock) -> Stamped:
    keys = sorted(key for key in raw.columns if key < WEIGHTS)
    ids = np.zeros(len(rows), dtype=object)
    if sequences.id is not None:
        ids = cell_values(cast(Column, raw.columns[keys[sequences.time is not None]]), raw)
        if (is_missing := pd.isna(ids)).any():
            raise DataError(
                f"In {rows.where(int(is_missing.argmax()))}, the subject {shown(sequences.id)} is "
                "missing."
            )
    if sequences.time is None:
        return Stamped(rows, ids, None)
    return Stamped(
        rows,
        ids,
        *_times(
            raw.columns[keys[0]], raw, None if sequences.step is None else read_step(sequences.step)
        ),
    )


def joined_stamps(parts: Sequence[Stamped], cards: Sequence[int]) -> Stamped:
    if len(parts) == 1:
        return parts[0]
    times = (
        None
        if parts[0].times is None
        else np.concatenate([cast(Floats, part.times) for part in parts])
    )
    rows = joined_rows([part.rows for part in parts], cards)
    return Stamped(
        rows,
        np.concatenate([part.ids for part in parts]),
        times,
        any(part.are_dates for part in parts),
    )


def _strides(sequences: Sequences, data: Stamped, order: Ints, is_first: Flags) -> Ints:
    """Return how many steps after the one before it each sorted row comes."""
    assert data.times is not None
    times = data.times[order]
    gaps = np.where(is_first, np.nan, np.diff(times, prepend=0))

    def refuse(faulty: Flags, fault: str) -> None:
        if faulty.any():
            row = order[faulty.argmax()]
            whose = (
                "the data" if sequences.id is None else f"the subject {shown(plain(data.ids[row]))}"
            )
            raise DataError(f"In {data.rows.where(row)}, {whose} has {fault}")

    refuse(~np.isfinite(times), "a missing time.")
    refuse(gaps == 0, "a repeated time. Keep one row for each step.")
    if sequences.step is None:
        step = np.fmin.reduce(gaps, initial=np.inf)
        how = advice('Give Sequences a step, such as 1 or "1D"', "Give --step, such as 1 or 1D")
        refuse(gaps > step * (1 + 1e-9), f"uneven times. {how}, and skipped steps are unobserved.")
    else:
        step, unit = read_step(sequences.step)
        if (unit != "number") != data.are_dates and len(times):
            raise DataError(
                f"The times are {'dates' if data.are_dates else 'numbers'}, which the step "
                f"{shown(sequences.step)} does not fit."
            )
    strides = np.nan_to_num(gaps / step, nan=1)
    refuse(
        np.abs(strides - np.rint(strides)) > 1e-6,
        f"a time that is not a whole number of steps of {shown(sequences.step)} after the last.",
    )
    if strides.sum() > len(order) + settings.table_cells:
        raise TooLargeError(
            f"The step {shown(sequences.step)} would add {strides.sum():,.0f} skipped steps, past "
            f"the limit of {settings.table_cells:,}. Take a longer one."
        )
    return np.rint(strides).astype(np.int64)  # type: ignore[no-any-return]


def in_time_order(sequences: Sequences, data: Stamped) -> Rows:
    subjects = pd.factorize(data.ids)[0]
    order = (
        subjects.argsort(kind="stable")
        if data.times is None
        else np.lexsort([data.times, subjects])
    )
    is_first = np.diff(subjects[order], prepend=-1) != 0
    strides = (
        np.ones(len(order), np.int64)
        if data.times is None
        else _strides(sequences, data, order, is_first)
    )
    rows, is_real = data.rows.take(order.repeat(strides)), np.zeros(strides.sum(), dtype=np.bool_)
    is_real[strides.cumsum() - 1] = True
    rows.is_first = is_first.repeat(strides)
    rows.places = np.where(is_real, order.repeat(strides), -1)
    rows.empty_rows = data.rows.empty_rows
    if (
        rows.weights is not None
        and (differs := (np.diff(rows.weights, prepend=0) != 0) & ~rows.is_first).any()
    ):
        raise DataError(
            f"In {rows.where(int(differs.argmax()))}, the weight differs from the subject's last. "
            "A sequence has one weight."
        )
    rows.blank(~is_real)
    return rows


def by_subject(sequences: Sequences, blocks: Blocks[Stamped], cards: Sequence[int]) -> Blocks[Rows]:
    """Return blocks of whole sequences. Dask's partitions must already be that."""
    if isinstance(blocks, DaskBlocks):
        return blocks.map(partial(in_time_order, sequences))
    size, held = blocks.split(lambda part: (sys.getsizeof(part), part), settings.em_bytes)
    count = 1 if sequences.id is None else math.ceil(size / max(settings.em_bytes, 2**16))

    def share(number: int) -> Rows:
        """Past the budget the rows wait on disk, and each pass takes a share of the subjects."""
        parts = (
            list(held)
            if count == 1
            else [
                x.take(
                    (
                        pd.util.hash_array(x.ids.astype(str).astype(object)) % count == number
                    ).nonzero()[0]
                )
                for x in held
            ]
        )
        return in_time_order(sequences, joined_stamps(parts, cards))

    return LocalBlocks(map(share, range(count)))


def whole_subjects(data: Sequences) -> Any:
    """Return the table, shuffled if it is a Dask frame so that no subject spans two partitions."""
    if not is_dask_frame(data.data):
        return data.data
    if data.time is None:
        raise DataError(
            "A Dask frame has no fixed order of rows, so Sequences needs its time column."
        )
    return (
        data.data.repartition(npartitions=1) if data.id is None else data.data.shuffle(on=data.id)
    )
