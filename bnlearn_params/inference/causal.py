"""What if: setting nodes by hand, and the effects of that."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.chance import Seed
from bnlearn_params.errors import (
    BayesNetError,
    StructureError,
    listed,
    shown,
    tail_probability,
    warn,
)
from bnlearn_params.graph.graph import Graph, require_static
from bnlearn_params.graph.kind import Table
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, finite_number, read_evidence
from bnlearn_params.inference.intervals import answers_over_draws, parameter_draws
from bnlearn_params.inference.queries import continuous_answers, probabilities, require_unobserved
from bnlearn_params.model.assembly import Joint, Statistics, assembly_of
from bnlearn_params.model.draws import PosteriorDraws, Sample, sample_of
from bnlearn_params.model.estimators import priors_by_node
from bnlearn_params.model.fitted import Fit, FittedNetwork, fit_of
from bnlearn_params.model.network import joint_of, network_of
from bnlearn_params.nodes.table.priors import Hierarchical

_COLUMNS = ["probability", "difference", "lower", "upper"]


def _cut(graph: Graph, values: Mapping[int, Any]) -> tuple[Graph, dict[int, Floats]]:
    """Return the graph with some nodes cut from their parents, and the parameters that set them."""
    require_static(graph)
    names = {graph.nodes[v] for v in values}
    result = Graph(graph.nodes, (edge for edge in graph.edges if edge[1] not in names))
    result.declared, result.kinds, entries = graph.declared, list(graph.kinds), {}
    for v, value in values.items():
        if v in graph.continuous:
            number = finite_number(graph, v, value)
            entries[v] = np.array([number, max(abs(number), 1) * 1e-9])  # a normal needs some width
        else:
            result.kinds[v], entries[v] = Table(), np.eye(graph.cards[v])[graph.code(v, value)]
    return result, entries


def _moved(graph: Graph, result: Graph, theta: Floats, entries: Mapping[int, Floats]) -> Floats:
    """Lay out θ, which may have draws in front, for the cut graph."""
    old, new = assembly_of(graph), assembly_of(result)
    moved = np.empty((*theta.shape[:-1], new.size))
    for v in range(len(graph.nodes)):
        moved[..., new.part(v)] = entries[v] if v in entries else theta[..., old.part(v)]
    return moved


def _cut_fit(fit: Fit, joint: Joint, nodes: Collection[int]) -> Fit:
    old, new, graph, recipe = fit.joint.assembly, joint.assembly, joint.graph, fit.recipe

    def tables(flat: Floats) -> Floats:
        parts = (
            np.zeros(graph.cards[v]) if v in nodes else flat[old.tables.part(v)]
            for v in new.tables.nodes
        )
        return np.concatenate([np.empty(0), *parts])

    def statistics(given: Statistics) -> Statistics:
        others = (
            nothing if model.nodes[0] in nodes else given[old.owner[model.nodes[0]]]
            for model, nothing in zip(new.models[1:], new.nothing[1:], strict=True)
        )
        return Statistics([tables(given[0]), *others])

    priors = {
        graph.nodes[v]: own
        for v, own in priors_by_node(old, recipe.prior).items()
        if v not in nodes
    }
    recipe = replace(
        recipe,
        prior=recipe.prior if isinstance(recipe.prior, Hierarchical | None) else priors,
        fixed=tuple(sorted({*recipe.fixed, *nodes})),
        constraints=tuple(c for c in recipe.constraints if graph.position(c.node) not in nodes),
    )
    stored = (
        None if fit.stored[0] is None else tables(fit.stored[0]),
        *[None] * (len(new.models) - 1),
    )
    return Fit(
        joint,
        recipe,
        replace(fit.tally, statistics=statistics(fit.tally.statistics)),
        statistics(fit.available),
        stored,
        fit.course,
    )


def do(network: Any, values: Mapping[Any, Any]) -> Any:
    """Return the network with the given nodes cut from their parents, and set to states or numbers.

    A fitted network, or draws, keep the posteriors of the other nodes.
    """
    if not isinstance(values, Mapping):
        raise BayesNetError(f"do takes {{node: state}}, not {shown(values)}.")
    graph = graph_of(network) if isinstance(network, PosteriorDraws) else joint_of(network).graph
    result, entries = _cut(graph, {graph.position(node): value for node, value in values.items()})
    if isinstance(network, PosteriorDraws):
        return PosteriorDraws(
            Sample(result, _moved(graph, result, sample_of(network).thetas, entries))
        )
    joint = Joint(result, _moved(graph, result, joint_of(network).theta, entries))
    return (
        FittedNetwork(_cut_fit(fit_of(network), joint, entries))
        if isinstance(network, FittedNetwork)
        else network_of(joint)
    )


def _warn_if_confounded(
    graph: Graph, hidden: Collection[int], cause: int, target: int, observed: Collection[int]
) -> None:
    """Warn unless the observed nodes block every path that enters the cause from behind."""
    if not hidden:
        return
    import networkx as nx

    behind = nx.DiGraph(
        (u, v) for v, parents in enumerate(graph.parents) for u in parents if u != cause
    )
    behind.add_nodes_from(range(len(graph.nodes)))
    later = nx.descendants(
        nx.DiGraph([(cause, cause), *((u, v) for v, own in enumerate(graph.parents) for u in own)]),
        cause,
    )
    allowed = set(behind).difference(hidden, later, [cause, target])
    given = allowed.intersection(observed)
    if cause in hidden or (
        target in later
        and nx.find_minimal_d_separator(behind, cause, target, included=given, restricted=allowed)
        is None
    ):
        warn(
            f"The effect of {graph.name(cause)} on {graph.name(target)} may not be identified: "
            f"the hidden {listed(graph.nodes[v] for v in hidden)} could confound it, and the "
            "answer may rest on the prior alone."
        )


def _answer_of(joint: Joint, v: int, case: Evidence) -> Floats:
    """Return P(v | evidence), or a continuous node's mean."""
    if v not in joint.graph.continuous:
        return probabilities(joint, [v], case)
    require_unobserved(joint.graph, v, case)
    return continuous_answers(joint, [v], case)[0][0].mean(1)


def effect(
    model: Any,
    target: Label,
    cause: Label,
    evidence: EvidenceLike = None,
    *,
    level: float = 0.95,
    values: Iterable[Any] | None = None,
    seed: Seed = 0,
) -> pd.DataFrame:
    """Return what setting `cause` does to `target`, by (cause state, target state).

    `probability` is under `do`, `difference` is from the cause's first state, and `lower` and
    `upper` bound that difference, from draws of the posterior; they are NaN if the model has none.
    Evidence is observed once the cause is set. `values` lists the settings to compare, which a
    continuous cause needs. A continuous target gives its `mean`.
    """
    tail, is_drawn = tail_probability(level), isinstance(model, PosteriorDraws)
    joint = joint_of(model.mean if is_drawn else model)
    fit = fit_of(model) if isinstance(model, FittedNetwork) else None
    graph = joint.graph
    v = graph.position(target)
    u = graph.position(cause)
    roles = read_evidence(graph, evidence).roles
    if u == v or roles[u]:
        raise StructureError(
            f"The cause {graph.name(u)} is set, so it cannot be the target or in the evidence."
        )
    if values is None and u in graph.continuous:
        raise StructureError(
            f"{graph.name(u)} is continuous, so give the numbers to compare as values=[...]."
        )
    choices = list(graph.states(u).labels if values is None else values)
    hidden = sample_of(model).hidden if is_drawn else fit.recipe.hidden if fit else ()
    _warn_if_confounded(graph, hidden, u, v, roles.nonzero()[0].tolist())
    thetas = (
        parameter_draws(model, seed, _DRAWS) if is_drawn or (fit and fit.has_posterior) else None
    )
    if fit and fit.has_posterior:
        fit.warn_if_too_narrow()
    points, drawn = zip(
        *(_under(joint, thetas, {u: choice}, v, evidence, is_drawn) for choice in choices),
        strict=True,
    )
    bounds = np.quantile(np.array(drawn) - drawn[0], [tail, 1 - tail], axis=1)
    columns = np.stack([np.array(points), np.array(points) - points[0], *bounds], axis=-1).reshape(
        -1, 4
    )
    index = label_index(choices, graph.nodes[u])
    if v in graph.continuous:
        return pd.DataFrame(columns, index, ["mean", *_COLUMNS[1:]])
    return pd.DataFrame(
        columns, pd.MultiIndex.from_product([index, graph.pandas_index(v)]), _COLUMNS
    )


_DRAWS = 2000


def _under(
    joint: Joint,
    thetas: Floats | None,
    setting: dict[int, Any],
    v: int,
    evidence: EvidenceLike,
    averages: bool,
) -> tuple[Floats, Floats]:
    """Return the answer under one setting, and that of each draw."""
    cut, entries = _cut(joint.graph, setting)
    case = read_evidence(
        cut,
        {**dict((evidence or {}).items()), **{cut.nodes[u]: value for u, value in setting.items()}},
    )
    point = _answer_of(Joint(cut, _moved(joint.graph, cut, joint.theta, entries)), v, case)
    if thetas is None:
        return point, np.full((1, len(point)), np.nan)
    log_p, answers = answers_over_draws(
        cut, _moved(joint.graph, cut, thetas, entries), [v], case, keeps_all=True
    )
    answers = np.where(log_p[:, None] > -np.inf, answers, point)
    return np.average(
        answers, axis=0, weights=np.exp(log_p - log_p.max())
    ) if averages else point, answers
