"""HTML tables for notebooks and reports.

Labels come from users' files, so each must pass through `text`, which escapes it.
"""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Flags, Floats, Ints
from bnlearn_params.errors import listed
from bnlearn_params.graph.graph import Graph

MOST_ROWS = 20
"""Rows that a notebook shows of a table."""
_MOST_STATES = 12
"""States of a node that get a column."""
LEAST_CASES = 0.5
"""A row with fewer cases counts as having no data. EM leaves a fraction of a case in every row."""
_NEGLIGIBLE = 1e-3
"""A lower bound under this share of the upper one is shown as about 0."""
_VANISHED = 1e-12
"""So is a probability under this, which is a zero that EM had not quite reached."""
_ABOUT_ZERO = "≈0"
_NO_DATA_STYLE = ' style="background:rgba(230,159,0,.18)"'


def text(label: object) -> str:
    """Return a label as HTML."""
    # A dollar sign in a span of its own is one that a notebook's MathJax will not pair up.
    return escape(str(label)).replace("$", "<span>$</span>")


def row(cells: Iterable[str], tag: str = "td", style: str = "") -> str:
    """Join cells that are already HTML."""
    return f"<tr{style}>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"


def table(title: str, header: Sequence[object], rows: Sequence[str], total: int = 0) -> str:
    """Make a table, and say how many of `total` rows are left out."""
    body = "".join(rows)
    if total > len(rows):
        body += f'<tr><td colspan="{len(header)}">… {total - len(rows):,} more rows</td></tr>'
    head = f"<thead>{row(map(text, header), 'th')}</thead>" if header else ""
    caption = f'<caption style="caption-side:top;text-align:left">{text(title)}</caption>'
    # The class stops a notebook's MathJax from reading a $ in a label as a formula.
    return f'<table class="tex2jax_ignore">{caption}{head}<tbody>{body}</tbody></table>'


def cases(count: float) -> str:
    """Format a number of cases, which weights or EM may have made fractional."""
    return f"{count:,.0f}" if count >= 100 or count == round(count) else f"{count:.3g}"


class Support(NamedTuple):
    """What is behind each row of a node's parameters.

    Attributes
    ----------
    cases
        All its cases, with those that EM filled in.
    seen
        Those in which the node and all its parents were observed. None if that is all of them.
    is_known
        Whether the row needs no cases: zeros leave it only one state, or it is a decision's.
    """

    cases: Floats
    seen: Floats | None
    is_known: Flags

    @staticmethod
    def of_counts(counts: Floats) -> "Support":
        """Take counts, with the axes (*parents, state), of which nothing more is known."""
        totals = counts.sum(-1).ravel()
        return Support(totals, None, np.zeros(len(totals), np.bool_))

    def fewest_first(self) -> Ints:
        """Return the rows by their number of cases, with the known ones last."""
        return np.lexsort([self.cases, self.is_known])


def family_table(
    graph: Graph,
    v: int,
    title: str,
    values: Floats,
    *,
    counts: Floats | Support | None = None,
    interval: tuple[Floats, Floats] | None = None,
    fewest_first: bool = False,
    most_rows: int = MOST_ROWS,
) -> str:
    """Show node `v`'s table, with one row for each configuration of its parents.

    `values`, both ends of `interval` and an array of `counts` have the axes (*parents, state).
    With `counts`, each row ends with its number of cases and is shaded if it lacks data;
    `fewest_first` then puts the rows with the fewest cases first.
    """
    states = graph.cards[v]
    arrays = [array.reshape(-1, states)[:, :_MOST_STATES] for array in (values, *(interval or ()))]
    ellipsis = ["…"] if states > _MOST_STATES else []
    header = [*graph.parent_names(v), *graph.states(v).labels[:_MOST_STATES], *ellipsis]
    order = np.arange(len(arrays[0]))
    support = Support.of_counts(counts) if isinstance(counts, np.ndarray) else counts
    if support is not None:
        header += ["cases"] if support.seen is None else ["cases", "seen in full"]
        if fewest_first:
            order = support.fewest_first()
    rows = []
    for j in order[:most_rows]:
        is_known = support is not None and support.is_known[j]  # then it has no interval
        estimates = map(_estimate, *(array[j] for array in (arrays[:1] if is_known else arrays)))
        cells = [*map(text, graph.configuration(v, j)), *estimates, *ellipsis]
        rows.append(row(cells) if support is None else _row_with_cases(cells, support, j))
    return table(title, header, rows, len(order))


def _row_with_cases(cells: list[str], support: Support, j: int) -> str:
    count, note, style = support.cases[j], "", ""
    if support.is_known[j]:
        note = " (known: needs no data)"
    elif count < LEAST_CASES:
        note, style = " (next to no data)" if count else " (no data: prior only)", _NO_DATA_STYLE
    seen = [] if support.seen is None else [cases(support.seen[j])]
    return row([*cells, cases(count) + note, *seen], style=style)


def number(value: float) -> str:
    """Format a number: 0.250, 0.00012, 12 or 1,235. Whole and large ones have no decimals."""
    if abs(value) >= 1000 or (abs(value) > 1 and value % 1 == 0):
        return f"{value:,.0f}"
    return f"{value:#.2g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


def _lower_bound(lower: float, upper: float) -> str:
    """Format an interval's lower bound. The digits of a vanishing one come from the prior alone."""
    return _ABOUT_ZERO if 0 < lower < _NEGLIGIBLE * min(upper, 1) else number(lower)


def p_value(p: float) -> str:
    """Format a p-value. NaN means that there was no test."""
    if np.isnan(p):
        return ""
    return "&lt; 0.0001" if p < 1e-4 else number(p)


def _probability(value: float) -> str:
    return _ABOUT_ZERO if 0 < value < _VANISHED else number(value)


def _estimate(probability: float, *bounds: float) -> str:
    if not bounds or 0 < bounds[1] < _VANISHED:
        return _probability(probability)
    return f"{_probability(probability)} <small>{_lower_bound(*bounds)}–{number(bounds[1])}</small>"


def _frame_cell(column: object, value: object, by_column: dict[object, object]) -> str:
    upper = by_column.get("upper")
    if not isinstance(value, float):
        return text(value)
    if column == "lower" and isinstance(upper, float):
        return _lower_bound(value, upper)
    if column == "probability":
        return _probability(value)
    return p_value(value) if column == "p_value" else number(value)


def frame_table(title: str, frame: pd.DataFrame, most_rows: int = MOST_ROWS) -> str:
    """Show a frame. An index with no name is left out."""
    names = [name for name in frame.index.names if name is not None]
    rows = []
    for key, *values in frame[:most_rows].itertuples(name=None):
        labels = [key] if names else []
        if isinstance(frame.index, pd.MultiIndex):
            labels = list(key)
        by_column = dict(zip(frame.columns, values, strict=True))
        cells = (_frame_cell(*cell, by_column) for cell in zip(frame.columns, values, strict=True))
        rows.append(row([*map(text, labels), *cells]))
    return table(title, [*names, *frame.columns], rows, len(frame))


def structure_table(graph: Graph, title: str) -> str:
    """Show each node with its parents and states."""
    rows = []
    for v, states in enumerate(graph.declared[: min(MOST_ROWS, graph.width)]):
        values = "continuous" if states is None else listed(states.labels)
        rows.append(row(map(text, [graph.nodes[v], listed(graph.parent_names(v)), values])))
    return table(title, ["node", "parents", "states"], rows, graph.width)
