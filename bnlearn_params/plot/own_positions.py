"""Placing the cards of a diagram where the author of its file put the nodes.

Our cards seldom have the size or the shape of the author's boxes. So the layout is stretched in a
few ways, cards that still overlap are pushed aside, and the smallest result that is still like the
author's is taken.
"""

from collections.abc import Iterator

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.graph.graph import Graph

_ASPECTS = 1.0, 0.7, 1.4, 0.5, 2.0
"""How much more the layout may be stretched across than down."""
_CLEAR_SHARES = 1.0, 0.9, 0.75, 0.5, 0.25
"""The shares of cards that clear their neighbours by stretching alone."""
_MOST_PUSH = 0.2
"""Cards may be pushed by this share of their size, on average."""
_MOST_AREA = 20.0
"""A layout that takes over so many times the area of its cards is too sparse to read."""


def own_centres(graph: Graph, sizes: Floats) -> Floats | None:
    """Return each card's centre, or None if the file's positions cannot serve.

    `sizes` has the room that each card needs. Both have the axes (node, x or y).
    """
    positions = graph.annotations.positions
    if graph.is_dynamic or not positions.keys() >= set(graph.nodes):
        return None
    points = np.array([positions[node] for node in graph.nodes])
    if len(np.unique(points, axis=0)) <= max(len(points) // 2, 1):  # no person placed these
        return None

    def area(centres: Floats) -> float:
        return float((np.ptp(centres, axis=0) + sizes.mean(axis=0)).prod())

    best = min(_candidates(points, sizes), key=area)
    return best if area(best) <= _MOST_AREA * sizes.prod(axis=1).sum() else None


def _candidates(points: Floats, sizes: Floats) -> Iterator[Floats]:
    """Yield layouts with no overlap. Those that clear every card by stretching are always good."""
    for aspect in _ASPECTS:
        stretched = points * [aspect, 1]
        scales = [_scale_to_clear(stretched, sizes, v) for v in range(len(points))]
        for share in _CLEAR_SHARES:
            scaled = stretched * np.quantile(scales, share, method="higher")
            centres = _pushed_apart(scaled, sizes)
            if share < 1 and (np.abs(centres - scaled) / sizes).sum(axis=1).mean() > _MOST_PUSH:
                break
            yield centres


def _scale_to_clear(points: Floats, sizes: Floats, v: int) -> float:
    """Return the least scale at which card v overlaps no other, but for those at its very place."""
    offsets = np.abs(points - points[v])
    with np.errstate(divide="ignore", over="ignore"):
        needed = ((sizes + sizes[v]) / 2 / offsets).min(axis=1)
    return float(needed[offsets.any(axis=1)].max())


def _pushed_apart(centres: Floats, sizes: Floats) -> Floats:
    """From the top, move each card right or down, by the shorter way, until it is clear."""
    centres, order = centres.copy(), np.lexsort(centres.T)
    for rank, v in enumerate(order):
        placed = centres[order[:rank]]
        reach = (sizes[order[:rank]] + sizes[v]) / 2
        while (overlaps := (np.abs(placed - centres[v]) < reach * 0.999).all(axis=1)).any():
            moves = (placed + reach)[overlaps.argmax()] - centres[v]
            centres[v, moves.argmin()] += moves.min()
    return centres
