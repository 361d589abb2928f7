"""Writing new tables into a BIF file.

A row is changed where the reader takes it from: in its labelled statement, or else in ``table``.
One that comes from ``default``, or that is missing, gets a labelled statement.
"""

from itertools import product

import numpy as np

from bnlearn_params.formats.bif import read_blocks, spelt_name
from bnlearn_params.formats.changes import Change
from bnlearn_params.formats.editor import Editor, items_in
from bnlearn_params.formats.probability_block import ProbabilityBlock
from bnlearn_params.formats.rewrite_warnings import RewriteWarnings


def edit(editor: Editor, changes: list[Change], source: str, notes: RewriteWarnings) -> None:
    _, blocks, last_block = read_blocks(editor.for_reader, source)
    by_child = {block.child: block for block in blocks}
    for change in changes:
        if not change.is_changed.any():
            continue
        if block := by_child.get(change.name):
            _edit_block(editor, block, change)
        else:  # a node with no block has no parents
            header = f"probability ( {spelt_name(change.name)} )"
            editor.add_after(last_block, f"{header} {{\n  {_statement(change, (), 0)}\n}}")


def _edit_block(editor: Editor, block: ProbabilityBlock, change: Change) -> None:
    rows, width = change.table.shape
    labelled = {row: span for row, span, _ in block.labelled_rows()}
    unlabelled = {x.keyword: x.span for x in block.statements()}
    for row in labelled.keys() & set(np.flatnonzero(change.is_changed).tolist()):
        items = items_in(block.text, labelled[row])
        editor.replace_numbers(items, np.arange(width), change.table[row])
    is_left = ~np.isin(np.arange(rows), list(labelled))
    whole = unlabelled.get("table") or unlabelled.get("numbers")
    if whole := whole or (unlabelled.get("default") if rows == 1 else None):
        places, is_left = (
            np.arange(rows * width).reshape(width, rows).T,
            is_left & change.is_changed,
        )
        editor.replace_numbers(items_in(block.text, whole), places[is_left], change.table[is_left])
        return
    if "default" in unlabelled:
        is_left &= change.is_changed
    if is_left.any():
        given = list(product(*block.parent_labels()))
        statements = (_statement(change, given[row], row) for row in np.flatnonzero(is_left))
        _end_last_statement(editor, block)
        editor.add_before_brace(block.body_end, "\n".join(statements))


def _end_last_statement(editor: Editor, block: ProbabilityBlock) -> None:
    """The last statement of a block needs no semicolon, until another follows it."""
    body = block.text[block.body_start : block.body_end].rstrip()
    if body and not body.endswith(";"):
        editor.replace((block.body_start + len(body),) * 2, ";")


def _statement(change: Change, given: tuple[str, ...], row: int | np.intp) -> str:
    opening = f"({', '.join(map(spelt_name, given))})" if given else "table"
    return f"{opening} {', '.join(map(repr, change.table[row].tolist()))};"
