"""What an update carries over from the old fit, and when that is a poor stand-in for its rows.

An update adds the new rows' statistics to `decay` times the old ones. That is exact where
statistics do not depend on θ. Otherwise it is incremental EM: the old rows keep the statistics
that they had at the old θ. If they had gaps, `old_rows.py` then corrects the result.
"""

from dataclasses import dataclass

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.e_step import Shard
from bnlearn_params.errors import ApproximationWarning, listed, warn
from bnlearn_params.learning.kept_cases import shard_of, without_cases
from bnlearn_params.model.assembly import Assembly, Statistics
from bnlearn_params.model.cases import Cases
from bnlearn_params.model.fitted import Fit
from bnlearn_params.model.knowledge import Places
from bnlearn_params.nodes.updates import Update

_MOST_ANCESTORS = 16
"""How many of the latest fits an update remembers that it came from, besides the first."""
_MOST_GROWTH = 10
"""Updates draw a warning once they have so many times the rows of the first fit, if…"""
_MOST_FILLED_SHARE = 0.5
"""…over this share of a node's cases are old rows that EM filled in."""


@dataclass(frozen=True)
class Past:
    """The old rows of an update, each weighed by the decay.

    The `cases` are read again, as the `shard`. The other rows are only there as `held` statistics.
    `available` has the statistics of all complete families.
    """

    fit: Fit
    available: Statistics
    held: Statistics
    cases: dict[int, Cases]
    shard: Shard
    decay: float

    @property
    def ancestors(self) -> tuple[tuple[int, float], ...]:
        """Those of the update, by which `compare` tells the added cases from the old."""
        first, *later = *self.fit.history.ancestors, (self.fit.fingerprint, 1.0)
        kept = first, *later[-_MOST_ANCESTORS:]
        return tuple((fingerprint, weight * self.decay) for fingerprint, weight in kept)


def past_of(fit: Fit, decay: float) -> Past:
    assembly = fit.joint.assembly
    decayed = {v: Cases(codes, weights * decay) for v, (codes, weights) in fit.cases.items()}
    cases = {v: own for v, own in decayed.items() if own.weights.any()}
    shard = shard_of(assembly, cases)
    statistics = fit.sufficient.statistics * decay
    held = without_cases(assembly, statistics, fit.joint.theta, shard, fit.has_posterior)
    return Past(fit, fit.available * decay, held, cases, shard, decay)


def zeros_kept(assembly: Assembly, start: Floats, theta: Floats) -> Places:
    """Return the places in each discrete node's parameters where EM's start has left a zero."""
    graph, is_zero = assembly.graph, (start == 0) & (theta == 0)
    discrete = (v for v in range(len(graph.nodes)) if v not in graph.continuous)
    places = ((v, tuple(np.flatnonzero(is_zero[assembly.part(v)]).tolist())) for v in discrete)
    return tuple((v, own) for v, own in places if own)


def warn_if_moved(assembly: Assembly, nodes: list[int]) -> None:
    if nodes:
        warn(
            f"This batch has moved {_names(assembly, nodes)} far from the old estimate. The old "
            "rows are no longer at hand, and were summarised at that estimate, so the update may "
            "be far from one fit on all rows. Fit again on all rows, or give batches that are "
            "alike.",
            ApproximationWarning,
        )


def _names(assembly: Assembly, nodes: list[int]) -> str:
    sharers = sorted({u for v in nodes for u in assembly.sharers_of(v)})
    return listed((assembly.graph.nodes[v] for v in sharers), 6)


def warn_if_stale(past: Past, new: Fit) -> None:
    """Name the nodes whose held statistics keep the update away from one fit on all the rows.

    This is for an update that knows no more of the old rows than those (see `old_rows.py`).
    One batch may move a node too far. Or many may each move it a little: updates are online EM
    with steps of 1/t, which forgets its start more slowly than 1/√t once over half of the
    information is missing.
    """
    assembly, old = new.joint.assembly, past.fit
    has_grown = past.decay == 1 and new.sufficient.rows >= _MOST_GROWTH * new.history.first_rows
    moved: list[int] = []
    anchored: list[int] = []
    for k, (model, part) in enumerate(zip(assembly.models, assembly.parts, strict=True)):
        if not (old.sufficient.expected or model.needs_passes):
            continue
        statistics = past.held[k], past.available[k], new.sufficient.statistics[k]
        update = Update(*statistics, old.joint.theta[part], new.joint.theta[part])
        moved += model.stale_nodes(update)
        if has_grown and old.sufficient.expected:
            learned = (v for v in model.nodes if model.size and v not in new.config.fixed)
            anchored += [v for v in learned if model.filled_share(update, v) > _MOST_FILLED_SHARE]

    warn_if_moved(assembly, moved)
    if anchored and not moved:
        warn(
            f"Most cases of {_names(assembly, anchored)} have gaps that were filled in at earlier "
            f"estimates, which go back to a fit on only {new.history.first_rows:,} rows. Updates "
            "forget such a start slowly, so they may be far from one fit. Fit again on all rows.",
            ApproximationWarning,
        )
