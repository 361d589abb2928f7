"""Sorting the rows of `Sequences` by subject and time, with rows of gaps for the skipped steps.

Each block is first `stamped` with its rows' subjects and times. `by_subject` regroups the blocks
so that no subject is in two, and `in_time_order` sorts each of them.
"""

import math
import sys
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnlearn_params import settings
from bnlearn_params.arrays import Flags, Floats, Ints, starts_of
from bnlearn_params.data.blocks import Blocks, LocalBlocks
from bnlearn_params.data.cells import Objects, cell_values
from bnlearn_params.data.cluster import DaskBlocks, is_dask_frame
from bnlearn_params.data.raw import RawBlock
from bnlearn_params.data.request import SUBJECTS, TIMES, WEIGHTS, OtherColumn
from bnlearn_params.data.rows import Rows, joined_rows
from bnlearn_params.data.sequences import AnyTable, Sequences
from bnlearn_params.data.static import fill_static_values
from bnlearn_params.data.steps import Months, Step, are_unlike, read_step, smallest_step
from bnlearn_params.data.subjects import subject_hashes, subject_numbers
from bnlearn_params.data.times import Times, joined_times, read_times
from bnlearn_params.errors import DataError, TooLargeError, advice, shown, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import plain

_SMALLEST_SHARE_BYTES = 2**16
"""Each share of the subjects costs a pass over all rows, so a tiny budget is raised to this."""
_MOST_PLAIN_SKIPS = 8
"""A run of so few skipped steps has a row for each."""
_LONGEST_GAP = 10**9
"""In steps. A longer one is a mistyped time, or a step in the wrong unit."""
_EXAMPLE_STEPS = {"numbers": "1", "dates": "'1D' or '1MS'", "durations": "'1D' or '6h'"}


class Stamped(NamedTuple):
    """`rows` in the data's order, with the id of each one's subject, and its time if it has one."""

    rows: Rows
    ids: Objects
    times: Times | None

    def __sizeof__(self) -> int:
        return sys.getsizeof(self.rows) + 16 * len(self.ids)  # 8 bytes each for an id and a time

    def take(self, chosen: Ints) -> "Stamped":
        times = None if self.times is None else self.times.take(chosen)
        return Stamped(self.rows.take(chosen), self.ids[chosen], times)


def require_sequences(data: object) -> Sequences:
    if not isinstance(data, Sequences):
        raise DataError(
            "This network is one over time, so its data must say whose each row is, and when. "
            + advice("Pass Sequences(data, id=..., time=...).", "Give --id and --time.")
        )
    return data


def stamp_columns(sequences: Sequences) -> list[OtherColumn]:
    """Return the columns that `stamped` needs. They must come last among a request's others."""
    pairs = (sequences.id, SUBJECTS), (sequences.time, TIMES)
    return [(name, purpose) for name, purpose in pairs if name is not None]


def stamped(sequences: Sequences, rows: Rows, raw: RawBlock) -> Stamped:
    """Read the subjects and times of the rows that were encoded from a raw block."""
    # The keys of a request's others count down, so this is their order in the request.
    keys = sorted((key for key in raw.columns if key < WEIGHTS), reverse=True)
    time_column = None if sequences.time is None else raw.columns[keys.pop()]
    ids = np.zeros(len(rows), dtype=object)
    if sequences.id is not None:
        ids = cell_values(raw.labelled(keys.pop()), raw)
        rows.refuse(pd.isna(ids), f"the subject {shown(sequences.id)} is missing.")
    return Stamped(rows, ids, None if time_column is None else read_times(time_column, raw))


def joined(blocks: Sequence[Stamped]) -> Stamped:
    """Return stamped blocks as one."""
    if len(blocks) == 1:
        return blocks[0]
    block_times = [block.times for block in blocks if block.times is not None]
    sources = [block.rows.where(0) if len(block.rows) else "" for block in blocks]
    times = joined_times(block_times, sources) if block_times else None
    rows = joined_rows([block.rows for block in blocks])
    return Stamped(rows, np.concatenate([block.ids for block in blocks]), times)


def whole_subjects(sequences: Sequences) -> AnyTable:
    """Return the table, shuffled if it is a Dask frame so that no subject spans two partitions."""
    table = sequences.data
    if not is_dask_frame(table):
        return table
    if sequences.time is None:
        raise DataError("A Dask frame's rows have no order, so Sequences needs its time column.")
    return table.repartition(npartitions=1) if sequences.id is None else table.shuffle(sequences.id)


def by_subject(graph: Graph, sequences: Sequences, blocks: Blocks[Stamped]) -> Blocks[Rows]:
    """Return blocks of whole sequences in time order. Dask's must come from `whole_subjects`.

    A subject's rows may be anywhere in the source, so all must be read first. Past the memory
    budget they wait on disk, and the subjects are dealt by a hash into shares that each fit.
    """
    if isinstance(blocks, DaskBlocks):
        return blocks.map(partial(in_time_order, graph, sequences))
    size, kept = blocks.split(lambda block: (sys.getsizeof(block), block), settings.em_bytes)
    shares = math.ceil(size / max(settings.em_bytes, _SMALLEST_SHARE_BYTES))
    if shares == 1 or sequences.id is None:
        return LocalBlocks([in_time_order(graph, sequences, joined(list(kept)))])

    def share(number: int) -> Rows:
        parts = [x.take(np.flatnonzero(subject_hashes(x.ids) % shares == number)) for x in kept]
        return in_time_order(graph, sequences, joined(parts))

    return LocalBlocks(map(share, range(shares)))


def in_time_order(graph: Graph, sequences: Sequences, data: Stamped) -> Rows:
    """Return the rows as sequences, with `is_first`, `places` and `spans`."""
    subjects = subject_numbers(data.ids)
    order = np.lexsort([subjects] if data.times is None else [data.times.values, subjects])
    is_first = np.diff(subjects[order], prepend=-1) != 0
    steps = np.ones(len(order), np.int64)  # from the row before to each row
    if data.times is not None:
        steps[~is_first] = _Transitions(sequences, data, order, is_first).step_counts(
            graph.time_step
        )

    # A row that comes after skipped steps is taken several times, and all but the last copy are
    # then blanked. So a skipped step has its subject's weight, and a row for messages to name.
    copies, spans = _copies_and_spans(steps)
    sources = order.repeat(copies)
    is_skipped = np.diff(sources, append=-1) == 0
    rows = data.rows.take(sources)
    rows.blank(is_skipped)
    rows.is_first, rows.spans = is_first.repeat(copies), spans
    rows.places = np.where(is_skipped, -1, sources)
    rows.empty_rows = data.rows.empty_rows
    if rows.weights is not None:
        varies = (np.diff(rows.weights, prepend=0) != 0) & ~rows.is_first
        rule = "A sequence has one weight."
        rows.refuse(varies, f"the weight differs from the subject's last. {rule}")
    fill_static_values(graph, rows, lambda row: _whose(sequences, data, sources[row]))
    return rows


def _copies_and_spans(steps: Ints) -> tuple[Ints, Ints | None]:
    """Return how many rows stand for each row and the steps skipped before it, and their spans.

    A long run has a row for its first step, and one for each binary digit of the rest. So 99
    skipped steps and the row after them have the spans 1, 2, 32, 64 and 1.
    """
    is_long = steps - 1 > _MOST_PLAIN_SKIPS
    if not is_long.any():
        return steps, None
    rest = steps[is_long] - 2
    digits = rest[:, None] >> np.arange(int(rest.max()).bit_length()) & 1
    copies = steps.copy()
    copies[is_long] = digits.sum(axis=1) + 2
    starts = starts_of(copies)
    runs, exponents = digits.nonzero()
    spans = np.ones(starts[-1], np.int64)
    spans[starts[:-1][is_long][runs] + digits.cumsum(axis=1)[runs, exponents]] = 1 << exponents
    return copies, spans


def _whose(sequences: Sequences, data: Stamped, row: int) -> str:
    """Return the start of a sentence about a row, such as "In row 3, the subject 'a'"."""
    whose = "data" if sequences.id is None else f"subject {shown(plain(data.ids[row]))}"
    return f"In {data.rows.where(row)}, the {whose}"


def _warn_if_unlike(step: float | str, of_model: float | str) -> None:
    if are_unlike(step, of_model):
        option = advice(f"step={shown(of_model)}", f"--step {shown(of_model)}")
        warn(
            f"The model was fitted with a step of {shown(of_model)}, but this data has one of "
            f"{shown(step)}, and each is taken as one of the model's. Unless the times are in "
            f"another unit, give {option}."
        )


class _Transitions:
    """Every pair of consecutive rows of one subject, for counting the time steps between them.

    `order` sorts the data by subject and time, and `is_first` marks where each subject starts in
    that order. For each pair, `earlier` and `later` hold its times, and `later_rows` the position
    in the data of its second row, and `first_rows` that of its subject's first.
    """

    def __init__(self, sequences: Sequences, data: Stamped, order: Ints, is_first: Flags) -> None:
        assert data.times is not None
        self.sequences, self.data, self.times = sequences, data, data.times
        if (is_missing := ~np.isfinite(self.times.values)).any():
            raise DataError(f"{self._whose(int(is_missing.argmax()))} has a missing time.")
        following = np.flatnonzero(~is_first)
        self.later_rows = order[following]
        self.earlier = self.times.take(order[following - 1])
        self.later = self.times.take(self.later_rows)
        self.first_rows = order[is_first][is_first.cumsum()[following] - 1]

    def step_counts(self, of_model: float | str | None) -> Ints:
        """Return the number of steps in each pair, which must be whole and at least 1."""
        is_repeated = self.earlier.values == self.later.values
        self._refuse(is_repeated, "a repeated time", "Keep one row for each step.")
        step = None if self.sequences.step is None else read_step(self.sequences.step)
        step_name = shown(self.sequences.step)
        if step is not None and self.times.kind not in step.time_kinds and len(self.data.rows):
            fault = f"The times are {self.times.kind}, which the step {step_name} does not fit."
            raise DataError(f"{fault} Give a step such as {_EXAMPLE_STEPS[self.times.kind]}.")
        if of_model is not None and (step or len(self.later_rows)):
            _warn_if_unlike((step or smallest_step(self.earlier, self.later)).written, of_model)
        if not len(self.later_rows):
            return np.ones(0, np.int64)
        if step is not None and self.sequences.snap:
            counts = self._snapped_counts(step)
        else:
            counts = self._count(step or smallest_step(self.earlier, self.later))
        if step is None:  # then every pair must be as far apart as the closest one
            how = advice("Give Sequences a step", "Give --step")
            examples = advice('1, "1D", "B" or "1MS"', "1, 1D, B or 1MS")
            remedy = f"{how}, such as {examples}, and skipped steps are unobserved."
            self._refuse(counts != 1, "uneven times", remedy)
        fault = f"a time that is not a whole number of steps of {step_name} after the last"
        snap = advice("snap=True", "--snap")
        remedy = (
            "Correct the time, or give a step that all the times fall on, or move each to the "
            f"nearest step with {snap}."
        )
        self._refuse(np.isnan(counts), fault, remedy)
        if counts.max() > _LONGEST_GAP:
            longest = self._describe(counts == counts.max(), "the longest gap")
            raise TooLargeError(
                f"The step {step_name} would put {counts.max() - 1:,.0f} skipped steps between two "
                f"times in {shown(self.sequences.time)}, past the limit of {_LONGEST_GAP:,} steps. "
                f"{longest} Correct that time, or take a longer step."
            )
        return counts.astype(np.int64)

    def _snapped_counts(self, step: Step) -> Floats:
        """Return the steps in each pair once both its times are moved to the nearest step.

        It is the times that are rounded, and not their distances, so that errors do not add up.
        """
        starts = self.times.take(self.first_rows)
        earlier, later = (step.position(x, starts) for x in (self.earlier, self.later))
        counts: Floats = np.floor(later + 0.5) - np.floor(earlier + 0.5)
        closest = f"the closest two are {(later - earlier).min():.2g} of this one apart"
        fault = f"two rows on one step of {shown(self.sequences.step)}"
        self._refuse(counts < 1, fault, f"Take a finer step: {closest}.")
        return counts

    def _count(self, step: Step) -> Floats:
        """Return the number of steps in each pair, or NaN where it is not whole."""
        if not step.follows_the_calendar and self.times.lack_some_zones():
            warn(
                "Some times have a time zone and others have none, which are taken as UTC. If "
                "they are local times, give them their zone."
            )
        counts = step.between(self.earlier, self.later)
        if isinstance(step, Months) and step.is_period and np.isnan(counts).any():
            # Monthly visits seldom keep to one day of the month, so count just the months.
            by_month = step.by_month_alone(self.earlier.as_written(), self.later.as_written())
            changes_day = np.isnan(counts) & (by_month > 0)
            counts = np.where(changes_day, by_month, counts)
            if not np.isnan(counts).any():
                fault = "a time on another day of the month than the last"
                warn(
                    f"{self._describe(changes_day, fault)} Only the months are counted, however "
                    "far apart the days are. If that is meant, move each time to the first of its "
                    "month; if not, take a shorter step."
                )
        return counts

    def _refuse(self, is_faulty: Flags, fault: str, remedy: str) -> None:
        if is_faulty.any():
            raise DataError(f"{self._describe(is_faulty, fault)} {remedy}")

    def _describe(self, is_faulty: Flags, fault: str) -> str:
        """Return a sentence about the first faulty pair, with both its times."""
        pair = int(is_faulty.argmax())
        times = f"{self.later.text(pair)} follows {self.earlier.text(pair)}"
        return f"{self._whose(self.later_rows[pair])} has {fault} ({times})."

    def _whose(self, row: int) -> str:
        return _whose(self.sequences, self.data, row)
