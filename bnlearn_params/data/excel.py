"""Blocks from Excel workbooks."""

import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import pandas as pd

from bnlearn_params.data.datafile import DataFile
from bnlearn_params.data.frames import pandas_block
from bnlearn_params.data.header import Header, checked_header, find_header, no_rows
from bnlearn_params.data.raw import RawBlock, Request
from bnlearn_params.errors import DataError, listed, shown
from bnlearn_params.extras import require
from bnlearn_params.files import GZIP_ERRORS

EXTENSIONS = (".xlsx", ".xlsm")
_BLOCK_ROWS = 20_000


def excel_blocks(file: DataFile, request: Request) -> Iterator[RawBlock]:
    openpyxl = require("openpyxl", "excel")
    try:
        with closing(openpyxl.load_workbook(file.path, read_only=True, data_only=True)) as book:
            yield from _sheet_blocks(*_choose_sheet(book, file, request), file, request)
    except (zipfile.BadZipFile, KeyError, SyntaxError, *GZIP_ERRORS) as error:
        raise DataError(f"{file.path} is truncated or is not an Excel workbook: {error}") from None


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs store a wrong size, which would cut the data short
    return sheet.iter_rows(values_only=True)  # type: ignore[no-any-return]


def _choose_sheet(book: Any, file: DataFile, request: Request) -> tuple[Any, Header]:
    sheets = book.worksheets
    titles = [sheet.title for sheet in sheets]
    if file.sheet is not None:
        sheets = [sheet for at, sheet in enumerate(sheets) if file.sheet in (at, sheet.title)]
        if not sheets:
            raise DataError(f"{file.path} has no sheet {shown(file.sheet)}, only {listed(titles)}.")
    headers = [find_header(_rows(sheet), request) for sheet in sheets]
    scores = [-1 if header is None else header.score for header in headers]
    best = scores.index(max(scores))
    rivals = [sheet.title for sheet, n in zip(sheets, scores, strict=True) if n == scores[best] > 0]
    if len(rivals) > 1:
        raise DataError(
            f"In {file.path}, the sheets {listed(rivals)} all name the nodes. Choose one with the "
            "sheet option: DataFile(path, sheet=...), or --sheet."
        )
    return sheets[best], checked_header(headers[best], request, str(file.path))


def _sheet_blocks(
    sheet: Any, header: Header, file: DataFile, request: Request
) -> Iterator[RawBlock]:
    width, kept = len(header.names), 0
    rows = enumerate(islice(_rows(sheet), header.position + 1, None))
    while batch := list(islice(rows, _BLOCK_ROWS)):
        filled = {
            at: (*cells[:width], *[None] * (width - len(cells)))
            for at, cells in batch
            if any(cell is not None and str(cell).strip() for cell in cells)
        }
        kept += len(filled)
        frame = pd.DataFrame(list(filled.values()), list(filled), header.names, dtype=object)
        block = RawBlock({}, frame.index, file=str(file.path), is_text=True, extra_gaps=file.na)
        block.empty_rows = len(batch) - len(filled)
        yield pandas_block(frame, request, block)
    if not kept:
        raise no_rows(str(file.path))
