"""Running a plan on many rows: compiled, in lanes and threads, or with NumPy if the job is small.

Messages are neither rescaled nor kept as logarithms. Every tensor is a sum of products of
probabilities, and the root's derivative with respect to it is at most 1. So underflow changes the
root by less than 1e-300 in all, and a result of at least `TINY` has its full precision. A row with
a smaller P(evidence) gets no valid answer here, and `solver` passes it to another engine.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from bnlearn_params import settings
from bnlearn_params.arrays import Floats, aligned_zeros, spans
from bnlearn_params.engines.junction_tree import plan_format as layout
from bnlearn_params.engines.junction_tree.plan import Plan
from bnlearn_params.engines.junction_tree.plan_format import LANES, TREES, Inputs, Job
from bnlearn_params.engines.solver import CompletionRule
from bnlearn_params.threads import in_order, interruptibly, run_all

_MOST_BLOCK_NUMBERS = 2**24  # 128 MB. A plan that needs more for a block runs a row at a time.
_TASK_WORK = 10_000_000  # the multiplications in one task for a thread
_ONE_LANE_SLOWDOWN = 10  # about how much longer a multiplication takes outside a block
_FEWEST_TASK_BLOCKS = 8  # so that loading the tables, once for each task, is a small part of it
_FEWEST_TASKS = 8  # longer tasks make that part smaller still, but must leave each thread some
_LONG_WORK = 100_000_000  # a row that takes more multiplications must not hold up Ctrl-C

# The time that NumPy takes, to weigh against compiling.
_SECONDS_A_PRODUCT = 5e-9
_SECONDS_A_STEP = 2e-5
_SETUP_ROWS = 10  # building a `Runner` takes about as long as running so many rows


def _blocks_in_a_task(plan: Plan, rows: int) -> int:
    """Return how many blocks one task takes. A large plan's tables are slow to load and read."""
    usual = int(_TASK_WORK / LANES / plan.work)
    longest = min(int(_LONG_WORK / LANES / plan.work), -(-rows // LANES // _FEWEST_TASKS))
    return max(usual, longest, _FEWEST_TASK_BLOCKS)


class _Batch:
    """Rows to run a plan on, cut into `jobs` for threads. `p` takes each row's P(evidence)."""

    def __init__(self, plan: Plan, inputs: Inputs) -> None:
        rows = inputs.codes.shape[1]
        if rows > 1 and plan.cells * LANES <= min(_MOST_BLOCK_NUMBERS, settings.tree_cells):
            lanes = LANES
            task_rows = LANES * _blocks_in_a_task(plan, rows)
        else:
            lanes = 1
            task_rows = max(int(_TASK_WORK / _ONE_LANE_SLOWDOWN / plan.work), 1)
        self.plan = plan
        self.p = np.empty(rows)
        tasks = spans(rows, task_rows)
        self.jobs = [Job(plan.program, inputs, start, stop, lanes, self.p) for start, stop in tasks]
        seconds = plan.work * (rows + _SETUP_ROWS) * _SECONDS_A_PRODUCT
        self.is_compiled = TREES.pays(seconds + len(plan.program.steps) * _SECONDS_A_STEP)

    def run(self, kernel_name: str, job: Job, *arguments: object) -> None:
        """Do a job with the kernel of that name, or with its NumPy twin."""
        if not self.is_compiled:
            with TREES.uncompiled():
                getattr(self.plan.runner, kernel_name)(job, *arguments)
            return
        from bnlearn_params.engines.junction_tree import kernels  # imports numba

        if job.lanes == LANES:
            work = aligned_zeros(self.plan.cells, layout.BLOCK_CELL)
        else:
            work = np.empty(self.plan.cells, layout.SINGLE_CELL)
        call = partial(getattr(kernels, kernel_name), work, job, *arguments)
        if self.plan.work > _LONG_WORK:
            interruptibly(call)
        else:
            call()


def posteriors(plan: Plan, inputs: Inputs) -> tuple[Floats, Floats]:
    """Return P(evidence) per row, and P(targets | evidence) with the axes (row, joint state)."""
    batch = _Batch(plan, inputs)
    joint = np.empty((len(batch.p), plan.outputs))
    run_all(lambda job: batch.run("posteriors", job, joint), batch.jobs)
    return batch.p, joint


def expected_counts(plan: Plan, inputs: Inputs, weights: Floats) -> tuple[Floats, Floats]:
    """Return P(evidence) per row, and Σ weight · P(cell | row) for each of `plan.factor_cells`."""
    batch = _Batch(plan, inputs)
    # Extreme weights are scaled to about 1, so that weight / P(row) stays in a float's range.
    largest = weights.max()
    scale = 1.0 if 1e-20 < largest < 1e20 else largest
    scaled_weights = weights / scale

    def count(job: Job) -> Floats:
        counts = np.zeros(len(plan.factor_cells))
        batch.run("expected_counts", job, scaled_weights, counts)
        return counts

    return batch.p, sum(in_order(count, batch.jobs), np.zeros(len(plan.factor_cells))) * scale


def completions(
    plan: Plan, inputs: Inputs, rule: CompletionRule
) -> tuple[Floats, NDArray[np.int32]]:
    """Return P per row, and the cell that each completion takes in each of the plan's factors.

    P is that of the evidence, or of the most probable completion if the rule maximises.
    """
    batch = _Batch(plan, inputs)
    cells = np.zeros((rule.starts[-1], len(plan.factors)), np.int32)
    tensors = 1 + len(plan.program.leaves) + len(plan.program.steps)

    def complete(job: Job) -> None:
        batch.run("completions", job, rule, np.empty(tensors, np.int64), cells)

    run_all(complete, batch.jobs)
    return batch.p, cells
