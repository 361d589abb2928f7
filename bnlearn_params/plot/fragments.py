"""Pieces of HTML that several sections of the report use."""

import io
import warnings
from collections.abc import Callable

from bnlearn_params import markup
from bnlearn_params.errors import ApproximationWarning
from bnlearn_params.extras import require
from bnlearn_params.graph.graph import Graph
from bnlearn_params.plot.style import Axes, save_and_close


def svg_figure(name: str, draw: Callable[[], Axes]) -> str:
    """Return a plot as inline SVG. The same plot gives the same bytes.

    The ids in the SVG are hashed with `name`, so that two plots on one page share none.
    """
    pyplot = require("matplotlib.pyplot", "plot")
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    svg = io.StringIO()
    settings = pyplot.rc_context({"svg.fonttype": "none", "svg.hashsalt": name})
    with settings, warnings.catch_warnings(action="ignore", category=ApproximationWarning):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser picks the fonts
        save_and_close(draw(), svg, format="svg", metadata=no_metadata)
    return f"<figure><svg{svg.getvalue().partition('<svg')[2]}</figure>"


def scrollable(html: str) -> str:
    return f'<div class="wide">{html}</div>'


def node_link(graph: Graph, v: int) -> str:
    """Return a node's title, as a link to its parameters."""
    return f'<a href="#node-{v}">{markup.text(graph.title(v))}</a>'
