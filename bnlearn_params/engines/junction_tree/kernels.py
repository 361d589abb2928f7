"""Kernels that run a plan on rows of codes, one block of lanes at a time.

For each block a kernel loads the leaves, runs the steps, and reads off its result. `plan_format`
describes the tables that it follows. Each kernel has a twin in `uncompiled` that must give the
same bits, so the order of a sum can only be changed in both.

Indices in the hot loops are unsigned, which spares numba's test for a negative index. Importing
this module imports numba, so `run` does that only once compiling pays.
"""

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.arrays import Codes, Floats, Ints
from bnlearn_params.engines.junction_tree import plan_format as layout
from bnlearn_params.engines.junction_tree.plan_format import TINY, TREES, Job, Offsets, Work
from bnlearn_params.engines.sampling.variates import uniform
from bnlearn_params.engines.simd import lanes
from bnlearn_params.engines.solver import CompletionRule
from bnlearn_params.jit import subkernel

_SUM_PRODUCT = False  # the `maximise` of `_run_steps`
_NO_VARIATE = -1.0  # asks `_choose_term` for the largest term


@TREES.vector_kernel
def posteriors(work: Work, job: Job, joint: Floats) -> None:
    """Write P(evidence) to `job.p[row]`, and P(targets | evidence) to `joint[row]`."""
    steps = job.program.steps
    root = steps[len(steps) - 1, layout.OUT]
    for first_row in range(job.start, job.stop, lanes.width(work)):
        _load_leaves(work, job, first_row)
        _run_steps(work, steps, job.program.offsets, _SUM_PRODUCT)
        for lane in range(lanes.width(work)):
            row = first_row + lane
            if row == job.stop:
                break
            total = 0.0
            for cell in range(joint.shape[1]):
                total += lanes.get(work, root + cell, lane)
            for cell in range(joint.shape[1]):
                joint[row, cell] = lanes.get(work, root + cell, lane) / total
            job.p[row] = total


@TREES.vector_kernel
def expected_counts(work: Work, job: Job, weights: Floats, counts: Floats) -> None:
    """Write `job.p[row]`, and add Σ weight · P(family | row) to the counts of the plan's factors.

    P(row) is linear in each parameter θ, so the probability that a row takes θ's cell is
    θ · (∂P(row)/∂θ) / P(row). The back steps give that derivative for every cell at once.
    """
    leaves, slices, steps, back_steps, offsets = job.program
    root = steps[len(steps) - 1, layout.OUT]
    gradient_half = len(work) // 2
    # Zero the leaves' gradients. The leaves end where the first step's output begins.
    for cell in range(steps[0, layout.OUT]):
        lanes.store(work, gradient_half + cell, lanes.everywhere(work, 0.0))

    for first_row in range(job.start, job.stop, lanes.width(work)):
        # Collect.
        _load_leaves(work, job, first_row)
        _run_steps(work, steps, offsets, _SUM_PRODUCT)

        # Distribute, starting from ∂(weight · log P)/∂P at the root. That is set to zero for a
        # spare lane and for a row that may have underflowed, which then add nothing.
        for lane in range(lanes.width(work)):
            row = first_row + lane
            gradient = 0.0
            if row < job.stop:
                job.p[row] = p = lanes.get(work, root, lane)
                gradient = weights[row] / p if p >= TINY else 0.0
            lanes.put(work, gradient_half + root, lane, gradient)
        _run_steps(work, back_steps, offsets, _SUM_PRODUCT)

        # Read the counts off the table leaves. A sliced leaf has other cells in each block. The
        # rest accumulate their gradients, and are read only after the last block.
        is_last_block = first_row + lanes.width(work) >= job.stop
        for k in range(len(leaves)):
            leaf = leaves[k]
            if not leaf[layout.IS_EVIDENCE] and (is_last_block or leaf[layout.IS_SLICED]):
                for lane in range(lanes.width(work)):
                    row = _row_in_lane(first_row, lane, job.stop)
                    at = leaf[layout.COUNTS] + _slice_offset(leaf, slices, job.inputs.codes, row)
                    _add_counts(work, lane, leaf, offsets, counts[at:])


@TREES.vector_kernel
def completions(
    work: Work, job: Job, rule: CompletionRule, chosen: Ints, cells: NDArray[np.int32]
) -> None:
    """Write `job.p[row]`, and `cells[completion, factor]`: the cell that a completion takes.

    This is max-product with a traceback if the rule maximises, and otherwise sum-product with
    backward sampling. `chosen` is scratch, for the cell that a completion takes in each tensor.
    """
    leaves, slices, steps, _, offsets = job.program
    starts, maximise, seed, first_draw = rule
    root = steps[len(steps) - 1, layout.OUT]
    first_step = len(leaves) + 1  # as a tensor's number
    for first_row in range(job.start, job.stop, lanes.width(work)):
        _load_leaves(work, job, first_row)
        _run_steps(work, steps, offsets, maximise)
        for lane in range(lanes.width(work)):
            row = first_row + lane
            if row == job.stop:
                break
            job.p[row] = lanes.get(work, root, lane)
            for draw in range(starts[row], starts[row + 1] if job.p[row] >= TINY else 0):
                # Walk down from the root's one cell. Choosing a term of a step's sum fixes a
                # cell in each operand. Step k draws from the random stream −1 − k.
                chosen[first_step + len(steps) - 1] = 0
                for k in range(len(steps) - 1, -1, -1):
                    step, entry = steps[k], (chosen[first_step + k], lane)
                    variate = _NO_VARIATE if maximise else uniform(seed, first_draw + draw, -1 - k)
                    a, b = _choose_term(work, entry, step, offsets, variate)
                    chosen[step[layout.A_TENSOR]], chosen[step[layout.B_TENSOR]] = a, b

                # Turn the cell of each table leaf into a cell of its factor.
                factor = 0
                for k in range(len(leaves)):
                    leaf = leaves[k]
                    if not leaf[layout.IS_EVIDENCE]:
                        outer, inner = _loop_turns(leaf, chosen[k + 1])
                        at = leaf[layout.SOURCE] + _loop_offset(leaf, offsets, outer, inner, 0)
                        at += _slice_offset(leaf, slices, job.inputs.codes, row)
                        cells[draw, factor] = at
                        factor += 1


@subkernel
def _run_steps(work: Work, steps: Ints, offsets: Offsets, maximise: bool) -> None:
    """Compute out = Σ a·b, or max a·b, for each step in all lanes. This is the hottest loop."""
    for k in range(len(steps)):
        out, accumulates = steps[k, layout.OUT], steps[k, layout.ACCUMULATES]
        # The rows of `offsets` at which the three loops start.
        outer_start = np.uint64(steps[k, layout.LOOPS])
        inner_start = outer_start + np.uint64(steps[k, layout.OUTER])
        sum_start = inner_start + np.uint64(steps[k, layout.INNER])
        sum_end = sum_start + np.uint64(steps[k, layout.SUMMED])
        for outer in range(outer_start, inner_start):
            a_outer = steps[k, layout.A] + offsets[outer, 0]
            b_outer = steps[k, layout.B] + offsets[outer, 1]
            for inner in range(inner_start, sum_start):
                a, b = a_outer + offsets[inner, 0], b_outer + offsets[inner, 1]
                # The first term's offsets are zero.
                total = lanes.times(lanes.load(work, a), lanes.load(work, b))
                for s in range(sum_start + np.uint64(1), sum_end):
                    x, y = lanes.load(work, a + offsets[s, 0]), lanes.load(work, b + offsets[s, 1])
                    term = lanes.times(x, y)
                    total = lanes.larger(total, term) if maximise else lanes.plus(total, term)
                if accumulates:
                    total = lanes.plus(total, lanes.load(work, out))
                lanes.store(work, out, total)
                out += 1


@subkernel
def _load_leaves(work: Work, job: Job, first_row: int) -> None:
    """Fill the constant and the leaves for the block that starts at `first_row`."""
    leaves, slices, _, _, offsets = job.program
    parameters, likelihood, codes = job.inputs
    has_parameters_per_row = len(parameters) > 1
    lanes.store(work, 0, lanes.everywhere(work, 1.0))
    for k in range(len(leaves)):
        leaf = leaves[k]
        out = leaf[layout.OUT]
        if leaf[layout.IS_EVIDENCE]:
            # Gather the block's codes into a vector, by way of the leaf's own first cell.
            column = codes[slices[leaf[layout.FIRST_SLICE], 0]]
            for lane in range(lanes.width(work)):
                lanes.put(work, out, lane, column[_row_in_lane(first_row, lane, job.stop)])
            block_codes = lanes.load(work, out)
            for state in range(leaf[layout.INNER]):
                value = lanes.everywhere(work, likelihood[leaf[layout.SOURCE] + state])
                lanes.store(work, out + state, lanes.where_state(block_codes, state, value))
        elif leaf[layout.IS_SLICED] or has_parameters_per_row:
            for lane in range(lanes.width(work)):
                row = _row_in_lane(first_row, lane, job.stop)
                theta = parameters[row if has_parameters_per_row else 0]
                base = leaf[layout.SOURCE] + _slice_offset(leaf, slices, codes, row)
                for outer in range(leaf[layout.OUTER]):
                    for inner in range(leaf[layout.INNER]):
                        p = theta[np.uint64(base + _loop_offset(leaf, offsets, outer, inner, 0))]
                        lanes.put(work, out + outer * leaf[layout.INNER] + inner, lane, p)
        # A table that is the same for every row is loaded for the first block, and then stays.
        elif first_row == job.start:
            table = parameters[0, leaf[layout.SOURCE] :]
            for outer in range(leaf[layout.OUTER]):
                for inner in range(leaf[layout.INNER]):
                    p = table[np.uint64(_loop_offset(leaf, offsets, outer, inner, 0))]
                    cell = out + outer * leaf[layout.INNER] + inner
                    lanes.store(work, cell, lanes.everywhere(work, p))


@subkernel
def _add_counts(work: Work, lane: int, leaf: Ints, offsets: Offsets, counts: Floats) -> None:
    """Add θ times its gradient, for one lane of a leaf, to the `counts` that start at its slice."""
    for outer in range(leaf[layout.OUTER]):
        for inner in range(leaf[layout.INNER]):
            cell = leaf[layout.OUT] + outer * leaf[layout.INNER] + inner
            count = lanes.get(work, cell, lane) * lanes.get(work, len(work) // 2 + cell, lane)
            counts[np.uint64(_loop_offset(leaf, offsets, outer, inner, 0))] += count


@subkernel
def _choose_term(
    work: Work, entry: tuple[int, int], step: Ints, offsets: Offsets, variate: float
) -> tuple[int, int]:
    """Choose a term of the sum behind one `entry`, a (cell, lane) of a step's output.

    Returns the term's cell in each operand. A uniform `variate` picks a term in proportion to its
    size, by inverting the cumulative sum. `_NO_VARIATE` picks the largest.
    """
    cell, lane = entry
    outer, inner = _loop_turns(step, cell)
    a = _loop_offset(step, offsets, outer, inner, 0)
    b = _loop_offset(step, offsets, outer, inner, 1)
    if step[layout.SUMMED] == 1:
        return a, b
    total = lanes.get(work, step[layout.OUT] + cell, lane)
    chosen = sum_start = step[layout.LOOPS] + step[layout.OUTER] + step[layout.INNER]
    chosen_share = cumulative = 0.0
    for s in range(sum_start, sum_start + step[layout.SUMMED]):
        x = lanes.get(work, step[layout.A] + a + offsets[s, 0], lane)
        y = lanes.get(work, step[layout.B] + b + offsets[s, 1], lane)
        share = x * y / total
        # Sampling keeps the last possible term that starts at or before the variate, so rounding
        # can never select a term of zero.
        is_chosen = share > chosen_share if variate < 0 else (share > 0 and cumulative <= variate)
        if is_chosen:
            chosen, chosen_share = s, share
        cumulative += share
    return a + offsets[chosen, 0], b + offsets[chosen, 1]


@subkernel
def _row_in_lane(first_row: int, lane: int, stop: int) -> int:
    """Return the row that a lane computes. The spare lanes of a last block repeat the last row."""
    return first_row + lane if first_row + lane < stop else stop - 1


@subkernel
def _loop_turns(tensor: Ints, cell: int) -> tuple[int, int]:
    """Return the turns of the outer and inner loop at which a leaf or step writes `cell`."""
    if tensor[layout.OUTER] == 1:  # the usual case, which needs no division
        return 0, cell
    return cell // tensor[layout.INNER], cell % tensor[layout.INNER]


@subkernel
def _loop_offset(tensor: Ints, offsets: Offsets, outer: int, inner: int, operand: int) -> int:
    """Return the offset into an operand at two turns of the loops. A leaf's factor is operand 0."""
    at = tensor[layout.LOOPS]
    offset: int = offsets[at + outer, operand] + offsets[at + tensor[layout.OUTER] + inner, operand]
    return int(np.int64(offset))  # signed, as numba adds signed to unsigned in floating point


@subkernel
def _slice_offset(leaf: Ints, slices: Ints, codes: Codes, row: int) -> int:
    """Return Σ code · stride over a leaf's observed variables: where a row's slice starts."""
    offset = 0
    for k in range(leaf[layout.FIRST_SLICE], leaf[layout.END_SLICE]):
        offset += codes[slices[k, 0], row] * slices[k, 1]
    return offset
