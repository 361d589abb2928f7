"""Writing new tables and experience into a NET file.

UnBBayes writes NET too, and refuses any potential that has ``experience``. So in its files that
statement is added as a comment, which only we read.
"""

import numpy as np

from bnlearn_params.formats.changes import Change, spelt_experience
from bnlearn_params.formats.editor import Editor, Span, items_in, nested
from bnlearn_params.formats.hugin.normals import NORMAL, normal_texts
from bnlearn_params.formats.hugin.reading import (
    HIDING_MARK,
    Attributes,
    is_from_unbbayes,
    read_blocks,
)
from bnlearn_params.formats.rewrite_warnings import RewriteWarnings


def edit(editor: Editor, changes: list[Change], source: str, notes: RewriteWarnings) -> None:
    builder, potentials, last_block = read_blocks(editor.for_reader, source)
    mark = HIDING_MARK if is_from_unbbayes(builder) else ""
    for change in changes:
        if potential := potentials.get(change.name):
            _edit_table(editor, potential, change, notes)
            _edit_experience(editor, potential, change, mark, notes)
        elif change.is_changed.any():  # a node with no potential has no parents
            body = "".join(f"  {x}\n" for x in (_data(change), _experience(change, mark)) if x)
            block = f"potential ({change.name})\n{{\n{body}}}"
            editor.add_after(last_block, block, keeps_lines=bool(mark))


def _data(change: Change) -> str:
    rows = [f"({' '.join(map(repr, row))})" for row in change.table.tolist()]
    texts = normal_texts(change.parameters) if change.parameters else rows
    return "data = " + nested(texts, change.shape, "\n    ") + ";"


def _experience(change: Change, mark: str) -> str:
    """Return the statement, or "" if there is no experience to write."""
    if change.new_experience is None:
        return ""
    texts = map(spelt_experience, change.new_experience.cases.tolist())
    return f"{mark}experience = {nested(texts, change.shape, ' ')};"


def _items(potential: Attributes, key: str) -> list[Span]:
    return items_in(potential.builder.text, potential.statements[key].value)


def _edit_table(
    editor: Editor, potential: Attributes, change: Change, notes: RewriteWarnings
) -> None:
    is_changed = change.is_changed
    if not is_changed.any():
        return
    if potential.has_expressions:
        notes.equations.append(change.name)
    if "data" not in potential.statements:
        editor.add_before_brace(potential.end, _data(change))
    elif not (items := _items(potential, "data")):
        editor.replace(potential.statements["data"].whole, _data(change))
    elif change.parameters:
        normals = list(NORMAL.finditer(potential.builder.text, *potential.statements["data"].value))
        texts = normal_texts(change.parameters)
        for row in np.flatnonzero(is_changed):
            editor.replace(normals[row].span(), texts[row])
    else:
        editor.replace_numbers(items, change.cells[is_changed], change.table[is_changed])


def _edit_experience(
    editor: Editor, potential: Attributes, change: Change, mark: str, notes: RewriteWarnings
) -> None:
    own, new = potential.statements, change.new_experience
    if change.outdates_experience and "experience" in own:
        start, end = own["experience"].whole
        is_hidden = editor.text.endswith(HIDING_MARK, 0, start)
        editor.remove((start - len(HIDING_MARK) * is_hidden, end))
        notes.without_experience.append(change.name)
    elif new is None:
        return
    elif "experience" in own:
        items, rows = _items(potential, "experience"), np.flatnonzero(new.is_changed)
        editor.replace_numbers(items, rows, new.cases[rows], spelt_experience)
    elif "data" in own and not mark:
        editor.add_after(own["data"].whole, _experience(change, mark))
    else:
        editor.add_before_brace(potential.end, _experience(change, mark), keeps_lines=bool(mark))
