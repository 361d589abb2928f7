"""The two models that are compared, and what is found for the rows of one node."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.learning.expert import Expert
from bnlearn_params.learning.population import Population
from bnlearn_params.model.posterior import ParameterPosterior

DRAWS = 200
"""So many draws of θ give an sd to within 5%."""


class RowChanges(NamedTuple):
    """One node's part of the result. Arrays have a row for each of `given`.

    `old` and `new` have a column for each of the `quantities`, such as the states' probabilities,
    and `chosen` says which of them a row shows. `p_values` are NaN where there was no test.
    """

    given: list[str]
    cases: Floats
    distances: Floats
    quantities: list[Label]
    old: Floats
    new: Floats
    chosen: Ints
    p_values: Floats


@dataclass(frozen=True)
class Pair:
    """The old model and the new. Nodes have the numbers of the new one's graph."""

    old: ParameterPosterior
    new: ParameterPosterior

    @cached_property
    def alignment(self) -> Alignment:
        """The two may read a number on different scales, so parents need only be the same nodes."""
        old, new = self.old.graph, self.new.graph
        alignment = Alignment(old, new, "the old model", own_role="the new one")
        for v, parents in enumerate(new.parents):
            alignment.check_values(v)
            if sorted(old.parents[alignment.node(v)]) != sorted(map(alignment.node, parents)):
                alignment.check_parents(v)
        return alignment

    @cached_property
    def population(self) -> Population:
        return Population(self.new.mean)

    @cached_property
    def is_old_uncertain(self) -> bool:
        """Whether the old numbers count as estimates. As an expert's prior they are a statement."""
        prior = self.new.fit.config.prior if self.new.fit else None
        return self.old.has_uncertainty and not (isinstance(prior, Expert) and prior.ess != 0)

    @cached_property
    def old_draws(self) -> Floats:
        return _draws(self.old)

    @cached_property
    def new_draws(self) -> Floats:
        return _draws(self.new)

    def unset_rows(self, v: int) -> Flags | None:
        """Mark the rows that the old model has not filled in, if there are any."""
        graph, u = self.old.graph, self.alignment.node(v)
        if (is_unset := self.old.mean.unset.get(u)) is None:
            return None
        shape = graph.shape(graph.discrete_parents(u))
        return self.alignment.by_row(1.0 * is_unset.reshape(shape), v).ravel() > 0


def _draws(posterior: ParameterPosterior) -> Floats:
    thetas = posterior.draws(np.random.default_rng(0), posterior.affordable_draws(DRAWS))
    return thetas[:: max(len(thetas) // DRAWS, 1)]


def conditions(graph: Graph, v: int) -> list[str]:
    """Describe every row of node v's table, as `Graph.conditions` does one."""
    parents = graph.discrete_parents(v)
    phrases = ([f"{graph.nodes[u]}={x}" for x in graph.states(u).labels] for u in parents)
    return list(map(", ".join, product(*phrases)))


def most_moved(moves: Floats) -> Ints:
    """Return each row's largest move. Of two that tie, as two states do, the one that rose."""
    return np.asarray((np.abs(moves) * np.where(moves > 0, 1 + 1e-9, 1)).argmax(axis=1))


def smallest_of(p_values: Floats, tests: int) -> Floats:
    """Return one p-value for each row, from those of its quantities, by Bonferroni's rule."""
    return np.asarray(np.minimum(tests * p_values.min(axis=1), 1))
