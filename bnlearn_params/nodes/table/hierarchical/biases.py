"""Where the learned prior leaves the effect of a parent biased.

Arrays have the axes of a table: its parents, and then the node.
"""

import numpy as np

from bnlearn_params.arrays import Floats, normalised
from bnlearn_params.nodes.table.hierarchical.design import MOST_TILT_STATES

_MATERIAL_SHIFT = 0.5
"""In standard errors of one arm. Two opposite shifts of this leave an effect 89% coverage."""
_CLEAR_ASSOCIATION = 3.0
"""In standard deviations of Pearson's χ² under independence."""


def _margin(counts: Floats, *kept: int) -> Floats:
    margin: Floats = counts.sum(tuple(axis for axis in range(counts.ndim) if axis not in kept))
    return margin


def is_shrunk(counts: Floats, alpha: Floats, tilted: Floats) -> bool:
    """Return whether some parent's effect under `alpha` is far from that under the `tilted` α.

    An *arm* is one state of a parent. Its risk is the posterior mean, averaged over the other
    parents as the cases have them. Its error is a crude proportion's, (p (1 − p) + 1 / n) / n in
    variance, where the 1 / n keeps a risk near 0 or 1 from seeming exact.
    """
    cases = counts.sum(-1)
    if cases.ndim < 2 or not cases.any():
        return False
    means = [normalised(counts + own) for own in (alpha, tilted)]
    for parent in range(cases.ndim):
        others = cases.sum(parent, keepdims=True)[..., None] / cases.sum()
        old, new = (_margin(others * own, parent, cases.ndim) for own in means)
        n = _margin(cases, parent)[:, None]
        if ((n * (new - old)) ** 2 > _MATERIAL_SHIFT**2 * (n * new * (1 - new) + 1)).any():
            return True
    return False


def _are_associated(counts: Floats, first: int, second: int) -> bool:
    """Test two axes by Pearson's χ², which has the mean df and about the variance 2 df."""
    seen = _margin(counts, first, second)
    seen = seen[np.ix_(seen.any(1), seen.any(0))]
    if min(seen.shape) < 2:
        return False
    expected = np.outer(seen.sum(1), seen.sum(0) / seen.sum())
    df = (seen.shape[0] - 1) * (seen.shape[1] - 1)
    return bool(
        ((seen - expected) ** 2 / expected).sum() > df + _CLEAR_ASSOCIATION * (2 * df) ** 0.5
    )


def unadjusted_confounders(counts: Floats) -> list[int]:
    """Return the places of the parents that are too large for the tilt, yet confound another."""
    parents = range(counts.ndim - 1)
    return [
        site
        for site in parents
        if counts.shape[site] > MOST_TILT_STATES
        and _are_associated(counts, site, counts.ndim - 1)
        and any(_are_associated(counts, site, other) for other in parents if other != site)
    ]
