"""Compact HTML for notebooks and reports. Every label is escaped here."""

import math
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import listed
from bnlearn_params.graph.graph import Graph

MOST_ROWS = 20
_MOST_STATES = 12
LEAST_CASES = 0.5  # EM spreads slivers of cases over every row
_NO_DATA_STYLE = ' style="background:rgba(230,159,0,.18)"'


def text(label: object) -> str:
    # A dollar sign in a span of its own is one that a notebook's MathJax will not pair up.
    return escape(str(label)).replace("$", "<span>$</span>")


def row(cells: Iterable[str], tag: str = "td", style: str = "") -> str:
    """Join cells that are already HTML."""
    return f"<tr{style}>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"


def table(title: str, header: Sequence[object], rows: Sequence[str], total: int = 0) -> str:
    """Make a table, and say how many of `total` rows are left out."""
    body = "".join(rows)
    if total > len(rows):
        body += f'<tr><td colspan="{len(header)}">… {total - len(rows):,} more rows</td></tr>'
    head = f"<thead>{row(map(text, header), 'th')}</thead>" if header else ""
    caption = f'<caption style="caption-side:top;text-align:left">{text(title)}</caption>'
    return f'<table class="tex2jax_ignore">{caption}{head}<tbody>{body}</tbody></table>'


def cases(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 or count == round(count) else f"{count:.3g}"


def family_table(
    graph: Graph,
    v: int,
    title: str,
    values: Floats,
    counts: Floats | None = None,
    interval: tuple[Floats, Floats] | None = None,
    *,
    thin_first: bool = False,
    most_rows: int = MOST_ROWS,
) -> str:
    """Show a node's table, with the cases behind each row where `counts` is given."""
    width = graph.cards[v]
    cut = ["…"] * (width > _MOST_STATES)
    arrays = [array.reshape(-1, width)[:, :_MOST_STATES] for array in (values, *(interval or ()))]
    totals = None if counts is None else counts.reshape(-1, width).sum(1)
    order = np.arange(len(arrays[0]))
    if thin_first and totals is not None:
        order = np.argsort(totals, kind="stable")
    rows = []
    for j in order[:most_rows]:
        cells = [text(state) for state in graph.configuration(v, j)]
        cells += [_cell(*numbers) for numbers in zip(*(a[j] for a in arrays), strict=True)] + cut
        is_thin = totals is not None and totals[j] < LEAST_CASES
        if totals is not None:
            note = " (next to no data)" if totals[j] else " (no data: prior only)"
            cells.append(cases(totals[j]) + note * bool(is_thin))
        rows.append(row(cells, style=_NO_DATA_STYLE if is_thin else ""))
    header = [*graph.parent_names(v), *graph.states(v).labels[:_MOST_STATES], *cut]
    return table(title, header + ["cases"] * (totals is not None), rows, len(order))


def number(value: float) -> str:
    """Three decimals, or two significant digits if that shows more. Counts have none."""
    if abs(value) > 1 and value % 1 == 0:
        return f"{value:,.0f}"
    if value == 0 or 0.01 <= abs(value) < 1000 or not math.isfinite(value):
        return f"{value:.3f}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.2g}"


def _cell(value: float, *bounds: float) -> str:
    return number(value) + (f" <small>{'–'.join(map(number, bounds))}</small>" if bounds else "")


def frame_table(title: str, frame: pd.DataFrame, most_rows: int = MOST_ROWS) -> str:
    """Show a frame. An index with no name is left out."""
    names = [name for name in frame.index.names if name is not None]
    rows = []
    for key, *values in frame[:most_rows].itertuples(name=None):
        labels = key if isinstance(frame.index, pd.MultiIndex) else [key][: len(names)]
        cells = (number(x) if isinstance(x, float) else text(x) for x in values)
        rows.append(row([*map(text, labels), *cells]))
    return table(title, [*names, *frame.columns], rows, len(frame))


def structure_table(graph: Graph, title: str) -> str:
    rows = []
    for v, states in enumerate(graph.declared[: min(MOST_ROWS, graph.width)]):
        values = "continuous" if states is None else listed(states.labels)
        rows.append(row(map(text, [graph.nodes[v], listed(graph.parent_names(v)), values])))
    return table(title, ["node", "parents", "states"], rows, graph.width)
