"""`plot.network`: the graph, with each node drawn as a card that shows its marginal distribution.

Lengths are in points at full size, and y grows downward. `layout.py` says where the cards go.
"""

import textwrap
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnlearn_params.data.cells import is_gap
from bnlearn_params.extras import require
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.time import First, Previous, source_of
from bnlearn_params.inference.evidence import EvidenceLike, findings_of
from bnlearn_params.inference.queries import marginals_under
from bnlearn_params.inference.unrolling import unrolled
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.posterior import Model, ParameterPosterior, posterior_of
from bnlearn_params.plot import style
from bnlearn_params.plot.layout import layout_of
from bnlearn_params.plot.style import BLUE, GREY, ORANGE, PALE_BLUE, PALE_ORANGE, Axes, Options

_FONT = 8.0
_TITLE, _LINE = 15.0, 11.0  # the heights of a card's title, and of each line below it
_PAD = 4.0  # inside a card
_TITLE_WIDTH, _MOST_TITLE_LINES = 22, 3
_LEAST_TEXT_WIDTH = 70.0
_PERCENT_WIDTH = 34.0
_DENSITY_LINES = 2
"""The lines that a continuous node's density takes."""
_MOST_LINES = 8
"""A node with more states shows its likeliest, and one line for all the others."""
_LARGEST_INCHES = 60
"""A larger diagram is scaled down, to bound the memory of its picture."""


class _Card(NamedTuple):
    """What is shown of a node.

    Each of the `lines` has a text, and a probability if it has a bar. An unobserved continuous
    node has a `distribution`, whose density is drawn below them.
    """

    title: str
    is_observed: bool
    lines: list[tuple[str, float | None]]
    distribution: style.Distribution = None

    @property
    def title_height(self) -> float:
        return _TITLE + _LINE * self.title.count("\n")

    @property
    def height(self) -> float:
        lines = len(self.lines) + (0 if self.distribution is None else _DENSITY_LINES)
        return self.title_height + _LINE * lines + _PAD


def _state_lines(marginal: pd.Series) -> list[tuple[str, float | None]]:
    bars = [(str(state), float(p)) for state, p in marginal.items()]
    if len(bars) <= _MOST_LINES:
        return [*bars]
    likeliest = sorted(np.argsort(-marginal.to_numpy(), kind="stable")[: _MOST_LINES - 1])
    shown = [bars[k] for k in likeliest]
    rest = max(1 - sum(p for _, p in shown), 0)
    return [*shown, (f"({len(bars) - len(shown)} others)", rest)]


def _card(title: str, is_observed: bool, marginal: pd.Series | float | style.Distribution) -> _Card:
    if isinstance(marginal, pd.Series):
        return _Card(title, is_observed, _state_lines(marginal))
    if isinstance(marginal, float):
        return _Card(title, is_observed, [(f"{marginal:g}", None)])
    summary = f"{marginal.mean():.4g} ± {marginal.standard_deviation():.3g}"
    return _Card(title, is_observed, [(summary, None)], marginal)


def _title(joint: Joint, v: int) -> str:
    """A title from a file may be a sentence, so it is wrapped. A name is left whole."""
    graph, title = joint.graph, joint.graph.title(v)
    role = "(static)" if v in graph.static else "(decision)" if v in graph.decisions else ""
    role = "(not filled in)" if v in joint.unset else role
    if title == str(graph.nodes[v]):
        return f"{title} {role}" if role else title
    lines = textwrap.wrap(title, _TITLE_WIDTH, max_lines=_MOST_TITLE_LINES, placeholder=" …")
    return "\n".join([*lines, role] if role else lines)


def _cards(posterior: ParameterPosterior, evidence: EvidenceLike) -> list[_Card]:
    """Return a card for each node, by position. Over time, the nodes of the step before follow."""
    graph, joints = posterior.graph, posterior.predictive
    nodes = [node for node in graph.nodes if not isinstance(node, First)]
    names: list[Label] = nodes  # in the network that is queried
    titles = [_title(posterior.mean, v) for v in range(len(nodes))]
    if graph.is_dynamic:
        two_steps, places = unrolled(graph, 2)
        joints = [Joint(two_steps, joint.theta[places]) for joint in joints]
        names = [
            node if v in graph.static else (source_of(node), 0 if isinstance(node, Previous) else 1)
            for v, node in enumerate(nodes)
        ]
    findings = {names[graph.position(node)]: value for node, value in findings_of(evidence)}
    answers = marginals_under(joints, findings)
    return [
        _card(title, name in findings and not is_gap(findings[name]), answers[name])
        for title, name in zip(titles, names, strict=True)
    ]


def _percent(p: float) -> str:
    """Give one decimal, but never round an uncertain state to 0% or 100%."""
    if 0 < p < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= p < 1 - 1e-12 else f"{p:.1%}"


def _text_width(text: str, weight: str) -> float:
    font = require("matplotlib.font_manager", "plot").FontProperties(size=_FONT, weight=weight)
    measure = require("matplotlib.textpath", "plot").text_to_path.get_text_width_height_descent
    return max(float(measure(line, font, ismath=False)[0]) for line in text.split("\n"))


class _Diagram:
    """Cards in their places. All have one `width`.

    The `scale` of the drawing methods shrinks text and lines, which matplotlib sizes in points.
    """

    def __init__(self, posterior: ParameterPosterior, evidence: EvidenceLike) -> None:
        self.graph = posterior.graph
        self.cards = _cards(posterior, evidence)
        texts = {text for card in self.cards for text, _ in card.lines}
        widths = [_text_width(card.title, "bold") for card in self.cards]
        widths += [_text_width(text, "normal") + _PERCENT_WIDTH for text in texts]
        self.width = 2 * _PAD + max(_LEAST_TEXT_WIDTH, *widths)
        sizes = np.array([(self.width, card.height) for card in self.cards])
        self.layout = layout_of(self.graph, sizes)

    def draw_card(self, ax: Axes, v: int, scale: float) -> None:
        box = require("matplotlib.patches", "plot").Rectangle
        card, width = self.cards[v], self.width
        corner = left, top = self.layout.corners[v]
        middle = left + width / 2
        strong, pale = (ORANGE, PALE_ORANGE) if card.is_observed else (BLUE, PALE_BLUE)
        outline = scale * (1.6 if card.is_observed else 0.7)
        font: Options = dict(style.AS_TYPED, fontsize=_FONT * scale, va="center_baseline", zorder=5)
        shading: Options = {"alpha": 0.35, "lw": 0, "zorder": 3}

        # From back to front: edges, the card's ground, its bars, its outline, and its text.
        ax.add_patch(box(corner, width, card.height, fc="white", lw=0, zorder=2))
        ax.add_patch(box(corner, width, card.title_height, fc=pale, lw=0, zorder=3))
        ax.add_patch(box(corner, width, card.height, fill=False, ec=strong, lw=outline, zorder=4))
        for number, text in enumerate(card.title.split("\n")):
            ax.text(
                middle, top + _TITLE / 2 + _LINE * number, text, ha="center", weight="bold", **font
            )
        for number, (text, p) in enumerate(card.lines):
            y = top + card.title_height + _PAD / 2 + _LINE * number
            ax.text(left + _PAD, y + _LINE / 2, text, **font)
            if p is not None:
                bar = box((left + 2, y + 0.7), (width - 4) * p, _LINE - 1.4, fc=strong, **shading)
                ax.add_patch(bar)
                ax.text(left + width - _PAD, y + _LINE / 2, _percent(p), ha="right", **font)
        if card.distribution is not None:
            across = np.linspace(-1, 1, 80)
            reach = 3.2 * card.distribution.standard_deviation()
            heights = style.heights(card.distribution, card.distribution.mean() + reach * across)
            bottom = top + card.height - 2
            ys = bottom - _DENSITY_LINES * _LINE * heights / heights.max()
            xs = middle + across * (width / 2 - _PAD)
            ax.fill_between(xs, ys, bottom, color=strong, **shading)

    def draw_edges(self, ax: Axes, scale: float) -> None:
        arrow = require("matplotlib.patches", "plot").FancyArrowPatch
        look = {"arrowstyle": "-|>", "mutation_scale": 9 * scale, "lw": 0.8 * scale, "color": GREY}
        for parent, path in self.layout.paths:
            dashes = "--" if isinstance(self.graph.nodes[parent], Previous) else "-"
            ax.add_patch(arrow(path=path, ls=dashes, zorder=1, **look))


def network(network: Model, evidence: EvidenceLike = None, *, ax: "Axes | None" = None) -> Axes:
    """Draw the graph, with each node's marginal distribution given the evidence.

    Observed nodes are orange. A network over time is shown at its second step, with dashed edges
    from the first. A static node is drawn once, and its title says so.

    A network from a file, or fitted on one, has that file's titles. It has its positions too, if
    every node has one and the network is not over time.

    Parameters
    ----------
    network : Network or PosteriorDraws
        Draws show the posterior predictive distributions, as `marginals` gives them.
    evidence : mapping, optional
        Findings, as for `query`.
    ax : matplotlib Axes, optional
        Where to draw; the diagram is scaled to fit. By default a new figure is made.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> structure = bp.Structure("[rain]", states={"rain": ["no", "yes"]})
    >>> ax = bp.plot.network(bp.Network(structure, {"rain": [0.8, 0.2]}))
    >>> [text.get_text() for text in ax.texts]
    ['rain', 'no', '80.0%', 'yes', '20.0%']
    """
    diagram = _Diagram(posterior_of(network), evidence)
    left, right, bottom, top = diagram.layout.bounds
    full_inches = np.array([right - left, bottom - top]) / style.POINTS_PER_INCH
    if ax is None:
        inches = full_inches * min(1, _LARGEST_INCHES / full_inches.max())
        ax = require("matplotlib.pyplot", "plot").figure(figsize=inches).add_axes((0, 0, 1, 1))
    scale = float((np.array(ax.bbox.size) / ax.figure.dpi / full_inches).min())
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    diagram.draw_edges(ax, scale)
    for v in range(len(diagram.cards)):
        diagram.draw_card(ax, v, scale)
    return ax
