"""What Hugin's and Netica's files say of a node's states beyond their names.

A state may be a *bin* of a continuous quantity, or stand for one number, its *value*. It may also
have a *title*, which is free text. `States` keeps bins as ranges, and values and titles as aliases:
other spellings by which data and evidence may name the state.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnlearn_params.graph.intervals import Ranges, between
from bnlearn_params.graph.labels import Label, as_number
from bnlearn_params.graph.states import States


class StateMeanings(NamedTuple):
    """What a reader found about one node's states.

    Attributes
    ----------
    ranges : Ranges or None
        The bin of each state, if the states are bins.
    aliases : sequence of (label, code)
        Other spellings of the states: titles first, then values.
    bin_names : sequence of str
        A name for each bin, made from its edges.
    format_has_bins : bool
        Whether the format has its own way to write bins, used for this node or not.
    """

    ranges: Ranges | None = None
    aliases: Sequence[tuple[Label, int]] = ()
    bin_names: Sequence[str] = ()
    format_has_bins: bool = False

    def unambiguous_labels(self, labels: Sequence[Label]) -> Sequence[Label]:
        """Return `labels` itself, unless a bin is named by a number that it does not hold.

        If the bin from 10 to 20 were called "2", a 2 in the data would go there by name. So in
        that case every name that is a number gives way to one made from the bin's edges.
        """
        numbers = list(map(as_number, labels)) if self.ranges else []
        bins = zip(numbers, self.ranges or (), strict=True)
        if all(number is None or bin.holds(np.array(float(number))) for number, bin in bins):
            return labels
        names = zip(labels, numbers, self.bin_names, strict=True)
        return [label if number is None else bin_name for label, number, bin_name in names]

    def states(self, labels: Sequence[Label]) -> States:
        """Return the states that have these meanings."""
        return States(self.unambiguous_labels(labels), True, self.ranges, self.aliases)


def bins_between(edges: Sequence[float]) -> Ranges:
    """Return bins as both formats mean them: each holds its lower edge, and the top one both."""
    return between(edges, "left", with_top=True)


def bin_edges(ranges: Ranges | None) -> list[float]:
    """Return the edges to write for rising bins that leave no holes, or else none.

    A written bin holds its lower edge. So where ours does not, the edge becomes the next float.
    """
    if not ranges or any(a.high != b.low or a.has_high == b.has_low for a, b in pairwise(ranges)):
        return []
    return [*(bin.start for bin in ranges), ranges[-1].high]


def values_and_titles(states: States) -> tuple[list[str], list[str]]:
    """Sort the aliases back into values and titles, for writing.

    A state's value is its last alias or else its label, provided that those are numbers for all
    states; otherwise there are no values. Its title is its first other alias, or else "".
    """
    aliases_of: list[list[str]] = [[] for _ in states.labels]
    for alias, code in states.aliases:
        aliases_of[code].append(str(alias))
    values = [[str(label), *aliases_of[code]][-1] for code, label in enumerate(states.labels)]
    if states.aliases and not states.ranges and None not in map(as_number, values):
        return values, [aliases[0] if len(aliases) > 1 else "" for aliases in aliases_of]
    return [], [aliases[0] if aliases else "" for aliases in aliases_of]
