"""Charts of what a model says about data: its calibration, and one subject over time."""

import numpy as np
from numpy.typing import ArrayLike

from bnlearn_params.arrays import Floats
from bnlearn_params.data.cells import Objects, cell_values
from bnlearn_params.data.intake import scored_blocks
from bnlearn_params.data.ordering import require_sequences, stamp_columns
from bnlearn_params.data.request import Data, other_key
from bnlearn_params.data.rows import Rows
from bnlearn_params.data.sequences import Sequences
from bnlearn_params.data.survey import kish_scale
from bnlearn_params.data.weights import Survey
from bnlearn_params.errors import DataError, StructureError, nearest, shown, tail_probability, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label, LabelIndex
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.inference.evaluation import scores_of
from bnlearn_params.inference.forecast_scores import warn_of_later_rows
from bnlearn_params.inference.forecasts import block_intervals
from bnlearn_params.inference.prediction import Scoring, block_probabilities, check_ahead
from bnlearn_params.inference.scores import Scores, reliability
from bnlearn_params.model.posterior import Model, posterior_of
from bnlearn_params.nodes.table.dirichlet import beta_interval
from bnlearn_params.plot import style
from bnlearn_params.plot.style import AS_TYPED, BLUE, COLOURS, GREY, ORANGE, Artist, Axes

_MOST_CURVES = len(COLOURS)
"""With more states than there are colours, only each row's best state is judged."""
_FEWEST_BIN_CASES = 25
"""With fewer cases, a bin's frequency is mostly noise: its standard error can pass 0.1."""
_MOST_TICKS = 8
_MOST_SUGGESTED = 5000
"""How many subjects are searched for a name that is near an unknown one."""


def calibration(
    model: Model,
    data: Data,
    target: Label,
    *,
    ahead: int | None = None,
    weights: Label | ArrayLike = None,
    unknown: str = "error",
    ax: "Axes | None" = None,
) -> Axes:
    """Plot how often each state of a target occurs, against its predicted probability.

    This is a reliability diagram, in which a calibrated model follows the diagonal. Rows are
    binned by tenths of probability, and neighbouring bins are merged until each has 25 cases. Each
    has a 95% interval for its frequency. Of two states only the second is drawn, and of more than
    seven only each row's best. For a continuous target, the plot shows how often central intervals
    hold the true value, against their level.

    Parameters
    ----------
    model : Network or PosteriorDraws
        The model that predicts.
    data : table of cases
        Best held out from the fit. Rows whose target is a gap are left out.
    target : label
        The node that is predicted from the rest of each row.
    ahead : int, optional
        Over time, judge the forecasts of so many steps, as `evaluate` does. For the intervals, a
        subject's forecasts within so many steps count as one case, since they overlap.
    weights : column name, array or Survey, optional
        How many cases each row counts for. A survey's rows count as its effective sample size.
    unknown : {"error", "gap"}, default "error"
        What to do with a label that is not one of its node's states. "gap" treats it as missing.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes

    References
    ----------
    scikit-learn's documentation of `sklearn.calibration.calibration_curve`.

    Examples
    --------
    The model gives rain 0.25, and it rained on half of the days:

    >>> import bnlearn_params as bp
    >>> structure = bp.Structure("[rain]", states={"rain": ["no", "yes"]})
    >>> model = bp.Network(structure, {"rain": [0.75, 0.25]})
    >>> ax = bp.plot.calibration(model, {"rain": ["no", "yes", "yes", "no"]}, "rain")
    >>> ax.lines[-1].get_xydata()
    array([[0.25, 0.5 ]])
    """
    graph = graph_of(model)
    v = graph.position(target)
    ranks = v in graph.continuous or graph.cards[v] <= _MOST_CURVES
    scores, own = scores_of(model, data, target, weights, unknown, ahead=ahead, ranks=ranks)
    warn_of_later_rows(graph, v, ahead)
    if isinstance(weights, Survey) and weights.cluster is not None:
        warn("This plot's intervals ignore the survey's clusters, so they may be too narrow.")
    return draw_calibration(graph, v, scores, own, ahead, ax)


def draw_calibration(
    graph: Graph, v: int, scores: Scores, weights: Floats, ahead: int | None, ax: "Axes | None"
) -> Axes:
    """Draw what `calibration` does, from the results of `scores_of`."""
    curves = _reliability_curves(graph, v, scores, weights)
    ax = style.axes(ax, (4.6, 4.2))
    ax.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1)
    handles: list[Artist] = []
    for (cases, predicted, observed), colour in zip(curves.values(), COLOURS, strict=False):
        # The interval is that of Jeffreys' prior, Beta(½, ½).
        lower, upper = beta_interval(cases * observed + 0.5, cases * (1 - observed) + 0.5, 0.95)
        ax.vlines(predicted, lower, upper, color=colour, lw=1, alpha=0.6)
        handles += ax.plot(predicted, observed, color=colour, marker="o", ms=4, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    ax.set(xlabel="Predicted probability", ylabel="Observed frequency")
    ax.set_title(f"Calibration of {graph.nodes[v]}{horizon(ahead)}", fontsize=11, **AS_TYPED)
    style.legend(ax, handles, list(curves), fontsize=9, loc="upper left")
    return ax


def horizon(ahead: int | None) -> str:
    """Return the end of a title, such as ", 3 steps ahead"."""
    if not ahead:
        return "" if ahead is None else ", from the rows so far"
    return ", 1 step ahead" if ahead == 1 else f", {ahead:,} steps ahead"


def _merged_bins(
    predicted: Floats, happened: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return `reliability`, with each small bin merged into the smaller of its neighbours."""
    cases, *means = reliability(predicted, happened, weights)
    sums = np.array([cases, *(cases * mean for mean in means)])
    while sums.shape[1] > 1 and sums[0].min() < _FEWEST_BIN_CASES:
        smallest = int(sums[0].argmin())
        neighbours = [k for k in (smallest - 1, smallest + 1) if 0 <= k < sums.shape[1]]
        sums[:, min(neighbours, key=lambda k: sums[0, k])] += sums[:, smallest]
        sums = np.delete(sums, smallest, axis=1)
    return sums[0], sums[1] / sums[0], sums[2] / sums[0]


def _reliability_curves(
    graph: Graph, v: int, scores: Scores, weights: Floats
) -> dict[str, tuple[Floats, Floats, Floats]]:
    """Return, by each curve's name, its points' cases, predictions and observed frequencies."""
    columns = {name: column[scores.is_scored] for name, column in scores.columns.items()}
    if (weights % 1).any():  # they count no cases, so their scale means nothing
        weights = weights * kish_scale(weights)
    weights = scores.entry_weights(weights)[scores.is_scored]
    if v in graph.continuous:
        # A rank is the predicted distribution function at the true value.
        levels = np.linspace(0.1, 0.9, 9)
        is_inside = np.abs(2 * columns["rank"] - 1) <= levels[:, None]
        coverage = is_inside @ weights / weights.sum()
        return {"within the central interval": (np.full(9, weights.sum()), levels, coverage)}
    if graph.cards[v] > _MOST_CURVES:
        return {"the best state": _merged_bins(columns["confidence"], columns["accuracy"], weights)}
    # Of two states, the first one's curve would only mirror the second's.
    codes = [1] if graph.cards[v] == 2 else range(graph.cards[v])
    labels = graph.states(v).labels
    return {
        str(labels[k]): _merged_bins(columns["probabilities"][:, k], columns["truth"] == k, weights)
        for k in codes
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
    ax: "Axes | None" = None,
) -> Axes:
    """Plot a node's predicted probabilities, or its mean and interval, over one subject's time.

    Parameters
    ----------
    model : Network or PosteriorDraws
        A model with edges across time.
    data : Sequences
        The rows of one or more subjects.
    target : label
        The node that is predicted. The observed values of a continuous one are drawn too.
    subject : label, optional
        A value of the id column. By default, the first subject in the data.
    ahead : int, optional
        As for `predict_proba`: 0 predicts from the rows so far, and k forecasts k steps on. By
        default the whole sequence is used.
    level : float, default 0.95
        The probability within a continuous target's interval.
    unknown : {"error", "gap"}, default "error"
        What to do with a label that is not one of its node's states. "gap" treats it as missing.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    The weather stays as it is on nine days in ten. Each day's forecast of rain for the next:

    >>> import bnlearn_params as bp
    >>> structure = bp.Structure([(bp.previous("sky"), "sky")], states={"sky": ["sun", "rain"]})
    >>> tables = {"sky": [[0.9, 0.1], [0.1, 0.9]]}
    >>> model = bp.Network(structure, tables, initial={"sky": [0.5, 0.5]})
    >>> days = bp.Sequences({"sky": ["sun", "sun", "rain"]})
    >>> ax = bp.plot.sequence(model, days, "sky", ahead=1)
    >>> ax.lines[1].get_ydata().round(2)
    array([0.1, 0.1, 0.9])
    """
    graph = graph_of(model)
    data = require_sequences(data)
    v = graph.position(target)
    tail = tail_probability(level)
    if not graph.is_dynamic:
        raise StructureError("This plot needs a network with edges across time.")
    check_ahead(graph, ahead)
    rows, stamps = _stamped_rows(graph, data, unknown)
    rows = _one_subject(rows, stamps.get(data.id), subject).with_every_step()

    ax = style.axes(ax, (6.5, 3.2))
    steps = np.arange(len(rows))
    forecast = steps + (ahead or 0)  # the step that each row's prediction is about
    scoring = Scoring(ahead=ahead)
    if v in graph.continuous:
        frame = block_intervals(model, rows, v, scoring, tail)
        ax.fill_between(forecast, frame["lower"], frame["upper"], color=BLUE, alpha=0.2, lw=0)
        handles = ax.plot(forecast, frame["mean"], color=BLUE)
        handles += ax.plot(steps, graph.in_own_units(v, rows.reals[v]), "o", color=ORANGE, ms=3.5)
        labels = [f"mean, with {level * 100:g}% prediction interval", "observed"]
        ax.set_ylabel(str(target), **AS_TYPED)
    else:
        frame = block_probabilities(posterior_of(model).predictive, rows, v, scoring)
        ax.set_prop_cycle(color=COLOURS)
        marker = "o" if len(rows) < style.MOST_MARKERS else ""
        handles = ax.plot(forecast, frame.to_numpy(), marker=marker, ms=3.5)
        labels = list(map(str, frame.columns))
        ax.set_ylim(-0.02, 1.02)
        ax.set_ylabel(f"P({target})", **AS_TYPED)
    scoring.warn()
    _label_times(ax, rows, stamps.get(data.time))
    ax.set_xlabel("step" if data.time is None else str(data.time), **AS_TYPED)
    style.legend(ax, handles, labels, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _stamped_rows(graph: Graph, data: Sequences, unknown: str) -> tuple[Rows, dict[Label, Objects]]:
    """Return the rows in time order, and the id and time columns in the data's order."""
    others = [(name, "the plot") for name, _ in stamp_columns(data)]
    [(rows, raws)] = scored_blocks(graph, data, unknown, others=others)
    stamps = {}
    for k, (name, _) in enumerate(others):
        cells = [cell_values(raw.labelled(other_key(k)), raw) for raw in raws]
        stamps[name] = np.concatenate(cells)
    return rows, stamps


def _one_subject(rows: Rows, ids: Objects | None, subject: Label) -> Rows:
    """Return the rows of a subject, or with None those of the first."""
    assert rows.is_first is not None
    assert rows.places is not None
    starts = np.flatnonzero(rows.is_first)
    names = [None] if ids is None else ids[rows.places[starts]]
    number = 0 if subject is None else LabelIndex(names).find(subject)
    if number is None:
        hint = nearest(subject, names[:_MOST_SUGGESTED])
        raise DataError(f"There is no subject {shown(subject)}. {hint}")
    stops = [*starts[1:], len(rows)]
    return rows.take(slice(starts[number], stops[number]))


def _label_times(ax: Axes, rows: Rows, times: Objects | None) -> None:
    """Label a few steps with their times, or else their numbers. A skipped step has no time."""
    assert rows.places is not None
    ticks = np.flatnonzero(rows.places >= 0)[:: len(rows) // _MOST_TICKS + 1]
    values = ticks if times is None else times[rows.places[ticks]]
    labels = [str(value).removesuffix(" 00:00:00") for value in values]
    ax.set_xticks(ticks, labels, fontsize=8, rotation=30, ha="right", **AS_TYPED)
