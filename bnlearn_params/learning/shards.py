"""The E-step, and the work before it that does not change from one iteration to the next.

Given the columns that a block always observes, its tables fall into independent groups. Tables
in no group, and rows that are complete for a group, are counted once. Each group keeps its other
rows, over its own columns only and without repeats, as a `Part`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bnlearn_params.data.blocks import Blocks
from bnlearn_params.data.encoding import Block
from bnlearn_params.data.tally import Tally, tally
from bnlearn_params.errors import TooLargeError, listed
from bnlearn_params.graph.layout import Codes, Floats, Ints, Layout
from bnlearn_params.graph.structure import Structure
from bnlearn_params.inference import engine
from bnlearn_params.inference.batches import number_rows
from bnlearn_params.inference.plan import Plan, make_plan, table_groups
from bnlearn_params.inference.roles import OBSERVED, PARTLY_OBSERVED, UNOBSERVED
from bnlearn_params.parallel import in_order, spans

_PART_ROWS = 2**16


class Part(NamedTuple):
    """Distinct rows, as codes with the axes (column of the plan, row), and their weights."""

    plan: Plan
    codes: Codes
    weights: Floats


@dataclass(frozen=True)
class Shard:
    """The rows of one block that need inference."""

    parts: list[Part]

    def __sizeof__(self) -> int:
        """Tell the spool what keeping this costs, and Dask what moving it would."""
        plans = {id(part.plan): part.plan.nbytes for part in self.parts}
        return sum(plans.values()) + sum(p.codes.nbytes + p.weights.nbytes for p in self.parts)


@dataclass(frozen=True)
class Summary:
    """`available` counts every complete family. `settled` leaves out the rows of the parts."""

    available: Tally
    settled: Floats
    parts: int

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.available + other.available, self.settled + other.settled, self.parts + other.parts
        )


@dataclass(frozen=True)
class Expectation:
    counts: Floats
    log_likelihood: float

    def __add__(self, other: "Expectation") -> "Expectation":
        return Expectation(self.counts + other.counts, self.log_likelihood + other.log_likelihood)


def distinct_rows(codes: Codes, weights: Floats | None) -> tuple[Codes, Floats]:
    """Merge equal rows, adding their weights, and leave out those that weigh nothing."""
    numbers, firsts = number_rows(codes)
    totals = np.bincount(numbers, weights, len(firsts)).astype(np.float64)
    return codes.take(firsts[totals > 0], axis=1), totals[totals > 0]


def prepare(
    structure: Structure, block: Block, available: Tally | None = None
) -> tuple[Summary, Shard]:
    layout, available = block.layout, available or tally(block)
    if not len(block) or not (available.gaps.any() or block.absent):
        return Summary(available, available.counts, 0), Shard([])
    roles = np.where(available.gaps == 0, OBSERVED, PARTLY_OBSERVED)
    roles[available.gaps == len(block)] = roles[block.absent] = UNOBSERVED
    groups = table_groups(layout, roles, np.ones(len(roles), dtype=np.bool_))
    # A gap in a one-state column hides nothing, but `available` has passed over its row.
    for v in np.flatnonzero(groups < 0):
        if any(roles[u] != OBSERVED for u in layout.families[v]):
            groups[v] = len(groups) + v
    settled = np.where(layout.per_cell(groups < 0), available.counts, 0.0)
    parts = []
    for group in np.unique(groups[groups >= 0]):
        plan = _group_plan(structure, roles, groups == group, len(block))
        is_ever_complete = not ((roles == UNOBSERVED) & layout.has_choice)[plan.tables].any()
        for codes, weights in _distinct_runs(block, plan):
            complete = (codes >= 0).all(axis=0) & is_ever_complete
            if complete.any():
                _count_complete(layout, plan, codes[:, complete], weights[complete], settled)
            if not complete.all():
                parts.append(Part(plan, codes.compress(~complete, axis=1), weights[~complete]))
    return Summary(available, settled, len(parts)), Shard(parts)


def _group_plan(structure: Structure, roles: Ints, tables: np.ndarray, rows: int) -> Plan:
    try:
        # Each row is passed over many times, which is worth a longer search for a small tree.
        return make_plan(structure._layout, roles, tables, rows=16 * rows, gradients=True)
    except TooLargeError as error:
        gappy = [structure.nodes[v] for v in np.flatnonzero(tables & (roles != OBSERVED))]
        raise TooLargeError(
            f"The gaps in {listed(gappy, 5)} are too entangled for exact EM. "
            f'{str(error).partition(". ")[0]}. Use missing="available", or raise '
            "bnlearn_params.settings.tree_cells."
        ) from None


def _distinct_runs(block: Block, plan: Plan) -> Iterator[tuple[Codes, Floats]]:
    """Yield the distinct rows of each span of a block, joining spans that have few of them."""

    def run(span: tuple[int, int]) -> tuple[Codes, Floats]:
        weights = None if block.weights is None else block.weights[span[0] : span[1]]
        return distinct_rows(block.codes(plan.columns, *span), weights)

    held: list[tuple[Codes, Floats]] = []
    for rows in in_order(run, spans(len(block), _PART_ROWS)):
        held.append(rows)
        if sum(len(weights) for _, weights in held) > 2 * _PART_ROWS:
            yield from held
            held = []
    if len(held) > 1:
        codes, weights = zip(*held, strict=True)
        held = [distinct_rows(np.concatenate(codes, axis=1), np.concatenate(weights))]
    yield from held


def _count_complete(layout: Layout, plan: Plan, codes: Codes, weights: Floats, out: Floats) -> None:
    columns = dict(zip(plan.columns.tolist(), codes, strict=True))
    only_state = np.zeros(len(weights), dtype=np.int8)
    for v in plan.tables:
        family = [columns.get(u, only_state) for u in layout.families[v]]
        table = layout.table(out, v).reshape(-1)
        table += np.bincount(np.ravel_multi_index(family, layout.shapes[v]), weights, len(table))


def _expect(given: engine.Parameters, shard: Shard) -> Expectation:
    counts, log_likelihood = np.zeros(given.theta.shape[1]), 0.0
    for plan, codes, weights in shard.parts:
        log_p, expected = engine.expected_counts(plan, given, codes, weights)
        counts[plan.table_cells] += expected
        log_likelihood += float((log_p * weights).sum())
    return Expectation(counts, log_likelihood)


def expectation(layout: Layout, shards: Blocks[Shard], theta: Floats) -> Expectation:
    """Return the expected counts and the log-likelihood of the shards' rows under `theta`."""
    return shards.total(partial(_expect, engine.parameters(layout, theta)))
