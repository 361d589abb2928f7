"""Sufficient statistics: how often each family of states occurred."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bnlearn_params.errors import real_number
from bnlearn_params.graph.alignment import aligned
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import Floats, Ints
from bnlearn_params.graph.structure import Structure, as_structure
from bnlearn_params.model.family import read_only
from bnlearn_params.model.tables import flattened


class Counts(Mapping[Label, Floats]):
    """One array of (weighted) counts per node. Axes: its parents in order, then the node.

    Counts of the same structure add, matched by name, and scale: `a + b`, `0.9 * a`.
    """

    __array_ufunc__ = None  # so that a NumPy scalar times counts comes to __rmul__

    def __init__(self, structure: Any, tables: Mapping[Any, Any]) -> None:
        self._structure = as_structure(structure)
        self._flat = flattened(self._structure, tables, "counts")
        self._rows: int = round(
            np.add.reduceat(self._flat, self._structure._layout.offsets[:-1]).max()
        )
        self._gaps: Ints = np.zeros(len(self._structure.nodes), dtype=np.int64)

    @staticmethod
    def _from_flat(structure: Structure, flat: Floats, rows: int, gaps: Ints) -> "Counts":
        """Wrap flat counts, with the number of rows and of gaps per node that they came from."""
        counts = Counts.__new__(Counts)
        counts._structure, counts._flat, counts._rows, counts._gaps = structure, flat, rows, gaps
        return counts

    @property
    def structure(self) -> Structure:
        return self._structure

    def _aligned_to(self, structure: Structure) -> "Counts":
        if structure is self._structure:
            return self
        flat = aligned(self._flat, self._structure, structure, "the counts' structure")
        gaps = self._gaps[[self._structure._position(node) for node in structure.nodes]]
        return Counts._from_flat(structure, flat, self._rows, gaps)

    def __getitem__(self, node: Label) -> Floats:
        return read_only(self._structure._layout.table(self._flat, self._structure._position(node)))

    def __contains__(self, node: object) -> bool:
        return self._structure._node_index.find(node) is not None

    def get(self, node: Label, default: Any = None) -> Any:
        return default if self._structure._node_index.find(node) is None else self[node]

    def __iter__(self) -> Iterator[Label]:
        return iter(self._structure.nodes)

    def __len__(self) -> int:
        return len(self._structure.nodes)

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        other = other._aligned_to(self._structure)
        flat, gaps = self._flat + other._flat, self._gaps + other._gaps
        return Counts._from_flat(self._structure, flat, self._rows + other._rows, gaps)

    def __radd__(self, other: object) -> "Counts":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __mul__(self, factor: float) -> "Counts":
        flat = self._flat * real_number("A factor on counts", factor)
        return Counts._from_flat(self._structure, flat, self._rows, self._gaps)

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Counts) or self._structure != other._structure:
            return False
        return np.array_equal(self._flat, other._aligned_to(self._structure)._flat)

    def __repr__(self) -> str:
        return f"<Counts: {len(self)} nodes, {self._rows:,} rows>"
