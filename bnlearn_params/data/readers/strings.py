"""Dictionary encoding of Arrow arrays, made quick for long columns of a few strings."""

from typing import Any

import numpy as np

from bnlearn_params.data.readers import string_kernels
from bnlearn_params.data.readers.string_kernels import STRINGS

LONG_COLUMN = 8192  # for a shorter one the kernel is no quicker
_SECONDS_SAVED_A_ROW = 1e-8
_MOST_LABELS = 127


def one_array(column: Any) -> Any:
    """Join a chunked array. Arrow's own way copies even a single chunk."""
    import pyarrow as pa

    if column.num_chunks == 1:
        return column.chunk(0)
    if pa.types.is_dictionary(kind := column.type):  # together they may outgrow narrow indices
        column = column.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
    return column.combine_chunks()


def dictionary_encoded(array: Any) -> Any:
    """Return what `array.dictionary_encode()` does, perhaps with narrower indices."""
    import pyarrow as pa

    offset_type = {pa.string(): np.int32, pa.large_string(): np.int64}.get(array.type)
    if offset_type is None or len(array) < LONG_COLUMN:
        return array.dictionary_encode()
    if not STRINGS.pays(len(array) * _SECONDS_SAVED_A_ROW):
        with STRINGS.uncompiled():
            return array.dictionary_encode()
    _, offsets, text = array.buffers()
    if text is None or text.size < 8:
        return array.dictionary_encode()
    words: Any = np.ndarray(text.size - 7, np.uint64, text, strides=1)
    offsets = np.frombuffer(offsets, offset_type, array.offset + len(array) + 1)[array.offset :]
    words.flags.writeable = offsets.flags.writeable = False  # or numba would compile for each kind
    is_null = np.array(array.is_null() if array.null_count else (), dtype=bool)
    slots = np.zeros((string_kernels.FIELDS, string_kernels.SLOTS), np.uint64)
    first_rows, codes = np.empty(_MOST_LABELS, np.intp), np.empty(len(array), np.int8)
    count = string_kernels.number_strings(words, offsets, is_null, slots, first_rows, codes)
    if count < 0:
        return array.dictionary_encode()
    validity = pa.py_buffer(np.packbits(~is_null, bitorder="little")) if len(is_null) else None
    labels = pa.array([array[row].as_py() for row in first_rows[:count].tolist()], array.type)
    kind = pa.dictionary(pa.int8(), array.type)
    return pa.DictionaryArray.from_buffers(
        kind, len(array), [validity, pa.py_buffer(codes)], labels
    )
