"""A few thousand of the rows, kept from the one pass over the data, to make EM's starts from.

EM itself sees only planned solvers, which may lie on disk or on a cluster. The sample is drawn by
giving each row a random key and keeping the least keys, so the samples of two blocks merge into a
sample of both.
"""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from bnlearn_params.arrays import Codes, Flags, Floats, Ints, read_only
from bnlearn_params.data.rows import Rows

MOST_ROWS = 4096


@lru_cache(maxsize=8)  # most blocks have one length
def _least_keys(count: int) -> tuple[Ints, Floats]:
    """Return which of so many rows have the least keys, in order, and those keys.

    The k-th least of n uniform keys is about k / n, so only the least need be drawn.
    """
    ranked = np.random.default_rng(0).choice(count, min(count, MOST_ROWS), replace=False)
    order = ranked.argsort()
    return ranked[order], read_only((order + 0.5) / count)


def _least(keys: Floats) -> Ints:
    """Return the places of the `MOST_ROWS` least keys, in order. A tie goes to the earlier."""
    if len(keys) <= MOST_ROWS:
        return np.arange(len(keys))
    last = np.partition(keys, MOST_ROWS - 1)[MOST_ROWS - 1]
    is_kept = keys < last
    is_kept[np.flatnonzero(keys == last)[: MOST_ROWS - np.count_nonzero(is_kept)]] = True
    return np.flatnonzero(is_kept)


@dataclass(frozen=True)
class Pilot:
    """Rows in the data's order, with a column for every node. Over time a row is one step.

    Attributes
    ----------
    codes
        With the axes (node, row). The default, with no nodes, stands for a block with no gaps.
    reals
        The values of each continuous node.
    weights, keys
        Each row's weight, and its random key.
    total
        The weight of the rows from which these were drawn.
    is_whole
        Whether these are all the rows, and none was set by an intervention.
    is_first
        Over time, marks the steps that begin a sequence.
    """

    codes: Codes = field(default_factory=lambda: np.empty((0, 0), np.int8))
    reals: dict[int, Floats] = field(default_factory=dict)
    weights: Floats = field(default_factory=lambda: np.empty(0))
    keys: Floats = field(default_factory=lambda: np.empty(0))
    total: float = 0.0
    is_whole: bool = False
    is_first: Flags = field(default_factory=lambda: np.empty(0, np.bool_))

    @staticmethod
    def of(rows: Rows, is_first: Flags | None) -> "Pilot":
        weights: Floats
        if rows.weights is None:
            count, (chosen, keys) = len(rows), _least_keys(len(rows))
            weights, total = np.ones(len(chosen)), float(count)
        else:
            counted = np.flatnonzero(rows.weights)
            count, (places, keys) = len(counted), _least_keys(len(counted))
            chosen = counted[places]
            weights, total = rows.weights[chosen], float(rows.weights.sum())
        reals = {v: values[chosen] for v, values in rows.reals.items()}
        is_whole = count <= MOST_ROWS and not (rows.interventions or rows.likelihoods)
        firsts = np.ones(len(chosen), np.bool_) if is_first is None else is_first[chosen]
        return Pilot(rows.codes(None, chosen), reals, weights, keys, total, is_whole, firsts)

    def __len__(self) -> int:
        return len(self.weights)

    def __add__(self, other: "Pilot") -> "Pilot":
        both = [pilot for pilot in (self, other) if len(pilot)]
        if not both:
            return self
        keys = np.concatenate([pilot.keys for pilot in both])
        kept = _least(keys)
        codes = np.concatenate([pilot.codes for pilot in both], axis=1).take(kept, axis=1)
        reals = {v: np.concatenate([pilot.reals[v] for pilot in both])[kept] for v in both[0].reals}
        weights = np.concatenate([pilot.weights for pilot in both])[kept]
        is_whole = self.is_whole and other.is_whole and len(kept) == len(keys)
        is_first = np.concatenate([pilot.is_first for pilot in both])[kept]
        return Pilot(
            codes, reals, weights, keys[kept], self.total + other.total, is_whole, is_first
        )

    def merged(self) -> "Pilot":
        """Return the distinct rows in sorted order, with weights that add up to the `total`.

        Starts made from those do not depend on the order of the rows, or on whether they are
        repeated or weighted.
        """
        numbers = (np.nan_to_num(values, nan=np.inf) for values in self.reals.values())
        cells = np.array([*self.codes, *numbers])
        order = np.lexsort(cells)
        is_new = np.append(True, (cells[:, order[1:]] != cells[:, order[:-1]]).any(axis=0))
        weights = np.add.reduceat(self.weights[order], np.flatnonzero(is_new))
        weights *= self.total / weights.sum()
        kept = order[is_new]
        reals = {v: values[kept] for v, values in self.reals.items()}
        codes, keys, firsts = self.codes[:, kept], self.keys[kept], self.is_first[kept]
        return Pilot(codes, reals, weights, keys, self.total, self.is_whole, firsts)
