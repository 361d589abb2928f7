"""Parsing pieces of text into blocks, with Arrow, on threads."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Flags
from bnlearn_params.data.cells import GAP_TEXTS
from bnlearn_params.data.guard import unguarded
from bnlearn_params.data.raw import Column, Numbers, RawBlock, Style
from bnlearn_params.data.readers.dialects import Dialect
from bnlearn_params.data.readers.frames import arrow_block
from bnlearn_params.data.readers.header import no_rows
from bnlearn_params.data.readers.strings import dictionary_encoded, one_array
from bnlearn_params.data.request import Request
from bnlearn_params.data.rows import Origin
from bnlearn_params.data.weights import read_weights
from bnlearn_params.errors import DataError, shown
from bnlearn_params.graph.labels import label_index
from bnlearn_params.threads import in_order

_BLOCK_BYTES = 2**19
_BLOCK_BYTES_A_COLUMN = 2**13


class _RowError(Exception):
    """A fault in the row numbered `args[0]` of a piece, whose place is not yet known."""


@dataclass(frozen=True)
class TextTable:
    """A text file whose columns are known. Column `count` has the weights that its format keeps."""

    source: str
    dialect: Dialect
    names: list[Any]
    style: Style
    count: int | None = None


def text_blocks(
    pieces: Iterator[memoryview], text: TextTable, request: Request
) -> Iterator[RawBlock]:
    found = request.locate(text.names, text.source)
    wanted = {*found.values(), *([] if text.count is None else [text.count])}
    read = list(range(len(text.names))) if request.whole else sorted(wanted or {0})
    place = {at: number for number, at in enumerate(read)}
    is_quick = text.style.decimal_mark == "." and not request.whole
    numeric = {at for v, at in found.items() if v in request.numeric and is_quick}
    numeric -= {at for v, at in found.items() if v not in request.numeric}
    found = {v: place[at] for v, at in found.items()}
    rows = kept = 0
    try:
        for table, is_empty in in_order(
            partial(_parse, text, read, numeric, request.learning), pieces
        ):
            index = pd.RangeIndex(rows, rows + table.num_rows)
            rows += table.num_rows
            if is_empty is not None:
                table, index = table.filter(~is_empty), index[~is_empty]
            kept += table.num_rows
            block = arrow_block(
                table, found, request, Origin(index, text.source), text.style, False
            )
            if text.count is not None:
                block.weigh(read_weights(table.column(place[text.count]).to_pandas(), block))
            yield _tidied(block, text, 0 if is_empty is None else int(is_empty.sum()))
    except _RowError as error:
        raise DataError(f"In {text.source}, row {rows + error.args[0]} {error.args[1]}") from None
    if not kept:
        raise no_rows(text.source)


def _tidied(block: RawBlock, text: TextTable, empty_rows: int) -> RawBlock:
    block.empty_rows = empty_rows
    if empty_rows:
        block.columns = {v: _without_unused(column) for v, column in block.columns.items()}
    if block.frame is not None:
        columns = {at: cells.map(unguarded).astype(str) for at, cells in block.frame.items()}
        block.frame = pd.DataFrame(columns).set_axis(label_index(text.names), axis=1)
    return block


def _without_unused(column: Column | Numbers) -> Column | Numbers:
    if isinstance(column, Numbers):
        return column
    used, codes = np.unique(column.codes, return_inverse=True)
    return Column([column.labels[code] for code in used], codes.astype(column.codes.dtype))


def _parse(
    text: TextTable, read: list[int], numeric: set[int], skips_empty: bool, piece: memoryview
) -> tuple[Any, Flags | None]:
    """Return a piece's columns, and which rows are blank in every column of the file, if any."""
    import pyarrow as pa

    strings = _strings(piece, text, read)
    columns = [
        _numbers(x) if at in numeric else dictionary_encoded(x)
        for at, x in zip(read, strings, strict=True)
    ]
    is_empty = _blank_rows(zip(strings, columns, strict=True)) if skips_empty else None
    if is_empty is not None and len(read) < len(text.names):
        is_empty = _blank_rows((x, x) for x in _strings(piece, text, range(len(text.names))))
    return pa.Table.from_arrays(columns, list(map(str, read))), is_empty


def _numbers(strings: Any) -> Any:
    """Convert a column that holds only plain numbers and gaps. Others are read label by label."""
    import pyarrow as pa
    import pyarrow.compute as pc

    with suppress(pa.ArrowInvalid):
        return strings.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        bare = pc.ascii_trim_whitespace(strings)
        return pc.if_else(pc.is_in(bare, pa.array(GAP_TEXTS)), None, bare).cast(pa.float64())
    return dictionary_encoded(strings)


def _blank_rows(columns: Iterable[tuple[Any, Any]]) -> Flags | None:
    """Return which rows are blank in every column, given as (text, converted); None for no row."""
    blank = None
    for strings, converted in columns:
        if hasattr(converted, "dictionary"):
            is_blank = [not cell.strip() for cell in converted.dictionary.to_pylist()]
            here = (
                np.array(is_blank, dtype=bool)[converted.indices.to_numpy()]
                if any(is_blank)
                else None
            )
        elif converted is strings or converted.null_count:
            import pyarrow.compute as pc

            here = np.asarray(pc.equal(pc.utf8_trim_whitespace(strings), ""))
        else:
            here = None
        if here is None or not (blank := here if blank is None else blank & here).any():
            return None
    return blank


def _block_size(piece: memoryview, columns: int) -> int:
    """Return how much of a piece with no quotes Arrow should parse at a time.

    It walks a block once for each column, so the block should fit the cache. It also spends on
    each column of each block, and refuses a row that is longer than one.
    """
    size, data = max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * columns), cast(bytes, piece.obj)
    starts = range(0, len(piece) - size, size)
    return size if all(data.find(b"\n", at, at + size) >= 0 for at in starts) else len(piece) + 1


def _strings(piece: memoryview, text: TextTable, read: Iterable[int]) -> list[Any]:
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    skipped, ragged, sep = [], [], text.dialect.sep

    def on_ragged_row(row: Any) -> str:
        if row.text.replace(sep, "").strip():
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    names, wanted = list(map(str, range(len(text.names)))), list(map(str, read))
    # Arrow is quicker when it knows that there are no quotes.
    has_quotes = text.dialect.quotes and b'"' in cast(bytes, piece.obj)
    block = len(piece) + 1 if has_quotes else _block_size(piece, len(wanted))
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(piece),
            arrow_csv.ReadOptions(use_threads=False, block_size=block, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=sep, quote_char=has_quotes and '"', invalid_row_handler=on_ragged_row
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
        row, mark = ragged[0], repr(sep) if text.dialect.quotes else "a separator"
        raise _RowError(
            row.number - len(skipped),
            f"has {row.actual_columns} cells where the header has {row.expected_columns} columns: "
            f"{shown(row.text if text.dialect.quotes else row.text.split(sep))}. The file is "
            f"ragged or truncated, or a cell that holds {mark} needs quotes.",
        ) from None
    return [one_array(column) for column in table.columns]
