"""Writing new tables and experience into a DNE file."""

import math

import numpy as np

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.errors import listed
from bnlearn_params.formats.changes import Change, spelt_experience
from bnlearn_params.formats.editor import Editor, Span, items_in, nested
from bnlearn_params.formats.netica.reading import NUMBER_OF_MARK, Node, read_nodes
from bnlearn_params.formats.rewrite_warnings import RewriteWarnings

# Netica takes a table only once it knows the node's states and links.
_FIELDS_BEFORE_TABLE = (
    *("kind", "discrete", "chance", "states", "numstates", "statetitles", "levels"),
    *("inputs", "parents", "delays"),
)
_MARK_OF_TEXT = {repr(number): mark for mark, number in NUMBER_OF_MARK.items()}


def edit(editor: Editor, changes: list[Change], source: str, notes: RewriteWarnings) -> None:
    builder, nodes = read_nodes(editor.for_reader, source, "utf-8")
    builder.keep_decisions()
    by_name = {node.name: node for node in nodes}
    for change in changes:
        if not change.is_first_step:
            _NodeEditor(editor, by_name[change.name], change, notes).edit()
    if any(change.is_changed.any() for change in changes):
        for node in nodes:
            if belief := node.statements.get("belief"):
                editor.remove(belief.whole)
        if lagged := [change.name for change in changes if change.is_first_step]:
            notes.others.append(
                f"DNE has no table for the first step, so that of {listed(lagged, 6)} is not "
                "written. To keep it, save as .json too."
            )


class _NodeEditor:
    """Edits one node. `rows` has the file's row for each of ours, which constants make fewer."""

    def __init__(self, editor: Editor, node: Node, change: Change, notes: RewriteWarnings) -> None:
        self.editor, self.node, self.change, self.notes = editor, node, change, notes
        self.shape = node.links.file_shape(node.builder.states)
        numbers = np.arange(math.prod(self.shape), dtype=np.float64).reshape(*self.shape, 1)
        self.rows: Ints = node.links.in_our_order(numbers).ravel().astype(np.int64)

    def edit(self) -> None:
        change, node = self.change, self.node
        if change.is_changed.any():
            self._write_table()
            self._note_override()
        if change.outdates_experience and "numcases" in node.fields:
            if own := node.statements.get("numcases"):
                self.editor.remove(own.whole)
            else:  # it comes from a class, which other nodes may share
                self._set("numcases", "0")
            self.notes.without_experience.append(node.name)
        # A deterministic node that stays one has no use for experience.
        elif "probs" in node.fields or change.is_changed.any():
            self._write_experience()

    def _items(self, field: str) -> list[Span]:
        statement = self.node.statements.get(field)
        return items_in(self.node.builder.text, statement.value) if statement else []

    def _write_table(self) -> None:
        change, count, width = self.change, math.prod(self.shape), self.change.table.shape[1]
        rows, numbers = self.rows[change.is_changed], change.table[change.is_changed]
        if len(items := self._items("probs")) == count * width:
            self.editor.replace_numbers(items, rows[:, None] * width + np.arange(width), numbers)
            return
        if (table := self.node.read_cells(count, width)) is None:
            table = np.full((count, width), NUMBER_OF_MARK["@undef"])
            rows, numbers = self.rows, change.table
        table[rows] = numbers
        if items:  # an old file, which leaves out each row's last number
            self._complete_rows(items, table)
            return
        texts = ("(" + ", ".join(map(_spelt, row)) + ")" for row in table.tolist())
        self._set("probs", nested(texts, self.shape, ",\n\t"), in_place_of="functable")

    def _complete_rows(self, items: list[Span], table: Floats) -> None:
        places = np.arange(len(items)).reshape(len(table), -1)
        self.editor.replace_numbers(items, places, table[:, :-1], _spelt)
        for place, last in zip(places[:, -1].tolist(), table[:, -1].tolist(), strict=True):
            self.editor.replace((items[place][1],) * 2, f", {_spelt(last)}")

    def _note_override(self) -> None:
        node = self.node
        says_deterministic = node.text("chance").upper() == "DETERMIN"
        if says_deterministic:
            self._set("chance", "CHANCE")
        if {"probs", "functable"} <= node.statements.keys():
            self.editor.remove(node.statements["functable"].whole)
        if any(node.items("equation")):
            self.notes.equations.append(node.name)
        elif "functable" in node.fields or (says_deterministic and "probs" in node.fields):
            self.notes.deterministic.append(node.name)

    def _write_experience(self) -> None:
        if self.change.new_experience is None:
            return
        (cases, is_new), count = self.change.new_experience, math.prod(self.shape)
        if len(items := self._items("numcases")) == count:
            self.editor.replace_numbers(items, self.rows[is_new], cases[is_new], spelt_experience)
            return
        in_file: Floats = np.zeros(count)
        if "numcases" in self.node.fields:
            in_file[:] = np.fmax(self.node.numbers("numcases"), 0)
        in_file[self.rows] = cases
        self._set("numcases", nested(map(spelt_experience, in_file.tolist()), self.shape, ", "))

    def _set(self, field: str, value: str, in_place_of: str = "") -> None:
        """Give a field a value. One that the node lacks goes after those that must come first."""
        own, statement = self.node.statements, f"{field} = {value};"
        if old := own.get(field) or own.get(in_place_of):
            indent = self.editor.indent(old.whole[0])
            line_break = " " if indent is None else "\n" + indent
            span, text = (old.value, value) if field in own else (old.whole, statement)
            self.editor.replace(span, text.replace("\n", line_break))
        elif before := [
            own[x].whole for x in (*_FIELDS_BEFORE_TABLE, "probs", "functable") if x in own
        ]:
            self.editor.add_after(max(before), statement)
        else:  # all of them come from its class
            self.editor.add_before_brace(self.node.end, statement)


def _spelt(number: float) -> str:
    return _MARK_OF_TEXT.get(repr(number), repr(number))
