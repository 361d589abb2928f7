"""Passes over a block that need no inference: counting, and scoring complete rows."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from bnlearn_params.data.encoding import Block
from bnlearn_params.data.groups import JOINT_CELLS, groups_of
from bnlearn_params.graph.layout import Floats, Ints, Layout
from bnlearn_params.parallel import in_order, run_all, spans

_TASK_ROWS = 2**18
_TASK_LOOKUPS = 2**20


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


def tally(block: Block) -> Tally:
    from bnlearn_params.data import tally_kernels

    layout, groups, addresses = block.layout, block.layout.derived(groups_of), block.addresses
    weights = np.empty(0) if block.weights is None else block.weights

    def zeros() -> Tally:
        return Tally(np.zeros(layout.size), np.zeros(len(layout.cards), dtype=np.int64))

    def task(part: tuple[tuple[int, int], tuple[int, int]]) -> Tally:
        result, scratch = zeros(), tally_kernels.scratch(layout.code_type, JOINT_CELLS)
        arguments = _graph(layout), groups, addresses, weights, *part, scratch
        tally_kernels.count(*arguments, result.counts, result.gaps)
        return result

    groups_per_task = max(_TASK_LOOKUPS, 4 * layout.size) // min(len(block) + 1, _TASK_ROWS)
    group_spans = spans(len(groups.cell_start) - 1, groups_per_task)
    total = sum(in_order(task, product(spans(len(block), _TASK_ROWS), group_spans)), zeros())
    if block.states is not None:
        total.counts[_renumbered_cells(block, block.states)] = total.counts.copy()
    total.gaps[block.absent] = 0
    return Tally(total.counts, total.gaps, len(block), block.raw.empty_rows)


def sums_per_row(block: Block, values: Floats) -> Floats:
    """Return, per row, the sum of its nodes' entries in flat `values`; NaN if it has a gap."""
    from bnlearn_params.data.tally_kernels import joint_sums, scratch, sum_per_row

    groups, addresses = block.layout.derived(groups_of), block.addresses
    if block.states is not None:
        values = values[_renumbered_cells(block, block.states)]
    joints = np.zeros(groups.cell_start[-1])
    cells = np.empty(np.diff(groups.cell_start).max(), dtype=np.uint32)
    joint_sums(_graph(block.layout), groups, values, cells, joints)
    out, kind = np.empty(len(block)), block.layout.code_type
    rows = spans(len(block), max(_TASK_LOOKUPS // len(groups.cell_start), 8192))
    run_all(lambda span: sum_per_row(groups, addresses, joints, span, scratch(kind), out), rows)
    return out
