"""Blocks from tables in memory: pandas and Arrow."""

import sys
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.arrays import spans
from bnlearn_params.data.raw import Column, Numbers, RawBlock, Style, narrowed
from bnlearn_params.data.readers.strings import dictionary_encoded, one_array
from bnlearn_params.data.request import WEIGHTS, Request
from bnlearn_params.data.rows import Origin
from bnlearn_params.data.weights import read_weights
from bnlearn_params.errors import DataError, shown
from bnlearn_params.threads import in_order

_THREADED_ROWS = 20_000
_BLOCK_CELLS = 2**23
_IN_MEMORY = Style()


def block_rows(columns: int) -> int:
    """Return how many rows to read at a time."""
    return max(_BLOCK_CELLS // max(columns, 32), 1024)


def _labels(values: Any) -> list[Any]:
    array = getattr(values, "array", values)
    if isinstance(array, pd.arrays.ArrowStringArray):  # many times faster than through pandas
        return array.__arrow_array__().to_pylist()  # type: ignore[no-any-return]
    if (kind := getattr(values.dtype, "numpy_dtype", values.dtype)) in (np.float32, np.float16):
        return [float(str(label)) for label in np.asarray(values, kind)]  # 0.1 stays 0.1
    return np.asarray(values, dtype=object).tolist()  # type: ignore[no-any-return]


def pandas_column(values: Any, name: Any = None, as_numbers: bool = False) -> Column | Numbers:
    """Encode a column's array by its categories, or else by its distinct values."""
    if isinstance(values, pd.Categorical):
        dtype = values.dtype
        labels = _labels(dtype.categories)
        return Column(labels, narrowed(values.codes, len(labels)), True, bool(dtype.ordered))
    if isinstance(values, pd.arrays.NumpyExtensionArray):
        values = np.asarray(values)
    if as_numbers and values.dtype.kind in "iuf":
        kind = np.float32 if values.dtype.kind == "f" and values.dtype.itemsize == 4 else np.float64
        is_plain = isinstance(values, np.ndarray)
        return Numbers(
            values.astype(kind, copy=False) if is_plain else values.to_numpy(kind, na_value=np.nan)
        )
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


def pandas_block(
    frame: pd.DataFrame, request: Request, origin: Origin | None = None, style: Style = _IN_MEMORY
) -> RawBlock:
    """Read a frame as one block. By default its rows are named by its index."""
    block = RawBlock({}, origin or Origin(frame.index), style)
    names = _labels(frame.columns.to_flat_index())
    found = request.locate(names, block.origin.file or "The data")
    if WEIGHTS in found:
        block.weights = read_weights(frame.iloc[:, found.pop(WEIGHTS)], block)
    if 3 * len(found) < len(names):
        arrays: Any = {at: frame.iloc[:, at].array for at in found.values()}
    else:
        arrays = [column.array for _, column in frame.items()]
    numeric = request.numeric

    def read(v: int) -> Column | Numbers:
        return pandas_column(arrays[found[v]], names[found[v]], v in numeric)

    is_slow = len(frame) >= _THREADED_ROWS and not all(
        isinstance(arrays[at], pd.Categorical) or v in numeric for v, at in found.items()
    )
    columns = in_order(read, found) if is_slow else map(read, found)
    block.columns = dict(zip(found, columns, strict=True))
    if request.whole:
        block.frame, block.frame_columns = frame, found
    return block


def arrow_column(
    array: Any, may_be_categorical: bool = True, as_numbers: bool = False
) -> Column | Numbers:
    """Encode an Arrow column through its dictionary, with no Python object per row."""
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        array = one_array(array)
    if as_numbers and (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        values = array.to_numpy(zero_copy_only=False)
        return Numbers(
            values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
        )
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
    is_categorical = is_dictionary and may_be_categorical
    return Column(labels, codes, is_categorical, is_categorical and array.type.ordered)


def _pandas_type(kind: Any) -> Any:
    return None if hasattr(kind, "ordered") else pd.ArrowDtype(kind)


def arrow_block(
    table: Any,
    found: dict[int, int],
    request: Request,
    origin: Origin,
    style: Style = _IN_MEMORY,
    categorical: bool | Collection[int] = True,
) -> RawBlock:
    """Read the columns of an Arrow table or batch that `found` numbers.

    `categorical` says in which of them a dictionary declares the states.
    """
    block, nodes = RawBlock({}, origin, style), {v: at for v, at in found.items() if v != WEIGHTS}
    for v, at in nodes.items():
        declares = categorical if isinstance(categorical, bool) else at in categorical
        block.columns[v] = arrow_column(table.column(at), declares, v in request.numeric)
    if WEIGHTS in found:
        block.weights = read_weights(table.column(found[WEIGHTS]).to_pandas(), block)
    if request.whole:
        # Arrow's own types keep integers whole beside nulls, and the same in every block.
        frame = table.to_pandas(ignore_metadata=True, types_mapper=_pandas_type)
        block.frame = frame.set_axis(origin.index)
        block.frame_columns = nodes
    return block


def arrow_blocks(table: Any, request: Request, part: str = "") -> Iterator[RawBlock]:
    found = request.locate(table.schema.names, "The data")

    def read(span: tuple[int, int]) -> RawBlock:
        rows = table.slice(span[0], span[1] - span[0])
        return arrow_block(rows, found, request, Origin(pd.RangeIndex(*span), part=part))

    return in_order(read, spans(table.num_rows, block_rows(len(found))) or [(0, 0)])


def polars_to_arrow(frame: Any, request: Request) -> Any:
    """Convert a Polars frame. An Enum declares its states; a Categorical's order is accidental."""
    schema = frame.collect_schema()
    names = list(schema)
    if not request.whole:
        needed = sorted(set(request.locate(names, "The data").values()))
        names = [names[at] for at in needed] or names[:1]
    frame = frame.select(*map(sys.modules["polars"].selectors.by_name, names))
    frame = frame.collect() if hasattr(frame, "collect") else frame
    as_text = (
        name for name in names if str(schema[name]).startswith(("Categorical", "Int128", "UInt128"))
    )
    return frame.cast(dict.fromkeys(as_text, str)).to_arrow()
