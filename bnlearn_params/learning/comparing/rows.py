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
from bnlearn_params.inference.intervals import parameter_draws
from bnlearn_params.learning.expert import Expert, is_from_experience
from bnlearn_params.learning.population import Population
from bnlearn_params.model.estimators import priors_by_node
from bnlearn_params.model.network import network_of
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
        for v in range(len(new.parents)):
            alignment.check_values(v)
            alignment.check_edges(v)
        return alignment

    @cached_property
    def population(self) -> Population:
        return Population(self.new.mean)

    def is_old_uncertain(self, v: int) -> bool:
        """Whether node v's old numbers are estimates. As the new one's prior, they are stated."""
        is_learned = self.old.has_uncertainty and self.alignment.node(v) not in self.old.fixed
        return is_learned and v not in self._nodes_with_old_as_prior

    @cached_property
    def _nodes_with_old_as_prior(self) -> set[int]:
        if (fit := self.new.fit) is None or self.weight_of_old:
            return set()
        priors = priors_by_node(fit.joint.assembly, fit.config)
        experts = {id(x): x for x in priors.values() if isinstance(x, Expert)}
        old = network_of(self.old.mean)
        of_old = {k for k, x in experts.items() if x.network == old and not is_from_experience(x)}
        return {v for v, prior in priors.items() if id(prior) in of_old}

    @cached_property
    def weight_of_old(self) -> float:
        """The weight of the old model's cases among the new one's: 0, unless that is its update."""
        if self.old.fit is None or self.new.fit is None:
            return 0.0
        return dict(self.new.fit.history.ancestors).get(self.old.fit.fingerprint, 0.0)

    @cached_property
    def old_draws(self) -> Floats:
        return _draws(self.old)

    @cached_property
    def new_draws(self) -> Floats:
        return _draws(self.new)

    def unset_rows(self, v: int) -> Flags | None:
        """Mark the rows that the old model has not filled in, if there are any."""
        is_unset = self.old.mean.unset.get(self.alignment.node(v))
        return None if is_unset is None else self.alignment.by_row(is_unset, v) > 0


def _draws(posterior: ParameterPosterior) -> Floats:
    thetas = parameter_draws(posterior, seed=0, count=DRAWS)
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
