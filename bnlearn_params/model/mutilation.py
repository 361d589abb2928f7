"""Carrying a model over to its *mutilated* graph, in which `do` has cut some nodes' parents.

A set node becomes a fixed one with no cases. Every other keeps its parameters, its statistics and
its prior, and so its posterior. They only move, since the layout of θ depends on the graph.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.graph.graph import Graph
from bnlearn_params.model.assembly import Joint, Statistics, assembly_of
from bnlearn_params.model.draws import Chains, PosteriorDraws
from bnlearn_params.model.estimators import priors_by_node
from bnlearn_params.model.fitted import Fit, FittedNetwork
from bnlearn_params.model.information import Deferred, Information, factored
from bnlearn_params.model.network import network_of
from bnlearn_params.model.posterior import Model, ParameterPosterior, UnrolledNetwork
from bnlearn_params.model.unrolled import Copies, UnrolledPosterior
from bnlearn_params.nodes.table.priors import Hierarchical

T = TypeVar("T")


def moved_theta(graph: Graph, cut: Graph, theta: Floats, set_nodes: Mapping[int, Floats]) -> Floats:
    """Lay out θ, which may have draws in front, for the `cut` graph."""
    old, new = assembly_of(graph), assembly_of(cut)
    moved = np.empty((*theta.shape[:-1], new.size))
    for v in range(len(cut.nodes)):
        moved[..., new.part(v)] = set_nodes[v] if v in set_nodes else theta[..., old.part(v)]
    return moved


def mutilated(posterior: ParameterPosterior, cut: Graph, set_nodes: Mapping[int, Floats]) -> Model:
    """Return a model of the same type on the `cut` graph, given the set nodes' parameters."""
    if isinstance(posterior, UnrolledPosterior):
        copies = _mutilated_copies(posterior, cut, set_nodes)
        return UnrolledNetwork(UnrolledPosterior(posterior.learned, copies))
    chains = posterior.chains
    source = posterior.mean.theta if chains is None else chains.thetas
    theta = moved_theta(posterior.graph, cut, source, set_nodes)
    fixed = tuple(sorted({*posterior.fixed, *set_nodes}))
    constraints = tuple(c for c in posterior.constraints if cut.position(c.node) not in set_nodes)
    if chains is not None:
        entries = _without(chains.fixed_entries, set_nodes)
        zeros = _without(chains.impossible, set_nodes)
        return PosteriorDraws(Chains(cut, theta, chains.hidden, fixed, constraints, entries, zeros))
    if posterior.fit is None:
        unset = {v: rows for v, rows in posterior.mean.unset.items() if v not in set_nodes}
        return network_of(Joint(cut, theta, unset))
    fit = _mutilated_fit(posterior.fit, Joint(cut, theta), set_nodes)
    config = replace(fit.config, fixed=fixed, constraints=constraints)
    return FittedNetwork(replace(fit, config=config))


def _mutilated_copies(
    posterior: UnrolledPosterior, cut: Graph, set_nodes: Mapping[int, Floats]
) -> Copies:
    """Give the set nodes constants. Their other steps keep the learned parameters."""
    old, constants, set_places = posterior.copies, posterior.copies.constants, dict[int, Floats]()
    for v, own in set_nodes.items():
        set_places[v] = (
            len(posterior.learned.mean.theta)
            + len(constants)
            + np.arange(len(own), dtype=np.float64)
        )
        constants = np.append(constants, own)
    places = moved_theta(old.graph, cut, old.places.astype(np.float64), set_places)
    holders = [None if v in set_nodes else u for v, u in enumerate(old.holders)]
    return Copies(cut, places.astype(np.int64), holders, old.hidden, constants)


def _without(pairs: Iterable[tuple[int, T]], nodes: Collection[int]) -> tuple[tuple[int, T], ...]:
    return tuple((v, own) for v, own in pairs if v not in nodes)


def _mutilated_fit(fit: Fit, joint: Joint, set_nodes: Collection[int]) -> Fit:
    old, new, graph = fit.joint.assembly, joint.assembly, joint.graph

    def moved(by_model: Sequence[Any], if_set: Sequence[Any]) -> list[Any]:
        """Lay out one value for each model. The first, if any, has a number for each table cell."""
        if (tables := by_model[0]) is not None:
            tables = np.zeros(new.tables.size)
            for v in set(new.tables.nodes).difference(set_nodes):
                tables[new.part(v)] = by_model[0][old.part(v)]
        pairs = zip(new.nodes_of[1:], if_set[1:], strict=True)
        return [tables, *(x if v in set_nodes else by_model[old.owner[v]] for (v, *_), x in pairs)]

    prior = fit.config.prior
    if not isinstance(prior, Hierarchical | None):  # it may name a set node, or have its old shape
        by_node = priors_by_node(old, fit.config).items()
        prior = {graph.nodes[v]: own for v, own in by_node if v not in set_nodes}
    config = replace(
        fit.config,
        prior=prior,
        start_zeros=_without(fit.config.start_zeros, set_nodes),
        impossible=_without(fit.config.impossible, set_nodes),
        fixed_entries=_without(fit.config.fixed_entries, set_nodes),
    )
    statistics = Statistics(moved(fit.sufficient.statistics, new.nothing))
    return Fit(
        joint,
        config,
        replace(fit.sufficient, statistics=statistics),
        Statistics(moved(fit.available, new.nothing)),
        tuple(moved(fit.stored, [None] * len(new.models))),
        fit.history,
        {v: cases for v, cases in fit.cases.items() if v not in set_nodes},
        Deferred(lambda: _moved_information(fit, joint, set_nodes)),
    )


def _moved_information(fit: Fit, joint: Joint, set_nodes: Collection[int]) -> Information | None:
    """Carry the covariance over to the axes that are left, with the set nodes' integrated out."""
    if (information := fit.information()) is None:
        return None
    old_places = np.arange(fit.joint.assembly.size, dtype=np.float64)
    dropped = {v: np.array(-1.0) for v in set_nodes}
    sources = moved_theta(fit.joint.graph, joint.graph, old_places, dropped).astype(np.int64)
    places = np.isin(sources, information.places).nonzero()[0]
    at = information.places.searchsorted(sources[places])
    covariance = fit.uncertainty.without_trends.matrix[np.ix_(at, at)]
    centre = np.where(sources < 0, joint.theta, information.centre[sources])
    if design := information.design:
        unclustered = tuple(v for v in design.unclustered if v not in set_nodes)
        design = design._replace(freedom=design.freedom[sources], unclustered=unclustered)
    return Information(centre, places, factored(np.linalg.inv(covariance)), design)
