"""The warning that an answer integrates over a Gaussian root whose column was far from normal.

Such a root is most often a covariate. While it is observed its own distribution plays no part, so
the fit only notes it (`learning/shapes.py`), and the warning waits for an answer that needs it.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import advice, listed, warn
from bnlearn_params.graph.graph import Graph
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


def warn_if_integrated_over(
    graph: Graph, roots: Collection[int], targets: Iterable[int], blocks: Sequence[Rows]
) -> None:
    """Warn of the `roots` that some row lacks, if a target or an observed node is below one."""
    if lacking := {v for v in roots for rows in blocks if np.isnan(rows.reals[v]).any()}:
        seen = (
            v for v in range(graph.width) for rows in blocks if _is_ever_observed(graph, rows, v)
        )
        warn_of_shapes(graph, lacking & graph.with_ancestors({*targets, *seen}))


def _is_ever_observed(graph: Graph, rows: Rows, v: int) -> bool:
    if v in graph.continuous:
        return not np.isnan(rows.reals[v]).all()
    return v in rows.likelihoods or bool((rows.columns[v] >= 0).any())


def warn_of_non_normal_roots(
    posterior: ParameterPosterior, targets: Iterable[int], rows: Rows
) -> None:
    """Do as `warn_if_integrated_over` does, for a verb that has the posterior at hand."""
    warn_if_integrated_over(posterior.graph, non_normal_roots(posterior), targets, [rows])
