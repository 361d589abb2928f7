"""One prior for a table that several nodes share, from a prior that speaks of each node."""

from collections.abc import Sequence

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.graph.ties import sharing_error, untied
from bnlearn_params.graph.time import First
from bnlearn_params.nodes.imagined import NetworkPrior
from bnlearn_params.nodes.table.layout import TableLayout
from bnlearn_params.nodes.table.priors import PseudoCounts, TablePrior


def tied_prior(prior: TablePrior, layout: TableLayout) -> tuple[Floats, Floats | None]:
    """Return the `pseudo_counts` and the `empty_rows` of a prior that is not learned.

    A shared table takes the mean of what the prior gives its nodes, so the prior counts once. An
    expert's α may differ between them, as their parents' margins do, but the expert's tables must
    agree. Given pseudo-counts must agree too, and need only be given for one of the nodes.
    """
    graph = layout.graph
    groups = [_nodes_heard(prior, layout, v) for v in layout.nodes]
    apart = TableLayout(untied(graph), sorted(v for group in groups for v in group))
    alpha, rows = prior.pseudo_counts(apart, np.zeros(apart.size)), prior.empty_rows(apart)
    for first, *others in groups:
        opinion = alpha if rows is None else rows
        for v in others:
            if not np.allclose(apart.table(opinion, v), apart.table(opinion, first), rtol=1e-6):
                raise sharing_error(graph, first, v, f"numbers in their prior, {prior!r}")

    def means(flat: Floats) -> Floats:
        tables = (np.mean([apart.table(flat, v) for v in group], axis=0) for group in groups)
        return np.concatenate(list(tables), axis=None)

    return means(alpha), None if rows is None else means(rows)


def _nodes_heard(prior: TablePrior, layout: TableLayout, v: int) -> Sequence[int]:
    """Return the nodes of v's table that the prior speaks of."""
    graph, group = layout.graph, layout.graph.tied_with(v)
    if isinstance(prior, NetworkPrior):
        return [u for u in group if not prior.is_silent_on(graph, u)] or group
    if len(group) == 1 or not isinstance(prior, PseudoCounts):
        return group
    named = set(map(graph.position, [*prior.tables, *map(First, prior.initial or ())]))
    return [u for u in group if not named.isdisjoint([u, graph.sources[u]])] or group
