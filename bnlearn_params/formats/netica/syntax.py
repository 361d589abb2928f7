"""The syntax of DNE: nested ``kind name { ... };`` blocks of ``field = value;``.

Its strings and comments differ from those of the other text formats, so it does not use `Scanner`.
"""

import re

from bnlearn_params.formats.editor import Statement
from bnlearn_params.formats.limits import check_depth, check_item_count
from bnlearn_params.formats.network_builder import NetworkBuilder
from bnlearn_params.formats.scanner import blanked

CONSTANT_KINDS = ("CONSTANT", "ASSUME")  # the second is the old name of the first
# A string in quotes, in which a backslash escapes the next character.
_STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
# A whole string, which hides any marks inside it; a whole // or /* */ comment; or the start of a
# /* comment that is never closed, or of a /# comment.
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\n]*+|/\*.*?\*/|/\*|/#", re.DOTALL)
# The start or the end of a /# ... #/ comment, the kind that nests.
_NESTING_MARK = re.compile(r"/#|#/")
# The text up to the next { } ; or = outside a string, and then that mark. The mark is "" at the
# end of the file, and a quote where a string is never closed.
_CLAUSE = re.compile(rf'\s*+((?:[^"{{}};=]++|{_STRING})*+)(["{{}};=]?)')
# A string, to be kept; or a bracket, to be dropped.
_STRING_OR_BRACKET = re.compile(rf"({_STRING})|[()]")
# One item of a list, a string or else perhaps nothing, with the comma after it.
_ITEM = re.compile(rf"\s*+({_STRING}|[^,]*+)\s*+(?:,|\Z)")
# Within a string: a byte in hexadecimal such as \E2, a backslash that drops the whitespace after
# it, a backslash before any other character, or a run of plain text.
_STRING_PART = re.compile(r"\\([0-9A-F]{2})|\\\s++|\\([\s\S])|([^\\]++)", re.ASCII)
_TEXT_OF_ESCAPE = {"n": "\n", "t": "\t", "r": "\r", "|": ""}


class Block:
    """A block ``kind name (classes) { ... };`` that starts at `place`.

    Its `header` is such as "node hose (switch)" or "define node switch". `fields` has the text of
    each value by the field's name in lower case, and `statements` says where each stands. `blocks`
    has the blocks inside this one, and `end` is the place of its closing brace.
    """

    def __init__(self, header: str, place: int) -> None:
        head, _, class_list = header.partition("(")
        words = head.split() or [""]
        self.kind, self.name, self.place = words[0], words[-1], place
        self.classes = re.findall(r"\w+", class_list)  # each run of letters, digits and _
        self.fields: dict[str, str] = {}
        self.statements: dict[str, Statement] = {}
        self.blocks: list[Block] = []
        self.end = place


def parse_blocks(text: str, source: str) -> tuple[list[Block], NetworkBuilder]:
    """Return the file's outermost blocks, and an empty builder that understands their places."""
    original, text = text, _without_comments(text, source)
    check_item_count(text.count(";") + text.count("{"), 20, "statements", source)
    builder = NetworkBuilder(source, text)
    builder.annotator.note_comments(original, text)
    open_blocks = [Block("", 0)]  # the first stands for the file
    field, field_place = "", 0  # the name before "=", while its value is awaited
    for clause in _CLAUSE.finditer(text):
        words, mark, place = clause[1].rstrip(), clause[2], clause.start(1)
        if mark == "=" and not field and len(words.split()) == 1:
            field, field_place = words.lower(), place
            continue
        if mark == ";":
            if field:
                open_blocks[-1].fields[field] = words
                whole, value = (field_place, clause.end()), (place, place + len(words))
                open_blocks[-1].statements[field] = Statement(whole, value)
        elif mark == "{":
            check_depth(len(open_blocks), source)
            block = Block("" if field else words, place)  # a field's value is never a node
            open_blocks[-1].blocks.append(block)
            open_blocks.append(block)
        elif mark == "}" and not words and len(open_blocks) > 1:
            open_blocks.pop().end = place
        elif mark or words or len(open_blocks) > 1:  # anything but a clean end of the file
            raise builder.unexpected(place, words[:40] + mark if mark else "", "a field or a block")
        field = ""
    return open_blocks[0].blocks, builder


def _without_comments(text: str, source: str) -> str:
    """Replace each comment by spaces around its newlines, so that offsets and lines hold."""
    parts, position = [], 0
    while match := _STRING_OR_COMMENT.search(text, position):
        start = match.start()
        end = _nested_comment_end(text, start) if match[0] == "/#" else match.end()
        parts += [text[position:start], blanked(text, start, end, source)]
        position = end
    return "".join([*parts, text[position:]])


def _nested_comment_end(text: str, start: int) -> int:
    """Return where a /# comment ends or, if it is never closed, where that opening mark does."""
    depth = 0
    for mark in _NESTING_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/#" else -1
        if depth == 0:
            return mark.end()
    return start + len("/#")


def list_items(text: str, encoding: str) -> list[str]:
    """Return the names and strings of a list, however nested. An empty slot gives ""."""
    flat = _STRING_OR_BRACKET.sub(r"\1", text).strip()
    items = [match[1].strip() for match in _ITEM.finditer(flat) if match[0]]
    return [_unescaped(item[1:-1], encoding) if item.startswith('"') else item for item in items]


def _unescaped(text: str, encoding: str) -> str:
    """Turn a string into bytes and decode those, since one character may take several escapes."""
    if "\\" not in text:
        return text
    if "a".encode(encoding) != b"a":  # as in UTF-16, where a single byte means nothing
        encoding = "utf-8"
    content = bytearray()
    for byte, escape, plain in _STRING_PART.findall(text):  # at most one of these is not empty
        content += bytes.fromhex(byte)
        content += (_TEXT_OF_ESCAPE.get(escape, escape) + plain).encode(encoding, "replace")
    return content.decode(encoding, "replace")
