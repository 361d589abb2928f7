"""Compact HTML for notebooks and reports. Every label is escaped here."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from bnlearn_params.errors import listed
from bnlearn_params.graph.layout import Floats
from bnlearn_params.graph.structure import Structure
from bnlearn_params.model.family import Family
from bnlearn_params.model.tables import configuration

MOST_ROWS = 20
_MOST_STATES = 12
_LEAST_CASES = 0.5  # EM spreads slivers of cases over every row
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
    family: Family,
    title: str,
    values: Floats,
    counts: Floats | None = None,
    interval: tuple[Floats, Floats] | None = None,
    *,
    thin_first: bool = False,
    most_rows: int = MOST_ROWS,
) -> str:
    """Show a node's table, with the cases behind each row where `counts` is given."""
    width = len(family.states)
    cut = ["…"] * (width > _MOST_STATES)
    arrays = [array.reshape(-1, width)[:, :_MOST_STATES] for array in (values, *(interval or ()))]
    totals = None if counts is None else counts.reshape(-1, width).sum(1)
    order = np.arange(len(arrays[0]))
    if thin_first and totals is not None:
        order = np.argsort(totals, kind="stable")
    rows = []
    for j in order[:most_rows]:
        cells = [text(state) for state in configuration(family._structure, family._v, j)]
        cells += [_cell(*numbers) for numbers in zip(*(a[j] for a in arrays), strict=True)] + cut
        is_thin = totals is not None and totals[j] < _LEAST_CASES
        if totals is not None:
            note = " (next to no data)" if totals[j] else " (no data: prior only)"
            cells.append(cases(totals[j]) + note * bool(is_thin))
        rows.append(row(cells, style=_NO_DATA_STYLE if is_thin else ""))
    header = [*family.parents, *family.states[:_MOST_STATES], *cut]
    return table(title, header + ["cases"] * (totals is not None), rows, len(order))


def _cell(value: float, *bounds: float) -> str:
    shown = f"{value:.3f}" if value == 0 or value >= 0.0005 else f"{value:.0e}"
    return f"{shown} <small>{bounds[0]:.3f}–{bounds[1]:.3f}</small>" if bounds else shown


def structure_table(structure: Structure, title: str) -> str:
    rows = [
        row(
            map(text, [node, listed(structure.parents(node)), listed(structure.states(node) or ())])
        )
        for node in structure.nodes[:MOST_ROWS]
    ]
    return table(title, ["node", "parents", "states"], rows, len(structure.nodes))
