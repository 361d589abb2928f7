"""Dictionary encoding of Arrow arrays, made quick for long columns of a few strings."""

from typing import Any

import numpy as np

from bnlearn_params.parallel import on_first_use

_kernels = on_first_use("bnlearn_params.data.string_kernels")

LONG_COLUMN = 8192  # a shorter one is not worth compiling a kernel for
_MOST_LABELS = 127


def one_array(column: Any) -> Any:
    """Join a chunked array. Arrow's own way copies even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def dictionary_encoded(array: Any) -> Any:
    """Return what `array.dictionary_encode()` does, perhaps with narrower indices."""
    import pyarrow as pa

    offset_type = {pa.string(): np.int32, pa.large_string(): np.int64}.get(array.type)
    if offset_type is None or len(array) < LONG_COLUMN:
        return array.dictionary_encode()
    _, offsets, text = array.buffers()
    if text is None or text.size < 8:
        return array.dictionary_encode()
    words: Any = np.ndarray(text.size - 7, np.uint64, text, strides=1)
    offsets = np.frombuffer(offsets, offset_type, array.offset + len(array) + 1)[array.offset :]
    words.flags.writeable = offsets.flags.writeable = False  # or numba would compile for each kind
    is_null = np.array(array.is_null() if array.null_count else (), dtype=bool)
    slots = np.zeros((_kernels.FIELDS, _kernels.SLOTS), np.uint64)
    first_rows, codes = np.empty(_MOST_LABELS, np.intp), np.empty(len(array), np.int8)
    count = _kernels.number_strings(words, offsets, is_null, slots, first_rows, codes)
    if count < 0:
        return array.dictionary_encode()
    validity = pa.py_buffer(np.packbits(~is_null, bitorder="little")) if len(is_null) else None
    labels = pa.array([array[row].as_py() for row in first_rows[:count].tolist()], array.type)
    kind = pa.dictionary(pa.int8(), array.type)
    return pa.DictionaryArray.from_buffers(
        kind, len(array), [validity, pa.py_buffer(codes)], labels
    )
