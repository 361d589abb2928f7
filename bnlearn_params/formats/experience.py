"""Experience: the number of cases behind each row of a table, as Netica and Hugin keep it."""

from collections.abc import Iterator, Mapping

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.errors import listed
from bnlearn_params.graph.graph import Graph
from bnlearn_params.learning.expert import Expert
from bnlearn_params.model.assembly import Joint, Statistics
from bnlearn_params.model.counts import SufficientStatistics
from bnlearn_params.model.estimators import FitConfig, stored_for_tables
from bnlearn_params.model.fitted import Fit, FittedNetwork, experience_of, fit_of
from bnlearn_params.model.network import Network, network_of
from bnlearn_params.model.report import FitHistory
from bnlearn_params.nodes.table.constraints import Between, bounded_cells


def with_experience(joint: Joint, cases: Mapping[int, Floats]) -> FittedNetwork:
    """Return a model whose counts are experience times table, so that `update` goes on from them.

    A row with no experience keeps its numbers until it has cases. A node with none is fixed.
    Negative experience turns learning off for its row, whose cells are then held by constraints.
    What the file has not filled in has no experience, and is learned under the default prior.
    """
    empty = {v: np.zeros(len(rows)) for v, rows in joint.unset.items() if joint.lacks_table(v)}
    cases = {**cases, **{v: rows for v, rows in empty.items() if joint.assembly.is_table(v)}}
    graph, assembly = joint.graph, joint.assembly
    counts, most = np.zeros(assembly.tables.size), 0.0
    constraints: list[Between] = []
    for v, rows in cases.items():
        table = assembly.table(joint.theta, v).reshape(len(rows), -1)
        counts[assembly.tables.part(v)] = (table * np.maximum(rows, 0)[:, None]).ravel()
        most = max(most, np.maximum(rows, 0).sum())
        constraints += _holding(graph, v, table, rows < 0)
    fixed = tuple(v for v in range(len(graph.nodes)) if v not in cases and v not in empty)
    names = listed(graph.nodes[v] for v in fixed if v not in graph.decisions)
    note = f"The file has no experience for {names}, which updates leave fixed."
    history = FitHistory(notes=(note,) if names else ())
    prior = Expert(network_of(joint), 0, per_row=True)
    config = FitConfig("bayes", prior, fixed=fixed, constraints=tuple(constraints))
    statistics = Statistics([counts, *assembly.nothing[1:]])
    no_gaps = np.zeros(len(graph.nodes), dtype=np.int64)
    sufficient = SufficientStatistics(statistics, no_gaps, round(most))
    stored = stored_for_tables(assembly, np.zeros_like(counts))
    return FittedNetwork(Fit(joint, config, sufficient, statistics, stored, history))


def _holding(graph: Graph, v: int, table: Floats, is_held: Flags) -> Iterator[Between]:
    """Yield the constraints that keep some rows of a table, whose axes are (row, state)."""
    for row in is_held.nonzero()[0].tolist():
        given = dict(zip(graph.parent_names(v), graph.configuration(v, row), strict=True))
        for state, p in zip(graph.states(v).labels, table[row].clip(max=1), strict=True):
            yield Between(graph.nodes[v], state, p, p, given)


def written_experience(network: Network, v: int) -> Floats | None:
    """Return the experience of each row of a learned table, with −1 where constraints hold it."""
    cases = experience_of(network, v)
    if cases is None:
        return None
    fit = fit_of(network)
    graph = fit.joint.graph
    is_held = np.zeros(graph.table_shape(v), dtype=np.bool_)
    for c in fit.config.constraints:
        if isinstance(c, Between) and c.low == c.high and graph.position(c.node) == v:
            rows, state = bounded_cells(graph, v, c)
            is_held[(*rows, state)] = True
    return np.where(is_held.all(axis=-1).ravel(), -1.0, cases)
