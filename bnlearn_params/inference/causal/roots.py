"""The warning that an effect is averaged over a population that the data does not have.

Where confounders are roots, the model draws them independently, and its average is over people who
do not exist.
"""

from collections.abc import Callable, Iterator

from bnlearn_params.errors import advice, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.terms import members_of
from bnlearn_params.model.dependence import Dependence, dependences, strongest
from bnlearn_params.model.posterior import ParameterPosterior
from bnlearn_params.nodes.regression_kind import terms_of


def warn_if_parents_are_dependent(
    posterior: ParameterPosterior, cause: int, target: int, observed: set[int], *, has_data: bool
) -> None:
    """Test each pair of parents that the graph holds independent, and that the effect averages."""
    graph = posterior.graph
    if not posterior.learned.fit or (not observed and is_additive_in_roots(graph, cause, target)):
        return
    relevant = _ancestors_once_set(graph, cause, target)

    def is_averaged(pair: set[int]) -> bool:
        return pair <= relevant and not pair <= observed and cause not in graph.with_ancestors(pair)

    children = graph.with_ancestors({target})
    if found := strongest(
        test for v in children for test in _dependences(posterior, v, is_averaged)
    ):
        correlation, (a, b) = found.correlation, found.parents
        remedy = f"Average over your own rows, with {advice('data=', '--data')}"
        if has_data:
            remedy = "Give the data a column for each"
        warn(
            f"This effect is averaged over {graph.name(a)} and {graph.name(b)} as if they were "
            f"independent, but in the training data they are not (correlation {correlation:.2f}). "
            f"{remedy}, or join them by an edge."
        )


def _dependences(
    posterior: ParameterPosterior, v: int, matters: Callable[[set[int]], bool]
) -> Iterator[Dependence]:
    """Test node v's parents by the statistics of its holder.

    Over time, only a first step and a static node count each subject once, as the test assumes.
    """
    fit, learned, holder = posterior.learned.fit, posterior.learned.graph, posterior.holder(v)
    if fit is None or holder is None:
        return
    if learned.is_dynamic and holder < learned.width and holder not in learned.static:
        return
    copy_of = dict(zip(learned.parents[holder], posterior.graph.parents[v], strict=True))
    for test in dependences(fit, holder, lambda pair: matters({copy_of[u] for u in pair})):
        yield test._replace(child=v, parents=(copy_of[test.parents[0]], copy_of[test.parents[1]]))


def _ancestors_once_set(graph: Graph, cause: int, target: int) -> set[int]:
    found, waiting = set[int](), [target]
    while waiting:
        new = set(graph.parents[waiting.pop()]) - found - {cause}
        found |= new
        waiting += new
    return found


def is_additive_in_roots(graph: Graph, cause: int, target: int) -> bool:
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
