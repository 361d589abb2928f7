"""Bounded, safe XML for the formats that use it, with line numbers and without namespaces."""

import re
from dataclasses import dataclass, field
from html import escape
from typing import Any

from bnlearn_params import settings
from bnlearn_params.errors import FormatError, TooLargeError
from bnlearn_params.formats.node_texts import cannot_hold
from bnlearn_params.formats.scanner import check_item_count, too_deep

# XMLBIF 0.2 opens with an upper-case declaration that is not legal XML.
_BAD_OPENING = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*+(?:<\?XML[^>]*+>|(?=<\?xml))")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WHITESPACE = {ord(character): f"&#{ord(character)};" for character in "\t\n\r"}


@dataclass(slots=True)
class Element:
    """Tags and attribute names are in lower case."""

    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def texts(self, *tags: str) -> list[str]:
        return [child.text for child in self.all(*tags)]


def _local(name: str) -> str:
    return name.rpartition("}")[2].lower()


class _Builder:
    def __init__(self, source: str) -> None:
        self.source = source
        self.path = [Element("", {}, 0)]
        self.expat: Any = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self.path) > settings.file_nesting:
            raise too_deep(self.source)
        named = {_local(name): value for name, value in attributes.items()}
        element = Element(_local(tag), named, self.expat.CurrentLineNumber)
        self.path[-1].children.append(element)
        self.path.append(element)

    def end(self, tag: str) -> None:
        self.path.pop()

    def data(self, text: str) -> None:
        self.path[-1].pieces.append(text)

    def comment(self, text: str) -> None:
        if self.path[-1].tag in ("table", "probabilities"):
            self.data(" ")

    def close(self) -> Element:
        return self.path[0].children[0]


def parse(content: bytes, source: str, *root_tags: str) -> Element:
    """Parse a file in the encoding that it declares. A DOCTYPE is fine, but entities are not."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import ParseError, XMLParser

    check_item_count(content.count(b"<") + content.count(b"="), 4, "tags and attributes", source)
    builder = _Builder(source)
    parser = XMLParser(target=builder)
    builder.expat = parser.parser
    try:
        parser.feed(_BAD_OPENING.sub(b"", content))
        root: Element = parser.close()
    except TooLargeError:
        raise
    except DefusedXmlException:
        raise FormatError(
            f"{source} declares XML entities, which are not safe to expand."
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        raise FormatError(f"{source} is truncated or is not well-formed XML: {error}.") from None
    if root.tag not in root_tags:
        raise FormatError(
            f"{source} starts with <{root.tag}> where <{root_tags[0]}> is expected. Check its "
            "extension: .xdsl for GeNIe, .xml for XMLBIF."
        )
    return root


def escaped(format_name: str, label: str) -> str:
    if _NOT_XML.search(label):
        raise cannot_hold(format_name, label, "XML has no control characters")
    return escape(label).translate(_WHITESPACE)
