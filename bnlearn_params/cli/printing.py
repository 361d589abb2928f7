"""What the commands print: aligned tables for people, and JSON for scripts."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from bnlearn_params.graph.family import title_of
from bnlearn_params.graph.labels import plain
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.model.network import Network, summary_of

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_REPORT_FIELDS = (
    "rows",
    "empty_rows",
    "missing_cells",
    "missing_by_column",
    "unseen",
    "objective",
    "iterations",
    "converged",
    "restarts",
)


def printable(value: object) -> str:
    """Spell out control characters, so that a label cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(value))


def jsonable(value: Any) -> Any:
    """Make labels and numbers fit for strict JSON: NaN is null, and infinities are text."""
    value = plain(value)
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if pd.isna(value) is True:
        return None
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_number else str(value)


def print_json(value: Any) -> None:
    print(json.dumps(jsonable(value), indent=2))


def _number(value: float) -> str:
    return f"{value:.4f}" if value == 0 or abs(value) >= 0.00005 else f"{value:.1e}"


def print_table(
    header: Sequence[object], rows: Iterable[tuple[Sequence[object], Iterable[float]]]
) -> None:
    """Print rows of (labels, numbers), the labels flush left and the numbers flush right."""
    lines, label_count = [list(map(printable, header))], 0
    for labels, numbers in rows:
        lines.append([*map(printable, labels), *map(_number, numbers)])
        label_count = len(labels)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.ljust(width) if at < label_count else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


def print_frame(frame: pd.DataFrame) -> None:
    """Print a frame of numbers. An index with no name is left out."""
    names = [name for name in frame.index.names if name is not None]
    labels = [
        key if isinstance(frame.index, pd.MultiIndex) else [key][: len(names)]
        for key in frame.index
    ]
    print_table([*names, *frame.columns], zip(labels, frame.to_numpy(), strict=True))


def print_network(network: Network, nodes: Sequence[Any], as_json: bool) -> None:
    """Print a summary, a fitted model's report, and the tables of `nodes`."""
    tables, report = [network.cpt(node) for node in nodes], getattr(network, "report", None)
    if as_json:
        print_json(_network_document(network, tables))
        return
    print(summary_of(network))
    for line in str(report or "").splitlines():
        print(printable(line))
    for table in tables:
        print(f"\n{printable(title_of(graph_of(network), graph_of(network).position(table.node)))}")
        print_frame(table.to_frame())


def _network_document(network: Any, tables: list[Any]) -> dict[str, Any]:
    nodes = [
        {"name": t.node, "states": t.states, "parents": t.parents, "table": t.values.tolist()}
        for t in tables
    ]
    if not hasattr(network, "report"):
        return {"nodes": nodes}
    report = {name: getattr(network.report, name) for name in _REPORT_FIELDS}
    prior = network.prior and repr(network.prior)
    return {"method": network.method, "prior": prior, "report": report, "nodes": nodes}
