"""The entry point for data: open what the user passed, and return it as encoded `Rows`.

- `learning_blocks` is for fitting. It takes undeclared states from the data, and streams the rows.
- `held_rows` is for fitting to many subsets of the data. It holds all rows in memory.
- `scored_blocks` is for prediction and scoring, where the graph has all its states already.

For a dynamic graph the data must be `Sequences`. Its rows have a column for each of the user's
nodes, and every block holds whole sequences in time order.
"""

import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnlearn_params.arrays import GAP, Ints
from bnlearn_params.data import ordering
from bnlearn_params.data.blocks import Blocks, LocalBlocks
from bnlearn_params.data.cells import Objects, cell_values
from bnlearn_params.data.cuts import SortedColumns, learned_states, sorted_column
from bnlearn_params.data.discovery import Sightings, sightings_in
from bnlearn_params.data.encoding import Unknowns, encode, real_values
from bnlearn_params.data.powers import ObservedColumns, observed_column, with_powers
from bnlearn_params.data.raw import Numbers, RawBlock
from bnlearn_params.data.readers.opening import open_data
from bnlearn_params.data.request import INTERVENTIONS, Data, OtherColumn, Request, other_key
from bnlearn_params.data.rows import Rows, joined_rows
from bnlearn_params.data.sequences import Sequences, table_of
from bnlearn_params.data.steps import read_step
from bnlearn_params.data.subjects import subject_numbers
from bnlearn_params.data.training import with_columns_learned
from bnlearn_params.errors import DataError, StructureError, listed, one_of, shown, warn
from bnlearn_params.graph.graph import Graph, first_step, how_to_declare
from bnlearn_params.graph.labels import Label, loose_key

_HELD_BYTES = 2**25
"""How much of the data stays in memory after the pass for states. The rest waits on disk."""
_TRUTHS = {"false": 0, "true": 1, "no": 0, "yes": 1, loose_key(0): 0, loose_key(1): 1}


@dataclass(frozen=True)
class Intake:
    """How to read data for learning.

    Attributes
    ----------
    weights
        The user's `weights=`, unchecked: a column's name, an array, or None.
    hidden
        The nodes that are never observed. Every other node must have a column.
    interventions
        Pairs of a node and the name of the column that marks the rows in which it was set.
    progress
        Whether to show a progress bar, or None to decide automatically.
    may_hide
        Whether the caller has a `hidden=` argument, which a message may then suggest.
    is_update
        Whether the graph's time step stands. Otherwise the data sets it.
    """

    weights: object = None
    hidden: Collection[int] = ()
    interventions: Sequence[tuple[int, Label]] = ()
    progress: bool | None = None
    may_hide: bool = True
    is_update: bool = False


def learning_blocks(graph: Graph, data: Data, intake: Intake) -> tuple[Graph, Blocks[Rows]]:
    """Return the graph with all its states, and the data as blocks that allow one pass."""
    if graph.is_dynamic:
        return _sequence_blocks(_with_time_step(graph, data, intake), data, intake)
    graph, raws = _with_states(graph, _open(graph, data, intake), learn_cuts=True)
    return graph, raws.map(partial(_learning_rows, graph, intake))


def held_rows(
    graph: Graph, data: Data, intake: Intake, group_column: Label | None = None
) -> tuple[Graph, Rows, Ints | None]:
    """Read all rows for a job that learns from many subsets of them, such as cross-validation.

    The graph comes back with its states, except for cuts and powers that are to be learned. Those
    depend on the subset, so such nodes keep their raw numbers until `with_columns_learned`. The
    last result numbers each row's group or sequence, if rows must be held out together.
    """
    if graph.is_dynamic and group_column is not None:
        raise DataError("Sequences are held out whole, so they take no groups.")
    if isinstance(data, Sequences) and group_column is None and not graph.is_dynamic:
        group_column = data.id
    columns = [] if group_column is None else [(group_column, "the groups")]
    graph, rows, labels = labelled_rows(graph, data, intake, columns)
    if rows.is_first is not None:
        return graph, rows, rows.is_first.cumsum()
    return graph, rows, group_numbers(labels[0], rows) if labels else None


def labelled_rows(
    graph: Graph, data: Data, intake: Intake, columns: Sequence[OtherColumn]
) -> tuple[Graph, Rows, list[Objects]]:
    """Read all rows as `held_rows` does, and some further columns in the order of the data."""
    sequences = ordering.require_sequences(data) if graph.is_dynamic else None
    graph = _with_time_step(graph, sequences, intake) if sequences else graph
    step = graph.derived(first_step) if sequences else graph
    others = [*columns, *(ordering.stamp_columns(sequences) if sequences else ())]
    declared_step, raws = _with_states(step, _open(step, data, intake, others), learn_cuts=False)
    keys = [other_key(len(intake.interventions) + k) for k in range(len(columns))]
    blocks, stamped, labels = [], [], []
    for raw in raws:
        blocks.append(_learning_rows(declared_step, intake, raw))
        labels.append([cell_values(raw.labelled(key), raw) for key in keys])
        if sequences:
            stamped.append(ordering.stamped(sequences, blocks[-1], raw))
    if sequences:
        graph = _with_states_of(graph, step, declared_step)
        blocks = [ordering.in_time_order(graph, sequences, ordering.joined(stamped))]
    rows = joined_rows(blocks)
    if not rows.row_weights().any():
        raise DataError("The data has no rows, or none that has any weight.")
    by_column = [np.concatenate(column) for column in zip(*labels, strict=True)]
    return graph if sequences else declared_step, rows, by_column


def group_numbers(labels: ArrayLike, rows: Rows) -> Ints:
    """Number the groups from 0, given the label of each row's group."""
    numbers = subject_numbers(pd.Series(labels).to_numpy())
    if len(numbers) != len(rows):
        raise DataError(f"There are {len(numbers):,} groups for {len(rows):,} rows; give one each.")
    rows.refuse(numbers < 0, "the group is missing.")
    return numbers


def _open(
    graph: Graph, data: Data, intake: Intake, others: Sequence[OtherColumn] = ()
) -> Blocks[RawBlock]:
    """Open data for learning. The request's others are the interventions, and then these."""
    if undeclared := set(intake.hidden).intersection(graph.undeclared):
        node = graph.nodes[min(undeclared)]
        fault = f"The hidden node {shown(node)} has no column to take its states from."
        raise StructureError(f"{fault} {how_to_declare(node)}")
    if lacking := set(intake.hidden).intersection(graph.lacking_power):
        fault = f"The hidden node {graph.name(min(lacking))} has no column to learn a power from."
        raise StructureError(f"{fault} Give it no transform.")
    wanted = tuple(v for v in range(len(graph.nodes)) if v not in intake.hidden)
    marks = [(name, f"{INTERVENTIONS} on {graph.name(v)}") for v, name in intake.interventions]
    others = (*marks, *others)
    request = Request(graph, wanted, learning=True, others=others, may_hide=intake.may_hide)
    return open_data(table_of(data), request, intake.weights, intake.progress)


def _with_states(
    graph: Graph, raws: Blocks[RawBlock], *, learn_cuts: bool
) -> tuple[Graph, Blocks[RawBlock]]:
    """Take any undeclared states from the data in a first pass, and perhaps cuts and powers.

    The source may allow only one pass, so the blocks are kept, and returned for the next.
    """
    to_bin = list(graph.to_bin) if learn_cuts else []
    to_power = graph.lacking_power if learn_cuts else []
    if not (to_bin or to_power) and all(v in graph.to_bin for v in graph.undeclared):
        return graph, raws
    sightings, kept = raws.split(partial(_first_pass, graph, to_bin, to_power), _HELD_BYTES)
    states = sightings.states(graph)
    for v in to_bin:
        states[v] = learned_states(graph, v, kept.map(attrgetter("sorted_columns")))
    if to_power:
        graph = with_powers(graph, kept.map(attrgetter("observed_columns")))
    return graph.with_states(states), kept.map(attrgetter("raw"))


class _KeptBlock(NamedTuple):
    """What the first pass keeps of a block: itself, and the columns that are to be learned."""

    raw: RawBlock
    sorted_columns: SortedColumns
    observed_columns: ObservedColumns

    def __sizeof__(self) -> int:
        runs = chain(*self.sorted_columns.values(), self.observed_columns.values())
        return sys.getsizeof(self.raw) + sum(2 * values.nbytes for values, _ in runs)


def _first_pass(
    graph: Graph, to_bin: Sequence[int], to_power: Sequence[int], raw: RawBlock
) -> tuple[Sightings, _KeptBlock]:
    values = {v: real_values(graph, v, raw)[0] for v in (*to_bin, *to_power)}
    for v, numbers in values.items():
        raw.columns[v] = Numbers(numbers)  # so that any text is parsed only once
    sorted_columns = {v: sorted_column(values[v], raw.weights, graph.to_bin[v]) for v in to_bin}
    observed_columns = {v: observed_column(values[v], raw.weights) for v in to_power}
    return sightings_in(graph, raw), _KeptBlock(raw, sorted_columns, observed_columns)


def _learning_rows(graph: Graph, intake: Intake, raw: RawBlock) -> Rows:
    """Encode a block that `_open` gave, with the columns that mark its interventions."""
    rows = encode(graph, raw)
    for number, (v, name) in enumerate(intake.interventions):
        column = raw.labelled(other_key(number))
        truths = [_TRUTHS.get(loose_key(label), GAP) for label in column.labels]
        codes = np.array([*truths, GAP])[column.codes]
        rule = "must say whether the node was set by hand: true or false, yes or no, 1 or 0"
        rows.refuse(codes < 0, f"column {shown(name)} {rule}.")
        rows.interventions[v] = codes > 0
        fault = "was set by hand but has no value. Fill it in, or leave the row out."
        rows.refuse(rows.interventions[v] & (rows.columns[v] < 0), f"{graph.name(v)} {fault}")
    return rows


def _with_time_step(graph: Graph, data: Data, intake: Intake) -> Graph:
    step = ordering.require_sequences(data).step
    if intake.is_update:
        return graph
    return graph.with_time_step(None if step is None else read_step(step).written)


def _stamped_rows(step: Graph, intake: Intake, data: Sequences, raw: RawBlock) -> ordering.Stamped:
    return ordering.stamped(data, _learning_rows(step, intake, raw), raw)


def _with_states_of(graph: Graph, step: Graph, declared_step: Graph) -> Graph:
    """Give a dynamic graph the states and powers that its first step has taken from the data."""
    learned = {v: x for v in step.undeclared if (x := declared_step.declared[v]) is not None}
    graph = graph.with_powers({v: declared_step.kinds[v].scale for v in step.lacking_power})
    return graph.with_states(learned) if learned else graph


def _sequence_blocks(graph: Graph, data: Data, intake: Intake) -> tuple[Graph, Blocks[Rows]]:
    """Read data for a dynamic graph: as plain rows of one time step, which are then sorted."""
    sequences = ordering.require_sequences(data)
    if graph.static.intersection([*graph.to_bin, *graph.lacking_power]):
        # Each subject has one say in such cuts and powers, so the rows must be sorted first.
        graph, rows, _ = labelled_rows(graph, data, intake, [])
        graph, rows = with_columns_learned(graph, rows, rows.row_weights())
        return graph, LocalBlocks([rows])
    step = graph.derived(first_step)
    raws = _open(
        step, ordering.whole_subjects(sequences), intake, ordering.stamp_columns(sequences)
    )
    declared_step, raws = _with_states(step, raws, learn_cuts=True)
    stamped = raws.map(partial(_stamped_rows, declared_step, intake, sequences))
    graph = _with_states_of(graph, step, declared_step)
    return graph, ordering.by_subject(graph, sequences, stamped)


def scored_blocks(
    graph: Graph,
    data: Data,
    unknown: str,
    ignored: Collection[int] = (),
    *,
    weights: object = None,
    others: Sequence[OtherColumn] = (),
    whole: bool = False,
    averaged: bool = False,
) -> Iterator[tuple[Rows, list[RawBlock]]]:
    """Yield blocks of evidence, in which any node may lack a column, each with its raw blocks.

    A plain graph gives one block for each raw block, and does not read the `ignored` nodes. A
    dynamic graph gives a single block of all sequences. It reads every node, since a target's
    other time steps are evidence. `unknown` and `weights` are the user's arguments, and `others`,
    `whole` and `averaged` go to the `Request`.
    """
    sequences = ordering.require_sequences(data) if graph.is_dynamic else None
    over_time = graph
    if sequences is not None:
        graph, ignored = graph.derived(first_step), ()
        others = (*others, *ordering.stamp_columns(sequences))
    one_of("unknown", unknown, ("error", "gap"))
    wanted = tuple(v for v in range(graph.width) if v not in ignored)
    request = Request(
        graph, wanted, learning=False, others=tuple(others), whole=whole, averaged=averaged
    )
    unknowns: Unknowns = {}
    stamped, raws = [], []
    for number, raw in enumerate(open_data(table_of(data), request, weights)):
        if number == 0 and wanted and all(key < 0 for key in raw.columns):
            fault = f"No column of the data is evidence; the nodes are {listed(graph.nodes, 6)}."
            if averaged:
                raise DataError(fault)
            warn(fault)
        rows = encode(graph, raw, unknowns if unknown == "gap" else None)
        if sequences is None:
            yield rows, [raw]
        else:
            stamped.append(ordering.stamped(sequences, rows, raw))
            raws.append(raw)
    if counts := [
        f"{count:,} in column {graph.name(v)} (such as {shown(example)})"
        for v, (example, count) in unknowns.items()
    ]:
        warn(f"Cells with unknown labels were taken as gaps: {'; '.join(counts)}.")
    if sequences is not None:
        if not any(map(len, raws)):
            raise DataError("The data has no rows.")
        yield ordering.in_time_order(over_time, sequences, ordering.joined(stamped)), raws
