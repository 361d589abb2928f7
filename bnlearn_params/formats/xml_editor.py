"""An `Editor` for XML, which finds its spans from the elements of `xml_tree`.

The parser tells its offsets in bytes. So the text that is edited has one character for each *code
unit*: a byte, or two in UTF-16. It need not be decoded, since all that we add is ASCII.
"""

import re
from html import escape

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints
from bnlearn_params.formats.editor import Editor, Span, in_file_order, items_in
from bnlearn_params.formats.xml_tree import Element, spelt_numbers

# A start or end tag, in whose quoted attributes a ">" may stand. The group is its name.
_TAG = re.compile(r"""</?([^\s/>]++)(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_UNIT_TYPES = {b"\xff\xfe": "<u2", b"<\0": "<u2", b"\xfe\xff": ">u2", b"\0<": ">u2"}
"""How UTF-16 starts, with a byte-order mark or without. Any other encoding has units of a byte."""


class XmlEditor(Editor):
    def __init__(self, content: bytes) -> None:
        self._unit = np.dtype(_UNIT_TYPES.get(content[:2], "u1"))
        # Half a unit at the end is damage, which the parser reports.
        units = np.frombuffer(content, self._unit, len(content) // self._unit.itemsize)
        text = units.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
        super().__init__(content, text, "utf-32-le")

    def edited_content(self) -> bytes:
        units = np.frombuffer(self.edited().encode("utf-32-le", "surrogatepass"), "<u4")
        return units.astype(self._unit).tobytes()

    def _tags(self, element: Element) -> list[re.Match[str]]:
        """Return an element's start tag and its end tag, or just the one of an empty ``<a/>``."""
        start = _TAG.match(self.text, element.start // self._unit.itemsize)
        assert start is not None
        if start[0].endswith("/>"):
            return [start]
        end = _TAG.match(self.text, element.end // self._unit.itemsize)
        assert end is not None
        return [start, end]

    def span(self, element: Element) -> Span:
        tags = self._tags(element)
        return tags[0].start(), tags[-1].end()

    def spelling(self, element: Element) -> str:
        """Return an element's name as the file has it, in its letter case and with any prefix."""
        return self._tags(element)[0][1]

    def rename(self, element: Element, name: str) -> None:
        for tag in self._tags(element):
            self.replace(tag.span(1), name)

    def add_child(self, element: Element, child: str, after: tuple[str, ...]) -> None:
        """Add a child after the last of those that have some tags, of which there must be one."""
        self.add_after(self.span(element.find_all(*after)[-1]), child)

    def set_numbers(self, element: Element, places: Ints, rows: Floats, is_changed: Flags) -> None:
        """Write some `rows` into an element's list. `places` has the place there of each number.

        If the element does not hold a plain list of that length, it gets all the rows.
        """
        start, *end = self._tags(element)
        content = start.end(), end[0].start() if end else start.end()
        blanked = _COMMENT.sub(lambda match: " " * len(match[0]), self.text[slice(*content)])
        items = [(a + content[0], b + content[0]) for a, b in items_in(blanked, (0, len(blanked)))]
        if len(items) == rows.size and not {"<", "&"} & set(blanked):
            self.replace_numbers(items, places[is_changed], rows[is_changed])
            return
        numbers = spelt_numbers(in_file_order(rows, places))
        if not end:
            self.replace((start.end() - len("/>"), start.end()), f">{numbers}</{start[1]}>")
        else:
            comments = _COMMENT.findall(self.text, *content)
            self.replace(content, " ".join([numbers, *comments]).replace("\r\n", "\n"))


def ascii_text(label: str) -> str:
    """Return a label as it can stand in an element, whatever the file's encoding."""
    return escape(label).encode("ascii", "xmlcharrefreplace").decode()
