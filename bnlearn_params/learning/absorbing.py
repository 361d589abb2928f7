"""Absorbing states: the constraint, and what it becomes for a table and for a logistic node.

A table gets structural zeros, once the states of its family are known. No logistic curve reaches
0 or 1, so such a node gets a kind whose regression holds only for the subjects still at risk.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnlearn_params.errors import StructureError, shown
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label, plain
from bnlearn_params.model.absorbing import can_absorb, own_last_step
from bnlearn_params.model.estimators import FitConfig
from bnlearn_params.nodes.logistic.kind import Logistic


@dataclass(frozen=True)
class Absorbing:
    """Once in this state, the node stays there, as after a death.

    Data usually has no rows after such an event, so without this constraint the prior would decide
    what follows it.

    A logistic node becomes a discrete-time hazard model. Its regression is fitted only to the steps
    at risk, and has no coefficient for having been in this state. The regression for a sequence's
    first step uses the default prior even with ``method="mle"``, because sequences seldom start in
    this state.

    A sequence that does leave the state gives a warning. Its missing values are not filled in, so
    it informs a node only in the steps where that node and all its parents are observed.

    Parameters
    ----------
    node : label
        A table or a logistic node that has its own value at the previous step as a parent.
    state : label
        One of its states. A node may have several, as for competing risks.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> visits = {"id": [1, 1, 1, 2, 2], "dead": ["no", "no", "yes", "no", "no"]}
    >>> death = bp.constraints.Absorbing("dead", "yes")
    >>> data = bp.Sequences(visits, id="id")
    >>> model = bp.fit("[dead|dead(t-1)]", data, method="mle", constraints=[death])
    >>> model.cpt("dead").values.round(2).tolist()
    [[0.67, 0.33], [0.0, 1.0]]
    """

    node: Label
    state: Label

    def __repr__(self) -> str:
        return f"Absorbing({self.node!r}, {self.state!r})"


def read_absorbing(
    graph: Graph, constraints: Sequence[Absorbing]
) -> tuple[Graph, tuple[tuple[int, Label], ...]]:
    """Return the graph with its logistic nodes' new kinds, and each table with its state."""
    of_tables = []
    for constraint in constraints:
        for v in graph.tied_with(graph.position(constraint.node)):
            kind, last = graph.kinds[v], own_last_step(graph, v)
            if not can_absorb(kind):
                raise StructureError(
                    f"{constraint} needs a table or a logistic node, and {graph.name(v)} is {kind}."
                )
            if last is None:
                raise StructureError(
                    f"{constraint} needs {graph.name(v)} to have its own last step as a parent. "
                    f"Add the edge from {shown(f'{graph.nodes[v]}(t-1)')}."
                )
            if isinstance(kind, Logistic):
                states = dict.fromkeys([*(kind.absorbing or ())[1:], plain(constraint.state)])
                graph = copy.copy(graph)
                graph.kinds = list(graph.kinds)
                graph.kinds[v] = replace(kind, absorbing=(graph.nodes[last], *states))
            else:
                of_tables.append((v, constraint.state))
    return graph, tuple(of_tables)


def with_absorbing_zeros(graph: Graph, config: FitConfig) -> FitConfig:
    """Turn the tables' `absorbing` states into `impossible` places. All states are known."""
    if not config.absorbing:
        return config
    impossible = {v: set(places) for v, places in config.impossible}
    for v, state in config.absorbing:
        code, last = graph.code(v, state), own_last_step(graph, v)
        assert last is not None
        cells = np.indices(graph.shape([*graph.parents[v], v]), sparse=True)
        was_there, is_there = cells[graph.parents[v].index(last)] == code, cells[-1] == code
        is_zero = np.zeros(np.broadcast(*cells).shape, np.bool_)
        is_zero.flat[list(impossible.get(v, ()))] = True
        is_zero |= was_there & ~is_there
        if is_zero.all(axis=-1).any():
            raise StructureError(
                f"{graph.name(v)} is to stay in {shown(state)}, which its Zeros hold impossible."
            )
        impossible[v] = set(np.flatnonzero(is_zero).tolist())
    places = tuple((v, tuple(sorted(own))) for v, own in sorted(impossible.items()) if own)
    return replace(config, impossible=places, absorbing=())
