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
    is_labelled = np.zeros(rows, np.bool_)
    for row, span, _ in block.labelled_rows():
        is_labelled[row] = True
        if change.is_changed[row]:
            editor.replace_numbers(items_in(block.text, span), np.arange(width), change.table[row])
    spans = {statement.keyword: statement.span for statement in block.statements()}
    keywords = ("table", "numbers", "default") if rows == 1 else ("table",)
    is_due = change.is_changed & ~is_labelled
    if whole := next((spans[x] for x in keywords if x in spans), None):
        places = np.arange(rows * width).reshape(width, rows).T  # the child changes slowest
        editor.replace_numbers(items_in(block.text, whole), places[is_due], change.table[is_due])
    elif len(added := np.flatnonzero(is_due if "default" in spans else ~is_labelled)):
        given = list(product(*block.parent_labels()))
        _end_last_statement(editor, block)
        editor.add_before_brace(
            block.body_end, "\n".join(_statement(change, given[x], x) for x in added)
        )


def _end_last_statement(editor: Editor, block: ProbabilityBlock) -> None:
    """The last statement of a block needs no semicolon, until another follows it."""
    body = block.text[block.body_start : block.body_end].rstrip()
    if body and not body.endswith(";"):
        editor.replace((block.body_start + len(body),) * 2, ";")


def _statement(change: Change, given: tuple[str, ...], row: int | np.intp) -> str:
    opening = f"({', '.join(map(spelt_name, given))})" if given else "table"
    return f"{opening} {', '.join(map(repr, change.table[row].tolist()))};"
