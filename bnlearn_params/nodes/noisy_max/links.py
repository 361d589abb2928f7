"""The mathematics of noisy-MAX.

`links` has one row for the leak and one for each state of each parent: the distribution of that
cause's own effect, from absent to strongest. P(child ≤ k) = Π over the row's causes of P(effect ≤
k).
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from bnlearn_params.arrays import Floats, Ints, logarithm, normalised, softmax


def chain_factors(links: Floats) -> Floats:
    """Return P(max(a, effect) = b), with the axes (cause, a, b)."""
    width = links.shape[1]
    return (  # type: ignore[no-any-return]
        np.triu(np.ones((width, width)), 1) * links[:, None, :]
        + np.eye(width) * links.cumsum(1)[:, :, None]
    )


def effect_counts(
    counts: Floats, links: Floats, random: np.random.Generator | None = None
) -> Floats:
    """Turn counts of `chain_factors` into counts of effects: expected, or else drawn.

    A step up to b shows the effect b. Staying at a hides an effect of at most a.
    """
    hidden = normalised(np.tril(np.ones(counts.shape[1:])) * links[:, None, :])
    stays = np.diagonal(counts, 0, 1, 2)
    shared = (
        stays[..., None] * hidden
        if random is None
        else random.multinomial(np.rint(stays).astype(np.int64), hidden)
    )
    return np.triu(counts, 1).sum(1) + shared.sum(1)  # type: ignore[no-any-return]


def child_distribution(causes: Iterable[Floats]) -> Floats:
    """Combine effects' distributions, which broadcast, with no subtraction to lose a small one."""

    def stronger(a: Floats, b: Floats) -> Floats:
        below = np.concatenate([0 * b[..., :1], b[..., :-1].cumsum(-1)], axis=-1)
        return b * a.cumsum(-1) + a * below  # type: ignore[no-any-return]

    return reduce(stronger, causes)


def expanded(causes: Sequence[Floats]) -> Floats:
    """Return the full table, given the leak and then each parent's links."""
    leak, *links = causes
    shaped = (x.reshape(len(x), *[1] * (len(links) - k - 1), -1) for k, x in enumerate(links))
    return child_distribution([leak.ravel(), *shaped])


def information(links: Floats, present: Floats, starts: Ints, weights: Floats) -> Floats:
    """Return some cases' Fisher information about P(effect ≤ k), by cause and k < K − 1.

    `present` has the axes (cause, case): 1 for the states that a case has, or their shares where
    it has a gap. The causes of one parent begin at `starts`.
    """
    tails, levels = links.cumsum(1)[:, :-1], links.shape[1] - 1
    own = np.maximum(np.add.reduceat(tails.T[:, :, None] * present, starts[:-1], axis=1), 1e-300)
    below = own.prod(axis=1)
    inverse = 1 / np.maximum(np.diff(below, axis=0, prepend=0, append=1), 1e-12)
    slopes = present * below[:, None] / own.repeat(np.diff(starts), axis=1)
    result = np.zeros((len(links), levels, len(links), levels))
    for k in range(levels):
        result[:, k, :, k] = (slopes[k] * (weights * (inverse[k] + inverse[k + 1]))) @ slopes[k].T
        if k:
            result[:, k, :, k - 1] = -(slopes[k] * (weights * inverse[k])) @ slopes[k - 1].T
            result[:, k - 1, :, k] = result[:, k, :, k - 1].T
    return result.reshape(tails.size, tails.size)


def laplace_draws(
    links: Floats, known: Floats, prior_size: float, random: np.random.Generator, count: int
) -> Floats:
    """Draw free `links` from a normal in their log-odds, given their `information`."""
    from scipy.linalg import solve_triangular

    causes, width = links.shape
    spread = links[:, :, None] * (np.eye(width) - links[:, None, :])  # ∂θ / ∂ logits
    slopes = spread.cumsum(1)[:, :-1, 1:]
    blocks = known.reshape(causes, width - 1, causes, width - 1)
    precision = np.einsum("aki,akbl,blj->aibj", slopes, blocks, slopes, optimize=True).copy()
    # A Dirichlet's own curvature, and 1/25 so that no log-odds has an sd above 5.
    precision[np.arange(causes), :, np.arange(causes)] += (
        prior_size * spread[:, 1:, 1:] + np.eye(width - 1) / 25
    )
    root = np.linalg.cholesky(precision.reshape(known.shape))
    noise = solve_triangular(root.T, random.standard_normal((len(root), count))).T
    return softmax(
        logarithm(links) + np.pad(noise.reshape(count, causes, -1), ((0, 0), (0, 0), (1, 0)))
    )
