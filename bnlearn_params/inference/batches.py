"""Sharing plans among the rows of a block, each of which may have different gaps."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from bnlearn_params.data.encoding import Block
from bnlearn_params.data.tally import sums_per_row
from bnlearn_params.errors import TooLargeError
from bnlearn_params.graph.layout import Codes, Flags, Floats, Ints
from bnlearn_params.inference import engine
from bnlearn_params.inference.plan import Plan, evidence_tables, make_plan
from bnlearn_params.inference.roles import OBSERVED, PARTLY_OBSERVED, UNOBSERVED
from bnlearn_params.parallel import spans

_BATCH_CELLS = 2**21
# Past this many multiplications a row, planning anew for each pattern of gaps is cheaper.
_SHARED_PLAN_WORK = 3_000_000


def batch_spans(block: Block) -> list[tuple[int, int]]:
    """Cut a block into runs of rows that bound the working memory."""
    return spans(len(block), min(max(_BATCH_CELLS // len(block.columns), 1024), 2**16))


def all_codes(block: Block, span: tuple[int, int]) -> Codes:
    return block.codes(np.arange(len(block.columns)), *span)


def roles_of(codes: Codes) -> Ints:
    """Return each node's role over the rows of `codes`, which has the axes (node, row)."""
    roles = np.where(codes.min(axis=1) >= 0, OBSERVED, PARTLY_OBSERVED)
    roles[codes.max(axis=1) < 0] = UNOBSERVED
    return roles


def number_rows(codes: Codes | Flags) -> tuple[Ints, Ints]:
    """Give equal rows equal numbers, in order of appearance. Also return the first rows."""
    keys, size = np.zeros(codes.shape[1], dtype=np.int64), 1
    for column in codes:
        radix = int(column.max(initial=0)) + 2
        if size * radix >= 2**63:
            keys, distinct = pd.factorize(keys)
            size = len(distinct)
        keys *= radix
        keys += column
        keys += 1
        size *= radix
    numbers, distinct = pd.factorize(keys)
    is_first = np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0
    return numbers, is_first.nonzero()[0]


def planned(
    block: Block,
    choose_tables: Callable[[Ints], Flags],
    targets: tuple[int, ...] = (),
    only: Callable[[tuple[int, int], Codes], Flags] | None = None,
) -> Iterator[tuple[Ints, Plan, Codes]]:
    """Yield (row numbers, a plan for them, their codes), for the rows that `only` picks."""

    def plan_for(codes: Codes) -> Plan:
        roles = roles_of(codes)
        return make_plan(block.layout, roles, choose_tables(roles), targets, rows=codes.shape[1])

    for span in batch_spans(block):
        rows, codes = np.arange(*span), all_codes(block, span)
        if only is not None and not (picked := only(span, codes)).all():
            rows, codes = rows[picked], codes.compress(picked, axis=1)
        if not len(rows):
            continue
        try:
            plan = plan_for(codes)
        except TooLargeError:
            plan = None
        if plan is not None and plan.work <= _SHARED_PLAN_WORK:
            yield rows, plan, codes[plan.columns]
            continue
        patterns, _ = number_rows(codes < 0)
        order = patterns.argsort(kind="stable")
        for alike in np.split(order, np.bincount(patterns).cumsum()[:-1]):
            own = codes.take(alike, axis=1)
            plan = plan_for(own)
            yield rows[alike], plan, own[plan.columns]


def block_log_likelihood(block: Block, theta: Floats) -> Floats:
    """Return log P(row) with gaps summed out. Complete rows need no tree."""
    with np.errstate(divide="ignore"):
        result = sums_per_row(block, np.log(theta))
    if not np.isnan(result.sum()):
        return result
    layout, given = block.layout, engine.parameters(block.layout, theta)

    def has_gaps(span: tuple[int, int], codes: Codes) -> Flags:
        view = result[span[0] : span[1]]
        view[codes.max(axis=0) < 0] = 0.0  # a row of gaps is certain, with no rounding
        return np.isnan(view)

    for rows, plan, codes in planned(
        block, lambda roles: evidence_tables(layout, roles), (), has_gaps
    ):
        result[rows], _ = engine.posteriors(plan, given, codes)
    return result
