"""Kernels that run a plan on rows of codes, one block of lanes at a time.

`codes` has the axes (column of the plan, row). Nothing is rescaled. Every tensor is a sum of
products of probabilities whose gradient is at most 1, so underflow costs the result under 1e-300
in all, and a result of at least `TINY` is exact. The engine runs other rows again in logarithms.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.graph.layout import Codes, Floats, Ints
from bnlearn_params.inference import fields as f
from bnlearn_params.inference import lanes
from bnlearn_params.parallel import kernel, subkernel

Work = NDArray[Any]
Index = NDArray[np.uint32]

TINY = 1e-250
_SUM = False


@subkernel
def _cell_offset(leaf: Ints, index: Index, outer: int, inner: int) -> int:
    """Return the offset within its table of a leaf's cell, before slicing."""
    at = leaf[f.INDEX]
    return np.int64(index[at + outer, 0]) + np.int64(index[at + leaf[f.OUTER] + inner, 0])  # type: ignore[return-value]


@subkernel
def _slice_offset(leaf: Ints, slices: Ints, codes: Codes, row: int) -> int:
    offset = 0
    for k in range(leaf[f.FIRST], leaf[f.LAST]):
        offset += codes[slices[k, 0], row] * slices[k, 1]
    return offset


@subkernel
def _load(
    work: Work,
    leaves: Ints,
    slices: Ints,
    index: Index,
    theta: Floats,
    likelihood: Floats,
    codes: Codes,
    first: int,
    start: int,
    stop: int,
) -> None:
    """Fill the leaves for the block at row `first`. Lanes past `stop` repeat the last row.

    `theta` has one row, or one for each row of codes. Leaves that are the same for every row are
    filled only for the first block.
    """
    lanes.store(work, 0, lanes.everywhere(work, 1.0))
    for k in range(len(leaves)):
        leaf = leaves[k]
        out = leaf[f.OUT]
        if leaf[f.IS_EVIDENCE]:
            column = codes[slices[leaf[f.FIRST], 0]]
            for lane in range(lanes.width(work)):
                lanes.put(
                    work, out, lane, column[first + lane if first + lane < stop else stop - 1]
                )
            observed = lanes.load(work, out)
            for state in range(leaf[f.INNER]):
                value = lanes.everywhere(work, likelihood[leaf[f.SOURCE] + state])
                lanes.store(work, out + state, lanes.where_state(observed, state, value))
        elif first == start or leaf[f.FIRST] < leaf[f.LAST] or len(theta) > 1:
            for lane in range(lanes.width(work)):
                row = first + lane if first + lane < stop else stop - 1
                table = theta[row if len(theta) > 1 else 0]
                base = leaf[f.SOURCE] + _slice_offset(leaf, slices, codes, row)
                for outer in range(leaf[f.OUTER]):
                    for inner in range(leaf[f.INNER]):
                        p = table[np.uint64(base + _cell_offset(leaf, index, outer, inner))]
                        cell = out + outer * leaf[f.INNER] + inner
                        lanes.put(work, cell, lane, math.log(p) if lanes.is_log(work) else p)


@subkernel
def _run(work: Work, steps: Ints, index: Index, maximise: bool) -> None:
    """Compute out = Σ a·b, or max a·b, for each step. This is the engine's one hot loop."""
    for k in range(len(steps)):
        out, adds = steps[k, f.OUT], steps[k, f.ADDS]
        inner_at = np.uint64(steps[k, f.INDEX] + steps[k, f.OUTER])
        sum_at = inner_at + np.uint64(steps[k, f.INNER])
        second, end = sum_at + np.uint64(1), sum_at + np.uint64(steps[k, f.SUMMED])
        for outer in range(np.uint64(steps[k, f.INDEX]), inner_at):
            a_outer, b_outer = steps[k, f.A] + index[outer, 0], steps[k, f.B] + index[outer, 1]
            for inner in range(inner_at, sum_at):
                a, b = a_outer + index[inner, 0], b_outer + index[inner, 1]
                total = lanes.times(lanes.load(work, a), lanes.load(work, b))
                for s in range(second, end):
                    x, y = lanes.load(work, a + index[s, 0]), lanes.load(work, b + index[s, 1])
                    if maximise:
                        total = lanes.larger(total, lanes.times(x, y))
                    else:
                        total = lanes.plus_product(total, x, y)
                if adds:
                    total = lanes.plus(total, lanes.load(work, out))
                lanes.store(work, out, total)
                out += 1


@subkernel
def _log_result(work: Work, value: float) -> float:
    """Return the logarithm of a result, or NaN if it may have underflowed."""
    if lanes.is_log(work):
        return value
    return math.log(value) if value >= TINY else math.nan


@kernel
def posteriors(
    work: Work,
    leaves: Ints,
    slices: Ints,
    steps: Ints,
    index: Index,
    theta: Floats,
    likelihood: Floats,
    codes: Codes,
    start: int,
    stop: int,
    log_p: Floats,
    joint: Floats,
) -> None:
    """Write log P(evidence) to `log_p[row]` and P(targets | evidence) to `joint[row]`."""
    root = steps[len(steps) - 1, f.OUT]
    for first in range(start, stop, lanes.width(work)):
        _load(work, leaves, slices, index, theta, likelihood, codes, first, start, stop)
        _run(work, steps, index, _SUM)
        for lane in range(lanes.width(work)):
            if first + lane == stop:
                break
            result, peak, total = joint[first + lane], -math.inf, 0.0
            for cell in range(len(result) if lanes.is_log(work) else 0):
                if lanes.get(work, root + cell, lane) > peak:
                    peak = lanes.get(work, root + cell, lane)
            for cell in range(len(result)):
                value = lanes.get(work, root + cell, lane)
                result[cell] = math.exp(value - peak) if lanes.is_log(work) else value
                total += result[cell]
            for cell in range(len(result)):
                result[cell] /= total
            if lanes.is_log(work):
                total = peak + math.log(total) if total > 0 else -math.inf
            log_p[first + lane] = _log_result(work, total)


@subkernel
def _add_counts(work: Work, leaf: Ints, index: Index, lane: int, at: int, counts: Floats) -> None:
    """Add θ·∂/∂θ of one leaf and lane to the counts of its table, which start at `at`."""
    for outer in range(leaf[f.OUTER]):
        for inner in range(leaf[f.INNER]):
            cell = leaf[f.OUT] + outer * leaf[f.INNER] + inner
            p, slope = lanes.get(work, cell, lane), lanes.get(work, len(work) // 2 + cell, lane)
            expected = math.exp(p + slope) if lanes.is_log(work) else p * slope
            counts[np.uint64(at + _cell_offset(leaf, index, outer, inner))] += expected


@kernel
def expected_counts(
    work: Work,
    leaves: Ints,
    slices: Ints,
    steps: Ints,
    index: Index,
    theta: Floats,
    likelihood: Floats,
    codes: Codes,
    start: int,
    stop: int,
    log_p: Floats,
    back_steps: Ints,
    weights: Floats,
    counts: Floats,
) -> None:
    """Write `log_p[row]`, and add Σ weight · P(family | row) to the plan's `counts`.

    The expected count of a cell is θ · ∂ log P(row) / ∂θ. Leaves that are the same for every
    row gather their gradient over all blocks, and are read once at the end.
    """
    root, half = steps[len(steps) - 1, f.OUT], len(work) // 2
    for k in range(len(leaves)):
        for cell in range(leaves[k, f.OUTER] * leaves[k, f.INNER]):
            lanes.store(work, half + leaves[k, f.OUT] + cell, lanes.everywhere(work, 0.0))
    for first in range(start, stop, lanes.width(work)):
        _load(work, leaves, slices, index, theta, likelihood, codes, first, start, stop)
        _run(work, steps, index, _SUM)
        for lane in range(lanes.width(work)):
            row, p = first + lane, lanes.get(work, root, lane)
            seed = -math.inf if lanes.is_log(work) else 0.0
            if row < stop:
                log_p[row] = _log_result(work, p)
                if log_p[row] > -math.inf:
                    seed = math.log(weights[row]) - p if lanes.is_log(work) else weights[row] / p
            lanes.put(work, half + root, lane, seed)
        _run(work, back_steps, index, _SUM)
        is_last = first + lanes.width(work) >= stop
        for k in range(len(leaves)):
            leaf = leaves[k]
            if not leaf[f.IS_EVIDENCE] and (is_last or leaf[f.FIRST] < leaf[f.LAST]):
                for lane in range(lanes.width(work)):
                    row = first + lane if first + lane < stop else stop - 1
                    at = leaf[f.COUNTS] + _slice_offset(leaf, slices, codes, row)
                    _add_counts(work, leaf, index, lane, at, counts)


@subkernel
def _uniform(seed: np.uint64, draw: int, stream: int) -> float:
    """Return a number in [0, 1) that depends on its arguments alone (SplitMix64's mixer)."""
    z = seed + np.uint64(stream) * np.uint64(0xD1B54A32D192ED03)
    z = (z ^ (z >> np.uint64(32))) + np.uint64(draw) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@subkernel
def _choose(
    work: Work, step: Ints, index: Index, lane: int, cell: int, u: float
) -> tuple[int, int]:
    """Pick the operands' cells behind one output cell: the best if u < 0, else at random."""
    inner_at = step[f.INDEX] + step[f.OUTER]
    outer, inner = step[f.INDEX], inner_at + cell
    if step[f.OUTER] > 1:
        outer, inner = outer + cell // step[f.INNER], inner_at + cell % step[f.INNER]
    a = np.int64(index[outer, 0]) + np.int64(index[inner, 0])
    b = np.int64(index[outer, 1]) + np.int64(index[inner, 1])
    sum_at = inner_at + step[f.INNER]
    total, picked, best, passed = lanes.get(work, step[f.OUT] + cell, lane), sum_at, 0.0, 0.0
    for s in range(sum_at, sum_at + step[f.SUMMED] if step[f.SUMMED] > 1 else 0):
        x = lanes.get(work, step[f.A] + a + index[s, 0], lane)
        y = lanes.get(work, step[f.B] + b + index[s, 1], lane)
        share = math.exp(x + y - total) if lanes.is_log(work) else x * y / total
        if share > best if u < 0 else share > 0 and passed <= u:
            picked, best = s, share
        passed += share
    return a + index[picked, 0], b + index[picked, 1]


@kernel
def completions(
    work: Work,
    leaves: Ints,
    slices: Ints,
    steps: Ints,
    index: Index,
    theta: Floats,
    likelihood: Floats,
    codes: Codes,
    start: int,
    stop: int,
    log_p: Floats,
    maximise: bool,
    seed: np.uint64,
    first_draw: int,
    bounds: Ints,
    chosen: Ints,
    cells: NDArray[np.int32],
) -> None:
    """Complete each row: most probably, or by an exact draw.

    Row r fills `cells[bounds[r, 0]:bounds[r, 1]]`, each with the cell that it takes in each of
    the plan's tables. `chosen` is scratch space, one entry per tensor.
    """
    root, first_step = steps[len(steps) - 1, f.OUT], len(leaves) + 1
    for first in range(start, stop, lanes.width(work)):
        _load(work, leaves, slices, index, theta, likelihood, codes, first, start, stop)
        _run(work, steps, index, maximise)
        for lane in range(lanes.width(work)):
            row = first + lane
            if row == stop:
                break
            log_p[row] = _log_result(work, lanes.get(work, root, lane))
            for draw in range(bounds[row, 0], bounds[row, 1] if log_p[row] > -math.inf else 0):
                chosen[first_step + len(steps) - 1] = 0
                for k in range(len(steps) - 1, -1, -1):
                    step = steps[k]
                    u = -1.0 if maximise else _uniform(seed, first_draw + draw, -1 - k)
                    a, b = _choose(work, step, index, lane, chosen[first_step + k], u)
                    chosen[step[f.A_TENSOR]], chosen[step[f.B_TENSOR]] = a, b
                table = 0
                for k in range(len(leaves)):
                    leaf, outer, inner = leaves[k], 0, chosen[k + 1]
                    if leaf[f.OUTER] > 1:
                        outer, inner = inner // leaf[f.INNER], inner % leaf[f.INNER]
                    if not leaf[f.IS_EVIDENCE]:
                        at = leaf[f.SOURCE] + _slice_offset(leaf, slices, codes, row)
                        cells[draw, table] = at + _cell_offset(leaf, index, outer, inner)
                        table += 1


@kernel
def sample_forward(
    family_start: Ints,
    family: Ints,
    strides: Ints,
    offsets: Ints,
    cards: Ints,
    order: Ints,
    thresholds: Floats,
    seed: np.uint64,
    first_draw: int,
    start: int,
    stop: int,
    scratch: tuple[NDArray[np.uint32], Floats, NDArray[np.int32]],
    codes: Codes,
) -> None:
    """Draw the nodes in `order` given their parents, for `codes[node, start:stop]`.

    `thresholds` holds each table's cumulative sums; a state is the number of them passed.
    """
    at, draws, states = scratch
    chunk = len(at)
    for first in range(start, stop, chunk):
        size = chunk if first + chunk < stop else stop - first
        for v in order:
            for i in range(size):
                at[i], states[i] = 0, 0
                draws[i] = _uniform(seed, first_draw + first + i, v)
            for k in range(family_start[v], family_start[v + 1] - 1):
                parent, stride = codes[family[k], first:], np.uint32(strides[k])
                for i in range(size):
                    at[i] += np.uint32(parent[i]) * stride
            for state in range(cards[v] - 1):
                table = thresholds[offsets[v] + state :]
                for i in range(size):
                    states[i] += draws[i] >= table[at[i]]
            column = codes[v, first:]
            for i in range(size):
                column[i] = states[i]
