"""Packing families into joint tables, so that one look at a row serves several nodes."""

import math
from typing import NamedTuple

import numpy as np

from bnlearn_params.graph.layout import Ints, Layout

JOINT_CELLS = 2048
_OPEN_GROUPS = 8


class Groups(NamedTuple):
    """Group g counts the `members` from `member_start[g]` in one table over its `columns`.

    That table has `cell_start[g + 1] - cell_start[g]` cells, in C order with `strides`.
    """

    member_start: Ints
    members: Ints
    column_start: Ints
    columns: Ints
    strides: Ints
    cell_start: Ints


def _pack(layout: Layout) -> list[tuple[list[int], set[int]]]:
    """Fill one group after another, each time with the family that enlarges it least."""
    cards, families = layout.cards.tolist(), layout.families
    touching: list[list[int]] = [[] for _ in cards]
    for v, family in enumerate(families):
        for u in family:
            touching[u].append(v)
    waiting = sorted(range(len(cards)), key=lambda v: math.prod(layout.shapes[v]))
    placed, groups = set(), []
    while waiting:
        v: int | None = waiting.pop()  # type: ignore[no-redef]
        members: list[int] = []
        columns: set[int] = set()
        near: set[int] = set()
        cells = 1
        while v is not None and v not in placed:
            placed.add(v)
            members.append(v)
            for u in set(families[v]) - columns:
                cells *= cards[u]
                columns.add(u)
                touching[u] = [w for w in touching[u][: 4 * _OPEN_GROUPS] if w not in placed]
                near.update(touching[u])
            while waiting and waiting[-1] in placed:
                waiting.pop()
            near = near.union(waiting[-_OPEN_GROUPS:]) - placed
            growth = [
                (math.prod([cards[u] for u in families[w] if u not in columns]), w) for w in near
            ]
            least = min(growth, default=None)
            v = least[1] if least and cells * least[0] <= JOINT_CELLS else None
        if members:
            groups.append((members, columns))
    return groups


def groups_of(layout: Layout) -> Groups:
    packed = _pack(layout)
    cards = layout.cards.tolist()
    columns = [sorted(nodes) for _, nodes in packed]
    shapes = [[cards[u] for u in nodes] for nodes in columns]
    parts = (
        np.cumsum([0] + [len(members) for members, _ in packed]),
        [v for members, _ in packed for v in members],
        np.cumsum([0] + [len(nodes) for nodes in columns]),
        [u for nodes in columns for u in nodes],
        [math.prod(shape[k + 1 :]) for shape in shapes for k in range(len(shape))],
        np.cumsum([0] + [math.prod(shape) for shape in shapes]),
    )
    return Groups(*(np.array(part, dtype=np.int64) for part in parts))
