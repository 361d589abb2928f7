"""Writing new tables into an XDSL file, which has no place for experience."""

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.formats.changes import Change
from bnlearn_params.formats.editor import in_file_order
from bnlearn_params.formats.genie.reading import Node, read_nodes
from bnlearn_params.formats.node_texts import Parameters
from bnlearn_params.formats.rewrite_warnings import RewriteWarnings
from bnlearn_params.formats.tables import from_agrum_order
from bnlearn_params.formats.xml_editor import XmlEditor
from bnlearn_params.formats.xml_tree import spelt_numbers

# The elements that define a node which is no plain table.
_DEFINITIONS = ("resultingstates", "strengths", "parameters")


def edit(editor: XmlEditor, changes: list[Change], source: str, notes: RewriteWarnings) -> None:
    _, nodes, transitions = read_nodes(editor.content, source)
    in_first_step = {node.name: node for node in nodes}
    in_later_steps = {node.name: node for node in transitions}
    for change in changes:
        node = (in_later_steps if change.is_later_step else in_first_step)[change.name]
        if not change.is_changed.any():
            continue
        if change.parameters:
            _write_noisy_max(editor, node, change.parameters)
        elif node.tag == "cpt":
            _write_table(editor, node, change)
        else:
            _make_table(editor, node, change)
            (notes.noisy if node.tag == "noisymax" else notes.deterministic).append(node.name)


def _write_table(editor: XmlEditor, node: Node, change: Change) -> None:
    places, width = change.cells, change.table.shape[1]
    if node.is_agrum:
        places = from_agrum_order(places, (*change.shape, width)).reshape(-1, width)
    if own := node.element.find_all("probabilities"):
        editor.set_numbers(own[0], places, change.table, change.is_changed)
    else:
        _add_table(editor, node, in_file_order(change.table, places))


def _add_table(editor: XmlEditor, node: Node, numbers: Floats) -> None:
    table = f"<probabilities>{spelt_numbers(numbers)}</probabilities>"
    editor.add_child(node.element, table, after=("state", "parents"))


def _make_table(editor: XmlEditor, node: Node, change: Change) -> None:
    """Turn a deterministic or a noisy-MAX node into a plain one. aGrUM writes neither."""
    editor.rename(node.element, "cpt")
    _add_table(editor, node, change.table)
    for element in node.element.find_all(*_DEFINITIONS):
        editor.remove(editor.span(element))


def _write_noisy_max(editor: XmlEditor, node: Node, parameters: Parameters) -> None:
    """The links keep the order that the file's ``strengths`` gives them."""
    links = list(parameters["links"].values())
    orders = node.read_strengths([len(own) for own in links])
    rows = np.vstack(
        [*(own[order] for own, order in zip(links, orders, strict=True)), parameters["leak"]]
    )
    places = np.arange(rows.size).reshape(rows.shape)
    editor.set_numbers(
        node.element.find_all("parameters")[0], places, rows, np.ones(len(rows), np.bool_)
    )
