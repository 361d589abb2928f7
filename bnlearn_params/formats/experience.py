"""Experience: the number of cases behind each row of a table, as Netica and Hugin keep it."""

from collections.abc import Mapping

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import listed
from bnlearn_params.learning.expert import Expert
from bnlearn_params.model.assembly import Joint, Statistics
from bnlearn_params.model.counts import Tally
from bnlearn_params.model.estimators import Recipe
from bnlearn_params.model.fitted import Fit, FittedNetwork, stored_for_tables
from bnlearn_params.model.network import network_of
from bnlearn_params.model.report import Course


def with_experience(joint: Joint, cases: Mapping[int, Floats]) -> FittedNetwork:
    """Return a model whose counts are experience times table, so that `update` goes on from them.

    A row with no experience keeps its numbers until it has cases. A node with none is fixed.
    """
    graph, assembly = joint.graph, joint.assembly
    counts, most = np.zeros(assembly.tables.size), 0.0
    for v, rows in cases.items():
        table = assembly.table(joint.theta, v).reshape(len(rows), -1)
        counts[assembly.tables.part(v)] = (table * rows[:, None]).ravel()
        most = max(most, rows.sum())
    fixed = tuple(v for v in range(len(graph.nodes)) if v not in cases)
    notes = (
        f"The file has no experience for {listed(graph.nodes[v] for v in fixed)}, which updates "
        "leave fixed.",
    )
    recipe = Recipe("bayes", Expert(network_of(joint), 0, per_row=True), fixed=fixed)
    statistics = Statistics([counts, *assembly.nothing[1:]])
    tally = Tally(statistics, np.zeros(len(graph.nodes), dtype=np.int64), round(most))
    stored = stored_for_tables(assembly, 0 * counts)
    return FittedNetwork(
        Fit(joint, recipe, tally, statistics, stored, Course(notes=notes * bool(fixed)))
    )
