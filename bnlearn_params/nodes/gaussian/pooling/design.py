"""The shared effects of a pooled node, and the test of whether it needs them.

Effects are coded by orthonormal contrasts, so the order of a parent's states does not matter.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.nodes.columns import centres_and_scales
from bnlearn_params.nodes.gaussian.default_prior import LEAST_DF, residuals_of
from bnlearn_params.nodes.gaussian.regression import GaussianStatistics

WIDE, INTERACTIONS = -1, 0
"""The families of components. Each parent with many states has one more, numbered from 1."""

_MANY_STATES = 10
"""From so many states on, as of schools or sites, a parent's own effect is shrunk too."""
_AMPLE_CASES = 30
"""With so many cases for each coefficient in every configuration, pooling would gain nothing."""
_FEWEST_CASES = 10
"""Beyond the coefficients of the additive regression, it takes so many cases to learn a prior."""
_FEWEST_SHRUNK = 3
"""Shrinking fewer means than this gains nothing (Stein 1956)."""
_LEAST_NOISE = 1e-8
"""Below this share of the column's variance, the normal equations would lose too many digits."""
_CONSTANT = 1e-12
"""A variance below this, in standard units, is rounding."""
_MOST_EFFECTS = 500
_MOST_CELLS = 2**23
"""The most numbers in Z. Interactions that do not fit are left to the remainders d."""


class Component(NamedTuple):
    """Effects on one coefficient that share a variance. `columns` is by (configuration, effect)."""

    coefficient: int
    columns: Floats
    family: int
    is_contrast: bool = True


class Design(NamedTuple):
    """Z, with the axes (configuration, coefficient, effect), and its components.

    Attributes
    ----------
    component_of
        The component of each effect, and then that of each coefficient's remainders.
    families
        The family of each component.
    is_contrast
        Marks the effects that depend on the graph alone. They are linearly independent.
    """

    matrix: Floats
    component_of: Ints
    families: Ints
    is_contrast: Flags


def is_pooled(cards: Sequence[int], available: GaussianStatistics) -> bool:
    """Whether a node with discrete parents of so many states gains by pooling, and can learn to."""
    n, width = available.moments.n, available.moments.mean.shape[1]
    if len(n) == 1 or n.min() >= _AMPLE_CASES * width:
        return False
    additive = width + sum(card - 1 for card in cards if card < _MANY_STATES)
    if n.sum() < additive + _FEWEST_CASES or additive > _most_effects(len(n), width):
        return False
    scale = centres_and_scales(available.columns)[1][-1]
    residuals = residuals_of(available, scale)
    df = residuals.df.sum()
    if not available.columns.scatter[-1].any() or (
        df >= 1 and residuals.rss.sum() < _LEAST_NOISE * df * scale**2
    ):
        return False
    shrunk = len(n) * width - additive
    return shrunk >= _FEWEST_SHRUNK or (shrunk > 0 and bool((residuals.df < LEAST_DF).any()))


def _most_effects(configurations: int, width: int) -> int:
    return min(_MOST_EFFECTS, _MOST_CELLS // (configurations * width))


def _contrasts(card: int) -> Floats:
    """Return Helmert's contrasts, made orthonormal, with the axes (state, contrast)."""
    state, k = np.arange(card)[:, None], np.arange(1, card)
    return np.asarray(((state < k) - k * (state == k)) / np.sqrt(k * (k + 1)))


def _means_by_state(codes: Ints, cases: Floats, values: Floats) -> Floats:
    """Give each configuration the mean of some values over the cases that share a parent's state.

    With those as covariates, shrinking that parent's effect leaves the effects of the others
    unconfounded (Mundlak 1978, "On the pooling of time series and cross section data").
    """
    sums = np.zeros((codes.max() + 1, values.shape[1]))
    np.add.at(sums, codes, cases[:, None] * values)
    return np.asarray((sums / np.maximum(np.bincount(codes, cases), 1e-300)[:, None])[codes])


class _Builder:
    """Lists the components, the most needed first, for as long as there is room for them."""

    def __init__(self, cards: Sequence[int], moments: Moments) -> None:
        self.cards, self.moments = [card for card in cards if card > 1], moments
        self.configurations, self.width = moments.mean.shape
        self.codes = np.indices(self.cards).reshape(len(self.cards), -1)
        self.room = _most_effects(self.configurations, self.width)
        self.few = [k for k, card in enumerate(self.cards) if card < _MANY_STATES]
        self.many = [k for k, card in enumerate(self.cards) if card >= _MANY_STATES]

    def _columns(self, parents: Sequence[int]) -> Floats:
        """Return the products of some parents' contrasts. For no parents, that is a constant."""
        columns: Floats = np.ones((self.configurations, 1))
        for k in parents:
            products = columns[:, :, None] * _contrasts(self.cards[k])[self.codes[k], None]
            columns = products.reshape(self.configurations, -1)
        return columns

    def _effect(self, coefficient: int, parents: Sequence[int], family: int) -> Iterator[Component]:
        """Yield an effect that has room. That of all the parents together is the remainder's."""
        size = math.prod(self.cards[k] - 1 for k in parents)
        if size <= self.room and len(parents) < len(self.cards):
            self.room -= size
            yield Component(coefficient, self._columns(parents), family)

    def _with_many_states(self, k: int) -> Iterator[Component]:
        """Yield the means of the other parents in each of its states, and then its own effect.

        A parent that is constant within each state, as a treatment given by site is, would be the
        same as its mean. So that is left out, and the sites count as random, as in a cluster trial.
        """
        n, numbers = self.moments.n, self.moments.mean[:, :-1]
        others = np.hstack([*(self._columns([u]) for u in self.few), numbers])
        others = others - n @ others / n.sum()
        means = _means_by_state(self.codes[k], n, others)
        within = n @ (others - means) ** 2
        within[len(within) - numbers.shape[1] :] += self.moments.scatter.sum(0).diagonal()[:-1]
        means = means * (within > _CONSTANT * n.sum())
        if means.shape[1]:
            self.room -= means.shape[1]
            yield Component(0, means, WIDE, is_contrast=False)
        yield from self._effect(0, [k], family=1 + k)

    def components(self) -> Iterator[Component]:
        for coefficient in range(self.width):
            yield from self._effect(coefficient, [], WIDE)
        for k in self.few:
            yield from self._effect(0, [k], WIDE)
        for k in self.many:
            yield from self._with_many_states(k)
        parents = sorted(range(len(self.cards)), key=self.cards.__getitem__)
        for pair in combinations(parents, 2):
            yield from self._effect(0, pair, INTERACTIONS)
        for k in parents:
            for slope in range(1, self.width):
                yield from self._effect(slope, [k], INTERACTIONS)

    def remainders(self) -> list[int]:
        """Return the family of each coefficient's remainders. A lone parent's are its effects."""
        of_intercept = INTERACTIONS if len(self.cards) > 1 else 1 if self.many else WIDE
        return [of_intercept] + [INTERACTIONS] * (self.width - 1)


def design_of(cards: Sequence[int], moments: Moments) -> Design:
    """Return the design for discrete parents of so many states, and moments in standard units."""
    builder = _Builder(cards, moments)
    components = list(builder.components())
    sizes = [own.columns.shape[1] for own in components]
    coefficients = np.repeat([own.coefficient for own in components], sizes)
    columns = np.hstack([own.columns for own in components])
    matrix = columns[:, None] * (coefficients == np.arange(builder.width)[:, None])
    families = np.array([own.family for own in components] + builder.remainders())
    component_of = np.repeat(np.arange(len(families)), sizes + [1] * builder.width)
    is_contrast = np.repeat([own.is_contrast for own in components], sizes)
    return Design(matrix, component_of, families, is_contrast)
