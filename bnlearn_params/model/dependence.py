"""Parents that the graph holds independent, and that the training data shows are not.

Users list their confounders as roots, as they would in a regression. That does no harm while all
are observed, but the model fills in one that is not as if the others said nothing about it. A fit
keeps no rows, but the statistics of a child show how its parents go together.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.nodes.parent_moments import ParentMoments

if TYPE_CHECKING:
    from bnlearn_params.model.fitted import Fit

_LEVEL = 1e-3
_LEAST_CORRELATION = 0.1
"""With many rows, a dependence can be certain and yet too weak to matter."""
_LEAST_EXPECTED = 2.0
"""Two states that chance brings together less often are left out. One coincidence of them would
make χ² huge."""
_FEW_GAPS = 0.03
"""Filling in less than this share of a column badly does little harm."""


class Dependence(NamedTuple):
    """The largest canonical correlation of two parents of a `child`, and its p-value."""

    correlation: float
    p_value: float
    child: int
    parents: tuple[int, int]


class _Whitening(NamedTuple):
    """Combinations of a parent's columns that have the scatter I, by (column, combination).

    `cases` is about how many cases each rests on, which for a rare state is its count.
    """

    matrix: Floats
    cases: Floats


def dependences(fit: "Fit", v: int, matters: Callable[[set[int]], bool]) -> Iterator[Dependence]:
    """Test each pair of node v's parents that `matters` and has no ancestor in common."""
    graph, assembly = fit.joint.graph, fit.joint.assembly
    learned = [u for u in graph.parents[v] if u not in fit.config.fixed]
    if len(learned) < 2 or len(assembly.sharers_of(v)) > 1:
        return
    ancestors = {u: graph.with_ancestors({u}) for u in learned}
    pairs = [
        (a, b)
        for a, b in combinations(learned, 2)
        if ancestors[a].isdisjoint(ancestors[b]) and matters({a, b})
    ]
    statistics = fit.available[assembly.owner[v]]
    if pairs and (moments := assembly.model_of(v).parent_moments(statistics, v)):
        whitenings = {u: _whitening(moments, u, u in graph.continuous) for u in learned}
        for a, b in pairs:
            yield Dependence(*_pillai(moments, whitenings[a], whitenings[b]), v, (a, b))


def dependences_with_gaps(fit: "Fit") -> list[Dependence]:
    """Return the tests of the pairs in which EM filled in enough to bias their child."""
    graph, sufficient = fit.joint.graph, fit.sufficient
    # Over time, the parents in the last step are roots only in form.
    if not sufficient.expected or graph.is_dynamic or len(sufficient.gaps) != len(graph.nodes):
        return []
    gappy = set(np.flatnonzero(sufficient.gaps > _FEW_GAPS * sufficient.rows).tolist())

    def has_gaps(nodes: Iterable[int]) -> bool:
        return not gappy.isdisjoint(nodes)

    children = (v for v, parents in enumerate(graph.parents) if has_gaps(parents))
    learned = (v for v in children if v not in fit.config.fixed)
    return [test for v in learned for test in dependences(fit, v, has_gaps)]


def strongest(tests: Iterable[Dependence]) -> Dependence | None:
    """Return the strongest that matters, of those beyond chance by Bonferroni's correction."""
    tests = list(tests)
    found = (test for test in tests if test.p_value * len(tests) < _LEVEL)
    return max((test for test in found if test.correlation > _LEAST_CORRELATION), default=None)


def _pillai(moments: ParentMoments, first: _Whitening, second: _Whitening) -> tuple[float, float]:
    """Return two whitened parents' largest canonical correlation, and Pillai's p-value.

    n times Pillai's trace is Pearson's χ² for two discrete parents, and n r² for two numbers.
    """
    from scipy.special import chdtrc

    is_tested = np.outer(first.cases, second.cases) >= _LEAST_EXPECTED * moments.n
    if not (df := np.count_nonzero(is_tested)):
        return 0.0, 1.0
    cross_products = first.matrix.T @ moments.scatter @ second.matrix * is_tested
    correlations = np.linalg.svd(cross_products, compute_uv=False)
    return float(correlations.max()), float(chdtrc(df, moments.n * (correlations**2).sum()))


def _whitening(moments: ParentMoments, parent: int, is_number: bool) -> _Whitening:
    is_own = moments.parents == parent
    values, vectors = np.linalg.eigh(moments.scatter[np.ix_(is_own, is_own)])
    is_kept = values > 1e-10 * values.max(initial=0)
    whitening = np.zeros((len(is_own), np.count_nonzero(is_kept)))
    whitening[is_own] = vectors[:, is_kept] / np.sqrt(values[is_kept])
    return _Whitening(whitening, np.where(is_number, moments.n, values[is_kept]))
