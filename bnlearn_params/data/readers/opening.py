"""From anything that users pass as data to blocks of rows."""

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
from bnlearn_params.data.readers import excel, parquet
from bnlearn_params.data.readers.arff import arff_blocks
from bnlearn_params.data.readers.delimited import delimited_blocks
from bnlearn_params.data.readers.frames import arrow_blocks, pandas_block, polars_to_arrow
from bnlearn_params.data.request import Request
from bnlearn_params.data.rows import Origin
from bnlearn_params.data.weights import is_column_name, weight_series, with_weights
from bnlearn_params.errors import DataError
from bnlearn_params.files import extension
from bnlearn_params.progress import progress_bar

_UNREAD_EXTENSIONS = (".xls", ".ods", ".zip", ".bz2", ".xz", ".json", ".feather", ".rds", ".sav")


def open_data(
    data: Any, request: Request, weights: Any = None, progress: bool | None = None
) -> Blocks[RawBlock]:
    """Return blocks for one pass over the data. There is always at least one."""
    by_name = weights is None or is_column_name(weights)
    if by_name and weights is not None:
        request = replace(request, weights=weights)
    if is_dask_frame(data):
        if not by_name:
            raise DataError("With a Dask frame, weights must be the name of one of its columns.")
        return _dask_blocks(data, request)
    blocks = _read(data, request)
    if not by_name:
        blocks = with_weights(blocks, weight_series(weights, data))
    return LocalBlocks(blocks if isinstance(data, pd.DataFrame) else _counted(blocks, progress))


def _dask_blocks(frame: Any, request: Request) -> Blocks[RawBlock]:
    names = list(frame.columns)
    needed = sorted(set(request.locate(names, "The data").values()))
    if needed and not request.whole:
        frame = frame[[names[at] for at in needed]]
    parts: DaskBlocks[pd.DataFrame] = DaskBlocks(frame.to_delayed())
    return parts.map(partial(pandas_block, request=request))


def _counted(blocks: Iterator[RawBlock], progress: bool | None) -> Iterator[RawBlock]:
    with progress_bar("Reading", "rows", progress) as advance:
        for block in blocks:
            yield block
            advance(len(block))


def _read(data: Any, request: Request) -> Iterator[RawBlock]:
    if (blocks := _table_blocks(data, request, "")) is not None:
        yield from blocks
        return
    number = 0
    is_several = isinstance(data, Iterable) and not isinstance(data, pd.Series | io.IOBase)
    for number, item in enumerate(data if is_several else [data], 1):
        if (blocks := _table_blocks(item, request, f"frame {number}, ")) is None:
            raise DataError(
                "Data must be a pandas or Polars frame, an Arrow table, a path, a DataFile, a Dask "
                f"frame, or an iterable of frames or paths; found a {type(item).__name__}."
            )
        yield from blocks
    if not number:
        raise DataError("The data is empty: it has no frames. An iterator can be read only once.")


def _table_blocks(data: Any, request: Request, part: str) -> Iterable[RawBlock] | None:
    """Return the blocks of one table or file, or None if `data` is neither."""
    if isinstance(data, Mapping) and all(pd.api.types.is_list_like(x) for x in data.values()):
        try:
            data = pd.DataFrame(data)
        except ValueError as error:
            raise DataError(f"The columns do not make a table: {error}.") from None
    if isinstance(data, pd.DataFrame):
        block = pandas_block(data, request, Origin(data.index, part=part))
        block.is_callers = not part
        return [block]
    if isinstance(data, str | os.PathLike | DataFile):
        return _file_blocks(data if isinstance(data, DataFile) else DataFile(data), request)
    if type(data).__module__.startswith("polars") and hasattr(data, "collect_schema"):
        data = polars_to_arrow(data, request)
    if hasattr(data, "num_rows") and hasattr(data, "schema"):
        return arrow_blocks(data, request, part)
    if isinstance(data, Mapping):
        raise DataError("Data must be a table. For one case, pass pd.DataFrame([case]).")
    return None


def _file_blocks(file: DataFile, request: Request) -> Iterator[RawBlock]:
    path = Path(file.path)
    if file.columns is not None and (
        path.is_dir() or extension(path) in (*parquet.EXTENSIONS, ".arff")
    ):
        raise DataError(f"{path} names its own columns, so it takes no list of them.")
    if extension(path) == ".arff":
        return arff_blocks(file, request)
    if path.is_dir() or extension(path) in parquet.EXTENSIONS:
        return parquet.parquet_blocks(file, request)
    if extension(path) in excel.EXTENSIONS:
        return excel.excel_blocks(file, request)
    if extension(path) in _UNREAD_EXTENSIONS:
        raise DataError(f"{path} cannot be read as data. Save it as CSV, Parquet or .xlsx.")
    return delimited_blocks(file, request)
