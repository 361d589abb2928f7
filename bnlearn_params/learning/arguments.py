"""Checking the arguments that every way of learning takes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from bnlearn_params.data.intake import Intake
from bnlearn_params.data.weights import Weights
from bnlearn_params.errors import BayesNetError, one_of, shown
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import StructureLike, graph_of
from bnlearn_params.graph.ties import with_ties
from bnlearn_params.learning.absorbing import Absorbing, read_absorbing, with_absorbing_zeros
from bnlearn_params.learning.estimating import FitRequest
from bnlearn_params.learning.fixing import Kept, read_fixed
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.learning.partial_files import warn_of_fixed_stand_ins
from bnlearn_params.learning.tying import Tied, tied_nodes
from bnlearn_params.learning.zeros import (
    Zeros,
    impossible_places,
    require_fixed_zeros,
    with_states_of_zeros,
)
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.draws import PosteriorDraws
from bnlearn_params.model.estimators import FitConfig, Priors
from bnlearn_params.model.network import Network
from bnlearn_params.model.posterior import posterior_of
from bnlearn_params.nodes.estimator import Prior
from bnlearn_params.nodes.table.constraints import Constraint, read_constraints
from bnlearn_params.nodes.table.priors import DEFAULT_PRIORS

AnyConstraint = Constraint | Tied | Zeros | Absorbing
Fixed = Iterable[Label] | Mapping[Any, Iterable[str] | bool | None]
"""What `fixed=` takes: some nodes, or for each the names of some of its parameters."""

_DEFAULT_OPTIONS = EMOptions()


def _checked_prior(prior: object) -> Prior:
    if not isinstance(prior, Prior) or type(prior) is Prior:
        raise BayesNetError(
            "prior must be one of bnlearn_params.priors: Hierarchical(), BDeu(ess), "
            "Symmetric(alpha), PseudoCounts(tables), Expert(network, ess) or NormalGamma(...); "
            f"or {{node: prior}}; not {shown(prior)}."
        )
    return prior


def read_prior(prior: object) -> Priors:
    if isinstance(prior, Mapping):
        return {node: _checked_prior(own) for node, own in prior.items()}
    return _checked_prior(prior)


def read_request(
    structure: StructureLike,
    method: str,
    prior: Priors,
    *,
    missing: str = "em",
    hidden: Iterable[Label] = (),
    fixed: Fixed = (),
    constraints: Iterable[AnyConstraint] = (),
    interventions: Mapping[Any, Label] | None = None,
) -> FitRequest:
    """Check the arguments that `fit` documents, and turn the names of nodes into numbers."""
    one_of("method", method, tuple(DEFAULT_PRIORS))
    one_of("missing", missing, ("em", "available", "error"))
    if method == "mle" and prior is not None:
        raise BayesNetError("method='mle' takes no prior. Leave it out, or use 'map' or 'bayes'.")
    prior = DEFAULT_PRIORS[method] if prior is None else read_prior(prior)
    ties, zeros, absorbing, others = _by_type(constraints)
    graph = with_states_of_zeros(graph_of(structure), zeros)
    graph = with_ties(graph, [tied_nodes(graph, tie) for tie in ties])
    graph, of_tables = read_absorbing(graph, absorbing)
    unobserved = _read_nodes(graph, hidden)
    if unobserved and missing != "em":
        raise BayesNetError(f'Hidden nodes need missing="em", not {missing!r}.')
    kept = _read_kept(graph, structure, fixed)
    kept = kept._replace(nodes=tuple(sorted(graph.decisions.union(kept.nodes))))
    marks = _read_interventions(graph, interventions, unobserved)
    checked = read_constraints(graph, others, kept.nodes)
    config = FitConfig(method, prior, missing, unobserved, kept.nodes, checked, marks)
    config = replace(config, fixed_entries=kept.entries, impossible=impossible_places(graph, zeros))
    config = replace(config, absorbing=of_tables)
    if kept.given is not None:
        config = with_absorbing_zeros(graph, config)
        require_fixed_zeros(Joint(graph, kept.given), config)
    return FitRequest(graph, config, kept.given)


def _by_type(constraints: object) -> tuple[list[Tied], list[Zeros], list[Absorbing], list[object]]:
    """Sort a user's constraint or constraints. The last list is yet to be checked."""
    items = [constraints]
    if isinstance(constraints, Iterable) and not isinstance(constraints, str):
        items = list(constraints)
    return (
        [item for item in items if isinstance(item, Tied)],
        [item for item in items if isinstance(item, Zeros)],
        [item for item in items if isinstance(item, Absorbing)],
        [item for item in items if not isinstance(item, Tied | Zeros | Absorbing)],
    )


def _read_kept(graph: Graph, structure: StructureLike, fixed: Fixed) -> Kept:
    by_node: dict[int, object] = dict.fromkeys(_read_nodes(graph, fixed))
    if not by_node:
        return Kept()
    if not isinstance(structure, Network | PosteriorDraws):
        raise BayesNetError("fixed needs tables to keep: pass a Network as the structure.")
    if isinstance(fixed, Mapping):
        by_node |= {graph.position(node): value for node, value in fixed.items()}
    network = posterior_of(structure).mean
    warn_of_fixed_stand_ins(network, by_node)
    return read_fixed(graph, network.untied(), by_node)


def _read_nodes(graph: Graph, nodes: object) -> tuple[int, ...]:
    """Return the numbers of a collection of nodes, or of one node, in order."""
    names = tuple(nodes) if isinstance(nodes, Iterable) and not isinstance(nodes, str) else (nodes,)
    return tuple(sorted(set(graph.positions(names)))) if names else ()


def _read_interventions(
    graph: Graph, given: Mapping[Any, Label] | None, hidden: Collection[int]
) -> tuple[tuple[int, Label], ...]:
    if not isinstance(given, Mapping | None):
        raise BayesNetError(
            f"interventions maps nodes to the columns that mark them, not {shown(given)}."
        )
    marks = tuple((graph.position(node), column) for node, column in (given or {}).items())
    for v, _ in marks:
        if v in hidden:
            raise BayesNetError(f"{graph.name(v)} is hidden, so it cannot have been set by hand.")
    return marks


def read_options(em: EMOptions | None) -> EMOptions:
    if not isinstance(em, EMOptions | None):
        raise BayesNetError(f"em must be an EMOptions, not {shown(em)}.")
    return em or _DEFAULT_OPTIONS


def intake_for(config: FitConfig, weights: Weights, progress: bool | None = None) -> Intake:
    return Intake(weights, config.hidden, config.interventions, progress)
