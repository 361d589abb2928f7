"""Writing new tables into an XMLBIF file, of either version."""

import numpy as np

from bnlearn_params.formats.changes import Change
from bnlearn_params.formats.editor import in_file_order
from bnlearn_params.formats.rewrite_warnings import RewriteWarnings
from bnlearn_params.formats.xml_editor import XmlEditor, ascii_text
from bnlearn_params.formats.xml_tree import Element, spelt_numbers
from bnlearn_params.formats.xmlbif import DEFINITION_TAGS, network_element


def edit(editor: XmlEditor, changes: list[Change], source: str, notes: RewriteWarnings) -> None:
    network = network_element(editor.content, source)
    definitions = {x.texts("for")[0]: x for x in network.find_all(*DEFINITION_TAGS)}
    for change in changes:
        if not change.is_changed.any():
            continue
        if definition := definitions.get(change.name):
            _edit_definition(editor, definition, change)
        else:
            _add_definition(editor, network, change)


def _element(editor: XmlEditor, like: Element, tag: str, content: str) -> str:
    """Write an element whose name has the letter case of another's."""
    name = tag if editor.spelling(like).islower() else tag.upper()
    return f"<{name}>{content}</{name}>"


def _edit_definition(editor: XmlEditor, definition: Element, change: Change) -> None:
    places = change.cells
    if definition.tag == "probability":  # version 0.2 has the child slowest
        places = np.arange(places.size).reshape(places.shape[::-1]).T
    if tables := definition.find_all("table"):
        editor.set_numbers(tables[0], places, change.table, change.is_changed)
    else:
        numbers = spelt_numbers(in_file_order(change.table, places))
        editor.add_child(
            definition, _element(editor, definition, "table", numbers), ("for", "given")
        )


def _add_definition(editor: XmlEditor, network: Element, change: Change) -> None:
    """A node with no definition has no parents, so both versions order its table alike."""
    is_version_2 = any(x.find_all("value") for x in network.find_all("variable"))
    content = _element(editor, network, "for", ascii_text(change.name))
    content += _element(editor, network, "table", spelt_numbers(change.table))
    definition = _element(editor, network, "probability" if is_version_2 else "definition", content)
    editor.add_child(network, definition, after=("variable", *DEFINITION_TAGS))
