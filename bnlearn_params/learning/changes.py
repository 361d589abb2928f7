"""How nodes change along sequences, to point out static nodes and absorbing states.

Left undeclared, the first is drawn anew in every step, and the second is left as the prior
pleases. Either gives wrong forecasts, and neither shows in the likelihood.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass, field

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints, summed_by
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.sequences.two_slice import is_first_step
from bnlearn_params.errors import advice, listed, shown, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.model.absorbing import absorbing_states, can_absorb, own_last_step
from bnlearn_params.model.assembly import Joint

_LEAST_SURPRISE = math.log(1e4)
"""Values that stay the same more easily than this by chance do not show a static node."""
_LEAST_LONE_VALUES = 10
_LEAST_ENTRIES = 3
_LEAST_DIRECT_ENTRIES, _LEAST_MEAN_STEPS, _LEAST_CV = 10, 3.0, 0.25


@dataclass(frozen=True)
class NodeChanges:
    """What a node does from each of its observed values to the next in the same sequence.

    Attributes
    ----------
    pairs
        How many such pairs there are.
    entries, exits
        For each state, the changes into it and out of it. A number has one state.
    surprise
        −log P(the pairs that do not change), if each value were drawn from its column's shares.
    lone_values
        The sequences of several rows that have just one value of it.
    direct_entries
        Of the entries that are their sequence's only pair: their number, and the sums of their
        steps and squared steps. Axes: (power of the steps, state).
    """

    pairs: int
    entries: Ints
    exits: Ints
    surprise: float
    lone_values: int
    direct_entries: Floats

    def __add__(self, other: "NodeChanges") -> "NodeChanges":
        return NodeChanges(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def looks_static(self) -> bool:
        if not self.pairs:
            return self.lone_values >= _LEAST_LONE_VALUES
        return not self.exits.any() and self.surprise >= _LEAST_SURPRISE

    def look_like_event_times(self, code: int) -> bool:
        """Whether a state is entered from a subject's first row, after long and uneven times.

        That is how survival analysis records an exact time. Two waves of a panel are evenly spaced.
        """
        count, steps, squares = self.direct_entries[:, code]
        if count < max(_LEAST_DIRECT_ENTRIES, self.entries[code] / 2):
            return False
        mean = steps / count
        return bool(mean > _LEAST_MEAN_STEPS and squares / count > (1 + _LEAST_CV**2) * mean**2)


@dataclass(frozen=True)
class Changes:
    """The changes of the nodes that are not static, in some blocks of sequences. They add."""

    by_node: Mapping[int, NodeChanges] = field(default_factory=dict)

    def __add__(self, other: "Changes") -> "Changes":
        if not self.by_node or not other.by_node:
            return Changes(self.by_node or other.by_node)
        return Changes({v: own + other.by_node[v] for v, own in self.by_node.items()})


def changes_in(graph: Graph, rows: Rows) -> Changes:
    assert rows.places is not None
    sequence_of = is_first_step(rows).cumsum()
    is_counted = (rows.places >= 0) & (rows.row_weights() > 0)
    has_several_rows = np.bincount(sequence_of, is_counted) > 1
    is_counted &= has_several_rows[sequence_of]
    nodes = (v for v in range(graph.width) if v not in graph.static)
    return Changes({v: _changes_of(graph, rows, v, sequence_of, is_counted) for v in nodes})


def _changes_of(
    graph: Graph, rows: Rows, v: int, sequence_of: Ints, is_counted: Flags
) -> NodeChanges:
    seen = np.flatnonzero(is_counted & (rows.columns[v] >= 0))
    codes, sequences = rows.column(v, seen), sequence_of[seen]
    values = rows.reals[v][seen] if v in graph.continuous else codes
    is_pair = sequences[1:] == sequences[:-1]
    changes = is_pair & (values[1:] != values[:-1])
    entries = np.bincount(codes[1:][changes], minlength=graph.cards[v])
    exits = np.bincount(codes[:-1][changes], minlength=graph.cards[v])
    surprise = 0.0
    if is_pair.any() and not changes.any():
        _, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
        surprise = float(np.log(len(values) / counts)[numbers[1:][is_pair]].sum())
    lone_values = int(np.count_nonzero(np.bincount(sequences) == 1))
    is_direct = changes & (np.bincount(sequences)[sequences[1:]] == 2)
    steps = np.diff(rows.step_counts().cumsum()[seen])[is_direct].astype(np.float64)
    direct = [summed_by(codes[1:][is_direct], steps**k, graph.cards[v]) for k in range(3)]
    return NodeChanges(int(is_pair.sum()), entries, exits, surprise, lone_values, np.array(direct))


def warn_of_undeclared(joint: Joint, changes: Changes, fixed: Collection[int]) -> None:
    """Point out static nodes, absorbing states and exact times that the model does not know of."""
    graph = joint.graph
    learned = {v: own for v, own in changes.by_node.items() if v not in fixed}
    if names := [graph.nodes[v] for v, own in learned.items() if own.looks_static]:
        flags = " ".join(f"--static {name}" for name in names)
        warn(
            f"No sequence has two values of {listed(names)}, yet the model draws a new one in "
            "every step, which makes forecasts and effects wrong. If it is a fact about the "
            f"subject, declare it with {advice(f'Structure(..., static={names!r})', flags)}."
        )
    for v, own in learned.items():
        is_final = (own.entries >= _LEAST_ENTRIES) & (own.exits == 0)
        if can_absorb(graph.kinds[v]) and is_final.any():
            for code in sorted(set(np.flatnonzero(is_final)) - set(absorbing_states(joint, v))):
                _warn_of_final_state(graph, v, int(code), int(own.entries[code]))
            for state in filter(own.look_like_event_times, absorbing_states(joint, v)):
                _warn_of_event_times(graph, v, state)


def _warn_of_event_times(graph: Graph, v: int, code: int) -> None:
    warn(
        f"Most subjects who reach {graph.name(v)}={shown(graph.states(v).labels[code])} have only "
        "two rows. The model takes the event to lie anywhere between those. If the second row has "
        "its exact time, the risk comes out too high: add a row for the step before it, in the "
        "earlier state."
    )


def _warn_of_final_state(graph: Graph, v: int, code: int, entries: int) -> None:
    node, state = graph.nodes[v], graph.states(v).labels[code]
    how = advice(
        f"constraints=[constraints.Absorbing({shown(node)}, {shown(state)})]",
        f"--absorbing {node}={state}",
    )
    if own_last_step(graph, v) is None:
        how = f"an edge from {node}(t-1), and {how}"
        if chains := [u for u in graph.parents[v] if own_last_step(graph, u) is not None]:
            parent = graph.name(chains[0])
            how += f"; or with Zeros that make it a sure sign of such a state of {parent}"
    warn(
        f"{entries:,} sequences end with {graph.name(v)} in {shown(state)}, and none is seen to "
        "leave it. Yet the model lets subjects come back, so forecasts understate that state. If "
        f"it is final, as death is, declare it with {how}."
    )
