"""A prior made of an expert's network."""

import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.errors import StructureError, listed, shown
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.graph.graph import Graph
from bnlearn_params.inference.evidence import no_evidence
from bnlearn_params.inference.one_case import factor_marginals
from bnlearn_params.learning.population import Population
from bnlearn_params.model.assembly import assembly_of
from bnlearn_params.model.draws import as_network
from bnlearn_params.model.estimators import Estimators
from bnlearn_params.model.network import joint_of
from bnlearn_params.model.posterior import Model
from bnlearn_params.nodes.imagined import NetworkPrior, ParentCases, per_case
from bnlearn_params.nodes.table.checks import by_position
from bnlearn_params.nodes.table.hierarchical.learning import learned_pseudo_counts
from bnlearn_params.nodes.table.layout import TableLayout
from bnlearn_params.nodes.table.priors import TablePrior, pseudo_count

_ROLE = "the expert's network"


@dataclass(frozen=True)
class Expert(TablePrior, NetworkPrior):
    """A prior that makes an expert's network worth so many cases.

    It is as if the data had `ess` more cases, distributed exactly as that network says. A table
    gets the pseudo-counts α = `ess` · P(x, parents), as in the BDe score. A Gaussian node gets the
    normal-gamma prior of such cases, a logistic node their likelihood, and a noisy-MAX node the
    effects that each cause has in them. Those three keep their default prior if the expert lacks
    the node, or gives it another kind or other parents, and the fit's report then says so.

    An expert's file may be partly filled in (see `load`). A node that has no table there keeps its
    default prior too, and a row that is not filled in gets the `Hierarchical` prior.

    In a network over time, `ess` counts time steps. For the first step's tables, P(parents) is the
    expert's distribution at that step. For all other tables it is the average over the next ten
    steps.

    Parameters
    ----------
    network : Network or PosteriorDraws
        It is matched by the names of nodes and states. The parents must be the same. Of draws, only
        the network of their means is kept: it is `ess` that says how certain that is.
    ess : float or {node: float}
        The equivalent sample size. Over time, a node's entry serves its first step too.
    per_row : bool
        Use α = `ess` · P(x | parents), so that every row of a table is worth `ess` cases, however
        rare it is. For other kinds, a row is a configuration of the discrete parents, or a link.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> structure = bp.Structure("[coin]", states={"coin": ["heads", "tails"]})
    >>> prior = bp.priors.Expert(bp.Network(structure, {"coin": [0.5, 0.5]}), ess=8)
    >>> tosses = pd.DataFrame({"coin": ["heads", "heads"]})
    >>> bp.fit(structure, tosses, prior=prior).cpt("coin").values.tolist()
    [0.6, 0.4]
    """

    network: Model
    ess: float | Mapping[Any, float]
    _: KW_ONLY
    per_row: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "network", as_network(self.network))
        graph = joint_of(self.network).graph
        ess: float | dict[object, float]
        if isinstance(self.ess, Mapping):
            # A node on which the expert has no say needs no entry.
            named = set(map(graph.position, self.ess))
            silent = (
                v for v in range(graph.width) if self.is_silent_on(graph, v) and v not in named
            )
            given = {graph.nodes[v]: 0.0 for v in silent} | dict(self.ess)
            sizes = zip(graph.nodes, by_position(graph, given, "an ess"), strict=False)
            ess = {node: pseudo_count(f"The ess of {shown(node)}", size) for node, size in sizes}
        else:
            ess = pseudo_count("The sample size ess", self.ess)
        object.__setattr__(self, "ess", ess)
        object.__setattr__(self, "per_row", bool(self.per_row))

    def __hash__(self) -> int:
        ess = frozenset(self.ess.items()) if isinstance(self.ess, Mapping) else self.ess
        return hash((self.network, ess, self.per_row))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_population"}

    @cached_property
    def _population(self) -> Population:
        return Population(joint_of(self.network))

    def _alignment(self, graph: Graph, is_whole: bool = False) -> Alignment:
        return Alignment(joint_of(self.network).graph, graph, _ROLE, is_whole)

    def _ess_of(self, u: int) -> float:
        if isinstance(self.ess, Mapping):
            return self.ess[joint_of(self.network).graph.nodes[u]]
        return self.ess

    # Tables

    def _aligned(self, layout: TableLayout, array_of: Callable[[int], Floats]) -> Floats:
        """Lay out one array for each of the expert's nodes. It needs only the nodes asked about."""
        alignment = self._alignment(layout.graph, len(layout.nodes) == len(layout.graph.nodes))
        arrays = [alignment.table(array_of(alignment.node(v)), v) for v in layout.nodes]
        return np.concatenate(arrays, axis=None)

    def empty_rows(self, layout: TableLayout) -> Floats:
        """A row that the expert holds impossible has α = 0, yet keeps the expert's numbers."""
        joint = joint_of(self.network)
        return self._aligned(layout, partial(joint.assembly.table, joint.theta))

    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        joint, margins = joint_of(self.network), None
        if not (self.per_row or joint.graph.is_dynamic):  # one pass serves all the tables
            margins = factor_marginals(joint, no_evidence(joint.graph))

        def shares_of(u: int) -> Floats:
            if margins is not None and joint.assembly.is_table(u):
                return joint.factors.factor(margins, u)
            table = joint.assembly.table(joint.theta, u)
            return table if self.per_row else table * self._population.shares(u)[..., None]

        alpha = self._aligned(layout, lambda u: shares_of(u) * self._ess_of(u))
        if partly_filled := self._unset_by_node(layout):
            learned = learned_pseudo_counts(layout, counts)
            for v, rows in partly_filled.items():
                by_row = layout.table(alpha, v).reshape(len(rows), -1)
                by_row[rows] = layout.table(learned, v).reshape(len(rows), -1)[rows]
        return alpha

    def _unset_by_node(self, layout: TableLayout) -> dict[int, Flags]:
        nodes = layout.nodes if joint_of(self.network).unset else ()
        return {v: rows for v in nodes if (rows := self.unset_rows(layout.graph, v)) is not None}

    def unset_rows(self, graph: Graph, v: int) -> Flags | None:
        """Mark the rows of node v that the expert has not filled in, if there are any."""
        joint = joint_of(self.network)
        if joint.graph.index.find(graph.nodes[v]) not in joint.unset:
            return None
        with suppress(StructureError):  # a node with no table may have been given other parents
            alignment = self._alignment(graph)
            return alignment.by_row(joint.unset[alignment.node(v)], v) > 0
        return None

    def is_silent_on(self, graph: Graph, v: int) -> bool:
        joint = joint_of(self.network)
        u = joint.graph.index.find(graph.nodes[v]) if joint.unset or joint.graph.decisions else None
        return u is not None and (joint.lacks_table(u) or u in joint.graph.decisions)

    # Other kinds

    def objection(self, graph: Graph, v: int) -> str:
        if self.is_silent_on(graph, v):
            return f"The expert's file has no table for {graph.name(v)}."
        if assembly_of(graph).is_table(v):
            return ""  # a table that does not match is an error, once it is used
        try:
            self.parameters(graph, v)
        except StructureError as error:
            return str(error)
        return "" if self._ess_of(self._alignment(graph).node(v)) else "Its ess is 0."

    def parameters(self, graph: Graph, v: int) -> Floats:
        joint, alignment = joint_of(self.network), self._alignment(graph)
        u, notation = alignment.node(v), assembly_of(graph).model_of(v).notation(v)
        if (kind := graph.kinds[v]) != (theirs := joint.graph.kinds[u]):
            raise StructureError(f"{graph.name(v)} is a {kind}, but in {_ROLE} a {theirs}.")
        alignment.check_parents(v)
        for x in graph.parents[v]:
            if (x in graph.continuous) != (alignment.node(x) in joint.graph.continuous):
                raise StructureError(f"{graph.name(x)} is continuous in just one of the networks.")
        return notation.read(notation.realigned(joint.assembly.entry(joint.theta, u), alignment))

    # Tied nodes share the imagined cases equally, so that the prior counts once.

    def parent_cases(self, graph: Graph, v: int) -> ParentCases:
        each = [self._parent_cases(graph, u) for u in graph.tied_with(v)]
        return ParentCases.mean_of(each)

    def cases_by_state(self, graph: Graph, v: int) -> list[Floats]:
        each = (self._cases_by_state(graph, u) for u in graph.tied_with(v))
        return [np.mean(own, axis=0) for own in zip(*each, strict=True)]

    def parent_moments(self, graph: Graph, v: int) -> Moments:
        each = [self._parent_moments(graph, u) for u in graph.tied_with(v)]
        return reduce(operator.add, each) * (1 / len(each))

    def _parent_cases(self, graph: Graph, v: int) -> ParentCases:
        alignment = self._alignment(graph)
        u, discrete = alignment.node(v), graph.discrete_parents(v)
        cases = self._population.even_cases(u) if self.per_row else self._population.cases(u)
        ess = self._ess_of(u) * (math.prod(graph.shape(discrete)) if self.per_row else 1)
        theirs = alignment.source.discrete_parents(u)
        codes = np.empty(cases.codes.shape, np.int64)
        for own, x in zip(codes, discrete, strict=True):
            own[:] = np.argsort(alignment.states(x))[cases.codes[theirs.index(alignment.node(x))]]
        return ParentCases(codes, cases.reals[_continuous_order(alignment, v)], cases.weights * ess)

    def _cases_by_state(self, graph: Graph, v: int) -> list[Floats]:
        alignment = self._alignment(graph)
        u = alignment.node(v)
        shares: list[Floats] = [np.ones(1)]
        for x in graph.parents[v]:
            margin = self._population.margin(u, alignment.node(x))[alignment.states(x)]
            shares.append(np.ones(len(margin)) if self.per_row else margin)
        return [own * self._ess_of(u) for own in shares]

    def _parent_moments(self, graph: Graph, v: int) -> Moments:
        alignment = self._alignment(graph)
        u, order = alignment.node(v), _continuous_order(alignment, v)
        moments = self._population.moments(u)
        if self.per_row:
            moments = per_case(moments)
        shape = alignment.source.shape(alignment.source.discrete_parents(u))

        def moved(array: Floats) -> Floats:
            by_parents = alignment.table(array.reshape((*shape, *array.shape[1:])), v)
            return np.reshape(by_parents, array.shape)

        mean, scatter = moments.mean[:, order], moments.scatter[:, order][:, :, order]
        return Moments(moved(moments.n), moved(mean), moved(scatter)) * self._ess_of(u)


def is_from_experience(prior: object) -> bool:
    """Whether it is the prior of a model loaded with experience, all of which is in its counts."""
    return isinstance(prior, Expert) and prior.ess == 0


def _continuous_order(alignment: Alignment, v: int) -> list[int]:
    """Return the place of each continuous parent of node v among those in the source."""
    theirs = alignment.source.continuous_parents(alignment.node(v))
    return [theirs.index(alignment.node(x)) for x in alignment.target.continuous_parents(v)]


def notes_on_expert(estimators: Estimators) -> tuple[str, ...]:
    """Name, for a fit's report, the learned nodes on which a network's prior had no say."""
    assembly, config = estimators.assembly, estimators.config
    graph, prior = assembly.graph, config.prior
    if not isinstance(prior, Expert):
        return ()
    learned = (v for v in assembly.nodes_where(lambda x: x.size > 0) if v not in config.fixed)
    if not (left_out := [v for v in learned if v not in estimators.priors]):
        return ()
    names, first = listed((graph.nodes[v] for v in left_out), 4), left_out[0]
    if config.has_version_2_defaults:
        reason = "The model was saved when priors.Expert served tables alone."
    elif isinstance(prior, assembly.model_of(first).prior_types):
        reason = max(prior.objection(graph, v) for v in assembly.sharers_of(first))
    else:
        reason = f"A {graph.kinds[first]} takes no such prior."
    return (f"The expert had no say on {names}, where the default prior served. {reason}",)
