"""The network as a diagram, with each node's marginal distribution. Lengths are in points."""

import math
from collections import defaultdict
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.data.cells import is_gap
from bnlearn_params.extras import require
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.graph.time import First, source_of
from bnlearn_params.inference.evidence import EvidenceLike
from bnlearn_params.inference.queries import marginals
from bnlearn_params.inference.unrolling import unroll
from bnlearn_params.model.draws import PosteriorDraws, mean_network
from bnlearn_params.model.network import Network
from bnlearn_params.plot.placement import Placement, place
from bnlearn_params.plot.style import AS_TYPED, BLUE, GREY, ORANGE, PALE_BLUE, PALE_ORANGE

_FONT = 8.0
_TITLE, _LINE, _PAD = 15.0, 11.0, 4.0
_GAP_X, _GAP_Y = 12.0, 30.0
_NUMBER_WIDTH = 34.0
_MOST_STATES = 8
_LARGEST_INCHES = 60


def _lines(margin: pd.Series) -> list[tuple[str, float]]:
    lines = [(str(state), float(p)) for state, p in margin.items()]
    if len(lines) <= _MOST_STATES:
        return lines
    kept = sorted(np.argsort(-margin.to_numpy(), kind="stable")[: _MOST_STATES - 1])
    rest = 1 - sum(lines[at][1] for at in kept)
    return [*(lines[at] for at in kept), (f"({len(lines) - len(kept)} others)", max(rest, 0))]


def _number_lines(answer: Any) -> list[tuple[str, float]]:
    """A number has its value, or its mean and sd above two lines of room for its density."""
    if isinstance(answer, float):
        return [(f"{answer:g}", math.nan)]
    return [
        (f"{answer.mean():.4g} ± {answer.standard_deviation():.3g}", math.nan),
        *[("", math.nan)] * 2,
    ]


def _percent(p: float) -> str:
    if 0 < p < 0.0005 or 0.9995 <= p < 1 - 1e-12:
        return "<0.1%" if p < 0.5 else ">99.9%"
    return f"{p:.1%}"


def _text_width(text: str, weight: str) -> float:
    font = require("matplotlib.font_manager", "plot").FontProperties(size=_FONT, weight=weight)
    measure = require("matplotlib.textpath", "plot").text_to_path.get_text_width_height_descent
    return max(float(measure(line, font, False)[0]) for line in text.split("\n"))


class _Diagram:
    def __init__(self, network: Network, evidence: EvidenceLike) -> None:
        graph, self.count = graph_of(network), len(network.nodes)
        names = [node for node in graph.nodes if not isinstance(node, First)]
        keys: list[Label] = (
            [(source_of(x), int(source_of(x) is x)) for x in names] if graph.is_dynamic else names
        )
        given = {
            keys[graph.position(node)]: value
            for node, value in dict((evidence if evidence is not None else {}).items()).items()
        }
        answers = marginals(unroll(network, 2) if graph.is_dynamic else network, given)
        self.answers, self.names = [answers[key] for key in keys], list(map(str, names))
        self.cards = [
            _lines(x) if isinstance(x, pd.Series) else _number_lines(x) for x in self.answers
        ]
        self.observed = [key in given and not is_gap(given[key]) for key in keys]
        self.placement: Placement = place(graph.parents[: len(names)])
        states = {state for lines in self.cards for state, _ in lines}
        self.width = 2 * _PAD + max(
            *(_text_width(name, "bold") for name in self.names),
            *(_text_width(state, "normal") + _NUMBER_WIDTH for state in states),
            70,
        )
        self.depths: dict[int, float] = defaultdict(float)
        for v, (_, layer) in self.placement.nodes.items():
            self.depths[layer] = max(self.depths[layer], self.height(v))
        layers = range(max(self.depths) + 1)
        self.tops = [0.0, *accumulate(self.depths[layer] + _GAP_Y for layer in layers)]

    def height(self, v: int) -> float:
        return _TITLE + _LINE * len(self.cards[v]) + _PAD

    def centre(self, x: float) -> float:
        return x * (self.width + _GAP_X)

    def bounds(self) -> tuple[float, float, float, float]:
        xs = [x for x, _ in self.placement.nodes.values()]
        xs += [x for *_, path in self.placement.routes for x, _ in path]
        margin = self.width / 2 + _PAD
        bottom = self.tops[-1] - _GAP_Y + _PAD
        return self.centre(min(xs)) - margin, self.centre(max(xs)) + margin, bottom, -_PAD

    def draw_node(self, ax: Any, v: int, scale: float) -> None:
        box = require("matplotlib.patches", "plot").Rectangle
        x, layer = self.placement.nodes[v]
        left, top = self.centre(x) - self.width / 2, self.tops[layer]
        strong, pale = (ORANGE, PALE_ORANGE) if self.observed[v] else (BLUE, PALE_BLUE)
        text = {"fontsize": _FONT * scale, "va": "center_baseline", "zorder": 5, **AS_TYPED}
        size = self.width, self.height(v)
        ax.add_patch(box((left, top), *size, fc="white", lw=0, zorder=2))
        ax.add_patch(box((left, top), self.width, _TITLE, fc=pale, lw=0, zorder=3))
        outline = scale * (1.6 if self.observed[v] else 0.7)
        ax.add_patch(box((left, top), *size, fill=False, ec=strong, lw=outline, zorder=4))
        ax.text(self.centre(x), top + _TITLE / 2, self.names[v], ha="center", weight="bold", **text)
        for number, (state, p) in enumerate(self.cards[v]):
            y = top + _TITLE + _PAD / 2 + _LINE * number
            bar = (left + 2, y + 0.7), (self.width - 4) * p, _LINE - 1.4
            ax.text(left + _PAD, y + _LINE / 2, state, **text)
            if not math.isnan(p):
                ax.add_patch(box(*bar, fc=strong, alpha=0.35, lw=0, zorder=3))
                ax.text(left + self.width - _PAD, y + _LINE / 2, _percent(p), ha="right", **text)
        if hasattr(answer := self.answers[v], "pdf"):
            steps, bottom = np.linspace(-1, 1, 80), top + self.height(v) - 2
            heights = answer.pdf(answer.mean() + 3.2 * answer.standard_deviation() * steps)
            xs = self.centre(x) + steps * (self.width / 2 - _PAD)
            ys = bottom - 2 * _LINE * heights / heights.max()
            ax.fill_between(xs, ys, bottom, color=strong, alpha=0.35, lw=0, zorder=3)

    def ports(self, end: int) -> dict[tuple[int, int], float]:
        """Spread the edges that leave (end 0) or enter (end 1) each node along its side."""
        nodes, by_node = self.placement.nodes, defaultdict(list)
        for u, v, path in self.placement.routes:
            points = [nodes[u], *path, nodes[v]]
            by_node[v if end else u].append((points[-2 if end else 1][0], (u, v)))
        return {
            edge: self.centre(nodes[node][0])
            + self.width * 0.8 * ((i + 1) / (len(edges) + 1) - 0.5)
            for node, edges in by_node.items()
            for i, (_, edge) in enumerate(sorted(edges))
        }

    def draw_edges(self, ax: Any, scale: float) -> None:
        """Edges run straight down through a layer, and bend only between layers."""
        path = require("matplotlib.path", "plot").Path
        arrow = require("matplotlib.patches", "plot").FancyArrowPatch
        starts, ends = self.ports(0), self.ports(1)
        for u, v, between in self.placement.routes:
            first = self.placement.nodes[u][1]
            xs = [starts[u, v], *(self.centre(x) for x, _ in between), ends[u, v]]
            points, codes = [(xs[0], self.tops[first] + self.height(u))], [path.MOVETO]
            for layer, (a, b) in enumerate(pairwise(xs), first + 1):
                high, low = self.tops[layer] - _GAP_Y, self.tops[layer] - 6
                middle = (high + low) / 2
                points += [(a, high), (a, middle), (b, middle), (b, low), (b, low + 6)]
                codes += [path.LINETO, *[path.CURVE4] * 3, path.LINETO]
            style = {"arrowstyle": "-|>", "mutation_scale": 9 * scale, "lw": 0.8 * scale}
            ax.add_patch(
                arrow(
                    path=path(points, codes),
                    color=GREY,
                    ls="-" if u < self.count else "--",
                    zorder=1,
                    **style,
                )
            )


def network(
    network: Network | PosteriorDraws, evidence: EvidenceLike = None, *, ax: Any = None
) -> Any:
    """Draw the graph with each node's marginal given the evidence, which is shown in orange.

    Over time it shows the second step, with dashed edges from the first.
    """
    diagram = _Diagram(mean_network(network), evidence)
    left, right, bottom, top = diagram.bounds()
    extent = np.array([right - left, bottom - top])
    if ax is None:
        inches = extent / 72 * min(1, _LARGEST_INCHES * 72 / extent.max())
        ax = require("matplotlib.pyplot", "plot").figure(figsize=inches).add_axes((0, 0, 1, 1))
    scale = float((ax.bbox.size * 72 / ax.figure.dpi / extent).min())
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    diagram.draw_edges(ax, scale)
    for v in range(len(diagram.cards)):
        diagram.draw_node(ax, v, scale)
    return ax
