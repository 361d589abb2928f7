"""Setting nodes by hand: to a state, to a number, or by a lottery."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import BayesNetError, nonnegative_number, shown
from bnlearn_params.graph.graph import Graph, require_no_time
from bnlearn_params.graph.kind import Table
from bnlearn_params.graph.ties import with_ties
from bnlearn_params.inference.evidence import finite_number, on_scale
from bnlearn_params.inference.set_numbers import negligible_sd
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.mutilation import mutilated
from bnlearn_params.model.network import ByNode
from bnlearn_params.model.posterior import Model, posterior_of
from bnlearn_params.nodes.gaussian.kind import Gaussian

_SUM_TOLERANCE = 1e-6


def is_lottery(setting: object) -> bool:
    return isinstance(setting, Mapping | pd.Series)


def read_setting(graph: Graph, v: int, setting: Any) -> Floats:
    """Return the probability of each of node v's states, or its number on the engines' scale."""
    if v in graph.continuous:
        return np.array([on_scale(graph, v, finite_number(graph, v, setting), "the setting")])
    shares = np.zeros(graph.cards[v])
    for state, share in setting.items() if is_lottery(setting) else [(setting, 1)]:
        name = f"The probability of {graph.name(v)}={shown(state)}"
        shares[graph.code(v, state)] += nonnegative_number(name, share)
    if abs(shares.sum() - 1) > _SUM_TOLERANCE:
        raise BayesNetError(
            f"The lottery for {graph.name(v)} must have probabilities that sum to 1, not to "
            f"{shares.sum():g}."
        )
    return np.asarray(shares / shares.sum())


def _cut(joint: Joint, values: Mapping[int, object]) -> tuple[Graph, dict[int, Floats]]:
    """Return the graph with some nodes cut from their parents, and the parameters that set them.

    Whatever its kind was, such a node becomes a plain table or Gaussian. So it has parameters of
    its own, and any node that shared its old ones keeps them.
    """
    graph = joint.graph
    require_no_time(graph)
    names = {graph.nodes[v] for v in values}
    cut = Graph(graph.nodes, (edge for edge in graph.edges if edge[1] not in names))
    cut.declared, cut.kinds = graph.declared, list(graph.kinds)
    entries = {v: read_setting(graph, v, value) for v, value in values.items()}
    for v in values:
        if v in graph.continuous:
            kind = graph.kinds[v]
            cut.kinds[v] = replace(kind, terms=None) if isinstance(kind, Gaussian) else Gaussian()
            entries[v] = np.append(entries[v], negligible_sd(joint, v))
        else:
            cut.kinds[v] = Table()
    cut.inherit(graph)
    return with_ties(cut, (set(group).difference(values) for group in graph.ties)), entries


def do(network: Model, values: ByNode) -> Any:
    """Return the model after an intervention: some nodes are cut from their parents, and set.

    Unlike evidence, setting a node says nothing about its causes.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model, which does not change.
    values : mapping
        {node: state}, or {node: number} for a continuous node. {node: {state: probability}} assigns
        the state at random with those probabilities, as a randomised trial does.

    Returns
    -------
    Network, FittedNetwork or PosteriorDraws
        A model of the same type. The nodes that were not set keep their posterior, if they had one,
        so intervals can still be asked for.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> asia = bp.example("asia")
    >>> bp.query(asia, "smoke", {"lung": "yes"}).round(3).to_dict()
    {'yes': 0.909, 'no': 0.091}
    >>> bp.query(bp.do(asia, {"lung": "yes"}), "smoke").round(3).to_dict()
    {'yes': 0.5, 'no': 0.5}
    """
    if not isinstance(values, Mapping):
        raise BayesNetError(f"do takes {{node: state}}, not {shown(values)}.")
    posterior = posterior_of(network)
    by_position = {posterior.graph.position(node): value for node, value in values.items()}
    return mutilated(posterior, *_cut(posterior.mean, by_position))
