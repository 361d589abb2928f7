"""Warnings that an `effect`, or its interval, rests on an assumption and not on the data.

Paths are followed in the graph that is asked, which over time is unrolled. The data behind one of
its nodes is that of the node's `holder` in the fit.

networkx is slow to import, so it is imported only for a model that could draw a warning.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from bnlearn_params.arrays import Floats, flat_index
from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import advice, listed, shown, warn
from bnlearn_params.markup import LEAST_CASES
from bnlearn_params.model.estimators import priors_by_node
from bnlearn_params.model.fitted import Fit
from bnlearn_params.model.posterior import ParameterPosterior
from bnlearn_params.nodes.logistic.estimator import LogisticEstimator
from bnlearn_params.nodes.table.constraints import Monotone
from bnlearn_params.nodes.table.priors import BDeu, Symmetric

_UNSUPPORTED_SHARE = 0.1
"""An effect draws a warning if this share of its population was never seen under a setting."""
_EXPECTED_CASES = 10.0
"""A group lacks a setting by more than chance if it should have had so many cases of it."""
_MOST_SHRINKAGE = 0.2


def warn_if_confounded(
    posterior: ParameterPosterior, cause: int, target: int, observed: set[int]
) -> None:
    """Warn if the cause is hidden, or if hidden nodes leave a back-door path to the target open.

    A set meets Pearl's back-door criterion if it has no descendant of the cause, and d-separates
    the two once the edges out of the cause are removed (as described in
    https://ziqingzhao.github.io/graphical-models-back-door-criterion). Here it must also have no
    hidden node, and must hold those of the `observed` nodes that it may.
    """
    graph, hidden = posterior.graph, posterior.hidden
    if not hidden:
        return
    import networkx as nx

    digraph = nx.DiGraph(dict(enumerate(graph.parents))).reverse()
    descendants = graph.descendants(cause)
    digraph.remove_edges_from(list(digraph.out_edges(cause)))
    allowed = set(digraph).difference(hidden, descendants, [cause])
    adjustment_set = nx.find_minimal_d_separator(
        digraph, cause, target, included=allowed & observed, restricted=allowed
    )
    if cause in hidden or (target in descendants and adjustment_set is None):
        warn(
            f"The effect of {graph.name(cause)} on {graph.name(target)} may not be identified: "
            f"the hidden {listed(graph.nodes[v] for v in hidden)} could confound it, and the "
            "answer may rest on the prior alone."
        )


def warn_if_sign_is_assumed(
    posterior: ParameterPosterior, cause: int, target: int, observed: set[int]
) -> None:
    """Warn if each edge of some unblocked path from the cause to the target is `Monotone`."""
    graph, by_edge = posterior.graph, _monotone_edges(posterior)
    if not by_edge:
        return
    import networkx as nx

    unblocked = nx.DiGraph(dict(enumerate(graph.parents))).reverse()
    unblocked.remove_nodes_from(observed - {target})
    monotone = nx.restricted_view(unblocked, [], unblocked.edges - by_edge.keys())
    if not nx.has_path(monotone, cause, target):
        return
    path = nx.shortest_path(monotone, cause, target)
    assumptions = " and ".join(repr(by_edge[edge]) for edge in pairwise(path))
    mediators = nx.descendants(unblocked, cause) & nx.ancestors(unblocked, target)
    consequence = "That pushes the interval away from zero"
    if set(unblocked.subgraph({cause, *mediators, target}).edges) <= by_edge.keys():
        consequence = "So the interval cannot hold zero"
    warn(
        f"The direction in which {graph.name(cause)} moves {graph.name(target)} is assumed, by "
        f"{assumptions}. {consequence}, and it is no evidence that there is an effect. To test "
        "for one, fit without that constraint."
    )


def _monotone_edges(posterior: ParameterPosterior) -> dict[tuple[int, int], Monotone]:
    """Return the constraint on each (parent, child) that has one. Over time, each step has it."""
    graph, learned = posterior.graph, posterior.learned.graph
    by_edge: dict[tuple[int, int], Monotone] = {}
    for constraint in posterior.learned.constraints:
        if isinstance(constraint, Monotone):
            holder = learned.position(constraint.node)
            k = learned.parents[holder].index(learned.position(constraint.parent))
            copies = (v for v in range(len(graph.nodes)) if posterior.holder(v) == holder)
            by_edge |= {(graph.parents[v][k], v): constraint for v in copies}
    return by_edge


def warn_if_extrapolated(
    posterior: ParameterPosterior,
    cause: int,
    target: int,
    settings: Sequence[Floats],
    population: Sequence[Rows],
) -> None:
    """Warn where *positivity* fails: much of the population never had one of the settings.

    It is judged in each child of the cause that leads to the target, and has parameters for each
    configuration of its parents. A logistic or noisy-MAX child extrapolates by its stated form.
    """
    graph, fit = posterior.graph, posterior.learned.fit
    if cause in graph.continuous or not fit or not fit.has_intervals:
        return
    for v in sorted(graph.with_ancestors({target})):
        holder = posterior.holder(v)
        if cause not in graph.parents[v] or holder is None or holder in fit.config.fixed:
            continue
        rows = fit.joint.assembly.model_of(holder).support(fit.statistics_of(holder), holder)
        if rows is None or not rows.any():
            continue
        parents = graph.discrete_parents(v)
        by_setting = np.moveaxis(rows.reshape(graph.shape(parents)), parents.index(cause), 0)
        others = [u for u in parents if u != cause]
        form = "its terms" if v in graph.continuous else "the node's kind, such as kinds.Logistic"
        shares = _shares(by_setting.sum(0), others, population)
        names = list(map(graph.name, others))
        for code in np.flatnonzero(np.any(settings, axis=0)).tolist():
            setting = graph.states(cause).labels[code]
            for share, group, remedy in _unsupported(fit, holder, by_setting, code, names, shares):
                warn(
                    f"For {share:.0%} of the population, no case with the same {group} had "
                    f"{graph.name(cause)}={shown(setting)}. The effect on {graph.name(v)} is a "
                    f"guess there, and its interval may be too sure. {remedy}, or state how to "
                    f"extrapolate by {form}."
                )
                return


def _shares(cases: Floats, nodes: list[int], population: Sequence[Rows]) -> Floats:
    """Return the share of the population in each configuration of some nodes.

    A node that the population does not always observe is spread as it is in the training `cases`.
    """
    codes = np.hstack([rows.codes(np.array(nodes, np.int64)) for rows in population])
    has_gaps = codes.min(axis=1) < 0
    known = cases.sum(tuple(np.flatnonzero(has_gaps)), keepdims=True)
    cells = flat_index(codes * ~has_gaps[:, None], known.shape, codes.shape[1])
    weights = np.concatenate([rows.row_weights() for rows in population])
    shares = np.bincount(cells, weights, known.size).reshape(known.shape)
    alike = np.full(cases.shape, known.size / cases.size)
    return np.asarray(shares * np.divide(cases, known, out=alike, where=known > 0))


def _unsupported(
    fit: Fit, v: int, cases: Floats, code: int, others: list[str], population: Floats
) -> Iterator[tuple[float, str, str]]:
    """Yield the large shares of the `population` that lack a setting, with the group and a remedy.

    `cases` has the axes of the cause and then of node v's other parents, named in `others`.
    """
    overall = cases[code].sum() / cases.sum()
    for axis, name in enumerate(others):
        rest = tuple(own for own in range(len(others)) if own != axis)
        is_lacking = cases[code].sum(rest) < LEAST_CASES
        is_lacking &= overall * cases.sum(0).sum(rest) >= _EXPECTED_CASES
        if (share := population.sum(rest)[is_lacking].sum()) >= _UNSUPPORTED_SHARE:
            yield share, name, "Ask about the groups that had both, by evidence or data"
    # Rows that are empty by chance do no harm under a prior that learns them from the others.
    prior = priors_by_node(fit.joint.assembly, fit.config).get(v)
    if others and (fit.config.method == "mle" or isinstance(prior, BDeu | Symmetric)):
        share = population[cases[code] < LEAST_CASES].sum()
        if share >= _UNSUPPORTED_SHARE:
            yield share, "other parents", "Use the default method and prior"


def warn_if_parents_lack_columns(
    posterior: ParameterPosterior, cause: int, target: int, observed: set[int]
) -> None:
    """Warn if the user's rows never give a parent of the target, as when its column is misnamed."""
    graph = posterior.graph
    unseen = set(graph.parents[target]).difference(observed, posterior.hidden)
    if lacking := [u for u in sorted(unseen) if cause not in graph.with_ancestors({u})]:
        warn(
            f"The data has no values of {listed(graph.nodes[u] for u in lacking)}, on which "
            f"{graph.name(target)} depends. So the effect is averaged over what the model expects "
            "there, and not over these rows' own. Give the data a column for each."
        )


def warn_if_shrunk(posterior: ParameterPosterior, cause: int, target: int) -> None:
    """Warn if a logistic node on the way has a prior that was learned to predict well."""
    if not (fit := posterior.learned.fit) or not fit.has_intervals:
        return
    graph = fit.joint.graph
    for v in _holders_on_the_way(posterior, cause, target):
        estimator = fit.estimator_of(v)
        if isinstance(estimator, LogisticEstimator):
            share = estimator.shrinkage(
                fit.statistics_of(v), fit.joint.assembly.local(fit.joint.theta, v)[1]
            )
            if share > _MOST_SHRINKAGE:
                warn(
                    f"With few cases for each, the default prior shrinks the coefficients of "
                    f"{graph.name(v)} by about {share:.0%}. That predicts better, but can pull "
                    "this effect toward none, or leave it partly confounded. To estimate one, "
                    + advice(
                        'give it terms="additive".',
                        f"give --terms {graph.nodes[graph.sources[v]]}=additive.",
                    )
                )


def _holders_on_the_way(posterior: ParameterPosterior, cause: int, target: int) -> list[int]:
    """Return the learned nodes whose parameters carry the effect.

    A first step counts only as the target. All of a cohort start alike, so its regression often has
    no events to learn from, and no part in the effect.
    """
    graph = posterior.graph
    on_the_way = graph.descendants(cause) & graph.with_ancestors({target})
    holders = {v: posterior.holder(v) for v in on_the_way}
    width = posterior.learned.graph.width
    return sorted({u for v, u in holders.items() if u is not None and (u < width or v == target)})
