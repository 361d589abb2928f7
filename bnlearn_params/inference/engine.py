"""Running a plan on many rows: lanes, threads, and logarithms for rows that would underflow.

`codes` always has the axes (column of the plan, row), with −1 for a gap.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnlearn_params import settings
from bnlearn_params.graph.layout import Codes, Floats, Ints, Layout
from bnlearn_params.inference.plan import Plan
from bnlearn_params.parallel import (
    aligned_zeros,
    in_order,
    interruptibly,
    on_first_use,
    run_all,
    spans,
)

if TYPE_CHECKING:
    from bnlearn_params.inference import kernels
else:
    kernels = on_first_use("bnlearn_params.inference.kernels")

_LANES = 16
_BLOCK = np.dtype([("linear", np.float64, (_LANES,))])
_SINGLE = np.dtype([("linear", np.float64, (1,))])
_LOGS = np.dtype([("log", np.float64, (1,))])

_MOST_BLOCK_CELLS = 2**24
_TASK_WORK = 10_000_000
_LONG_WORK = 100_000_000


class Parameters(NamedTuple):
    """Flat tables, axes (1 or row, cell), and a likelihood in [0, 1] for each state."""

    theta: Floats
    likelihood: Floats


def parameters(layout: Layout, theta: Floats, likelihood: Floats | None = None) -> Parameters:
    if likelihood is None:
        likelihood = layout.derived(_no_soft_evidence)
    if not theta.flags.writeable:  # as after unpickling; numba would compile once more
        theta = theta.copy()
    return Parameters(theta.reshape(-1, layout.size), likelihood)


def _no_soft_evidence(layout: Layout) -> Floats:
    return np.ones(layout.state_start[-1])


def _work_buffer(cells: int, kind: np.dtype[Any]) -> NDArray[Any]:
    return aligned_zeros(cells, kind) if kind is _BLOCK else np.empty(cells, kind)


class _Job:
    """One pass of a kernel over some rows, cut into tasks."""

    def __init__(self, plan: Plan, given: Parameters, codes: Codes, logs: bool = False) -> None:
        self.plan, self.given, self.codes = plan, given, codes
        rows = codes.shape[1]
        self.log_p = np.empty(rows)
        fits = plan.cells * _LANES <= min(_MOST_BLOCK_CELLS, settings.tree_cells)
        self.kind = _LOGS if logs else _BLOCK if rows > 1 and fits else _SINGLE
        if self.kind is _BLOCK:
            # Enough blocks that loading the tables, once a task, is a small part of it.
            blocks = max(int(_TASK_WORK / _LANES / plan.work), 8)
            self.spans = spans(rows, _LANES * blocks)
        else:
            self.spans = spans(rows, max(int(_TASK_WORK / 10 / plan.work), 1))

    def call(self, kernel: Callable[..., None], span: tuple[int, int], *rest: Any) -> None:
        plan = self.plan
        arrays = plan.leaves, plan.slices, plan.steps, plan.index, *self.given, self.codes
        arguments = _work_buffer(plan.cells, self.kind), *arrays, *span, self.log_p, *rest
        if plan.work > _LONG_WORK:
            interruptibly(lambda: kernel(*arguments))
        else:
            kernel(*arguments)

    def underflowed(self) -> Iterator[tuple[Ints, "_Job"]]:
        """Yield the rows that need logarithms and a job for them, then take over its `log_p`."""
        rows = np.isnan(self.log_p).nonzero()[0]
        if len(rows) and self.kind is not _LOGS:
            theta, likelihood = self.given
            given = Parameters(theta[rows] if len(theta) > 1 else theta, likelihood)
            again = _Job(self.plan, given, self.codes.take(rows, axis=1), logs=True)
            yield rows, again
            self.log_p[rows] = again.log_p


def posteriors(plan: Plan, given: Parameters, codes: Codes) -> tuple[Floats, Floats]:
    """Return log P(evidence) per row, and P(targets | evidence) with axes (row, joint state).

    An impossible row gets −inf and NaN.
    """
    job = _Job(plan, given, codes)
    return job.log_p, _posteriors(job)


def _posteriors(job: _Job) -> Floats:
    joint = np.empty((len(job.log_p), job.plan.outputs))
    run_all(lambda span: job.call(kernels.posteriors, span, joint), job.spans)
    for rows, again in job.underflowed():
        joint[rows] = _posteriors(again)
    return joint


def expected_counts(
    plan: Plan, given: Parameters, codes: Codes, weights: Floats
) -> tuple[Floats, Floats]:
    """Return log P per row, and Σ weight · P(family | row) for each of `plan.table_cells`."""
    job = _Job(plan, given, codes)
    scale = weights.max()  # weight / P(row) must not overflow
    if not 1e-20 < scale < 1e20:
        return job.log_p, _expected_counts(job, weights / scale) * scale
    return job.log_p, _expected_counts(job, weights)


def _expected_counts(job: _Job, weights: Floats) -> Floats:
    size = len(job.plan.table_cells)

    def task(span: tuple[int, int]) -> Floats:
        counts = np.zeros(size)
        job.call(kernels.expected_counts, span, job.plan.back_steps, weights, counts)
        return counts

    total = sum(in_order(task, job.spans), np.zeros(size))
    for rows, again in job.underflowed():
        total += _expected_counts(again, weights[rows])
    return total


def completions(
    plan: Plan,
    given: Parameters,
    codes: Codes,
    repeats: Ints | None = None,
    seed: np.uint64 | None = None,
    first_draw: int = 0,
) -> tuple[Floats, NDArray[np.int32]]:
    """Complete each row `repeats` times: by exact draws, or most probably if there is no seed.

    Returns log P per row, which is −inf for an impossible one, and the cell that each completion
    takes in the flat tables, with axes (completion, table of the plan).
    """
    job = _Job(plan, given, codes)
    if repeats is None:
        repeats = np.ones(codes.shape[1], dtype=np.int64)
    bounds = np.empty((len(repeats), 2), dtype=np.int64)
    bounds[:, 1] = repeats.cumsum()
    bounds[:, 0] = bounds[:, 1] - repeats
    cells = np.zeros((bounds[-1, 1], len(plan.tables)), dtype=np.int32)
    _complete(job, (seed is None, np.uint64(seed or 0), first_draw), bounds, cells)
    return job.log_p, cells


def _complete(job: _Job, mode: tuple[Any, ...], bounds: Ints, cells: NDArray[np.int32]) -> None:
    def task(span: tuple[int, int]) -> None:
        chosen = np.empty(len(job.plan.leaves) + len(job.plan.steps) + 1, dtype=np.int64)
        job.call(kernels.completions, span, *mode, bounds, chosen, cells)

    run_all(task, job.spans)
    for rows, again in job.underflowed():
        _complete(again, mode, bounds[rows], cells)


def states_of(layout: Layout, plan: Plan, cells: NDArray[np.int32]) -> Codes:
    """Turn the cells of completions into codes, with axes (table of the plan, completion)."""
    offsets, cards = layout.offsets[plan.tables], layout.cards[plan.tables]
    return ((cells - offsets.astype(np.int32)) % cards.astype(np.int32)).T.astype(layout.code_type)
