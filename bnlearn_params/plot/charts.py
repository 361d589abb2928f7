"""Charts of a fitted model: its intervals, one cell's density, and the course of EM."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bnlearn_params.errors import BayesNetError, StructureError, TooLargeError, listed, shown
from bnlearn_params.graph.family import title_of
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.markup import cases
from bnlearn_params.model.fitted import FittedNetwork, fit_of
from bnlearn_params.nodes.table.dirichlet import beta_interval
from bnlearn_params.plot.style import AS_TYPED, BLUE, GREY, ORANGE, axes

_COLOURS = BLUE, "#D55E00", "#009E73", "#CC79A7", ORANGE, "#56B4E9", "black"
_MARKERS = "osD^vPX<"
_MOST_CELLS = 2000


def _legend(ax: Any, handles: list[Any], labels: list[str], **options: Any) -> None:
    # Labels are set afterwards because matplotlib hides those that start with an underscore.
    legend = ax.legend(handles, ["x"] * len(labels), frameon=False, **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)


def intervals(model: FittedNetwork, node: Label, *, level: float = 0.95, ax: Any = None) -> Any:
    """Plot every cell of a table with its posterior interval. Rows with no data are hollow."""
    graph = fit_of(model).joint.graph
    posterior, v = model.posterior(node), graph.position(node)
    width = len(posterior.states)
    if posterior.alpha.size > _MOST_CELLS:
        raise TooLargeError(f"The table of {shown(node)} has over {_MOST_CELLS:,} cells to plot.")
    mean, lower, upper = (
        a.reshape(-1, width) for a in (posterior.mean, *posterior.interval(level))
    )
    totals, rows = model.counts[node].reshape(-1, width).sum(1), np.arange(len(mean))
    names = [", ".join(map(str, graph.configuration(v, j))) for j in rows.tolist()]
    size = 6 + 0.07 * max(map(len, names)), 1.5 + len(rows) * (0.12 + 0.08 * width)
    ax, handles = axes(ax, size), []
    for x in range(width):
        y, colour = rows + 0.75 * ((x + 0.5) / width - 0.5), _COLOURS[x % len(_COLOURS)]
        style = {"marker": _MARKERS[x % len(_MARKERS)], "ms": 4.5, "ls": "", "color": colour}
        ax.hlines(y, lower[:, x], upper[:, x], color=colour, lw=1.3)
        handles += ax.plot(mean[totals > 0, x], y[totals > 0], clip_on=False, **style)
        ax.plot(mean[totals == 0, x], y[totals == 0], mfc="white", **style)
    for j in rows[1::2]:
        ax.axhspan(j - 0.5, j + 0.5, color="#f3f3f3", lw=0, zorder=0)
    labels = [f"{name}  (n = {cases(n)})".strip() for name, n in zip(names, totals, strict=True)]
    ax.set_yticks(rows, labels, fontsize=9, **AS_TYPED)
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=(-0.01, 1.01), ylim=(len(rows) - 0.5, -0.5))
    ax.set_xlabel(f"Posterior mean and {level * 100:g}% interval")
    ax.set_title(title_of(graph, v), fontsize=11, **AS_TYPED)
    _legend(ax, handles, list(map(str, posterior.states)), loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _row_of(model: FittedNetwork, node: Label, given: Mapping[Any, Label]) -> tuple[int, ...]:
    graph = graph_of(model)
    states = {graph.position(parent): state for parent, state in given.items()}
    parents = graph.parents[graph.position(node)]
    if set(states) != set(parents):
        raise StructureError(
            f"given must name a state for each parent of {shown(node)}, and nothing else: "
            f"[{listed(model.parents(node))}]."
        )
    return tuple(graph.code(u, states[u]) for u in parents)


def density(
    model: FittedNetwork,
    node: Label,
    state: Label,
    given: Mapping[Any, Label] | None = None,
    *,
    level: float = 0.95,
    ax: Any = None,
) -> Any:
    """Plot the prior and posterior density of P(node = state | given), with the interval shaded."""
    from scipy.stats import beta

    graph = fit_of(model).joint.graph
    posterior, given = model.posterior(node), given or {}
    row, x = _row_of(model, node, given), graph.code(graph.position(node), state)
    before, after = (
        (a[x], a.sum() - a[x])
        for a in ((posterior.alpha - model.counts[node])[row], posterior.alpha[row])
    )
    if min(after) == 0:
        raise BayesNetError(f"This cell of {shown(node)} is certain, so it has no density.")
    ends, shaded = (np.array(beta_interval(after[0], after[1], p)) for p in (0.9999, level))
    span = max(ends[1] - ends[0], 1e-9)
    limits = max(ends[0] - span, 0), min(ends[1] + span, 1)
    grid, ax = np.linspace(*limits, 1002)[1:-1], axes(ax, (5.5, 3.4))
    heights = beta.pdf(grid, *after)
    handles = ax.plot(grid, heights, color=BLUE, lw=2)
    inside = (grid >= shaded[0]) & (grid <= shaded[1])
    handles.append(ax.fill_between(grid, heights, where=inside, color=BLUE, alpha=0.2, lw=0))
    labels = ["Posterior: Beta({:.4g}, {:.4g})".format(*after), f"{level * 100:g}% interval"]
    if min(before) > 0:
        handles += ax.plot(grid, beta.pdf(grid, *before), color=GREY, ls="--")
        labels.append("Prior: Beta({:.3g}, {:.3g})".format(*before))
    conditions = ", ".join(f"{parent} = {value}" for parent, value in given.items())
    ax.set_xlabel(f"P({node} = {state}{conditions and ' | ' + conditions})", **AS_TYPED)
    ax.set(ylabel="Density", xlim=limits, ylim=(0, 1.35 * heights[5:-5].max()))
    _legend(ax, handles, labels, fontsize=9, loc="upper right")
    return ax


def trace(model: FittedNetwork, *, ax: Any = None) -> Any:
    """Plot the objective against the iterations of EM, or of a discriminative fit."""
    fit_of(model)
    report = model.report
    if not report.objective:
        raise BayesNetError("This model was fitted by plain counting, so it has no trace.")
    ax = axes(ax, (5.5, 3.2))
    ax.plot(report.objective, color=BLUE, marker="o" if report.iterations < 60 else "", ms=3.5)
    outcome = "Converged" if report.converged else "Not converged"
    ax.set(xlabel="Iteration", ylabel="Objective (nats)")
    ax.set_title(f"{outcome} after {report.iterations} iterations", fontsize=11)
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    ax.xaxis.get_major_locator().set_params(integer=True)
    return ax
