"""Blocks from Weka's ARFF."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from bnlearn_params.arrays import GAP
from bnlearn_params.data.cells import is_gap
from bnlearn_params.data.datafile import DataFile
from bnlearn_params.data.raw import Column, RawBlock, Style, narrowed
from bnlearn_params.data.readers.dialects import ByLine
from bnlearn_params.data.readers.text import read_text
from bnlearn_params.data.readers.text_table import TextTable, text_blocks
from bnlearn_params.data.request import Request
from bnlearn_params.errors import DataError, listed, shown

_TEXT = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"{_TEXT}|%.*|[{{}}]|[^\s,{{}}%]++(?: ++[^\s,{{}}%'\"]++)*+")
_WORD = re.compile(rf"{_TEXT}|%.*|[{{}}]|[^\s,{{}}%]++")
_DATA = re.compile(r"(?:\A|[\r\n])[ \t]*@data\b[^\r\n]*", re.I)
_SPECIAL = re.compile(r"""['"{}%\t]""")
_ESCAPES = {"n": " ", "r": " ", "t": "\t"}


def _bare(token: str) -> str:
    if token[0] not in "'\"" or len(token) < 2 or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _tokens(pattern: re.Pattern[str], line: str) -> list[str]:
    return [token for token in pattern.findall(line) if token[0] != "%"]


def _attributes(header: str, source: str) -> list[tuple[str, list[str] | None]]:
    """Return each column's name, and its states if it is nominal."""
    found: list[tuple[str, list[str] | None]] = []
    for line in re.split(r"[\r\n]+(?=\s*@)", header):
        words = _tokens(_WORD, line.replace("\r", "\n"))
        if not words or words[0].lower() != "@attribute":
            continue
        if (
            len(words) < 3
            or words[2].lower() == "relational"
            or (words[2] == "{") != (words[-1] == "}")
        ):
            raise DataError(
                f"{source} has an attribute that cannot be read: {shown(line.strip())}."
            )
        cells = _tokens(_CELL, line.replace("\r", "\n"))
        states = list(map(_bare, cells[cells.index("{") + 1 : -1])) if words[2] == "{" else None
        found.append((_bare(words[1]), states))
    if not found:
        raise DataError(f"{source} is not ARFF: it has no @attribute lines before @data.")
    return found


class _ArffRows(ByLine):
    """Gives each row its weight as a last cell. `zeros` are what a sparse row leaves out."""

    def __init__(self, zeros: list[str], source: str) -> None:
        super().__init__()
        self.zeros, self.source = zeros, source

    def cells(self, line: str) -> list[str]:
        if not _SPECIAL.search(line):
            return [*line.split(","), "1"] if line else []
        tokens, weight = _tokens(_WORD if line[0] == "{" else _CELL, line), "1"
        if len(tokens) > 3 and (tokens[-3], tokens[-1]) == ("{", "}"):
            tokens, weight = tokens[:-3], tokens[-2]
        if not tokens or tokens[0] != "{":
            return [*map(_bare, tokens), weight] if tokens else []
        cells, places = list(self.zeros), tokens[1:-1:2]
        if (
            tokens[-1] != "}"
            or len(tokens) % 2
            or not all(x.isdecimal() and int(x) < len(cells) for x in places)
        ):
            raise DataError(f"{self.source} has a sparse row that cannot be read: {shown(line)}.")
        for at, value in zip(places, tokens[2:-1:2], strict=True):
            cells[int(at)] = _bare(value)
        return [*cells, weight]


def arff_blocks(file: DataFile, request: Request) -> Iterator[RawBlock]:
    texts, source = read_text(file), str(file.path)
    head = b"".join(next(texts, [])).decode().removeprefix("\ufeff")
    if not (mark := _DATA.search(head)):
        raise DataError(f"{source} is truncated or is not ARFF: it has no line @data.")
    attributes = _attributes(head[: mark.start()], source)
    names = [name for name, _ in attributes]
    dialect = _ArffRows([states[0] if states else "0" for _, states in attributes], source)
    text = TextTable(source, dialect, [*names, object()], Style(True, file.na), len(names))
    pieces = dialect.pieces(chain([[head[mark.end() :].encode()]], texts), source)
    places: dict[int, int] = {}
    for block in text_blocks(pieces, text, request):
        places = places or {
            v: at for at, name in enumerate(names) for v in request.nodes.matches(name)
        }
        for v, column in block.columns.items():
            if (
                v in request.graph.undeclared
                and isinstance(column, Column)
                and (states := attributes[places[v]][1])
            ):
                block.columns[v] = _with_declared(column, states, block, names[places[v]])
        if block.weights is not None and (block.weights == 1).all():
            block.weights = None
        if block.frame is not None:
            block.frame = block.frame.iloc[:, :-1]
        yield block


def _with_declared(column: Column, states: list[str], block: RawBlock, name: str) -> Column:
    """Make a nominal column a categorical with the header's states, in their order."""
    codes = {state: code for code, state in enumerate(states)}
    for at, label in enumerate(column.labels):
        if label.strip() not in codes and not is_gap(label, block.style.extra_gaps):
            raise DataError(
                f"In {block.origin.where(int((column.codes == at).argmax()))}, column "
                f"{shown(name)} "
                f"holds {shown(label)}, which the header does not list: {listed(states)}."
            )
    lookup = [codes.get(label.strip(), GAP) for label in column.labels]
    return Column(states, narrowed(np.array([*lookup, GAP])[column.codes], len(states)), True, True)
