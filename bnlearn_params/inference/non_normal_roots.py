"""The warning that an answer integrates over a Gaussian root whose column was far from normal.

Such a root is most often a covariate. While it is observed its own distribution plays no part, so
the fit only notes it (`learning/shapes.py`), and the warning waits for an answer that needs it.
"""

from collections.abc import Collection, Iterable, Sequence

from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import advice, listed, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.groups import merged_groups
from bnlearn_params.model.posterior import ParameterPosterior


def non_normal_roots(posterior: ParameterPosterior) -> list[int]:
    """Return those roots, as nodes of the posterior's own graph. One that `do` has set is none."""
    fit = posterior.learned.fit
    if fit is None or not fit.history.non_normal_roots:
        return []
    learned = set(fit.history.non_normal_roots).difference(fit.config.fixed)
    return [v for v in posterior.graph.continuous if posterior.holder(v) in learned]


def warn_of_shapes(graph: Graph, roots: Collection[int]) -> None:
    if roots:
        warn(
            f"This answer takes {listed([graph.nodes[v] for v in sorted(roots)], 6)} to be normal, "
            "where the training data was skewed or heaped. Supply the values, or fit with "
            + advice("a transform or Bins.", "--transform or --bins.")
        )


def warn_if_lacking(graph: Graph, roots: Collection[int], rows: Rows) -> set[int]:
    """For a verb that fills in every node, warn of the `roots` that a row lacks. Return those."""
    lacking = {v for v in roots if not rows.is_observed(v).all()}
    warn_of_shapes(graph, lacking)
    return lacking


def warn_if_integrated_over(
    graph: Graph,
    roots: Collection[int],
    targets: Iterable[int],
    blocks: Sequence[Rows],
    ahead: int | None = None,
) -> set[int]:
    """Warn of the `roots` that some row lacks and that bear on the targets, and return those.

    A target counts as lacking, and so does a root in the future steps of a forecast.
    """
    if not roots:
        return set()
    targets = set(targets)
    lacking = {v for v in roots for rows in blocks if v in targets or not rows.is_observed(v).all()}
    if graph.is_dynamic:  # where a root may reach a target through any other step
        lacking.update(v for v in roots if ahead and v not in graph.static)
    elif lacking:
        lacking &= _connected_to(graph, targets, blocks)
    warn_of_shapes(graph, lacking)
    return lacking


def _connected_to(graph: Graph, targets: set[int], blocks: Sequence[Rows]) -> set[int]:
    """Return the nodes that, in some row, the evidence may not d-separate from the targets.

    They are those that the moral graph of all relevant ancestors joins to a target, once the nodes
    that every row observes are cut out.
    """
    seen = {v: [rows.is_observed(v) for rows in blocks] for v in set(range(graph.width)) - targets}
    always = {v for v, own in seen.items() if all(flags.all() for flags in own)}
    ever = {v for v, own in seen.items() if any(flags.any() for flags in own)}
    ancestors = graph.with_ancestors(targets.union(ever, *(rows.likelihoods for rows in blocks)))
    families = ({v, *graph.parents[v]} - always for v in ancestors)
    groups = merged_groups(sorted(family) for family in families)
    return targets.union(*(group for group in groups if not targets.isdisjoint(group)))


def warn_of_non_normal_roots(
    posterior: ParameterPosterior, targets: Iterable[int], rows: Rows
) -> None:
    """Do as `warn_if_integrated_over` does, for a verb that has the posterior at hand."""
    warn_if_integrated_over(posterior.graph, non_normal_roots(posterior), targets, [rows])
