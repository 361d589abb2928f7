"""Blocks from Excel workbooks."""

import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any

import pandas as pd

from bnlearn_params.data.datafile import DataFile
from bnlearn_params.data.raw import RawBlock, Style
from bnlearn_params.data.readers.frames import pandas_block
from bnlearn_params.data.readers.header import (
    Header,
    checked_header,
    find_header,
    no_rows,
    refuse_header,
    warn_if_header_is_data,
)
from bnlearn_params.data.request import Request
from bnlearn_params.data.rows import Origin
from bnlearn_params.errors import DataError, advice, listed, shown, warn
from bnlearn_params.extras import require
from bnlearn_params.files import GZIP_ERRORS
from bnlearn_params.graph.labels import label_index

EXTENSIONS = (".xlsx", ".xlsm")
_BLOCK_ROWS = 20_000


def excel_blocks(file: DataFile, request: Request) -> Iterator[RawBlock]:
    openpyxl = require("openpyxl", "excel")
    try:
        with closing(openpyxl.load_workbook(file.path, read_only=True, data_only=True)) as book:
            yield from _sheet_blocks(*_choose_sheet(book, file, request), file, request)
    except (zipfile.BadZipFile, KeyError, SyntaxError, *GZIP_ERRORS) as error:
        raise DataError(f"{file.path} is truncated or is not an Excel workbook: {error}") from None


def _how_to_choose() -> str:
    return "Choose one with " + advice("DataFile(path, sheet=...).", "--sheet.")


def _rows(sheet: Any, values_only: bool = True) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs store a wrong size, which would cut the data short
    return sheet.iter_rows(values_only=values_only)  # type: ignore[no-any-return]


def _choose_sheet(book: Any, file: DataFile, request: Request) -> tuple[Any, Header]:
    sheets = book.worksheets
    titles = [sheet.title for sheet in sheets]
    if file.sheet is not None:
        sheets = [sheet for at, sheet in enumerate(sheets) if file.sheet in (at, sheet.title)]
        if not sheets:
            raise DataError(f"{file.path} has no sheet {shown(file.sheet)}, only {listed(titles)}.")
    if file.columns is not None:
        if len(sheets) > 1:
            raise DataError(f"{file.path} has the sheets {listed(titles)}. {_how_to_choose()}")
        refuse_header(next(_rows(sheets[0]), ()), list(file.columns), request, str(file.path))
        return sheets[0], Header(0, -1, list(file.columns))
    headers = [find_header(_rows(sheet), request) for sheet in sheets]
    scores = [-1 if header is None else header.score for header in headers]
    best = scores.index(max(scores))
    rivals = [sheet.title for sheet, n in zip(sheets, scores, strict=True) if n == scores[best] > 0]
    if len(rivals) > 1:
        raise DataError(
            f"In {file.path}, the sheets {listed(rivals)} all name the nodes. {_how_to_choose()}"
        )
    return sheets[best], checked_header(headers[best], request, str(file.path))


def _numbered_rows(
    sheet: Any, header: Header, request: Request, blanks: set[str]
) -> Iterator[tuple[int, list[Any]]]:
    """Yield (row, values), with no values for an empty row. Note in `blanks` the nodes' cells that
    are stored but have no value, as a formula that was never calculated is."""
    width = len(header.names)
    watched = [at for at, name in enumerate(header.names) if request.nodes.matches(name)]
    for row, cells in enumerate(islice(_rows(sheet, values_only=False), header.position + 1, None)):
        values = [cell.value for cell in cells]
        for cell in (cells[at] for at in watched if at < len(cells) and values[at] is None):
            if hasattr(cell, "coordinate") and cell.data_type == "n":
                blanks.add(cell.coordinate)
        is_filled = any(value is not None and str(value).strip() for value in values)
        yield row, [*values[:width], *[None] * (width - len(values))] if is_filled else []


def _without_last_blanks(
    rows: Iterator[tuple[int, list[Any]]], width: int
) -> Iterator[tuple[int, list[Any]]]:
    """Make each empty row a row of gaps, except below the data, where a sheet has no end."""
    following = 0
    for row, values in rows:
        if values:
            yield from ((at, [None] * width) for at in range(following, row))
            yield row, values
            following = row + 1


def _sheet_blocks(
    sheet: Any, header: Header, file: DataFile, request: Request
) -> Iterator[RawBlock]:
    kept, blanks = 0, set[str]()
    rows = _numbered_rows(sheet, header, request, blanks)
    if not request.learning:
        rows = _without_last_blanks(rows, len(header.names))
    while batch := list(islice(rows, _BLOCK_ROWS)):
        filled = {row: values for row, values in batch if values}
        if not kept and file.columns is None:
            warn_if_header_is_data(
                header.names, list(filled.values())[:200], request, str(file.path)
            )
        kept += len(filled)
        frame = pd.DataFrame(
            list(filled.values()), list(filled), label_index(header.names), dtype=object
        )
        block = pandas_block(
            frame, request, Origin(frame.index, str(file.path)), Style(True, file.na)
        )
        block.empty_rows = len(batch) - len(filled)
        yield block
    if blanks:
        _warn_of_formulas(file, sheet.title, blanks)
    if not kept:
        raise no_rows(str(file.path))


def _warn_of_formulas(file: DataFile, title: str, blanks: set[str]) -> None:
    with closing(require("openpyxl", "excel").load_workbook(file.path, read_only=True)) as book:
        cells = chain.from_iterable(_rows(book[title], values_only=False))
        found = [
            cell.coordinate for cell in cells if cell.data_type == "f" and cell.coordinate in blanks
        ]
    if found:
        warn(
            f"In {file.path}, the formulas in {listed(found, 6)} were never calculated, and are "
            "taken as gaps. Open the workbook in a spreadsheet and save it."
        )
