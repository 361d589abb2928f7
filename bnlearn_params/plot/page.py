"""`write_report`: one HTML page about a fit or draws, with no scripts and nothing to fetch.

Each function here returns a fragment of HTML. Labels come from users' files, so all of them pass
through `markup`, which escapes them. The page's head and style sheet are in `page_head.html`.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
from numpy.typing import ArrayLike

from bnlearn_params import markup
from bnlearn_params.data.request import Data
from bnlearn_params.data.sequences import Sequences
from bnlearn_params.errors import BayesNetError, TooLargeError, advice
from bnlearn_params.files import PathLike, replacing
from bnlearn_params.graph.labels import Label
from bnlearn_params.inference.evaluation import evaluate, metrics_of, scores_of
from bnlearn_params.inference.forecast_scores import (
    check_scored_ahead,
    later_rows_caveat,
    warn_of_later_rows,
)
from bnlearn_params.learning.checking.verb import check_tables
from bnlearn_params.model.draws import PosteriorDraws
from bnlearn_params.model.fitted import FittedNetwork
from bnlearn_params.model.network import network_of, size_of
from bnlearn_params.model.posterior import (
    Model,
    ParameterPosterior,
    learned_posterior_of,
    posterior_of,
)
from bnlearn_params.plot.account import account_of
from bnlearn_params.plot.change_section import change_section
from bnlearn_params.plot.diagram import network
from bnlearn_params.plot.fragments import node_link, scrollable, svg_figure
from bnlearn_params.plot.node_posterior import interval_label, node_summary
from bnlearn_params.plot.own_data import is_own_data
from bnlearn_params.plot.predictions import draw_calibration, horizon
from bnlearn_params.plot.style import Options
from bnlearn_params.plot.trace_chart import trace
from bnlearn_params.version import __version__

_MOST_DRAWN_NODES = 250
"""A larger graph could not be read on a page."""
_MOST_TABLE_ROWS = 200
"""A node's table is cut off after these."""
_MOST_OPEN_ROWS = 4
"""A node with more rows starts folded."""
_LISTED_ROWS = 8
"""The length of the lists of rows with least support, and of rows that fit worst."""
_OWN_DATA = (
    "These rows have the same counts as those that the model was fitted on. On its own rows its "
    "scores are too good, and the checks too lenient. For a fair test, use other rows or "
    "cross-validation."
)
_ANY_DATA = (
    "These are the scores on the data that was given for this report. They are a fair test only "
    "if the model was fitted on none of those rows."
)


def write_report(
    model: FittedNetwork | PosteriorDraws,
    path: PathLike,
    *,
    data: Data | None = None,
    target: Label | None = None,
    ahead: int | None = None,
    weights: Label | ArrayLike = None,
    unknown: str = "error",
    baseline: Model | None = None,
) -> None:
    """Write one HTML page about a fitted model. It has no scripts, and works offline.

    The page shows the graph, the data's source and size, the method, the fit's warnings, the rows
    with least support, and every node's parameters with their intervals. It needs the `plot` extra.

    Parameters
    ----------
    model : FittedNetwork or PosteriorDraws
        The model to describe. Draws keep no counts, so their page says how well the chains have
        mixed, and not how many cases each row has.
    path : str or path
        The file to write. An old one is replaced only once the new one is complete.
    data : table of cases, optional
        Cases to judge the model on, best held out from the fit. They add the scores of `evaluate`,
        and the nodes and rows that `check_tables` finds to fit worst. The page says so if they have
        the counts of the fit's own data.
    target : label, optional
        A node to predict in `data`. It adds its own scores and a calibration plot.
    ahead : int, optional
        Over time, score the target's forecasts of so many steps, as `evaluate` does.
    weights : column name or array, optional
        How many cases each row of `data` counts for.
    unknown : {"error", "gap"}, default "error"
        What to do with a label in `data` that is not one of its node's states, as for `evaluate`.
    baseline : Network or PosteriorDraws, optional
        An earlier model, such as an expert's file. It adds what `compare` finds to have changed.

    Raises
    ------
    BayesNetError
        If `target`, `ahead` or `weights` is given without `data`.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> from pathlib import Path
    >>> cases = {"rain": ["no", "no", "yes"], "wet": ["no", "no", "yes"]}
    >>> bp.write_report(bp.fit("[rain][wet|rain]", cases), "report.html")
    >>> "Rows with least support" in Path("report.html").read_text("utf-8")
    True
    """
    posterior = learned_posterior_of(model)
    sections = {}
    if baseline is not None:
        posterior_of(baseline, "baseline")  # a refusal names this argument
        sections["What changed"] = change_section(baseline, model)
    if data is not None:
        options = {"weights": weights, "unknown": unknown}
        sections["Scores"] = _judged(model, data, target, ahead, options)
    elif target is not None or ahead is not None or weights is not None:
        argument = advice("data", "--data")
        raise BayesNetError(f"A target, ahead or weights need data to score: give {argument}.")
    account = account_of(posterior)
    sections["The fit"] = account.details + _convergence(model, account.has_trace)
    sections["Nodes"] = "\n".join(_nodes(posterior, account.support))

    size = size_of(posterior.mean, posterior.knowledge)
    links = " ".join(f'<a href="#part-{k}">{title}</a>' for k, title in enumerate(sections))
    notes = _warnings([*account.notes, *posterior.caveats()])
    least = _least_support(posterior, account.support)
    overview = f"<div>{_facts(account.facts)}{notes}{least}</div>"
    parts = [
        Path(__file__).with_name("page_head.html").read_text("utf-8").rstrip(),
        f"<nav>{markup.text(size)}. &nbsp; {links}</nav>",
        f'<div class="beside">{overview}<div id="graph">{_graph(model)}</div></div>',
    ]
    for k, (title, body) in enumerate(sections.items()):
        parts.append(f'<h2 id="part-{k}">{title}</h2>\n{body}')
    with replacing(Path(path)) as stream:
        stream.write("\n".join([*parts, "</body></html>\n"]).encode(errors="backslashreplace"))


def _graph(model: Model) -> str:
    if len(model.structure.nodes) <= _MOST_DRAWN_NODES:
        with suppress(TooLargeError):
            zoom = '<input type="checkbox" id="zoom"> <label for="zoom">Full size</label>'
            return zoom + svg_figure("network", partial(network, model))
    return "<p>This network is too large to draw with its marginals.</p>"


def _facts(facts: list[tuple[str, str]]) -> str:
    facts = [*facts, ("Version", f"bnlearn-params {__version__}")]
    return markup.table("", [], [markup.row(map(markup.text, fact)) for fact in facts])


def _warnings(notes: list[str]) -> str:
    if not notes:
        return "<p>The fit gave no warnings.</p>"
    return "".join(map(_note, notes))


def _note(text: str) -> str:
    return f'<p class="note">{markup.text(text)}</p>' if text else ""


def _least_support(posterior: ParameterPosterior, support: dict[int, markup.Support]) -> str:
    """List the learned rows that have the fewest cases, at most two of any one node."""
    graph = posterior.graph
    candidates = []
    for v, own in support.items():
        if v not in posterior.fixed and v == graph.tied_with(v)[0]:
            learned = [row for row in own.fewest_first()[:2] if not own.is_known[row]]
            candidates += [(own.cases[row], v, row) for row in learned]
    if not (chosen := sorted(candidates)[:_LISTED_ROWS]):
        return ""
    has_filled = any(support[v].seen is not None for _, v, _ in chosen)
    rows = []
    for n, v, row in chosen:
        seen = support[v].seen
        counts = [n, n if seen is None else seen[row]] if has_filled else [n]
        given = markup.text(graph.conditions(v, row))
        rows.append(markup.row([node_link(graph, v), *map(markup.cases, counts), given]))
    header = ["node", "cases", *["seen in full"] * has_filled, "given"]
    return scrollable(markup.table("Rows with least support", header, rows))


def _judged(model: Model, data: Data, target: Label, ahead: int | None, options: Options) -> str:
    """Return the scores, the calibration and the checks. All three take the same `options`."""
    posterior, data = learned_posterior_of(model), _rereadable(data)
    graph = posterior.graph
    v = None if target is None else graph.position(target)
    check_scored_ahead(graph, v, ahead)
    tables, figure = _scores("Whole rows", evaluate(model, data, **options)), ""
    if v is not None:
        scored = scores_of(model, data, target, ahead=ahead, ranks=True, **options)
        warn_of_later_rows(graph, v, ahead)
        tables += _scores(f"The target {target}{horizon(ahead)}", metrics_of(graph, v, *scored))
        draw = partial(draw_calibration, graph, v, *scored, ahead, None)
        figure = scrollable(svg_figure("calibration", draw))
    is_own = posterior.fit is not None and is_own_data(posterior.fit, data, **options)
    remarks = _note(_OWN_DATA) if is_own else f"<p>{_ANY_DATA}</p>"
    remarks += _note(later_rows_caveat(graph, v, ahead))
    checks = _checks(check_tables(model, data, **options), is_own)
    return f'{remarks}<div class="beside">{scrollable(tables)}{figure}</div>{checks}'


def _rereadable(data: Data) -> Data:
    if isinstance(data, Sequences):
        return replace(data, data=_rereadable(data.data))
    return list(data) if isinstance(data, Iterator) else data


def _scores(title: str, scores: pd.Series) -> str:
    return markup.frame_table(title, scores.rename_axis("metric").to_frame())


def _checks(checks: pd.DataFrame, is_own_data: bool) -> str:
    """Say which nodes `check_tables` rejects, by Bonferroni's rule, and list the worst rows."""
    unchecked = ", ".join(map(str, checks.attrs["unchecked"]))
    note = f"<p>No case bears on {markup.text(unchecked)}.</p>" if unchecked else ""
    if checks.empty:
        return note
    nodes = checks["node"][checks["p_value"] < 0.05 / len(checks)].unique()
    verdict = "no group of cases fits worse than chance explains."
    if len(nodes):
        verdict = f"these cases contradict {', '.join(map(str, nodes))}. "
        if is_own_data:
            verdict += "The model's form or its prior does not suit them."
        else:
            verdict += "Either they differ from the cases that the model was fitted on, or its "
            verdict += "form does not suit them."
    summary = markup.text(f"Allowing for {len(checks):,} tests, at the 5% level, {verdict}")
    worst = checks[:_LISTED_ROWS].drop(columns="deviance")
    worst["cases"] = worst["cases"].map(markup.cases)
    table = scrollable(markup.frame_table("The rows that fit worst", worst))
    return f"{note}<p>{summary}</p>{table}"


def _convergence(model: Model, has_trace: bool) -> str:
    if not has_trace:
        return "<p>The fit had nothing to iterate.</p>"
    figure = svg_figure("trace", partial(trace, model))
    return f"<details><summary>Convergence</summary>{figure}</details>"


def _nodes(posterior: ParameterPosterior, support: dict[int, markup.Support]) -> Iterator[str]:
    """Yield an index of the nodes, and then a section for each, which can be folded."""
    graph = posterior.graph
    nodes = graph.with_first_steps(range(graph.width))
    remarks = ["Rows with the least data come first."] if support else []
    if posterior.has_uncertainty:
        remarks.append(f"Each number has its {interval_label(posterior, 0.95)}.")
    yield f"<p>{' '.join(remarks)}</p>"
    if any(own.seen is not None for own in support.values()):
        yield f"<p>{_filled_in(posterior)}</p>"
    yield f"<nav>{' '.join(node_link(graph, v) for v in nodes)}</nav>"
    for v in nodes:
        rows = math.prod(graph.shape(graph.discrete_parents(v)))
        state = " open" if rows <= _MOST_OPEN_ROWS else ""
        facts = "; ".join(_node_facts(posterior, v, support.get(v)))
        heading = f"<h3>{markup.text(graph.title(v))}</h3> <small>{facts}</small>"
        body = scrollable(_parameters(posterior, v, support.get(v)))
        yield f'<details id="node-{v}"{state}><summary>{heading}</summary>{body}</details>'


def _filled_in(posterior: ParameterPosterior) -> str:
    """Say what the two counts of cases mean."""
    text = (
        "A case is seen in full if it shows the node and all its parents. EM filled in the others "
        "from what was observed around them"
    )
    text += ", and the intervals allow for that." if posterior.has_uncertainty else "."
    if posterior.fit and posterior.fit.history.skipped_steps:
        text += " Each step is a case, so with short steps between visits few or none are seen."
    return text


def _node_facts(
    posterior: ParameterPosterior, v: int, support: markup.Support | None
) -> Iterator[str]:
    """Yield the phrases beside a node's title: its name, its parents, its kind, and its support."""
    graph = posterior.graph
    if graph.title(v) != str(graph.nodes[v]):
        yield markup.text(graph.nodes[v])
    if v in graph.static:
        yield "static"
    links = []
    for u in graph.parents[v]:
        lag = "(t-1)" if u >= graph.width else ""
        links.append(node_link(graph, graph.sources[u]) + lag)
    if links:
        yield f"given {', '.join(links)}"
    if not posterior.mean.assembly.is_table(v):
        yield markup.text(graph.kinds[v])
    if others := [node_link(graph, graph.sources[u]) for u in graph.tied_with(v) if u != v]:
        yield f"tied to {', '.join(others[:_LISTED_ROWS])}" + ", …" * (len(others) > _LISTED_ROWS)
    if posterior.knowledge and (names := dict(posterior.knowledge.fixed_entries).get(v)):
        yield markup.text(f"{' and '.join(names)} fixed")
    if v in posterior.fixed:
        yield "a decision, which is not learned" if v in graph.decisions else "fixed"
    elif support is not None and len(support.cases) > 1:
        yield _row_facts(support)


def _row_facts(support: markup.Support) -> str:
    phrases = [f"{len(support.cases):,} rows"]
    if known := support.is_known.sum():
        phrases.append(f"{known:,} known")
    if not support.is_known[row := support.fewest_first()[0]]:
        seen = "" if support.seen is None else f" ({markup.cases(support.seen[row])} seen in full)"
        least = "the least of the others" if known else "the least"
        phrases.append(f"{least} with {markup.cases(support.cases[row])} cases{seen}")
    return ", ".join(phrases)


def _parameters(posterior: ParameterPosterior, v: int, support: markup.Support | None) -> str:
    """Return a table of node v's parameters, with their intervals if they have any."""
    graph, mean = posterior.graph, posterior.mean
    has_intervals = posterior.has_uncertainty and v not in posterior.fixed
    summary = node_summary(posterior, v) if has_intervals else None
    if not mean.assembly.is_table(v):
        frame = network_of(mean).cpd(graph.nodes[v]).to_frame() if summary is None else summary
        return markup.frame_table("", frame, _MOST_TABLE_ROWS)
    table = mean.assembly.table(mean.theta, v)
    counts = None if v in posterior.fixed else support
    interval = None if summary is None else (summary.lower.to_numpy(), summary.upper.to_numpy())
    show = partial(markup.family_table, fewest_first=True, most_rows=_MOST_TABLE_ROWS)
    return show(graph, v, "", table, counts=counts, interval=interval)
