"""The section of the report that says what changed from a baseline."""

import math
from collections.abc import Collection, Iterator
from functools import partial

import pandas as pd

from bnlearn_params import markup
from bnlearn_params.graph.graph import Graph
from bnlearn_params.learning.comparing.verb import SIGNIFICANCE, compare
from bnlearn_params.model.posterior import Model, posterior_of
from bnlearn_params.plot.change_chart import draw_changes, foremost, titled_graph
from bnlearn_params.plot.fragments import node_link, scrollable, svg_figure

_DRAWN_ROWS, _LISTED_ROWS = 15, 100
_NOTABLE_DISTANCE = 0.05
_HEADER = "node", "given", "cases", "state", "old", "new", "distance", "p-value", ""
_EXPLANATION = (
    "Each row shows what moved most in it. Its distance is the most by which the probability of "
    "any event has changed. Its p-value is the chance of cases this far from the old numbers, if "
    "those were right."
)


def change_section(baseline: Model, model: Model) -> str:
    graph, comparison = titled_graph(baseline, model), compare(baseline, model)
    chart = partial(draw_changes, graph, foremost(comparison, _DRAWN_ROWS), None)
    rows = list(_rows(graph, foremost(comparison, _LISTED_ROWS), posterior_of(model).fixed))
    table = scrollable(markup.table("", _HEADER, rows, len(comparison)))
    return (
        f"<p>{markup.text(summary_of_changes(comparison))}</p>"
        f"{scrollable(svg_figure('changes', chart))}"
        f"<details open><summary>Row by row</summary><p>{_EXPLANATION}</p>{table}</details>"
    )


def summary_of_changes(comparison: pd.DataFrame) -> str:
    """Say in a few sentences what `compare` found."""
    is_new, tests = comparison["old"].isna(), comparison["p_value"].count()
    moved = (comparison["distance"][~is_new] > _NOTABLE_DISTANCE).sum()
    text = f"Of {(~is_new).sum():,} rows, {moved:,} moved by more than {_NOTABLE_DISTANCE}. "
    if tests:
        level = f"at the {SIGNIFICANCE:.0%} level, allowing for {tests:,} tests"
        count = comparison["contradicted"].sum()
        text += f"The cases contradict the old numbers in {count or 'none'} of them ({level})."
    else:
        text += "None has cases to test the old numbers on."
    if is_new.any():
        text += f" Another {is_new.sum():,} had no numbers before."
    if guessed := (comparison["cases"][is_new] < markup.LEAST_CASES).sum():
        text += f" In {guessed:,} of those there are no cases either, so the new ones are a guess."
    return text


def _rows(graph: Graph, frame: pd.DataFrame, fixed: Collection[int]) -> Iterator[str]:
    for row in frame.to_dict("records"):
        cases = "" if math.isnan(row["cases"]) else markup.cases(row["cases"])
        words = [markup.text(row["given"]), cases, markup.text(row["state"])]
        old = "not set" if math.isnan(row["old"]) else markup.number(row["old"])
        numbers = [
            old,
            *map(markup.number, (row["new"], row["distance"])),
            markup.p_value(row["p_value"]),
        ]
        verdict, look = ("contradicted", ' class="marked"') if row["contradicted"] else ("", "")
        if (v := graph.position(row["node"])) in fixed:
            verdict = f"{verdict}, but fixed" if verdict else "fixed"
        yield markup.row([node_link(graph, v), *words, *numbers, verdict], style=look)
