"""The warning that an effect is averaged over a population that the data does not have.

Users list their confounders as roots, as they would in a regression. The model then draws them
independently, and its average is over people who do not exist. A fit keeps no rows, but the
statistics of a child show how its parents go together.
"""

from itertools import combinations

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import advice, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.terms import members_of
from bnlearn_params.model.fitted import Fit
from bnlearn_params.nodes.parent_moments import ParentMoments
from bnlearn_params.nodes.regression_kind import terms_of

_LEVEL = 1e-3
_LEAST_CORRELATION = 0.1
"""With many rows, a dependence can be certain and yet too weak to matter."""


def warn_if_parents_are_dependent(
    fit: Fit, cause: int, target: int, observed: set[int], *, has_data: bool
) -> None:
    """Test each pair of parents that the graph holds independent, and that the effect averages."""
    graph, assembly = fit.joint.graph, fit.joint.assembly
    if not observed and _is_additive_in_roots(graph, cause, target):
        return
    relevant, tests = _ancestors_once_set(graph, cause, target).difference(fit.config.fixed), []
    for v in graph.with_ancestors({target}):
        pairs = [
            (a, b)
            for a, b in combinations(relevant.intersection(graph.parents[v]), 2)
            if not {a, b} <= observed
            and graph.with_ancestors({a}).isdisjoint(graph.with_ancestors({b}))
            and cause not in graph.with_ancestors({a, b})
        ]
        if not pairs or len(assembly.sharers_of(v)) > 1:
            continue
        if moments := assembly.model_of(v).parent_moments(fit.available[assembly.owner[v]], v):
            tests += [(*_dependence(moments, a, b), a, b) for a, b in pairs]
    found = [test[1:] for test in tests if test[0] * len(tests) < _LEVEL]
    if found and (worst := max(found))[0] > _LEAST_CORRELATION:
        correlation, a, b = worst
        remedy = f"Average over your own rows, with {advice('data=', '--data')}"
        if has_data:
            remedy = "Give the data a column for each"
        warn(
            f"This effect is averaged over {graph.name(a)} and {graph.name(b)} as if they were "
            f"independent, but in the training data they are not (correlation {correlation:.2f}). "
            f"{remedy}, or join them by an edge."
        )


def _ancestors_once_set(graph: Graph, cause: int, target: int) -> set[int]:
    found, waiting = set[int](), [target]
    while waiting:
        new = set(graph.parents[waiting.pop()]) - found - {cause}
        found |= new
        waiting += new
    return found


def _is_additive_in_roots(graph: Graph, cause: int, target: int) -> bool:
    """Whether the target's mean is a sum over parents that are roots, or the cause.

    It then depends only on the distribution of each, and not on how they go together.
    """
    terms = terms_of(graph, target)
    if target not in graph.continuous or target in graph.transforms:
        return False
    if any(graph.parents[u] for u in graph.parents[target] if u != cause):
        return False
    if terms is None:
        return set(graph.discrete_parents(target)) <= {cause}
    groups = (members_of(term, graph.parent_names(target)) for term in terms)
    return terms == "additive" or all(len(set(x) - {graph.nodes[cause]}) <= 1 for x in groups)


def _dependence(moments: ParentMoments, a: int, b: int) -> tuple[float, float]:
    """Return the p-value of Pillai's trace, and the largest canonical correlation of two parents.

    n times the trace is Pearson's χ² for two discrete parents, and n r² for two numbers.
    """
    from scipy.special import chdtrc

    first, second = (_whitening(moments, u) for u in (a, b))
    if not first.shape[1] or not second.shape[1]:
        return 1.0, 0.0
    correlations = np.linalg.svd(first.T @ moments.scatter @ second, compute_uv=False)
    df = first.shape[1] * second.shape[1]
    return float(chdtrc(df, moments.n * (correlations**2).sum())), float(correlations.max())


def _whitening(moments: ParentMoments, parent: int) -> Floats:
    """Return combinations of a parent's columns that have the scatter I, by (column, any)."""
    is_own = moments.parents == parent
    values, vectors = np.linalg.eigh(moments.scatter[np.ix_(is_own, is_own)])
    is_kept = values > 1e-10 * values.max(initial=0)
    whitening = np.zeros((len(is_own), np.count_nonzero(is_kept)))
    whitening[is_own] = vectors[:, is_kept] / np.sqrt(values[is_kept])
    return whitening
