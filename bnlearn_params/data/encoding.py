"""From a block's labels to the states of a structure."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.data.guard import tidy, unguarded
from bnlearn_params.data.raw import Column, RawBlock
from bnlearn_params.errors import DataError, listed, shown
from bnlearn_params.graph.labels import LabelIndex, loose_key, plain
from bnlearn_params.graph.layout import GAP, Codes, Floats, Ints, Layout
from bnlearn_params.graph.structure import Structure

_GAP_TEXTS = frozenset({"", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "?", "*"})


def is_gap(label: Any, extra: tuple[Any, ...] = ()) -> bool:
    """Whether a label that is not a declared state marks a missing value."""
    if label.strip() in _GAP_TEXTS if isinstance(label, str) else pd.isna(label) is True:
        return True
    return any(loose_key(label) == loose_key(marker) for marker in extra)


@dataclass
class Block:
    """Rows as one array of codes per node, with −1 for a gap.

    A categorical's own codes are used without a copy, so they may number the states in another
    order: code c of node v is its state `states[layout.state_start[v] + c]`, unless `states` is
    None. Nodes in `absent` have no column, and only gaps.
    """

    layout: Layout
    columns: list[Codes]
    states: Ints | None
    absent: list[int]
    raw: RawBlock

    def __len__(self) -> int:
        return len(self.raw.index)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "addresses"}

    @property
    def weights(self) -> Floats | None:
        return self.raw.weights

    @cached_property
    def addresses(self) -> Ints:
        """Where each column lies in memory, so that kernels can read them all in place."""
        return np.array([column.ctypes.data for column in self.columns], dtype=np.int64)

    def codes(self, nodes: Ints, start: int, stop: int) -> Codes:
        """Return some nodes' states, with axes (node, row)."""
        from bnlearn_params.data.tally_kernels import gather

        result = np.empty((len(nodes), stop - start), dtype=self.layout.code_type)
        states = np.empty(0, dtype=np.int64) if self.states is None else self.states
        gather(self.addresses, nodes, self.layout.state_start, states, start, result)
        return result


def encode(structure: Structure, raw: RawBlock) -> Block:
    layout = structure._layout
    absent = [v for v in range(len(layout.cards)) if v not in raw.columns]
    columns = [np.full(len(raw.index) * bool(absent), GAP, layout.code_type)] * len(layout.cards)
    orders: dict[int, list[int]] = {}
    for v, column in raw.columns.items():
        card = len(structure._state_index(v).labels)
        lookup = state_lookup(structure, v, column, raw)
        is_renumbering = GAP not in lookup and len(set(lookup)) == len(lookup)
        if is_renumbering and column.codes.dtype == layout.code_type:
            columns[v] = column.codes
            if lookup != list(range(len(lookup))):
                orders[v] = lookup + sorted(set(range(card)).difference(lookup))
        else:
            columns[v] = np.array([*lookup, GAP], dtype=layout.code_type)[column.codes]
    if not orders:
        return Block(layout, columns, None, absent, raw)
    states = chain(*(orders.get(v) or range(card) for v, card in enumerate(layout.cards.tolist())))
    return Block(layout, columns, np.fromiter(states, np.int64), absent, raw)


def _state(index: LabelIndex, label: Any, raw: RawBlock) -> int | None:
    """Return a label's state, GAP, or None if it is unknown."""
    is_cell = raw.is_text and isinstance(label, str)
    for spelling in (unguarded(label), label) if is_cell else (label,):
        if exact := index.exact_matches(spelling):
            return exact[0]
    if not isinstance(label, str) and is_gap(label):  # a null is never the state "None" or "nan"
        return GAP
    label = tidy(label) if is_cell else label
    found = index.matches(label)
    if len(found) == 1:
        return found[0]
    return GAP if not found and is_gap(label, raw.extra_gaps) else None


def state_lookup(structure: Structure, v: int, column: Column, raw: RawBlock) -> list[int]:
    """Return the state of each of a column's labels, or GAP."""
    index = structure._state_index(v)
    if (
        index.is_text
        and not raw.is_text
        and all(type(label) is str for label in column.labels)
        and tuple(column.labels) == index.labels
    ):
        return list(range(len(column.labels)))
    lookup, used = [], None
    for code, label in enumerate(column.labels):
        state = _state(index, label, raw)
        if state is None:
            if used is None:
                used = np.bincount(
                    column.codes.astype(np.intp) + 1, minlength=len(column.labels) + 1
                )
            if used[code + 1]:
                raise _unknown_label(
                    structure, v, label, raw.where((column.codes == code).argmax())
                )
        lookup.append(GAP if state is None else state)
    return lookup


def _unknown_label(structure: Structure, v: int, label: Any, where: str) -> DataError:
    node, index = shown(structure.nodes[v]), structure._state_index(v)
    fault = "fits several of its states" if index.matches(label) else "is not one of its states"
    return DataError(
        f"In {where}, column {node} holds {shown(plain(label))}, which {fault}: "
        f"{listed(index.labels)}. Correct the label, blank it if it is a gap, or declare it before "
        f"fitting with Structure(..., states={{{node}: [...]}})."
    )
