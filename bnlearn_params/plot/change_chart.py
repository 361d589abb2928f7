"""`plot.changes`: the rows that moved most, each as a line from its old value to its new one."""

import math

import pandas as pd

from bnlearn_params import markup
from bnlearn_params.errors import whole_number
from bnlearn_params.graph.graph import Graph
from bnlearn_params.learning.comparing.verb import compare
from bnlearn_params.model.posterior import Model, posterior_of
from bnlearn_params.plot import style
from bnlearn_params.plot.style import AS_TYPED, BLUE, GREY, VERMILION, Axes

_LONGEST_LABEL = 56


def changes(old: Model, new: Model, *, rows: int = 20, ax: "Axes | None" = None) -> Axes:
    """Plot the old value against the new, in the rows of `compare` that matter most.

    Each line is one row of a node's table. The rows in which the data contradicts the old model
    come first, marked by diamonds, and then those that moved furthest. The axis shows
    probabilities, so a change in a mean, an sd or a slope is printed as text.

    Parameters
    ----------
    old, new : Network or PosteriorDraws
        As for `compare`.
    rows : int, default 20
        The most rows to draw.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> coin = bp.Structure("[coin]", states={"coin": ["heads", "tails"]})
    >>> fair = bp.Network(coin, {"coin": [0.5, 0.5]})
    >>> ax = bp.plot.changes(fair, bp.fit(coin, {"coin": ["heads"] * 9 + ["tails"]}))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['coin: heads  (n = 10)']
    """
    frame = foremost(compare(old, new), whole_number("rows", rows, 1))
    return draw_changes(titled_graph(old, new), frame, ax)


def titled_graph(old: Model, new: Model) -> Graph:
    """Return the new model's graph, with the old one's titles if it has none itself."""
    graph, theirs = posterior_of(new).graph, posterior_of(old).graph
    return graph if graph.annotations.titles else graph.with_annotations(theirs.annotations)


def foremost(comparison: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return the contradicted rows, then the others, and last those that had no old numbers."""
    rank = 1 + comparison["old"].isna().astype(int) - comparison["contradicted"].astype(int)
    return comparison.loc[rank.sort_values(kind="stable").index[:count]]


def draw_changes(graph: Graph, frame: pd.DataFrame, ax: "Axes | None") -> Axes:
    """Draw some rows of `compare`."""
    records = frame.to_dict("records")
    labels = [_label(graph, x["node"], x["state"], x["given"], x["cases"]) for x in records]
    widest = max((len(line) for label in labels for line in label.split("\n")), default=0)
    ax = style.axes(ax, (4.6 + 0.07 * widest, 1.3 + 0.36 * len(labels)))
    for y, row in enumerate(records):
        colour, marker = (VERMILION, "D") if row["contradicted"] else (BLUE, "o")
        v = graph.position(row["node"])
        if v in graph.continuous or row["state"] not in graph.states(v).labels:
            before = "" if math.isnan(row["old"]) else f"{row['old']:.4g} → "
            ax.plot(0.02, y, marker, color=colour, ms=5.5)
            ax.text(0.05, y, f"{before}{row['new']:.4g}", va="center", fontsize=9, color=colour)
        else:
            ax.plot([row["old"], row["new"]], [y, y], color=colour, lw=1.5)
            ax.plot(row["old"], y, "o", color=GREY, mfc="white", ms=5.5)
            ax.plot(row["new"], y, marker, color=colour, ms=5.5)
    ax.set_yticks(range(len(labels)), labels, fontsize=8, **AS_TYPED)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color="#d9d9d9", lw=0.6)
    ax.set(xlim=(-0.02, 1.02), ylim=(len(labels) - 0.4, -0.6), xlabel="Probability", axisbelow=True)
    _add_legend(ax)
    return ax


def _label(graph: Graph, node: object, state: object, given: str, cases: float) -> str:
    count = "" if math.isnan(cases) else f"  (n = {markup.cases(cases)})"
    first = f"{_cut_short(graph.title(graph.position(node)))}: {state}{count}"
    return f"{first}\n{_cut_short(given)}" if given else first


def _cut_short(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _add_legend(ax: Axes) -> None:
    handles = [
        *ax.plot([], [], "o", color=GREY, mfc="white"),
        *ax.plot([], [], "o", color=BLUE),
        *ax.plot([], [], "D", color=VERMILION),
    ]
    names = "old", "new", "new, and the cases contradict the old"
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 3, "columnspacing": 1}
    style.legend(ax, handles, names, fontsize=8, handletextpad=0.1, **place)
