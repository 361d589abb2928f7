"""Turning what a reader finds in a file into a checked structure.

A file is read in three stages:

1. The reader adds the nodes and then the families. For each table it adds only a function that
   can read it later.
2. `NetworkBuilder.structure` makes the graph. `load_structure` stops here, so it works whatever
   the tables hold.
3. `table_reading` refuses tables that would be too large, and only then calls those functions.

For ``partial=True``, `NetworkBuilder.keep_decisions` comes between the first two.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from bnlearn_params import settings
from bnlearn_params.arrays import Floats
from bnlearn_params.errors import FormatError, StructureError, advice, listed, nearest, shown, warn
from bnlearn_params.formats.annotating import DECISIONS, OTHER_NODES, UTILITIES, Annotator
from bnlearn_params.formats.closing_notes import Notes, restored_states
from bnlearn_params.formats.limits import check_item_count
from bnlearn_params.formats.state_meanings import StateMeanings
from bnlearn_params.graph.kind import Kind
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import Structure, graph_of
from bnlearn_params.graph.time import Previous

Shape = tuple[int, ...]
"""The numbers of states of a family's discrete members: the parents in order, then the child."""

Entry = Floats | Mapping[str, object]
"""A table in C order over its `Shape`, flat or not; or another kind's parameters by name."""

EntryReader = Callable[[Shape], Entry | None]
"""Reads one node's entry from the file, or returns None if the file has none."""

RowPlace = Callable[[int], int]
"""Finds the place of a table's row by its number, for an error about that row."""

StatesReader = Callable[[], tuple[list[str], StateMeanings]]
"""Reads the states of a decision, which are needed only if it is kept."""

USE_STRUCTURE = "To read only the graph and the states, use load_structure."
# The types of node that only value an outcome. GeNIe's "mau" combines several utilities.
_UTILITY_TYPES = ("utility", "mau")

# Up to a million characters, and the rest of the last word. A table is split into words one such
# chunk at a time, since words take far more memory than floats.
_CHUNK = re.compile(r".{1,1000000}\S*+", re.DOTALL)
# Most names that are searched for one that resembles an undeclared name, since the search is slow.
_MOST_HINT_NAMES = 5000


class Family(NamedTuple):
    """A child's parents, its table's place and reader, and perhaps what finds each row's place."""

    parents: list[str]
    place: int
    read: EntryReader
    row_place: RowPlace | None = None


class _NonChanceNode(NamedTuple):
    """A decision, a utility or the like. Only one that is set from outside has `read_states`."""

    node_type: str
    place: int
    read_states: StatesReader | None


def use_partial() -> str:
    option = advice("partial=True", "--partial")
    return f"To load a partly filled file or an influence diagram, use {option}."


class _FileGraphError(FormatError, StructureError):
    """A file whose graph or states are not valid, such as one with a cycle."""


class NetworkBuilder:
    """Collects a file's nodes and families, and words the errors that point to a line of it.

    A *place* says where something stands in the file. It is an offset in `text` or, if there is no
    `text`, a line number. Offsets are turned into lines only for an error, since that is slow.

    Attributes
    ----------
    places : dict
        The place of each node that is kept, in the order of their numbers in the graph.
    states : dict
        The states of each discrete chance node, as the file spells them.
    kinds : dict
        The kind of each node that is not a table. Readers set these.
    static : list
        The nodes that have one value for all time steps. Readers set these.
    experience : dict
        For each node that has experience, a function that takes the number of rows in its table
        and reads the number of cases behind each. Readers set these.
    annotator : Annotator
        Takes the titles, the positions and the like.
    is_partial : bool
        Whether decisions are kept, and tables may be absent or have rows that are not filled in.
    """

    def __init__(self, source: str, text: str | None = None) -> None:
        self.source, self.text, self.encoding = source, text or "", "utf-8"
        self._has_lines_as_places = text is None
        self.annotator, self.is_partial = Annotator(), False
        self.states: dict[str, list[str]] = {}
        self.kinds: dict[str, Kind] = {}
        self.static: list[str] = []
        self.experience: dict[str, Callable[[int], Floats]] = {}
        self.places: dict[str, int] = {}
        self._meanings: dict[str, StateMeanings] = {}
        self._non_chance_nodes: dict[str, _NonChanceNode] = {}
        self._decisions: list[str] = []
        self._ranks: dict[str, int] = {}  # of all nodes, in the file's order
        self._families: dict[str, Family] = {}
        self._transitions: dict[str, Family] = {}
        self._warned_nodes: dict[str, dict[str, None]] = defaultdict(dict)  # by warning
        self._label_count = 0

    # Errors, warnings and limits

    def error(self, place: int, message: str) -> FormatError:
        line = place if self._has_lines_as_places else self.text.count("\n", 0, place) + 1
        return FormatError(f"{self.source}, line {line}: {message}")

    def unexpected(self, place: int, token: str, wanted: str) -> FormatError:
        """Return the error for finding `token`, where "" is the end of the file."""
        found = shown(token) if token else "the end of the file; it may be truncated"
        return self.error(place, f"expected {wanted} but found {found}.")

    def unsupported(self, place: int, name: str, node_type: str) -> FormatError:
        fault = f"the node {shown(name)} is of type {shown(node_type)}."
        remedy = "remove or discretise it in the program that wrote the file"
        return self.error(place, f"{fault} Only chance nodes can be represented; {remedy}.")

    def warn_later(self, name: str, predicate: str) -> None:
        """Warn "<name> <predicate>" once the tables are read. Equal predicates share a warning."""
        self._warned_nodes[predicate][name] = None  # an ordered set: a table may be read twice

    def check_label_count(self, name: str, more: int) -> None:
        """Refuse a node whose `more` labels would pass the limit, before they are made."""
        what = f"nodes and states by the end of the node {shown(name)}"
        check_item_count(self._label_count + more, 1, what, self.source)

    def check_table_count(self, count: int, place: int) -> None:
        """Stop a reader that has set aside more tables than a file may have nodes."""
        if count > settings.file_labels // 2:  # a node takes two labels: its name and a state
            raise self.error(place, f"there are over {count - 1:,} tables, more than one a node.")

    # Stage 1: what the reader finds

    def add_node(
        self, name: str, states: list[str], place: int, meanings: StateMeanings | None = None
    ) -> None:
        """Add a chance node. One with no states is continuous, and must be in `kinds` already."""
        self.check_label_count(name, len(states) + 1)
        self._label_count += len(states) + 1
        if name in self.places:
            raise self.error(place, f"the node {shown(name)} is declared twice.")
        if not states and name not in self.kinds:
            raise self.error(place, f"the node {shown(name)} has no states.")
        if len(set(states)) < len(states):
            raise self.error(place, f"the node {shown(name)} lists a state twice: {shown(states)}.")
        self.places[name] = place
        self._ranks.setdefault(name, len(self._ranks))
        if states:
            self.states[name] = states
            self._meanings[name] = meanings or StateMeanings()

    def add_non_chance_node(
        self, name: str, node_type: str, place: int, read_states: StatesReader | None = None
    ) -> None:
        """Add a utility or the like; or, with `read_states`, a decision or another input."""
        self.check_table_count(len(self._non_chance_nodes), place)
        self._non_chance_nodes[name] = _NonChanceNode(node_type, place, read_states)
        self._ranks.setdefault(name, len(self._ranks))
        is_utility = node_type.lower() in _UTILITY_TYPES
        self.annotator.note(DECISIONS if read_states else UTILITIES if is_utility else OTHER_NODES)

    def is_declared(self, name: str) -> bool:
        return name in self.places or name in self._non_chance_nodes

    def add_family(
        self, names: Sequence[str], place: int, read: EntryReader, row_place: RowPlace | None = None
    ) -> None:
        """Add a family, whose `names` are the child and then its parents, all declared before."""
        if not names:
            raise self.error(place, "a table does not say which node it is for.")
        self._check_declared(names, place)
        child, *parents = names
        if child in self._families:
            raise self.error(place, f"the node {shown(child)} has two tables.")
        if len(set(parents)) < len(parents):
            raise self.error(place, f"the node {shown(child)} lists a parent twice.")
        self._families[child] = Family(parents, place, read, row_place)

    def add_transition(self, names: Sequence[str], place: int, read: EntryReader) -> None:
        """Add a child and its parents in the previous time step, with its table for later steps.

        That table has the parents from `add_family` first, and these after them. The table from
        `add_family` then serves only the first step.
        """
        self._check_declared(names, place)
        child, *parents = names
        if child in self._transitions or not parents or len(set(parents)) < len(parents):
            fault = f"{shown(child)} needs one table, and distinct parents, over time."
            raise self.error(place, fault)
        self._transitions[child] = Family(parents, place, read)

    def _check_declared(self, names: Sequence[str], place: int) -> None:
        for name in names:
            if not self.is_declared(name):
                hint = nearest(name, list(self.places)[:_MOST_HINT_NAMES])
                raise self.error(place, f"the node {shown(name)} is not declared. {hint}")

    def numbers(self, text: str, count: int, place: int, name: str) -> Floats:
        """Read exactly `count` numbers of the node `name`, separated by spaces or commas."""

        def table_error(fault: str) -> FormatError:
            return self.error(place, f"the table of {shown(name)} {fault} {USE_STRUCTURE}")

        arrays, total = [np.empty(0)], 0
        for chunk in _CHUNK.finditer(text.replace(",", " ")):
            words = chunk[0].split()
            try:
                if "_" in chunk[0]:  # Python would read 1_0 as 10
                    raise ValueError(next(word for word in words if "_" in word))
                arrays.append(np.array(words, dtype=np.float64))
            except ValueError as error:
                word = str(error).rpartition(": ")[2][:60]  # NumPy's message ends with the word
                raise table_error(f"holds {word}, which is not a number.") from None
            total += len(words)
            if total > count and chunk.end() < len(text):
                raise table_error(f"has {total:,} or more numbers where {count:,} are needed.")
        if total != count:
            raise table_error(f"has {total:,} numbers where {count:,} are needed.")
        return np.concatenate(arrays)

    # Stage 2: the structure

    def require_chance_nodes(self) -> None:
        """Refuse the first node that is not a chance node, if there is one."""
        for name, (node_type, place, _) in self._non_chance_nodes.items():
            if self.is_partial or not self.places:
                raise self.unsupported(place, name, node_type)
            fault = f"the node {shown(name)} is of type {shown(node_type)}, and no chance node."
            raise self.error(place, f"{fault} {use_partial()}")

    def keep_decisions(self) -> None:
        """Make each decision a root, and drop the utilities. No kept node may depend on those.

        The arcs into a decision only say what is known when it is made, so they are dropped too.
        """
        self.is_partial = True
        for name, node in list(self._non_chance_nodes.items()):
            states, meanings = node.read_states() if node.read_states else ([], None)
            if states:
                del self._non_chance_nodes[name]
                self.add_node(name, states, node.place, meanings)
                self._decisions.append(name)
                for by_node in self._families, self._transitions, self.experience:
                    by_node.pop(name, None)
        self.places = {name: self.places[name] for name in self._ranks if name in self.places}
        for child, family in (*self._families.items(), *self._transitions.items()):
            for name in family.parents if child in self.places else ():
                if other := self._non_chance_nodes.get(name):
                    raise self.unsupported(other.place, name, other.node_type)

    def structure(self, notes: Notes) -> Structure:
        """Build the graph of the chance nodes, with the labels that the closing `notes` restore."""
        if not self.places:
            self.require_chance_nodes()
            fault = "declares no nodes that are chance nodes: it is empty or in another format."
            raise FormatError(f"{self.source} {fault}")
        self._warn_of_left_out_nodes()
        label_of = {name: notes.nodes.get(name, name) for name in self.places}
        try:
            if len(set(label_of.values())) < len(label_of):
                raise StructureError("Two nodes have the same name.")
            states: dict[Label, Any] = {  # Structure takes States, but does not advertise it
                label_of[name]: restored_states(name, texts, self._meanings[name], notes)
                for name, texts in self.states.items()
            }
            kinds = {label_of[name]: kind for name, kind in self.kinds.items()}
            edges, nodes = self._edges(label_of), label_of.values()
            static = [label_of[name] for name in self.static if name in label_of]
            structure = Structure(edges, nodes=nodes, states=states, kinds=kinds, static=static)
        except StructureError as error:
            raise _FileGraphError(f"{self.source}: {error}") from None
        graph, file = graph_of(structure), PurePath(self.source).name
        graph.annotations = self.annotator.annotations(label_of, file, self.encoding)
        graph.decisions = frozenset(graph.position(label_of[name]) for name in self._decisions)
        return structure

    def _warn_of_left_out_nodes(self) -> None:
        """With ``partial=True``, the user has asked for the utilities to be left out."""
        others, remedy = self._non_chance_nodes, ""
        if self.is_partial:
            others = {
                x: own for x, own in others.items() if own.node_type.lower() not in _UTILITY_TYPES
            }
        elif any(node.read_states for node in others.values()):
            remedy = (
                f" To keep the decisions as parents, use {advice('partial=True', '--partial')}."
            )
        if others:
            fate = "are not chance nodes, and are left out with their edges."
            warn(f"{self.source}: {listed(others)} {fate}{remedy}")

    def _edges(self, label_of: Mapping[str, Label]) -> list[tuple[Label, Label]]:
        """Return the edges among the nodes of `label_of`, in the order of each table's axes."""
        edges: list[tuple[Label, Label]] = []
        for name, child in label_of.items():
            if family := self._families.get(name):
                edges += [(label_of[x], child) for x in family.parents if x in label_of]
            if family := self._transitions.get(name):
                edges += [(Previous(label_of[x]), child) for x in family.parents if x in label_of]
        return edges

    # For stage 3

    def family(self, name: str, in_first_step: bool) -> Family | None:
        """Return a node's family. Over time, it may have another in the first step."""
        later = None if in_first_step else self._transitions.get(name)
        return later or self._families.get(name)

    def give_warnings(self) -> None:
        for predicate, nodes in self._warned_nodes.items():
            subject = f"each of {listed(nodes, 6)}" if len(nodes) > 1 else listed(nodes)
            warn(f"{self.source}: {subject} {predicate}")
