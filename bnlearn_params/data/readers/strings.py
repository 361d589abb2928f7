"""Dictionary encoding of Arrow arrays, with a fast path for a long column of a few strings.

That is what a discrete node's column is, so this is the inner loop of reading text. The kernel
compares strings eight bytes at a time, in a hash table that is small enough to stay in the cache.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bnlearn_params.arrays import GAP, Codes, Flags
from bnlearn_params.jit import KernelFamily

STRINGS = KernelFamily("strings", 0.7)

LONG_COLUMN = 8192
"""The rows from which the kernel is quicker than Arrow."""
_SECONDS_SAVED_A_ROW = 1e-8
_MOST_LABELS = 127
"""Codes are one byte wide. A column with more labels is left to Arrow."""

Words = NDArray[np.uint64]

_MASKS = np.array([256**length - 1 for length in range(9)], dtype=np.uint64)
"""`word & _MASKS[n]` keeps the first n bytes of a little-endian word."""
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2⁶⁴ over the golden ratio."""
_SLOT_BITS = 10
_SLOTS = 2**_SLOT_BITS
"""Eight times `_MOST_LABELS`, so that strings seldom collide."""
_SIZE, _HEAD, _TAIL, _CODE, _FIRST_ROW = _FIELDS = range(5)


def dictionary_encoded(array: pa.Array) -> pa.DictionaryArray:
    """Return what `array.dictionary_encode()` does, perhaps with narrower indices."""
    if array.type not in (pa.string(), pa.large_string()) or len(array) < LONG_COLUMN:
        return array.dictionary_encode()
    if not STRINGS.pays(len(array) * _SECONDS_SAVED_A_ROW):
        with STRINGS.uncompiled():
            return array.dictionary_encode()
    # Arrow keeps all strings end to end in `text`; string i is text[offsets[i] : offsets[i + 1]].
    _, offset_bytes, text = array.buffers()
    if text is None or text.size <= 8:  # a single word would be another type to numba
        return array.dictionary_encode()
    words: Words = np.ndarray(text.size - 7, np.uint64, text, strides=1)
    dtype: type[np.integer] = np.int32 if array.type == pa.string() else np.int64
    offsets = np.frombuffer(offset_bytes, dtype, array.offset + len(array) + 1)[array.offset :]
    # Some buffers are writable and some are not, and numba would compile again for each mix.
    words.flags.writeable = offsets.flags.writeable = False
    is_null = np.array(array.is_null() if array.null_count else (), dtype=bool)
    slots = np.zeros((len(_FIELDS), _SLOTS), np.uint64)
    codes = np.empty(len(array), np.int8)
    if not _number_strings(words, offsets, is_null, slots, codes):
        return array.dictionary_encode()
    first_rows = sorted(slots[_FIRST_ROW, slots[_SIZE] > 0].tolist())
    validity = pa.py_buffer(np.packbits(~is_null, bitorder="little")) if len(is_null) else None
    buffers = [validity, pa.py_buffer(codes)]
    labels = pa.array([array[row].as_py() for row in first_rows], array.type)
    encoded_type = pa.dictionary(pa.int8(), array.type)
    return pa.DictionaryArray.from_buffers(encoded_type, len(array), buffers, labels)


@STRINGS.vector_kernel
def _number_strings(
    words: Words, offsets: NDArray[np.integer], is_null: Flags, slots: Words, codes: Codes
) -> bool:
    """Number the strings in order of appearance. Give up, and return False, if too many differ.

    `words[i]` is the eight bytes of text from byte i on, so words overlap. `is_null` is empty if
    there are no nulls. `codes` gets each row's number.

    `slots` is an empty hash table with the axes (field, slot), and linear probing. The fields are
    a string's length plus one (so zero marks a free slot), its first and last words, its code and
    its first row. The first three settle equality for up to 16 bytes. A key's slot is the top bits
    of key · 2⁶⁴/φ mod 2⁶⁴ (Malte Skarupke, "Fibonacci Hashing: The Optimization That the World
    Forgot").
    """
    # All is unsigned: numba would make floats of mixed signs, and tests signed indices for < 0.
    one, eight = np.uint64(1), np.uint64(8)
    last_word = np.uint64(len(words) - 1)
    count = 0
    for row in range(np.uint64(len(codes))):
        if len(is_null) and is_null[row]:
            codes[row] = GAP
            continue
        # Take the string's first and last eight bytes. A shorter one is all of both.
        start = np.uint64(offsets[row])
        length = np.uint64(offsets[row + one]) - start
        width = min(length, eight)
        if start <= last_word:
            head = words[start] & _MASKS[width]
            tail = words[start + length - width] & _MASKS[width]
        else:  # a word from here on would run past the buffer, so shift the last one down
            shift = min(start - last_word, eight - one) * eight
            head = tail = (words[last_word] >> shift) & _MASKS[width]
        # Probe until a slot holds this string, or is free.
        slot = (head + tail + tail + length) * _GOLDEN >> np.uint64(64 - _SLOT_BITS)
        while slots[_SIZE, slot]:
            is_as_long = slots[_SIZE, slot] == length + one
            if is_as_long and slots[_HEAD, slot] == head and slots[_TAIL, slot] == tail:
                at = eight
                if length > eight + eight:  # compare the words between the head and the tail
                    other = np.uint64(offsets[slots[_FIRST_ROW, slot]])
                    while at + eight < length and words[start + at] == words[other + at]:
                        at += eight
                if length <= at + eight:
                    break
            slot = (slot + one) % np.uint64(_SLOTS)
        else:  # the slot is free, so the string is new
            if count == _MOST_LABELS:
                return False
            slots[_SIZE, slot], slots[_CODE, slot] = length + one, count
            slots[_HEAD, slot], slots[_TAIL, slot] = head, tail
            slots[_FIRST_ROW, slot] = row
            count += 1
        codes[row] = slots[_CODE, slot]
    return True
