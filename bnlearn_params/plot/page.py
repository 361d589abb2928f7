"""The report page: one HTML file with no scripts and nothing to fetch."""

import io
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bnlearn_params import markup
from bnlearn_params.arrays import spans
from bnlearn_params.errors import TooLargeError
from bnlearn_params.extras import require
from bnlearn_params.files import replacing
from bnlearn_params.graph.family import title_of
from bnlearn_params.model.fitted import FittedNetwork, fit_of
from bnlearn_params.model.network import summary_of
from bnlearn_params.model.report import supports
from bnlearn_params.plot.charts import trace
from bnlearn_params.plot.diagram import network

_MOST_DRAWN_NODES = 250
_MOST_TABLE_ROWS = 200
_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Fitted Bayesian network</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; max-width: 68rem; margin: 2rem auto;
  padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc }
figure, .wide { margin: 1rem 0; overflow-x: auto }
.beside { display: flex; flex-wrap: wrap; gap: 0 2.5rem; align-items: flex-start }
svg { max-width: 100%; height: auto }
table { border-collapse: collapse; margin: .6rem 0; font-variant-numeric: tabular-nums }
caption { font-weight: 600; padding-bottom: .2rem; white-space: nowrap }
th, td { padding: .15rem .8rem .15rem .3rem; text-align: left; border-bottom: 1px solid #e4e4e4 }
th { border-bottom: 1px solid #555 }
small { color: #5f5f5f; white-space: nowrap }
.note { border-left: 4px solid #E69F00; background: #fdf5e2; padding: .5rem .8rem }
</style></head><body>
<h1>Fitted Bayesian network</h1>"""


def _svg(draw: Callable[[FittedNetwork], Any], model: FittedNetwork) -> str:
    pyplot, out = require("matplotlib.pyplot", "plot"), io.StringIO()
    with (
        pyplot.rc_context({"svg.fonttype": "none", "svg.hashsalt": "report"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser picks the fonts
        figure = draw(model).figure
        figure.savefig(
            out, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    pyplot.close(figure)
    return f"<figure><svg{out.getvalue().partition('<svg')[2]}</figure>"


def _graph(model: FittedNetwork) -> str:
    try:
        if len(model.nodes) <= _MOST_DRAWN_NODES:
            return _svg(network, model)
    except TooLargeError:
        pass
    return "<p>This network is too large to draw with its marginals.</p>"


def _gaps(model: FittedNetwork) -> str:
    report = model.report
    gaps = sorted(report.missing_by_column.items(), key=lambda pair: -pair[1])
    rows = [
        markup.row([markup.text(node), f"{n:,}", f"{n / report.rows:.1%}"]) for node, n in gaps if n
    ]
    if not rows:
        return "<p>No column has gaps.</p>"
    parts = (rows[start:stop] for start, stop in spans(len(rows), max(-(-len(rows) // 3), 8)))
    tables = (markup.table("", ["column", "gaps", "share of rows"], part) for part in parts)
    return f'<div class="beside">{"".join(tables)}</div>'


def _tables(model: FittedNetwork) -> Iterator[str]:
    fit = fit_of(model)
    graph, has_posterior = fit.joint.graph, fit.has_posterior
    content = "Each cell has its 95% posterior interval." if has_posterior else ""
    yield f"<p>Tables, and rows within them, that have the least data come first. {content}</p>"
    if has_posterior and fit.narrowness:
        yield f'<p class="note">{fit.narrowness}</p>'
    cases = supports(graph, fit.tally)
    for v in sorted(cases, key=lambda v: cases[v].min()):
        node, is_fixed = graph.nodes[v], v in fit.recipe.fixed
        interval: Any = fit.posterior(v).interval() if has_posterior and not is_fixed else None
        title, counts = (
            title_of(graph, v) + ", fixed" * is_fixed,
            None if is_fixed else model.counts[node],
        )
        table = markup.family_table(
            graph,
            v,
            title,
            model.cpt(node).values,
            counts,
            interval,
            thin_first=True,
            most_rows=_MOST_TABLE_ROWS,
        )
        yield f'<div class="wide">{table}</div>'


def write_page(model: FittedNetwork, path: Path) -> None:
    counted = "<p>The tables come from plain counting, with nothing to iterate.</p>"
    sections = {
        "Graph": _graph(model),
        "Gaps in the data": _gaps(model),
        "Convergence": _svg(trace, model) if model.report.objective else counted,
        "Tables": "\n".join(_tables(model)),
    }
    parts = [_HEAD, f"<p>{markup.text(summary_of(model))}</p>", model.report._repr_html_()]
    parts += [f"<h2>{title}</h2>\n{body}" for title, body in sections.items()]
    with replacing(path) as stream:
        stream.write("\n".join([*parts, "</body></html>\n"]).encode(errors="backslashreplace"))
