"""States that stand for ranges of numbers, and finding the range that holds each number."""

import math
import numbers
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnlearn_params.arrays import GAP, Codes, Flags, Floats
from bnlearn_params.graph.genie_bins import Ends, genie_ends
from bnlearn_params.graph.labels import Label, code_type_for

# One end of a range, as a group: "2.5", "-1e3" or "inf".
_END = r"\s*([+-]?(?:inf(?:inity)?|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?))\s*"
# A range such as "(0, 5]", or Weka's \'(0-5]\'. The groups are a bracket, two ends and a bracket.
_BRACKETED = re.compile(rf"[\\']*([(\[]){_END}[,-]{_END}([)\]])[\\']*", re.IGNORECASE)

_MOST_SCANNED = 12
"""Up to this many boundaries, comparing with each one is faster than a binary search."""


class Range(NamedTuple):
    """The numbers from `low` to `high`. `has_low` and `has_high` say whether it holds each end."""

    low: float
    high: float
    has_low: bool
    has_high: bool

    @property
    def start(self) -> float:
        """The least float that it holds, or −inf, so that its lower end reads start ≤ x."""
        is_closed = self.has_low or self.low == -math.inf
        return self.low if is_closed else math.nextafter(self.low, math.inf)

    def holds(self, numbers: Floats) -> Flags:
        above = numbers >= self.low if self.has_low else numbers > self.low
        below = numbers <= self.high if self.has_high else numbers < self.high
        return above & below


Ranges = tuple[Range, ...]
"""The range of each state of a node, in the order of the states."""


def between(edges: Sequence[float], closed: str, with_top: bool = False) -> Ranges:
    """Return the ranges between rising or falling edges, each `closed` on the "left" or "right".

    `with_top` makes the highest range hold its upper edge too.
    """
    ends = [(low, high) for low, high in map(sorted, pairwise(map(float, edges)))]
    return _closed_ranges(ends, closed, max(edges) if with_top else None)


def _closed_ranges(ends: Sequence[Ends], closed: str, top: float | None = None) -> Ranges:
    """Decide which ends each range holds. Equal ends make a point, which no neighbour holds."""
    points = {low for low, high in ends if low == high}
    ranges = []
    for low, high in ends:
        has_low = closed == "left" and low not in points
        has_high = (closed == "right" or high == top) and high not in points
        ranges.append(Range(low, high, has_low or low == high, has_high or low == high))
    return tuple(ranges)


def are_disjoint(ranges: Ranges) -> bool:
    """Whether each range has its ends in order, and no number is in two of them."""
    return all(r.low <= r.high for r in ranges) and all(
        a.high < b.low or (a.high == b.low and not (a.has_high and b.has_low))
        for a, b in pairwise(sorted(ranges))
    )


def range_of(label: Label) -> Range | None:
    """Return the range that a label is, or spells with brackets."""
    if isinstance(label, pd.Interval) and isinstance(label.left, numbers.Real):
        return Range(float(label.left), float(label.right), label.closed_left, label.closed_right)
    if isinstance(label, str) and (match := _BRACKETED.fullmatch(label.strip())):
        return Range(float(match[2]), float(match[3]), match[1] == "[", match[4] == "]")
    return None


def spelt_ranges(labels: Sequence[Label]) -> Ranges | None:
    """Return the ranges that the labels themselves give, if all do and none overlap."""
    if range_of(labels[0]) is not None:
        ranges = tuple(filter(None, map(range_of, labels)))
    else:
        ranges = _closed_ranges(genie_ends(labels) or [], "left")
    return ranges if len(ranges) == len(labels) and are_disjoint(ranges) else None


def locate(ranges: Ranges, values: Floats) -> Codes:
    """Return the code of the range that holds each number, or GAP for NaN and a number in none.

    The code is a step function of the number, so it is found by counting the boundaries that lie
    at or below the number.
    """
    steps = _code_steps(ranges)
    codes: Codes = np.array([GAP, *(code for _, code in steps)], code_type_for(len(ranges)))
    boundaries = [boundary for boundary, _ in steps]
    # NaN passes all boundaries in the search and none in the scan. Both outer codes are GAP.
    if len(boundaries) > _MOST_SCANNED:
        return codes[np.searchsorted(boundaries, values, side="right")]
    passed = np.zeros(len(values), dtype=np.int8)
    for boundary in boundaries:
        passed += values >= boundary
    return codes.take(passed)


def _code_steps(ranges: Ranges) -> list[tuple[float, int]]:
    """Return rising boundaries, each with the code that applies from there to the next one."""
    steps = []
    for code in sorted(range(len(ranges)), key=ranges.__getitem__):
        # Restate the range as start ≤ x < stop over the floats, so that ≥ decides every end.
        own = ranges[code]
        stop = math.nextafter(own.high, math.inf) if own.has_high else own.high
        steps += [(own.start, code), (stop, GAP)]
    # Where one range starts just as another stops, the step between them is empty.
    return [step for step, following in pairwise(steps) if step[0] != following[0]] + steps[-1:]
