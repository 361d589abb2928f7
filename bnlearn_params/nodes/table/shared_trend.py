"""How the rows of one table move together, because their priors share an uncertain trend.

A row's prior is Dirichlet(s·m). The trend's error tilts every mean by the same main effects δ,

    m(δ) = softmax(log m + x δ),

where x marks the row's features (`row_means.Design`). Laplace's approximation gives the posterior
of δ the precision H = Σ over rows of c · (x xᵀ) ⊗ (diag m − m mᵀ) + I / sd², in which c is the
number of independent cases that the row is worth. With H = L Lᵀ, δ is L⁻ᵀ times independent
standard normal *factors*.
"""

import numpy as np

from bnlearn_params.arrays import Floats, normalised
from bnlearn_params.nodes.table.row_means import Design

_EFFECT_SD = 1.0


def loadings(design: Design, counts: Floats, alpha: Floats) -> Floats:
    """Return how far α moves for one sd of each factor, with the axes (row, state, factor)."""
    rows, states = counts.shape
    means, strengths, totals = normalised(alpha), alpha.sum(1), counts.sum(1)
    features = design.features(np.arange(rows))
    x = np.zeros((rows, design.size))
    x[np.arange(rows)[:, None], features] = 1
    contrasts = np.linalg.eigh(np.eye(states) - 1 / states)[1][:, 1:]
    slopes = means[..., None] * (contrasts - (means @ contrasts)[:, None])
    cases = totals * (strengths + 1) / (totals + strengths)
    curvature = cases[:, None, None] * (contrasts.T @ slopes)
    size = design.size * (states - 1)
    hessian = np.einsum("rf,rab,rg->fagb", x, curvature, x, optimize=True).reshape(size, size)
    root = np.linalg.inv(np.linalg.cholesky(hessian + np.eye(size) / _EFFECT_SD**2)).T
    tilts = (x @ root.reshape(design.size, -1)).reshape(rows, states - 1, size)
    moves: Floats = strengths[:, None, None] * (slopes @ tilts)
    posterior = counts + alpha
    total = posterior.sum(1, keepdims=True)
    allowed = posterior * (total - posterior) / (total + 1)
    excess = ((moves**2).sum(2) / np.maximum(allowed, 1e-300)).max(1)
    moves /= np.sqrt(np.maximum(excess, 1))[:, None, None]
    return moves
