"""Blocks from tables in memory: pandas and Arrow."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.data.raw import WEIGHTS, Column, RawBlock, Request, narrowed
from bnlearn_params.data.strings import dictionary_encoded, one_array
from bnlearn_params.data.weights import read_weights
from bnlearn_params.errors import DataError, shown
from bnlearn_params.graph.labels import plain
from bnlearn_params.parallel import in_order, spans

_THREADED_ROWS = 20_000
_BLOCK_CELLS = 2**23


def block_rows(columns: int) -> int:
    """Return how many rows to read at a time."""
    return max(_BLOCK_CELLS // max(columns, 32), 1024)


def _labels(values: Any) -> list[Any]:
    array = getattr(values, "array", values)
    if isinstance(array, pd.arrays.ArrowStringArray):  # many times faster than through pandas
        return array.__arrow_array__().to_pylist()  # type: ignore[no-any-return]
    if values.dtype == np.float32:  # so that 0.1 stays 0.1
        return [plain(label) for label in np.asarray(values)]
    return np.asarray(values, dtype=object).tolist()  # type: ignore[no-any-return]


def pandas_column(values: Any, name: Any = None) -> Column:
    """Encode a column's array by its categories, or else by its distinct values."""
    if isinstance(values, pd.Categorical):
        labels = _labels(values.categories)
        return Column(labels, narrowed(values.codes, len(labels)), is_categorical=True)
    if isinstance(values, pd.arrays.ArrowStringArray) or (
        isinstance(values.dtype, pd.ArrowDtype) and hasattr(values.dtype.pyarrow_dtype, "ordered")
    ):
        return arrow_column(values.__arrow_array__())
    try:
        codes, distinct = _factorized(values)
    except (TypeError, NotImplementedError):
        raise DataError(
            f"The column {shown(name)} holds lists or other values that cannot be states."
        ) from None
    return Column(_labels(distinct), narrowed(codes, len(distinct)))


def _factorized(values: Any) -> tuple[Any, Any]:
    """Readers share one Python object among equal cells, and addresses hash faster than text."""
    if not isinstance(values, np.ndarray) or values.dtype != object or len(values) < _THREADED_ROWS:
        return pd.factorize(values)  # type: ignore[no-any-return]
    objects, addresses = pd.factorize(np.frombuffer(np.ascontiguousarray(values), np.intp))
    examples = np.empty(len(addresses), dtype=np.intp)
    examples[objects] = np.arange(len(objects))
    codes, distinct = pd.factorize(values[examples])
    return narrowed(codes, len(distinct))[objects], distinct


def _arrays(frame: pd.DataFrame) -> list[Any]:
    # The public way makes a Series of each column, which on a wide frame costs more than counting.
    if hasattr(frame, "_iter_column_arrays"):
        return list(frame._iter_column_arrays())
    return [column.array for _, column in frame.items()]


def pandas_block(frame: pd.DataFrame, request: Request, block: RawBlock | None = None) -> RawBlock:
    """Read a frame as one block, or into a `block` that already says where its rows are from."""
    block = block or RawBlock({}, frame.index)
    names, arrays = _labels(frame.columns), _arrays(frame)
    found = request.locate(names, block.file or "The data")
    if WEIGHTS in found:
        block.weights = read_weights(frame.iloc[:, found.pop(WEIGHTS)], block)
    is_slow = len(frame) >= _THREADED_ROWS and not all(
        isinstance(arrays[at], pd.Categorical) for at in found.values()
    )
    run: Any = in_order if is_slow else map
    columns = run(lambda at: pandas_column(arrays[at], names[at]), found.values())
    block.columns = dict(zip(found, columns, strict=True))
    if request.whole:
        block.frame, block.frame_columns = frame, found
    return block


def arrow_column(array: Any, may_be_categorical: bool = True) -> Column:
    """Encode an Arrow column through its dictionary, with no Python object per row."""
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        array = one_array(array)
    is_dictionary = pa.types.is_dictionary(array.type)
    if not is_dictionary:
        try:
            array = dictionary_encoded(array)
        except pa.ArrowNotImplementedError:
            return pandas_column(array.to_pandas().array, f"of type {array.type}")
    indices, dictionary = array.indices, array.dictionary
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(-1)
    is_plain = dictionary.type in (pa.string(), pa.large_string()) or dictionary.null_count
    labels = dictionary.to_pylist() if is_plain else _labels(dictionary.to_pandas())
    codes = narrowed(indices.to_numpy(), len(labels))
    return Column(labels, codes, is_dictionary and may_be_categorical)


def _pandas_type(kind: Any) -> Any:
    return None if hasattr(kind, "ordered") else pd.ArrowDtype(kind)


def arrow_block(
    table: Any,
    found: dict[int, int],
    request: Request,
    block: RawBlock,
    not_categorical: frozenset[str] = frozenset(),
    decimal_mark: str = ".",
) -> RawBlock:
    """Fill `block` from the columns of an Arrow table or batch that `found` numbers."""
    names = table.schema.names
    nodes = {v: at for v, at in found.items() if v != WEIGHTS}
    for v, at in nodes.items():
        block.columns[v] = arrow_column(table.column(at), names[at] not in not_categorical)
    if WEIGHTS in found:
        block.weights = read_weights(table.column(found[WEIGHTS]).to_pandas(), block, decimal_mark)
    if request.whole:
        # Arrow's own types keep integers whole beside nulls, and the same in every block.
        frame = table.to_pandas(ignore_metadata=True, types_mapper=_pandas_type)
        block.frame = frame.set_axis(block.index)
        block.frame_columns = nodes
    return block


def arrow_blocks(table: Any, request: Request, part: str = "") -> Iterator[RawBlock]:
    found = request.locate(table.schema.names, "The data")

    def read(span: tuple[int, int]) -> RawBlock:
        rows = table.slice(span[0], span[1] - span[0])
        return arrow_block(rows, found, request, RawBlock({}, pd.RangeIndex(*span), part=part))

    return in_order(read, spans(table.num_rows, block_rows(len(found))) or [(0, 0)])


def polars_to_arrow(frame: Any) -> Any:
    """Convert a Polars frame. An Enum declares its states; a Categorical's order is accidental."""
    frame = frame.collect() if hasattr(frame, "collect") else frame
    loose = {name: str for name, kind in frame.schema.items() if "Categorical" in str(kind)[:11]}
    return frame.cast(loose).to_arrow()
