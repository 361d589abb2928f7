"""Charts of what a model says about data: its calibration, and one subject over time."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.arrays import Flags, Floats, Ints
from bnlearn_params.data.cells import cell_values
from bnlearn_params.data.intake import scored_blocks
from bnlearn_params.data.ordering import require_sequences, stamp_columns
from bnlearn_params.data.raw import Column
from bnlearn_params.data.request import other_key
from bnlearn_params.data.rows import Rows
from bnlearn_params.data.sequences import Sequences
from bnlearn_params.errors import DataError, StructureError, nearest, shown, tail_probability
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label, LabelIndex
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.inference.evaluation import scores_of
from bnlearn_params.inference.forecasts import block_intervals
from bnlearn_params.inference.prediction import (
    Model,
    Scoring,
    block_probabilities,
    check_ahead,
    joints_of,
)
from bnlearn_params.inference.scores import reliability
from bnlearn_params.nodes.table.dirichlet import beta_interval
from bnlearn_params.plot.style import AS_TYPED, BLUE, COLOURS, GREY, ORANGE, axes, legend

_MOST_CURVES = 7


def calibration(
    model: Model,
    data: Any,
    target: Label,
    *,
    weights: Any = None,
    unknown: str = "error",
    ax: Any = None,
) -> Any:
    """Plot how often a state occurs against its predicted probability, in tenths, with 95% bars.

    With many states, only each row's best one is judged. For a continuous target, plot how often
    central intervals hold the truth against their level.
    """
    graph = graph_of(model)
    v = graph.position(target)
    ranks = v in graph.continuous or graph.cards[v] <= _MOST_CURVES
    scores, own = scores_of(model, data, target, weights, unknown, ranks)
    columns = {name: x[scores.is_scored] for name, x in scores.columns.items()}
    curves = _curves(graph, v, columns, own[scores.is_scored])
    ax, handles = axes(ax, (4.6, 4.2)), []
    ax.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1)
    for (cases, said, seen), colour in zip(curves.values(), COLOURS, strict=False):
        ends = beta_interval(cases * seen + 0.5, cases * (1 - seen) + 0.5, 0.95)
        ax.vlines(said, *ends, color=colour, lw=1, alpha=0.6)
        handles += ax.plot(said, seen, color=colour, marker="o", ms=4, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    ax.set(xlabel="Predicted probability", ylabel="Observed frequency")
    ax.set_title(f"Calibration of {target}", fontsize=11, **AS_TYPED)
    legend(ax, handles, list(curves), fontsize=9, loc="upper left")
    return ax


def _curves(
    graph: Graph, v: int, columns: dict[str, Any], weights: Floats
) -> dict[str, tuple[Floats, Floats, Floats]]:
    if v in graph.continuous:
        levels = np.linspace(0.1, 0.9, 9)
        inside = np.abs(2 * columns["rank"] - 1) <= levels[:, None]
        seen = inside @ weights / weights.sum()
        return {"within the central interval": (np.full(9, weights.sum()), levels, seen)}
    if "probabilities" not in columns:
        return {"the best state": reliability(columns["confidence"], columns["accuracy"], weights)}
    states = list(enumerate(graph.states(v).labels))[graph.cards[v] == 2 :]
    return {
        str(x): reliability(columns["probabilities"][:, code], columns["truth"] == code, weights)
        for code, x in states
    }


def sequence(
    model: Model,
    data: Sequences,
    target: Label,
    *,
    subject: Label = None,
    ahead: int | None = None,
    level: float = 0.95,
    unknown: str = "error",
    ax: Any = None,
) -> Any:
    """Plot a node's probabilities, or its mean and interval, over one subject's time.

    `subject` is by default the first in the data, and `ahead` is that of `predict_proba`.
    """
    graph, data = graph_of(model), require_sequences(data)
    v, tail = graph.position(target), tail_probability(level)
    if not graph.is_dynamic:
        raise StructureError("This plot needs a network with edges across time.")
    check_ahead(graph, ahead)
    rows, stamps = _stamped_rows(graph, data, unknown)
    rows, ax = _one_subject(rows, stamps.get(data.id), subject), axes(ax, (6.5, 3.2))
    steps, scoring = np.arange(len(rows)), Scoring(ahead=ahead)
    predicted = steps + (ahead or 0)
    if v in graph.continuous:
        frame = block_intervals(model, rows, v, scoring, tail)
        ax.fill_between(predicted, frame["lower"], frame["upper"], color=BLUE, alpha=0.2, lw=0)
        handles = ax.plot(predicted, frame["mean"], color=BLUE)
        handles += ax.plot(steps, rows.reals[v], "o", color=ORANGE, ms=3.5)
        labels = [f"mean, with {level * 100:g}% interval", "observed"]
    else:
        frame = block_probabilities(joints_of(model), rows, v, scoring)
        ax.set_prop_cycle(color=COLOURS)
        handles = ax.plot(predicted, frame.to_numpy(), marker="o" * (len(rows) < 60), ms=3.5)
        labels = list(map(str, frame.columns))
        ax.set_ylim(-0.02, 1.02)
    scoring.warn()
    _label_times(ax, cast(Ints, rows.places), stamps.get(data.time))
    ax.set_xlabel("step" if data.time is None else str(data.time), **AS_TYPED)
    ax.set_ylabel(str(target) if v in graph.continuous else f"P({target})", **AS_TYPED)
    legend(ax, handles, labels, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _stamped_rows(graph: Graph, data: Sequences, unknown: str) -> tuple[Rows, dict[Any, Any]]:
    """Return the rows in time order, and the id and time columns in the data's order."""
    names = [name for name, _ in stamp_columns(data)]
    [(rows, raws)] = scored_blocks(graph, data, unknown, others=[(x, "the plot") for x in names])

    def cells(key: Any) -> NDArray[Any]:
        return np.concatenate([cell_values(cast(Column, raw.columns[key]), raw) for raw in raws])

    return rows, {name: cells(other_key(k)) for k, name in enumerate(names)}


def _label_times(ax: Any, places: Ints, times: NDArray[Any] | None) -> None:
    ticks = np.flatnonzero(places >= 0)[:: len(places) // 8 + 1]
    shown_times = ticks if times is None else times[places[ticks]]
    labels = [str(time).removesuffix(" 00:00:00") for time in shown_times]
    ax.set_xticks(ticks, labels, fontsize=8, rotation=30, ha="right", **AS_TYPED)


def _one_subject(rows: Rows, ids: NDArray[Any] | None, subject: Label) -> Rows:
    firsts = cast(Flags, rows.is_first).nonzero()[0]
    names = [None] if ids is None else ids[cast(Ints, rows.places)[firsts]]
    if (number := 0 if subject is None else LabelIndex(names).find(subject)) is None:
        raise DataError(f"There is no subject {shown(subject)}. {nearest(subject, names[:5000])}")
    return rows.take(slice(*np.append(firsts, len(rows))[number : number + 2]))
