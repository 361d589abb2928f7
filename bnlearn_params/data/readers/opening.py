"""The way into the readers: picking one for whatever the user passed as data."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bnlearn_params.data.blocks import Blocks, LocalBlocks
from bnlearn_params.data.cluster import DaskBlocks, is_dask_frame
from bnlearn_params.data.datafile import DataFile
from bnlearn_params.data.raw import RawBlock
from bnlearn_params.data.readers import arff, delimited, excel, frames, labelled, parquet, readstat
from bnlearn_params.data.request import Request
from bnlearn_params.data.rows import Origin
from bnlearn_params.data.weights import Survey, in_row_order, is_column_name, with_weights
from bnlearn_params.errors import DataError
from bnlearn_params.files import extension
from bnlearn_params.progress import progress_bar

_READERS = {".arff": arff.arff_blocks, ".xlsx": excel.excel_blocks, ".xlsm": excel.excel_blocks}
_READERS |= dict.fromkeys(parquet.EXTENSIONS, parquet.parquet_blocks)
_REFUSED_EXTENSIONS = (".xls", ".ods", ".zip", ".bz2", ".xz", ".json", ".feather", ".rds")
"""Formats that people may try. Any other unknown extension is read as text."""


def open_data(
    data: object, request: Request, weights: object = None, progress: bool | None = None
) -> Blocks[RawBlock]:
    """Return blocks for one pass over the data. There is always at least one.

    `weights` is a column's name or an array. Files are opened only as the blocks are asked for.
    """
    if isinstance(weights, Survey):
        raise DataError(
            "This takes weights that count cases, and cannot allow for a Survey's design. A "
            "Survey is for fit and cross-validation, and for scores of a target."
        )
    if weights is not None and is_column_name(weights):
        request, weights = replace(request, weights=weights), None
    if is_dask_frame(data):
        if weights is not None:
            raise DataError("With a Dask frame, weights must be the name of one of its columns.")
        return _dask_blocks(data, request)
    blocks = _local_blocks(data, request)
    if weights is not None:
        blocks = with_weights(blocks, in_row_order(weights, data))
    if not isinstance(data, pd.DataFrame):  # which is a single block
        blocks = _with_progress(blocks, progress)
    return LocalBlocks(blocks)


def _dask_blocks(frame: Any, request: Request) -> Blocks[RawBlock]:
    """Make a block of each partition. Selecting columns first lets Dask skip reading the rest."""
    names = list(frame.columns)
    needed = sorted(set(request.locate(names, "The data").values()))
    if needed and not request.whole:
        frame = frame[[names[at] for at in needed]]
    partitions: DaskBlocks[pd.DataFrame] = DaskBlocks(frame.to_delayed())
    return partitions.map(partial(frames.pandas_block, request=request))


def _with_progress(blocks: Iterator[RawBlock], progress: bool | None) -> Iterator[RawBlock]:
    with progress_bar("Reading", "rows", progress) as advance:
        for block in blocks:
            yield block
            advance(len(block))


def _local_blocks(data: object, request: Request, part: str = "") -> Iterator[RawBlock]:
    """Read one table or file, or an iterable of them.

    `part` says in messages which of several tables this is, and is empty for a single one.
    """
    if isinstance(data, Mapping):
        if hasattr(data, "structure"):  # `Counts`, whose class lies in a higher layer
            raise DataError("Counts have no rows, which this needs. Pass the cases themselves.")
        data = _frame_of_columns(data)
    elif type(data).__module__.startswith("polars") and hasattr(data, "collect_schema"):
        data = frames.polars_to_arrow(data, request)
    if isinstance(data, pd.DataFrame):
        block = frames.pandas_block(data, request, Origin(data.index, part=part))
        block.is_callers = not part  # an iterator's frames may live on only in their blocks
        yield block
    elif isinstance(data, str | os.PathLike | DataFile):
        yield from _file_blocks(data if isinstance(data, DataFile) else DataFile(data), request)
    elif hasattr(data, "num_rows") and hasattr(data, "schema"):  # Arrow's Table or RecordBatch
        yield from frames.arrow_blocks(data, request, part)
    # A Series and an open file can be iterated too, but their strings are not paths.
    elif part or not isinstance(data, Iterable) or isinstance(data, pd.Series | io.IOBase):
        raise DataError(
            "Data must be a pandas or Polars frame, an Arrow table, a path, a DataFile, a Dask "
            f"frame, or an iterable of frames or paths; found a {type(data).__name__}."
        )
    else:
        number = 0
        for number, table in enumerate(data, 1):
            yield from _local_blocks(table, request, f"frame {number}, ")
        if not number:
            raise DataError("The data is empty, with no frames. An iterator can be read only once.")


def _frame_of_columns(columns: Mapping[object, object]) -> pd.DataFrame:
    if not all(map(pd.api.types.is_list_like, columns.values())):
        raise DataError("Data must be a table. For one case, pass pd.DataFrame([case]).")
    try:
        return pd.DataFrame(columns)
    except ValueError as error:
        raise DataError(f"The columns do not make a table: {error}.") from None


def _file_blocks(file: DataFile, request: Request) -> Iterator[RawBlock]:
    path = Path(file.path)
    suffix = ".parquet" if path.is_dir() else extension(path)
    if suffix in _REFUSED_EXTENSIONS:
        raise DataError(f"{path} cannot be read as data. Save it as CSV, Parquet or .xlsx.")
    read = _READERS.get(suffix, delimited.delimited_blocks)
    if readstat.is_readstat_file(file):
        read = labelled.labelled_blocks
    if file.columns is not None and read not in (delimited.delimited_blocks, excel.excel_blocks):
        raise DataError(f"{path} names its own columns, so it takes no list of them.")
    rows = 0
    for block in read(file, request):
        rows += len(block)
        yield block
    if not rows:
        raise DataError(f"{file.path} has a header but no rows of data.")
