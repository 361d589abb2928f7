"""Kernels that walk columns of codes in place: counting, and summing a table's entries per row.

Columns come as memory addresses, whose owner must outlive the call.
`graph` is a layout's (family_start, family, strides, offsets, cards).
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from bnlearn_params.data.groups import Groups
from bnlearn_params.graph.layout import Codes, Floats, Ints
from bnlearn_params.parallel import instruction, kernel, subkernel

Graph = tuple[Ints, Ints, Ints, Ints, Ints]
Scratch = tuple[Codes, NDArray[Any], NDArray[Any], NDArray[Any], Floats]

_CHUNK = 2048
# Consecutive rows often hit one cell. Each waits for the last one's store unless it has a copy.
_COPIES = 4


@instruction
def _column(typing: Any, address: Any, kind: Any, start: Any, size: Any) -> Any:
    """View `size` codes, from row `start` of the column at `address`, as an array like `kind`."""
    result = types.Array(kind.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(result)(context, builder)
        data = builder.gep(builder.inttoptr(args[0], array.data.type), [args[2]])
        step = context.get_constant(types.intp, kind.dtype.bitwidth // 8)
        context.populate_array(
            array, data=data, shape=[args[3]], strides=[step], itemsize=step, meminfo=None
        )
        return array._getvalue()

    return result(types.int64, kind, types.intp, types.intp), generate


@kernel
def gather(
    addresses: Ints, nodes: Ints, state_start: Ints, states: Ints, start: int, codes: Codes
) -> None:
    """Copy rows from `start` into `codes`, through the renumbering `states` unless it is empty."""
    for k in range(len(nodes)):
        column, out = _column(addresses[nodes[k]], codes, start, codes.shape[1]), codes[k]
        for i in range(len(out)):
            out[i] = column[i]
        if len(states):
            renumbered = states[state_start[nodes[k]] :]
            for i in range(len(out)):
                out[i] = renumbered[np.uint32(column[i])] if column[i] >= 0 else -1


@kernel
def renumbered_cells(graph: Graph, state_start: Ints, states: Ints, cells: Ints) -> None:
    """Write, for each cell in a block's own numbering of states, its place in the flat tables."""
    family_start, family, strides, offsets, cards = graph
    for v in range(len(cards)):
        at = offsets[v]
        cells[at] = at
        for k in range(family_start[v + 1] - 1, family_start[v] - 1, -1):
            for code in range(cards[family[k]] - 1, -1, -1):
                shift = states[state_start[family[k]] + code] * strides[k]
                for cell in range(at, at + strides[k]):
                    cells[cell + code * strides[k]] = cells[cell] + shift


@subkernel
def _flat_index(
    addresses: Ints,
    nodes: Ints,
    strides: Ints,
    start: int,
    index: NDArray[Any],
    signs: Codes,
) -> None:
    """Write Σ code · stride for each row. `signs` turns negative for rows that have a gap."""
    for i in range(len(index)):
        index[i] = 0
    for k in range(len(nodes)):
        column, stride = _column(addresses[nodes[k]], signs, start, len(index)), strides[k]
        for i in range(len(index)):
            index[i] += column[i] * stride
            signs[i] |= column[i]


@subkernel
def _clear(signs: Codes) -> bool:
    """Zero `signs`, and return whether any was negative."""
    merged = 0
    for i in range(len(signs)):
        merged |= signs[i]
        signs[i] = 0
    return merged < 0


@subkernel
def _member_cells(graph: Graph, groups: Groups, g: int, v: int, cells: NDArray[Any]) -> None:
    """Write, for each cell of group g's joint table, the cell of v's table that it falls in."""
    family_start, family, strides, offsets, cards = graph
    cells[0] = offsets[v]
    for c in range(groups.column_start[g + 1] - 1, groups.column_start[g] - 1, -1):
        step, stride = np.uint64(groups.strides[c]), 0
        for k in range(family_start[v], family_start[v + 1]):
            stride += strides[k] * (family[k] == groups.columns[c])
        for cell in range(step, step * np.uint64(cards[groups.columns[c]])):
            cells[cell] = cells[cell - step] + stride


@subkernel
def _count_family(
    graph: Graph,
    v: int,
    addresses: Ints,
    weights: Floats,
    start: int,
    index: NDArray[Any],
    signs: Codes,
    counts: Floats,
) -> int:
    """Count the rows that are complete for v's family, and return the gaps in v's own column."""
    family_start, family, strides, offsets, _ = graph
    first, last = family_start[v], family_start[v + 1]
    _flat_index(addresses, family[first:last], strides[first:last], start, index, signs)
    table, column, gaps = counts[offsets[v] :], _column(addresses[v], signs, start, len(index)), 0
    for i in range(len(index)):
        # No branch: a row with a gap adds zero to the first cell.
        is_complete = signs[i] >= 0
        weight = weights[start + i] if len(weights) else 1.0
        table[np.uint32(index[i] * is_complete)] += weight * is_complete
        gaps += column[i] < 0
    _clear(signs)
    return gaps


@kernel
def count(
    graph: Graph,
    groups: Groups,
    addresses: Ints,
    weights: Floats,
    rows: tuple[int, int],
    group_span: tuple[int, int],
    scratch: Scratch,
    counts: Floats,
    gaps: Ints,
) -> None:
    """Add some rows to the counts of some groups' members. Empty `weights` count each row once."""
    all_signs, short_index, long_index, copies, joint = scratch
    for g in range(group_span[0], group_span[1]):
        size = groups.cell_start[g + 1] - groups.cell_start[g]
        members = groups.members[groups.member_start[g] : groups.member_start[g + 1]]
        first, last = groups.column_start[g], groups.column_start[g + 1]
        nodes, strides = groups.columns[first:last], groups.strides[first:last]
        for start in range(rows[0], rows[1], _CHUNK):
            length = _CHUNK if start + _CHUNK < rows[1] else rows[1] - start
            index, signs = short_index[:length], all_signs[:length]
            if size <= len(joint):
                _flat_index(addresses, nodes, strides, start, index, signs)
            if size > len(joint) or _clear(signs):
                for v in members:
                    wide = long_index[:length]
                    gaps[v] += _count_family(
                        graph, v, addresses, weights, start, wide, signs, counts
                    )
            elif len(weights):
                for i in range(length):
                    joint[index[i]] += weights[start + i]
            else:
                _histogram(index, copies)
        if size <= len(joint):
            _fold(graph, groups, g, copies, joint[:size], long_index, counts)


@subkernel
def _histogram(index: NDArray[Any], copies: NDArray[Any]) -> None:
    whole = np.uint64(len(index) // _COPIES * _COPIES)
    for i in range(np.uint64(0), whole, np.uint64(_COPIES)):
        for copy in range(_COPIES):
            copies[np.uint64(index[i + np.uint64(copy)] * _COPIES + copy)] += 1
    for i in range(whole, np.uint64(len(index))):
        copies[index[i] * _COPIES] += 1


@subkernel
def _fold(
    graph: Graph,
    groups: Groups,
    g: int,
    copies: NDArray[Any],
    joint: Floats,
    cells: NDArray[Any],
    counts: Floats,
) -> None:
    """Sum a group's joint table out into its members' counts, and zero it for the next group."""
    for cell in range(len(joint)):
        for copy in range(_COPIES):
            joint[cell] += copies[cell * _COPIES + copy]
            copies[cell * _COPIES + copy] = 0
    for m in range(groups.member_start[g], groups.member_start[g + 1]):
        _member_cells(graph, groups, g, groups.members[m], cells)
        for cell in range(len(joint)):
            counts[cells[cell]] += joint[cell]
    for cell in range(len(joint)):
        joint[cell] = 0


def scratch(kind: np.dtype[Any], joint_cells: int = 0) -> Scratch:
    """Return zeroed scratch space: signs, two indexes, histogram copies and a joint table."""
    return (
        np.zeros(_CHUNK, kind),
        np.zeros(_CHUNK, np.uint16),
        np.zeros(max(_CHUNK, joint_cells), np.uint32),
        np.zeros(joint_cells * _COPIES, np.uint32),
        np.zeros(joint_cells),
    )


@kernel
def joint_sums(
    graph: Graph, groups: Groups, values: Floats, cells: NDArray[Any], joints: Floats
) -> None:
    """Add to each group's joint table the entries of `values` for its members."""
    for g in range(len(groups.cell_start) - 1):
        joint = joints[groups.cell_start[g] : groups.cell_start[g + 1]]
        for m in range(groups.member_start[g], groups.member_start[g + 1]):
            _member_cells(graph, groups, g, groups.members[m], cells)
            for cell in range(len(joint)):
                joint[cell] += values[cells[cell]]


@kernel
def sum_per_row(
    groups: Groups,
    addresses: Ints,
    joints: Floats,
    rows: tuple[int, int],
    scratch: Scratch,
    out: Floats,
) -> None:
    """Write each row's sum of entries over the joint tables, or NaN if it has a gap."""
    all_signs, _, all_index, _, _ = scratch
    for start in range(rows[0], rows[1], _CHUNK):
        length = _CHUNK if start + _CHUNK < rows[1] else rows[1] - start
        index, signs, sums = all_index[:length], all_signs[:length], out[start : start + length]
        for i in range(length):
            signs[i], sums[i] = 0, 0.0
        for g in range(len(groups.cell_start) - 1):
            first, last = groups.column_start[g], groups.column_start[g + 1]
            nodes, strides = groups.columns[first:last], groups.strides[first:last]
            _flat_index(addresses, nodes, strides, start, index, signs)
            joint = joints[groups.cell_start[g] :]
            for i in range(length):
                index[i] = index[i] if signs[i] >= 0 else np.uint32(0)
            for i in range(length):
                sums[i] += joint[index[i]]
        for i in range(length):
            sums[i] = sums[i] if signs[i] >= 0 else np.nan
