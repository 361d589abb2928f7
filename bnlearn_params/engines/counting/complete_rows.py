"""Passes over rows that need no inference: counting them, and scoring those that are complete.

Each pass runs in `kernels` on threads, or with NumPy while that takes less time than compiling.
Both ways give the same bits. The kernels read a categorical column's own codes without a copy, so
if those number the states in another order, it is the tables that are renumbered.
"""

import math
from collections.abc import Callable
from functools import cache, partial, reduce
from itertools import chain

import numpy as np

from bnlearn_params import arrays
from bnlearn_params.arrays import Codes, Floats, Ints, aligned_zeros, spans
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.counting.joint_tables import JoinedFactors, JointTables, joint_tables_of
from bnlearn_params.engines.counting.layout import COUNTING, SCORING, Block, FactorSplit, Totals
from bnlearn_params.engines.factor_graph import FactorGraph
from bnlearn_params.threads import in_order, run_all

Tables = FactorGraph | JoinedFactors
"""What rows can be counted into."""

# The size of one task for a thread: in codes for counting, and in look-ups for scoring.
_TASK_CODES = 2**23
_TASK_LOOKUPS = 2**20
_FEWEST_TASK_ROWS = 8192
_CODES_A_CELL = 8  # each task fills tables of its own, so it reads at least so many codes per cell

_CHUNK_ROWS = 2048  # the rows that are indexed at a time, to stay in the nearest cache
_LINE_WORDS, _LINE_ROWS = 8, 512  # one cache line of a bitmap
_MOST_BITMAP_LINES = 32  # in the bitmap of one state
_ALL_BITMAP_WORDS = 2**17  # a megabyte for all states together, to stay in the cache
# The cost of bitmaps grows with a table's cells, and passes that of an index at about this many.
_MOST_CELLS_BY_BITMAPS = 512
_FEWEST_JOINED_ROWS = 50_000  # fewer do not repay packing the factors and taking the margins
_SECONDS_A_CODE = 3e-9  # the time that NumPy takes, to weigh against compiling


def count_complete(graph: FactorGraph, rows: Rows) -> tuple[Floats, Ints]:
    """Return the weighted count of each cell of the factors, and the number of gaps per column.

    A factor counts the rows in which all of its variables are observed.
    """
    if rows.weights is not None and _pays_to_join(graph, rows):
        joined = graph.derived(JoinedFactors)
        counts = joined.margins(_count_tables(joined, joined.split, rows).counts)
        return counts, np.zeros(len(rows.columns), np.int64)
    factors = graph.derived(_cached_splitter)(len(rows.columns), rows.weights is not None)
    counts, gaps = _count_tables(graph, factors, rows)
    for v in set(range(len(gaps))).difference(factors.small_columns.tolist()):  # with no bitmaps
        gaps[v] = np.count_nonzero(rows.columns[v] < 0)
    return counts, gaps


def _pays_to_join(graph: FactorGraph, rows: Rows) -> bool:
    """Whether to count into joint tables, whose margins are the factors' counts.

    A weighted row costs one addition for each table, so fewer tables are faster. A gap would keep
    its row out of all the factors of a joint table, and not just out of its own.
    """
    if len(rows) < _FEWEST_JOINED_ROWS or len(rows.columns) < len(graph):
        return False
    if graph.cards.min() == 1:  # such variables pack without limit, past NumPy's number of axes
        return False
    return all(column.min() >= 0 for column in rows.columns)


def _count_tables(tables: Tables, factors: FactorSplit, rows: Rows) -> Totals:
    """Count the rows into the tables. Only the gaps of `factors.small_columns` are counted."""
    task_codes = max(_TASK_CODES, _CODES_A_CELL * tables.size)
    tasks = _even_spans(len(rows), max(task_codes // len(rows.columns), _FEWEST_TASK_ROWS))
    if not COUNTING.pays(len(rows) * len(tables.scopes.members) * _SECONDS_A_CODE):
        with COUNTING.uncompiled():
            return reduce(_add, (_count_uncompiled(tables, rows, factors, span) for span in tasks))

    count = partial(_count_compiled, tables, factors)
    counts, gaps = reduce(_add, in_order(count, _blocks(rows, tasks, rows.weights)))
    counts = counts[:-1]
    if rows.orders:
        counts[_renumbered_cells(tables, rows)] = counts.copy()
    return Totals(counts, gaps)


def _cached_splitter(graph: FactorGraph) -> Callable[[int, bool], FactorSplit]:
    return cache(partial(_split_factors, graph))


def _split_factors(graph: FactorGraph, width: int, has_weights: bool) -> FactorSplit:
    """Sort the factors by how to count them, if the first `width` variables have columns."""
    scopes = graph.scopes
    axes = np.diff(scopes.start)
    is_countable = np.maximum.reduceat(scopes.members, scopes.start[:-1]) < width
    most_cells = 0 if has_weights else _MOST_CELLS_BY_BITMAPS  # a bit cannot hold a weight
    is_small = is_countable & (np.diff(graph.offsets) <= most_cells)
    return FactorSplit(
        small=np.flatnonzero(is_small),
        small_columns=np.unique(scopes.members[np.repeat(is_small, axes)]),
        large=np.flatnonzero(is_countable & ~is_small),
        most_axes=int(axes.max()),
    )


def _even_spans(rows: int, most: int) -> list[tuple[int, int]]:
    """Cut rows into one span, or an even number of like spans, so that two threads end together."""
    if rows <= most:
        return [(0, rows)]
    count = 2 * math.ceil(rows / most / 2)
    return spans(rows, _LINE_ROWS * math.ceil(rows / count / _LINE_ROWS))


def _add(a: Totals, b: Totals) -> Totals:
    return Totals(a.counts + b.counts, a.gaps + b.gaps)


def _count_compiled(graph: Tables, factors: FactorSplit, block: Block) -> Totals:
    from bnlearn_params.engines.counting.kernels import count_by_bitmaps, count_by_index

    totals = Totals(np.zeros(graph.size + 1), np.zeros(len(block.addresses), np.int64))
    if len(factors.small):
        bitmaps = _new_bitmaps(graph, factors.most_axes, block.stop - block.start)
        count_by_bitmaps(graph.scopes, factors, block, bitmaps, totals)
    if len(factors.large):
        count_by_index(graph.scopes, factors.large, block, totals.counts)
    return totals


def _new_bitmaps(graph: Tables, most_axes: int, rows: int) -> Ints:
    states = int(graph.scopes.state_start[-1])
    lines_that_fit = _ALL_BITMAP_WORDS // states // _LINE_WORDS
    words = _LINE_WORDS * max(min(lines_that_fit, _MOST_BITMAP_LINES, rows // _LINE_ROWS + 1), 1)
    bitmaps = aligned_zeros((states + most_axes) * words, np.int64).reshape(-1, words)
    bitmaps[states] = -1  # every bit is set: all rows agree on the states of no parents
    return bitmaps


def _count_uncompiled(
    graph: Tables, rows: Rows, factors: FactorSplit, span: tuple[int, int]
) -> Totals:
    codes = rows.codes(None, slice(*span))
    counts = np.zeros(graph.size)
    for v in chain(factors.small, factors.large):
        scope_codes = codes[list(graph.scope_of[v])]
        is_complete = scope_codes.min(axis=0) >= 0
        cells = arrays.flat_index(scope_codes, graph.shapes[v], codes.shape[1])
        weights = None if rows.weights is None else rows.weights[slice(*span)][is_complete]
        table = graph.factor(counts, v).reshape(-1)
        table += np.bincount(cells[is_complete], weights, len(table))
    return Totals(counts, np.count_nonzero(codes < 0, axis=1))


def sums_per_row(graph: FactorGraph, rows: Rows, values: Floats) -> Floats:
    """Return for each row the sum of `values` over the cells that it takes; NaN if it has a gap.

    `values` has an entry for each cell of the factors: with log θ, the sums are log-likelihoods.
    The graph must have no auxiliary variables.
    """
    tables = graph.derived(joint_tables_of)
    if not SCORING.pays(len(rows) * len(graph.scopes.members) * _SECONDS_A_CODE):
        with SCORING.uncompiled():
            sums = [_sums_uncompiled(graph, tables, b.codes(), values) for _, b in rows.batches()]
        return np.concatenate([np.empty(0), *sums])
    from bnlearn_params.engines.counting.kernels import fill_joint_tables, sum_per_row

    if rows.orders:
        values = values[_renumbered_cells(graph, rows)]
    joints = np.zeros(tables.cell_start[-1] + 1)
    joints[-1] = np.nan  # the spare cell, for gaps
    scratch = np.empty(np.diff(tables.cell_start).max(), np.uint32)
    fill_joint_tables(graph.scopes, tables, values, scratch, joints)

    out = np.empty(len(rows))
    tasks = spans(len(rows), max(_TASK_LOOKUPS // len(tables.cell_start), _FEWEST_TASK_ROWS))
    run_all(lambda block: sum_per_row(tables, joints, block, out), _blocks(rows, tasks))
    return out


def _sums_uncompiled(
    graph: FactorGraph, tables: JointTables, codes: Codes, values: Floats
) -> Floats:
    """Add within each joint table and then across them, which is the kernels' order."""
    without_gaps = np.maximum(codes, 0)

    def entries(v: int) -> Floats:
        scope_codes = without_gaps[list(graph.scope_of[v])]
        cells = arrays.flat_index(scope_codes, graph.shapes[v], codes.shape[1])
        return values[graph.offsets[v] :][cells]

    total = np.zeros(codes.shape[1])
    for factors in np.split(tables.factors, tables.factor_start[1:-1]):
        total += sum(map(entries, factors))
    return np.where(codes.min(axis=0) < 0, np.nan, total)


def _blocks(rows: Rows, tasks: list[tuple[int, int]], weights: Floats | None = None) -> list[Block]:
    addresses = np.array([arrays.address(column) for column in rows.columns], np.int64)
    like = np.empty(0, rows.columns[0].dtype)
    weights = np.empty(0) if weights is None else weights
    scratch = aligned_zeros(len(tasks) * _CHUNK_ROWS, np.uint32).reshape(-1, _CHUNK_ROWS)
    return [Block(addresses, like, weights, *span, scratch[k]) for k, span in enumerate(tasks)]


def _renumbered_cells(graph: Tables, rows: Rows) -> Ints:
    """Return, for each cell as the rows' own codes number it, its place among the factors."""
    tables, cells = [], np.arange(graph.size)
    for v, scope in enumerate(graph.scope_of):
        table = graph.factor(cells, v)
        for axis, u in enumerate(scope):
            if u in rows.orders:
                table = table.take(rows.orders[u], axis)
        tables.append(table)
    return np.concatenate(tables, axis=None)
