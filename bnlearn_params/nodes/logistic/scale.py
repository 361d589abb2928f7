"""Learning how far a logistic node's default prior shrinks its coefficients.

The prior has the precision Λ(s) = Λ₀ + Λ₁ / s², where s is the sd of an effect. With the likelihood
expanded as l · t − tᵀ H t / 2, Laplace's approximation of the marginal likelihood is

    log Z(s) = ½ lᵀ (H + Λ)⁻¹ l − ½ log det (H + Λ) + ½ log det Λ + a constant.

s is the mode of log s under a flat prior on s, which is never zero. It is taken from a grid, so
that learning it again from the fit that it gave soon changes nothing.
"""

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.nodes.logistic.curve import Design
from bnlearn_params.nodes.logistic.prior import EFFECT_SD

_SCALES = EFFECT_SD * 2.0 ** -np.arange(0, 5.25, 0.25)
_FEWEST_FEATURES = 4
"""Fewer coefficients say too little of their own size."""
_AMPLE_CASES = 20
"""With so many cases for each feature and each state, the prior hardly matters."""
_MOST_PARAMETERS = 1000


def is_thin(design: Design, cases: float) -> bool:
    """Whether a node with so many cases learns its scale."""
    states = 2 if design.is_ordinal else design.logits + 1
    has_size = design.features >= _FEWEST_FEATURES and 0 < design.size <= _MOST_PARAMETERS
    return has_size and 0 < cases < _AMPLE_CASES * design.features * states


def learned_scale(linear: Floats, curvature: Floats, widest: Floats, intercepts: int) -> float:
    """Return s, given l, H and Λ(`EFFECT_SD`) in free coordinates, which begin with intercepts."""
    of_effects = widest.copy()
    of_effects[:intercepts] = 0
    # In the coordinates that make H + Λ the identity, a smaller s only adds to a diagonal.
    whitening = np.linalg.inv(np.linalg.cholesky(curvature + widest))
    values, vectors = np.linalg.eigh(whitening @ of_effects @ whitening.T)
    diagonals = 1 + ((EFFECT_SD / _SCALES[:, None]) ** 2 - 1) * np.maximum(values, 0)
    logs = ((vectors.T @ whitening @ linear) ** 2 / diagonals - np.log(diagonals)).sum(1) / 2
    # log det Λ has −2 log s for each effect, and the 1 is the Jacobian that turns s into log s.
    logs -= (len(linear) - intercepts - 1) * np.log(_SCALES)
    return float(_SCALES[logs.argmax()])
