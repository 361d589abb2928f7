"""`occupancy`: each state's probability over time, beside its observed share."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnlearn_params.arrays import Codes, Flags, Floats, Ints, summed_by
from bnlearn_params.data.intake import scored_blocks
from bnlearn_params.data.rows import Rows
from bnlearn_params.data.sequences import Sequences
from bnlearn_params.engines.sampling.variates import Seed, generator, stream_seed
from bnlearn_params.engines.sequences.two_slice import is_first_step, steps_since_entry
from bnlearn_params.errors import (
    DataError,
    StructureError,
    shown,
    tail_probability,
    warn,
    whole_number,
)
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.inference.averaging import (
    cases_per_weight,
    warn_if_weights_are_left_out,
    without_design,
)
from bnlearn_params.inference.intervals import labelled, parameter_draws, reaching
from bnlearn_params.inference.occupancy.cohort import Cohort
from bnlearn_params.inference.occupancy.observed import followed_states, observed_occupancy
from bnlearn_params.inference.occupancy.recursion import Recursion, is_small_chain
from bnlearn_params.inference.occupancy.simulation import Simulation
from bnlearn_params.inference.sampling import check_memory
from bnlearn_params.model.absorbing import absorbing_states
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.draws import thinned
from bnlearn_params.model.posterior import Model, ParameterPosterior, posterior_of

_EXACT_DRAWS, _SIMULATED_DRAWS = 500, 300


def occupancy(
    model: Model,
    data: Sequences,
    node: Label,
    *,
    by: Label = None,
    steps: int | None = None,
    level: float = 0.95,
    weights: Label | ArrayLike = None,
    unknown: str = "error",
    seed: Seed = 0,
) -> pd.DataFrame:
    """Return the predicted and the observed share of a cohort in each state, at each time step.

    These are the state occupation probabilities of a multi-state model. For a node that is alive or
    dead, they are the model's survival curve beside the Kaplan–Meier curve. Steps count from each
    subject's first row.

    The model's curve is the average of the subjects' forecasts. Each forecast uses only the
    subject's first row and static nodes. The curve is exact if the node and the changing nodes that
    it depends on are discrete, with at most 64 joint states, and the static nodes do not take too
    many distinct values. Otherwise it is simulated, from at least 40,000 paths for each group. The
    band is then simulated from fewer paths.

    The observed share of an absorbing state is one minus the Kaplan–Meier survival or, with several
    such states, the Aalen–Johansen estimate. The surviving share is split among the other states in
    the proportions seen among the subjects still under follow-up. Between visits a subject counts
    in the state last seen, so a death is dated by the row that records it. The model allows that it
    came earlier, so with sparse visits the observed curves lag behind the model's.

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
    weights : column name, array or Survey, optional
        The weight of each subject. Of a `Survey`, only the weights are used.
    unknown : {"error", "gap"}, default "error"
        What to do with a label that is not one of its node's states. "gap" treats it as missing.
    seed : int, Generator or None, default 0
        Seeds the draws and the paths.

    Returns
    -------
    DataFrame
        One row for each group (if `by` is given), `step` and state, with these columns:

        - `probability` is the model's curve.
        - `lower` and `upper` bound it, given the uncertainty of the parameters. They are NaN for a
          network that was not fitted. Otherwise `attrs["interval"]` is "credible" or "confidence".
        - `observed` is the share in the data. It is NaN once nobody is under follow-up.
        - `at_risk` is the number, or total weight, of the subjects who are followed up to that step
          and were not absorbed before it. A survey's weights are scaled to its effective size.

    Examples
    --------
    Of four patients, one dies in step 1. One is then lost, and one of the other two dies:

    >>> import bnlearn_params as bp
    >>> rows = {"id": [*"aabbcccddd"], "dead": [0, 1, 0, 0, 0, 0, 1, 0, 0, 0]}
    >>> visits, death = bp.Sequences(rows, id="id"), bp.constraints.Absorbing("dead", 1)
    >>> model = bp.fit("[dead|dead(t-1)]", visits, method="mle", constraints=[death])
    >>> curve = bp.occupancy(model, visits, "dead").xs(1, level="dead")
    >>> curve["probability"].round(3).tolist(), curve["observed"].tolist()
    ([0.0, 0.333, 0.556], [0.0, 0.25, 0.625])
    """
    tail_probability(level)  # so that a wrong level is refused before any work
    posterior = posterior_of(model)
    graph = posterior.graph
    if not graph.is_dynamic:
        raise StructureError("Occupancy needs a network with edges across time.")
    v, u = _discrete(graph, node), None if by is None else _discrete(graph, by)
    warn_if_weights_are_left_out(posterior, weights)
    [(rows, _)] = scored_blocks(graph, data, unknown, weights=without_design(weights))
    rows = rows.with_every_step()
    codes, group_of = _groups(graph, rows, u)
    steps = steps_since_entry(rows).max() + 1 if steps is None else whole_number("steps", steps, 1)
    size = len(codes) * int(steps) * graph.cards[v] * _EXACT_DRAWS * 24
    check_memory(size, f"The curves of {graph.name(v)} over {steps:,} steps", "Take fewer steps.")

    expected = _expected(posterior, v, _cohort(rows, group_of), steps, level=level, seed=seed)
    observed = _observed(posterior.mean, v, rows, group_of, steps)
    observed[1] *= cases_per_weight(weights, rows.row_weights()[is_first_step(rows)])
    posterior.warn_if_poor([v])
    _warn_if_only_survivors_are_seen(posterior.mean, v, rows)
    levels = [pd.RangeIndex(steps, name="step"), graph.pandas_index(v)]
    if u is not None:
        levels.insert(0, graph.pandas_index(u)[codes].rename(_group_name(graph, u, v)))
    names = ["probability", "lower", "upper", "observed", "at_risk"]
    frame = pd.DataFrame(
        np.vstack([expected, observed]).T, pd.MultiIndex.from_product(levels), names
    )
    return labelled(frame, posterior)


def _discrete(graph: Graph, node: Label) -> int:
    v = graph.position(node)
    if v >= graph.width:
        raise StructureError(f"Name the node {graph.name(graph.sources[v])}, not {shown(node)}.")
    graph.states(v)  # which refuses a continuous node
    return v


def _group_name(graph: Graph, u: int, v: int) -> Label:
    """The levels of an index need different names."""
    return f"first {graph.nodes[u]}" if u == v else graph.nodes[u]


def _groups(graph: Graph, rows: Rows, u: int | None) -> tuple[Ints, Ints]:
    """Return the codes of node u that make a group, and each subject's group, or −1 for none."""
    firsts = np.flatnonzero(is_first_step(rows))
    own = np.zeros(len(firsts), np.int64) if u is None else rows.column(u, firsts)
    counts: Flags = (own >= 0) & (rows.row_weights()[firsts] > 0)
    if u is not None and (lacking := np.count_nonzero(own < 0)):
        fault = f"{lacking:,} of {len(own):,} subjects have no {graph.name(u)} in their first row"
        if lacking == len(own):
            raise DataError(f"{fault}, so it makes no groups.")
        warn(f"{fault}, so they are in no group. Without by=, the curves include them.")
    if not counts.any():
        raise DataError("The data has no subject with a weight above zero.")
    codes = np.unique(own[counts]).astype(np.int64)
    return codes, np.where(counts, codes.searchsorted(own), -1)


def _cohort(rows: Rows, group_of: Ints) -> Cohort:
    entry = rows.take(np.flatnonzero(is_first_step(rows))[group_of >= 0])
    groups, weights = group_of[group_of >= 0], entry.row_weights()
    return Cohort(
        replace(entry, is_first=None, places=None, weights=None),
        [np.flatnonzero(groups == group) for group in range(groups.max() + 1)],
        weights / summed_by(groups, weights)[groups],
    )


def _expected(
    posterior: ParameterPosterior, v: int, cohort: Cohort, steps: int, *, level: float, seed: Seed
) -> Floats:
    """Return the model's curves and their lower and upper bounds, each as one flat row."""
    mean, random = posterior.mean, generator(seed)
    engine: Recursion | Simulation
    if is_small_chain(mean.graph, v, cohort):
        engine, count = Recursion(mean, v, cohort, steps), _EXACT_DRAWS
        central = engine.curves(mean.theta).ravel()
    else:
        stream, count = stream_seed(random), _SIMULATED_DRAWS
        engine = Simulation(mean, v, cohort, steps, seed=stream, is_precise=False)
        precise = Simulation(mean, v, cohort, steps, seed=stream, is_precise=True)
        central = precise.curves(mean.theta).ravel()
    if not posterior.has_uncertainty:
        return np.vstack([central, np.full((2, len(central)), np.nan)])
    draws = thinned(parameter_draws(posterior, random, count), count)
    # The error that all draws' paths share is taken out, as with a control variate.
    drawn = np.array([engine.curves(theta).ravel() for theta in draws])
    drawn += central - engine.curves(mean.theta).ravel()
    if len(posterior.thetas) > 1:
        central = drawn.mean(0).clip(0, 1)
    bounds = posterior.bounds(draws, drawn, level).clip(0, 1)
    return np.vstack([central, reaching(bounds, central)])


def _observed(joint: Joint, v: int, rows: Rows, group_of: Ints, steps: int) -> Floats:
    """Return the observed shares and the numbers at risk, each as one flat row."""
    absorbing, card = absorbing_states(joint, v), joint.graph.cards[v]
    is_first = is_first_step(rows)
    states, is_at_risk = followed_states(rows.column(v), is_first, absorbing)
    _warn_if_absorbing_states_are_left(joint, v, rows, states, is_at_risk)
    step_of, weights, by_group = steps_since_entry(rows), rows.row_weights(), []
    groups = np.where(is_at_risk & (step_of < steps), group_of[is_first.cumsum() - 1], -1)
    for group in range(group_of.max() + 1):
        own = groups == group
        shares, at_risk = observed_occupancy(
            step_of[own], states[own], weights[own], (steps, card), absorbing
        )
        by_group.append([shares.ravel(), at_risk.repeat(card)])
    return np.concatenate(by_group, axis=1)


def _warn_if_absorbing_states_are_left(
    joint: Joint, v: int, rows: Rows, states: Codes, is_at_risk: Flags
) -> None:
    """Past a subject's last step at risk, any change of state contradicts the model."""
    last_at_risk = np.maximum.accumulate(np.where(is_at_risk, np.arange(len(rows)), 0))
    codes = rows.column(v)
    if count := int(np.count_nonzero((codes >= 0) & (codes != states[last_at_risk]))):
        warn(
            f"In {count:,} rows, {joint.graph.name(v)} has left a state that the model holds "
            "absorbing. The observed curves ignore those rows. Correct the data, or fit without "
            "Absorbing."
        )


def _warn_if_only_survivors_are_seen(joint: Joint, v: int, rows: Rows) -> None:
    """Warn if sequences end at another node's absorbing state, past which the model goes on.

    If node v has such a state too, both of its curves are of the risk with the other cause removed.
    """
    graph, is_last = joint.graph, np.roll(is_first_step(rows), -1)
    if absorbing_states(joint, v) or (rows.columns[v] < 0).all():
        return
    for u in sorted(set(range(graph.width)) - graph.continuous - graph.static):
        is_absorbed = np.isin(rows.column(u), absorbing_states(joint, u))
        if is_absorbed.any() and is_last[is_absorbed].all():
            warn(
                f"The observed shares of {graph.name(v)} are among those whose rows have not ended "
                f"by {graph.name(u)}, while the model's curve goes on for everybody. To compare "
                f"the two, make that end an absorbing state of {graph.name(v)}."
            )
            return
