"""The features by which the rows of one table are regressed on its parents.

The *features* are an intercept, and an indicator for each state of each parent that is a
*predictor*. There are no interactions.
"""

import functools

import numpy as np

from bnlearn_params.arrays import Floats, Ints, starts_of, strides_of

MOST_TREND_STATES = 100
"""A parent with more states is no predictor of a trend. The cost is the cube of their number."""
MOST_TILT_STATES = 300
"""The same for the main effects. There is one fit and not many, so it can be larger."""


class Design:
    """The features for parents with `cards` states. Get one from `design_of`, which caches them.

    Attributes
    ----------
    predictors, predictor_cards
        The places of the parents that get features, and their numbers of states.
    size
        The number of features: the intercept, then each state of each predictor.
    decoding
        The stride, the number of states and the first feature, of the intercept and then of each
        predictor.
    """

    def __init__(self, cards: tuple[int, ...], is_ordered: tuple[bool, ...], most_states: int):
        self.cards, self.is_ordered = cards, is_ordered
        self.predictors = [k for k, card in enumerate(cards) if 1 < card <= most_states]
        self.predictor_cards = [cards[k] for k in self.predictors]
        strides = strides_of(cards)
        *firsts, self.size = starts_of([1, *self.predictor_cards]).tolist()
        self.decoding: Ints = np.array(
            [[1, *(strides[k] for k in self.predictors)], [1, *self.predictor_cards], firsts]
        )

    def features(self, rows: Ints) -> Ints:
        """Return the features that apply to some rows, with the axes (row, 1 + predictor)."""
        strides, cards, first_features = self.decoding
        features: Ints = rows[:, None] // strides % cards + first_features
        return features


@functools.lru_cache(2048)
def design_of(cards: tuple[int, ...], is_ordered: tuple[bool, ...], most_states: int) -> Design:
    """Return the design in which parents of up to `most_states` states are predictors."""
    if most_states > (largest := max(cards, default=0)):  # so that equal designs are one object
        return design_of(cards, is_ordered, largest)
    return Design(cards, is_ordered, most_states)


def sums_by_place(places: Ints, values: Floats, length: int) -> Floats:
    """Add each row of `values` to all of that row's `places`, in an array of `length` rows."""
    width = values.shape[1]
    cells = places[..., None] * width + np.arange(width)
    repeated = values.repeat(places.shape[1], axis=0)
    sums = np.bincount(cells.ravel(), repeated.ravel(), length * width)
    return sums.astype(np.float64, copy=False).reshape(length, width)
