"""Answering under many draws of θ by solving under few, where the answer is linear in θ.

With ample data the posterior is narrow, and an answer is nearly linear across it. A regression on
the first draws finds that line and tests it. If it holds, it answers for the other draws, which
keep their own shape, such as Student's tails. If not, every draw is solved.
"""

from collections.abc import Callable

import numpy as np

from bnlearn_params.arrays import Floats

_SPARE_DRAWS = 40
"""The regression has twice as many draws as terms, and so many more, to estimate its error."""
_MOST_ERROR = 0.1
"""The residual sd that is allowed, as a share of the answer's. It is 0.5% of the width."""


def answers_by_line(
    solve: Callable[[Floats], Floats], thetas: Floats, slack: Floats | float = 0.0
) -> Floats:
    """Return about what `solve(thetas)` does, with the axes (draw, answer).

    `slack` is a further residual sd that each answer is allowed.
    """
    # The steps of an unrolled network have copies of one parameter, which count once.
    _, distinct = np.unique(thetas[:2], axis=1, return_index=True)
    terms = thetas[:, distinct[np.ptp(thetas[:, distinct], axis=0) > 0]]
    count = 2 * terms.shape[1] + _SPARE_DRAWS
    if 3 * count > len(thetas):
        return solve(thetas)
    solved = solve(thetas[:count])
    if np.isfinite(solved).all():
        design = np.column_stack([np.ones(len(terms)), (terms - terms.mean(0)) / terms.std(0)])
        # A table's rows sum to 1, so the columns are collinear but for rounding.
        coefficients, _, rank, _ = np.linalg.lstsq(design[:count], solved - solved[0], rcond=1e-9)
        on_line = solved[0] + design @ coefficients
        errors = np.sqrt(((solved - on_line[:count]) ** 2).sum(0) / (count - rank))
        if (errors <= _MOST_ERROR * solved.std(0) + slack).all():
            return np.concatenate([solved, on_line[count:]])
    return np.concatenate([solved, solve(thetas[count:])])
