"""Where the cards and the arrows of a diagram go: as its file has them, or else in layers.

Lengths are in points at full size, and y grows downward.
"""

from collections import defaultdict
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.extras import require
from bnlearn_params.graph.graph import Graph
from bnlearn_params.plot.own_positions import own_centres
from bnlearn_params.plot.placement import Route, place

_MARGIN = 4.0  # around the diagram
_GAP_X, _GAP_Y = 12.0, 30.0  # between cards, and between layers
_OWN_GAP = 20.0  # between cards that are placed as in their file, in any direction
_ARROW_LENGTH = 6.0


class Layout(NamedTuple):
    """Each card's top left corner, and each edge's parent with its matplotlib `Path`.

    `bounds` are the left, right, bottom and top of the diagram.
    """

    corners: list[tuple[float, float]]
    paths: list[tuple[int, Any]]
    bounds: tuple[float, float, float, float]


def layout_of(graph: Graph, sizes: Floats) -> Layout:
    """Lay out the graph's first nodes, whose cards have the `sizes` (width, height)."""
    centres = own_centres(graph, sizes + _OWN_GAP)
    return _Layers(graph, sizes).layout() if centres is None else _straight(graph, sizes, centres)


def _straight(graph: Graph, sizes: Floats, centres: Floats) -> Layout:
    """Join cards by straight arrows, which run from border to border."""
    path = require("matplotlib.path", "plot").Path

    def border(v: int, toward: int) -> Floats:
        direction = centres[toward] - centres[v]
        return np.asarray(centres[v] + direction / (np.abs(direction) / (sizes[v] / 2)).max())

    edges = ((u, v) for v, parents in enumerate(graph.parents) for u in parents)
    paths = [(u, path([border(u, v), border(v, u)])) for u, v in edges]
    corners = centres - sizes / 2
    (left, top), (right, bottom) = corners.min(0) - _MARGIN, (corners + sizes).max(0) + _MARGIN
    return Layout([(x, y) for x, y in corners.tolist()], paths, (left, right, bottom, top))


class _Layers:
    """The layered placement, in points. `tops` has the y at which each layer starts."""

    def __init__(self, graph: Graph, sizes: Floats) -> None:
        self.width, self.heights = float(sizes[0, 0]), sizes[:, 1].tolist()
        self.nodes, self.routes = place(graph.parents[: len(sizes)])
        heights = [0.0] * (max(layer for _, layer in self.nodes.values()) + 1)
        for v, (_, layer) in self.nodes.items():
            heights[layer] = max(heights[layer], self.heights[v])
        self.tops = [0.0, *accumulate(height + _GAP_Y for height in heights)]

    def layout(self) -> Layout:
        places = (self.nodes[v] for v in range(len(self.nodes)))
        corners = [(self._centre(x) - self.width / 2, self.tops[layer]) for x, layer in places]
        ports = self._ports()
        paths = [(route.parent, self._path(route, ports)) for route in self.routes]
        points = chain(self.nodes.values(), *(route.between for route in self.routes))
        xs, margin = [self._centre(x) for x, _ in points], self.width / 2 + _MARGIN
        bottom = self.tops[-1] - _GAP_Y + _MARGIN
        return Layout(corners, paths, (min(xs) - margin, max(xs) + margin, bottom, -_MARGIN))

    def _centre(self, x: float) -> float:
        """Turn the x of a placement into points."""
        return x * (self.width + _GAP_X)

    def _ports(self) -> dict[tuple[int, int], float]:
        """Return the x at which the edge between a node and a neighbour meets the node's card.

        Edges are spread along the card's top or bottom, in the order in which they head off.
        """
        sides = defaultdict(list)
        for u, v, between in self.routes:
            points = [self.nodes[u], *between, self.nodes[v]]
            sides[u, "bottom"].append((points[1].x, v))
            sides[v, "top"].append((points[-2].x, u))
        ports = {}
        for (node, _), edges in sides.items():
            for k, (_, neighbour) in enumerate(sorted(edges), 1):
                offset = self.width * 0.8 * (k / (len(edges) + 1) - 0.5)
                ports[node, neighbour] = self._centre(self.nodes[node].x) + offset
        return ports

    def _path(self, route: Route, ports: dict[tuple[int, int], float]) -> Any:
        """Return an edge that runs straight down through a layer, and bends only between layers."""
        path, (u, v, between) = require("matplotlib.path", "plot").Path, route
        first_layer = self.nodes[u].layer
        xs = [ports[u, v], *(self._centre(point.x) for point in between), ports[v, u]]
        points, codes = [(xs[0], self.tops[first_layer] + self.heights[u])], [path.MOVETO]
        for layer, (a, b) in enumerate(pairwise(xs), first_layer + 1):
            # Down to the gap above the layer, an S of a cubic curve from a to b, and down.
            top = self.tops[layer]
            high, low = top - _GAP_Y, top - _ARROW_LENGTH
            middle = (high + low) / 2
            points += [(a, high), (a, middle), (b, middle), (b, low), (b, top)]
            codes += [path.LINETO, path.CURVE4, path.CURVE4, path.CURVE4, path.LINETO]
        return path(points, codes)
