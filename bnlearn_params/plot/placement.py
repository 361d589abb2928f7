"""Where nodes and edges go: layers from a Sugiyama layout, one connected part beside another."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bnlearn_params.extras import require

Point = tuple[float, int]
"""(x in node widths, layer from the top)."""

_SPACING = 100.0
_EDGE_WIDTH = 0.25
_LEAST_ROW = 8


class Placement(NamedTuple):
    """`routes` gives each edge's parent, child, and the points that it passes in between."""

    nodes: dict[int, Point]
    routes: list[tuple[int, int, list[Point]]]


def _place_part(nodes: list[int], edges: list[tuple[int, int]]) -> Placement:
    if not edges:
        return Placement({nodes[0]: (0.0, 0)}, [])
    number = {v: i for i, v in enumerate(nodes)}
    [(positions, _, _, pieces)] = require("fast_sugiyama", "plot").from_edges(
        [(number[u], number[v]) for u, v in edges],
        vertex_spacing=_SPACING,
        dummy_vertices=True,
        dummy_size=_EDGE_WIDTH,
    )
    top, left = max(y for _, (_, y) in positions), min(x for _, (x, _) in positions)
    points = {i: ((x - left) / _SPACING, round((top - y) / _SPACING)) for i, (x, y) in positions}
    _keep_apart(points, len(nodes))
    onward = {a: b for a, b in pieces if a >= len(nodes)}
    routes = []
    for start, at in (piece for piece in pieces if piece[0] < len(nodes)):
        between = []
        while at >= len(nodes):
            between.append(points[at])
            at = onward[at]
        routes.append((nodes[start], nodes[at], between))
    return Placement({v: points[i] for v, i in number.items()}, routes)


def _keep_apart(points: dict[int, Point], node_count: int) -> None:
    """Push neighbours in a layer apart where the layout, which sees only points, overlaps them."""
    layers = defaultdict(list)
    for i, (x, layer) in points.items():
        layers[layer].append((x, i))
    for layer, members in layers.items():
        edge = -float("inf")
        for x, i in sorted(members):
            half = 0.5 if i < node_count else 0.05
            points[i] = max(x, edge + half), layer
            edge = points[i][0] + half


def place(parents_of: Sequence[Sequence[int]]) -> Placement:
    import networkx as nx

    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(parents_of)))
    graph.add_edges_from((u, v) for v, parents in enumerate(parents_of) for u in parents)
    result, x, layer, next_layer, widest = Placement({}, []), 0.0, 0, 0, float(_LEAST_ROW)
    for members in sorted(nx.weakly_connected_components(graph), key=len, reverse=True):
        part = _place_part(sorted(members), sorted(graph.subgraph(members).edges))
        points = [*part.nodes.values(), *(point for *_, path in part.routes for point in path)]
        width = max(px for px, _ in points) + 1
        widest = max(widest, width)
        if x + width > widest:
            x, layer = 0.0, next_layer
        result.nodes.update({v: (px + x, py + layer) for v, (px, py) in part.nodes.items()})
        for u, v, path in part.routes:
            result.routes.append((u, v, [(px + x, py + layer) for px, py in path]))
        x, next_layer = x + width, max(next_layer, layer + max(py for _, py in points) + 1)
    return result
