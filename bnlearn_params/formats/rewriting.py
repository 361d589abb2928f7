"""`save(..., like=)`: an expert's file again, with only its tables and experience replaced.

1. The file is read as `load` reads it with ``partial=True``.
2. `changes` matches the model to it by name, and finds the rows that differ.
3. The format's `edit` function finds where those stand, and tells an `Editor` what to put there.
4. The result is read again, and is written only if it then holds the model's numbers.
"""

import codecs
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bnlearn_params.errors import BayesNetWarning, FormatError, StructureError, listed, shown
from bnlearn_params.files import extension
from bnlearn_params.formats import bif_editing, xmlbif_editing
from bnlearn_params.formats.changes import Change, changes_for
from bnlearn_params.formats.closing_notes import Notes
from bnlearn_params.formats.editor import Editor
from bnlearn_params.formats.genie import editing as genie_editing
from bnlearn_params.formats.hugin import editing as hugin_editing
from bnlearn_params.formats.netica import editing as netica_editing
from bnlearn_params.formats.parsing import (
    FORMAT_NAMES,
    XML_FORMATS,
    not_text_error,
    parse,
    read_bytes,
)
from bnlearn_params.formats.rewrite_warnings import RewriteWarnings
from bnlearn_params.formats.table_reading import TableReader
from bnlearn_params.formats.xml_editor import XmlEditor
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.model.network import Network
from bnlearn_params.nodes.noisy_max.model import NoisyMax

_EDITS: dict[str, Callable[[Any, list[Change], str, RewriteWarnings], None]] = {
    "BIF": bif_editing.edit,
    "DNE": netica_editing.edit,
    "NET": hugin_editing.edit,
    "XDSL": genie_editing.edit,
    "XMLBIF": xmlbif_editing.edit,
}
# Codecs that would add or drop a byte-order mark, with those that keep it as a character.
_EXACT_CODECS = {
    "utf-8-sig": ("utf-8",),
    "utf-16": ("utf-16-le", "utf-16-be"),
    "utf-32": ("utf-32-le", "utf-32-be"),
}


class MismatchError(FormatError, StructureError):
    """A model whose nodes, states or parents are not those of the file."""


def can_rewrite(path: Path, like: Path) -> bool:
    """Whether two paths are of one format, whose tables can be replaced."""
    ours, theirs = (FORMAT_NAMES.get(extension(x)) for x in (path, like))
    return ours == theirs and ours in _EDITS


def check_formats(path: Path, like: Path) -> None:
    if not can_rewrite(like, like):
        known = listed(suffix for suffix, name in FORMAT_NAMES.items() if name in _EDITS)
        raise FormatError(f"Tables cannot be written into {like}, only into one of {known}.")
    if not can_rewrite(path, like):
        raise FormatError(
            f"{path} must have the format of {like}, which it is a copy of. End it with "
            f"{extension(like)}."
        )


def rewritten(model: Network, like: Path, encoding: str) -> tuple[bytes, RewriteWarnings]:
    """Return the bytes of the file `like` with the model's tables, and what to warn of."""
    name, notes = FORMAT_NAMES[extension(like)], RewriteWarnings()
    editor = _editor(read_bytes(like), like, encoding)
    with warnings.catch_warnings(action="ignore", category=BayesNetWarning):  # `load` gave those
        _EDITS[name](editor, _changes(model, like, editor, encoding), str(like), notes)
        result = editor.edited_content()
        _verify(name, like, _changes(model, like, _editor(result, like, encoding), encoding))
    return result, notes


def _editor(content: bytes, path: Path, encoding: str) -> Editor:
    if FORMAT_NAMES[extension(path)] in XML_FORMATS:
        return XmlEditor(content)
    return Editor(content, *_decoded(content, path, encoding))


def _decoded(content: bytes, path: Path, encoding: str) -> tuple[str, str]:
    """Return a text, and a codec that gives back its very bytes, even those that it cannot read."""
    try:
        name = codecs.lookup(encoding).name
        candidates = _EXACT_CODECS.get(name, (name,))
        marked = (x for x in candidates[1:] if content.startswith("\ufeff".encode(x)))
        codec = next(marked, candidates[0])
        text = content.decode(codec, "surrogateescape")
        if text.encode(codec, "surrogateescape") == content:
            return text, codec
    except (UnicodeError, LookupError, TypeError):
        pass
    raise not_text_error(path, encoding)


def _changes(model: Network, path: Path, editor: Editor, encoding: str) -> list[Change]:
    """Read the file that is in an editor, and compare it with the model."""
    has_noisy_max = any(isinstance(kind, NoisyMax) for kind in graph_of(model).kinds)
    content = editor.content if isinstance(editor, XmlEditor) else editor.for_reader
    builder = parse(path, content, encoding, expand=not has_noisy_max)
    builder.keep_decisions()
    reader = TableReader(
        builder, builder.structure(Notes(editor.content, builder.states, str(path)))
    )
    file = reader.joint()
    try:
        return changes_for(model, file, reader, holds=FORMAT_NAMES[extension(path)] == "NET")
    except StructureError as error:
        raise MismatchError(f"The model does not match {path}. {error}") from None


def _verify(format_name: str, like: Path, remaining: list[Change]) -> None:
    """Refuse a result that would load with other tables, as if a field were given twice."""
    for change in remaining:
        if change.is_changed.any() and not (change.is_first_step and format_name == "DNE"):
            raise FormatError(
                f"The table of {shown(change.name)} in {like} is laid out in a way that cannot be "
                "replaced. Save that file again in its own program, or save without it."
            )
