"""`Bins`, which makes a discrete node of a column of numbers. data/cuts.py learns the cuts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from bnlearn_params.errors import StructureError, TooLargeError, advice, one_of, shown, whole_number
from bnlearn_params.graph.intervals import between
from bnlearn_params.graph.labels import Label, plain
from bnlearn_params.graph.states import States, checked_labels

_MOST_BINS = 10_000
"""The limit for one node, so that a slip such as Bins(10**9) fails before it takes any memory."""


@dataclass(frozen=True)
class Bins:
    """A node's states as ranges of numbers.

    Give it as a node's entry in ``Structure(..., states=)``. The model then takes plain numbers
    for that node, in data and in evidence. The two outer bins are unbounded.

    Parameters
    ----------
    bins : int or list of float
        A list gives the cuts between the bins, in rising order. A number n asks for n bins of
        equal weight, whose cuts are weighted quantiles of the training rows. Cuts that tie are
        merged, with a warning.
    closed : {"right", "left"}, default "right"
        Which of its two ends a bin holds.
    labels : list, optional
        A name for each bin, from the lowest up. By default the states are pandas intervals.

    Raises
    ------
    StructureError
        If the cuts are not finite and rising, or the labels are not one for each bin.
    TooLargeError
        If there are more than 10,000 bins.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> ages = {"age": [23, 31, 38, 44, 52, 70]}
    >>> bins = bp.Bins([40, 65], labels=["young", "middle", "old"])
    >>> bp.count(bp.Structure("[age]", states={"age": bins}), ages)["age"].tolist()
    [3.0, 2.0, 1.0]

    Two bins of equal weight meet at the median:

    >>> model = bp.fit(bp.Structure("[age]", states={"age": bp.Bins(2)}), ages)
    >>> [str(state) for state in model.structure.states("age")]
    ['(-inf, 38.0]', '(38.0, inf]']
    """

    bins: int | Iterable[float]
    closed: str = "right"
    labels: Iterable[Label] | None = None

    def __post_init__(self) -> None:
        # The fields are stored as an int or as tuples, so that the value can be hashed.
        one_of("closed", self.closed, ("left", "right"))
        if isinstance(self.bins, Iterable) and not isinstance(self.bins, str):
            object.__setattr__(self, "bins", _checked_cuts(self.bins))
        else:
            object.__setattr__(self, "bins", whole_number("The number of bins", self.bins, 1))
        if (count := bin_count(self)) > _MOST_BINS:
            raise TooLargeError(
                f"{count:,} bins for one node are past the limit of {_MOST_BINS:,}. Ask for fewer, "
                "or keep the numbers whole with " + advice("kinds.Gaussian().", "--gaussian.")
            )
        if self.labels is not None:
            labels = tuple(checked_labels("Bins", self.labels))
            if len(labels) != count:
                raise StructureError(f"{count} bins need {count} labels, not {len(labels)}.")
            object.__setattr__(self, "labels", labels)


def bin_count(bins: Bins) -> int:
    return bins.bins if isinstance(bins.bins, int) else len(tuple(bins.bins)) + 1


def _checked_cuts(cuts: Iterable[object]) -> tuple[float, ...]:
    items = list(map(plain, cuts))
    finite = [x for x in items if (type(x) is int or type(x) is float) and math.isfinite(x)]
    if len(finite) < len(items) or any(a >= b for a, b in pairwise(finite)):
        fault = f"Cuts must be finite numbers in rising order, not {shown(items)}."
        raise StructureError(f"{fault} The outer bins are unbounded by themselves.")
    return tuple(map(float, finite))


def binned_states(cuts: Iterable[float], closed: str, labels: Iterable[Label] | None) -> States:
    """Return the states of the bins that these cuts make of the whole number line."""
    edges = [-math.inf, *cuts, math.inf]
    if labels is None:
        return States(pd.Interval(low, high, closed) for low, high in pairwise(edges))
    return States(labels, given_ranges=between(edges, closed))
