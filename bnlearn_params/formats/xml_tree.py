"""The XML parser that XMLBIF and XDSL share, and the escaping of labels for their writers.

It builds a tree of its own, because errors need line numbers, which ElementTree does not keep, and
because files differ in their namespaces and letter case, which are dropped.
"""

import re
from dataclasses import dataclass, field
from html import escape

import numpy as np
from numpy.typing import ArrayLike

from bnlearn_params.errors import FormatError, TooLargeError
from bnlearn_params.formats.limits import check_depth, check_item_count
from bnlearn_params.formats.node_texts import cannot_hold

# What XML forbids at the start of a file: after any byte-order mark, spaces before "<?xml", or the
# upper-case "<?XML ...>" that XMLBIF 0.2 opens with.
_BAD_OPENING = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*+(?:<\?XML[^>]*+>|(?=<\?xml))")
# A character that XML cannot hold even as an escape: a control character other than a tab or a
# line end, a lone surrogate, U+FFFE or U+FFFF.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# A parser would turn these into spaces inside an attribute, so they are written as escapes.
_WHITESPACE_ESCAPES = {ord(character): f"&#{ord(character)};" for character in "\t\n\r"}


@dataclass(slots=True)
class Element:
    """An element that starts on `line`. Its tag and its attributes' names are in lower case.

    `text_chunks` is the text directly inside it, in the portions in which the parser found it.
    `start` and `end` are the offsets in bytes of its start tag and its end tag.
    """

    tag: str
    attributes: dict[str, str]
    line: int
    start: int = 0
    end: int = 0
    children: list["Element"] = field(default_factory=list)
    text_chunks: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.text_chunks).strip()

    def find_all(self, *tags: str) -> list["Element"]:
        """Return the children that have one of these tags."""
        return [child for child in self.children if child.tag in tags]

    def texts(self, *tags: str) -> list[str]:
        """Return the text of each child that has one of these tags."""
        return [child.text for child in self.find_all(*tags)]


class _TreeBuilder:
    """Builds the tree of `Element`s. Its `parser` calls the methods as it meets each part.

    `skipped` counts the bytes at the file's start that the parser is not given.
    """

    def __init__(self, source: str, skipped: int) -> None:
        from defusedxml.ElementTree import XMLParser

        self.source, self.skipped = source, skipped
        self.open_elements = [Element("", {}, 0)]  # the first stands for the document
        self.parser = XMLParser(target=self)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        check_depth(len(self.open_elements), self.source)
        attributes = {_plain_name(name): value for name, value in attributes.items()}
        element = Element(_plain_name(tag), attributes, self.parser.parser.CurrentLineNumber)
        element.start = self.skipped + self.parser.parser.CurrentByteIndex
        self.open_elements[-1].children.append(element)
        self.open_elements.append(element)

    def end(self, tag: str) -> None:
        self.open_elements.pop().end = self.skipped + self.parser.parser.CurrentByteIndex

    def data(self, text: str) -> None:
        self.open_elements[-1].text_chunks.append(text)

    def comment(self, text: str) -> None:
        # A comment may be all that separates two numbers.
        if self.open_elements[-1].tag in ("table", "probabilities"):
            self.data(" ")


def _plain_name(name: str) -> str:
    """Turn "{namespace}NAME" into "name"."""
    return name.rpartition("}")[2].lower()


def parse(content: bytes, source: str, *root_tags: str) -> Element:
    """Parse a file in the encoding that it declares, and return its root, one of `root_tags`.

    A DOCTYPE is fine. Entities are refused, as they can expand without bound or read other files.
    """
    from defusedxml import DefusedXmlException

    check_item_count(content.count(b"<") + content.count(b"="), 4, "tags and attributes", source)
    skipped = opening.end() if (opening := _BAD_OPENING.match(content)) else 0
    tree = _TreeBuilder(source, skipped)
    try:
        tree.parser.feed(content[skipped:])
        tree.parser.close()
    except TooLargeError:  # a ValueError, which must not be taken for a syntax error below
        raise
    except DefusedXmlException:
        fault = "declares XML entities, which are not safe to expand."
        raise FormatError(f"{source} {fault}") from None
    except (SyntaxError, LookupError, ValueError) as error:  # ParseError, or a bad encoding
        raise FormatError(f"{source} is truncated or is not well-formed XML: {error}.") from None
    [root] = tree.open_elements[0].children
    if root.tag not in root_tags:
        fault = f"{source} starts with <{root.tag}> where <{root_tags[0]}> is expected."
        raise FormatError(f"{fault} Check its extension: .xdsl for GeNIe, .xml for XMLBIF.")
    return root


def has_comments(content: bytes) -> bool:
    """Whether a file has any comment but our own closing notes."""
    return content.count(b"<!--") > content.count(b"<!-- bnlearn-params-")


def spelt_numbers(numbers: ArrayLike) -> str:
    """Return an element's list of numbers, with every digit that reading it back needs."""
    return " ".join(map(repr, np.ravel(numbers).tolist()))


def escaped(format_name: str, label: str) -> str:
    """Return a label as it can stand in an element or an attribute, or refuse it."""
    if _NOT_XML.search(label):
        raise cannot_hold(format_name, label, "XML has no control characters")
    return escape(label).translate(_WHITESPACE_ESCAPES)
