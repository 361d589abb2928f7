"""Planning: from a structure and what is observed to a junction tree as flat index arrays."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnlearn_params import settings
from bnlearn_params.errors import TooLargeError
from bnlearn_params.graph.layout import MOST_AXES, Flags, Ints, Layout
from bnlearn_params.inference import fields
from bnlearn_params.inference.roles import OBSERVED, UNOBSERVED
from bnlearn_params.parallel import on_first_use

if TYPE_CHECKING:
    from bnlearn_params.inference import order_kernels, plan_kernels
else:
    order_kernels = on_first_use("bnlearn_params.inference.order_kernels")
    plan_kernels = on_first_use("bnlearn_params.inference.plan_kernels")

_CACHED_PLANS = 128
_UNMEASURED_INDEX_ROWS = 2**20
_MOST_ATTEMPTS = 96
_MOST_HOPELESS_ATTEMPTS = 12
_HARD_CELL_LIMIT = 2**31  # offsets have 32 bits
# What one more elimination order costs to try, in units of one multiplication for one row.
_ATTEMPT_COST = 100_000
_ATTEMPT_COST_PER_TABLE = 10_000


@dataclass(repr=False)
class Plan:
    """The steps that compute P(targets, evidence) from some tables. See `fields`.

    `columns` lists the nodes whose codes the plan reads, `cells` is the length of its work
    buffer for one row, `work` is its multiplications per row, and `outputs` is the number of
    joint states of the targets.
    """

    tables: Ints
    columns: Ints
    leaves: Ints
    slices: Ints
    steps: Ints
    back_steps: Ints
    index: NDArray[np.uint32]
    table_offsets: Ints
    cells: int
    work: float
    outputs: int

    @cached_property
    def table_cells(self) -> Ints:
        """Where each cell of the plan's tables lies among all tables."""
        starts, stops = self.table_offsets[self.tables], self.table_offsets[self.tables + 1]
        sizes = stops - starts
        return np.arange(sizes.sum()) + np.repeat(stops - np.cumsum(sizes), sizes)

    @property
    def nbytes(self) -> int:
        return sum(a.nbytes for a in (self.leaves, self.steps, self.back_steps, self.index))

    def __repr__(self) -> str:
        return (
            f"<Plan: {len(self.tables)} tables, {len(self.steps)} steps, {self.cells:,} cells, "
            f"{self.work:,.0f} multiplications a row>"
        )


class _Tree(NamedTuple):
    work: float
    cells: float
    leaf_count: int
    tensor_count: int
    rank_of: Ints
    tensors: Ints
    axes: Ints
    ranks: Ints


def _free(layout: Layout, roles: Ints) -> Flags:
    return (roles != OBSERVED) & layout.has_choice  # type: ignore[no-any-return]


def table_groups(layout: Layout, roles: Ints, wanted: Flags) -> Ints:
    """Number the groups of tables that are independent given the observed nodes.

    A table gets −1 if it is fully observed or not wanted. `wanted` gains its ancestors.
    """
    groups = np.empty(len(roles), dtype=np.int64)
    free = _free(layout, roles)
    order_kernels.group_tables(
        layout.family_start, layout.family, layout.order, free, wanted, groups
    )
    return groups


def evidence_tables(layout: Layout, roles: Ints) -> Flags:
    """Return the tables that P(evidence) depends on: the evidence and its ancestors."""
    wanted: Flags = roles != UNOBSERVED
    table_groups(layout, roles, wanted)
    return wanted


def query_tables(layout: Layout, roles: Ints, targets: list[int], has_zeros: Flags) -> Flags:
    """Return the tables that P(targets | evidence) depends on, or that can rule it out."""
    wanted = roles != UNOBSERVED
    tables = np.zeros(len(roles), dtype=np.bool_)
    for v in targets:
        wanted[v] = tables[v] = True
    groups = table_groups(layout, roles, wanted)
    for group in {groups[v] for v in targets} - {-1}:
        tables |= groups == group
    order_kernels.add_checks(
        layout.family_start, layout.family, layout.order, roles, has_zeros, tables
    )
    return tables


def make_plan(
    layout: Layout,
    roles: Ints,
    tables: Flags,
    targets: tuple[int, ...] = (),
    *,
    rows: int = 1,
    gradients: bool = False,
) -> Plan:
    """Return a cached plan. More `rows` make it worth trying more elimination orders."""
    effort = 1 if rows < 8 else 16 ** ((rows.bit_length() - 1) // 4)
    limit = min(settings.tree_cells, _HARD_CELL_LIMIT)
    planner = layout.derived(_cached_planner)
    return planner(
        roles.astype(np.int8).tobytes(), tables.tobytes(), targets, effort, gradients, limit
    )


def _cached_planner(layout: Layout) -> Callable[..., Plan]:
    return functools.lru_cache(_CACHED_PLANS)(functools.partial(_plan, layout))


def _plan(
    layout: Layout,
    role_bytes: bytes,
    table_bytes: bytes,
    targets: tuple[int, ...],
    effort: int,
    gradients: bool,
    limit: int,
) -> Plan:
    roles = np.frombuffer(role_bytes, dtype=np.int8).astype(np.int64)
    tables = np.frombuffer(table_bytes, dtype=np.bool_).nonzero()[0]
    kept = np.array([v for v in targets if layout.cards[v] > 1], dtype=np.int64)
    copies = 2 if gradients else 1
    tree = _search(layout, roles, tables, kept, effort, limit / copies)
    if tree is None or tree.cells * copies > limit:
        size = f"over {2**MOST_AXES:,}" if tree is None else f"{tree.cells * copies:,.0f}"
        raise TooLargeError(
            f"The junction tree would have {size} cells, past the limit of {limit:,}. Observe "
            "more nodes, ask about fewer, or raise bnlearn_params.settings.tree_cells."
        )
    return _compile(layout, roles, tables, tree, gradients)


def _search(
    layout: Layout, roles: Ints, tables: Ints, targets: Ints, effort: int, limit: float
) -> _Tree | None:
    """Try elimination orders while the time spent is small beside the time they could save."""
    free = _free(layout, roles)
    attempt_cost = _ATTEMPT_COST + _ATTEMPT_COST_PER_TABLE * len(tables)
    best = None
    for attempt in range(_MOST_ATTEMPTS):
        tree = _tree(layout, roles, free, tables, targets, attempt)
        if tree and (not best or (tree.cells > limit, tree.work) < (best.cells > limit, best.work)):
            best = tree
        cells = best.cells if best else math.inf
        if best and cells <= limit and best.work * effort < attempt_cost * (attempt + 1):
            break
        if cells > 1000 * limit and attempt >= _MOST_HOPELESS_ATTEMPTS:
            break
    return best


def _tree(
    layout: Layout, roles: Ints, free: Flags, tables: Ints, targets: Ints, attempt: int
) -> _Tree | None:
    graph = layout.family_start, layout.family, layout.cards
    scratch = order_kernels.scratch(len(roles), len(tables))
    eliminated = order_kernels.eliminate(*graph, free, tables, targets, attempt, scratch)
    if eliminated < 0:
        return None
    rank_of = scratch[0][-1]
    most = 5 * len(tables) + 4  # two leaves a table, a step for each, and one for a lone tensor
    tensors = np.zeros((plan_kernels.TENSOR_ROWS, most), dtype=np.int64)
    axes = np.empty(most * MOST_AXES, dtype=np.int64)
    ranks = np.zeros((plan_kernels.RANK_ROWS, eliminated + len(targets) + 1), dtype=np.int64)
    cost = np.zeros(2)
    counts = plan_kernels.contract(
        *graph, roles, tables, rank_of, eliminated, tensors, axes, ranks, cost
    )
    work, cells = cost.tolist()
    return _Tree(work, cells + 1, *counts, rank_of, tensors, axes, ranks)


def _compile(layout: Layout, roles: Ints, tables: Ints, tree: _Tree, gradients: bool) -> Plan:
    columns, column_of = _columns(layout, roles, tables)
    step_count = tree.tensor_count - 1 - tree.leaf_count
    leaves = np.zeros((tree.leaf_count, fields.WIDTH), dtype=np.int64)
    steps = np.zeros((step_count, fields.WIDTH), dtype=np.int64)
    back_steps = np.zeros((2 * step_count * gradients, fields.WIDTH), dtype=np.int64)
    slices = np.empty((len(layout.family) + len(tables), 2), dtype=np.int64)
    strides = np.zeros((4, tree.ranks.shape[1]), dtype=np.int64)
    graph = layout.family_start, layout.family, layout.strides, layout.offsets, layout.state_start
    shared = tree.tensors, tree.axes, tree.ranks, strides

    def write(index: NDArray[Any]) -> tuple[int, int]:
        at = plan_kernels.write_leaves(
            *graph, tree.rank_of, column_of, *shared, index, leaves, slices
        )
        return plan_kernels.write_steps(*shared, index, at, leaves, steps, back_steps)

    most = int(tree.work + 2 * tree.tensor_count) * (3 if gradients else 1)
    if most > _UNMEASURED_INDEX_ROWS:
        most, _ = write(np.empty((0, 2), dtype=np.uint32))
    index = np.empty((most, 2), dtype=np.uint32)
    index_rows, back_count = write(index)
    index = index[:index_rows].copy()
    outputs = steps.item(-1, fields.OUTER) * steps.item(-1, fields.INNER)
    arrays = tables, columns, leaves, slices, steps, back_steps[:back_count], index
    return Plan(*arrays, layout.offsets, int(tree.cells) * (1 + gradients), tree.work, outputs)


def _columns(layout: Layout, roles: Ints, tables: Ints) -> tuple[Ints, Ints]:
    """Return the nodes whose codes the tables need, and each node's place among them or −1."""
    column_of = np.zeros(len(roles), dtype=np.int64)
    plan_kernels.number_columns(
        layout.family_start, layout.family, layout.cards, roles, tables, column_of
    )
    return (column_of >= 0).nonzero()[0], column_of
