"""The ways in which a line of text splits into cells.

Arrow parses the rows of every dialect. Those that it cannot split itself are first rewritten with
a separator that no cell holds.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bnlearn_params.data.datafile import DataFile
from bnlearn_params.data.readers.text import whole_rows
from bnlearn_params.errors import DataError
from bnlearn_params.files import extension

_HEAD_CHARACTERS = 2**20
_SEPARATORS = ",;\t|"
_UNIT = "\x1f"

_QUOTED = r'"(?:[^"\\]|\\.|"")*+"'
_WORD = re.compile(rf"{_QUOTED}(?!\S)|\S+")
_NETICA_CELL = re.compile(
    rf"({_QUOTED}|~?\{{[^{{}}]*+\}}|\[[^\[\]]*+\]|[^\s,]+(?:\s*\+-\s*[^\s,]+)?|(?=,))\s*+,?"
)
_NETICA_COMMENT = re.compile(rf"({_QUOTED})|(?<!\S)//.*|/\*.*?(?:\*/|(\Z))")


class Dialect:
    """Cells between single separators, with quotes as in CSV."""

    quotes = True

    def __init__(self, sep: str) -> None:
        self.sep = sep

    def opening_rows(self, head: str) -> Iterator[tuple[list[str], int]]:
        """Yield each row's cells, and the offset at which it ends."""
        lines = io.StringIO(head[:_HEAD_CHARACTERS], newline="")
        with suppress(csv.Error):  # a wrong separator can make a cell too long for the csv module
            for cells in csv.reader(lines, delimiter=self.sep, skipinitialspace=self.sep != " "):
                yield cells, lines.tell()

    def pieces(self, texts: Iterator[list[bytes]], source: str) -> Iterator[memoryview]:
        return whole_rows(texts, self.sep, source)


class ByLine(Dialect):
    """One row a line, split by `cells`, which gives none for a line that is no row."""

    quotes = False

    def __init__(self) -> None:
        super().__init__(_UNIT)

    def cells(self, line: str) -> list[str]:
        raise NotImplementedError

    def opening_rows(self, head: str) -> Iterator[tuple[list[str], int]]:
        lines, fresh = io.StringIO(head[:_HEAD_CHARACTERS], newline=""), type(self)()
        for line in lines:
            if cells := fresh.cells(line.strip()):
                yield cells, lines.tell()

    def pieces(self, texts: Iterator[list[bytes]], source: str) -> Iterator[memoryview]:
        for piece in whole_rows(texts, None, source):
            lines = (
                self.cells(line.strip()) for line in io.StringIO(str(piece, "utf-8"), newline=None)
            )
            if text := "".join([_UNIT.join(cells) + "\n" for cells in lines if cells]):
                yield memoryview(text.encode())


def _bare(cell: str) -> str:
    if len(cell) < 2 or cell[0] != '"' or cell[-1] != '"':
        return cell
    return re.sub(r'\\(["\\])|"(")', r"\1\2", cell[1:-1])


class Spaced(ByLine):
    """Cells between runs of spaces and tabs, as in aligned text and from R's write.table."""

    def cells(self, line: str) -> list[str]:
        return list(map(_bare, _WORD.findall(line))) if '"' in line else line.split()


class TabRuns(ByLine):
    """Cells between runs of tabs."""

    def cells(self, line: str) -> list[str]:
        return [_bare(cell) for cell in line.split("\t") if cell]


class NeticaCases(ByLine):
    """Cells between spaces, tabs or commas, outside the brackets of findings; and C's comments."""

    def __init__(self) -> None:
        super().__init__()
        self.in_comment, self.width = False, 0

    def _uncommented(self, match: re.Match[str]) -> str:
        self.in_comment = match[2] is not None
        return match[1] or " "

    def cells(self, line: str) -> list[str]:
        if self.in_comment or "/" in line:
            line = _NETICA_COMMENT.sub(self._uncommented, "/*" * self.in_comment + line).strip()
        cells = [*map(_bare, _NETICA_CELL.findall(line)), *[""] * line.endswith(",")]
        # Between tabs, a state's title may hold spaces.
        return line.split("\t") if len(cells) > self.width == line.count("\t") + 1 else cells

    def pieces(self, texts: Iterator[list[bytes]], source: str) -> Iterator[memoryview]:
        yield from super().pieces(texts, source)
        if self.in_comment:
            raise DataError(f"{source} has a comment that /* opens and no */ closes.")


def is_netica(head: str, file: DataFile) -> bool:
    return extension(Path(file.path)) == ".cas" or "~->[CASE-1]->~" in head[:1000]


def candidates(head: str, file: DataFile) -> list[Dialect]:
    """Return the dialects to try, the likeliest first."""
    if file.sep:
        return [Dialect(file.sep)]
    opening = head[:20_000]
    plain = [Dialect(sep) for sep in sorted(_SEPARATORS, key=lambda sep: -opening.count(sep))]
    return [NeticaCases(), *plain] if is_netica(head, file) else [*plain, Spaced()]
