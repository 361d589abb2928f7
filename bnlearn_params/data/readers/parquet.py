"""Blocks from Parquet files and folders."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from bnlearn_params.data.datafile import DataFile
from bnlearn_params.data.raw import RawBlock, Style
from bnlearn_params.data.readers.frames import arrow_block, block_rows
from bnlearn_params.data.readers.header import no_rows
from bnlearn_params.data.request import Request
from bnlearn_params.data.rows import Origin
from bnlearn_params.errors import DataError

EXTENSIONS = (".parquet", ".pq", ".parq")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parquet_blocks(file: DataFile, request: Request) -> Iterator[RawBlock]:
    import pyarrow as pa

    root, rows = Path(file.path), 0
    for path in _files(root) if root.is_dir() else [root]:
        keys = [part.split("=", 1) for part in path.relative_to(root).parts[:-1] if "=" in part]
        path.stat()  # a missing file is not a damaged one
        try:
            for block in _file_blocks(
                path, {unquote(k): unquote(v) for k, v in keys}, request, Style(extra_gaps=file.na)
            ):
                rows += len(block)
                yield block
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{path} is truncated or is not a Parquet file: {error}") from None
    if not rows:
        raise no_rows(str(root))


def _files(folder: Path) -> list[Path]:
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part[0] in "._" and "=" not in part for part in path.relative_to(folder).parts)
        and (not path.suffix or any(suffix.lower() in EXTENSIONS for suffix in path.suffixes))
    ]
    if not paths:
        raise DataError(f"The folder {folder} has no Parquet files. Give other files as a list.")
    return paths


def _file_blocks(
    path: Path, partition: dict[str, str], request: Request, style: Style
) -> Iterator[RawBlock]:
    """Read one file. `partition` holds the columns that are written in its folders' names."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pq.read_schema(path)
    own = set(schema.names)
    names = [*schema.names, *(name for name in partition if name not in own)]
    found = request.locate(names, str(path))
    wanted = names if request.whole else [names[at] for at in sorted(set(found.values()))]
    stored = [name for name in wanted if name in own]
    kinds = pa.string(), pa.large_string()
    texts = [name for name in stored if schema.field(name).type in kinds and not request.whole]
    place = {name: at for at, name in enumerate(wanted)}
    categorical = {place[name] for name in set(stored).difference(texts, partition)}
    found = {v: place[names[at]] for v, at in found.items()}
    start = 0
    with pq.ParquetFile(path, read_dictionary=texts, pre_buffer=False, buffer_size=2**16) as reader:
        for batch in reader.iter_batches(block_rows(len(wanted)) // 2, columns=stored):
            for name in wanted[len(stored) :]:
                batch = batch.append_column(name, _constant(partition[name], batch.num_rows))
            origin = Origin(pd.RangeIndex(start, start + batch.num_rows), str(path))
            start += batch.num_rows
            yield arrow_block(batch, found, request, origin, style, categorical)


def _constant(text: str, rows: int) -> Any:
    import pyarrow as pa

    is_integer = text.removeprefix("-").isdecimal() and str(int(text)) == text
    value = "" if text == _NULL_PARTITION else int(text) if is_integer else text
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), pa.array([value]))
