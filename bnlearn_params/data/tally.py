"""Passes over a block that need no inference: counting, and scoring complete rows."""

import operator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from bnlearn_params.data.encoding import Block
from bnlearn_params.data.groups import groups_of
from bnlearn_params.graph.layout import MOST_AXES, Floats, Ints, Layout
from bnlearn_params.parallel import aligned_zeros, in_order, run_all, spans

_TASK_CELLS = 2**23
_TASK_LOOKUPS = 2**20
_CHUNK = 2048
_PLANE_WORDS = 2**17  # a megabyte, to stay in the cache
# The cost of bits grows with a table's cells, and passes that of an index at about this many.
_MOST_CELLS_BY_BITS = 512


@dataclass(frozen=True)
class Tally:
    """Flat counts of the rows that are complete for each family, and gaps per node."""

    counts: Floats
    gaps: Ints
    rows: int = 0
    empty_rows: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.counts + other.counts,
            self.gaps + other.gaps,
            self.rows + other.rows,
            self.empty_rows + other.empty_rows,
        )


def _graph(layout: Layout) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    return layout.family_start, layout.family, layout.strides, layout.offsets, layout.cards


def _renumbered_cells(block: Block, states: Ints) -> Ints:
    from bnlearn_params.data.tally_kernels import renumbered_cells

    cells = np.empty(block.layout.size, dtype=np.int64)
    renumbered_cells(_graph(block.layout), block.layout.state_start, states, cells)
    return cells


def _by_size(layout: Layout) -> tuple[Ints, Ints, Ints]:
    """Return the nodes with small tables, the columns that those need, and the other nodes."""
    is_small = np.diff(layout.offsets) <= _MOST_CELLS_BY_BITS
    members = layout.family[np.repeat(is_small, np.diff(layout.family_start))]
    return is_small.nonzero()[0], np.unique(members), (~is_small).nonzero()[0]


def _index_scratch(layout: Layout) -> Any:
    return aligned_zeros(_CHUNK, np.uint32), aligned_zeros(_CHUNK, layout.code_type)


def _bit_scratch(layout: Layout, rows: int) -> tuple[Ints, Ints, Ints]:
    states = int(layout.state_start[-1])
    words = 8 * max(min(_PLANE_WORDS // states // 8, 32, rows // 512 + 1), 1)
    planes = aligned_zeros((states + MOST_AXES + 1) * words, np.int64).reshape(-1, words)
    planes[states] = -1
    return planes[:states], planes[states:], np.zeros(MOST_AXES, dtype=np.int64)


def _tally_rows(block: Block, rows: tuple[int, int]) -> Tally:
    """Count small tables by bits. Large ones, and rows with weights, need an index per row."""
    from bnlearn_params.data.tally_kernels import count_by_bits, count_by_index

    layout, graph, addresses = block.layout, _graph(block.layout), block.addresses
    counts, gaps = np.zeros(layout.size), np.zeros(len(layout.cards), dtype=np.int64)
    nodes, weights = layout.order, block.weights
    if weights is None:
        small, columns, large = layout.derived(_by_size)
        kind, scratch = np.empty(0, layout.code_type), _bit_scratch(layout, rows[1] - rows[0])
        count_by_bits(
            graph, layout.state_start, small, columns, addresses, kind, rows, scratch, counts, gaps
        )
        gaps[large] = 0  # counted above where a small table needs the column, and again below
        nodes, weights = large, np.empty(0)
    if len(nodes):
        count_by_index(graph, nodes, addresses, weights, rows, _index_scratch(layout), counts, gaps)
    return Tally(counts, gaps)


def tally(block: Block) -> Tally:
    task_rows = max(_TASK_CELLS, 8 * block.layout.size) // len(block.columns) // 8192 * 8192
    tasks = spans(len(block), max(task_rows, 8192)) or [(0, 0)]
    total = reduce(operator.add, in_order(partial(_tally_rows, block), tasks))
    if block.states is not None:
        total.counts[_renumbered_cells(block, block.states)] = total.counts.copy()
    total.gaps[block.absent] = 0
    return Tally(total.counts, total.gaps, len(block), block.raw.empty_rows)


def sums_per_row(block: Block, values: Floats) -> Floats:
    """Return, per row, the sum of its nodes' entries in flat `values`; NaN if it has a gap."""
    from bnlearn_params.data.tally_kernels import joint_sums, sum_per_row

    groups, addresses = block.layout.derived(groups_of), block.addresses
    if block.states is not None:
        values = values[_renumbered_cells(block, block.states)]
    joints = np.zeros(groups.cell_start[-1])
    cells = np.empty(np.diff(groups.cell_start).max(), dtype=np.uint32)
    joint_sums(_graph(block.layout), groups, values, cells, joints)
    out = np.empty(len(block))
    rows = spans(len(block), max(_TASK_LOOKUPS // len(groups.cell_start), 8192))
    run_all(
        lambda span: sum_per_row(
            groups, addresses, joints, span, _index_scratch(block.layout), out
        ),
        rows,
    )
    return out
