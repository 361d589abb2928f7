"""Changing a few spans of a file's text, and leaving every other character as it was."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.graph.labels import as_number

Span = tuple[int, int]
"""The offsets at which some text starts and ends."""

# An item of a list of numbers, in which commas and brackets only separate.
_ITEM = re.compile(r"[^\s,():]++")
_LINE_END = re.compile(r"\r\n|\r|\n")
# The rest of a line that has at most a comment which ends with it.
_REST_OF_LINE = re.compile(r"[ \t]*+(?:(?://|%)[^\r\n]*+)?(?=[\r\n]|\Z)")
_BLANK_REST_OF_LINE = re.compile(r"[ \t]*+(?:\r\n|\r|\n)")


class Statement(NamedTuple):
    """Where a ``name = value;`` stands: all of it, with its semicolon, and just its value."""

    whole: Span
    value: Span


class Editor:
    """Collects replacements in the `text` of a file's `content`. Offsets are those before any.

    `for_reader` is the text with no byte-order mark and only newlines for line ends, as readers
    expect it. It is padded with spaces, so that an offset means the same in both.
    """

    def __init__(self, content: bytes, text: str, codec: str) -> None:
        self.content, self.text, self._codec = content, text, codec
        unmarked = " " + text[1:] if text.startswith("\ufeff") else text
        self.for_reader = unmarked.replace("\r\n", " \n").replace("\r", "\n")
        self._replacements: list[tuple[int, int, str]] = []

    def edited(self) -> str:
        """Return the text with all replacements. Those at one offset keep their order."""
        parts, position = [], 0
        for start, end, text in sorted(self._replacements, key=lambda edit: edit[:2]):
            parts += [self.text[position:start], text]
            position = max(position, end)
        return "".join([*parts, self.text[position:]])

    def edited_content(self) -> bytes:
        return self.edited().encode(self._codec, "surrogateescape")

    def replace(self, span: Span, text: str) -> None:
        """Replace a span. Newlines in `text` become the line ends that the file has there."""
        if "\n" in text:
            line_end = _LINE_END.search(self.text, span[0]) or _LINE_END.search(self.text)
            text = text.replace("\n", line_end[0] if line_end else "\n")
        self._replacements.append((*span, text))

    def replace_numbers(
        self,
        items: Sequence[Span],
        places: Ints,
        numbers: Floats,
        spell: Callable[[float], str] = repr,
    ) -> None:
        """Put `numbers` at some `places` of a list. One that is there already keeps its digits."""
        for place, number in zip(places.ravel().tolist(), numbers.ravel().tolist(), strict=True):
            start, end = items[place]
            if as_number(self.text[start:end]) != number:
                self.replace((start, end), spell(number))

    def remove(self, span: Span) -> None:
        """Remove a statement, and its line too if nothing else stands there."""
        start, end = span
        indent, rest = self.indent(start), _BLANK_REST_OF_LINE.match(self.text, end)
        if indent is not None and rest:
            start, end = start - len(indent), rest.end()
        self.replace((start, end), "")

    def add_after(self, span: Span, statement: str, keeps_lines: bool = False) -> None:
        """Add a statement after another: on a line of its own, indented alike, if that has one.

        Otherwise its lines are joined, unless it `keeps_lines`, as it must if one is a comment.
        """
        start, end = span
        if (indent := self.indent(start)) is None:
            self.replace((end, end), " " + (statement if keeps_lines else _on_one_line(statement)))
        else:
            end = rest.end() if (rest := _REST_OF_LINE.match(self.text, end)) else end
            self.replace((end, end), f"\n{statement}".replace("\n", "\n" + indent))

    def add_before_brace(self, offset: int, statement: str, keeps_lines: bool = False) -> None:
        """Add a last statement to the block whose closing brace is at `offset`."""
        if (indent := self.indent(offset)) is None:
            self.replace(
                (offset, offset), f"{statement}\n" if keeps_lines else _on_one_line(statement) + " "
            )
        else:
            lines = (f"{indent}  {line}\n" for line in statement.split("\n"))
            self.replace((offset - len(indent),) * 2, "".join(lines))

    def indent(self, offset: int) -> str | None:
        """Return the blanks between a line's start and `offset`, or None if it has more there."""
        start = offset
        while start and self.text[start - 1] in " \t":
            start -= 1
        return self.text[start:offset] if not start or self.text[start - 1] in "\r\n" else None


def _on_one_line(text: str) -> str:
    return " ".join(map(str.strip, text.split("\n")))


def in_file_order(numbers: Floats, places: Ints) -> Floats:
    """Return numbers as one list, given the place there of each."""
    return numbers.ravel()[places.ravel().argsort()]


def items_in(text: str, span: Span) -> list[Span]:
    """Return where each item of a list of numbers stands. Comments must be blanked in `text`."""
    return [item.span() for item in _ITEM.finditer(text, *span)]


def nested(texts: Iterable[str], sizes: Sequence[int], separator: str) -> str:
    """Join one text for each row of a table, with a level of brackets for each parent's size."""
    rows = list(texts)
    for size in reversed(sizes):
        groups = (rows[start : start + size] for start in range(0, len(rows), size))
        rows = ["(" + separator.join(group) + ")" for group in groups]
    return rows[0]
