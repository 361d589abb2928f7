"""The one function that turns counts and pseudo-counts into tables."""

from dataclasses import dataclass

import numpy as np

from bnlearn_params.graph.layout import Flags, Floats, Layout


@dataclass(frozen=True)
class Estimator:
    """`fallback` fills rows with nothing to go on. Cells marked `is_fixed` keep `fixed_values`."""

    layout: Layout
    method: str
    alpha: Floats | None
    fallback: Floats | None = None
    is_fixed: Flags | None = None
    fixed_values: Floats | None = None

    def __call__(self, counts: Floats) -> Floats:
        """Return n/Σn (MLE), max(n + α − 1, 0) normalised (MAP), or (n + α)/Σ(n + α) (Bayes)."""
        totals = counts if self.alpha is None else counts + self.alpha
        theta = self.layout.normalised(totals, self.fallback)
        if self.method == "map":
            theta = self.layout.normalised(np.maximum(totals - 1, 0), theta)
        return self.with_fixed(theta)

    def with_fixed(self, theta: Floats) -> Floats:
        if self.is_fixed is None or self.fixed_values is None:
            return theta
        return np.where(self.is_fixed, self.fixed_values, theta)

    def exponents(self) -> Floats:
        """Return β ≥ 0 such that the estimate maximises log-likelihood + Σ β log θ.

        For MAP with α < 1 there is no such β, as the density has no maximum; β is then 0.
        """
        if self.alpha is None:
            return np.zeros(self.layout.size)
        beta = np.maximum(self.alpha - 1, 0) if self.method == "map" else self.alpha
        return beta if self.is_fixed is None else np.where(self.is_fixed, 0, beta)

    def is_exact_maximiser(self) -> bool:
        return self.method != "map" or self.alpha is None or bool((self.alpha >= 1).all())
