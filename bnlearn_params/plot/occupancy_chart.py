"""The chart of each state's probability over time, beside its observed share."""

from itertools import cycle

import pandas as pd
from numpy.typing import ArrayLike

from bnlearn_params.data.sequences import Sequences
from bnlearn_params.engines.sampling.variates import Seed
from bnlearn_params.graph.labels import Label
from bnlearn_params.inference.occupancy import verb
from bnlearn_params.model.absorbing import absorbing_states
from bnlearn_params.model.posterior import Model, posterior_of
from bnlearn_params.plot import style
from bnlearn_params.plot.style import AS_TYPED, COLOURS, GREY, Artist, Axes

_DASHES = "-", "--", "-.", ":"


def occupancy(
    model: Model,
    data: Sequences,
    node: Label,
    *,
    by: Label = None,
    steps: int | None = None,
    level: float = 0.95,
    state: Label = None,
    weights: Label | ArrayLike = None,
    unknown: str = "error",
    seed: Seed = 0,
    ax: "Axes | None" = None,
) -> Axes:
    """Plot each state's probability over time, with a band, beside its observed share.

    The model's curve is the mean forecast from the subjects' first rows. The observed one is a thin
    staircase, which for an absorbing state is Kaplan–Meier's. `bnlearn_params.occupancy` gives the
    numbers, and says how they are found.

    Parameters
    ----------
    model : Network or PosteriorDraws
        A model over time. A fit, or draws, also give the band.
    data : Sequences
        The subjects' rows.
    node : label
        A discrete node.
    by : label, optional
        A discrete node to group the subjects by, according to its state in their first row.
    steps : int, optional
        The number of steps, which are 0 to `steps` − 1. By default, those of the longest sequence.
    level : float, default 0.95
        The level of the band, which is pointwise and not simultaneous.
    state : label, optional
        The only state to draw, such as being alive for a survival curve. By default all are drawn,
        but of two states only the absorbing one, or else the second.
    weights : column name, array or Survey, optional
        The weight of each subject. Of a `Survey`, only the weights are used.
    unknown : {"error", "gap"}, default "error"
        What to do with a label that is not one of its node's states. "gap" treats it as missing.
    seed : int, Generator or None, default 0
        Seeds the draws and the paths.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    The survival of four patients, of whom two die and one is lost:

    >>> import bnlearn_params as bp
    >>> rows = {"id": [*"aabbcccddd"], "dead": [0, 1, 0, 0, 0, 0, 1, 0, 0, 0]}
    >>> visits, death = bp.Sequences(rows, id="id"), bp.constraints.Absorbing("dead", 1)
    >>> model = bp.fit("[dead|dead(t-1)]", visits, constraints=[death])
    >>> ax = bp.plot.occupancy(model, visits, "dead", state=0)
    >>> ax.lines[1].get_ydata()
    array([1.   , 0.75 , 0.375])
    """
    states = _drawn_states(model, node, state)
    frame = verb.occupancy(
        model,
        data,
        node,
        by=by,
        steps=steps,
        level=level,
        weights=weights,
        unknown=unknown,
        seed=seed,
    )
    groups = {"": frame}
    if by is not None:
        name, labels = frame.index.names[0], frame.index.unique(0)
        groups = {f"{name}={label}": frame.xs(label, level=0) for label in labels}
    ax = style.axes(ax, (7.5, 3.8))
    entries: list[tuple[Artist, str]] = []
    # Colour tells the states apart, and dashes the groups. With one state, colour is for groups.
    for g, (group, own) in enumerate(groups.items()):
        for label, colour in zip(states, cycle(COLOURS)):
            curve = own.xs(label, level=1)
            if len(states) == 1:
                entries.append((_draw(ax, curve, COLOURS[g % len(COLOURS)], "-"), group or "model"))
            else:
                line = _draw(ax, curve, colour, _DASHES[g % len(_DASHES)])
                entries.append((line, f"{label}, {group}" if group else str(label)))
    if frame["observed"].notna().any():
        entries.append((ax.plot([], [], color=GREY, lw=0.9)[0], "observed"))
    if sort := frame.attrs.get("interval"):
        band = ax.fill_between([], [], color=GREY, alpha=0.15, lw=0)
        entries.append((band, f"{level * 100:g}% {sort} band"))
    ax.set(ylim=(-0.02, 1.02), xlabel="Steps since the first row")
    ax.locator_params(axis="x", integer=True)
    ax.set_ylabel(f"P({node} = {states[0]})" if len(states) == 1 else f"P({node})", **AS_TYPED)
    handles, texts = zip(*entries, strict=True)
    style.legend(ax, handles, texts, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _drawn_states(model: Model, node: Label, state: Label) -> list[Label]:
    joint = posterior_of(model).mean
    v = joint.graph.position(node)
    labels = joint.graph.states(v).labels
    if state is not None:
        return [labels[joint.graph.code(v, state)]]
    # Of two states, one's curve would only mirror the other's.
    return [labels[max(absorbing_states(joint, v), default=1)]] if len(labels) == 2 else [*labels]


def _draw(ax: Axes, curve: pd.DataFrame, colour: str, dashes: str) -> Artist:
    """Draw one state of one group, and return the model's line."""
    steps = curve.index.to_numpy()
    ax.fill_between(steps, curve["lower"], curve["upper"], color=colour, alpha=0.15, lw=0)
    [line] = ax.plot(steps, curve["probability"].to_numpy(), color=colour, ls=dashes, lw=2)
    # With few steps, a dot marks where a stair is to be compared with the model.
    marker = "o" if len(steps) < style.MOST_MARKERS else ""
    stairs: style.Options = {"drawstyle": "steps-post", "lw": 0.9, "marker": marker, "ms": 3}
    ax.plot(steps, curve["observed"].to_numpy(), color=colour, ls=dashes, **stairs)
    return line
