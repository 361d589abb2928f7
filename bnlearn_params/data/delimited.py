"""Blocks from CSV and TSV files, cut at row ends so that Arrow parses them on threads."""

import csv
import io
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from bnlearn_params.data.datafile import DataFile
from bnlearn_params.data.frames import arrow_block
from bnlearn_params.data.guard import unguarded
from bnlearn_params.data.header import checked_header, find_header, no_rows
from bnlearn_params.data.raw import RawBlock, Request
from bnlearn_params.data.strings import dictionary_encoded, one_array
from bnlearn_params.errors import DataError, shown
from bnlearn_params.files import GZIP_ERRORS, open_bytes
from bnlearn_params.graph.layout import Flags
from bnlearn_params.parallel import in_order

PIECE_CHARACTERS = 2**22
_PIECE_PARTS = 16
_HEAD_CHARACTERS = 2**20
_LONGEST_ROW = 2**25
_SEPARATORS = ",;\t|"


class _RowError(Exception):
    """A fault in the row numbered `args[0]` of a piece, whose place is not yet known."""


class _Piece(NamedTuple):
    table: Any
    is_empty: Flags | None


@dataclass(frozen=True)
class _Shape:
    """The separator, the names of all columns, and the numbers of those to read."""

    sep: str
    names: list[str]
    read: list[int]


def delimited_blocks(file: DataFile, request: Request) -> Iterator[RawBlock]:
    source = str(file.path)
    texts = _read_text(file)
    head = b"".join(next(texts, [])).decode().removeprefix("\ufeff")
    sep, names, start = _read_header(head, file, request)
    found = request.locate(names, source)
    read = list(range(len(names))) if request.whole else sorted(set(found.values()) or {0})
    found = {v: read.index(at) for v, at in found.items()}
    shape = _Shape(sep, names, read)
    pieces = _whole_rows(chain([[head[start:].encode()]], texts), sep, source)
    rows = kept = 0
    try:
        for table, is_empty in in_order(lambda text: _parse(text, shape, request), pieces):
            index = pd.RangeIndex(rows, rows + table.num_rows)
            rows += table.num_rows
            block = RawBlock({}, index, file=source, is_text=True, extra_gaps=file.na)
            if is_empty is not None:
                table = table.filter(~is_empty)
                block.index, block.empty_rows = index[~is_empty], int(is_empty.sum())
            kept += table.num_rows
            yield _filled(block, table, found, request, shape)
    except _RowError as error:
        raise DataError(f"In {source}, row {rows + error.args[0]} {error.args[1]}") from None
    if not kept:
        raise no_rows(source)


def _filled(
    block: RawBlock, table: Any, found: dict[int, int], request: Request, shape: _Shape
) -> RawBlock:
    mark = "," if shape.sep == ";" else "."
    arrow_block(table, found, request, block, frozenset(table.schema.names), mark)
    if block.empty_rows:
        block.columns = {v: _without_unused(column) for v, column in block.columns.items()}
    if block.frame is not None:
        columns = {at: cells.map(unguarded).astype(str) for at, cells in block.frame.items()}
        block.frame = pd.DataFrame(columns).set_axis(shape.names, axis=1)
    return block


def _without_unused(column: Any) -> Any:
    used, codes = np.unique(column.codes, return_inverse=True)
    labels = [column.labels[code] for code in used]
    return column._replace(labels=labels, codes=codes.astype(column.codes.dtype))


def _read_text(file: DataFile) -> Iterator[list[bytes]]:
    """Yield the file's text as UTF-8, a piece at a time, in parts that fit the CPU's cache."""
    size = math.ceil(PIECE_CHARACTERS / _PIECE_PARTS)
    try:
        with io.TextIOWrapper(open_bytes(Path(file.path)), file.encoding, newline="") as stream:
            parts = iter(lambda: stream.read(size).encode(), b"")
            while piece := list(islice(parts, _PIECE_PARTS)):
                yield piece
    except UnicodeError:
        raise DataError(
            f"{file.path} is not {file.encoding.upper()} text. Name its encoding with the encoding "
            "option: DataFile(path, encoding='cp1252'), or --encoding cp1252, or 'utf-16'."
        ) from None
    except GZIP_ERRORS as error:
        raise DataError(f"{file.path} is truncated or is not a gzip file: {error}.") from None


def records(text: str, sep: str) -> Iterator[tuple[list[str], int]]:
    """Yield each row's cells, and the offset at which it ends."""
    lines = io.StringIO(text, newline="")
    for cells in csv.reader(lines, delimiter=sep, skipinitialspace=sep != " "):
        yield cells, lines.tell()


def separators(head: str, file: DataFile) -> list[str]:
    """Return the separators to try, the likeliest first."""
    opening = head[:20_000]
    return [file.sep] if file.sep else sorted(_SEPARATORS, key=lambda sep: -opening.count(sep))


def _opening_rows(head: str, sep: str) -> Iterator[tuple[list[str], int]]:
    with suppress(csv.Error):  # a wrong separator can make a cell too long for the csv module
        yield from records(head[:_HEAD_CHARACTERS], sep)


def _read_header(head: str, file: DataFile, request: Request) -> tuple[str, list[str], int]:
    """Return the separator, the column names, and the offset at which the data starts."""
    best, best_sep = None, ","
    for sep in separators(head, file):
        header = find_header((cells for cells, _ in _opening_rows(head, sep)), request)
        if best is None or (header and header.score > best.score):
            best, best_sep = header, sep
        if best is None or best.score == len(request.nodes.labels):
            break
    header = checked_header(best, request, str(file.path))
    opening = _opening_rows(head, best_sep)
    (_, start), *after = islice(opening, header.position, header.position + 21)
    rows = [cells for cells, _ in after if any(cells)]
    return best_sep, _with_unnamed_column(header.names, rows), start


def _with_unnamed_column(names: list[str], rows: list[list[str]]) -> list[str]:
    """Allow for a separator that ends every row, or for the row numbers of R's write.table."""
    if len(rows) < 2 or any(len(cells) != len(names) + 1 for cells in rows):
        return names
    if not any(cells[-1].strip() for cells in rows):
        return [*names, ""]
    numbers = {cells[0] for cells in rows if cells[0].isdigit()}
    return ["", *names] if len(numbers) == len(rows) else names


def _whole_rows(texts: Iterator[list[bytes]], sep: str, source: str) -> Iterator[memoryview]:
    """Cut the text again so that each piece ends where a row does."""
    rest = b""
    for parts in chain(texts, [[b"\n"]]):
        data, faulty = b"".join([rest, *parts]), -1
        if b'"' in data:
            from bnlearn_params.data.quote_kernels import last_row_end

            end, faulty = last_row_end(np.frombuffer(data, np.uint8), ord(sep))
        else:
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
        rest = data[end:]
        if faulty >= 0 or len(rest) > _LONGEST_ROW:
            break
        if end and not data.isspace():
            yield memoryview(data)[:end]
    if rest:
        raise DataError(
            f"{source} is truncated or has a quote that is never closed, in the row that starts "
            f"{shown(rest[:60].decode(errors='replace'))}."
        )


def _parse(text: memoryview, shape: _Shape, request: Request) -> _Piece:
    table = _arrow_table(text, shape, shape.read)
    is_empty = _blank_rows(table) if request.learning else None
    if is_empty is not None and len(shape.read) < len(shape.names):
        is_empty = _blank_rows(_arrow_table(text, shape, range(len(shape.names))))
    return _Piece(table, is_empty)


def _blank_rows(table: Any) -> Flags | None:
    """Return which rows are blank in every column, or None if there is no such row."""
    blank = None
    for column in table.columns:
        array = one_array(column)
        is_blank = np.array([not cell.strip() for cell in array.dictionary.to_pylist()], dtype=bool)
        if not is_blank.any():
            return None
        here = is_blank[array.indices.to_numpy()]
        blank = here if blank is None else blank & here
        if not blank.any():
            return None
    return blank


def _arrow_table(text: memoryview, shape: _Shape, read: Any) -> Any:
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    skipped, ragged = [], []

    def on_ragged_row(row: Any) -> str:
        if row.text.replace(shape.sep, "").strip():
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    names = [str(at) for at in range(len(shape.names))]
    wanted = [names[at] for at in read]
    quote = '"' if b'"' in cast(bytes, text.obj) else False  # Arrow is quicker with none
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(text),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=shape.sep, quote_char=quote, invalid_row_handler=on_ragged_row
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
                null_values=[],  # text is never null, and Arrow would index these for each column
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise _RowError(1, f"or a later one cannot be read: {error}") from None
        row = ragged[0]
        raise _RowError(
            row.number - len(skipped),
            f"has {row.actual_columns} cells where the header has {row.expected_columns} columns: "
            f"{shown(row.text)}. The file is ragged or truncated, or a cell that holds "
            f"{shape.sep!r} needs quotes.",
        ) from None
    columns = [dictionary_encoded(one_array(column)) for column in table.columns]
    return pa.Table.from_arrays(columns, wanted)
