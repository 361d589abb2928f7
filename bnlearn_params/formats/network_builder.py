"""The one checked way from a file's statements to a structure and a network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bnlearn_params import settings
from bnlearn_params.arrays import Floats
from bnlearn_params.errors import FormatError, StructureError, TooLargeError, nearest, shown
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import Structure, graph_of
from bnlearn_params.model.assembly import Joint, assembly_of
from bnlearn_params.model.network import Network, network_of
from bnlearn_params.nodes.table.checks import TableError, checked_tables

TableReader = Callable[[tuple[int, ...]], Floats | None]
"""Reads a table of the given shape (parents in order, then the child); None if there is none."""

_USE_STRUCTURE = "To read only the graph and the states, use load_structure."
_NUMBER_PIECE = 2**20


@dataclass
class _Family:
    parents: list[str]
    place: int
    read: TableReader
    row_place: Callable[[int], int] | None


class NetworkBuilder:
    """Collects nodes and families in any order. Tables are read last, once their size is checked.

    A `place` is whatever `line_of` turns into a line number.
    """

    def __init__(self, source: str, line_of: Callable[[int], int] = int) -> None:
        self.source, self._line_of = source, line_of
        self.states: dict[str, list[str]] = {}
        self._places: dict[str, int] = {}
        self._families: dict[str, _Family] = {}
        self._label_count = 0

    def error(self, place: int, message: str) -> FormatError:
        return FormatError(f"{self.source}, line {self._line_of(place)}: {message}")

    def unsupported(self, place: int, name: str, kind: str) -> FormatError:
        return self.error(
            place,
            f"the node {shown(name)} is of type {shown(kind)}. Only discrete chance nodes can be "
            "represented; remove or discretise it in the program that wrote the file.",
        )

    def check_room(self, name: str, labels: int) -> None:
        """Refuse a node whose labels would be too many, before they are made."""
        if self._label_count + labels > settings.file_labels:
            raise TooLargeError(
                f"{self.source} is past the limit of {settings.file_labels:,} nodes and states, at "
                f"the node {shown(name)}. Raise bnlearn_params.settings.file_labels."
            )

    def add_node(self, name: str, states: list[str], place: int) -> None:
        self.check_room(name, len(states) + 1)
        self._label_count += len(states) + 1
        if name in self.states:
            raise self.error(place, f"the node {shown(name)} is declared twice.")
        if not states:
            raise self.error(place, f"the node {shown(name)} has no states.")
        if len(set(states)) < len(states):
            raise self.error(place, f"the node {shown(name)} lists a state twice: {shown(states)}.")
        self.states[name], self._places[name] = states, place

    def check_table_count(self, count: int, place: int) -> None:
        """Stop a reader that has set aside more tables than a file may have nodes."""
        if count > settings.file_labels // 2:
            raise self.error(place, f"there are over {count - 1:,} tables, more than one a node.")

    def add_family(
        self,
        names: Sequence[str],
        place: int,
        read: TableReader,
        row_place: Callable[[int], int] | None = None,
    ) -> None:
        """Add a child and its parents. Their nodes must have been added."""
        if not names:
            raise self.error(place, "a table does not say which node it is for.")
        for name in names:
            if name not in self.states:
                hint = nearest(name, list(self.states)[:5000])
                raise self.error(place, f"the node {shown(name)} is not declared. {hint}")
        child, *parents = names
        if child in self._families:
            raise self.error(place, f"the node {shown(child)} has two tables.")
        if len(set(parents)) < len(parents):
            raise self.error(place, f"the node {shown(child)} lists a parent twice.")
        self._families[child] = _Family(parents, place, read, row_place)

    def numbers(self, text: str, count: int, place: int, node: str) -> Floats:
        """Read exactly `count` numbers, separated by spaces or commas."""
        pieces, found, start = [], 0, 0
        text = text.replace(",", " ")
        while start < len(text) and found <= count:
            piece = text[start : start + _NUMBER_PIECE]
            words = piece.split()
            start += len(piece)
            if len(words) > 1 and start < len(text) and not piece[-1].isspace():
                start -= len(words.pop())  # it may go on in the next piece
            pieces.append(self._floats(words, "_" in piece, place, node))
            found += len(words)
        if found != count:
            raise self.error(
                place,
                f"the table of {shown(node)} has {found:,}{' or more' * (start < len(text))} "
                f"numbers where {count:,} are needed. {_USE_STRUCTURE}",
            )
        return pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0), *pieces])

    def _floats(self, words: list[str], has_underscore: bool, place: int, node: str) -> Floats:
        try:
            if has_underscore:  # Python would read 1_0 as 10
                raise ValueError(next(word for word in words if "_" in word))
            return np.array(words, dtype=np.float64)
        except ValueError as error:
            word = str(error).rpartition(": ")[2][:60]
            message = f"the table of {shown(node)} holds {word}, which is not a number."
            raise self.error(place, f"{message} {_USE_STRUCTURE}") from None

    def structure(self, typed: dict[str, tuple[Label, list[Label]]]) -> Structure:
        """Build the graph. `typed` gives the name and states of nodes whose labels are not text."""
        if not self.states:
            raise FormatError(f"{self.source} declares no nodes: it is empty or in another format.")
        labels: dict[str, tuple[Label, Sequence[Label]]]
        labels = {name: typed.get(name) or (name, states) for name, states in self.states.items()}
        edges = [
            (labels[parent][0], labels[child][0])
            for child in self.states
            if child in self._families
            for parent in self._families[child].parents
        ]
        states = dict(labels.values())
        try:
            if len(states) < len(labels):
                raise StructureError("Two nodes have the same name.")
            return Structure(edges, nodes=states, states=states)
        except StructureError as error:
            raise _FileGraphError(f"{self.source}: {error}") from None

    def network(self, structure: Structure) -> Network:
        graph = graph_of(structure)
        layout = assembly_of(graph).tables.layout
        tables = [self._table(*pair) for pair in zip(self.states, layout.shapes, strict=True)]
        flat = np.concatenate(tables, axis=None)
        try:
            return network_of(Joint(graph, checked_tables(layout, flat)))
        except TableError as error:
            family = self._families[list(self.states)[error.node]]
            place = family.row_place(error.row) if family.row_place else family.place
            raise self.error(place, f"{error} {_USE_STRUCTURE}") from None

    def _table(self, name: str, shape: tuple[int, ...]) -> Floats:
        family = self._families.get(name)
        table = family.read(shape) if family else None
        if table is None:
            place = family.place if family else self._places[name]
            raise self.error(place, f"the node {shown(name)} has no table. {_USE_STRUCTURE}")
        return table


class _FileGraphError(FormatError, StructureError):
    """A file whose graph is not a DAG."""
