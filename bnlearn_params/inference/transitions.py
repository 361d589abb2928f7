"""`transition_table`: where a Markov chain is after some steps, given where it is now."""

import math

import numpy as np
import pandas as pd

from bnlearn_params import settings
from bnlearn_params.arrays import Floats, normalised
from bnlearn_params.engines.sampling.variates import Seed
from bnlearn_params.errors import (
    BayesNetError,
    StructureError,
    TooLargeError,
    advice,
    listed,
    shown,
    tail_probability,
    whole_number,
)
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.inference.conditionals import conditional
from bnlearn_params.inference.evidence import finite_number, on_scale
from bnlearn_params.inference.intervals import labelled, parameter_draws, reaching
from bnlearn_params.model.assembly import Assembly
from bnlearn_params.model.network import ByNode
from bnlearn_params.model.posterior import Model, posterior_of

_DRAWS = 2000


def transition_table(
    model: Model,
    node: Label,
    steps: int = 1,
    *,
    given: ByNode | None = None,
    level: float = 0.95,
    seed: Seed = 0,
) -> pd.DataFrame:
    """Return P(node after some steps | node now), with intervals.

    It is the one-step transition matrix to the power `steps`, under each draw of the parameters.
    The power is found by repeated squaring, so any span is quick.

    The node's other parents are held at one value throughout. If they are static, such as sex, the
    result is a forecast for subjects with those values. If one changes over time, such as a
    treatment, the result is what would happen if it were kept at that value. It is then not a
    forecast for the subjects who have that value now. For such a forecast, call `credible_interval`
    with the target (node, t).

    Parameters
    ----------
    model : Network or PosteriorDraws
        A model over time. A fit, or draws, also give intervals, which for MLE are confidence
        intervals.
    node : label
        A discrete node that has its own value at the previous step as a parent.
    steps : int, default 1
        The span, in time steps.
    given : mapping, optional
        {parent: state or number}, the values at which to hold other parents. Every continuous
        parent needs one. A parent at the previous step may be named without its "(t-1)".
    level : float, default 0.95
        The probability of the central interval.
    seed : int, Generator or None, default 0
        Seeds the draws, where a fit has to make some.

    Returns
    -------
    DataFrame
        The index has a level for each discrete parent that is not `given`, and then `from` and
        `to`. The `probability` is that of the model's own parameters, or the mean over stored
        draws. Its `std`, `lower` and `upper` are as for `credible_interval`, and NaN for a plain
        network.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> structure = bp.Structure("[rain|rain(t-1)]", states={"rain": ["no", "yes"]})
    >>> moves = {"rain": [[0.8, 0.2], [0.4, 0.6]]}
    >>> model = bp.Network(structure, moves, initial={"rain": [0.5, 0.5]})
    >>> bp.transition_table(model, "rain", 2)["probability"].unstack()
    to      no   yes
    from
    no    0.72  0.28
    yes   0.56  0.44
    """
    tail_probability(level)  # so that a wrong level is refused before any work
    steps, posterior = whole_number("steps", steps, 0), posterior_of(model)
    v = posterior.graph.position(node)
    chain = _Chain(posterior.mean.assembly, v, given)
    columns = np.full((4, chain.size), np.nan)
    own = chain.after(steps, posterior.thetas)
    columns[0] = own.mean(0)
    if posterior.has_uncertainty:
        draws = parameter_draws(posterior, seed, _DRAWS)
        drawn = own if draws is posterior.thetas else chain.after(steps, draws)
        columns[1], columns[2:] = drawn.std(0), posterior.bounds(draws, drawn, level).clip(0, 1)
        if posterior.interval_name == "confidence":
            columns[2:] = reaching(columns[2:], columns[0])
    posterior.warn_if_poor([v])
    frame = pd.DataFrame(columns.T, chain.index(), ["probability", "std", "lower", "upper"])
    return labelled(frame, posterior)


class _Chain:
    """Node v's transition matrices: one for each configuration of the `free` parents.

    `points` holds the parents' values for each row of each matrix.
    """

    def __init__(self, assembly: Assembly, v: int, given: ByNode | None) -> None:
        self.assembly, self.v, graph = assembly, v, assembly.graph
        others = _other_parents(graph, v)
        held = _held(graph, v, others, given)
        self.free = [u for u in others if u not in held]
        shape = graph.shape([*self.free, v])
        self.rows, self.size = math.prod(shape), math.prod(shape) * graph.cards[v]
        self._check_size(self.size, settings.table_cells, "table_cells")
        self.points = {u: np.full(self.rows, value) for u, value in held.items()}
        self.points |= zip([*self.free, v], np.indices(shape).reshape(len(shape), -1), strict=True)

    def _check_size(self, cells: int, limit: int, setting: str) -> None:
        if cells > limit:
            raise TooLargeError(
                f"The transitions of {self.assembly.graph.name(self.v)} would take {cells:,} "
                f"numbers, past the limit of {limit:,}. Give a value to more of its parents, or "
                f"raise bnlearn_params.settings.{setting}."
            )

    def after(self, steps: int, thetas: Floats) -> Floats:
        """Return the matrices' powers under each θ, with the axes (draw, cell)."""
        self._check_size(len(thetas) * self.size, settings.tree_cells, "tree_cells")
        rows = [conditional(self.assembly, x, self.v, self.points, self.rows) for x in thetas]
        states = self.assembly.graph.cards[self.v]
        return _power(np.reshape(rows, (-1, states, states)), steps).reshape(len(thetas), -1)

    def index(self) -> pd.MultiIndex:
        graph = self.assembly.graph
        names = [*(graph.nodes[u] for u in self.free), "from", "to"]
        return graph.product_index([*self.free, self.v, self.v]).set_names(names)


def _power(matrices: Floats, steps: int) -> Floats:
    """Raise stochastic matrices to a power, by repeated squaring.

    Each squaring would double the rounding error of a row's sum, so the rows are rescaled.
    """
    result: Floats = np.broadcast_to(np.eye(matrices.shape[-1]), matrices.shape)
    for bit in f"{steps:b}":
        result = normalised(result @ result @ matrices if bit == "1" else result @ result)
    return result


def _other_parents(graph: Graph, v: int) -> list[int]:
    """Return the user's nodes that v reads in either step, but for v, which it must read."""
    if v in graph.continuous:
        raise StructureError(f"{graph.name(v)} is continuous, so it has no transition table.")
    sources = dict.fromkeys(graph.sources[u] for u in graph.parents[v])
    if v not in sources:
        raise StructureError(
            f"{graph.name(v)} does not have its own last step as a parent, so it has no transition "
            "table."
        )
    return [u for u in sources if u != v]


def _held(graph: Graph, v: int, others: list[int], given: ByNode | None) -> dict[int, float]:
    """Return the code, or the number on the engines' scale, of each parent that is `given`."""
    if given is not None and not hasattr(given, "items"):
        raise BayesNetError(f"given maps parents to states or numbers, not {shown(given)}.")
    held: dict[int, float] = {}
    for name, value in () if given is None else given.items():
        u = graph.sources[graph.position(name)]
        if u not in others:
            rest = (
                f"those are {listed(graph.nodes[x] for x in others)}" if others else "it has none"
            )
            raise StructureError(f"{shown(name)} is no other parent of {graph.name(v)}; {rest}.")
        if u in held:
            raise BayesNetError(f"{graph.name(u)} is given twice. It has one value in all steps.")
        if u in graph.continuous:
            held[u] = on_scale(graph, u, finite_number(graph, u, value), "the given values")
        else:
            held[u] = graph.code(u, value)
    if lacking := [graph.nodes[u] for u in others if u in graph.continuous and u not in held]:
        example = advice(f"given={{{shown(lacking[0])}: ...}}", f"{lacking[0]}=NUMBER")
        raise StructureError(
            f"The transitions of {graph.name(v)} depend on the continuous {listed(lacking)}. "
            f"Give each a number, as in {example}."
        )
    return held
